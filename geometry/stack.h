/* The steps of orbit_analyse() for a stack: circles at several heights, which are called its parts. */
#ifndef FDK_GEOMETRY_STACK_H
#define FDK_GEOMETRY_STACK_H

#include "geometry/orbit.h"

/* If the sources' heights form groups that lie over `least_gap_mm` apart, and each group turns far enough to
 * be a scan, sets `parts` with their heights, and each view's part. Otherwise `part_count` stays 0. */
bool stack_find_parts(double least_gap_mm, struct orbit *orbit, struct error *error);

/* Weighs each part's views as those of a circle. If one part is a full turn, all count as such. */
bool stack_measure_angles(struct orbit *orbit, struct error *error);

/* Sets the heights to which each part contributes, and those of the field of view. */
bool stack_share_heights(struct orbit *orbit, struct error *error);

/* Whether a part and the next overlap too little to be joined out to the rim of the field of view. */
bool stack_seam_is_narrow(const struct orbit *orbit, int lower_part);

#endif
