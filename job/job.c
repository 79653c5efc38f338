#include "job/job.h"

#include "correct/calibrated_source.h"
#include "job/autos.h"
#include "job/memory_check.h"
#include "job/problem.h"

static bool start(const struct config *config, struct job_supplies supplies, const struct observer *observer,
                  bool needs_devices, struct job *job, struct error *error)
{
    *job = (struct job){*config, observer, .supplies = supplies};
    return resources_open(&config->compute, supplies.lease, needs_devices, &job->resources, error);
}

bool job_start(const struct config *config, struct job_supplies supplies, const struct observer *observer,
               struct job *job, struct error *error)
{
    return start(config, supplies, observer, true, job, error);
}

bool job_open_scan(struct job *job, struct error *error)
{
    return scan_open(&job->config, job->supplies.inputs, job->resources.pool, job->observer, &job->scan,
                     error) &&
           observer_may_continue(job->observer, error);
}

static bool calibrate(struct job *job, struct error *error)
{
    return calibration_measure(&job->config, &job->scan, job->resources.pool,
                               budget_host_bytes(&job->resources), job->observer, &job->calibration, error);
}

bool job_calibrate_without_rings(struct job *job, const struct observer *observer, struct error *error)
{
    struct config config = job->config;
    config.corrections.rings.mode = CORRECTION_OFF;
    return calibration_measure(&config, &job->scan, job->resources.pool, budget_host_bytes(&job->resources),
                               observer, &job->calibration, error);
}

bool job_calibrate(struct job *job, struct error *error)
{
    job->awaits_rings = job->config.corrections.rings.mode == CORRECTION_ON &&
                        geometry_seeks_alignment(&job->config.geometry);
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
    return start(config, (struct job_supplies){0}, observer, needs_devices, job, error) &&
           job_open_scan(job, error) && job_calibrate_without_rings(job, observer, error) &&
           autos_resolve_shifts(job, error);
}

bool job_derive(struct job *job, struct error *error)
{
    struct problem *problem = &job->problem;
    parameters_free(&job->parameters);
    problem_free(problem);
    if (!problem_from_config(&job->config, &job->scan, &job->calibration, &job->resources.devices,
                             job->observer, problem, error))
        return false;
    job->config.volume = problem->volume;
    job->config.compute.symmetry = problem->accepts_near_symmetry ? SYMMETRY_NEAR : SYMMETRY_EXACT;
    return problem->method->prepare(problem, job->observer, &job->parameters, &job->footprint, error);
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

static uint64_t output_bytes(const void *config, int threads)
{
    const struct volume_target target = target_of(config);
    return target.path ? volume_memory_bytes(&target, threads) : 0;
}

struct sink_cost job_output_cost(const struct config *config)
{
    return (struct sink_cost){output_bytes, config};
}

struct workload job_workload(const struct job *job, const struct source *source)
{
    return (struct workload){&job->parameters,
                             &job->footprint,
                             source,
                             job_output_cost(&job->config),
                             job->wanted_slices,
                             job->calibration.least_bytes};
}

bool job_plan(struct job *job, struct error *error)
{
    struct calibrated_source views;
    calibrated_source_init(&job->scan, &job->calibration, &views);
    const struct workload workload = job_workload(job, &views.source);
    job->resources.output_bytes = job->disk.is_memory ? job->disk.needed_bytes : 0;
    plan_free(&job->plan);
    return engine_plan(&workload, &job->resources, job->observer, &job->plan, error) &&
           observer_may_continue(job->observer, error);
}

bool job_check_output_path(const struct config *config, struct disk_space *disk, struct error *error)
{
    struct volume_target target = target_of(config);
    target.grid = (struct grid){.size = {1, 1, 1}, .voxel_mm = {1, 1, 1}};
    return volume_check(&target, disk, error);
}

bool job_check_output_early(struct job *job, struct error *error)
{
    const char *path = job->config.output.path;
    return !path || (scan_files_check_output(job->scan.files, path, error) &&
                     (job->skips_output_check || job_check_output_path(&job->config, &job->disk, error)));
}

bool job_check_output(struct job *job, struct error *error)
{
    const struct volume_target target = job_volume_target(job);
    /* A volume without a path goes into the caller's memory. */
    if (!target.path)
        job->disk = (struct disk_space){.needed_bytes = size_times(parameters_slice_bytes(&job->parameters),
                                                                   (uint64_t)target.grid.size[2]),
                                        .is_memory = true};
    return !target.path || job->skips_output_check || volume_check(&target, &job->disk, error);
}

bool job_prepare_opened(struct job *job, struct error *error)
{
    return job_check_output_early(job, error) && job_check_memory_early(job, error) &&
           job_calibrate(job, error) && autos_resolve_alignment(job, error) && job_recalibrate(job, error) &&
           job_derive(job, error) && job_check_output(job, error) && job_plan(job, error);
}

bool job_prepare(const struct config *config, const struct observer *observer, struct job *job,
                 struct error *error)
{
    return job_start(config, (struct job_supplies){0}, observer, job, error) && job_open_scan(job, error) &&
           job_prepare_opened(job, error);
}

void job_describe_scan(const struct job *job, char *text, size_t capacity)
{
    const struct row_parameters *row = &job->parameters.row;
    text[0] = '\0';
    field_describe_orbit(&job->problem.orbit, text, capacity);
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
    resources_close(&job->resources);
    parameters_free(&job->parameters);
    problem_free(&job->problem);
    calibration_free(&job->calibration);
    scan_free(&job->scan);
}
