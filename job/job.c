#include "job/job.h"

#include "engine/resource_cache.h"
#include "job/autos.h"
#include "job/budget.h"
#include "methods/fdk/field_of_view.h"
#include "methods/fdk/prepare.h"
#include "os/host.h"
#include "run/watch/watch.h"
#include "scan/poses.h"

#include <stdlib.h>
#include <string.h>

/* Beyond this, more threads only wait for the same memory and disks. */
enum { MOST_DEFAULT_THREADS = 128 };

/* Below this, more lanes would save a GPU only milliseconds. They never save a CPU anything. */
static const double LEAST_NEAR_UPDATES = 1e10;

static bool open_scan(const struct config *config, struct job_supplies supplies,
                      const struct observer *observer, bool needs_devices, struct job *job,
                      struct error *error)
{
    memset(job, 0, sizeof *job);
    job->config = *config;
    job->observer = observer;
    job->supplies = supplies;
    if (needs_devices)
        device_set_start_shared(&config->compute.devices, &config->compute.node, &job->devices);
    job->available_bytes = host_available_bytes("");
    const int cores = divide_up(host_cores(""), config->compute.node.others_on_cores + 1);
    const int threads =
        config->compute.threads ? config->compute.threads : int_min(cores, MOST_DEFAULT_THREADS);
    job->pool = resource_lease_pool(supplies.lease, threads);
    job->owns_pool = !job->pool;
    return (job->pool || pool_create(threads, &job->pool, error)) &&
           (supplies.watch ? watch_open_scan(supplies.watch, job, error)
                           : scan_open(config, job->pool, observer, &job->scan, error)) &&
           observer_may_continue(observer, error);
}

static bool calibrate(struct job *job, struct error *error)
{
    if (job->supplies.watch)
        return watch_calibrate(job->supplies.watch, job, error);
    return calibration_measure(&job->config, &job->scan, job->pool, budget_host_bytes(job), job->observer,
                               &job->calibration, error);
}

static bool align(struct job *job, struct error *error)
{
    return job->supplies.watch ? watch_align(job->supplies.watch, job, error)
                               : autos_resolve_alignment(job, error);
}

bool job_calibrate_without_rings(struct job *job, const struct observer *observer, struct error *error)
{
    struct config config = job->config;
    config.corrections.rings.mode = CORRECTION_OFF;
    return calibration_measure(&config, &job->scan, job->pool, budget_host_bytes(job), observer,
                               &job->calibration, error);
}

/* A growing scan is not aligned until it is complete; see watch_align(). */
bool job_calibrate(struct job *job, struct error *error)
{
    job->awaits_rings = job->config.corrections.rings.mode == CORRECTION_ON &&
                        geometry_seeks_alignment(&job->config.geometry) && !job->scan.is_growing;
    /* The second calibration will give the same notes. */
    const struct observer silent = observer_silenced(job->observer);
    return (job->awaits_rings ? job_calibrate_without_rings(job, &silent, error) : calibrate(job, error)) &&
           autos_resolve_shifts(job, error);
}

bool job_recalibrate(struct job *job, struct error *error)
{
    if (!job->awaits_rings) {
        if (!job->calibration.awaits_axis)
            return true;
        struct axis_line axis;
        if (!axis_line_find(&job->config.geometry, &job->scan, &axis, error))
            return false;
        if (!job->calibration.doubts_axis && axis.column == job->calibration.axis.column &&
            axis.slope == job->calibration.axis.slope)
            return true;
        observer_note(
            job->observer, NOTE_NOTICE,
            "calibrating again, since it takes the axis to tell faults of the detector from the sample");
    }
    job->awaits_rings = false;
    calibration_free(&job->calibration);
    return calibrate(job, error);
}

bool job_open(const struct config *config, const struct observer *observer, bool needs_devices,
              struct job *job, struct error *error)
{
    return open_scan(config, (struct job_supplies){0}, observer, needs_devices, job, error) &&
           job_calibrate_without_rings(job, observer, error) && autos_resolve_shifts(job, error);
}

bool job_open_scan(const struct config *config, struct job_supplies supplies, const struct observer *observer,
                   struct job *job, struct error *error)
{
    return open_scan(config, supplies, observer, true, job, error);
}

static void resolve_symmetry(struct job *job)
{
    struct compute_config *compute = &job->config.compute;
    const struct grid *grid = &job->config.volume.grid;
    const double updates = (double)grid_slice_voxels(grid) * grid->size[2] * job->scan.view_count;
    if (compute->symmetry == SYMMETRY_AUTO)
        compute->symmetry = updates > LEAST_NEAR_UPDATES && device_set_has_gpu(&job->devices)
                                ? SYMMETRY_NEAR
                                : SYMMETRY_EXACT;
}

