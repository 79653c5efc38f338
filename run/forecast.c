#include "run/forecast.h"

#include "engine/worker.h"
#include "os/clock.h"
#include "run/write_speed.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const double TRIAL_SECONDS = 0.05;

/* A CPU needs seconds for a batch of a whole slab, so it gets only about this many updates a thread. */
static const uint64_t CPU_TRIAL_UPDATES = 100000000;

/* The amounts of work in the plan. */
struct amounts {
    double band_rows; /* added up over the slabs, for one view */
    double filtered_rows, computed_slices;
    double file_rows, file_reads; /* for one view, given the cache */
};

static struct amounts amounts_of(const struct job *job)
{
    const struct plan *plan = &job->plan;
    struct amounts work = {0};
    struct span previous = {0, 0};
    for (int i = 0; i < plan->slab_count; i++) {
        const struct slab *slab = &plan->slabs[i];
        if (!slab_has_work(&job->parameters, slab))
            continue;
        work.band_rows += slab->raw_rows.count;
        work.filtered_rows += slab->filtered_rows.count;
        work.computed_slices += slab->computed_slices.count;
        const struct span rows = slab->raw_rows;
        const int missing = rows.count - int_min(span_overlap(previous, rows).count, plan->cached_rows);
        previous = rows;
        work.file_rows += missing;
        work.file_reads += missing > 0;
    }
    if (plan->caches_all_rows) {
        work.file_rows = plan->raw_rows.count;
        work.file_reads = 1;
    }
    return work;
}

struct read_trial {
    const struct job *job;
    const struct ring_buffer *ring;
    struct span rows;
    double end_seconds;
    _Atomic int reads;
};

/* Views are taken in strides, so that a disk's read-ahead does not flatter the result. */
static bool read_for_a_while(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct read_trial *trial = context;
    const struct scan *scan = &trial->job->scan;
    bool ok = true;
    do {
        const int view = (int)((int64_t)trial->reads++ * 7919 % scan->view_count);
        ok = scan_read_rows(scan, view, trial->rows, trial->ring->entries[index].memory, error);
    } while (ok && clock_seconds() < trial->end_seconds && trial->reads < scan->view_count);
    return ok;
}

static bool time_reading(const struct job *job, const struct amounts *work, double *seconds,
                         struct error *error)
{
    const struct plan *plan = &job->plan;
    const int rows = (int)ceil(work->file_rows / fmax(work->file_reads, 1));
    int ring_views = 0;
    for (int i = 0; i < plan->worker_count; i++)
        ring_views += plan->workers[i].upload.entries * plan->workers[i].upload.items;
    const int in_flight = int_min(pool_threads(job->resources.pool), ring_views);
    struct ring_buffer ring;
    struct read_trial trial = {job, &ring,
                               .rows = {plan->raw_rows.first + (plan->raw_rows.count - rows) / 2, rows}};
    bool ok = ring_buffer_create(
        &(struct ring_buffer_shape){in_flight, 1, scan_row_bytes(&job->scan) * (uint64_t)rows},
        job->resources.pool, NULL, &ring, error);
    const double start_seconds = clock_seconds();
    trial.end_seconds = start_seconds + TRIAL_SECONDS;
    ok = ok && (rows == 0 || pool_run(job->resources.pool, read_for_a_while, &trial, in_flight, error));
    *seconds =
        (clock_seconds() - start_seconds) / int_max(trial.reads, 1) * work->file_reads * job->scan.view_count;
    ring_buffer_free(&ring);
    return ok;
}

struct compute_trial {
    const struct job *job;
    const struct amounts *work;
    const char *samples;                /* enough for an entry of any worker's ring buffer */
    double alone_seconds[MOST_WORKERS]; /* for the whole job */
    double allocate_seconds[MOST_WORKERS];
};

/* Off the middle, where bands and the cache's behaviour are typical. */
static struct slab trial_slab(const struct job *job, const struct backend *backend,
                              const struct capacity *capacity)
{
    const struct parameters *parameters = &job->parameters;
    const struct slab *slab = job->plan.slabs;
    while (slab + 1 < job->plan.slabs + job->plan.slab_count &&
           (span_end(slab->slices) <= parameters->mask.slices.first + parameters->mask.slices.count / 4 ||
            !slab_has_work(parameters, slab)))
        slab++;
    if (!slab_has_work(parameters, slab))
        return *slab;
    const uint64_t slice_updates = parameters->mask.slice_voxels * (uint64_t)capacity->batch_views;
    const int on_host =
        size_count(CPU_TRIAL_UPDATES * (uint64_t)capacity->threads, slice_updates, 1, capacity->slices);
    return slab_thinned(parameters, &job->footprint, slab,
                        backend->uses_host_memory ? on_host : capacity->slices);
}

