#include "job/problem.h"

#include "correct/calibrated_source.h"
#include "methods/methods.h"
#include "scan/poses.h"

#include <string.h>

bool problem_from_config(const struct config *config, const struct scan *scan,
                         const struct calibration *calibration, const struct device_set *devices,
                         const struct observer *observer, struct problem *problem, struct error *error)
{
    const struct truncation_config *truncation = &config->corrections.truncation;
    *problem = (struct problem){
        .method = method_at(config->method),
        .detector = {calibrated_source_row(calibration), calibration->gains, calibration->flux},
        .truncation = {{calibration->is_truncated[0], calibration->is_truncated[1]},
                       truncation->mode != CORRECTION_OFF,
                       truncation->diameter_mm},
        .filter = {config->filter.window, config->filter.cutoff, .antialias = config->filter.antialias},
        .volume = config->volume,
        .encoding = config->output.encoding,
        .most_lanes = config->compute.lanes};
    const int columns = scan->transform.columns, rows = scan->transform.rows;
    if (!geometry_poses_of_scan(&config->geometry, scan, &problem->poses, error) ||
        !poses_follow_drift(&config->corrections, scan, problem->poses, error) ||
        !orbit_analyse(problem->poses, scan->view_count, columns, rows, &problem->orbit, error) ||
        !field_resolve_volume(problem->poses, &problem->orbit, rows, observer, &problem->volume, error))
        return false;
    field_warn_of_detector(&problem->orbit, observer);
    const struct grid *grid = &problem->volume.grid;
    memcpy(problem->filter.averaged_mm, grid->voxel_mm, sizeof grid->voxel_mm);
    problem->accepts_near_symmetry =
        device_set_accepts_near_symmetry(devices, config->compute.symmetry, grid, scan->view_count);
    return true;
}
