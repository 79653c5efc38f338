/* The one queue of slabs. Workers take slabs from it and hand them on to be downloaded; a lost worker's slabs
 * go back. All functions may be called from any thread. */
#ifndef FDK_ENGINE_DISPATCH_H
#define FDK_ENGINE_DISPATCH_H

#include "core/observer.h"

/* A slab in one of a worker's buffers. */
struct assignment {
    int worker, buffer, slab;
};

struct dispatch;

bool dispatch_create(int slab_count, int worker_count, int slab_buffers, const struct observer *observer,
                     struct dispatch **result, struct error *error);
void dispatch_destroy(struct dispatch *dispatch);

/* Waits for a slab and a free buffer. Returns false when this worker has nothing more to do. */
bool dispatch_take(struct dispatch *dispatch, int worker, struct assignment *assignment);
void dispatch_computed(struct dispatch *dispatch, struct assignment assignment);

/* Waits for a computed slab. Returns false when all are done or the run has failed. */
bool dispatch_next_computed(struct dispatch *dispatch, struct assignment *assignment);
void dispatch_done(struct dispatch *dispatch, struct assignment assignment);

/* Takes a worker out, and puts back the slab that it failed on, if any. Losing the last one fails the run. */
void dispatch_lose_worker(struct dispatch *dispatch, int worker, const char *label,
                          const struct assignment *failed, const struct error *cause);

/* Ends the run. The first cause is kept. */
void dispatch_abort(struct dispatch *dispatch, const struct error *cause);

/* Returns false, with the cause, once the run has failed. */
bool dispatch_is_healthy(struct dispatch *dispatch, struct error *error);

#endif
