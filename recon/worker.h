/* One worker's thread: it takes slabs from the queue, has their rows read, and keeps its device fed. */
#ifndef FDK_RECON_WORKER_H
#define FDK_RECON_WORKER_H

#include "recon/correct/view_levels.h"
#include "recon/dispatch.h"
#include "recon/job.h"
#include "recon/ring.h"
#include "recon/row_cache.h"

#include <stdatomic.h>

/* What the threads of one run share. */
struct run {
    const struct job *job;
    struct dispatch *dispatch;
    struct row_cache *cache;
    struct view_levels levels;
    int64_t total_work; /* slots times computed slices */
    int total_slices;
    _Atomic int64_t queued_work;
    _Atomic int written_slices;
    /* For each device. Workers that share one hand it whole batches, so that each stage's time is its own. */
    pthread_mutex_t turns[MOST_WORKERS];
};

void run_show_progress(const struct run *run);

/* A slab's part of the run's queued_work, once all of it has been queued. */
int64_t run_slab_work(const struct run *run, int slab_index);

struct worker {
    struct run *run;
    int index;
    struct ring ring;
    int slab_index;
    bool has_allocated;
    pthread_t thread;
    bool has_thread;
};

/* Failures go to the run's dispatch. */
void worker_start(struct worker *worker, struct run *run, int index);

/* Once the run is over: ends the thread, frees the device's buffers, and returns the time spent reading. */
double worker_finish(struct worker *worker);

#endif
