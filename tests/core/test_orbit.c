#include "geometry/orbit_analysis.h"
#include "tests/core/circle.h"

#define assert_degrees(angle_rad, wanted_deg) assert_near(to_degrees(angle_rad), wanted_deg, 1e-6)

static struct orbit even_orbit(double axis_offset_px, double start_deg, double step_deg, int count)
{
    struct circle circle = {.axis_offset_px = axis_offset_px};
    circle_add(&circle, start_deg, step_deg, count);
    return circle_orbit(&circle);
}

static void test_full_turns_share_evenly(void **state)
{
    (void)state;
    const struct {
        double start_deg, step_deg;
        int count, repeated;
    } turns[] = {{0, 1, 360, 0}, {37, -1, 360, 0}, {300, 1, 720, 360}, {0, 360.0 / 23, 23, 0}, {5, 90, 4, 0}};
    for (int i = 0; i < COUNT_OF(turns); i++) {
        struct orbit orbit = even_orbit(0, turns[i].start_deg, turns[i].step_deg, turns[i].count);
        assert_true(orbit.is_closed && !orbit.is_uneven && !orbit.is_offset_detector);
        assert_int_equal(orbit.repeated_views, turns[i].repeated);
        for (int view = 0; view < turns[i].count; view++)
            assert_degrees(orbit.views[view].share_rad, 360.0 / turns[i].count);
        orbit_free(&orbit);
    }
}

static void test_a_repeated_end_shares_with_the_start(void **state)
{
    (void)state;
    struct orbit orbit = even_orbit(0, 0, 1, 361);
    for (int view = 0; view <= 360; view++)
        assert_degrees(orbit.views[view].share_rad, view % 360 ? 1 : 0.5);
    orbit_free(&orbit);
}

static void test_uneven_steps_and_a_gap(void **state)
{
    (void)state;
    struct circle circle = {0};
    circle_add(&circle, 0, 0.5, 180);
    circle_add(&circle, 90, 1, 111);
    circle_add(&circle, 204, 1, 156);
    struct orbit orbit = circle_orbit(&circle);
    assert_true(orbit.is_closed && orbit.is_uneven);
    assert_degrees(orbit.step_rad, 1);
    assert_degrees(orbit.gap_rad, 4);
    assert_degrees(orbit.gap_start_rad, 200);
    const double shares_deg[][2] = {{0, 0.75},  {1, 0.5},   {180, 0.75}, {181, 1},
                                    {290, 2.5}, {291, 2.5}, {446, 1}};
    for (int i = 0; i < COUNT_OF(shares_deg); i++)
        assert_degrees(orbit.views[(int)shares_deg[i][0]].share_rad, shares_deg[i][1]);
    orbit_free(&orbit);
}

/* An offset detector has no rays from the far side to fill it with. */
static void test_a_wide_lone_gap_makes_a_short_scan(void **state)
{
    (void)state;
    struct orbit centred = even_orbit(0, 218, 1, 343), offset = even_orbit(48, 218, 1, 343);
    assert_true(!centred.is_closed && centred.is_broken_turn);
    assert_degrees(centred.end_rad, 200);
    assert_true(offset.is_closed);
    assert_degrees(offset.gap_rad, 18);
    orbit_free(&offset);
    orbit_free(&centred);
}

static void test_short_scans_in_both_senses_and_across_zero(void **state)
{
    (void)state;
    const double starts_deg[] = {0, 37, 300};
    for (int i = 0; i < COUNT_OF(starts_deg); i++)
        for (int sense = -1; sense <= 1; sense += 2) {
            struct orbit orbit = even_orbit(0, starts_deg[i], sense, 200);
            assert_false(orbit.is_closed || orbit.is_uneven);
            assert_degrees(orbit.arc_rad, 199);
            for (int view = 0; view < 200; view++) {
                assert_degrees(orbit.views[view].position_rad, sense > 0 ? view : 199 - view);
                assert_degrees(orbit.views[view].share_rad, view % 199 ? 1 : 0.5);
            }
            orbit_free(&orbit);
        }
}

/* Of the circle that the ray to an edge, so many pixels from the axis, just touches. */
static double radius_seen_mm(double edge_px)
{
    return 200 * 0.5 * edge_px / hypot(400, 0.5 * edge_px);
}

static void test_the_field_of_view(void **state)
{
    (void)state;
    const struct {
        double axis_offset_px, edge_px;
        int count;
        bool is_offset_detector;
    } cases[] = {{0, 64, 360, false},
                 {3, 61, 360, false},
                 {48, 112, 360, true},
                 {-48, 112, 360, true},
                 {48, 16, 200, true}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct orbit orbit = even_orbit(cases[i].axis_offset_px, 0, 1, cases[i].count);
        assert_int_equal(orbit.is_offset_detector, cases[i].is_offset_detector);
        assert_near(orbit.field.radius_mm, radius_seen_mm(cases[i].edge_px), 1e-9);
        assert_near(orbit.field.bottom_mm, -16, 1e-9);
        assert_near(orbit.field.top_mm, 16, 1e-9);
        assert_near(orbit.magnification, 2, 1e-9);
        if (cases[i].is_offset_detector) {
            assert_int_equal(orbit.last_column_is_wide, cases[i].axis_offset_px < 0);
            assert_int_equal(orbit.wide_side > 0, cases[i].axis_offset_px < 0);
        }
        orbit_free(&orbit);
    }
}

static void assert_refused(const struct circle *circle, const char *words)
{
    struct orbit orbit;
    struct error error;
    assert_error(orbit_analyse(circle->poses, circle->count, SIDE_PX, SIDE_PX, &orbit, &error), &error,
                 ERROR_REFUSED, words);
}

static void test_what_is_no_circular_scan_is_refused(void **state)
{
    (void)state;
    struct circle sound = {0}, off_panel = {.axis_offset_px = 70}, still = {0};
    circle_add(&sound, 0, 10, 36);
    circle_add(&off_panel, 0, 10, 36);
    circle_add(&still, 20, 360, 3);
    assert_refused(&off_panel, "off the detector");
    assert_refused(&still, "one angle");

    struct circle saddle = sound, ellipse = sound, sideways = sound, near = sound, flat = sound;
    for (int i = 0; i < sound.count; i++) {

        saddle.poses[i].source.z = 10 * cos(i * M_PI / 9);
        ellipse.poses[i].source.x *= 1.2;
        sideways.poses[i].column = sound.poses[i].row;
        sideways.poses[i].row = sound.poses[i].column;
        near.poses[i].middle = vector_scale(sound.poses[i].source, 0.5);
    }
    flat.poses[7].row = flat.poses[7].column;

    assert_refused(&saddle, "no circle");
    assert_refused(&ellipse, "varies from 200 to 240");
    assert_refused(&sideways, "rotate_deg");
    assert_refused(&near, "between the source and the detector");
    assert_refused(&flat, "projection 7");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_full_turns_share_evenly),
        cmocka_unit_test(test_a_repeated_end_shares_with_the_start),
        cmocka_unit_test(test_uneven_steps_and_a_gap),
        cmocka_unit_test(test_a_wide_lone_gap_makes_a_short_scan),
        cmocka_unit_test(test_short_scans_in_both_senses_and_across_zero),
        cmocka_unit_test(test_the_field_of_view),
        cmocka_unit_test(test_what_is_no_circular_scan_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
