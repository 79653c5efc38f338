/* From a finished sum to the number that is stored. Both back ends build this same text. */
#ifndef FDK_KERNELS_PACKING_H
#define FDK_KERNELS_PACKING_H

#include "kernels/backend.h"

#include <math.h>

/* Integers get buffers of their own, and then one buffer of sums serves every slab. Floats stay in place. */
static inline int packing_sum_buffers(const struct recipe *recipe, const struct capacity *capacity)
{
    return recipe->encoding.type == VOXEL_FLOAT32 ? capacity->slab_buffers : 1;
}

static inline uint64_t packing_buffer_bytes(const struct recipe *recipe, const struct capacity *capacity)
{
    return recipe->encoding.type == VOXEL_FLOAT32 ? 0
                                                  : size_times(recipe_slice_bytes(recipe), capacity->slices);
}

struct packing {
    bool is_needed;
    enum voxel_type type;
    double scale, offset; /* in double, so that a narrow range far from zero keeps its steps */
};

static inline struct packing packing_of(const struct encoding *encoding)
{
    const double zero = encoding_value_of_attenuation(encoding, 0), slope = encoding_slope(encoding);
    const struct packing packing = {encoding->type != VOXEL_FLOAT32 || encoding->water_per_mm > 0,
                                    encoding->type,
                                    (encoding_value_of_attenuation(encoding, 1) - zero) / slope,
                                    (zero - encoding_intercept(encoding)) / slope};
    return packing;
}

/* Returns -1 or 1 if the voxel lay below or above the range. Masked voxels, exactly 0, never count. */
PORTABLE int pack_voxel(const struct packing *packing, float sum, void *voxels, size_t index)
{
    const double number = sum * packing->scale + packing->offset;
    if (packing->type == VOXEL_FLOAT32) {
        ((float *)voxels)[index] = (float)number;
        return 0;
    }
    const double raised = number + 0.5, end = packing->type == VOXEL_UINT16 ? UINT16_MAX + 1 : UINT8_MAX + 1;
    /* A trial run has no range yet, so this may be no number. */
    const int side = raised >= end ? 1 : raised >= 0 ? 0 : -1;
    const int whole = side < 0 ? 0 : side > 0 ? (int)end - 1 : (int)raised;
    if (packing->type == VOXEL_UINT16)
        ((uint16_t *)voxels)[index] = (uint16_t)whole;
    else
        ((uint8_t *)voxels)[index] = (uint8_t)whole;
    return sum == 0 ? 0 : side;
}

#endif
