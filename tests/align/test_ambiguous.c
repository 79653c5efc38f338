/* Parameters that the projections do not determine are reported as undecided, and keep their defaults. */
#include "tests/align/aligner.h"

#include <string.h>

/* Without the slow tests, every second scene is tried. */
static void assert_nothing_found(const struct scene *scenes, int count)
{
    for (int i = 0; i < count; i += skips_slow_tests() ? 2 : 1) {
        scene_write(&scenes[i]);
        const struct alignment found = align_scene((struct run){0});
        require(!found.axis_offset_px.is_confident && !found.axis_tilt_deg.is_confident &&
                    !found.is_direction_confident,
                "case %d: something was found, at %g px", i, found.axis_offset_px.measured);
        require(found.axis_offset_px.value == 0 && found.axis_tilt_deg.value == 0 &&
                    found.direction == DIRECTION_AS_GIVEN,
                "case %d: the defaults are not kept", i);
    }
}

static void air_gives_no_axis(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&AIR, 96, .views = 90},
        {&AIR, 96, .views = 90, .photons = -1},
        {&AIR, 96, .views = 90, .photons = -1, .shading = 0.4, .flux_drift = 0.1},
        {&AIR, 200, 64, .views = 90, .rings = 0.03},
        {&AIR, 96, .views = 90, .bad_pixels = 200, .has_dead_band = true},
        {&AIR, 96, .views = 90, .field_px = 44, .border_light = 0.05},
        {&AIR, 96, .views = 100, .step_deg = 2, .rings = 0.01, .shading = 0.2, .flux_drift = 0.2,
         .bad_pixels = 30},
    };
    assert_nothing_found(scenes, COUNT_OF(scenes));
}

static void scans_without_conjugate_rays_give_no_axis(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&PEBBLES, 96, .offset_px = 2, .views = 75, .step_deg = 2},
        {&PEBBLES, 96, .offset_px = 52},
        {&WOBBLING_ROD, 96, .offset_px = -50},
        {&PEBBLES, 8, .offset_px = 0.4},
    };
    assert_nothing_found(scenes, COUNT_OF(scenes));
}

static void a_round_sample_without_its_edges_gives_no_axis(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&CENTRED_SPHERE, 101, 75, .offset_px = -32.8, .tilt_deg = 1.5, .row_offset_px = -4, .views = 60,
         .photons = -1},
        {&CENTRED_ROD, 160, 128, .offset_px = -53.4, .tilt_deg = -1.3, .views = 60, .rings = 0.003},
    };
    assert_nothing_found(scenes, COUNT_OF(scenes));
}

static void a_round_sample_gives_the_offset_but_not_the_direction(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&CENTRED_SPHERE, .offset_px = 2.4},
        {&CENTRED_SPHERE, .offset_px = -5.3, .photons = -1, .is_reversed = true},
        {&CENTRED_ROD, .offset_px = 1.1, .tilt_deg = -2.5, .views = 135, .step_deg = 2, .rings = 0.005},
        {&CENTRED_TUBE, .offset_px = -3.6, .tilt_deg = 1, .is_reversed = true},
        {&CENTRED_ROD, .offset_px = 2.5, .border_px = {6}, .border_light = 0.05},
        {&CENTRED_SPHERE, .offset_px = -1.7, .field_px = 60},
    };
    for (int i = 0; i < COUNT_OF(scenes); i++) {
        scene_write(&scenes[i]);
        const struct alignment found = align_scene((struct run){0});
        require(found.axis_offset_px.is_confident, "case %d: the offset is undecided", i);
        assert_near(found.axis_offset_px.value, scenes[i].offset_px, FULL_TOLERANCE);
        require(!found.is_direction_confident && found.direction == DIRECTION_AS_GIVEN,
                "case %d: a direction was guessed", i);
    }
}

/* The blur and the pixels are anisotropic, which must not make a sphere seem to have a tilt. */
static void a_sphere_gives_no_tilt(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&CENTRED_SPHERE, 160, 128, .pixel_mm = {0.4, 0.5}, .offset_px = 3.7, .tilt_deg = -5, .views = 60},
        {&CENTRED_SPHERE, 200, 56, .pixel_mm = {0.3, 0.9}, .offset_px = 1, .tilt_deg = 2, .views = 60,
         .photons = -1},
    };
    for (int i = 0; i < COUNT_OF(scenes); i++) {
        scene_write(&scenes[i]);
        const struct alignment found = align_scene((struct run){0});
        assert_true(found.axis_offset_px.is_confident);
        assert_false(found.axis_tilt_deg.is_confident);
    }
}

/* Any line through the sphere could be the axis, and each meets the source's plane at another offset. */
static void a_raised_sphere_gives_the_offset_only_for_a_known_tilt(void **state)
{
    (void)state;
    scene_write(&(struct scene){&RAISED_SPHERE, .offset_px = 4.5, .tilt_deg = -3, .photons = -1});
    assert_false(align_scene((struct run){0}).axis_offset_px.is_confident);
    const struct alignment found = align_scene((struct run){.settings = {"geometry.axis_tilt_deg=-3"}});
    assert_true(found.axis_offset_px.is_confident);
    assert_near(found.axis_offset_px.value, 4.5, FULL_TOLERANCE);
}

static void a_few_rows_give_all_but_the_tilt(void **state)
{
    (void)state;
    for (int rows = 1; rows <= 9; rows += 4) {
        scene_write(&(struct scene){&PEBBLES, 128, rows, .offset_px = -2.7, .is_reversed = true});
        const struct alignment found = align_scene((struct run){0});
        assert_near(found.axis_offset_px.value, -2.7, FULL_TOLERANCE);
        assert_false(found.axis_tilt_deg.is_confident);
        assert_int_equal(found.direction, DIRECTION_REVERSED);
    }
}

