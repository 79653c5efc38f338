#include "engine/schedule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Work is counted in updates of a voxel by a view. Reading, copying and filtering a detector pixel take about
 * as long as this many, which makes thin slabs, and those far from the central plane, slower for each slice.
 */
enum { PIXEL_UPDATES = 128 };

/* While its speed is measured, a worker among several takes a slab in at least this many batches. */
enum { LEAST_MEASURING_BATCHES = 8 };

/* A worker's batches double from this size, so that its device starts early. Among several workers they start
 * from the least size instead, since any device may be a hundred times slower than the rest. */
enum { FIRST_BATCH_VIEWS = 32 };

/* A worker that has not closed a slab is compared with others only after it has been timed for this long.
 */
static const double LEAST_TIMED_SECONDS = 0.02;

/* A worker is minor below this share of the highest speed, or of the tallest slab of a fast worker. */
static const double MINOR_SHARE = 0.5;

/* The time that a slow worker must have in hand, as a share of its time for a slab, since the slab must still
 * be copied to the host. It is larger when the slab is given than later, so that noise does not withdraw it.
 */
static const double TAKING_MARGIN = 0.35, KEEPING_MARGIN = 0.25;

/* A fast worker may be late by this share of its time for a slab, since speeds also vary from slab to slab.
 */
static const double FAST_TOLERANCE = 0.25;

enum slab_state { SLAB_NONE, SLAB_OPEN, SLAB_WITHDRAWN };

struct worker_state {
    const struct worker_plan *plan;
    bool is_removed;
    bool is_busy[MOST_SLAB_BUFFERS];
    enum slab_state state;
    struct assignment open;
    int open_views;    /* of the open slab, handed out in batches */
    int64_t all_views; /* likewise, of all slabs */

    /* Totals of work, with done <= batched <= taken. */
    int64_t taken_work, batched_work, done_work;
    double done_at; /* when done_work was reached, or the device last got work after idling */

    /* The speed is timed_work / timed_seconds. Both fade, to remember about one slab. */
    double timed_work, timed_seconds;
    bool is_warm;     /* its first batch, which loads code and touches memory, is over */
    bool is_measured; /* it has closed a slab, or one was withdrawn from it */
};

struct schedule {
    const struct parameters *parameters;
    const struct plan *plan;
    bool *is_free;     /* for each slice: wanted, and in no slab */
    struct span views; /* of all the plan's slabs */
    int wanted_count, free_count, stored_count;
    int free_computed_count; /* inside the mask */
    bool has_closed_slab;
    struct worker_state workers[MOST_WORKERS];
};

static int64_t work_of(const struct schedule *schedule, const struct slab *slab, int views)
{
    const struct parameters *parameters = schedule->parameters;
    const int64_t voxels = (int64_t)parameters->mask.slice_voxels * slab->computed_slices.count,
                  pixels = (int64_t)parameters->row.columns * slab->filtered_rows.count;
    return slab_has_work(parameters, slab) ? (voxels + PIXEL_UPDATES * pixels) * views : 0;
}

static int64_t whole_work_of(const struct schedule *schedule, const struct slab *slab)
{
    return work_of(schedule, slab, slab->views.count);
}

/* The least that so many slices take. */
static double slices_work(const struct schedule *schedule, int slices)
{
    return (double)schedule->parameters->mask.slice_voxels * slices * schedule->views.count;
}

static void set_free(struct schedule *schedule, const struct slab *slab, bool is_free)
{
    memset(schedule->is_free + slab->slices.first, is_free, (size_t)slab->slices.count);
    schedule->free_count += (is_free ? 1 : -1) * slab->slices.count;
    schedule->free_computed_count += (is_free ? 1 : -1) * slab->computed_slices.count;
}

bool schedule_create(const struct parameters *parameters, const struct plan *plan, struct schedule **result,
                     struct error *error)
{
    struct schedule *schedule = calloc(1, sizeof *schedule);
    bool *is_free = calloc((size_t)parameters->grid.size[2], sizeof *is_free);
    if (!schedule || !is_free) {
        free(schedule);
        free(is_free);
        return OUT_OF_MEMORY(error, "the schedule of slabs");
    }
    schedule->parameters = parameters;
    schedule->plan = plan;
    schedule->is_free = is_free;
    for (int i = 0; i < plan->slab_count; i++) {
        set_free(schedule, &plan->slabs[i], true);
        schedule->views = span_hull(schedule->views, plan->slabs[i].views);
    }
    schedule->wanted_count = schedule->free_count;
    for (int i = 0; i < plan->worker_count; i++)
        schedule->workers[i].plan = &plan->workers[i];
    *result = schedule;
    return true;
}

