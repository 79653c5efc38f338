#include "engine/worker.h"

#include <string.h>

/* Writing mostly overlaps with computing, but the progress should not stand at 100% while the last slab is
 * written. */
static const double WRITING_SHARE = 0.1;

enum outcome { OUTCOME_DONE, OUTCOME_WITHDRAWN, OUTCOME_DEVICE_FAILED, OUTCOME_RUN_FAILED };

void pipeline_show_progress(const struct pipeline *pipeline)
{
    const double computed = (double)pipeline->queued_work / fmax((double)pipeline->total_work, 1);
    const double written = (double)pipeline->written_slices / pipeline->total_slices;
    observer_progress(pipeline->setup->observer, (1 - WRITING_SHARE) * computed + WRITING_SHARE * written);
}

bool pipeline_confirm_source(const struct pipeline *pipeline, struct error *error)
{
    const struct source_growth *growth = &pipeline->setup->source->growth;
    return !growth->confirm || growth->confirm(growth->context, error);
}

static const struct worker_device *device_of(const struct worker *worker)
{
    return &worker->pipeline->setup->resources->devices.entries[worker->index];
}

static struct mutex *device_lock_of(const struct worker *worker)
{
    struct pipeline *pipeline = worker->pipeline;
    return &pipeline
                ->device_locks[device_set_first_sharer(&pipeline->setup->resources->devices, worker->index)];
}

static const struct slab *slab_of(const struct worker *worker)
{
    return &worker->assignment.slab;
}

static const struct worker_plan *plan_of(const struct worker *worker)
{
    return &worker->pipeline->setup->plan->workers[worker->index];
}

static bool wants_stop(void *context)
{
    const struct worker *worker = context;
    struct error ignored;
    return dispatch_is_withdrawn(worker->pipeline->dispatch, worker->index) ||
           !observer_may_continue(worker->pipeline->setup->observer, &ignored);
}

/* OUTCOME_DONE if the slab is to go on. */
static enum outcome check_slab(const struct worker *worker, struct error *error)
{
    if (!dispatch_is_healthy(worker->pipeline->dispatch, error))
        return OUTCOME_RUN_FAILED;
    return dispatch_is_withdrawn(worker->pipeline->dispatch, worker->index) ? OUTCOME_WITHDRAWN
                                                                            : OUTCOME_DONE;
}

/* Blocks until a growing source has those views. */
static bool await_views(const struct pipeline_setup *setup, struct span views, struct error *error)
{
    const struct source_growth *growth = &setup->source->growth;
    int count = 0;
    for (int i = views.first; i < span_end(views); i++)
        count = int_max(count, view_order_at(setup->parameters, i) + 1);
    return !growth->await || growth->await(growth->context, count, error);
}

/* Waits for the batches that are queued, which tells the schedule the device's speed. */
static bool time_device(struct worker *worker, struct error *error)
{
    struct slab_report report;
    if (!workspace_await_slab(&worker->workspace, worker->assignment.buffer, &report, error))
        return false;
    dispatch_note_progress(worker->pipeline->dispatch, worker->index, worker->queued_views);
    return true;
}

/* Queues the batch that has been loaded, and moves on to the next. A timed batch is awaited only here, so
 * that the next one is loaded meanwhile. */
static enum outcome compute_batch(struct worker *worker, struct error *error)
{
    struct pipeline *pipeline = worker->pipeline;
    const struct span views = worker->batch.views;
    if (worker->is_timing && !time_device(worker, error))
        return OUTCOME_DEVICE_FAILED;
    if (dispatch_is_withdrawn(pipeline->dispatch, worker->index))
        return OUTCOME_WITHDRAWN;
    mutex_lock(device_lock_of(worker));
    const bool ok =
        workspace_add_batch(&worker->workspace, worker->assignment.buffer, slab_of(worker), views, error);
    mutex_unlock(device_lock_of(worker));
    if (!ok && error->kind != ERROR_STOPPED)
        return OUTCOME_DEVICE_FAILED;
    if (!ok)
        return dispatch_is_withdrawn(pipeline->dispatch, worker->index) ? OUTCOME_WITHDRAWN
                                                                        : OUTCOME_RUN_FAILED;
    worker->queued_views += views.count;
    pipeline->queued_work += (int64_t)views.count * slab_of(worker)->computed_slices.count;
    pipeline_show_progress(pipeline);
    worker->is_timing = worker->batch.is_timed;
    worker->batch = dispatch_next_batch(pipeline->dispatch, worker->index);
    return OUTCOME_DONE;
}

