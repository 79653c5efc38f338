/* One worker of the ray operator: its buffers, and its loop over the rounds (see engine/ray_plan.h). */
#ifndef FDK_ENGINE_RAY_WORKER_H
#define FDK_ENGINE_RAY_WORKER_H

#include "engine/devices.h"
#include "engine/ray_plan.h"
#include "engine/ray_transfer.h"
#include "os/memory.h"

/* All zeros is a closed worker. */
struct ray_worker {
    const struct worker_device *hardware;
    struct ray_request request;
    struct ray_plan plan;
    int transfer_tasks;

    struct ray_device *device;
    float *buffers[RAY_SIDES][RAY_MOST_BUFFERS];
    struct pages host[RAY_SIDES]; /* a CPU worker's buffers; or a GPU worker's staging memory */
    bool is_pinned[RAY_SIDES];
};

/* What the workers of one call share. */
struct ray_call {
    const struct source *source;
    const struct sink *sink;
    const struct observer *observer;
    float largest; /* see struct ray_slab */

    struct mutex lock;
    int next_item; /* the first group or slice of the output that no worker has taken */
    double fraction_done;
    bool has_failed;
};

/* The first four members must be set. After a failure, the worker is closed. */
bool ray_worker_open(struct ray_worker *worker, struct error *error);
void ray_worker_close(struct ray_worker *worker);

/* Takes rounds until none is left, or another worker has failed. */
bool ray_worker_run(struct ray_worker *worker, struct ray_call *call, struct error *error);

#endif
