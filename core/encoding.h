/* How attenuation is stored in a volume: the number type, the unit and the scale. A stored *number* stands
 * for a *value*, in 1/mm or in Hounsfield units. A zeroed encoding is float32 in 1/mm. */
#ifndef FDK_CORE_ENCODING_H
#define FDK_CORE_ENCODING_H

#include "core/grid.h"
#include "core/sample.h"

enum voxel_type { VOXEL_FLOAT32, VOXEL_UINT16, VOXEL_UINT8, VOXEL_INT16 };

/* With water's attenuation given, values are HU = 1000 (mu / mu_water - 1); without it, mu in 1/mm. */
struct encoding {
    enum voxel_type type;
    double water_per_mm;
    double range[2]; /* the values that an integer type's least and greatest numbers stand for */
};

PORTABLE size_t voxel_type_bytes(enum voxel_type type)
{
    return type == VOXEL_FLOAT32 ? 4 : type == VOXEL_UINT8 ? 1 : 2;
}

/* The least and the greatest number of an integer type. */
PORTABLE int voxel_type_least(enum voxel_type type)
{
    return type == VOXEL_INT16 ? INT16_MIN : 0;
}

PORTABLE int voxel_type_greatest(enum voxel_type type)
{
    return type == VOXEL_INT16 ? INT16_MAX : type == VOXEL_UINT16 ? UINT16_MAX : UINT8_MAX;
}

static inline float voxel_number_at(const void *voxels, enum voxel_type type, size_t index)
{
    if (type == VOXEL_INT16)
        return ((const int16_t *)voxels)[index];
    if (type == VOXEL_UINT16)
        return ((const uint16_t *)voxels)[index];
    return type == VOXEL_UINT8 ? (float)((const uint8_t *)voxels)[index] : ((const float *)voxels)[index];
}

/* Stores a number, rounded and clipped if the type is an integer. Returns -1 or 1 if it was clipped at the
 * lower or the upper end, else 0. NaN is clipped at the lower end. */
PORTABLE int voxel_store(void *voxels, enum voxel_type type, size_t index, double number)
{
    if (type == VOXEL_FLOAT32) {
        ((float *)voxels)[index] = (float)number;
        return 0;
    }
    /* Counted from the least number, so that truncation rounds down. */
    const int least = voxel_type_least(type), count = voxel_type_greatest(type) - least + 1;
    const double raised = number + (0.5 - least);
    const int side = raised >= count ? 1 : raised >= 0 ? 0 : -1;
    const int whole = least + (side < 0 ? 0 : side > 0 ? count - 1 : (int)raised);
    if (type == VOXEL_UINT8)
        ((uint8_t *)voxels)[index] = (uint8_t)whole;
    else /* int16 too, in two's complement */
        ((uint16_t *)voxels)[index] = (uint16_t)whole;
    return side;
}

/* The type of sample that has the same width. */
static inline enum sample_type encoding_sample_type(const struct encoding *encoding)
{
    return encoding->type == VOXEL_FLOAT32 ? SAMPLE_FLOAT32
           : encoding->type == VOXEL_UINT8 ? SAMPLE_UINT8
                                           : SAMPLE_UINT16;
}

static inline uint64_t encoding_slice_bytes(const struct encoding *encoding, const struct grid *grid)
{
    return grid_slice_voxels(grid) * voxel_type_bytes(encoding->type);
}

static inline const char *encoding_unit(const struct encoding *encoding)
{
    return encoding->water_per_mm > 0 ? "HU" : "1/mm";
}

/* float32, and int16 in Hounsfield units, store the values themselves whatever the range says. */
static inline bool encoding_is_scaled(const struct encoding *encoding)
{
    return encoding->type != VOXEL_FLOAT32 && !(encoding->type == VOXEL_INT16 && encoding->water_per_mm > 0);
}

/* Fills in the implied range of int16 in Hounsfield units; returns other encodings unchanged. */
static inline struct encoding encoding_settled(struct encoding encoding)
{
    if (encoding.type == VOXEL_INT16 && !encoding_is_scaled(&encoding)) {
        encoding.range[0] = INT16_MIN;
        encoding.range[1] = INT16_MAX;
    }
    return encoding;
}

/* False while the range is "auto" and has not been measured yet. */
static inline bool encoding_has_range(const struct encoding *encoding)
{
    const struct encoding settled = encoding_settled(*encoding);
    return settled.range[0] < settled.range[1];
}

/* A stored number stands for intercept + slope * number. */
static inline double encoding_slope(const struct encoding *encoding)
{
    const double steps = voxel_type_greatest(encoding->type) - voxel_type_least(encoding->type);
    return encoding_is_scaled(encoding) ? (encoding->range[1] - encoding->range[0]) / steps : 1;
}

static inline double encoding_intercept(const struct encoding *encoding)
{
    return encoding_is_scaled(encoding)
               ? encoding->range[0] - encoding_slope(encoding) * voxel_type_least(encoding->type)
               : 0;
}

static inline double encoding_value_of_number(const struct encoding *encoding, double number)
{
    return encoding_intercept(encoding) + encoding_slope(encoding) * number;
}

static inline double encoding_value_at(const struct encoding *encoding, const void *voxels, size_t index)
{
    return encoding_value_of_number(encoding, voxel_number_at(voxels, encoding->type, index));
}

static inline double encoding_value_of_attenuation(const struct encoding *encoding, double per_mm)
{
    return encoding->water_per_mm > 0 ? 1000 * (per_mm / encoding->water_per_mm - 1) : per_mm;
}

static inline double encoding_attenuation_of_value(const struct encoding *encoding, double value)
{
    return encoding->water_per_mm > 0 ? (value / 1000 + 1) * encoding->water_per_mm : value;
}

#endif
