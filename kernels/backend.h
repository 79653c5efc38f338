/* What a kind of device must do to reconstruct slabs. The CPU's table defines the result; CUDA's is held to
 * it.
 *
 * A worker calls, for each slab:
 *
 *     begin_slab
 *     for each batch of slots:  upload (once or more), filter, backproject
 *     end_slab
 *
 * These may return before the device has finished. A second thread then calls await_slab and download, while
 * the first goes on with the other slab buffer. Voxels add their views up in the order of the slots, so the
 * size of a batch does not change the result. */
#ifndef FDK_KERNELS_BACKEND_H
#define FDK_KERNELS_BACKEND_H

#include "core/observer.h"
#include "core/pool.h"
#include "kernels/parameters.h"

enum { MOST_SLAB_BUFFERS = 2 };

/* The most that a worker's buffers must hold. */
struct capacity {
    int slab_buffers, slices;
    int raw_rows;      /* of a slab's parts together */
    int filtered_rows; /* of its texture, and so of either part */
    int batch_slots;   /* a multiple of SLOT_MULTIPLE */
    int threads;       /* of the pool */
};

struct device_limits {
    int texture_columns, texture_rows, texture_layers;
    int grid_blocks;             /* along a launch's second and third dimension */
    uint64_t fetches_per_launch; /* keeps each launch far below a display watchdog's time */
};

/* Of a GPU, or of a MIG instance. */
struct device_uuid {
    unsigned char bytes[16];
};

struct device_info {
    char name[256];
    char details[128];
    uint64_t total_bytes, free_bytes; /* 0 where the device's memory is the host's */
    uint64_t kept_bytes;              /* that the next job will find free too; see keep_buffers() */
    struct device_limits limits;
};

struct slab_report {
    double filter_seconds, backproject_seconds;
    double longest_launch_seconds; /* averaged within a batch; 0 where there are no launches */
    struct slab_counters counters;
};

/* Copies between `host` and scratch memory of the device's own, over and over. */
struct link_trial {
    void *host;
    uint64_t bytes;
    bool to_device;
    double seconds;
};

/* Each back end has its own. */
struct device;

struct backend {
    const char *name;
    bool uses_host_memory;
    int batch_layers, least_batch_slots; /* how many it would like at once */

    /* If there is none, the error says why, and what would cure it. */
    bool (*count_devices)(int *count, struct error *error);
    /* Needs no context. NULL for the CPU. */
    bool (*identify)(int ordinal, struct device_uuid *uuid);
    bool (*open)(int ordinal, struct device **device, struct device_info *info, struct error *error);
    void (*close)(struct device *device);

    /* What allocate() would take. It needs no device. */
    uint64_t (*bytes_needed)(const struct parameters *parameters, const struct capacity *capacity,
                             const struct device_limits *limits);
    /* Allocates and plans for all slabs of a job. The parameters and the pool must outlive release(), which
     * is called whether or not this succeeds. */
    bool (*allocate)(struct device *device, const struct parameters *parameters,
                     const struct capacity *capacity, const struct device_limits *limits, struct pool *pool,
                     struct error *error);
    void (*release)(struct device *device);
    /* NULL where every call is short. Until release(), long ones fail with ERROR_STOPPED if the observer
     * asks. */
    void (*set_cancel_callback)(struct device *device, const struct observer *observer);
    /* May be NULL. Between jobs: whether release() is to keep memory and plans for a next job of the same
     * size. Brings the info up to date, and fails if the device has been lost. */
    bool (*keep_buffers)(struct device *device, bool keeps, struct device_info *info, struct error *error);

    /* Makes copies from and to this host memory fast, if it can. Returns whether unpin() is needed. */
    bool (*pin)(struct device *device, void *memory, uint64_t bytes);
    void (*unpin)(struct device *device, void *memory);

    bool (*begin_slab)(struct device *device, int buffer, const struct slab *slab, struct error *error);
    /* `positions` count within the batch. `samples` holds each one's raw rows, and is free on return. */
    bool (*upload)(struct device *device, struct span positions, const void *samples, struct error *error);
    bool (*filter)(struct device *device, struct span slots, struct error *error);
    bool (*backproject)(struct device *device, struct span slots, struct error *error);
    bool (*end_slab)(struct device *device, struct error *error);

    bool (*await_slab)(struct device *device, int buffer, struct slab_report *report, struct error *error);
    /* `slices` count from the slab's start. The voxels come in the parameters's encoding. */
    bool (*download)(struct device *device, int buffer, struct span slices, void *voxels,
                     struct error *error);

    bool (*measure_link)(struct device *device, const struct link_trial *trial, double *bytes_per_s,
                         struct error *error);
};

const struct backend *backend_cpu(void);

/* In a build without CUDA its count_devices() says so, and nothing else may be called. */
const struct backend *backend_cuda(void);

/* The layers that hold views, of those in a batch of slots. */
static inline struct span layers_of_slots(const struct lane_layout *layout, struct span slots)
{
    const int views = layout->symmetry.layer_views;
    return span_between(slots.first / views, int_min(span_end(slots) / views, layout->layer_count));
}

#endif
