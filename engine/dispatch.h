/* The schedule (engine/schedule.h) for the threads of a run: it adds the lock, the clock and the waiting,
 * hands each worker's slabs on to be stored, and records a failure. All functions may be called from any
 * thread. */
#ifndef FDK_ENGINE_DISPATCH_H
#define FDK_ENGINE_DISPATCH_H

#include "engine/schedule.h"
#include "engine/setup.h"

struct dispatch;

bool dispatch_create(const struct pipeline_setup *setup, struct dispatch **result, struct error *error);
void dispatch_destroy(struct dispatch *dispatch);

/* Waits for a slab and a free buffer. Returns false when this worker has nothing more to do. */
bool dispatch_take(struct dispatch *dispatch, int worker, struct assignment *assignment);

/* As their namesakes in the schedule. */
struct batch dispatch_next_batch(struct dispatch *dispatch, int worker);
void dispatch_note_progress(struct dispatch *dispatch, int worker, int views);
bool dispatch_is_withdrawn(struct dispatch *dispatch, int worker);
void dispatch_note_finished(struct dispatch *dispatch, const struct assignment *assignment);
void dispatch_release(struct dispatch *dispatch, const struct assignment *assignment, bool is_stored);

/* Hands a slab on to be stored. Returns false instead if it has been withdrawn. */
bool dispatch_close(struct dispatch *dispatch, const struct assignment *assignment);

/* Waits for the worker's next closed slab. Returns false when all slices are stored or the run has failed. */
bool dispatch_next_closed(struct dispatch *dispatch, int worker, struct assignment *assignment);

/* Takes a worker out, with a warning, and withdraws its open slab. Losing the last one fails the run. */
void dispatch_lose_worker(struct dispatch *dispatch, int worker, const struct error *cause);

/* Ends the run. The first cause is kept. */
void dispatch_abort(struct dispatch *dispatch, const struct error *cause);

/* Returns false, with the cause, once the run has failed. */
bool dispatch_is_healthy(struct dispatch *dispatch, struct error *error);

#endif
