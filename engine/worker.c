#include "engine/worker.h"

#include <string.h>

/* Writing is mostly hidden behind computing, but the bar should not stand at 100% while the last slab is
 * written. */
static const double WRITING_SHARE = 0.1;

int64_t pipeline_slab_work(const struct pipeline *pipeline, int slab_index)
{
    const struct slab *slab = &pipeline->setup->plan->slabs[slab_index];
    return (int64_t)slab_computed_count(slab) * pipeline->setup->parameters->layout.slot_count;
}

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

static bool read_slot(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct ring_buffer *buffer = context;
    const struct worker *worker = buffer->owner;
    const struct pipeline_setup *setup = worker->pipeline->setup;
    const int view = setup->parameters->layout.views[buffer->items.first + index];
    if (view == EMPTY_SLOT)
        return true;
    const struct slab *slab = &setup->plan->slabs[worker->slab_index];
    const uint64_t row_bytes = source_row_bytes(setup->source);
    char *samples = buffer->memory + row_bytes * (uint64_t)slab_raw_row_count(slab) * (uint64_t)index;
    return row_cache_fetch(worker->pipeline->cache, view, worker->slab_index, samples, error);
}

/* The batch that a slot belongs to. */
static struct span batch_of(const struct pipeline_setup *setup, int slot)
{
    const int size = setup->plan->capacity.batch_slots, first = slot - slot % size;
    return span_between(first, int_min(first + size, setup->parameters->layout.slot_count));
}

/* Blocks until a growing source has the views in those slots. */
static bool await_views(const struct pipeline_setup *setup, struct span slots, struct error *error)
{
    const struct source_growth *growth = &setup->source->growth;
    int count = 0;
    for (int slot = slots.first; slot < span_end(slots); slot++)
        count = int_max(count, setup->parameters->layout.views[slot] + 1);
    return !growth->await || growth->await(growth->context, count, error);
}

/* Starts reading the next slots into a buffer, never across the end of a batch. Returns the next slot. */
static int start_reading(struct worker *worker, struct ring_buffer *buffer, int slot)
{
    const struct pipeline_setup *setup = worker->pipeline->setup;
    buffer->items = span_overlap((struct span){slot, setup->plan->upload.items}, batch_of(setup, slot));
    struct error error;
    if (await_views(setup, buffer->items, &error))
        ring_lend(&worker->ring, buffer, TASK_URGENT, read_slot, buffer->items.count);
    else
        dispatch_abort(worker->pipeline->dispatch, &error);
    return slot + buffer->items.count;
}

static struct mutex *turn_of(const struct worker *worker)
{
    return &worker->pipeline
                ->turns[device_set_first_sharer(&worker->pipeline->setup->resources->devices, worker->index)];
}

static bool compute_batch(const struct worker *worker, struct span batch, struct error *error)
{
    const struct worker_device *entry = device_of(worker);
    mutex_lock(turn_of(worker));
    const bool ok = entry->backend->filter(entry->device, batch, error) &&
                    entry->backend->backproject(entry->device, batch, error);
    mutex_unlock(turn_of(worker));
    return ok;
}

enum outcome { OUTCOME_DONE, OUTCOME_DEVICE_FAILED, OUTCOME_RUN_FAILED };

/* Streams every view of a slab through the ring to the device. Adds what it queues to *work. */
static enum outcome feed(struct worker *worker, const struct slab *slab, int64_t *work, struct error *error)
{
    struct pipeline *pipeline = worker->pipeline;
    const struct backend *backend = device_of(worker)->backend;
    struct device *device = device_of(worker)->device;
    struct ring *ring = &worker->ring;
    int next_slot = 0;
    for (int i = 0; i < ring->count; i++)
        next_slot = start_reading(worker, &ring->buffers[i], next_slot);

