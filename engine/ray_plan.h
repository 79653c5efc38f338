/* How one worker of the ray operator cuts its work to fit its memory: a pure function, which affects the
 * speed and never a result.
 *
 * A worker holds a part of the output, which is called a round, and streams the input past it:
 *
 *                  a round of the output      the input
 *     forward      groups of views            each slab of slices, in pieces; only once if one slab holds all
 *     transposed   slices                     batches of groups
 */
#ifndef FDK_ENGINE_RAY_PLAN_H
#define FDK_ENGINE_RAY_PLAN_H

#include "kernels/ray_backend.h"

enum ray_side { RAY_INPUT, RAY_OUTPUT, RAY_SIDES };

/* While one is filled or emptied, the device works on the other. */
enum { RAY_MOST_BUFFERS = 2 };

struct ray_request {
    const struct ray_backend *backend;
    struct ray_setup setup;    /* but for packed_slices */
    bool is_direct[RAY_SIDES]; /* that side is an array which the device uses in place */
    int worker_count;
    int even_slabs; /* compute.slabs, or 0 */
};

struct ray_plan {
    int slab_slices;  /* forward only */
    int batch_groups; /* of one call of a kernel */
    /* The slices or groups that a buffer of that side holds, and the number of buffers; 0 if it is direct. */
    int items[RAY_SIDES], buffers[RAY_SIDES];
};

static inline bool ray_side_has_views(const struct ray_setup *setup, enum ray_side side)
{
    return (side == RAY_INPUT) == setup->transposes;
}

/* Of one slice or one view. */
uint64_t ray_image_bytes(const struct ray_setup *setup, enum ray_side side);

uint64_t ray_plan_buffer_bytes(const struct ray_request *request, const struct ray_plan *plan,
                               enum ray_side side);
struct ray_setup ray_plan_setup(const struct ray_request *request, const struct ray_plan *plan);

/* All that the plan takes on the device; SIZE_OVERFLOW if the device's limits rule it out. */
uint64_t ray_plan_bytes(const struct ray_request *request, const struct ray_plan *plan);

/* The fastest plan within the budget, or the smallest of all if none is. */
struct ray_plan ray_plan_make(const struct ray_request *request, uint64_t budget_bytes);

#endif
