/* The kernels, as C sees them. Each function queues its work and returns the status. */
#ifndef FDK_KERNELS_CUDA_LAUNCH_H
#define FDK_KERNELS_CUDA_LAUNCH_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/cuda/filter_plan.h"
#include "kernels/encoder.h"

/* The filter works on quads; see kernels/cuda/filter_plan.h. */
struct filter_launch {
    struct row_parameters parameters;
    struct slab slab;
    enum texel_kind texel_kind;
    int first_view;             /* of the batch, in the packed order */
    int first_quad, quad_count; /* launch_filter() sets these */

    const char *raw; /* the batch's bands */
    size_t raw_band_bytes;
    const struct pixel_gain *gains;
    const struct taps *column_taps;
    const struct view_weights *weights; /* from the batch's first view on */
    struct slab_counters *counters;

    struct filter_plan plan;
    const float *fft_tables;
    float *line_integrals; /* the two parts of the scratch */
    float2 *workspaces;

    /* If not NULL, the result goes here as [view][the slab's filtered row][kept column], and not to the
     * surface. */
    float *unpacked;
    cudaSurfaceObject_t surface;
    struct texture_shape texture_shape;
    int texture_first_row;
};

/* Filters a batch of that many views, in as many launches as the plan needs. */
cudaError_t launch_filter(const struct filter_launch *batch, int views, cudaStream_t stream);

/* For launch_filter(), if needs_line_integral_pass(). */
cudaError_t launch_line_integrals(const struct filter_launch *launch, cudaStream_t stream);

struct katsevich_launch {
    struct filter_launch filter; /* as for the ramp filter */
    struct row_parameters weighting_row, convolving_row;
    struct kappa_lines lines;
    const struct helix_view *views;          /* from the batch's first view on */
    const struct view_weights *unit_weights; /* `step_views` of them, which weigh every ray by 1 */
    int step_views;                          /* that go through the steps together */
    float *scratch;                          /* of katsevich_scratch_bytes() */
};

cudaError_t launch_katsevich(const struct katsevich_launch *batch, int views, cudaStream_t stream);

/* Fills a batch's layers of neighbouring slices. */
struct pack_launch {
    struct slice_lanes lanes;
    const struct shift_taps *taps;
    const struct view_matrix *matrices; /* from the batch's first view on */
    int view_count;

    const float *filtered;
    struct span band; /* its rows */
    int columns, detector_rows;
    float middle_column; /* the detector's, among those columns */

    cudaSurfaceObject_t surface;
    struct texture_shape texture_shape;
    int texel_columns;
    struct span texel_rows;
    struct voxel_box box; /* round the points at which the slab fetches */
    int texture_first_row;
};

cudaError_t launch_pack_slices(const struct pack_launch *launch, cudaStream_t stream);

struct backproject_launch {
    cudaTextureObject_t texture;
    float *voxels; /* of the first slice that is stored */
    const struct span *mask_lines;
    int size_x, size_y;
    struct span slices;  /* that are stored, counted from `first_z` */
    float first_z;       /* in voxels from the volume's middle */
    float column_scale;  /* texels for each column */
    float column_middle; /* the detector's middle in the texture's coordinates */
    float row_middle;    /* ... as they would be if it held every row */
    float first_row;     /* the row that it starts with */
    enum texel_kind texel_kind;
    int classes;
    struct class_ramp class_ramp;
    int folds, fold_columns;
    int first_layer, layer_count;       /* in the texture, before folding */
    const struct view_matrix *matrices; /* of the first layer, in the packed order */

    const float *height_weights; /* for each layer from the first, a row of `levels`; NULL on a circle */
    struct span levels;
    struct level_plane plane;
    bool is_tilted, is_exact_helix;
};

cudaError_t launch_backproject(const struct backproject_launch *launch, cudaStream_t stream);

struct field_launch {
    struct field_shape shape;
    const float *field;
    struct grid_frame frame;
    bool is_tilted;
    const struct span *mask_lines;
    int size_x, size_y;
    struct span slices;
    float *voxels; /* of the first of those */
};

cudaError_t launch_add_field(const struct field_launch *launch, cudaStream_t stream);

/* Clears the voxels outside the fully sampled region. */
struct mask_launch {
    struct grid grid;
    struct coverage coverage;
    struct voxel_test test;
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

/* As many as fit a launch's arguments. */
enum { LAUNCH_PIECES = 96 };

/* As cuda_copy(), for up to LAUNCH_PIECES pieces that lie on the current device, each of under 2 GiB. */
cudaError_t launch_copy_pieces(char *buffer, const struct copy_piece *pieces, int count, bool is_inwards,
                               cudaStream_t stream);

/* Lets the filter use that much shared memory on the current device. Fails if this build holds no code that
 * the device can run. */
cudaError_t load_kernels(int shared_bytes);

#ifdef __cplusplus
}
#endif

#endif
