/* One worker's thread: it takes slabs from the queue, has their rows read, and keeps its device fed. */
#ifndef FDK_ENGINE_WORKER_H
#define FDK_ENGINE_WORKER_H

#include "engine/dispatch.h"
#include "engine/pipeline.h"
#include "engine/ring.h"
#include "engine/row_cache.h"

#include <stdatomic.h>

/* What the threads of one run share. */
struct pipeline {
    const struct pipeline_setup *setup;
    struct dispatch *dispatch;
    struct row_cache *cache;
    int64_t total_work; /* slots times computed slices */
    int total_slices;
    _Atomic int64_t queued_work;
    _Atomic int written_slices;
    /* For each device. Workers that share one hand it whole batches, so that each stage's time is its own. */
    struct mutex turns[MOST_WORKERS];
};

void pipeline_show_progress(const struct pipeline *pipeline);

/* Blocks until a growing source is complete, and fails if what was read of it has changed. */
bool pipeline_confirm_source(const struct pipeline *pipeline, struct error *error);

/* A slab's part of the run's queued_work, once all of it has been queued. */
int64_t pipeline_slab_work(const struct pipeline *pipeline, int slab_index);

struct worker {
    struct pipeline *pipeline;
    int index;
    struct ring ring;
    int slab_index;
    bool has_allocated;
    struct thread thread;
    bool has_thread;
};

/* Failures go to the run's dispatch. */
void worker_start(struct worker *worker, struct pipeline *pipeline, int index);

/* Once the run is over: ends the thread, frees the device's buffers, and returns the time spent reading. */
double worker_finish(struct worker *worker);

#endif
