#include "engine/pipeline.h"

#include "engine/worker.h"

#include <stdlib.h>

struct drain {
    struct pipeline *pipeline;
    const struct sink *sink;
    struct ring ring;
    int next_buffer;
    struct slab_report totals[MOST_WORKERS]; /* for each device */
    struct pipeline_report *report;
};

static bool write_slices(void *context, int index, int thread, struct error *error)
{
    (void)index, (void)thread;
    const struct ring_buffer *buffer = context;
    const struct drain *drain = buffer->owner;
    if (drain->sink->write(drain->sink->context, buffer->items, buffer->memory, error))
        return true;
    /* The buffer may not be reclaimed for a whole slab, and nobody should compute that long in vain. */
    dispatch_abort(drain->pipeline->dispatch, error);
    return false;
}

/* Returns false if the device failed. Other failures end the run, and with it this slab. */
static bool download_slab(struct drain *drain, struct assignment assignment, struct slab_report *report,
                          struct error *error)
{
    struct pipeline *pipeline = drain->pipeline;
    const struct worker_device *entry = &pipeline->setup->resources->devices.entries[assignment.worker];
    const struct slab *slab = &pipeline->setup->plan->slabs[assignment.slab];
    if (!entry->backend->await_slab(entry->device, assignment.buffer, report, error))
        return false;
    for (int done = 0; done < slab_slice_count(slab);) {
        struct ring_buffer *buffer = &drain->ring.buffers[drain->next_buffer];
        if (!ring_reclaim(&drain->ring, buffer, error) || !dispatch_is_healthy(pipeline->dispatch, error))
            break;
        const int part = done >= slab_slices_before(slab, 1),
                  done_in_part = done - slab_slices_before(slab, part);
        const struct span slices = slab->parts[part].slices;
        const int count = int_min(pipeline->setup->plan->download.items, slices.count - done_in_part);
        if (!entry->backend->download(entry->device, assignment.buffer, (struct span){done, count},
                                      buffer->memory, error)) {
            pipeline->written_slices -= done;
            return false;
        }
        buffer->items = (struct span){slices.first + done_in_part, count};
        ring_lend(&drain->ring, buffer, TASK_NORMAL, write_slices, 1);
        drain->next_buffer = (drain->next_buffer + 1) % drain->ring.count;
        done += count;
        pipeline->written_slices += count;
        pipeline_show_progress(pipeline);
    }
    return true;
}

static void account(struct drain *drain, struct assignment assignment, const struct slab_report *slab_report)
{
    const struct pipeline_setup *setup = drain->pipeline->setup;
    const struct slab *slab = &setup->plan->slabs[assignment.slab];
    struct slab_report *total =
        &drain->totals[device_set_first_sharer(&setup->resources->devices, assignment.worker)];
    struct pipeline_report *report = drain->report;
    total->filter_seconds += slab_report->filter_seconds;
    total->backproject_seconds += slab_report->backproject_seconds;
    report->filter_seconds = fmax(report->filter_seconds, total->filter_seconds);
    report->backproject_seconds = fmax(report->backproject_seconds, total->backproject_seconds);
    report->longest_launch_seconds =
        fmax(report->longest_launch_seconds, slab_report->longest_launch_seconds);
    counters_add(&report->counters, &slab_report->counters);
    report->worker_slices[assignment.worker] += slab_slice_count(slab);
    if (slab_has_work(setup->parameters, slab))
        report->updates +=
            (double)setup->parameters->mask.slice_voxels * slab_computed_count(slab) * setup->source->count;
}

static void end_slab(const struct drain *drain, struct assignment assignment,
                     const struct slab_counters *counters)
{
    if (drain->sink->end_slab)
        drain->sink->end_slab(drain->sink->context, &drain->pipeline->setup->plan->slabs[assignment.slab],
                              counters);
}

static void drain_slabs(struct drain *drain)
{
    struct pipeline *pipeline = drain->pipeline;
    const struct device_set *devices = &pipeline->setup->resources->devices;
    struct error error;
    if (!ring_borrow(resource_lease_rings(pipeline->setup->resources->lease),
                     &pipeline->setup->plan->download, pipeline->setup->resources->pool, drain, &drain->ring,
                     &error)) {
        dispatch_abort(pipeline->dispatch, &error);
        return;
    }
    for (int i = 0; i < devices->count; i++)
        ring_pin(&drain->ring, &devices->entries[i]);

    for (struct assignment assignment; dispatch_next_computed(pipeline->dispatch, &assignment);) {
        struct slab_report report;
        if (download_slab(drain, assignment, &report, &error)) {
            account(drain, assignment, &report);
            end_slab(drain, assignment, &report.counters);
            dispatch_done(pipeline->dispatch, assignment);
        } else {
            /* The slab will be written again, and no slice may be written by two threads at once. */
            struct error ignored;
            ring_reclaim_all(&drain->ring, &ignored);
            end_slab(drain, assignment, NULL);
            pipeline->queued_work -= pipeline_slab_work(pipeline, assignment.slab);
            dispatch_lose_worker(pipeline->dispatch, assignment.worker,
                                 devices->entries[assignment.worker].label, &assignment, &error);
        }
    }
}

bool pipeline_run(const struct pipeline_setup *setup, struct pipeline_report *report, struct error *error)
{
    *report = (struct pipeline_report){0};
    const int worker_count = setup->resources->devices.count, threads = pool_threads(setup->resources->pool);
    struct pipeline pipeline = {.setup = setup};
    if (setup->plan->slab_count == 0)
        return true;
    for (int i = 0; i < setup->plan->slab_count; i++) {
        pipeline.total_work += pipeline_slab_work(&pipeline, i);
        pipeline.total_slices += slab_slice_count(&setup->plan->slabs[i]);
    }
    for (int i = 0; i < worker_count; i++)
        mutex_init(&pipeline.turns[i]);
    struct drain drain = {&pipeline, setup->sink, .report = report};
    struct worker *workers = calloc((size_t)worker_count, sizeof *workers);
    bool ok = (workers || OUT_OF_MEMORY(error, "the workers")) &&
              dispatch_create(setup->plan->slab_count, worker_count, setup->plan->capacity.slab_buffers,
                              setup->observer, &pipeline.dispatch, error) &&
              row_cache_create(setup->source, setup->plan, parameters_parts(setup->parameters), worker_count,
                               &pipeline.cache, error);
    if (ok) {
        for (int i = 0; i < worker_count; i++)
            worker_start(&workers[i], &pipeline, i);
        drain_slabs(&drain);
        /* The last slices are written while the devices let go of their memory. */
        for (int i = 0; i < worker_count; i++)
            report->read_seconds += worker_finish(&workers[i]) / threads;
        ok = ring_reclaim_all(&drain.ring, error);
        ok = dispatch_is_healthy(pipeline.dispatch, error) && ok && pipeline_confirm_source(&pipeline, error);
        report->write_seconds = drain.ring.busy_seconds / threads;
        report->bytes_read = row_cache_rows_read(pipeline.cache) * source_row_bytes(setup->source);
    }
    ring_free(&drain.ring);
    row_cache_destroy(pipeline.cache);
    dispatch_destroy(pipeline.dispatch);
    free(workers);
    for (int i = 0; i < worker_count; i++)
        mutex_destroy(&pipeline.turns[i]);
    return ok;
}
