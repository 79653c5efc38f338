/* The interface to a kind of device: buffers that the caller holds, and operations on them. The CPU back end
 * defines each operation's result, and the CUDA back end is tested against it.
 *
 *     raw --filter--> filtered --backproject--> sums --mask--> sums --encode--> encoded
 *
 * A device keeps no state between operations other than the contents of its buffers, so a caller may hold
 * several slabs, add to sums that it has not cleared, or leave them on the device. engine/workspace.c has the
 * sequence that FDK uses.
 *
 * Operations take effect in the order of the calls, but may return before the device has finished. A copy
 * waits for the operations on its own buffer only, and so overlaps with work on other buffers. One thread at
 * a time may call operations and copy_in(); a second may call copy_out() and read_report() meanwhile, on
 * other buffers. No call changes the calling thread's current CUDA device. */
#ifndef FDK_KERNELS_BACKEND_H
#define FDK_KERNELS_BACKEND_H

#include "core/observer.h"
#include "core/pool.h"
#include "kernels/slab.h"

/* Each back end defines these two for itself. */
struct device;
struct buffer;

enum buffer_kind {
    BUFFER_RAW,      /* a batch of views as the source delivers them, each with a slab's raw rows */
    BUFFER_FILTERED, /* the same batch after filter(), in a layout of the back end's own */
    BUFFER_SUMS,     /* a slab's slices, as attenuation in floats */
    BUFFER_ENCODED,  /* a slab's slices, as the output stores them */
    BUFFER_REPORT,   /* a struct slab_report, to which operations add */
    BUFFER_KINDS
};

/* The size of the buffers: the most that any slab or batch needs. */
struct capacity {
    int slices;
    int raw_rows, filtered_rows;
    int batch_views; /* a multiple of VIEW_MULTIPLE */
    int threads;     /* of the pool */
};

/* What open() finds out about the hardware. Callers only hand it back. */
struct device_limits {
    int texture_columns, texture_rows, texture_layers;
    int grid_blocks;             /* along a launch's second and third dimension */
    uint64_t fetches_per_launch; /* keeps each launch far below a display watchdog's time */
    int shared_bytes;            /* the most shared memory that a block can have */
};

/* What a device is configured for. Whatever it points to must outlive release(). */
struct device_setup {
    const struct parameters *parameters;
    struct capacity capacity;
    int buffer_counts[BUFFER_KINDS]; /* the most that the caller will hold at one time */
    struct device_limits limits;

    /* bytes_needed() does not look at the rest. */
    struct pool *pool;
    const struct observer *observer; /* may be NULL; a long operation stops if it asks */
    /* May be NULL. Another open handle to the same hardware. Operations then queue behind that one's, instead
     * of running beside them and evicting each other's data from the caches. */
    const struct device *queue_owner;
};

/* Of a GPU, or of a MIG instance. */
struct device_uuid {
    unsigned char bytes[16];
};

struct device_info {
    char name[256];
    char details[128];
    uint64_t total_bytes, free_bytes; /* 0 where the device's memory is the host's */
    uint64_t kept_bytes;              /* that the next configure() can use too; see keep_buffers() */
    struct device_limits limits;
};

struct slab_report {
    double filter_seconds, backproject_seconds;
    double longest_launch_seconds; /* averaged within a batch; 0 on the CPU */
    struct slab_counters counters;
};

/* One piece of a copy: rows that are adjacent in the buffer, and `pitch_bytes` apart in the caller's memory.
 * That memory may be the host's or the device's own. */
struct copy_piece {
    uint64_t offset_bytes; /* in the buffer */
    char *memory;
    uint64_t row_bytes, rows, pitch_bytes;
};

static inline struct copy_piece copy_piece_of(uint64_t offset_bytes, const void *memory, uint64_t bytes)
{
    const struct copy_piece piece = {offset_bytes, (char *)memory, bytes, 1, bytes};
    return piece;
}

/* A measurement of bandwidth: copies between `host` and the device, repeated for `seconds`. */
struct link_trial {
    void *host;
    uint64_t bytes;
    bool to_device;
    double seconds;
};

struct backend {
    const char *name;
    bool uses_host_memory;
    bool is_asynchronous; /* operations return early, so a second raw buffer can be filled meanwhile */

    /* Devices */

