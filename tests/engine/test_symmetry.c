/* The geometries of real scanners at full size, without pixels: how many lanes they get, and how accurately
 * each projection is sampled. */
#include "kernels/slice_texels.h"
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

/* Follows a voxel as a GPU does: rotated into the first lane or moved to the middle of its four slices,
 * projected, and mapped back through the resampling onto the detector. */
static struct detector_point fetched_at(const struct parameters *parameters, int packed, struct vector voxel)
{
    const struct row_parameters *row = &parameters->row;
    const struct slice_lanes *lanes = &parameters->layout.slices;
    const bool has_slices = parameters->layout.kind == TEXEL_SLICES;
    const int step = packed % parameters->layout.layer_views,
              slice = (int)lround(voxel.z + (parameters->grid.size[2] - 1) / 2.0) % SLICE_LANES;
    voxel = vector_turn(voxel, -M_PI_2 * step);
    voxel.z += has_slices ? 1.5 - slice : 0;
    const struct view_matrix *matrix = &parameters->matrices[packed - step];
    double products[3];
    for (int i = 0; i < 3; i++)
        products[i] = matrix->rows[i][0] * voxel.x + matrix->rows[i][1] * voxel.y +
                      matrix->rows[i][2] * voxel.z + matrix->rows[i][3];
    double down = products[1] / products[2], across = products[0] / products[2];
    if (has_slices) {
        const struct class_ramp ramp = class_ramp_of(lanes);
        const double place = fmin(fmax(ramp.slope / products[2] + ramp.intercept, 0), 1);
        const struct lane lane = lane_of(lanes, matrix, (int)lround(place * (lanes->classes - 1)), slice);
        down += lane.shift_px[1] + down * lane.growth;
        across += lanes->shifts_columns ? lane.shift_px[0] + across * lane.growth : 0;
    }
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
        worst_px =
            fmax(worst_px, fmax(fabs(used.column_px - truth.column_px), fabs(used.row_px - truth.row_px)));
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
    /* On a tilted or pitched detector, slices are more than one levelled row apart, and the rows slant. */
    const double widening = 1 / pow(cos(to_radians(scan.scanner.axis_tilt_deg)), 2) /
                            cos(to_radians(scan.scanner.detector_pitch_deg));
    const double worst_px = worst_misplacement_px(&job);
    assert_near(worst_px, 0, (scan.is_near ? 0.1 : 0.004) * widening);
    synthetic_job_free(&job);
    return worst_px;
}

static void test_the_usual_scans_get_their_lanes(void **state)
{
    (void)state;
    expect(misaligned(1440, 0, 0.25), 4, 360, "quarter");
    expect(misaligned(3142, 5.8475, 0.1145767027), 4, 3142, "slices, in 4 classes");
    expect(misaligned(1001, 300, 0.2), 4, 1001, "slices");
    expect(misaligned(1441, 0, 360.0 / 1441), 4, 1441, "partner");
    struct synthetic_scan region = misaligned(1440, 0, 0.25);
    region.grid = (struct grid){{500, 600, 201}, {0.2, 0.2, 0.2}, .center_mm = {30, -20, 17.03}};
    expect(region, 4, 1440, "not centred");
}

/* After three quarters of a turn this step is 0.012 degrees ahead, or 0.13 px at the edge of the field of
 * view. The first and the last lane each take half of that error. */
static void test_quarter_turns_share_a_mismatch(void **state)
{
    (void)state;
    assert_near(expect(misaligned(1440, 327.0097, 0.250011), 4, 360, "misplaced"), 0.067, 0.005);
    expect(misaligned(1440, 0, 0.2501), 4, 1440, "slices");
}

static void test_exact_symmetry_misplaces_nothing(void **state)
{
    (void)state;
    struct synthetic_scan scan = misaligned(3142, 0, 0.114582);
    scan.is_near = false;
    expect(scan, 1, 3142, "compute.symmetry");
    scan.step_deg = 360.0 / 3142;
    expect(scan, 4, 1571, "quarter");
}

static void test_slices_follow_any_detector(void **state)
{
    (void)state;
    const struct synthetic_scan odd = misaligned(361, 0, 360.0 / 361);
    struct synthetic_scan pitched = odd, steep = odd, tilted = odd, wide = odd;
    pitched.scanner.detector_pitch_deg = 2;
    steep.scanner.detector_pitch_deg = 35;
    tilted.scanner.axis_tilt_deg = -30;
    wide.scanner.source_to_axis_mm = 250, wide.scanner.source_to_detector_mm = 500;
    expect(pitched, 4, 361, "classes of depth,");
    expect(steep, 4, 361, "sideways");
    expect(tilted, 4, 361, "sideways");
    expect(wide, 4, 361, "in 7 classes");
}

static void test_one_lane_where_slices_would_not_pay(void **state)
{
    (void)state;
    const struct synthetic_scan odd = misaligned(361, 0, 360.0 / 361);
    struct synthetic_scan narrow = odd, plain = odd;
    narrow.grid = (struct grid){{64, 64, 1024}, {0.2, 0.2, 0.2}, .center_mm = {60, 0, 0}};
    plain.most_lanes = 2;
    expect(narrow, 1, 361, "too small");
    expect(plain, 1, 361, "compute.lanes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_usual_scans_get_their_lanes),
        cmocka_unit_test(test_quarter_turns_share_a_mismatch),
        cmocka_unit_test(test_exact_symmetry_misplaces_nothing),
        cmocka_unit_test(test_slices_follow_any_detector),
        cmocka_unit_test(test_one_lane_where_slices_would_not_pay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
