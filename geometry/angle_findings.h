/* Findings about the angles of an orbit: an arc that is too short, and gaps. */
#ifndef FDK_GEOMETRY_ANGLE_FINDINGS_H
#define FDK_GEOMETRY_ANGLE_FINDINGS_H

#include "core/finding.h"
#include "geometry/orbit.h"

/* Refuses an orbit that lacks so many directions that filtered backprojection is grossly wrong, and warns of
 * one that lacks fewer. Evenly spaced projections are never refused for being few. */
bool orbit_check_angles(const struct orbit *orbit, struct finding_set accepted,
                        const struct observer *observer, struct error *error);

#endif
