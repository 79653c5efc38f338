#include "geometry/texel_layout.h"
#include "tests/core/circle.h"

#include <string.h>

static const struct grid CUBE = {{96, 96, 96}, {0.25, 0.25, 0.25}, .center_mm = {0, 0, 3}};

static double angle_deg_of(const struct circle *circle, int view)
{
    return atan2(circle->poses[view].source.y, circle->poses[view].source.x) * 180 / M_PI;
}

/* Every view has one slot, and stands its lane's part of a turn after the layer's first. */
static void check_packed_order(const struct circle *circle, const struct texel_layout *layout)
{
    int uses[MOST_VIEWS] = {0};
    const int views = layout->layer_views;
    assert_int_equal(layout->packed_count % VIEW_MULTIPLE, 0);
    for (int packed = 0; packed < layout->packed_count; packed++) {
        const int view = layout->views[packed], lane = packed % views;
        if (lane == 0)
            assert_int_equal(view != NO_VIEW, packed / views < layout->layer_count);
        if (view == NO_VIEW)
            continue;
        uses[view]++;
        const double turn_deg =
            angle_deg_of(circle, view) - angle_deg_of(circle, layout->views[packed - lane]);
        assert_near(remainder(turn_deg - 90 * lane, 360), 0, 1e-6);
    }
    for (int view = 0; view < circle->count; view++)
        assert_int_equal(uses[view], 1);
}

static void assert_layout(const struct circle *circle, const struct grid *grid, int lanes, int layers,
                          const char *reason)
{
    struct orbit orbit = circle_orbit(circle);
    struct texel_layout layout;
    struct error error;
    const struct texel_request request = {&orbit, circle->poses, grid,           {0, grid->size[2]},
                                          15,     EXACT_PX,      .most_lanes = 4};
    assert_ok(texel_layout_choose(&request, &layout, &error), &error);
    require(layout.lanes == lanes && layout.layer_count == layers && strstr(layout.reason, reason),
            "wanted %d lanes in %d layers, got %d: %s", lanes, layers, layout.lanes, layout.reason);
    check_packed_order(circle, &layout);
    texel_layout_free(&layout);
    orbit_free(&orbit);
}

static void test_angles_decide_the_lanes(void **state)
{
    (void)state;
    const struct {
        double start_deg, step_deg;
        int count, lanes, layers;
    } scans[] = {{0, 1, 360, 4, 90},
                 {123.4, -1, 360, 4, 90},
                 {0, 1, 361, 4, 91},
                 {0, 1, 720, 4, 180},
                 {0, 4, 90, 4, 45},
                 {0, 8, 45, 1, 45},
                 {0, 360.0 / 361, 361, 1, 361},
                 {300, 1, 200, 4, 90}};
    for (int i = 0; i < COUNT_OF(scans); i++) {
        struct circle circle = {.axis_offset_px = 3.3};
        circle_add(&circle, scans[i].start_deg, scans[i].step_deg, scans[i].count);
        assert_layout(&circle, &CUBE, scans[i].lanes, scans[i].layers,
                      scans[i].lanes == 4 ? "quarter" : "partner");
    }
}

static void test_the_voxels_must_map_onto_each_other(void **state)
{
    (void)state;
    struct circle circle = {0};
    circle_add(&circle, 0, 10, 36);
    struct grid oblong = CUBE, stretched = CUBE, shifted = CUBE;
    oblong.size[1] = 95;
    stretched.voxel_mm[0] = 0.3;
    shifted.center_mm[1] = 0.01;
    assert_layout(&circle, &oblong, 1, 36, "not square");
    assert_layout(&circle, &stretched, 1, 36, "not square");
    assert_layout(&circle, &shifted, 1, 36, "not centred");
}

/* A tenth of a pixel is enough. */
static void test_a_view_whose_detector_has_moved_gets_its_own_layer(void **state)
{
    (void)state;
    struct circle circle = {0};
    circle_add(&circle, 0, 10, 36);
    circle.poses[30].middle.z = 0.05;
    assert_layout(&circle, &CUBE, 4, 10, "quarter");
}

static void test_layers_come_in_the_order_that_the_scanner_completes_them(void **state)
{
    (void)state;
    struct circle circle = {0};
    circle_add(&circle, 123, -10, 36);
    struct orbit orbit = circle_orbit(&circle);
    const struct texel_request request = {&orbit, circle.poses, &CUBE,          {0, 96},
                                          15,     EXACT_PX,     .most_lanes = 4};
    struct texel_layout layout;
    struct error error;
    assert_ok(texel_layout_choose(&request, &layout, &error), &error);
    for (int packed = 0; packed < 36; packed++)
        assert_int_equal(layout.views[packed] % 9, packed / 4);
    texel_layout_free(&layout);
    orbit_free(&orbit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_angles_decide_the_lanes),
        cmocka_unit_test(test_layers_come_in_the_order_that_the_scanner_completes_them),
        cmocka_unit_test(test_the_voxels_must_map_onto_each_other),
        cmocka_unit_test(test_a_view_whose_detector_has_moved_gets_its_own_layer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