static bool read_view(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct ring_entry *entry = context;
    const struct worker *worker = entry->owner;
    const struct parameters *parameters = worker->pipeline->setup->parameters;
    const int view = view_order_at(parameters, entry->items.first + index);
    char *samples = entry->memory + slab_view_bytes(parameters, slab_of(worker)) * (uint64_t)index;
    return view == NO_VIEW ||
           row_cache_fetch(worker->pipeline->cache, view, slab_of(worker)->raw_rows, samples, error);
}

/* Starts reading views into an entry, from `index` on. Returns the index of the next view to read. */
static int start_reading(struct worker *worker, struct ring_entry *entry, int index)
{
    entry->items = span_overlap((struct span){index, plan_of(worker)->upload.items}, slab_of(worker)->views);
    struct error error;
    if (await_views(worker->pipeline->setup, entry->items, &error))
        ring_buffer_start(&worker->ring, entry, worker->batch.is_minor ? TASK_NORMAL : TASK_URGENT, read_view,
                          entry->items.count);
    else
        dispatch_abort(worker->pipeline->dispatch, &error);
    return index + entry->items.count;
}

/* Streams the slab's views through the ring buffer. While one entry is copied, the pool reads into the
 * others. A batch may end within an entry. */
static enum outcome feed_from_source(struct worker *worker, struct error *error)
{
    const struct slab *slab = slab_of(worker);
    const uint64_t view_bytes = slab_view_bytes(worker->pipeline->setup->parameters, slab);
    struct ring_buffer *ring = &worker->ring;
    int next = slab->views.first;
    for (int i = 0; i < ring->count; i++)
        next = start_reading(worker, &ring->entries[i], next);

    enum outcome outcome = OUTCOME_DONE;
    for (int i = 0; outcome == OUTCOME_DONE && worker->batch.views.count > 0;) {
        struct ring_entry *entry = &ring->entries[i];
        outcome = ring_buffer_await(ring, entry, error) ? check_slab(worker, error) : OUTCOME_RUN_FAILED;
        if (outcome != OUTCOME_DONE)
            break;
        const struct span batch = worker->batch.views, views = span_overlap(batch, entry->items);
        if (!workspace_load(&worker->workspace, slab, (struct span){views.first - batch.first, views.count},
                            entry->memory + view_bytes * (uint64_t)(views.first - entry->items.first), error))
            return OUTCOME_DEVICE_FAILED;
        if (span_end(views) == span_end(entry->items)) {
            next = start_reading(worker, entry, next);
            i = (i + 1) % ring->count;
        }
        if (span_end(views) == span_end(batch))
            outcome = compute_batch(worker, error);
    }
    return outcome;
}

static enum outcome feed_from_array(struct worker *worker, struct error *error)
{
    const struct pipeline_setup *setup = worker->pipeline->setup;
    const struct slab *slab = slab_of(worker);
    enum outcome outcome = OUTCOME_DONE;
    while (outcome == OUTCOME_DONE && worker->batch.views.count > 0) {
        const struct span batch = worker->batch.views;
        if (!await_views(setup, batch, error) || !dispatch_is_healthy(worker->pipeline->dispatch, error))
            return OUTCOME_RUN_FAILED;
        if (!workspace_load_array(&worker->workspace, slab, batch, worker->array, error))
            return OUTCOME_DEVICE_FAILED;
        for (int i = batch.first; i < span_end(batch); i++)
            if (view_order_at(setup->parameters, i) != NO_VIEW)
                worker->array_bytes += slab_view_bytes(setup->parameters, slab);
        outcome = compute_batch(worker, error);
    }
    return outcome;
}

/* Queues the whole slab on the device, and hands it on to be stored. */
static enum outcome compute_slab(struct worker *worker, struct error *error)
{
    struct pipeline *pipeline = worker->pipeline;
    const struct slab *slab = slab_of(worker);
    const int buffer = worker->assignment.buffer;
    worker->queued_views = 0;
    worker->batch = dispatch_next_batch(pipeline->dispatch, worker->index);
    enum outcome outcome = OUTCOME_DONE;
    if (!workspace_begin_slab(&worker->workspace, buffer, slab, error))
        outcome = OUTCOME_DEVICE_FAILED;
    if (outcome == OUTCOME_DONE && worker->batch.views.count > 0)
        outcome = worker->array ? feed_from_array(worker, error) : feed_from_source(worker, error);
    struct error ignored;
    ring_buffer_await_all(&worker->ring, &ignored);
    const struct field_supplier *supplier = &pipeline->setup->cone_field;
    const float *field = NULL;
    if (outcome == OUTCOME_DONE && supplier->get && slab->computed_slices.count > 0 &&
        !supplier->get(supplier->context, pipeline->setup, &field, error))
        outcome = OUTCOME_RUN_FAILED;
    if (outcome == OUTCOME_DONE && dispatch_is_withdrawn(pipeline->dispatch, worker->index))
        outcome = OUTCOME_WITHDRAWN;
    if (outcome == OUTCOME_DONE) {
        mutex_lock(device_lock_of(worker));
        if (!workspace_end_slab(&worker->workspace, buffer, slab, field, error))
            outcome = OUTCOME_DEVICE_FAILED;
        mutex_unlock(device_lock_of(worker));
    }
    if (outcome == OUTCOME_DONE && !dispatch_close(pipeline->dispatch, &worker->assignment))
        outcome = OUTCOME_WITHDRAWN;
    pipeline->queued_work += (outcome == OUTCOME_DONE ? slab_work(slab) : 0) -
                             (int64_t)worker->queued_views * slab->computed_slices.count;
    /* What the device made of a withdrawn slab decides whether the worker gets another. */
    if (outcome == OUTCOME_WITHDRAWN && !time_device(worker, error))
        outcome = OUTCOME_DEVICE_FAILED;
    return outcome;
}

