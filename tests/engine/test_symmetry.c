/* The geometries of real scanners at full size, without pixels: how many lanes they get, and how accurately
 * each projection is sampled. */
#include "tests/support/support.h"
#include "tests/support/synthetic_job.h"

#include <string.h>

static struct synthetic_scan misaligned(int views, double start_deg, double step_deg)
{
    return (struct synthetic_scan){
        {500, 1000, {0.4, 0.4}, .axis_offset_px = 3.3, .row_offset_px = 40.3, .axis_tilt_deg = 0.5},
        1024,
        1024,
        views,
        start_deg,
        step_deg,
        SAMPLE_UINT16,
        .grid = {{1024, 1024, 1024}, .voxel_mm = {0.2, 0.2, 0.2}},
        .most_lanes = 4,
        .is_near = true};
}

/* Follows a voxel as a GPU does: rotated into the first lane, projected by that lane's matrix,
 * and mapped back through the resampling onto the detector. */
static struct detector_point fetched_at(const struct parameters *parameters, int packed, struct vector voxel)
{
    const struct row_parameters *row = &parameters->row;
    const int step = packed % parameters->layout.layer_views;
    voxel = vector_turn(voxel, -M_PI_2 * step);
    double products[3];
    for (int i = 0; i < 3; i++) {
        const float *line = parameters->matrices[packed - step].rows[i];
        products[i] = line[0] * voxel.x + line[1] * voxel.y + line[2] * voxel.z + line[3];
    }
    const double down = products[1] / products[2], across = products[0] / products[2];
    double shift = row->row_shift;
    if (row->is_resampled) {
        /* The taps' centre of gravity, at both edges. */
        double shifts[2] = {0, 0};
        for (int edge = 0; edge < 2; edge++) {
            const struct taps *taps = &parameters->column_taps[edge ? row->columns - 1 : 0];
            for (int tap = 0; tap < TAP_COUNT; tap++)
                shifts[edge] += (double)taps->weights[tap] * (taps->first + tap);
        }
        shift = (shifts[0] + shifts[1]) / 2 + (shifts[1] - shifts[0]) * across / (row->columns - 1);
    }
    return (struct detector_point){across, down + shift + (row->filtered_rows - row->rows) / 2.0, 1};
}

/* Over voxels on the edge of the field of view, at any height. */
static double worst_misplacement_px(const struct synthetic_job *job)
{
    const struct parameters *parameters = &job->parameters;
    const double voxel_mm = parameters->grid.voxel_mm[0];
    const double *center_mm = parameters->grid.center_mm;
    uint64_t seed = 5;
    double worst_px = 0;
    for (int i = 0; i < 100000; i++) {
        const int packed = random_whole(&seed, 0, parameters->layout.packed_count - 1),
                  view = parameters->layout.views[packed];
        struct vector point = vector_turn((struct vector){job->orbit.field.radius_mm, 0, 0},
                                          random_between(&seed, 0, 2 * M_PI));
        point.z = grid_position_mm(&parameters->grid, 2,
                                   parameters->mask.slices.first +
                                       random_whole(&seed, 0, parameters->mask.slices.count - 1));
        if (view == NO_VIEW)
            continue;
        const struct projector projector = pose_projector(&job->poses[view]);
        const struct detector_point truth = projector_map(&projector, point);
        const struct vector offset =
            vector_minus(point, (struct vector){center_mm[0], center_mm[1], center_mm[2]});
        const struct detector_point used = fetched_at(parameters, packed, vector_scale(offset, 1 / voxel_mm));
        worst_px = fmax(worst_px, hypot(used.column_px - truth.column_px, used.row_px - truth.row_px));
    }
    return worst_px;
}

/* Returns the worst misplacement. */
static double expect(struct synthetic_scan scan, int lanes, int layers, const char *words)
{
    struct synthetic_job job = synthetic_job_create(&scan);
    const struct texel_layout *layout = &job.parameters.layout;
    require(layout->lanes == lanes && layout->layer_count == layers && strstr(layout->reason, words),
            "wanted %d lanes in %d layers, got %d: %s", lanes, layers, layout->lanes, layout->reason);
    const double worst_px = worst_misplacement_px(&job);
    assert_near(worst_px, 0, scan.is_near ? 0.1 : 0.004);
    synthetic_job_free(&job);
    return worst_px;
}

static void test_the_usual_scans_get_their_lanes(void **state)
{
    (void)state;
    expect(misaligned(1440, 0, 0.25), 4, 360, "quarter");
    expect(misaligned(1001, 300, 0.2), 4, 450, "quarter");
    expect(misaligned(1001, 0, -0.2), 4, 450, "quarter");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_usual_scans_get_their_lanes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
