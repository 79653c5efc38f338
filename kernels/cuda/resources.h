/* What a configured GPU holds: tables, streams, the filter's scratch and the caller's buffers. */
#ifndef FDK_KERNELS_CUDA_RESOURCES_H
#define FDK_KERNELS_CUDA_RESOURCES_H

#include "kernels/cuda/device.h"
#include "kernels/cuda/filter_plan.h"

/* A report times its last few operations with pairs of events. Taking a pair over waits for the operation
 * that it last timed, which also keeps the host at most two batches ahead of the GPU. */
enum { REPORT_TIMERS = 4 };

struct timer {
    cudaEvent_t started, ended;
    bool is_pending;          /* its time is not yet in the report */
    int backproject_launches; /* 0 if it timed the filter */
};

struct buffer {
    enum buffer_kind kind;
    bool is_held;
    char *memory;         /* within device->memory; a report's holds its struct slab_counters */
    cudaEvent_t last_use; /* follows the last kernel that used the memory; copies wait for it */

    /* A filtered buffer is a layered texture, and its memory holds only what unpacked_bytes_of() describes.
     * It has no event. */
    struct texture_memory texels;
    cudaSurfaceObject_t surface;
    cudaTextureObject_t texture;

    /* A report's times are kept on the host. */
    struct slab_report times;
    struct timer timers[REPORT_TIMERS];
    int next_timer;
};

struct configuration {
    const struct parameters *parameters;
    struct texture_shape texture_shape;
    struct launch_size launch_size;
    struct filter_plan filter_plan;

    cudaStream_t compute_stream; /* the device's own, or its queue owner's */
    cudaStream_t upload_stream, download_stream;

    /* Parts of device->memory. */
    float *line_integrals; /* the two parts of the filter's scratch */
    float2 *workspaces;
    float *fft_tables;
    struct pixel_gain *gains;
    struct taps *column_taps;
    struct view_weights *weights;
    struct view_matrix *matrices;
    struct shift_taps *shift_taps;
    struct span *mask_lines;
    struct helix_view *helix_views;
    struct view_weights *unit_weights;
    float *katsevich_scratch, *height_weights, *cone_field;

    int katsevich_views;        /* that go through its steps together */
    float *host_height_weights; /* of one batch */
    bool has_cone_field;        /* it has been sent */

    struct buffer *buffers; /* as many as the setup counts, held or not */
    int buffer_count;
};

/* These fill the back end's table. */
uint64_t cuda_bytes_needed(const struct device_setup *setup);
bool cuda_configure(struct device *device, const struct device_setup *setup, struct error *error);
void cuda_release(struct device *device);
bool cuda_allocate(struct device *device, enum buffer_kind kind, struct buffer **result, struct error *error);
void cuda_free(struct device *device, struct buffer *buffer);

#endif
