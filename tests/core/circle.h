/* Poses on a circle, written out by hand: 200 mm from source to axis, 400 mm to the detector. */
#ifndef FDK_TESTS_CORE_CIRCLE_H
#define FDK_TESTS_CORE_CIRCLE_H

#include "core/size.h"
#include "geometry/orbit.h"
#include "tests/support/support.h"

enum { MOST_VIEWS = 800, SIDE_PX = 128 };

/* The pixels are 0.5 mm. Zero it to start. */
struct circle {
    double axis_offset_px;
    int count;
    struct pose poses[MOST_VIEWS];
};

void circle_add(struct circle *circle, double start_deg, double step_deg, int count);

/* For a detector of SIDE_PX each way. Fails the test if the orbit is refused. */
struct orbit circle_orbit(const struct circle *circle);

#endif
