/* One worker's hold on a GPU, shared by the files of the CUDA back end. */
#ifndef FDK_KERNELS_CUDA_DEVICE_H
#define FDK_KERNELS_CUDA_DEVICE_H

#include "kernels/cuda/fft.h"
#include "kernels/cuda/launch.h"

/* One batch is uploaded while the one before it is computed. */
enum { RAW_BUFFERS = 2 };

/* The events round one batch's kernels. They also tell when its raw buffer is free again. */
struct batch_marks {
    cudaEvent_t started, filtered, finished;
    int launches; /* of the backprojection; 0 if there is nothing to collect */
    int buffer;
};

/* What allocate() makes and release() frees. */
struct job_resources {
    const struct parameters *parameters;
    struct texture_shape texture_shape;
    struct launch_size launch_size;
    int transform_rows;

    cudaStream_t upload_stream, compute_stream, download_stream;
    struct batch_marks marks[RAW_BUFFERS];
    cudaEvent_t slab_finished[MOST_SLAB_BUFFERS];

    char *memory; /* one allocation, which the pointers below share */
    char *raw[RAW_BUFFERS];
    float *sums[MOST_SLAB_BUFFERS];
    char *stored[MOST_SLAB_BUFFERS]; /* see kernels/packing.h for which of these are the same */
    float2 *rows;
    float *spectrum;
    struct pixel_gain *gains;
    struct taps *column_taps;
    struct view_weights *weights;
    struct span *mask_lines;
    struct slab_counters *tallies; /* for each slab buffer */

    cudaArray_t array;
    cudaSurfaceObject_t surface;
    cudaTextureObject_t texture;

    struct slab slab;
    int buffer, raw_buffer;
    struct slab_report reports[MOST_SLAB_BUFFERS];
};

struct device {
    int ordinal;
    struct fft *fft;
    struct mutex marks_lock; /* both of a worker's threads collect timings */
    struct job_resources job;

    bool keeps_buffers;
    void *memory; /* the present job's allocation, or the last one's */
    uint64_t memory_bytes;
};

bool cuda_check(cudaError_t status, const char *action, struct error *error);

/* The current device is a property of the thread, so every entry point starts with this. */
bool cuda_enter(const struct device *device, struct error *error);

/* device.c */
bool cuda_count_devices(int *count, struct error *error);
bool cuda_identify(int ordinal, struct device_uuid *uuid);
bool cuda_open(int ordinal, struct device **result, struct device_info *info, struct error *error);
void cuda_close(struct device *device);
bool cuda_keep_buffers(struct device *device, bool keeps, struct device_info *info, struct error *error);
/* Sets device->memory. What was kept serves if it has just that size. */
bool cuda_reserve_memory(struct device *device, uint64_t bytes, struct error *error);
/* Frees that and the FFT plan, unless they are to be kept. */
void cuda_shed_buffers(struct device *device);
bool cuda_pin(struct device *device, void *memory, uint64_t bytes);
void cuda_unpin(struct device *device, void *memory);
bool cuda_measure_link(struct device *device, const struct link_trial *trial, double *bytes_per_s,
                       struct error *error);
/* Returns when the copy is done. */
bool cuda_copy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream,
               struct error *error);

/* resources.c */
uint64_t cuda_bytes_needed(const struct parameters *parameters, const struct capacity *capacity,
                           const struct device_limits *limits);
bool cuda_allocate(struct device *device, const struct parameters *parameters,
                   const struct capacity *capacity, const struct device_limits *limits, struct pool *pool,
                   struct error *error);
void cuda_release(struct device *device);

#endif