    /* If there is none, the error says why, and what would cure it. */
    bool (*count_devices)(int *count, struct error *error);
    /* Needs no open device. NULL for the CPU. */
    bool (*identify)(int ordinal, struct device_uuid *uuid);
    /* Likewise. A guess at the speed, for comparing GPUs with each other; 0 if there is none. */
    double (*nominal_speed)(int ordinal);
    bool (*open)(int ordinal, struct device **device, struct device_info *info, struct error *error);
    void (*close)(struct device *device);
    /* Page-locks host memory, which makes copies faster. Returns whether unpin() is needed. */
    bool (*pin)(struct device *device, void *memory, uint64_t bytes);
    void (*unpin)(struct device *device, void *memory);
    bool (*measure_link)(struct device *device, const struct link_trial *trial, double *bytes_per_s,
                         struct error *error);

    /* Planning, which needs no device */

    /* The size of batch at which the kernels run at full speed. */
    int (*preferred_batch_views)(const struct parameters *parameters);
    /* All that configure() and the buffers take; SIZE_OVERFLOW if the limits rule the setup out. */
    uint64_t (*bytes_needed)(const struct device_setup *setup);

    /* Configuration */

    /* Loads the parameters and reserves memory. Call release() whether or not this succeeds. */
    bool (*configure)(struct device *device, const struct device_setup *setup, struct error *error);
    /* Waits for the device, and frees the buffers that are still held. */
    void (*release)(struct device *device);
    /* May be NULL. Sets whether release() keeps the memory, for a next setup of the same
     * size. Call it while the device is not configured. It updates the info, and fails if the device is lost.
     */
    bool (*keep_buffers)(struct device *device, bool keeps, struct device_info *info, struct error *error);

    /* Buffers */

    /* The contents are undefined. It fails beyond the setup's count of that kind. */
    bool (*allocate)(struct device *device, enum buffer_kind kind, struct buffer **buffer,
                     struct error *error);
    void (*free)(struct device *device, struct buffer *buffer);
    /* For raw, sums and encoded buffers. They return when the copy is complete. */
    bool (*copy_in)(struct device *device, struct buffer *buffer, const struct copy_piece *pieces, int count,
                    struct error *error);
    bool (*copy_out)(struct device *device, struct buffer *buffer, const struct copy_piece *pieces, int count,
                     struct error *error);
    bool (*reset_report)(struct device *device, struct buffer *report, struct error *error);
    /* Waits for the operations that were given this report. */
    bool (*read_report)(struct device *device, struct buffer *report, struct slab_report *result,
                        struct error *error);

    /* Operations. `views` is a batch: a range of the view order, with both ends multiples of VIEW_MULTIPLE.
     */

    /* Zeroes the first `slices` slices. */
    bool (*clear)(struct device *device, struct buffer *sums, int slices, struct error *error);
    /* Corrects the samples, weights them and applies the ramp filter, in the rows that the slab needs.
     * Katsevich's filter also needs the view before a batch, which the device keeps, so a slab's batches must
     * then come in order. */
    bool (*filter)(struct device *device, const struct slab *slab, struct span views, struct buffer *raw,
                   struct buffer *filtered, struct buffer *report, struct error *error);
    /* Adds a batch that was filtered for this slab. Each voxel adds its views one by one to the stored sum,
     * so the size of the batches does not change its bits. */
    bool (*backproject)(struct device *device, const struct slab *slab, struct span views,
                        struct buffer *filtered, struct buffer *sums, struct buffer *report,
                        struct error *error);
    /* Adds a smooth field with the shape of the parameters' cone_field. Its values must be the same in every
     * call. */
    bool (*add_field)(struct device *device, const struct slab *slab, const float *field, struct buffer *sums,
                      struct error *error);
    /* Zeroes the voxels outside the fully sampled region. */
    bool (*mask)(struct device *device, const struct slab *slab, struct buffer *sums, struct error *error);
    /* Converts the first `slices` slices to the parameters' encoding. For floats, `encoded` may be `sums`. */
    bool (*encode)(struct device *device, struct buffer *sums, int slices, struct buffer *encoded,
                   struct buffer *report, struct error *error);
};

const struct backend *backend_cpu(void);

/* In a build without CUDA its count_devices() says so, and nothing else may be called. */
const struct backend *backend_cuda(void);

/* The size of a raw, sums or encoded buffer, whose layout is the same in every back end. 0 for the others. */
static inline uint64_t buffer_bytes(const struct device_setup *setup, enum buffer_kind kind)
{
    const struct parameters *parameters = setup->parameters;
    const struct capacity *capacity = &setup->capacity;
    if (kind == BUFFER_RAW)
        return size_times3(parameters_raw_row_bytes(parameters), capacity->raw_rows, capacity->batch_views);
    if (kind == BUFFER_SUMS)
        return size_times(grid_slice_bytes(&parameters->grid), capacity->slices);
    return kind == BUFFER_ENCODED ? size_times(parameters_slice_bytes(parameters), capacity->slices) : 0;
}

#endif
