/* The kernels, as C sees them. Each function queues one launch and returns its status. */
#ifndef FDK_KERNELS_CUDA_LAUNCH_H
#define FDK_KERNELS_CUDA_LAUNCH_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/cuda/tiling.h"
#include "kernels/encoder.h"

/* The filter works on quads; see kernels/cuda/tiling.h. */
struct filter_launch {
    struct row_parameters parameters;
    struct slab slab;
    enum texel_kind texel_kind;
    int first_quad, quad_count;

    const char *raw; /* the batch's bands */
    size_t raw_band_bytes;
    const struct pixel_gain *gains;
    const struct taps *column_taps;
    const struct view_weights *weights; /* from the batch's first view on */
    struct slab_counters *counters;

    float2 *rows;
    const float *spectrum;

    cudaSurfaceObject_t surface;
    struct texture_shape texture_shape;
    int texture_first_row;
};

cudaError_t launch_weigh(const struct filter_launch *launch, cudaStream_t stream);
cudaError_t launch_extend(const struct filter_launch *launch, cudaStream_t stream);
cudaError_t launch_multiply(const struct filter_launch *launch, cudaStream_t stream);
cudaError_t launch_store(const struct filter_launch *launch, cudaStream_t stream);

struct backproject_launch {
    cudaTextureObject_t texture;
    float *voxels; /* of the first slice */
    const struct span *mask_lines;
    int size_x, size_y, slice_count;
    float first_z;       /* in voxels from the volume's middle */
    float column_middle; /* the detector's middle in the texture's coordinates */
    float row_middle;    /* ... as they would be if it held every row */
    float first_row;     /* the row that it starts with */
    enum texel_kind texel_kind;
    int folds, fold_columns;
    int first_layer, layer_count; /* in the texture, before folding */
    struct view_matrix matrices[LAUNCH_LAYERS];
};

cudaError_t launch_backproject(const struct backproject_launch *launch, cudaStream_t stream);

/* Clears the voxels outside the fully sampled region. */
struct mask_launch {
    struct grid grid;
    struct coverage coverage;
    struct span slices;
    float *voxels; /* of the first of those */
};

cudaError_t launch_mask(const struct mask_launch *launch, cudaStream_t stream);

struct encode_launch {
    struct encoder encoder;
    const float *sums;
    void *voxels; /* for floats, the same memory */
    size_t count;
    struct slab_counters *counters;
};

cudaError_t launch_encode(const struct encode_launch *launch, cudaStream_t stream);

/* Fails if this build holds no code that the current device can run. */
cudaError_t probe_kernels(void);

#ifdef __cplusplus
}
#endif

#endif