void schedule_destroy(struct schedule *schedule)
{
    if (schedule)
        free(schedule->is_free);
    free(schedule);
}

bool schedule_is_complete(const struct schedule *schedule)
{
    return schedule->stored_count == schedule->wanted_count;
}

/* Speeds */

/* Work per second, or INFINITY if nothing is known. It is measured by the wall clock, so it includes reading
 * and copying. Batches that are overdue lower it to what it would be if they finished now. */
static double speed_of(const struct worker_state *worker, double now)
{
    const double measured = worker->timed_seconds > 0 ? worker->timed_work / worker->timed_seconds : INFINITY;
    const double pending = (double)(worker->batched_work - worker->done_work),
                 seconds = worker->timed_seconds + now - worker->done_at;
    const double bound = pending > 0 && seconds > 0 ? (worker->timed_work + pending) / seconds : INFINITY;
    return fmax(fmin(measured, bound), 1);
}

/* The speed if it can be compared with others, or else 0. Until some slab is closed, all workers may be
 * waiting for the same thing, such as a scan that is still being written. */
static double known_speed(const struct schedule *schedule, const struct worker_state *worker, double now)
{
    const double speed = speed_of(worker, now);
    const bool is_known =
        worker->is_measured || (schedule->has_closed_slab && worker->timed_seconds >= LEAST_TIMED_SECONDS);
    return is_known && !worker->is_removed && isfinite(speed) ? speed : 0;
}

static double highest_speed(const struct schedule *schedule, double now)
{
    double highest = 0;
    for (int i = 0; i < schedule->plan->worker_count; i++)
        highest = fmax(highest, known_speed(schedule, &schedule->workers[i], now));
    return highest;
}

/* A worker's speed over the highest. One that is not known counts as equal to that. */
static double relative_speed(const struct schedule *schedule, const struct worker_state *worker,
                             double highest, double now)
{
    const double speed = known_speed(schedule, worker, now);
    return worker->is_removed ? 0 : speed > 0 ? speed / highest : 1;
}

static bool is_minor(const struct schedule *schedule, const struct worker_state *worker, double now)
{
    const double highest = highest_speed(schedule, now);
    int tallest = 0;
    for (const struct worker_state *other = schedule->workers;
         other < schedule->workers + schedule->plan->worker_count; other++)
        if (relative_speed(schedule, other, highest, now) >= MINOR_SHARE)
            tallest = int_max(tallest, other->plan->capacity.slices);
    return relative_speed(schedule, worker, highest, now) < MINOR_SHARE ||
           worker->plan->capacity.slices < MINOR_SHARE * tallest;
}

static void note_done(struct worker_state *worker, int64_t done_work, int64_t slab_work, double now)
{
    const double work = (double)(done_work - worker->done_work);
    if (work < 0 || (work == 0 && worker->state != SLAB_WITHDRAWN))
        return;
    const double kept = 1 / (1 + work / fmax((double)slab_work, 1));
    if (worker->is_warm || worker->is_measured) {
        worker->timed_work = kept * worker->timed_work + work;
        worker->timed_seconds = kept * worker->timed_seconds + now - worker->done_at;
    }
    worker->is_warm = true;
    worker->done_work = done_work;
    worker->done_at = now;
}

void schedule_note_progress(struct schedule *schedule, int index, int views, double now)
{
    struct worker_state *worker = &schedule->workers[index];
    const struct slab *slab = &worker->open.slab;
    note_done(worker, worker->open.earlier_work + work_of(schedule, slab, views),
              whole_work_of(schedule, slab), now);
}

void schedule_note_finished(struct schedule *schedule, const struct assignment *assignment, double now)
{
    struct worker_state *worker = &schedule->workers[assignment->worker];
    const int64_t work = whole_work_of(schedule, &assignment->slab);
    note_done(worker, assignment->earlier_work + work, work, now);
}

/* Deadlines */

/* How long a worker needs for what it has taken. */
static double seconds_left(const struct worker_state *worker, double now)
{
    const double speed = speed_of(worker, now);
    return fmax((double)(worker->taken_work - worker->done_work) / speed - (now - worker->done_at),
                (double)(worker->taken_work - worker->batched_work) / speed);
}

