#include "engine/worker.h"

#include <string.h>

/* Writing mostly overlaps with computing, but the progress should not stand at 100% while the last slab is
 * written. */
static const double WRITING_SHARE = 0.1;

enum outcome { OUTCOME_DONE, OUTCOME_DEVICE_FAILED, OUTCOME_RUN_FAILED };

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
    return &worker->pipeline->setup->plan->slabs[worker->assignment.slab];
}

/* The batch that holds a place in the view order. It is empty beyond the slab's last view. */
static struct span batch_at(const struct worker *worker, int index)
{
    const struct span views = slab_of(worker)->views;
    const int size = worker->pipeline->setup->plan->capacity.batch_views;
    return span_overlap(views, (struct span){index - (index - views.first) % size, size});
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

static enum outcome compute_batch(struct worker *worker, struct span batch, struct error *error)
{
    mutex_lock(device_lock_of(worker));
    const bool ok =
        workspace_add_batch(&worker->workspace, worker->assignment.buffer, slab_of(worker), batch, error);
    mutex_unlock(device_lock_of(worker));
    if (!ok)
        return error->kind == ERROR_STOPPED ? OUTCOME_RUN_FAILED : OUTCOME_DEVICE_FAILED;
    const int64_t work = (int64_t)batch.count * slab_of(worker)->computed_slices.count;
    worker->queued_work += work;
    worker->pipeline->queued_work += work;
    pipeline_show_progress(worker->pipeline);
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
           row_cache_fetch(worker->pipeline->cache, view, worker->assignment.slab, samples, error);
}

/* Starts reading views into an entry, from `index` on but never past the end of a batch. Returns the index of
 * the next view to read. */
static int start_reading(struct worker *worker, struct ring_entry *entry, int index)
{
    const struct pipeline_setup *setup = worker->pipeline->setup;
    entry->items = span_overlap((struct span){index, setup->plan->upload.items}, batch_at(worker, index));
    struct error error;
    if (await_views(setup, entry->items, &error))
        ring_buffer_start(&worker->ring, entry, TASK_URGENT, read_view, entry->items.count);
    else
        dispatch_abort(worker->pipeline->dispatch, &error);
    return index + entry->items.count;
}

/* Streams the slab's views through the ring buffer. While one entry is copied, the pool reads into the
 * others. */
static enum outcome feed_from_source(struct worker *worker, struct error *error)
{
    const struct slab *slab = slab_of(worker);
    struct ring_buffer *ring = &worker->ring;
    int next = slab->views.first;
    for (int i = 0; i < ring->count; i++)
        next = start_reading(worker, &ring->entries[i], next);

