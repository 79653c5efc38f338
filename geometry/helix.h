/* The steps of orbit_analyse() for a helix, and the source's height along it. */
#ifndef FDK_GEOMETRY_HELIX_H
#define FDK_GEOMETRY_HELIX_H

#include "geometry/orbit.h"

/* Refuses angles that do not run in one direction. */
bool helix_measure_angles(struct orbit *orbit, struct error *error);

/* Measures the pitch, chooses the formula unless `wanted` names one, and sets the heights that it gives. */
void helix_choose_formula(enum helix_formula wanted, struct orbit *orbit);

/* The least and the greatest position_rad. */
void helix_ends_rad(const struct orbit *orbit, double ends_rad[2]);

/* The source's height at any position_rad. Beyond its ends, the helix goes on with its mean pitch. */
double helix_height_mm(const struct orbit *orbit, double position_rad);

/* The pitch of the half turn about a position_rad. */
double helix_pitch_mm(const struct orbit *orbit, double position_rad);

/* The width over which the edges of the Tam-Danielsson window fade, as a height at the axis. */
double helix_feather_mm(const struct orbit *orbit);

/* How far above and below its source a view contributes under the exact formula, to voxels up to `radius_mm`
 * from the axis. */
double helix_reach_mm(const struct orbit *orbit, double radius_mm);

#endif
