#include "job/execute.h"

#include "correct/calibrated_source.h"

bool job_execute(const struct job *job, const struct sink *sink, struct pipeline_report *report,
                 struct error *error)
{
    struct calibrated_source views;
    calibrated_source_init(&job->scan, &job->calibration, &views);
    const struct pipeline_setup setup = {
        &job->parameters, &job->plan, &views.source, sink, &job->resources, .observer = job->observer};
    const struct span rows =
        job->problem.orbit.is_resampled ? (struct span){0, views.source.rows} : job->plan.raw_rows;
    storage_follow_plan(&job->storage, &job->plan,
                        span_widened(rows, calibrated_source_halo_rows(&job->calibration)),
                        job->disk.is_memory ? 0 : job->disk.needed_bytes);
    const bool ok = job->problem.method->run(&setup, report, error);
    if (ok && job->scan.has_files)
        report->bytes_read = job_bytes_read(job);
    return ok;
}

void job_tell_of_counts(const struct job *job, struct span raw_rows, const struct slab_counters *counters)
{
    const double samples = (double)job->scan.view_count * job->scan.transform.columns * raw_rows.count;
    const unsigned long long filled = counters->counts[PIXEL_FILLED],
                             clamped = counters->counts[PIXEL_CLAMPED],
                             zingers = counters->counts[PIXEL_ZINGER];
    if (filled)
        finding_repair(job->observer, FINDING_BAD_PIXELS,
                       "%llu defective pixels in single projections (%.2g%%) were no brighter than the dark "
                       "level or not finite; they were filled from their neighbours",
                       filled, 100 * (double)filled / samples);
    if (clamped)
        finding_warn(
            job->observer, FINDING_DARK_PIXELS,
            "%llu pixels (%.2g%%) were no brighter than the dark level, not finite, or out of range, and %s; "
            "they were given finite values, which may leave streaks or rings",
            clamped, 100 * (double)clamped / samples,
            job->parameters.row.repair.fills_bad_pixels
                ? "had no good neighbours to be filled from (projections.crop removes a dead border)"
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
    if (zingers)
        finding_repair(job->observer, FINDING_ZINGERS, "replaced %llu zingers (%.2g%% of the pixels)",
                       zingers, 100 * (double)zingers / samples);
    else if (job->parameters.row.repair.removes_zingers)
        observer_note(job->observer, NOTE_NOTICE, "found no zingers to replace");
}

struct destination {
    struct volume_writer *writer;
    const struct sink *watcher;
};

static bool write_to_volume(void *context, struct span slices, const void *voxels, struct error *error)
{
    const struct destination *destination = context;
    const struct sink *watcher = destination->watcher;
    return volume_write(destination->writer, slices, voxels, error) &&
           (!watcher || watcher->write(watcher->context, slices, voxels, error));
}

bool job_write_volume(const struct job *job, const struct sink *watcher, struct pipeline_report *report,
                      struct error *error)
{
    const struct volume_target target = job_volume_target(job);
    struct destination destination = {NULL, watcher};
    if (!volume_create(&target, &destination.writer, error))
        return false;
    if (!job_execute(job, &(struct sink){write_to_volume, .context = &destination}, report, error)) {
        volume_discard(destination.writer);
        return false;
    }
    job_tell_of_counts(job, job->plan.raw_rows, &report->counters);
    resource_lease_end(job->resources.lease);
    return volume_finish(destination.writer, job->resources.pool, error);
}
