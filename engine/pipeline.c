#include "engine/pipeline.h"

#include "engine/resampled_source.h"
#include "engine/worker.h"
#include "kernels/device_array.h"

#include <stdlib.h>

/* Takes computed slabs from the workers and hands their slices to the sink. Each worker has a thread for
 * this, so that none waits for another's device or link. */
struct collector {
    struct pipeline *pipeline;
    struct worker *workers;
    struct ring_buffer ring;   /* empty if every device can store into the sink's array */
    struct mutex *entry_locks; /* a thread owns an entry while it holds that one's lock */
    _Atomic unsigned next_entry;

    struct mutex lock;                       /* for the rest, and for the sink's end_slab() */
    struct slab_report totals[MOST_WORKERS]; /* for each device */
    struct pipeline_report *report;
};

static bool write_slices(void *context, int index, int thread, struct error *error)
{
    (void)index, (void)thread;
    const struct ring_entry *entry = context;
    const struct pipeline *pipeline = ((const struct collector *)entry->owner)->pipeline;
    const struct sink *sink = pipeline->setup->sink;
    if (sink->write(sink->context, entry->items, entry->memory, error))
        return true;
    /* Stop the workers now, since nobody may look at this entry again for a whole slab. */
    dispatch_abort(pipeline->dispatch, error);
    return false;
}

static bool stores_directly(const struct pipeline_setup *setup, int worker)
{
    return workspace_can_address(setup->resources->devices.entries[worker].ordinal, setup->sink->array);
}

/* Locks the next entry, passing over those that other devices are copying into. */
static int lock_next_entry(struct collector *collector)
{
    for (int tries = 1;; tries++) {
        const int index = (int)(collector->next_entry++ % (unsigned)collector->ring.count);
        if (mutex_try_lock(&collector->entry_locks[index]))
            return index;
        if (tries == collector->ring.count) {
            mutex_lock(&collector->entry_locks[index]);
            return index;
        }
    }
}

/* A failed write is not reported here, since it has ended the pass already. */
static void await_writes(struct collector *collector)
{
    struct error ignored;
    for (int i = 0; i < collector->ring.count; i++) {
        mutex_lock(&collector->entry_locks[i]);
        ring_buffer_await(&collector->ring, &collector->ring.entries[i], &ignored);
        mutex_unlock(&collector->entry_locks[i]);
    }
}

/* Returns false if the device failed. Other failures end the pass, and with it this slab. */
static bool store_through_ring(struct collector *collector, const struct assignment *assignment,
                               struct error *error)
{
    struct pipeline *pipeline = collector->pipeline;
    const struct span slices = assignment->slab.slices;
    for (int done = 0; done < slices.count;) {
        const int index = lock_next_entry(collector);
        const int count = int_min(slices.count - done, pipeline->setup->plan->download.items);
        struct ring_entry *entry = &collector->ring.entries[index];
        const bool is_healthy = ring_buffer_await(&collector->ring, entry, error) &&
                                dispatch_is_healthy(pipeline->dispatch, error);
        const bool is_copied =
            is_healthy &&
            workspace_store(&collector->workers[assignment->worker].workspace, assignment->buffer,
                            (struct span){done, count}, entry->memory, error);
        if (is_copied) {
            entry->items = (struct span){slices.first + done, count};
            ring_buffer_start(&collector->ring, entry, TASK_NORMAL, write_slices, 1);
        }
        mutex_unlock(&collector->entry_locks[index]);
        if (!is_copied) {
            pipeline->written_slices -= done;
            return !is_healthy;
        }
        done += count;
        pipeline->written_slices += count;
        pipeline_show_progress(pipeline);
    }
    return true;
}

/* Returns false if the device failed. */
static bool store_slab(struct collector *collector, const struct assignment *assignment,
                       struct slab_report *report, struct error *error)
{
    struct pipeline *pipeline = collector->pipeline;
    const struct workspace *workspace = &collector->workers[assignment->worker].workspace;
    if (!workspace_await_slab(workspace, assignment->buffer, report, error))
        return false;
    dispatch_note_finished(pipeline->dispatch, assignment);
    if (collector->ring.entries && !stores_directly(pipeline->setup, assignment->worker))
        return store_through_ring(collector, assignment, error);
    if (!workspace_store_array(workspace, assignment->buffer, &assignment->slab, pipeline->setup->sink->array,
                               error))
        return false;
    pipeline->written_slices += assignment->slab.slices.count;
    pipeline_show_progress(pipeline);
    return true;
}

static void add_to_report(struct collector *collector, const struct assignment *assignment,
                          const struct slab_report *slab_report)
{
    const struct pipeline_setup *setup = collector->pipeline->setup;
    const struct parameters *parameters = setup->parameters;
    const struct slab *slab = &assignment->slab;
    struct slab_report *total =
        &collector->totals[device_set_first_sharer(&setup->resources->devices, assignment->worker)];
    struct pipeline_report *report = collector->report;
    total->filter_seconds += slab_report->filter_seconds;
    total->backproject_seconds += slab_report->backproject_seconds;
    report->filter_seconds = fmax(report->filter_seconds, total->filter_seconds);
    report->backproject_seconds = fmax(report->backproject_seconds, total->backproject_seconds);
    report->longest_launch_seconds =
        fmax(report->longest_launch_seconds, slab_report->longest_launch_seconds);
    counters_add(&report->counters, &slab_report->counters);
    report->slab_count++;
    report->worker_slices[assignment->worker] += slab->slices.count;
    if (slab_has_work(parameters, slab))
        report->updates += (double)parameters->mask.slice_voxels * slab->computed_slices.count *
                           slab_view_count(parameters, slab);
}

