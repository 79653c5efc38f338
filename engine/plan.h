/* The plan: a pure function from the parameters and the memory budgets to each worker's buffers and the
 * heights of its slabs. It affects the speed, never a voxel's value. Which worker computes which slices is
 * decided during the run (engine/schedule.h). */
#ifndef FDK_ENGINE_PLAN_H
#define FDK_ENGINE_PLAN_H

#include "engine/compute.h"
#include "engine/slabs.h"
#include "engine/source.h"
#include "engine/workspace.h"

struct plan_worker {
    const struct backend *backend;
    struct device_limits limits;
    uint64_t budget_bytes;
    int ordinal; /* of its device */
};

/* The host memory that a sink takes while so many threads write to it. All zeros is a sink that takes none.
 */
struct sink_cost {
    uint64_t (*bytes)(const void *context, int threads);
    const void *context;
};

struct plan_request {
    const struct parameters *parameters;
    const struct footprint *footprint;
    struct plan_worker workers[MOST_WORKERS];
    int worker_count, threads;
    int even_slabs;            /* compute.slabs, or 0 */
    const bool *wanted_slices; /* NULL for all */
    /* The views are still arriving, and until the last is there each worker can compute only one slab. */
    bool is_growing;

    struct sink_cost sink_cost;
    uint64_t host_budget_bytes;
    uint64_t host_held_bytes; /* by tables that exist already */
    struct source_cost source_cost;
};

/* Each entry of a ring buffer holds the rows of `items` views, or `items` slices. */
struct ring_buffer_shape {
    int entries, items;
    uint64_t entry_bytes;
};

struct memory_use {
    uint64_t host_bytes; /* CPU workers included */
    uint64_t device_bytes[MOST_WORKERS];
};

struct worker_plan {
    int ordinal;
    struct slab_sizing sizing;
    struct capacity capacity; /* enough for any range of sizing.most_slices wanted slices */
    int slab_buffers;
    struct ring_buffer_shape upload;
};

struct plan {
    /* The slabs that workers of equal speed would compute, from the bottom up. With one worker they are
     * exact. */
    struct slab *slabs;
    int slab_count;
    const struct footprint *footprint;
    struct worker_plan workers[MOST_WORKERS];
    int worker_count;
    struct ring_buffer_shape download; /* all workers share it */
    struct span raw_rows;              /* of all slabs together */
    int cached_rows;                   /* of each view, kept in host memory for other slabs */
    bool caches_all_rows;              /* from the first time that a view is read */
    struct memory_use memory;
};

/* What the smallest plan takes. A worker whose limits rule out every plan needs SIZE_OVERFLOW. */
struct memory_use plan_least_memory(const struct plan_request *request);

/* The budgets must be at least that. */
bool plan_make(const struct plan_request *request, struct plan *plan, struct error *error);
void plan_free(struct plan *plan);

/* The worker with the tallest slabs. */
const struct worker_plan *plan_largest_worker(const struct plan *plan);

#endif
