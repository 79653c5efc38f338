#include "tests/core/circle.h"

#include "geometry/orbit_analysis.h"

void circle_add(struct circle *circle, double start_deg, double step_deg, int count)
{
    assert_true(circle->count + count <= MOST_VIEWS);
    const double shift_mm = -0.5 * circle->axis_offset_px;
    for (int i = 0; i < count; i++) {
        const double angle_rad = (start_deg + i * step_deg) * M_PI / 180;
        const double sine = sin(angle_rad), cosine = cos(angle_rad);
        circle->poses[circle->count++] =
            (struct pose){{200 * sine, -200 * cosine, 0},
                          {shift_mm * cosine - 200 * sine, shift_mm * sine + 200 * cosine, 0},
                          {0.5 * cosine, 0.5 * sine, 0},
                          .row = {0, 0, -0.5}};
    }
}

struct orbit circle_orbit(const struct circle *circle)
{
    struct orbit orbit;
    struct error error;
    assert_ok(orbit_analyse(circle->poses, circle->count, SIDE_PX, SIDE_PX, &orbit, &error), &error);
    return orbit;
}