static bool run_batch(const struct compute_trial *trial, const struct worker_plan *plan,
                      struct workspace *workspace, const struct slab *slab, struct slab_report *report,
                      struct error *error)
{
    const struct span positions = {0, int_min(plan->capacity.batch_views, slab->views.count)};
    bool ok = workspace_begin_slab(workspace, 0, slab, error);
    for (int first = 0; ok && first < positions.count; first += plan->upload.items)
        ok =
            workspace_load(workspace, slab, span_overlap(positions, (struct span){first, plan->upload.items}),
                           trial->samples, error);
    return ok &&
           workspace_add_batch(workspace, 0, slab, (struct span){slab->views.first, positions.count},
                               error) &&
           workspace_end_slab(workspace, 0, slab, NULL, error) &&
           workspace_await_slab(workspace, 0, report, error);
}

/* Workers that share a device share its speed, so only the first of them is tried. */
static bool try_device(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct compute_trial *trial = context;
    const struct job *job = trial->job;
    const struct worker_device *entry = &job->resources.devices.entries[index];
    const struct worker_plan *plan = &job->plan.workers[index];
    const struct slab slab = trial_slab(job, entry->backend, &plan->capacity);
    if (device_set_first_sharer(&job->resources.devices, index) != index ||
        !slab_has_work(&job->parameters, &slab))
        return true;

    struct slab_report report;
    const double start_seconds = clock_seconds();
    struct workspace workspace;
    bool ok =
        worker_open_workspace(&job->parameters, &job->plan, &job->resources, index, NULL, &workspace, error);
    trial->allocate_seconds[index] = clock_seconds() - start_seconds;
    /* The first run loads code and touches memory. */
    for (int run = 0; ok && run < 2; run++)
        ok = run_batch(trial, plan, &workspace, &slab, &report, error);
    workspace_close(&workspace);
    if (!ok)
        return WITHIN(error, "%s", entry->label);
    const double batches = (double)view_order_all(&job->parameters).count / plan->capacity.batch_views;
    trial->alone_seconds[index] =
        batches * (report.filter_seconds * trial->work->filtered_rows / slab.filtered_rows.count +
                   report.backproject_seconds * trial->work->computed_slices / slab.computed_slices.count);
    return true;
}

static bool time_computing(const struct job *job, const struct amounts *work, struct forecast *forecast,
                           struct error *error)
{
    const struct worker_plan *largest = plan_largest_worker(&job->plan);
    uint64_t entry_bytes = 0;
    for (int i = 0; i < job->plan.worker_count; i++)
        entry_bytes = size_max(entry_bytes, job->plan.workers[i].upload.entry_bytes);
    struct pages samples = pages_allocate(entry_bytes);
    struct compute_trial trial = {job, work, .samples = samples.memory};
    bool ok = samples.memory || OUT_OF_MEMORY(error, "a trial of the devices");
    /* Real rows: blank ones would be counted as bad pixels, which takes time of its own. */
    const struct span rows = {job->plan.raw_rows.first,
                              int_min(largest->capacity.raw_rows, job->plan.raw_rows.count)};
    const uint64_t band_bytes = scan_row_bytes(&job->scan) * (uint64_t)rows.count;
    ok = ok && (rows.count == 0 || scan_read_rows(&job->scan, 0, rows, samples.memory, error));
    for (uint64_t done = band_bytes; ok && done < entry_bytes; done += band_bytes)
        memcpy(samples.memory + done, samples.memory, size_min(band_bytes, entry_bytes - done));
    ok = ok && run_side_by_side(try_device, &trial, job->resources.devices.count, error);
    pages_free(&samples);

    double jobs_per_s = 0, allocate_seconds = 0;
    for (int i = 0; i < job->resources.devices.count; i++) {
        jobs_per_s += trial.alone_seconds[i] > 0 ? 1 / trial.alone_seconds[i] : 0;
        allocate_seconds = fmax(allocate_seconds, trial.allocate_seconds[i]);
    }
    forecast->compute_seconds = jobs_per_s > 0 ? 1 / jobs_per_s : 0;
    forecast->start_seconds += allocate_seconds;
    return ok;
}

