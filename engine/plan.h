/* The plan: a pure function from a job and its memory to slabs and buffer sizes. It changes speed, never a
 * voxel. */
#ifndef FDK_ENGINE_PLAN_H
#define FDK_ENGINE_PLAN_H

#include "config/config.h"
#include "engine/slabs.h"
#include "io/volume/volume.h"
#include "kernels/backend.h"

struct plan_worker {
    const struct backend *backend;
    struct device_limits limits;
    uint64_t budget_bytes;
    bool shares_device; /* with an earlier worker */
};

struct plan_request {
    const struct parameters *parameters;
    const struct footprint *footprint;
    struct plan_worker workers[MOST_WORKERS];
    int worker_count, threads;
    int even_slabs;            /* compute.slabs, or 0 */
    const bool *wanted_slices; /* NULL for all */

    struct volume_target target; /* without a path if no volume is written */
    uint64_t host_budget_bytes;
    uint64_t host_held_bytes; /* by tables that exist already */
    /* One read allocates the first, and the second for each row. */
    uint64_t read_scratch_bytes, read_scratch_row_bytes;
    bool decodes_whole_images;
    bool is_scan_in_memory; /* so a cache of rows would only be a second, costly copy */
};

/* A ring of equal buffers, each holding `items` views' bands or slices. */
struct ring_shape {
    int buffers, items;
    uint64_t buffer_bytes;
};

struct memory_use {
    uint64_t host_bytes; /* CPU workers included */
    uint64_t device_bytes[MOST_WORKERS];
};

struct plan {
    struct slab *slabs;
    int slab_count;
    struct capacity capacity;
    struct ring_shape upload;   /* each worker has one */
    struct ring_shape download; /* all workers share it */
    struct span raw_rows;       /* of all slabs together */
    int cached_rows;      /* of each view, kept in host memory for other slabs; the parts split them evenly */
    bool caches_all_rows; /* from the first time that a view is read */
    struct memory_use memory;
};

/* What the leanest plan takes. A worker whose limits rule out every plan needs SIZE_OVERFLOW. */
struct memory_use plan_least_memory(const struct plan_request *request);

/* The budgets must be at least that. */
bool plan_make(const struct plan_request *request, struct plan *plan, struct error *error);
void plan_free(struct plan *plan);

#endif
