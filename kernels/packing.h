/* From a finished sum to the number that is stored. Both back ends build this same text. */
#ifndef FDK_KERNELS_PACKING_H
#define FDK_KERNELS_PACKING_H

#include "kernels/backend.h"

#include <math.h>

/* Integers get buffers of their own, and then one buffer of sums serves every slab. Floats stay in place. */
static inline int packing_sum_buffers(const struct parameters *parameters, const struct capacity *capacity)
{
    return parameters->encoding.type == VOXEL_FLOAT32 ? capacity->slab_buffers : 1;
}

static inline uint64_t packing_buffer_bytes(const struct parameters *parameters,
                                            const struct capacity *capacity)
{
    return parameters->encoding.type == VOXEL_FLOAT32
               ? 0
               : size_times(parameters_slice_bytes(parameters), capacity->slices);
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

/* Adds to the counters's clipped voxels and extremes. Masked voxels, exactly 0, never count. */
PORTABLE void pack_voxel(const struct packing *packing, float sum, void *voxels, size_t index,
                         struct slab_counters *counters)
{
    const int side = voxel_store(voxels, packing->type, index, sum * packing->scale + packing->offset);
    if (sum == 0)
        return;
    counters->clipped[0] += side < 0;
    counters->clipped[1] += side > 0;
    extremes_add(&counters->extremes, sum);
}

#endif
