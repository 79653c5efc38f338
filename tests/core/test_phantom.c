#include "geometry/phantom.h"
#include "tests/core/circle.h"

/* Walks along the ray in small steps, and adds up what it is inside of. */
static double integral_by_steps(const struct shape *shape, struct vector from, struct vector to)
{
    enum { STEPS = 40000 };
    const struct vector ray = vector_minus(to, from);
    const double cosine = cos(shape->turn_deg * M_PI / 180), sine = sin(shape->turn_deg * M_PI / 180);
    int inside = 0;
    for (int i = 0; i < STEPS; i++) {
        const struct vector point = vector_step(from, (i + 0.5) / STEPS, ray);
        const double x = point.x - shape->center_mm[0], y = point.y - shape->center_mm[1];
        const struct vector scaled = {(x * cosine + y * sine) / shape->radii_mm[0],
                                      (y * cosine - x * sine) / shape->radii_mm[1],
                                      (point.z - shape->center_mm[2]) / shape->radii_mm[2]};
        inside += shape->kind == SHAPE_CYLINDER ? hypot(scaled.x, scaled.y) < 1 && fabs(scaled.z) < 1
                                                : vector_dot(scaled, scaled) < 1;
    }
    return shape->attenuation_per_mm * vector_length(ray) * inside / STEPS;
}

static void test_line_integrals_match_a_walk_along_each_ray(void **state)
{
    (void)state;
    struct shape shapes[] = {{{2, -3, 1}, {12, 5, 8}, 30, 0.02, SHAPE_ELLIPSOID, NULL},
                             {{4, -1, 3}, {2, 3, 2.5}, -70, -0.01, SHAPE_ELLIPSOID, NULL},
                             {{0, 0, -14}, {30, 30, 1}, 0, 0.01, SHAPE_ELLIPSOID, NULL},
                             {{-3, 2, -1}, {9, 4, 4.1}, 50, 0.01, SHAPE_CYLINDER, NULL},
                             {{1, 0, -14}, {13, 13, 0.3}, 0, 0.01, SHAPE_CYLINDER, NULL}};
    const struct phantom phantom = {shapes, COUNT_OF(shapes)};
    struct circle circle = {.axis_offset_px = 3.3};
    circle_add(&circle, 10, 70, 4);
    const double rows_px[] = {-11.5, 20.5, 56.5, 0};
    for (int view = 0; view < circle.count; view++) {
        const struct pose *pose = &circle.poses[view];
        double integrals[SIDE_PX], largest = 0;
        phantom_project_row(&phantom, pose, SIDE_PX, rows_px[view], integrals);
        for (int column = 0; column < SIDE_PX; column++) {
            const struct vector pixel =
                vector_step(vector_step(pose->middle, column - 63.5, pose->column), rows_px[view], pose->row);
            double wanted = 0;
            for (int i = 0; i < COUNT_OF(shapes); i++)
                wanted += integral_by_steps(&shapes[i], pose->source, pixel);
            assert_near(integrals[column], wanted, 4e-4);
            largest = fmax(largest, wanted);
        }
        assert_true(largest > 0.1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_line_integrals_match_a_walk_along_each_ray)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