static bool time_copying(const struct job *job, const struct amounts *work, double *seconds,
                         struct error *error)
{
    struct link_rate rates[MOST_WORKERS] = {{0}};
    if (!link_measure(job->resources.devices.entries, job->resources.devices.count, true,
                      size_max(plan_largest_worker(&job->plan)->upload.entry_bytes, 4096), TRIAL_SECONDS / 2,
                      rates, error))
        return false;
    double upload_bytes_per_s = 0, download_bytes_per_s = 0;
    for (int i = 0; i < job->resources.devices.count; i++) {
        upload_bytes_per_s += rates[i].upload_bytes_per_s;
        download_bytes_per_s += rates[i].download_bytes_per_s;
    }
    const double upload_bytes =
        work->band_rows * view_order_all(&job->parameters).count * (double)scan_row_bytes(&job->scan);
    *seconds = upload_bytes / upload_bytes_per_s + (double)job->disk.needed_bytes / download_bytes_per_s;
    return true;
}

static bool time_writing(const struct job *job, double *seconds, struct error *error)
{
    const struct volume_target target = job_volume_target(job);
    double bytes_per_s = 0;
    if (!target.path)
        return true;
    if (!write_speed_measure(&target, job->resources.pool, job->plan.download.entries, TRIAL_SECONDS,
                             &bytes_per_s, error))
        return false;
    *seconds = bytes_per_s > 0 ? (double)job->disk.needed_bytes / bytes_per_s : 0;
    if (!(bytes_per_s > 0))
        observer_note(job->observer, NOTE_NOTICE,
                      "the output's file system cannot be timed without creating a file, so the estimate "
                      "leaves writing out");
    return true;
}

/* Reading and writing share the threads, as does a CPU worker. A GPU works beside them, but through small
 * rings: the slower side sets the pace, and the closer the other comes, the more often each waits. The last
 * slab is written after all else. */
static void conclude(const struct job *job, struct forecast *forecast)
{
    const struct plan *plan = &job->plan;
    const double slices = job->parameters.grid.size[2];
    const double last_share = plan_largest_worker(plan)->slab_buffers == 1
                                  ? 1
                                  : plan->slabs[plan->slab_count - 1].slices.count / slices;
    const double last_seconds = last_share * forecast->write_seconds;
    bool computes_on_host = true;
    for (int i = 0; i < job->resources.devices.count; i++)
        computes_on_host &= job->resources.devices.entries[i].backend->uses_host_memory;

    const double files_seconds = forecast->read_seconds + forecast->write_seconds;
    const double device_seconds = fmax(forecast->compute_seconds, forecast->link_seconds);
    const double paced_seconds = computes_on_host
                                     ? forecast->compute_seconds + forecast->link_seconds + files_seconds
                                     : hypot(device_seconds, files_seconds - last_seconds) + last_seconds;
    forecast->total_seconds = forecast->start_seconds + paced_seconds;
    if (files_seconds > device_seconds)
        forecast->bottleneck = forecast->read_seconds > forecast->write_seconds ? "reading" : "writing";
    else
        forecast->bottleneck = forecast->compute_seconds >= forecast->link_seconds ? "computing" : "copying";
}

static void tell_of_omissions(const struct job *job)
{
    const struct volume_target target = job_volume_target(job);
    if (target.path && (target.compress || text_ends_with(target.path, ".gz")))
        observer_note(job->observer, NOTE_NOTICE,
                      "the estimate leaves compression out, since its time depends on the voxels");
    if (encoding_is_scaled(&target.encoding) && !encoding_has_range(&target.encoding))
        observer_note(job->observer, NOTE_NOTICE,
                      "the estimate leaves out the coarse pass that finds output.range");
}

bool forecast_job(const struct job *job, double prepare_seconds, struct forecast *forecast,
                  struct error *error)
{
    const struct amounts work = amounts_of(job);
    *forecast = (struct forecast){.start_seconds = prepare_seconds};
    if (!time_reading(job, &work, &forecast->read_seconds, error) ||
        !time_writing(job, &forecast->write_seconds, error) ||
        !time_copying(job, &work, &forecast->link_seconds, error) ||
        !time_computing(job, &work, forecast, error))
        return false;
    conclude(job, forecast);
    tell_of_omissions(job);
    return true;
}
