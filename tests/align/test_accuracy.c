/* On ordinary scans, the axis offset, the axis tilt and the direction of rotation are all found. */
#include "tests/align/aligner.h"

static void full_turns_of_any_sample(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&SPHERES, .offset_px = 2.3, .tilt_deg = 0.8},
        {&BLOBS, .offset_px = -0.45, .tilt_deg = -0.3, .is_reversed = true},
        {&HEAD, .offset_px = -3.7, .tilt_deg = 2.1, .photons = 5000},
        {&PEBBLES, .offset_px = 0, .tilt_deg = 0, .photons = -1, .is_reversed = true},
        {&PEBBLES, .offset_px = 17.2, .tilt_deg = -6.5, .photons = 500},
        {&WIDE_ROD, .offset_px = -9.5, .tilt_deg = 1.2, .step_deg = -2},
        {&WOBBLING_ROD, .offset_px = 1.25, .tilt_deg = -1},
    };
    assert_each_found(scenes, COUNT_OF(scenes), FULL_TOLERANCE);
}

static void full_turns_on_any_scanner(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&PEBBLES, 64, .offset_px = 1.4, .tilt_deg = 1, .views = 61},
        {&PEBBLES, 601, 150, .offset_px = -21.3, .tilt_deg = 0.4, .views = 97, .is_reversed = true},
        {&PEBBLES, .source_to_axis_mm = 45, .offset_px = 3.1, .tilt_deg = -2, .row_offset_px = -20},
        {&PEBBLES, .source_to_axis_mm = 900, .offset_px = -1.6, .tilt_deg = 3, .is_reversed = true},
        {&PEBBLES, 128, 70, .pixel_mm = {0.5, 0.9}, .offset_px = 2.2, .tilt_deg = 4, .row_offset_px = 9},
        {&PEBBLES, 96, 160, .pixel_mm = {0.7, 0.35}, .offset_px = -2.2, .tilt_deg = -4},
        {&PEBBLES, .offset_px = 5.5, .tilt_deg = 1.5, .yaw_deg = 3, .pitch_deg = -2, .start_deg = 77},
    };
    assert_each_found(scenes, COUNT_OF(scenes), FULL_TOLERANCE);
}

static void uneven_shuffled_and_repeated_angles(void **state)
{
    (void)state;
    enum { VIEWS = 150 };
    double uneven[VIEWS], golden[VIEWS];
    uint64_t seed = 1;
    for (int i = 0; i < VIEWS; i++) {
        uneven[i] = (i + random_between(&seed, -0.45, 0.45)) * 360 / VIEWS;
        golden[i] = fmod(i * 137.50776, 360);
    }
    const struct scene scenes[] = {
        {&PEBBLES, 96, .offset_px = 1.7, .tilt_deg = -1, .views = VIEWS, .angles_deg = uneven},
        {&PEBBLES, 96, .offset_px = -4.1, .tilt_deg = 2, .views = VIEWS, .angles_deg = golden,
         .is_reversed = true},
        {&PEBBLES, 96, .offset_px = 0.6, .tilt_deg = 0.5, .views = 121, .step_deg = 3},
        {&PEBBLES, 96, .offset_px = 2.9, .tilt_deg = 1.3, .views = 180, .step_deg = 4},
    };
    assert_each_found(scenes, COUNT_OF(scenes), FULL_TOLERANCE);
}

static void detector_and_source_artefacts(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        /* Column stripes bias a faint sample's tilt towards zero, where they match themselves. */
        {&BLOBS, .offset_px = -1.8, .tilt_deg = 0.8, .rings = 0.015},
        {&WIDE_ROD, .offset_px = 2.6, .tilt_deg = -0.6, .shading = 0.25, .is_reversed = true},
        {&SPHERES, .offset_px = 0.7, .tilt_deg = 1.5, .flux_drift = 0.15},
        {&SPHERES, .offset_px = -6.2, .tilt_deg = -1, .bad_pixels = 60, .has_dead_band = true},
        {&PEBBLES, .offset_px = 3.4, .tilt_deg = 2, .photons = 2000, .rings = 0.02, .shading = 0.2,
         .flux_drift = 0.1, .bad_pixels = 30, .is_reversed = true},
    };
    assert_each_found(scenes, COUNT_OF(scenes), FULL_TOLERANCE);
}

/* These borders are symmetric about the detector's centre, and their edges are steeper than the sample's. */
static void collimator_edges_and_dark_borders(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&SPHERES, 128, 48, .offset_px = 2.5, .tilt_deg = 1, .border_px = {6}},
        {&SPHERES, 128, 48, .offset_px = 2.5, .tilt_deg = -1, .border_px = {6}, .border_light = 0.05},
        {&BLOBS, .offset_px = -0.8, .tilt_deg = 0.5, .border_px = {9, 12}, .border_light = 0.3,
         .photons = 5000},
        {&HEAD, 127, 28, .pixel_mm = {0.5, 1}, .offset_px = 7.3, .tilt_deg = -0.45, .border_px = {8, 3},
         .border_light = 0.002},
        {&PEBBLES, .offset_px = -3.2, .tilt_deg = 1.5, .field_px = 58, .is_reversed = true},
        {&WIDE_ROD, .offset_px = 1.4, .tilt_deg = -2, .field_px = 60, .border_light = 0.04},
        {&PEBBLES, 400, 60, .pixel_mm = {0.16, 0.6}, .offset_px = 5.5, .tilt_deg = 0.7, .views = 90,
         .border_px = {14}, .border_light = 0.05},
    };
    assert_each_found(scenes, COUNT_OF(scenes), FULL_TOLERANCE);
}