/* How long the workers that are faster than this one would need for their own slabs, one more slab, and the
 * other free slices; INFINITY if there are none. They can share the free slices, but one of them must do the
 * whole slab. Workers on the same device only take turns, so none of them is faster. */
static double seconds_for_faster(const struct schedule *schedule, const struct worker_state *worker,
                                 double work, int free_slices, double now)
{
    const double speed = speed_of(worker, now);
    double all_work = work + slices_work(schedule, free_slices);
    double all_speed = 0, soonest_seconds = INFINITY;
    for (int i = 0; i < schedule->plan->worker_count; i++) {
        const struct worker_state *other = &schedule->workers[i];
        const double other_speed = known_speed(schedule, other, now);
        if (other_speed <= speed || other->plan->ordinal == worker->plan->ordinal)
            continue;
        const double busy_seconds = seconds_left(other, now);
        all_work += busy_seconds * other_speed;
        all_speed += other_speed;
        soonest_seconds = fmin(soonest_seconds, busy_seconds + work / other_speed);
    }
    return all_speed > 0 ? fmax(all_work / all_speed, soonest_seconds) : INFINITY;
}

static void withdraw(struct schedule *schedule, struct worker_state *worker)
{
    set_free(schedule, &worker->open.slab, true);
    worker->state = SLAB_WITHDRAWN;
    worker->taken_work = worker->batched_work;
    worker->is_measured = true;
}

bool schedule_review(struct schedule *schedule, double now)
{
    const double highest = highest_speed(schedule, now);
    bool has_withdrawn = false;
    for (int i = 0; i < schedule->plan->worker_count; i++) {
        struct worker_state *worker = &schedule->workers[i];
        /* A worker of unknown speed may only be slow to start, so it keeps its slab while there are others.
         */
        if (worker->state != SLAB_OPEN ||
            (known_speed(schedule, worker, now) == 0 && schedule->free_count > 0))
            continue;
        const double speed = speed_of(worker, now),
                     work = (double)whole_work_of(schedule, &worker->open.slab);
        const double margin = speed < MINOR_SHARE * highest ? KEEPING_MARGIN : -FAST_TOLERANCE;
        if (seconds_left(worker, now) + margin * work / speed >
            seconds_for_faster(schedule, worker, work, schedule->free_computed_count, now)) {
            withdraw(schedule, worker);
            has_withdrawn = true;
        }
    }
    return has_withdrawn;
}

static bool is_too_slow_for(const struct schedule *schedule, const struct worker_state *worker,
                            const struct slab *slab, double now)
{
    const double speed = known_speed(schedule, worker, now);
    /* Slices outside the mask count here, since a slow device tends to have a slow link too. */
    const double work =
        fmax((double)whole_work_of(schedule, slab), slices_work(schedule, slab->slices.count));
    return speed > 0 &&
           seconds_left(worker, now) + (1 + TAKING_MARGIN) * work / speed >
               seconds_for_faster(schedule, worker, work,
                                  schedule->free_computed_count - slab->computed_slices.count, now);
}

/* Slabs and batches */

/* There must be a free slice. */
static struct slab cut_slab(const struct schedule *schedule, const struct worker_state *worker, double now)
{
    struct slab_sizing sizing = worker->plan->sizing;
    const double highest = highest_speed(schedule, now);
    double all_speed = 0;
    for (int i = 0; i < schedule->plan->worker_count; i++)
        all_speed += relative_speed(schedule, &schedule->workers[i], highest, now);
    if (sizing.share > 0)
        sizing.share = relative_speed(schedule, worker, highest, now) / all_speed;

    const int size = schedule->parameters->grid.size[2];
    const int step = !sizing.even_slabs && is_minor(schedule, worker, now) ? -1 : 1;
    struct slab_place place = {schedule->wanted_count, .free = schedule->free_count};
    /* A worker whose speed is still being measured may well give its slab back. */
    for (int i = 0; i < schedule->plan->worker_count; i++)
        if (schedule->workers[i].state == SLAB_OPEN && !schedule->workers[i].is_measured)
            place.free += schedule->workers[i].open.slab.slices.count;
    int start = step > 0 ? 0 : size - 1;
    for (; !schedule->is_free[start]; start += step)
        place.below += !sizing.wanted || sizing.wanted[start];
    for (int slice = start; slice >= 0 && slice < size && schedule->is_free[slice]; slice += step)
        place.adjacent++;
    const int height = slab_height(schedule->parameters, &sizing, place);
    struct slab slab = slab_create(schedule->parameters, schedule->plan->footprint,
                                   (struct span){step > 0 ? start : start + 1 - height, height});
    slab.views = span_overlap(slab.views, schedule->views);
    return slab;
}

