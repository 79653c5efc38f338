#include "tests/support/synthetic_job.h"

#include "geometry/orbit_analysis.h"
#include "tests/support/support.h"

#include <stdlib.h>

struct synthetic_job synthetic_job_create(const struct synthetic_scan *scan)
{
    struct synthetic_job job = {.poses = allocate_zeroed(scan->views, sizeof *job.poses)};
    for (int view = 0; view < scan->views; view++)
        job.poses[view] = pose_of_scanner(&scan->scanner, scan->start_deg + view * scan->step_deg);
    struct error error;
    assert_ok(orbit_analyse(job.poses, scan->views, scan->columns, scan->rows, &job.orbit, &error), &error);
    const double *voxel_mm = scan->grid.voxel_mm;
    const struct problem problem = {
        .method = method_at(0),
        .poses = job.poses,
        .orbit = job.orbit,
        .detector = {.row = {.columns = scan->columns,
                             .rows = scan->rows,
                             .type = scan->type,
                             .takes_logarithm = !scan->is_attenuation,
                             .uniform_gain = scan->uniform_gain,
                             .least_signal = scan->type == SAMPLE_FLOAT32 ? 0 : 0.5F,
                             .attenuation_limit = scan->is_attenuation ? 256 : 14},
                     .gains = scan->gains},
        .truncation = {{scan->is_truncated[0], scan->is_truncated[1]}, true, scan->diameter_mm},
        .filter = {WINDOW_RAM_LAK, 1, scan->is_antialiased, {voxel_mm[0], voxel_mm[1], voxel_mm[2]}},
        .volume = {.grid = scan->grid, .mask = !scan->is_unmasked},
        .most_lanes = scan->most_lanes,
        .accepts_near_symmetry = scan->is_near};
    assert_ok(
        problem.method->prepare(&problem, &(struct observer){0}, &job.parameters, &job.footprint, &error),
        &error);
    return job;
}

void synthetic_job_free(struct synthetic_job *job)
{
    parameters_free(&job->parameters);
    orbit_free(&job->orbit);
    free(job->poses);
}
