/* From a voxel's attenuation to the number that the output stores: value = attenuation * scale + offset,
 * rounded and clipped for integer types. The CPU and the CUDA back end both compile this file. */
#ifndef FDK_KERNELS_ENCODER_H
#define FDK_KERNELS_ENCODER_H

#include "kernels/parameters.h"

#include <math.h>

struct encoder {
    bool is_needed; /* false for attenuation stored as floats */
    enum voxel_type type;
    double scale, offset; /* in double, so that a narrow range far from zero keeps its resolution */
};

static inline struct encoder encoder_of(const struct encoding *encoding)
{
    const double zero = encoding_value_of_attenuation(encoding, 0), slope = encoding_slope(encoding);
    const struct encoder encoder = {encoding->type != VOXEL_FLOAT32 || encoding->water_per_mm > 0,
                                    encoding->type,
                                    (encoding_value_of_attenuation(encoding, 1) - zero) / slope,
                                    (zero - encoding_intercept(encoding)) / slope};
    return encoder;
}

/* Stores one voxel, and updates the counts of clipped voxels and the extremes. Masked voxels, which are
 * exactly 0, do not count. */
PORTABLE void encode_voxel(const struct encoder *encoder, float sum, void *voxels, size_t index,
                           struct slab_counters *counters)
{
    const int side = voxel_store(voxels, encoder->type, index, sum * encoder->scale + encoder->offset);
    if (sum == 0)
        return;
    counters->clipped[0] += side < 0;
    counters->clipped[1] += side > 0;
    extremes_add(&counters->extremes, sum);
}

#endif
