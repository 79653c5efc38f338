/* The interface to the forward projector and its exact transpose on a kind of device. kernels/ray.h defines
 * the results.
 *
 *     slices --pack--> packed slab --project--> projections          projections --transpose--> slices
 *
 * Slices and projections are packed arrays of floats in the device's memory: from allocate(), or the library
 * user's own. Only the packed slab has a layout of the back end's. A ray device is independent of a `struct
 * device` on the same hardware, so a method may keep both open.
 *
 * Every function returns when its work is complete. One thread at a time may call the operations; any number
 * of others may call copy() meanwhile, on other memory. No call changes the thread's current CUDA device. */
#ifndef FDK_KERNELS_RAY_BACKEND_H
#define FDK_KERNELS_RAY_BACKEND_H

#include "kernels/backend.h"
#include "kernels/ray_parameters.h"

/* Each back end defines this for itself. */
struct ray_device;

/* What a device is opened for. Whatever it points to must outlive close(). */
struct ray_setup {
    const struct ray_parameters *parameters;
    int packed_slices; /* the most that a packed slab holds; 0 if nothing is to be projected */
    bool transposes;
    struct device_limits limits;
    int threads; /* of the pool */

    /* bytes_needed() does not look at the rest. */
    int ordinal;
    struct pool *pool;
};

/* A slab for project(). */
struct ray_slab {
    struct span slices; /* whose samples it adds */
    /* The greatest finite magnitude of any voxel in the whole volume. It sets the scale for half floats, and
     * is 0 unless the back end has measure() and the parameters are not exact. */
    float largest;
};

/* The slices that a packed slab holds: its own, and the next one up if there is one. */
static inline struct span ray_packed_slices(const struct ray_grid *grid, struct span slices)
{
    return span_between(slices.first, int_min(span_end(slices) + 1, grid->size[2]));
}

/* Some rows of the projections of some groups. */
struct ray_batch {
    struct span groups, rows;
    float *pixels;       /* the first of those rows, in the image at place 0 */
    size_t image_stride; /* in floats */
    /* A view's place is its own index. Otherwise the groups follow each other, with a place for each lane. */
    bool is_by_view;
    const struct observer *observer; /* may be NULL; an operation that takes long stops if it asks */
};

/* Column 0 of the batch's first row, in the image of a group's lane. `view` is the view in that lane. */
PORTABLE float *ray_batch_image(const struct ray_batch *batch, int lanes, int group, int lane, int view)
{
    const int place = batch->is_by_view ? view : (group - batch->groups.first) * lanes + lane;
    return batch->pixels + batch->image_stride * (size_t)place;
}

struct ray_backend {
    /* The size of batch at which project() and transpose() run at full speed. */
    int preferred_batch_groups;
    /* All that open() takes; SIZE_OVERFLOW if the limits rule the setup out. It needs no device. */
    uint64_t (*bytes_needed)(const struct ray_setup *setup);
    /* The memory that is free now. NULL where the device's memory is the host's. */
    bool (*free_bytes)(int ordinal, uint64_t *bytes, struct error *error);

    /* After a failure there is nothing to close. */
    bool (*open)(const struct ray_setup *setup, struct ray_device **device, struct error *error);
    void (*close)(struct ray_device *device);

    /* Memory for slices and projections, with undefined contents. Free it before close(). These three are
     * NULL where the device's memory is the host's. */
    bool (*allocate)(struct ray_device *device, uint64_t bytes, float **memory, struct error *error);
    void (*free)(struct ray_device *device, float *memory);
    /* Either side may be the host's memory or the device's. It overlaps with a running operation. */
    bool (*copy)(struct ray_device *device, void *to, const void *from, uint64_t bytes, struct error *error);

    /* The greatest finite magnitude among `count` floats. NULL if pack() needs no scale. */
    bool (*measure)(struct ray_device *device, const float *voxels, uint64_t count, float *largest,
                    struct error *error);
    /* Stores `part` of the slab's ray_packed_slices(); `voxels` is the first slice of that part. The parts
     * come from the bottom up, and the lowest one replaces the slab that the device held before. */
    bool (*pack)(struct ray_device *device, const struct ray_slab *slab, struct span part,
                 const float *voxels, struct error *error);
    /* Adds the packed slab's samples to each pixel of the batch. The slab that holds slice 0 starts from 0
     * instead of the stored sum, and so sets every pixel. */
    bool (*project)(struct ray_device *device, const struct ray_slab *slab, const struct ray_batch *batch,
                    struct error *error);
    /* Adds the batch to the voxels, view by view; `voxels` is the first of `slices`. The batch that holds
     * group 0 starts from 0 instead of the stored sum. The batch has at least ray_rows_of_slices(), which may
     * be none, and is not changed. The parameters are exact. */
    bool (*transpose)(struct ray_device *device, struct span slices, float *voxels,
                      const struct ray_batch *batch, struct error *error);
};

const struct ray_backend *ray_backend_cpu(void);

/* NULL in a build without CUDA. */
const struct ray_backend *ray_backend_cuda(void);

#endif
