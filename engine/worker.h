/* One worker's thread: it takes slabs from the dispatch, has their rows read, and keeps its device busy. */
#ifndef FDK_ENGINE_WORKER_H
#define FDK_ENGINE_WORKER_H

#include "engine/dispatch.h"
#include "engine/ring_buffer.h"
#include "engine/row_cache.h"
#include "engine/setup.h"

#include <stdatomic.h>

/* What the threads of one pass share. */
struct pipeline {
    const struct pipeline_setup *setup;
    struct dispatch *dispatch;
    struct row_cache *cache;
    /* For each device. Workers that share one hand it whole batches, so that each stage's time is its own. */
    struct mutex device_locks[MOST_WORKERS];

    /* For the progress. Work is views times computed slices. */
    int64_t total_work;
    int total_slices;
    _Atomic int64_t queued_work;
    _Atomic int written_slices;
};

static inline int64_t slab_work(const struct slab *slab)
{
    return (int64_t)slab->computed_slices.count * slab->views.count;
}

void pipeline_show_progress(const struct pipeline *pipeline);

/* Blocks until a growing source is complete, and fails if what was read of it has changed. */
bool pipeline_confirm_source(const struct pipeline *pipeline, struct error *error);

struct worker {
    struct pipeline *pipeline;
    int index;
    struct workspace workspace;
    const struct strided_array *array; /* the source's, if the device can copy from it directly */
    struct ring_buffer ring;           /* otherwise rows go through this */
    struct observer observer;          /* stops a long operation of the device once its slab is withdrawn */

    struct assignment assignment; /* that it is working on */
    struct batch batch;           /* that is being loaded */
    int queued_views;             /* of that slab */
    bool is_timing;               /* the last batch that it queued */

    uint64_t array_bytes; /* copied directly so far */
    struct thread thread;
    bool has_thread;
};

/* Opens the workspace that the plan has sized for the `index`-th device. The observer may be NULL. */
bool worker_open_workspace(const struct parameters *parameters, const struct plan *plan,
                           const struct resources *resources, int index, const struct observer *observer,
                           struct workspace *workspace, struct error *error);

/* Failures go to the pipeline's dispatch. */
void worker_start(struct worker *worker, struct pipeline *pipeline, int index);

/* Once the pass is over: ends the thread, frees the device's buffers, and returns the time spent reading. */
double worker_finish(struct worker *worker);

#endif