/* `report` is NULL if the device failed. */
static void end_slab(struct collector *collector, const struct assignment *assignment,
                     const struct slab_report *report)
{
    const struct sink *sink = collector->pipeline->setup->sink;
    mutex_lock(&collector->lock);
    if (report)
        add_to_report(collector, assignment, report);
    if (sink->end_slab)
        sink->end_slab(sink->context, &assignment->slab, report ? &report->counters : NULL);
    mutex_unlock(&collector->lock);
}

static bool create_ring(struct collector *collector, struct error *error)
{
    const struct pipeline_setup *setup = collector->pipeline->setup;
    const struct resources *resources = setup->resources;
    bool is_needed = false;
    for (int i = 0; i < resources->devices.count; i++)
        is_needed |= !stores_directly(setup, i);
    if (!is_needed)
        return true;
    collector->entry_locks = calloc((size_t)setup->plan->download.entries, sizeof *collector->entry_locks);
    if (!collector->entry_locks)
        return OUT_OF_MEMORY(error, "transfer buffers");
    if (!ring_buffer_create_cached(resource_lease_staging(resources->lease), &setup->plan->download,
                                   resources->pool, collector, &collector->ring, error))
        return false;
    for (int i = 0; i < resources->devices.count; i++)
        ring_buffer_pin(&collector->ring, &resources->devices.entries[i]);
    return true;
}

/* The last slices are written while the device frees its memory. */
static void finish_worker(struct collector *collector, int index)
{
    struct worker *worker = &collector->workers[index];
    const double read_seconds = worker_finish(worker);
    mutex_lock(&collector->lock);
    collector->report->read_seconds +=
        read_seconds / pool_threads(collector->pipeline->setup->resources->pool);
    collector->report->bytes_read += worker->array_bytes;
    mutex_unlock(&collector->lock);
}

static bool collect_slabs(void *context, int worker, int thread, struct error *error)
{
    (void)thread;
    struct collector *collector = context;
    struct pipeline *pipeline = collector->pipeline;
    for (struct assignment assignment; dispatch_next_closed(pipeline->dispatch, worker, &assignment);) {
        struct slab_report report;
        const bool is_stored = store_slab(collector, &assignment, &report, error);
        if (!is_stored) {
            dispatch_lose_worker(pipeline->dispatch, worker, error);
            /* The slab will be written again, and no slice may be written by two threads at once. */
            await_writes(collector);
            pipeline->queued_work -= slab_work(&assignment.slab);
        }
        end_slab(collector, &assignment, is_stored ? &report : NULL);
        dispatch_release(pipeline->dispatch, &assignment, is_stored);
    }
    finish_worker(collector, worker);
    return true;
}

/* Failures go to the dispatch. */
static void run_workers(struct collector *collector)
{
    struct pipeline *pipeline = collector->pipeline;
    const int count = pipeline->setup->plan->worker_count;
    for (int i = 0; i < count; i++)
        worker_start(&collector->workers[i], pipeline, i);
    struct error error;
    if (!create_ring(collector, &error) || !run_side_by_side(collect_slabs, collector, count, &error)) {
        dispatch_abort(pipeline->dispatch, &error);
        for (int i = 0; i < count; i++)
            finish_worker(collector, i);
    }
    await_writes(collector);
}

/* The devices copy on streams of their own. That is in order with the caller's stream, since the pass begins
 * by waiting for that stream, and all copies are complete when the pass returns. */
static bool await_array(const struct strided_array *array, struct error *error)
{
    return !array || array->device == ARRAY_ON_HOST || device_array_await(array, error);
}

bool pipeline_run(const struct pipeline_setup *given, struct pipeline_report *report, struct error *error)
{
    struct resampled_source resampled;
    struct pipeline_setup copy = *given, *setup = &copy;
    copy.source = resampled_source_of(given->parameters, given->source, &resampled);
    *report = (struct pipeline_report){0};
    const struct plan *plan = setup->plan;
    const int worker_count = setup->resources->devices.count, threads = pool_threads(setup->resources->pool);
    if (plan->slab_count == 0)
        return true;
    struct pipeline pipeline = {.setup = setup};
    for (int i = 0; i < plan->slab_count; i++) {
        pipeline.total_work += slab_work(&plan->slabs[i]);
        pipeline.total_slices += plan->slabs[i].slices.count;
    }
    for (int i = 0; i < worker_count; i++)
        mutex_init(&pipeline.device_locks[i]);
    struct worker *workers = calloc((size_t)worker_count, sizeof *workers);
    struct collector collector = {&pipeline, workers, .report = report};
    bool ok = (workers || OUT_OF_MEMORY(error, "the workers")) && await_array(given->source->array, error) &&
              await_array(setup->sink->array, error) && dispatch_create(setup, &pipeline.dispatch, error) &&
              row_cache_create(setup->source, plan, &pipeline.cache, error);
    if (ok) {
        run_workers(&collector);
        ok = dispatch_is_healthy(pipeline.dispatch, error) && pipeline_confirm_source(&pipeline, error);
        report->write_seconds = ring_buffer_busy_seconds(&collector.ring) / threads;
        report->bytes_read += row_cache_rows_read(pipeline.cache) * source_row_bytes(setup->source);
    }
    ring_buffer_free(&collector.ring);
    free(collector.entry_locks);
    row_cache_destroy(pipeline.cache);
    dispatch_destroy(pipeline.dispatch);
    free(workers);
    for (int i = 0; i < worker_count; i++)
        mutex_destroy(&pipeline.device_locks[i]);
    return ok;
}