    for (int i = 0, sent = 0; sent < pipeline->setup->parameters->layout.slot_count;
         i = (i + 1) % ring->count) {
        struct ring_buffer *buffer = &ring->buffers[i];
        if (!ring_reclaim(ring, buffer, error) || !dispatch_is_healthy(pipeline->dispatch, error))
            return OUTCOME_RUN_FAILED;
        const struct span batch = batch_of(pipeline->setup, sent);
        if (!backend->upload(device, (struct span){sent - batch.first, buffer->items.count}, buffer->memory,
                             error))
            return OUTCOME_DEVICE_FAILED;
        sent += buffer->items.count;
        next_slot = start_reading(worker, buffer, next_slot);
        if (sent < span_end(batch))
            continue;
        if (!compute_batch(worker, batch, error))
            return error->kind == ERROR_STOPPED ? OUTCOME_RUN_FAILED : OUTCOME_DEVICE_FAILED;
        const int64_t batch_work = (int64_t)batch.count * slab_computed_count(slab);
        *work += batch_work;
        pipeline->queued_work += batch_work;
        pipeline_show_progress(pipeline);
    }
    return OUTCOME_DONE;
}

static enum outcome compute_slab(struct worker *worker, struct assignment assignment, struct error *error)
{
    struct pipeline *pipeline = worker->pipeline;
    const struct worker_device *entry = device_of(worker);
    const struct slab *slab = &pipeline->setup->plan->slabs[assignment.slab];
    worker->slab_index = assignment.slab;
    int64_t work = 0;
    enum outcome outcome = OUTCOME_DONE;
    if (!entry->backend->begin_slab(entry->device, assignment.buffer, slab, error))
        outcome = OUTCOME_DEVICE_FAILED;
    if (outcome == OUTCOME_DONE && slab_has_work(pipeline->setup->parameters, slab))
        outcome = feed(worker, slab, &work, error);
    struct error ignored;
    ring_reclaim_all(&worker->ring, &ignored);
    mutex_lock(turn_of(worker));
    if (outcome == OUTCOME_DONE && !entry->backend->end_slab(entry->device, error))
        outcome = OUTCOME_DEVICE_FAILED;
    mutex_unlock(turn_of(worker));
    pipeline->queued_work +=
        (outcome == OUTCOME_DONE ? pipeline_slab_work(pipeline, assignment.slab) : 0) - work;
    return outcome;
}

static bool prepare(struct worker *worker, struct error *error)
{
    const struct pipeline_setup *setup = worker->pipeline->setup;
    const struct worker_device *entry = device_of(worker);
    if (!ring_borrow(resource_lease_rings(setup->resources->lease), &setup->plan->upload,
                     setup->resources->pool, worker, &worker->ring, error))
        return false;
    /* Planning an FFT loads code, which under compute-sanitizer can deadlock with another's first launch. */
    mutex_lock(turn_of(worker));
    worker->has_allocated = entry->backend->allocate(entry->device, setup->parameters, &setup->plan->capacity,
                                                     &entry->info.limits, setup->resources->pool, error);
    mutex_unlock(turn_of(worker));
    if (entry->backend->set_cancel_callback)
        entry->backend->set_cancel_callback(entry->device, setup->observer);
    /* What a failed worker did get may be just what another one on the same card lacks. */
    if (worker->has_allocated)
        ring_pin(&worker->ring, entry);
    else
        entry->backend->release(entry->device);
    return worker->has_allocated;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct dispatch *dispatch = worker->pipeline->dispatch;
    struct error error;
    if (!prepare(worker, &error))
        dispatch_lose_worker(dispatch, worker->index, device_of(worker)->label, NULL, &error);
    for (struct assignment assignment; dispatch_take(dispatch, worker->index, &assignment);) {
        const enum outcome outcome = compute_slab(worker, assignment, &error);
        if (outcome == OUTCOME_DONE)
            dispatch_computed(dispatch, assignment);
        else if (outcome == OUTCOME_DEVICE_FAILED)
            dispatch_lose_worker(dispatch, worker->index, device_of(worker)->label, &assignment, &error);
        else
            dispatch_abort(dispatch, &error);
        /* Most of the run's last check can be made now, while the slab is written. */
        const struct pipeline_setup *setup = worker->pipeline->setup;
        if (outcome == OUTCOME_DONE && setup->source->growth.await &&
            slab_has_work(setup->parameters, &setup->plan->slabs[assignment.slab]) &&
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
    if (worker->has_allocated)
        device_of(worker)->backend->release(device_of(worker)->device);
    ring_free(&worker->ring);
    return read_seconds;
}
