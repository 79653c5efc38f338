/* How attenuation is stored in a volume. All zeros is float32 in 1/mm. */
#ifndef FDK_CORE_ENCODING_H
#define FDK_CORE_ENCODING_H

#include "core/grid.h"
#include "core/sample.h"

enum voxel_type { VOXEL_FLOAT32, VOXEL_UINT16, VOXEL_UINT8, VOXEL_INT16 };

/* A value is in 1/mm, or in Hounsfield units if water's attenuation is given. */
struct encoding {
    enum voxel_type type;
    double water_per_mm;
    double range[2]; /* the values that an integer type's 0 and its greatest number stand for */
};

static inline enum sample_type encoding_sample_type(const struct encoding *encoding)
{
    return encoding->type == VOXEL_UINT16  ? SAMPLE_UINT16
           : encoding->type == VOXEL_UINT8 ? SAMPLE_UINT8
                                           : SAMPLE_FLOAT32;
}

static inline uint64_t encoding_slice_bytes(const struct encoding *encoding, const struct grid *grid)
{
    return grid_slice_voxels(grid) * sample_bytes(encoding_sample_type(encoding));
}

static inline const char *encoding_unit(const struct encoding *encoding)
{
    return encoding->water_per_mm > 0 ? "HU" : "1/mm";
}

/* An empty range is an "auto" that has not been settled. */
static inline bool encoding_has_range(const struct encoding *encoding)
{
    return encoding->range[0] < encoding->range[1];
}

/* A stored number stands for intercept + slope * number. */
static inline double encoding_intercept(const struct encoding *encoding)
{
    return encoding->type == VOXEL_FLOAT32 ? 0 : encoding->range[0];
}

static inline double encoding_slope(const struct encoding *encoding)
{
    const double greatest = encoding->type == VOXEL_UINT16 ? UINT16_MAX : UINT8_MAX;
    return encoding->type == VOXEL_FLOAT32 ? 1 : (encoding->range[1] - encoding->range[0]) / greatest;
}

static inline double encoding_value_at(const struct encoding *encoding, const void *voxels, size_t index)
{
    return encoding_intercept(encoding) +
           encoding_slope(encoding) * sample_at(voxels, encoding_sample_type(encoding), index);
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