    enum outcome outcome = OUTCOME_DONE;
    for (int i = 0, sent = slab->views.first; outcome == OUTCOME_DONE && sent < span_end(slab->views);
         i = (i + 1) % ring->count) {
        struct ring_entry *entry = &ring->entries[i];
        if (!ring_buffer_await(ring, entry, error) || !dispatch_is_healthy(worker->pipeline->dispatch, error))
            return OUTCOME_RUN_FAILED;
        const struct span batch = batch_at(worker, sent),
                          positions = {sent - batch.first, entry->items.count};
        if (!workspace_load(&worker->workspace, slab, positions, entry->memory, error))
            return OUTCOME_DEVICE_FAILED;
        sent += positions.count;
        next = start_reading(worker, entry, next);
        if (sent == span_end(batch))
            outcome = compute_batch(worker, batch, error);
    }
    return outcome;
}

static enum outcome feed_from_array(struct worker *worker, struct error *error)
{
    const struct pipeline_setup *setup = worker->pipeline->setup;
    const struct slab *slab = slab_of(worker);
    enum outcome outcome = OUTCOME_DONE;
    for (int sent = slab->views.first; outcome == OUTCOME_DONE && sent < span_end(slab->views);) {
        const struct span batch = batch_at(worker, sent);
        if (!await_views(setup, batch, error) || !dispatch_is_healthy(worker->pipeline->dispatch, error))
            return OUTCOME_RUN_FAILED;
        if (!workspace_load_array(&worker->workspace, slab, batch, worker->array, error))
            return OUTCOME_DEVICE_FAILED;
        sent = span_end(batch);
        outcome = compute_batch(worker, batch, error);
    }
    worker->array_bytes +=
        slab_view_bytes(setup->parameters, slab) * (uint64_t)slab_view_count(setup->parameters, slab);
    return outcome;
}

static enum outcome compute_slab(struct worker *worker, struct error *error)
{
    const struct slab *slab = slab_of(worker);
    const int buffer = worker->assignment.buffer;
    worker->queued_work = 0;
    enum outcome outcome = OUTCOME_DONE;
    if (!workspace_begin_slab(&worker->workspace, buffer, slab, error))
        outcome = OUTCOME_DEVICE_FAILED;
    if (outcome == OUTCOME_DONE && slab_has_work(worker->pipeline->setup->parameters, slab))
        outcome = worker->array ? feed_from_array(worker, error) : feed_from_source(worker, error);
    struct error ignored;
    ring_buffer_await_all(&worker->ring, &ignored);
    mutex_lock(device_lock_of(worker));
    if (outcome == OUTCOME_DONE && !workspace_end_slab(&worker->workspace, buffer, slab, error))
        outcome = OUTCOME_DEVICE_FAILED;
    mutex_unlock(device_lock_of(worker));
    worker->pipeline->queued_work += (outcome == OUTCOME_DONE ? slab_work(slab) : 0) - worker->queued_work;
    return outcome;
}

bool worker_open_workspace(const struct parameters *parameters, const struct plan *plan,
                           const struct resources *resources, int index, const struct observer *observer,
                           struct workspace *workspace, struct error *error)
{
    const struct device_set *devices = &resources->devices;
    const struct worker_device *entry = &devices->entries[index];
    struct device_setup setup =
        workspace_setup(entry->backend, parameters, &plan->capacity, plan->slab_buffers, &entry->info.limits);
    setup.pool = resources->pool;
    setup.observer = observer;
    setup.queue_owner = devices->entries[device_set_first_sharer(devices, index)].device;
    return workspace_open(entry->backend, entry->device, &setup, workspace, error);
}

static bool prepare(struct worker *worker, struct error *error)
{
    const struct pipeline_setup *setup = worker->pipeline->setup;
    const struct resources *resources = setup->resources;
    if (workspace_can_address(device_of(worker)->ordinal, setup->source->array))
        worker->array = setup->source->array;
    else if (!ring_buffer_create_cached(resource_lease_staging(resources->lease), &setup->plan->upload,
                                        resources->pool, worker, &worker->ring, error))
        return false;
    /* Planning an FFT loads code, which under compute-sanitizer can deadlock with another's first launch. */
    mutex_lock(device_lock_of(worker));
    const bool ok = worker_open_workspace(setup->parameters, setup->plan, resources, worker->index,
                                          setup->observer, &worker->workspace, error);
    mutex_unlock(device_lock_of(worker));
    if (ok && !worker->array)
        ring_buffer_pin(&worker->ring, device_of(worker));
    return ok;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    const struct pipeline_setup *setup = worker->pipeline->setup;
    struct dispatch *dispatch = worker->pipeline->dispatch;
    const char *label = device_of(worker)->label;
    struct error error;
    if (!prepare(worker, &error))
        dispatch_lose_worker(dispatch, worker->index, label, NULL, &error);
    while (dispatch_take(dispatch, worker->index, &worker->assignment)) {
        const enum outcome outcome = compute_slab(worker, &error);
        if (outcome == OUTCOME_DONE)
            dispatch_computed(dispatch, worker->assignment);
        else if (outcome == OUTCOME_DEVICE_FAILED)
            dispatch_lose_worker(dispatch, worker->index, label, &worker->assignment, &error);
        else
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
    *worker = (struct worker){.pipeline = pipeline, .index = index};
    const int code = thread_start(&worker->thread, work, worker);
    worker->has_thread = code == 0;
    if (code) {
        struct error error;
        error_set(&error, ERROR_FAILED, "cannot start its thread: %s", strerror(code));
        dispatch_lose_worker(pipeline->dispatch, index, device_of(worker)->label, NULL, &error);
    }
}

double worker_finish(struct worker *worker)
{
    if (worker->has_thread)
        thread_join(&worker->thread);
    const double read_seconds = worker->ring.busy_seconds;
    workspace_close(&worker->workspace);
    ring_buffer_free(&worker->ring);
    return read_seconds;
}
