#include "job/job.h"

#include "correct/calibrated_source.h"
#include "correct/corrections.h"
#include "geometry/angle_findings.h"
#include "geometry/helix.h"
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

/* The rows are those of the problem as the config states it. The alignment will change them little. */
void job_read_ahead(struct job *job)
{
    storage_start_filling(&job->storage);
    if (!read_ahead_is_useful(&job->scan))
        return;
    const struct observer silent = observer_silenced(job->observer);
    const struct calibration blank = calibration_blank(&job->config, &job->scan);
    /* Choosing a symmetry would wait for the devices. */
    struct config config = job->config;
    config.compute.symmetry = SYMMETRY_EXACT;
    struct problem problem;
    struct parameters parameters = {0};
    struct footprint footprint;
    struct error ignored;
    if (problem_from_config(&config, &job->scan, &blank, &job->resources.devices, &silent, &problem,
                            &ignored) &&
        problem.method->prepare(&problem, &silent, &parameters, &footprint, &ignored))
        storage_read_ahead(&job->storage, &parameters, &footprint, (struct span){0, parameters.grid.size[2]});
    parameters_free(&parameters);
    problem_free(&problem);
}

void job_read_ahead_for_plan(struct job *job)
{
    const struct plan *plan = &job->plan;
    if (plan->slab_count > 0 && read_ahead_is_useful(&job->scan))
        storage_read_ahead(&job->storage, &job->parameters, &job->footprint,
                           span_hull(plan->slabs[0].slices, plan->slabs[plan->slab_count - 1].slices));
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
    const bool is_known = geometry_orbit_of_scan(&job->config.geometry, scan, &poses, &orbit, error);
    if (orbit.kind == ORBIT_HELIX)
        helix_choose_formula(job->config.helix_formula, &orbit);
    const bool ok =
        is_known ? orbit.view_count == 0 || orbit_check_angles(&orbit, job->config.accept, &silent, error)
                 : error->kind == ERROR_REFUSED;
    orbit_free(&orbit);
    free(poses);
    return ok;
}

static bool fits_a_device(const struct job *job)
{
    struct calibrated_source views;
    calibrated_source_init(&job->scan, &job->calibration, &views);
    const struct workload workload = job_workload(job, &views.source);
    return budget_fits_a_device(&workload, &job->resources);
}

/* The method's notes have been given already. */
static bool prepare_again(struct job *job, bool accepts_near_symmetry, struct error *error)
{
    const struct observer silent = observer_silenced(job->observer);
    job->problem.accepts_near_symmetry = accepts_near_symmetry;
    parameters_free(&job->parameters);
    return job->problem.method->prepare(&job->problem, &silent, &job->parameters, &job->footprint, error);
}

/* Texels of neighbouring slices take up to 33 times the memory of floats. The choice changes the voxels, so
 * "auto" gives them up only where the job would otherwise be refused, and is not refused without them. */
static bool give_up_slices_if_too_large(struct job *job, struct error *error)
{
    if (!resources_take_devices(&job->resources, job->observer, error))
        return false;
    if (fits_a_device(job))
        return true;
    if (!prepare_again(job, false, error))
        return false;
    if (!fits_a_device(job))
        return prepare_again(job, true, error);
    observer_note(
        job->observer, NOTE_WARNING,
        "the GPU has too little memory for its faster kernel, so compute.symmetry is \"exact\" here; "
        "the volume will differ slightly from that of a run with more GPU memory");
    return true;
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
    if (!problem->method->prepare(problem, job->observer, &job->parameters, &job->footprint, error) ||
        (job->config.compute.symmetry == SYMMETRY_AUTO && job->parameters.layout.kind == TEXEL_SLICES &&
         !give_up_slices_if_too_large(job, error)))
        return false;
    job->config.compute.symmetry = problem->accepts_near_symmetry ? SYMMETRY_NEAR : SYMMETRY_EXACT;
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