bool job_derive(struct job *job, struct error *error)
{
    orbit_free(&job->orbit);
    parameters_free(&job->parameters);
    const struct scan *scan = &job->scan;
    struct pose *poses = NULL;
    bool ok =
        geometry_poses_of_scan(&job->config.geometry, scan, &poses, error) &&
        orbit_analyse(poses, scan->view_count, scan->window.columns, scan->window.rows, &job->orbit, error) &&
        field_resolve_volume(poses, &job->orbit, scan->window.rows, job->observer, &job->config.volume,
                             error);
    if (ok) {
        field_warn_of_orbit(&job->orbit, job->observer);
        resolve_symmetry(job);
        const struct fdk_inputs inputs = {&job->config, poses, &job->orbit, &job->calibration,
                                          job->averaged_mm ? job->averaged_mm
                                                           : job->config.volume.grid.voxel_mm};
        ok = fdk_prepare(&inputs, job->observer, &job->parameters, &job->footprint, error);
    }
    free(poses);
    return ok;
}

bool job_plan(struct job *job, struct error *error)
{
    plan_free(&job->plan);
    struct plan_request request;
    if (!device_set_finish(&job->devices, job->observer, error) ||
        !resource_lease_take_devices(job->supplies.lease, &job->devices, job->observer, error)) {
        if (error->kind == ERROR_FAILED)
            resource_lease_note_no_device(job->supplies.lease);
        return false;
    }
    /* When this job was opened, the one before it in the batch still held its buffers. */
    if (job->supplies.lease)
        job->available_bytes = size_max(job->available_bytes, host_available_bytes(""));
    if (!budget_request(job, &request, error) || !plan_make(&request, &job->plan, error))
        return false;
    watch_tell_of_plan(job);
    const struct lane_layout *layout = &job->parameters.layout;
    const struct plan *plan = &job->plan;
    observer_note(job->observer, NOTE_DETAIL, "%d lane%s to a texel: %s", layout->lanes,
                  layout->lanes > 1 ? "s" : "", layout->reason);
    observer_note(job->observer, NOTE_DETAIL, "rows are padded to %d for the ramp, and %d columns are kept",
                  job->parameters.row.transform_length, job->parameters.row.kept_columns.count);
    observer_note(job->observer, NOTE_DETAIL,
                  "slabs have up to %d slices and %d rows; batches of %d views; %d rows of each view stay in "
                  "memory; %d threads",
                  plan->capacity.slices, plan->capacity.raw_rows, plan->capacity.batch_slots,
                  plan->cached_rows, pool_threads(job->pool));
    return true;
}

static struct volume_target target_of(const struct config *config)
{
    return (struct volume_target){config->output.path, config->volume.grid, config->output.overwrite,
                                  config->output.encoding, config->output.compress};
}

struct volume_target job_volume_target(const struct job *job)
{
    return target_of(&job->config);
}

bool job_check_output_path(const struct config *config, struct disk_space *disk, struct error *error)
{
    struct volume_target target = target_of(config);
    target.grid = (struct grid){.size = {1, 1, 1}, .voxel_mm = {1, 1, 1}};
    return volume_check(&target, disk, error);
}

static bool check_output(struct job *job, struct error *error)
{
    const struct volume_target target = job_volume_target(job);
    return job->skips_output_check || volume_check(&target, &job->disk, error);
}

bool job_prepare_opened(struct job *job, struct error *error)
{
    /* The volume's size may hang on the alignment, but a wrong path should not have to wait for that. */
    return scan_check_output(&job->scan, job->config.output.path, error) &&
           (job->skips_output_check || job_check_output_path(&job->config, &job->disk, error)) &&
           budget_foresee(job, error) && job_calibrate(job, error) && align(job, error) &&
           job_recalibrate(job, error) && job_derive(job, error) && check_output(job, error) &&
           job_plan(job, error) && observer_may_continue(job->observer, error);
}

bool job_prepare(const struct config *config, const struct observer *observer, struct job *job,
                 struct error *error)
{
    return job_open_scan(config, (struct job_supplies){0}, observer, job, error) &&
           job_prepare_opened(job, error);
}

void job_describe_scan(const struct job *job, char *text, size_t capacity)
{
    const struct row_parameters *row = &job->parameters.row;
    text[0] = '\0';
    field_describe_orbit(&job->orbit, text, capacity);
    if (geometry_has_poses(&job->config.geometry))
        text_append(text, capacity, ", per-view poses");
    if (row->is_resampled)
        text_append(text, capacity, ", rows levelled");
    if (parameters_extends_rows(row))
        text_append(text, capacity, ", truncated rows extended");
}

void job_free(struct job *job)
{
    plan_free(&job->plan);
    device_set_close(&job->devices);
    parameters_free(&job->parameters);
    orbit_free(&job->orbit);
    calibration_free(&job->calibration);
    scan_free(&job->scan);
    if (job->owns_pool)
        pool_destroy(job->pool);
    job->pool = NULL;
}
