/* Decides during a run which worker computes which slices, so that a slow or small device never holds up a
 * fast one.
 *
 * - A slab is cut when a worker asks for one. Its height follows from that worker's memory, and from its
 * share of the measured speed of all workers.
 * - No speed is known at first, and a device may slow down. So a slab is refused to a worker, or withdrawn
 * from it, if the faster workers would finish all that is left, this slab included, before that worker
 * finishes it.
 * - Work that is queued on a device cannot be withdrawn, and the run must wait for it. So each worker starts
 *   with small batches, and a slow one keeps to them.
 * - A minor worker, which is much slower than the fastest or has much less memory, takes its slabs from the
 * top of the volume, and leaves the others' in one piece. Its rows are read only when no other worker waits
 * for any.
 *
 * There are no threads or clocks here; engine/dispatch.h adds them. Times are in seconds. */
#ifndef FDK_ENGINE_SCHEDULE_H
#define FDK_ENGINE_SCHEDULE_H

#include "engine/plan.h"

/* A slab in one of a worker's buffers. */
struct assignment {
    int worker, buffer;
    struct slab slab;
    int64_t earlier_work; /* that the worker had taken before */
};

struct batch {
    struct span views;
    bool is_timed; /* queue nothing more until it is finished, and then call schedule_note_progress() */
    bool is_minor; /* whether its worker is a minor one */
};

/* In the functions below, `index` is a worker's place in the plan. */
struct schedule;

bool schedule_create(const struct parameters *parameters, const struct plan *plan, struct schedule **result,
                     struct error *error);
void schedule_destroy(struct schedule *schedule);

/* Whether every wanted slice has been stored. */
bool schedule_is_complete(const struct schedule *schedule);

/* Withdraws the slabs that would hold the run up, and returns whether there were any. Call it often. */
bool schedule_review(struct schedule *schedule, double now);

/* Cuts the worker's next slab, which is its open slab until schedule_close(). Returns false if it has no free
 * buffer, no slice is free, or it is too slow at present. */
bool schedule_take(struct schedule *schedule, int index, double now, struct assignment *assignment);

/* The next views of the open slab. There are none after the last, or once the slab is withdrawn. */
struct batch schedule_next_batch(struct schedule *schedule, int index, double now);

/* The device has just finished the open slab's first `views` views, and has nothing else queued. */
void schedule_note_progress(struct schedule *schedule, int index, int views, double now);

/* If so, the worker must wait for its device and note the progress, before it asks for another slab. */
bool schedule_is_withdrawn(const struct schedule *schedule, int index);

/* Call it once the whole slab is queued, after which it cannot be withdrawn. Returns false if it has been. */
bool schedule_close(struct schedule *schedule, int index);

/* The device has just finished a closed slab. */
void schedule_note_finished(struct schedule *schedule, const struct assignment *assignment, double now);

/* Frees the buffer of a closed slab. If the slab could not be stored, its slices are free again. */
void schedule_release(struct schedule *schedule, const struct assignment *assignment, bool is_stored);

/* Takes a worker out for good, and withdraws its open slab. Returns false if it was out already. */
bool schedule_remove(struct schedule *schedule, int index);
bool schedule_is_removed(const struct schedule *schedule, int index);

#endif
