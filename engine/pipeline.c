#include "engine/pipeline.h"

#include "engine/resource_cache.h"
#include "engine/worker.h"
#include "run/watch/watch.h"

#include <stdlib.h>

struct drain {
    struct pipeline *pipeline;
    const struct slice_sink *sink;
    slab_listener end_slab;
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
    const struct worker_device *entry = &pipeline->job->devices.entries[assignment.worker];
    const struct slab *slab = &pipeline->job->plan.slabs[assignment.slab];
    if (!entry->backend->await_slab(entry->device, assignment.buffer, report, error))
        return false;
    for (int done = 0; done < slab_slice_count(slab);) {
        struct ring_buffer *buffer = &drain->ring.buffers[drain->next_buffer];
        if (!ring_reclaim(&drain->ring, buffer, error) || !dispatch_is_healthy(pipeline->dispatch, error))
            break;
        const int part = done >= slab_slices_before(slab, 1),
                  done_in_part = done - slab_slices_before(slab, part);
        const struct span slices = slab->parts[part].slices;
        const int count = int_min(pipeline->job->plan.download.items, slices.count - done_in_part);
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
    const struct job *job = drain->pipeline->job;
    const struct slab *slab = &job->plan.slabs[assignment.slab];
    struct slab_report *total = &drain->totals[device_set_first_sharer(&job->devices, assignment.worker)];
    struct pipeline_report *report = drain->report;
    total->filter_seconds += slab_report->filter_seconds;
    total->backproject_seconds += slab_report->backproject_seconds;
    report->filter_seconds = fmax(report->filter_seconds, total->filter_seconds);
    report->backproject_seconds = fmax(report->backproject_seconds, total->backproject_seconds);
    report->longest_launch_seconds =
        fmax(report->longest_launch_seconds, slab_report->longest_launch_seconds);
    counters_add(&report->counters, &slab_report->counters);
    report->worker_slices[assignment.worker] += slab_slice_count(slab);
    if (slab_has_work(&job->parameters, slab))
        report->updates +=
            (double)job->parameters.mask.slice_voxels * slab_computed_count(slab) * job->scan.view_count;
}

static void end_slab(const struct drain *drain, struct assignment assignment,
                     const struct slab_counters *counters)
{
    if (drain->end_slab)
        drain->end_slab(drain->sink->context, &drain->pipeline->job->plan.slabs[assignment.slab], counters);
}

static void drain_slabs(struct drain *drain)
{
    struct pipeline *pipeline = drain->pipeline;
    const struct device_set *devices = &pipeline->job->devices;
    struct error error;
    if (!ring_borrow(resource_lease_rings(pipeline->job->supplies.lease), &pipeline->job->plan.download,
                     pipeline->job->pool, drain, &drain->ring, &error)) {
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

void pipeline_tell_of_counts(const struct job *job, struct span raw_rows,
                             const struct slab_counters *counters)
{
    const double samples = (double)job->scan.view_count * job->scan.window.columns * raw_rows.count;
    const unsigned long long filled = counters->counts[PIXEL_FILLED],
                             clamped = counters->counts[PIXEL_CLAMPED],
                             zingers = counters->counts[PIXEL_ZINGER];
    if (filled)
        observer_note(
            job->observer, NOTE_WARNING,
            "%llu bad pixels in single views (%.2g%%) were no brighter than the dark level or not finite; "
            "they were filled from their neighbours",
            filled, 100 * (double)filled / samples);
    if (clamped)
        observer_note(
            job->observer, NOTE_WARNING,
            "%llu pixels (%.2g%%) were no brighter than the dark level, not finite, or out of range, and %s; "
            "they were given finite values, which may leave streaks or rings",
            clamped, 100 * (double)clamped / samples,
            job->parameters.row.repair.fills_bad_pixels
                ? "their neighbours were no help (projections.crop drops a dead border)"
                : "corrections.bad_pixels is off");
    const struct encoding *encoding = &job->parameters.encoding;
    const unsigned long long *clipped = counters->clipped;
    if (clipped[0] || clipped[1])
        observer_note(
            job->observer, NOTE_WARNING,
            "%llu voxels (%.2g%%) were clipped to output.range: %llu lay below %g and %llu above %g %s",
            clipped[0] + clipped[1],
            100 * (double)(clipped[0] + clipped[1]) / (double)job->parameters.mask.slice_voxels /
                job->parameters.mask.slices.count,
            clipped[0], encoding->range[0], clipped[1], encoding->range[1], encoding_unit(encoding));
    if (job->parameters.row.repair.removes_zingers || zingers)
        observer_note(job->observer, NOTE_NOTICE, "replaced %llu zingers (%.2g%% of the pixels)", zingers,
                      100 * (double)zingers / samples);
}

/* A rank or a resumed run may have only outer slabs, whose mirrored bands leave the very middle out. */
static int middle_row_read(const struct plan *plan)
{
    const int middle = plan->raw_rows.first + plan->raw_rows.count / 2;
    int nearest = plan->raw_rows.first;
    for (int i = 0; i < plan->slab_count; i++)
        for (int part = 0; part < SLAB_PARTS; part++) {
            const struct span band = plan->slabs[i].parts[part].raw_rows;
            const int row = band.count ? int_clamp(middle, band.first, span_end(band) - 1) : nearest;
            nearest = abs(row - middle) < abs(nearest - middle) ? row : nearest;
        }
    return nearest;
}

bool pipeline_run_part(const struct job *job, const struct slice_sink *sink, slab_listener listener,
                       struct pipeline_report *report, struct error *error)
{
    *report = (struct pipeline_report){0};
    const int worker_count = job->devices.count, threads = pool_threads(job->pool);
    struct pipeline pipeline = {.job = job};
    if (job->plan.slab_count == 0)
        return true;
    for (int i = 0; i < job->plan.slab_count; i++) {
        pipeline.total_work += pipeline_slab_work(&pipeline, i);
        pipeline.total_slices += slab_slice_count(&job->plan.slabs[i]);
    }
    for (int i = 0; i < worker_count; i++)
        mutex_init(&pipeline.turns[i]);
    struct drain drain = {&pipeline, sink, listener, .report = report};
    struct worker *workers = calloc((size_t)worker_count, sizeof *workers);
    bool ok = (workers || OUT_OF_MEMORY(error, "the workers")) &&
              dispatch_create(job->plan.slab_count, worker_count, job->plan.capacity.slab_buffers,
                              job->observer, &pipeline.dispatch, error) &&
              row_cache_create(&job->scan, &job->calibration, &job->plan, parameters_parts(&job->parameters),
                               worker_count, &pipeline.cache, error) &&
              view_levels_create(&job->scan, &job->calibration, middle_row_read(&job->plan), &pipeline.levels,
                                 error);
    if (ok) {
        for (int i = 0; i < worker_count; i++)
            worker_start(&workers[i], &pipeline, i);
        drain_slabs(&drain);
        /* The last slices are written while the devices let go of their memory. */
        for (int i = 0; i < worker_count; i++)
            report->read_seconds += worker_finish(&workers[i]) / threads;
        ok = ring_reclaim_all(&drain.ring, error);
        ok = dispatch_is_healthy(pipeline.dispatch, error) && ok && watch_confirm(job, error);
        report->write_seconds = drain.ring.busy_seconds / threads;
        report->bytes_read = row_cache_rows_read(pipeline.cache) * scan_row_bytes(&job->scan);
    }
    if (ok) {
        if (!listener)
            pipeline_tell_of_counts(job, job->plan.raw_rows, &report->counters);
        view_levels_warn(&pipeline.levels, job->observer);
    }
    view_levels_free(&pipeline.levels);
    ring_free(&drain.ring);
    row_cache_destroy(pipeline.cache);
    dispatch_destroy(pipeline.dispatch);
    free(workers);
    for (int i = 0; i < worker_count; i++)
        mutex_destroy(&pipeline.turns[i]);
    return ok;
}

bool pipeline_run(const struct job *job, const struct slice_sink *sink, struct pipeline_report *report,
                  struct error *error)
{
    return pipeline_run_part(job, sink, NULL, report, error);
}

struct destination {
    struct volume_writer *writer;
    const struct slice_sink *watcher;
};

static bool write_to_volume(void *context, struct span slices, const void *voxels, struct error *error)
{
    const struct destination *destination = context;
    const struct slice_sink *watcher = destination->watcher;
    return volume_write(destination->writer, slices, voxels, error) &&
           (!watcher || watcher->write(watcher->context, slices, voxels, error));
}

bool pipeline_write_volume(const struct job *job, const struct slice_sink *watcher,
                           struct pipeline_report *report, struct error *error)
{
    const struct volume_target target = job_volume_target(job);
    struct destination destination = {NULL, watcher};
    if (!volume_create(&target, &destination.writer, error))
        return false;
    if (pipeline_run(job, &(struct slice_sink){write_to_volume, &destination}, report, error)) {
        resource_lease_end(job->supplies.lease);
        return volume_finish(destination.writer, job->pool, error);
    }
    volume_discard(destination.writer);
    return false;
}
