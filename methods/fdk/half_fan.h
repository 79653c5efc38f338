/* The cone correction's term for an offset detector. */
#ifndef FDK_METHODS_FDK_HALF_FAN_H
#define FDK_METHODS_FDK_HALF_FAN_H

#include "methods/fdk/cone_terms.h"

/* Fills the terms' profiles. */
void half_fan_prepare(struct cone_terms *terms);

/* Fills the views' differences, once all have their sums. */
void half_fan_compare(struct cone_terms *terms);

/* The factors on those, for the point that lies `depth_mm` behind the axis on the ray that passes it at
 * `u_mm`. */
void half_fan_factors(const struct cone_terms *terms, double u_mm, double depth_mm, float factors[2]);

#endif