bool worker_open_workspace(const struct parameters *parameters, const struct plan *plan,
                           const struct resources *resources, int index, const struct observer *observer,
                           struct workspace *workspace, struct error *error)
{
    const struct device_set *devices = &resources->devices;
    const struct worker_device *entry = &devices->entries[index];
    struct device_setup setup = workspace_setup(entry->backend, parameters, &plan->workers[index].capacity,
                                                plan->workers[index].slab_buffers, &entry->info.limits);
    setup.pool = resources->pool;
    setup.observer = observer;
    setup.queue_owner = devices->entries[device_set_first_sharer(devices, index)].device;
    return workspace_open(entry->backend, entry->device, &setup, workspace, error);
}

/* Touching the ring buffer's pages and allocating on the device each take some milliseconds. */
static bool prepare_part(void *context, int part, int thread, struct error *error)
{
    (void)thread;
    struct worker *worker = context;
    const struct pipeline_setup *setup = worker->pipeline->setup;
    const struct resources *resources = setup->resources;
    if (part == 1)
        return ring_buffer_create_cached(resource_lease_staging(resources->lease), &plan_of(worker)->upload,
                                         resources->pool, worker, &worker->ring, error);
    return worker_open_workspace(setup->parameters, setup->plan, resources, worker->index, &worker->observer,
                                 &worker->workspace, error);
}

static bool prepare(struct worker *worker, struct error *error)
{
    const struct strided_array *array = worker->pipeline->setup->source->array;
    worker->array = workspace_can_address(device_of(worker)->ordinal, array) ? array : NULL;
    if (!run_side_by_side(prepare_part, worker, worker->array ? 1 : 2, error))
        return false;
    if (!worker->array)
        ring_buffer_pin(&worker->ring, device_of(worker));
    return true;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    const struct pipeline_setup *setup = worker->pipeline->setup;
    struct dispatch *dispatch = worker->pipeline->dispatch;
    struct error error;
    if (!prepare(worker, &error))
        dispatch_lose_worker(dispatch, worker->index, &error);
    while (dispatch_take(dispatch, worker->index, &worker->assignment)) {
        const enum outcome outcome = compute_slab(worker, &error);
        if (outcome == OUTCOME_DEVICE_FAILED)
            dispatch_lose_worker(dispatch, worker->index, &error);
        else if (outcome == OUTCOME_RUN_FAILED)
            dispatch_abort(dispatch, &error);
        /* A growing source is confirmed at the end of the pass. Doing so now too, while the slab is written,
         * leaves little to do then. It waits for all views, so only a slab that has needed the last may ask.
         */
        if (outcome == OUTCOME_DONE && setup->source->growth.await &&
            slab_has_work(setup->parameters, slab_of(worker)) &&
            span_end(slab_of(worker)->views) == span_end(view_order_all(setup->parameters)) &&
            !pipeline_confirm_source(worker->pipeline, &error))
            dispatch_abort(dispatch, &error);
    }
    return NULL;
}

void worker_start(struct worker *worker, struct pipeline *pipeline, int index)
{
    *worker = (struct worker){
        .pipeline = pipeline, .index = index, .observer = {.wants_stop = wants_stop, .context = worker}};
    const int code = thread_start(&worker->thread, work, worker);
    worker->has_thread = code == 0;
    if (code) {
        struct error error;
        error_set(&error, ERROR_FAILED, "cannot start its thread: %s", strerror(code));
        dispatch_lose_worker(pipeline->dispatch, index, &error);
    }
}

double worker_finish(struct worker *worker)
{
    if (worker->has_thread)
        thread_join(&worker->thread);
    const double read_seconds = ring_buffer_busy_seconds(&worker->ring);
    workspace_close(&worker->workspace);
    ring_buffer_free(&worker->ring);
    return read_seconds;
}
