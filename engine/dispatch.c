#include "engine/dispatch.h"

#include "engine/compute.h"
#include "engine/workspace.h"

#include <stdlib.h>

enum { MOST_IN_FLIGHT = MOST_WORKERS * MOST_SLAB_BUFFERS };

struct worker_state {
    bool is_lost;
    bool is_busy[MOST_SLAB_BUFFERS];
};

struct dispatch {
    const struct observer *observer;
    int slab_count, slab_buffers;
    struct mutex lock;
    struct condition changed;

    int next_slab, done_count;
    int returned[MOST_IN_FLIGHT], returned_count;
    struct assignment computed[MOST_IN_FLIGHT]; /* a circular queue, oldest first */
    int computed_first, computed_count;
    struct worker_state workers[MOST_WORKERS];
    int living_count;
    struct error failure;
};

bool dispatch_create(int slab_count, int worker_count, int slab_buffers, const struct observer *observer,
                     struct dispatch **result, struct error *error)
{
    struct dispatch *dispatch = malloc(sizeof *dispatch);
    if (!dispatch)
        return OUT_OF_MEMORY(error, "the queue of slabs");
    *dispatch = (struct dispatch){observer, slab_count, slab_buffers, .living_count = worker_count};
    mutex_init(&dispatch->lock);
    condition_init(&dispatch->changed);
    *result = dispatch;
    return true;
}

void dispatch_destroy(struct dispatch *dispatch)
{
    if (!dispatch)
        return;
    condition_destroy(&dispatch->changed);
    mutex_destroy(&dispatch->lock);
    free(dispatch);
}

static bool is_over(const struct dispatch *dispatch)
{
    return dispatch->failure.kind != ERROR_NONE || dispatch->done_count == dispatch->slab_count;
}

static void announce_and_unlock(struct dispatch *dispatch)
{
    condition_broadcast(&dispatch->changed);
    mutex_unlock(&dispatch->lock);
}

/* A worker that finds the queue empty still waits for the end, since another may yet give a slab back. */
bool dispatch_take(struct dispatch *dispatch, int worker, struct assignment *assignment)
{
    struct worker_state *state = &dispatch->workers[worker];
    bool is_taken = false;
    mutex_lock(&dispatch->lock);
    while (!is_taken && !is_over(dispatch) && !state->is_lost) {
        int buffer = 0;
        while (buffer < dispatch->slab_buffers && state->is_busy[buffer])
            buffer++;
        is_taken = buffer < dispatch->slab_buffers &&
                   (dispatch->returned_count || dispatch->next_slab < dispatch->slab_count);
        if (is_taken) {
            const int slab = dispatch->returned_count ? dispatch->returned[--dispatch->returned_count]
                                                      : dispatch->next_slab++;
            *assignment = (struct assignment){worker, buffer, slab};
            state->is_busy[buffer] = true;
        } else {
            condition_wait(&dispatch->changed, &dispatch->lock);
        }
    }
    mutex_unlock(&dispatch->lock);
    return is_taken;
}

void dispatch_computed(struct dispatch *dispatch, struct assignment assignment)
{
    mutex_lock(&dispatch->lock);
    dispatch->computed[(dispatch->computed_first + dispatch->computed_count++) % MOST_IN_FLIGHT] = assignment;
    announce_and_unlock(dispatch);
}

bool dispatch_next_computed(struct dispatch *dispatch, struct assignment *assignment)
{
    mutex_lock(&dispatch->lock);
    while (!is_over(dispatch) && dispatch->computed_count == 0)
        condition_wait(&dispatch->changed, &dispatch->lock);
    const bool has_one = !is_over(dispatch);
    if (has_one) {
        *assignment = dispatch->computed[dispatch->computed_first];
        dispatch->computed_first = (dispatch->computed_first + 1) % MOST_IN_FLIGHT;
        dispatch->computed_count--;
    }
    mutex_unlock(&dispatch->lock);
    return has_one;
}

void dispatch_done(struct dispatch *dispatch, struct assignment assignment)
{
    mutex_lock(&dispatch->lock);
    dispatch->workers[assignment.worker].is_busy[assignment.buffer] = false;
    dispatch->done_count++;
    announce_and_unlock(dispatch);
}

void dispatch_lose_worker(struct dispatch *dispatch, int worker, const char *label,
                          const struct assignment *failed, const struct error *cause)
{
    mutex_lock(&dispatch->lock);
    if (failed)
        dispatch->returned[dispatch->returned_count++] = failed->slab;
    if (!dispatch->workers[worker].is_lost && !is_over(dispatch)) {
        if (--dispatch->living_count == 0)
            error_set(&dispatch->failure, ERROR_FAILED, "%s: %s", label, cause->message);
        else
            observer_note(dispatch->observer, NOTE_WARNING,
                          "worker %d (%s) failed, and the others take its slabs: %s", worker + 1, label,
                          cause->message);
    }
    dispatch->workers[worker].is_lost = true;
    announce_and_unlock(dispatch);
}

void dispatch_abort(struct dispatch *dispatch, const struct error *cause)
{
    mutex_lock(&dispatch->lock);
    if (dispatch->failure.kind == ERROR_NONE)
        dispatch->failure = *cause;
    announce_and_unlock(dispatch);
}

bool dispatch_is_healthy(struct dispatch *dispatch, struct error *error)
{
    struct error stop;
    if (!observer_may_continue(dispatch->observer, &stop))
        dispatch_abort(dispatch, &stop);
    mutex_lock(&dispatch->lock);
    const bool is_healthy = dispatch->failure.kind == ERROR_NONE;
    if (!is_healthy)
        *error = dispatch->failure;
    mutex_unlock(&dispatch->lock);
    return is_healthy;
}
