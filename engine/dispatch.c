#include "engine/dispatch.h"

#include "os/clock.h"

#include <stdlib.h>
#include <string.h>

/* A worker that waits for a slab looks this often whether another has fallen behind. */
static const double REVIEW_SECONDS = 0.005;

struct slab_queue {
    struct assignment slabs[MOST_SLAB_BUFFERS]; /* oldest first */
    int count;
};

struct dispatch {
    const struct pipeline_setup *setup;
    struct mutex lock;
    struct condition changed;

    struct schedule *schedule;
    struct slab_queue closed[MOST_WORKERS];
    int living_count;
    struct error failure;
};

bool dispatch_create(const struct pipeline_setup *setup, struct dispatch **result, struct error *error)
{
    struct dispatch *dispatch = malloc(sizeof *dispatch);
    if (!dispatch)
        return OUT_OF_MEMORY(error, "the queue of slabs");
    *dispatch = (struct dispatch){setup, .living_count = setup->plan->worker_count};
    mutex_init(&dispatch->lock);
    condition_init(&dispatch->changed);
    if (!schedule_create(setup->parameters, setup->plan, &dispatch->schedule, error)) {
        dispatch_destroy(dispatch);
        return false;
    }
    *result = dispatch;
    return true;
}

void dispatch_destroy(struct dispatch *dispatch)
{
    if (!dispatch)
        return;
    schedule_destroy(dispatch->schedule);
    condition_destroy(&dispatch->changed);
    mutex_destroy(&dispatch->lock);
    free(dispatch);
}

static bool is_over(const struct dispatch *dispatch)
{
    return dispatch->failure.kind != ERROR_NONE || schedule_is_complete(dispatch->schedule);
}

static void announce_and_unlock(struct dispatch *dispatch)
{
    condition_broadcast(&dispatch->changed);
    mutex_unlock(&dispatch->lock);
}

/* Returns the time. */
static double review(struct dispatch *dispatch)
{
    const double now = clock_seconds();
    if (schedule_review(dispatch->schedule, now))
        condition_broadcast(&dispatch->changed);
    return now;
}

/* A worker that gets no slab still waits for the end, since another may yet fail or fall behind. */
bool dispatch_take(struct dispatch *dispatch, int worker, struct assignment *assignment)
{
    bool is_taken = false;
    mutex_lock(&dispatch->lock);
    while (!is_taken && !is_over(dispatch) && !schedule_is_removed(dispatch->schedule, worker)) {
        is_taken = schedule_take(dispatch->schedule, worker, review(dispatch), assignment);
        if (!is_taken)
            condition_wait_for(&dispatch->changed, &dispatch->lock, REVIEW_SECONDS);
    }
    mutex_unlock(&dispatch->lock);
    return is_taken;
}

struct batch dispatch_next_batch(struct dispatch *dispatch, int worker)
{
    mutex_lock(&dispatch->lock);
    const struct batch batch = schedule_next_batch(dispatch->schedule, worker, review(dispatch));
    mutex_unlock(&dispatch->lock);
    return batch;
}

void dispatch_note_progress(struct dispatch *dispatch, int worker, int views)
{
    mutex_lock(&dispatch->lock);
    schedule_note_progress(dispatch->schedule, worker, views, clock_seconds());
    review(dispatch);
    mutex_unlock(&dispatch->lock);
}

bool dispatch_is_withdrawn(struct dispatch *dispatch, int worker)
{
    mutex_lock(&dispatch->lock);
    const bool is_withdrawn = schedule_is_withdrawn(dispatch->schedule, worker);
    mutex_unlock(&dispatch->lock);
    return is_withdrawn;
}

bool dispatch_close(struct dispatch *dispatch, const struct assignment *assignment)
{
    struct slab_queue *queue = &dispatch->closed[assignment->worker];
    mutex_lock(&dispatch->lock);
    const bool is_kept = schedule_close(dispatch->schedule, assignment->worker);
    if (is_kept)
        queue->slabs[queue->count++] = *assignment;
    announce_and_unlock(dispatch);
    return is_kept;
}

bool dispatch_next_closed(struct dispatch *dispatch, int worker, struct assignment *assignment)
{
    struct slab_queue *queue = &dispatch->closed[worker];
    mutex_lock(&dispatch->lock);
    while (!is_over(dispatch) && queue->count == 0)
        condition_wait(&dispatch->changed, &dispatch->lock);
    const bool has_one = !is_over(dispatch);
    if (has_one) {
        *assignment = queue->slabs[0];
        memmove(queue->slabs, queue->slabs + 1, (size_t)--queue->count * sizeof *queue->slabs);
    }
    mutex_unlock(&dispatch->lock);
    return has_one;
}

void dispatch_note_finished(struct dispatch *dispatch, const struct assignment *assignment)
{
    mutex_lock(&dispatch->lock);
    schedule_note_finished(dispatch->schedule, assignment, clock_seconds());
    review(dispatch);
    announce_and_unlock(dispatch);
}

void dispatch_release(struct dispatch *dispatch, const struct assignment *assignment, bool is_stored)
{
    mutex_lock(&dispatch->lock);
    schedule_release(dispatch->schedule, assignment, is_stored);
    announce_and_unlock(dispatch);
}

void dispatch_lose_worker(struct dispatch *dispatch, int worker, const struct error *cause)
{
    const char *label = dispatch->setup->resources->devices.entries[worker].label;
    mutex_lock(&dispatch->lock);
    if (schedule_remove(dispatch->schedule, worker) && !is_over(dispatch)) {
        if (--dispatch->living_count == 0)
            error_set(&dispatch->failure, ERROR_FAILED, "%s: %s", label, cause->message);
        else
            observer_note(dispatch->setup->observer, NOTE_WARNING,
                          "worker %d (%s) failed, and the others take its slabs: %s", worker + 1, label,
                          cause->message);
    }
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
    if (!observer_may_continue(dispatch->setup->observer, &stop))
        dispatch_abort(dispatch, &stop);
    mutex_lock(&dispatch->lock);
    const bool is_healthy = dispatch->failure.kind == ERROR_NONE;
    if (!is_healthy)
        *error = dispatch->failure;
    mutex_unlock(&dispatch->lock);
    return is_healthy;
}