/* With an overlap of only a few pixels, the true axis scores hardly better than these samples' false axes. */
static void false_axes_are_not_confident(void **state)
{
    (void)state;
    for (int i = 0; i < 6; i++) {
        const struct scene scene = {i % 2 ? &PINS : &WOBBLING_ROD, 96, 64, .offset_px = 39.3 + i,
                                    .tilt_deg = 0.4};
        scene_write(&scene);
        const struct estimate offset = align_scene((struct run){0}).axis_offset_px;
        require(!offset.is_confident || fabs(offset.value - scene.offset_px) < PARTIAL_TOLERANCE,
                "%g px was taken for %g", scene.offset_px, offset.value);
    }
}

/* Bright padding beside a truncated sample looks like the outline of a round one. */
static void padding_is_not_taken_for_the_sample(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        const struct scene scene = {&WIDE_ROD,
                                    128,
                                    64,
                                    .offset_px = i ? 3.2 : -2.8,
                                    .tilt_deg = 1 - i,
                                    .photons = 1500,
                                    .border_px = {10},
                                    .border_light = 0.6,
                                    .is_padded = true};
        scene_write(&scene);
        /* The flux correction would take the padding for air at another exposure. */
        const struct estimate offset =
            align_scene((struct run){.settings = {"corrections.flux=false"}}).axis_offset_px;
        require(!offset.is_confident || fabs(offset.value - scene.offset_px) < FULL_TOLERANCE,
                "%g px was taken for %g", scene.offset_px, offset.value);
    }
}

static void assert_rejected(const struct scene *scenes, int count, const char *words)
{
    for (int i = 0; i < count; i++) {
        scene_write(&scenes[i]);
        const struct alignment found = align_scene((struct run){0});
        require(!found.axis_offset_px.is_confident && !found.axis_tilt_deg.is_confident &&
                    !found.is_direction_confident,
                "case %d: something was found, at %g px", i, found.axis_offset_px.measured);
        require(found.rejection && strstr(found.rejection, words), "case %d: the reason is \"%s\"", i,
                found.rejection ? found.rejection : "");
    }
}

static void a_circle_of_pins_with_the_axis_at_the_edge_gives_no_axis(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&PINS, 136, 40, .offset_px = 68.5, .photons = 3000},
        {&PINS, 192, 40, .offset_px = -96, .photons = 2000},
    };
    assert_nothing_found(scenes, COUNT_OF(scenes));
    /* Only on the wider detector does a false axis score high enough to need rejecting. */
    assert_rejected(&scenes[1], 1, "edge");
}

static void a_stage_that_never_turned_is_rejected(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&SPHERES, 128, 48, .offset_px = 2.5, .views = 60, .is_stuck = true},
        {&HEAD, 150, 40, .pixel_mm = {0.42, 0.85}, .offset_px = -1, .views = 60, .is_stuck = true,
         .rings = 0.003},
    };
    assert_rejected(scenes, COUNT_OF(scenes), "no change in common");
}

static void images_rotated_by_90_degrees_are_rejected(void **state)
{
    (void)state;
    const struct scene scenes[] = {
        {&SPHERES, 96, .offset_px = 2.5, .views = 120, .is_transposed = true},
        {&HEAD, 96, .offset_px = -4, .views = 120, .is_transposed = true},
    };
    assert_rejected(scenes, COUNT_OF(scenes), "up and down");
}

static void grossly_wrong_angles_give_no_direction(void **state)
{
    (void)state;
    scene_write(&(struct scene){&HEAD, .offset_px = 2, .tilt_deg = 1});
    assert_false(align_scene((struct run){.settings = {"geometry.angles_deg={\"range\":720}"}})
                     .is_direction_confident);
}

static void the_uncertainty_matches_the_actual_errors(void **state)
{
    (void)state;
    mark_slow();
    enum { TRIALS = 12 };
    double squares[2] = {0, 0};
    for (int seed = 0; seed < TRIALS; seed++) {
        scene_write(&(struct scene){&BLOBS, 80, .offset_px = 1.3, .tilt_deg = 1, .views = 90, .photons = 3000,
                                    .seed = seed});
        const struct alignment found = align_scene((struct run){0});
        squares[0] += pow((found.axis_offset_px.measured - 1.3) / found.axis_offset_px.uncertainty, 2);
        squares[1] += pow((found.axis_tilt_deg.measured - 1) / found.axis_tilt_deg.uncertainty, 2);
    }
    /* The uncertainty may be too large by a factor of three, but hardly too small. */
    for (int i = 0; i < 2; i++) {
        const double ratio = sqrt(squares[i] / TRIALS);
        require(ratio > 1.0 / 3 && ratio < 1.5, "the errors are %g times the uncertainty", ratio);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(air_gives_no_axis),
        scratch_test(scans_without_conjugate_rays_give_no_axis),
        scratch_test(a_round_sample_without_its_edges_gives_no_axis),
        scratch_test(a_round_sample_gives_the_offset_but_not_the_direction),
        scratch_test(a_sphere_gives_no_tilt),
        scratch_test(a_raised_sphere_gives_the_offset_only_for_a_known_tilt),
        scratch_test(a_few_rows_give_all_but_the_tilt),
        scratch_test(false_axes_are_not_confident),
        scratch_test(padding_is_not_taken_for_the_sample),
        scratch_test(a_circle_of_pins_with_the_axis_at_the_edge_gives_no_axis),
        scratch_test(a_stage_that_never_turned_is_rejected),
        scratch_test(images_rotated_by_90_degrees_are_rejected),
        scratch_test(grossly_wrong_angles_give_no_direction),
        scratch_test(the_uncertainty_matches_the_actual_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