bool schedule_take(struct schedule *schedule, int index, double now, struct assignment *assignment)
{
    struct worker_state *worker = &schedule->workers[index];
    if (worker->state == SLAB_WITHDRAWN) { /* and the device has drained */
        worker->state = SLAB_NONE;
        worker->is_busy[worker->open.buffer] = false;
        worker->taken_work = worker->batched_work = worker->done_work;
    }
    int buffer = 0;
    while (buffer < worker->plan->slab_buffers && worker->is_busy[buffer])
        buffer++;
    if (worker->is_removed || buffer == worker->plan->slab_buffers || schedule->free_count == 0)
        return false;
    const struct slab slab = cut_slab(schedule, worker, now);
    if (is_too_slow_for(schedule, worker, &slab, now))
        return false;
    set_free(schedule, &slab, false);
    *assignment = worker->open = (struct assignment){index, buffer, slab, worker->taken_work};
    worker->state = SLAB_OPEN;
    worker->is_busy[buffer] = true;
    worker->open_views = 0;
    if (worker->done_work == worker->taken_work)
        worker->done_at = now;
    worker->taken_work += whole_work_of(schedule, &slab);
    return true;
}

struct batch schedule_next_batch(struct schedule *schedule, int index, double now)
{
    struct worker_state *worker = &schedule->workers[index];
    const struct slab *slab = &worker->open.slab;
    const int left = slab->views.count - worker->open_views;
    if (worker->state != SLAB_OPEN || left == 0 || !slab_has_work(schedule->parameters, slab))
        return (struct batch){0};
    const bool is_alone = schedule->plan->worker_count == 1;
    const bool is_measuring = !is_alone && !worker->is_measured;
    const int full = worker->plan->capacity.batch_views;
    /* A slow worker's batch takes no longer than a full one does at MINOR_SHARE of the highest speed. */
    double most =
        fmin(full * relative_speed(schedule, worker, highest_speed(schedule, now), now) / MINOR_SHARE,
             (double)worker->all_views);
    if (is_measuring)
        most = fmin(most, (double)slab->views.count / LEAST_MEASURING_BATCHES);
    const int limit = int_min(full, int_max((int)most, is_alone ? FIRST_BATCH_VIEWS : VIEW_MULTIPLE));
    const int count =
        round_up(divide_up(left, divide_up(left, limit - limit % VIEW_MULTIPLE)), VIEW_MULTIPLE);
    const struct span views = {slab->views.first + worker->open_views, count};
    worker->open_views += count;
    worker->all_views += count;
    worker->batched_work += work_of(schedule, slab, count);
    return (struct batch){views, is_measuring || (!is_alone && most < full), is_minor(schedule, worker, now)};
}

bool schedule_is_withdrawn(const struct schedule *schedule, int index)
{
    return schedule->workers[index].state == SLAB_WITHDRAWN;
}

bool schedule_close(struct schedule *schedule, int index)
{
    struct worker_state *worker = &schedule->workers[index];
    if (worker->state != SLAB_OPEN)
        return false;
    worker->state = SLAB_NONE;
    worker->batched_work = worker->taken_work;
    if (whole_work_of(schedule, &worker->open.slab) > 0)
        worker->is_measured = schedule->has_closed_slab = true;
    return true;
}

void schedule_release(struct schedule *schedule, const struct assignment *assignment, bool is_stored)
{
    schedule->workers[assignment->worker].is_busy[assignment->buffer] = false;
    if (is_stored)
        schedule->stored_count += assignment->slab.slices.count;
    else
        set_free(schedule, &assignment->slab, true);
}

bool schedule_remove(struct schedule *schedule, int index)
{
    struct worker_state *worker = &schedule->workers[index];
    if (worker->state == SLAB_OPEN)
        withdraw(schedule, worker);
    const bool was_removed = worker->is_removed;
    worker->is_removed = true;
    return !was_removed;
}

bool schedule_is_removed(const struct schedule *schedule, int index)
{
    return schedule->workers[index].is_removed;
}
