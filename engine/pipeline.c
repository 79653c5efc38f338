#include "engine/pipeline.h"

#include "engine/worker.h"
#include "kernels/device_array.h"

#include <stdlib.h>

/* The calling thread's part: it takes computed slabs from the workers and hands their slices to the sink. */
struct collector {
    struct pipeline *pipeline;
    const struct worker *workers;
    struct ring_buffer ring; /* empty if every device can store into the sink's array */
    int next_entry;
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

/* Returns false if the device failed. Other failures end the pass, and with it this slab. */
static bool store_through_ring(struct collector *collector, struct assignment assignment, struct error *error)
{
    struct pipeline *pipeline = collector->pipeline;
    const struct plan *plan = pipeline->setup->plan;
    const struct slab *slab = &plan->slabs[assignment.slab];
    for (int done = 0; done < slab->slices.count;) {
        struct ring_entry *entry = &collector->ring.entries[collector->next_entry];
        if (!ring_buffer_await(&collector->ring, entry, error) ||
            !dispatch_is_healthy(pipeline->dispatch, error))
            break;
        const int count = int_min(slab->slices.count - done, plan->download.items);
        entry->items = (struct span){slab->slices.first + done, count};
        if (!workspace_store(&collector->workers[assignment.worker].workspace, assignment.buffer,
                             (struct span){done, count}, entry->memory, error)) {
            pipeline->written_slices -= done;
            return false;
        }
        ring_buffer_start(&collector->ring, entry, TASK_NORMAL, write_slices, 1);
        collector->next_entry = (collector->next_entry + 1) % collector->ring.count;
        done += count;
        pipeline->written_slices += count;
        pipeline_show_progress(pipeline);
    }
    return true;
}

/* Returns false if the device failed. */
static bool store_slab(struct collector *collector, struct assignment assignment, struct slab_report *report,
                       struct error *error)
{
    struct pipeline *pipeline = collector->pipeline;
    const struct workspace *workspace = &collector->workers[assignment.worker].workspace;
    const struct slab *slab = &pipeline->setup->plan->slabs[assignment.slab];
    if (!workspace_await_slab(workspace, assignment.buffer, report, error))
        return false;
    if (collector->ring.entries && !stores_directly(pipeline->setup, assignment.worker))
        return store_through_ring(collector, assignment, error);
    if (!workspace_store_array(workspace, assignment.buffer, slab, pipeline->setup->sink->array, error))
        return false;
    pipeline->written_slices += slab->slices.count;
    pipeline_show_progress(pipeline);
    return true;
}

static void add_to_report(struct collector *collector, struct assignment assignment,
                          const struct slab_report *slab_report)
{
    const struct pipeline_setup *setup = collector->pipeline->setup;
    const struct parameters *parameters = setup->parameters;
    const struct slab *slab = &setup->plan->slabs[assignment.slab];
    struct slab_report *total =
        &collector->totals[device_set_first_sharer(&setup->resources->devices, assignment.worker)];
    struct pipeline_report *report = collector->report;
    total->filter_seconds += slab_report->filter_seconds;
    total->backproject_seconds += slab_report->backproject_seconds;
    report->filter_seconds = fmax(report->filter_seconds, total->filter_seconds);
    report->backproject_seconds = fmax(report->backproject_seconds, total->backproject_seconds);
    report->longest_launch_seconds =
        fmax(report->longest_launch_seconds, slab_report->longest_launch_seconds);
    counters_add(&report->counters, &slab_report->counters);
    report->worker_slices[assignment.worker] += slab->slices.count;
    if (slab_has_work(parameters, slab))
        report->updates += (double)parameters->mask.slice_voxels * slab->computed_slices.count *
                           slab_view_count(parameters, slab);
}

static void end_slab(const struct sink *sink, const struct slab *slab, const struct slab_counters *counters)
{
    if (sink->end_slab)
        sink->end_slab(sink->context, slab, counters);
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
    if (!ring_buffer_create_cached(resource_lease_staging(resources->lease), &setup->plan->download,
                                   resources->pool, collector, &collector->ring, error))
        return false;
    for (int i = 0; i < resources->devices.count; i++)
        ring_buffer_pin(&collector->ring, &resources->devices.entries[i]);
    return true;
}

static void collect_slabs(struct collector *collector)
{
    struct pipeline *pipeline = collector->pipeline;
    const struct pipeline_setup *setup = pipeline->setup;
    struct error error;
    if (!create_ring(collector, &error)) {
        dispatch_abort(pipeline->dispatch, &error);
        return;
    }
    for (struct assignment assignment; dispatch_next_computed(pipeline->dispatch, &assignment);) {
        const struct slab *slab = &setup->plan->slabs[assignment.slab];
        struct slab_report report;
        if (store_slab(collector, assignment, &report, &error)) {
            add_to_report(collector, assignment, &report);
            end_slab(setup->sink, slab, &report.counters);
            dispatch_done(pipeline->dispatch, assignment);
        } else {
            /* The slab will be written again, and no slice may be written by two threads at once. */
            struct error ignored;
            ring_buffer_await_all(&collector->ring, &ignored);
            end_slab(setup->sink, slab, NULL);
            pipeline->queued_work -= slab_work(slab);
            dispatch_lose_worker(pipeline->dispatch, assignment.worker,
                                 setup->resources->devices.entries[assignment.worker].label, &assignment,
                                 &error);
        }
    }
}

/* The devices copy on streams of their own. That is in order with the caller's stream, since the pass begins
 * by waiting for that stream, and all copies are complete when the pass returns. */
static bool await_array(const struct strided_array *array, struct error *error)
{
    return !array || array->device == ARRAY_ON_HOST || device_array_await(array, error);
}

bool pipeline_run(const struct pipeline_setup *setup, struct pipeline_report *report, struct error *error)
{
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
    bool ok = (workers || OUT_OF_MEMORY(error, "the workers")) && await_array(setup->source->array, error) &&
              await_array(setup->sink->array, error) &&
              dispatch_create(plan->slab_count, worker_count, plan->slab_buffers, setup->observer,
                              &pipeline.dispatch, error) &&
              row_cache_create(setup->source, plan, worker_count, &pipeline.cache, error);
    if (ok) {
        for (int i = 0; i < worker_count; i++)
            worker_start(&workers[i], &pipeline, i);
        collect_slabs(&collector);
        /* The last slices are written while the devices free their memory. */
        for (int i = 0; i < worker_count; i++) {
            report->read_seconds += worker_finish(&workers[i]) / threads;
            report->bytes_read += workers[i].array_bytes;
        }
        ok = ring_buffer_await_all(&collector.ring, error);
        ok = dispatch_is_healthy(pipeline.dispatch, error) && ok && pipeline_confirm_source(&pipeline, error);
        report->write_seconds = collector.ring.busy_seconds / threads;
        report->bytes_read += row_cache_rows_read(pipeline.cache) * source_row_bytes(setup->source);
    }
    ring_buffer_free(&collector.ring);
    row_cache_destroy(pipeline.cache);
    dispatch_destroy(pipeline.dispatch);
    free(workers);
    for (int i = 0; i < worker_count; i++)
        mutex_destroy(&pipeline.device_locks[i]);
    return ok;
}
