/* Moves images from a source into a ray device's memory, or from there to a sink, as tasks on the pool. The
 * worker that starts a transfer runs kernels meanwhile. */
#ifndef FDK_ENGINE_RAY_TRANSFER_H
#define FDK_ENGINE_RAY_TRANSFER_H

#include "engine/source.h"
#include "kernels/ray_backend.h"

#include <stdatomic.h>

/* Some rows of a range of slices, or of the views in a range of groups, packed in the device's memory. */
struct ray_images {
    const struct ray_parameters *groups_of; /* NULL for slices */
    struct span items, rows;
    float *memory;
};

struct ray_transfer {
    const struct ray_backend *backend;
    struct ray_device *device;
    int ordinal, columns;
    struct pool *pool;
    int tasks;
    char *staging; /* for a GPU: host memory for one image a task, `image_bytes` apart */
    uint64_t image_bytes;
    const struct source *source; /* one of the two is NULL */
    const struct sink *sink;
    const struct observer *observer;

    /* Of the running transfer. */
    bool is_running;
    struct ray_images images;
    atomic_int next_image;
    struct task_group group;
};

/* No transfer may be running. */
void ray_transfer_start(struct ray_transfer *transfer, struct ray_images images);

/* Waits for the running transfer, if there is one. */
bool ray_transfer_wait(struct ray_transfer *transfer, struct error *error);

/* The array's elements, if they are packed floats in the memory of that device; otherwise NULL. */
float *ray_array_floats(const struct strided_array *array, int ordinal);

/* The greatest finite magnitude in a source, which is read by that many tasks, an image each at a time. */
bool ray_source_largest(const struct source *source, struct pool *pool, int tasks,
                        const struct observer *observer, float *largest, struct error *error);

#endif
