/* The steps of orbit_analyse() for poses whose sources lie on one circle. A stack and a helix take them too,
 * on poses that have been lowered to z = 0. The orbit's `view_count`, `columns`, `rows` and `height_mm` must
 * be set. */
#ifndef FDK_GEOMETRY_CIRCLE_H
#define FDK_GEOMETRY_CIRCLE_H

#include "geometry/orbit.h"

/* The radius, the fan angles, and the heights that the views see. */
bool circle_measure_detector(const struct pose *poses, struct orbit *orbit, struct error *error);

/* Each view's weight, and the arc. With `is_closed` it is a full turn, whatever its gaps. */
bool circle_measure_angles(const struct pose *poses, bool is_closed, struct orbit *orbit,
                           struct error *error);

/* The radius of the field of view, and its core, which follow from both. */
void circle_measure_field(const struct pose *poses, struct orbit *orbit);

#endif
