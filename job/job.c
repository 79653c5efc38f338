#include "job/job.h"

#include "correct/calibrated_source.h"
#include "correct/corrections.h"
#include "geometry/angle_findings.h"
#include "job/problem.h"
#include "scan/poses.h"

#include <stdlib.h>

bool job_start(const struct config *config, struct job_supplies supplies, const struct observer *observer,
               struct job *job, struct error *error)
{
    *job = (struct job){*config, observer, .supplies = supplies};
    return resources_open(&config->compute, supplies.lease, !supplies.skips_devices, &job->resources, error);
}

uint64_t job_preparation_bytes(const struct scan *scan, const struct calibration *calibration)
{
    const bool has_gains = calibration->gains || scan->flats.count || scan->darks.count;
    const uint64_t gain_bytes = has_gains ? scan_pixels(scan) * sizeof *calibration->gains : 0;
    const int rows = scan->decodes_whole_images ? scan->transform.rows : 1;
    const uint64_t read_bytes =
        scan_scratch_bytes(scan, rows) +
        (uint64_t)rows * (scan_row_bytes(scan) + scan->transform.columns * sizeof(float));
    return size_max(calibration->least_bytes, gain_bytes + fit_held_bytes(scan) + read_bytes);
}

bool job_open_storage(struct job *job, struct error *error)
{
    const struct calibration blank = calibration_blank(&job->config, &job->scan);
    storage_open(&job->config, &job->scan, &job->resources, job_preparation_bytes(&job->scan, &blank),
                 job->observer, &job->storage);
    return scan_check_streams(&job->scan, job->resources.pool, budget_host_bytes(&job->resources),
                              job->observer, error);
}

bool job_open_scan(struct job *job, struct error *error)
{
    return scan_open(&job->config, job->supplies.inputs, job->resources.pool, job->observer, &job->scan,
                     error) &&
           job_open_storage(job, error) && observer_may_continue(job->observer, error);
}

void job_read_ahead(struct job *job)
{
    storage_read_ahead(&job->storage);
}

uint64_t job_bytes_read(const struct job *job)
{
    return (job->supplies.bytes_read ? *job->supplies.bytes_read : 0) + scan_bytes_read(&job->scan) +
           storage_bytes_read(&job->storage);
}

bool job_check_angles_early(const struct job *job, struct error *error)
{
    const struct scan *scan = &job->scan;
    const struct observer silent = observer_silenced(job->observer);
    struct pose *poses = NULL;
    struct orbit orbit = {0};
    /* A geometry that is refused for another reason may do once it is aligned. */
    const bool ok = geometry_poses_of_scan(&job->config.geometry, scan, &poses, error) &&
                            orbit_analyse(poses, scan->view_count, scan->transform.columns,
                                          scan->transform.rows, &orbit, error)
                        ? orbit_check_angles(&orbit, job->config.accept, &silent, error)
                        : error->kind == ERROR_REFUSED;
    orbit_free(&orbit);
    free(poses);
    return ok;
}

bool job_derive(struct job *job, struct error *error)
{
    struct problem *problem = &job->problem;
    parameters_free(&job->parameters);
    problem_free(problem);
    if (!problem_from_config(&job->config, &job->scan, &job->calibration, &job->resources.devices,
                             job->observer, problem, error) ||
        !orbit_check_angles(&problem->orbit, job->config.accept, job->observer, error))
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
                             job_preparation_bytes(&job->scan, &job->calibration)};
}

bool job_plan(struct job *job, struct error *error)
{
    struct calibrated_source views;
    calibrated_source_init(&job->scan, &job->calibration, &views);
    const struct workload workload = job_workload(job, &views.source);
    job->resources.output_bytes = job->disk.is_memory ? job->disk.needed_bytes : 0;
    plan_free(&job->plan);
    if (!resources_take_devices(&job->resources, job->observer, error))
        return false;
    if (job->resources.held_bytes &&
        storage_yield_memory(&job->storage, budget_least_memory(&workload, &job->resources).host_bytes))
        calibrated_source_init(&job->scan, &job->calibration, &views);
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
    /* The scratch file must never be the reason that the volume does not fit. */
    return !target.path || job->skips_output_check || volume_check(&target, &job->disk, error) ||
           (error->kind == ERROR_FAILED && storage_yield_disk(&job->storage) &&
            volume_check(&target, &job->disk, error));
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
    if (job->supplies.bytes_read)
        *job->supplies.bytes_read = job_bytes_read(job);
    storage_close(&job->storage);
    plan_free(&job->plan);
    resources_close(&job->resources);
    parameters_free(&job->parameters);
    problem_free(&job->problem);
    fit_free(&job->fit);
    calibration_free(&job->calibration);
    scan_free(&job->scan);
    config_changes_free(&job->changes);
}