/* The sleeve does not turn, and stands a little beside the axis. */
static void a_stationary_fixture_does_not_bias_the_axis(void **state)
{
    (void)state;
    scene_write(&(struct scene){&BLOBS, 128, 64, .offset_px = 2.5, .tilt_deg = 1, .fixture = &SLEEVE,
                                .photons = 500});
    const struct estimate offset = align_scene((struct run){0}).axis_offset_px;
    assert_true(offset.is_confident);
    assert_near(offset.value, 2.5, FULL_TOLERANCE);
}

static void short_scans(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        /* The default scanner's fan is 9.2 degrees. */
        {&PEBBLES, .offset_px = 2.3, .tilt_deg = 0.8, .views = 191, .step_deg = 1},
        {&HEAD, .offset_px = -1.5, .tilt_deg = -1.2, .views = 134, .step_deg = 1.5, .is_reversed = true},
        {&SPHERES, .offset_px = -7.7, .tilt_deg = 3, .views = 161, .start_deg = 250, .step_deg = -1.5},
        {&BLOBS, .source_to_axis_mm = 70, .offset_px = 0.9, .tilt_deg = -0.5, .views = 150, .step_deg = 1.5,
         .is_reversed = true},
        {&WIDE_ROD, .offset_px = 4.2, .tilt_deg = 2, .views = 150, .step_deg = 2, .rings = 0.01,
         .shading = 0.1, .flux_drift = 0.1, .bad_pixels = 20},
    };
    assert_each_found(scenes, COUNT_OF(scenes), PARTIAL_TOLERANCE);
}

/* The last projection is one step short of 180 degrees. Only a fan beam determines the direction. */
static void half_turns(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&PEBBLES, 96, .source_to_axis_mm = 1e6, .offset_px = 4, .tilt_deg = 1.5, .step_deg = 1},
        {&HEAD, .source_to_axis_mm = 1e6, .offset_px = -11.3, .tilt_deg = -1, .views = 120, .step_deg = -1.5},
        {&WIDE_ROD, 96, .source_to_axis_mm = 1e6, .offset_px = 2.6, .tilt_deg = 2, .step_deg = 1,
         .photons = -1},
        {&PEBBLES, .source_to_axis_mm = 100, .offset_px = 4, .tilt_deg = -1.5, .step_deg = 1,
         .is_reversed = true},
        {&HEAD, .offset_px = -2.2, .tilt_deg = 1, .step_deg = 1},
    };
    for (int i = 0; i < COUNT_OF(scenes); i++) {
        scene_write(&scenes[i]);
        const struct alignment found = align_scene((struct run){.chooses = true});
        assert_near(found.axis_offset_px.value, scenes[i].offset_px, FULL_TOLERANCE);
        assert_near(found.axis_tilt_deg.value, scenes[i].tilt_deg, PARTIAL_TOLERANCE);
        assert_int_equal(found.direction == DIRECTION_REVERSED, scenes[i].is_reversed);
    }
}

static void offset_detectors(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&HEAD, .offset_px = 40.3, .tilt_deg = 1.5},
        {&WIDE_ROD, .offset_px = -44.6, .tilt_deg = -3, .rings = 0.01},
        {&BLOBS, .offset_px = 38.8, .tilt_deg = -0.7, .is_reversed = true},
        {&PEBBLES, .offset_px = -54.2, .tilt_deg = 0.6, .is_reversed = true},
        /* The axis is 3% of the width from the edge. */
        {&PEBBLES, 480, 120, .pixel_mm = {0.13, 0.4}, .offset_px = 225.4, .tilt_deg = 0.3,
         .is_reversed = true},
        {&PEBBLES, 480, 120, .pixel_mm = {0.13, 0.4}, .offset_px = -225.7, .tilt_deg = -0.4},
    };
    assert_each_found(scenes, COUNT_OF(scenes), PARTIAL_TOLERANCE);
}

/* The answer describes the whole image after its flips, before it is cropped and binned. */
static void cropped_binned_and_flipped_images(void **state)
{
    (void)state;
    const struct scene scene = {&PEBBLES, 192, 160, .offset_px = 6.3, .tilt_deg = 2.5};
    const struct {
        struct run run;
        struct scene expected;
    } cases[] = {
        {{.settings = {"projections.crop=[21,30,4,7]"}}, scene},
        {{.settings = {"projections.crop=[5,2,18,31]", "projections.bin=2", "projections.every=2"}}, scene},
        {{.settings = {"projections.flip_columns=true", "projections.crop=[0,0,25,0]"}},
         {.offset_px = -6.3, .tilt_deg = -2.5, .is_reversed = true}},
        {{.settings = {"projections.flip_rows=true", "projections.bin=3"}},
         {.offset_px = 6.3, .tilt_deg = -2.5}},
        {{.settings = {"projections.rotate_deg=180"}},
         {.offset_px = -6.3, .tilt_deg = 2.5, .is_reversed = true}},
    };
    scene_write(&scene);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const struct alignment found = align_scene(cases[i].run);
        assert_found(&cases[i].expected, &found, FULL_TOLERANCE, i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(full_turns_of_any_sample),
        scratch_test(full_turns_on_any_scanner),
        scratch_test(uneven_shuffled_and_repeated_angles),
        scratch_test(detector_and_source_artefacts),
        scratch_test(collimator_edges_and_dark_borders),
        scratch_test(a_stationary_fixture_does_not_bias_the_axis),
        scratch_test(short_scans),
        scratch_test(half_turns),
        scratch_test(offset_detectors),
        scratch_test(cropped_binned_and_flipped_images),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
