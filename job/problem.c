#include "job/problem.h"

#include "correct/calibrated_source.h"
#include "geometry/angle_findings.h"
#include "geometry/helix.h"
#include "geometry/orbit_analysis.h"
#include "methods/methods.h"
#include "scan/poses.h"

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
        .corrects_cone = config->corrections.cone,
        .volume = config->volume,
        .encoding = config->output.encoding,
        .most_lanes = config->compute.lanes};
    const int columns = scan->transform.columns, rows = scan->transform.rows;
    if (!geometry_poses_of_scan(&config->geometry, scan, &problem->poses, error) ||
        !poses_follow_corrections(&config->corrections, scan, problem->poses, error) ||
        !orbit_analyse(problem->poses, scan->view_count, columns, rows, &problem->orbit, error))
        return false;
    if (problem->orbit.kind == ORBIT_HELIX)
        helix_choose_formula(config->helix_formula, &problem->orbit);
    /* A pitch that leaves gaps would be taken for a helix that is too short. */
    const struct observer silent = observer_silenced(observer);
    if (!field_resolve_volume(&problem->orbit, observer, &problem->volume, error)) {
        if (problem->orbit.kind == ORBIT_HELIX)
            (void)orbit_check_angles(&problem->orbit, config->accept, &silent, error);
        return false;
    }
    field_warn_of_detector(&problem->orbit, observer);
    const struct grid *grid = &problem->volume.grid;
    grid_upright_voxel_mm(grid, problem->filter.averaged_mm);
    problem->accepts_near_symmetry =
        device_set_accepts_near_symmetry(devices, config->compute.symmetry, grid, scan->view_count);
    return true;
}
