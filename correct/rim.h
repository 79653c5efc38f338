/* Recovers the air level from the rim of a sample, where the detector does not show it.
 *
 * A ray that passes x inside the rim of a round sample of width w has the line integral k sqrt(x (w - x)),
 * and any smooth, convex sample follows that law near its rim. If a profile starts at an unknown depth inside
 * the rim, its curvature gives that depth, and so the attenuation that its first pixel has already. */
#ifndef FDK_CORRECT_RIM_H
#define FDK_CORRECT_RIM_H

#include "core/size.h"

enum { RIM_STRIPS = 16, RIM_LEAST_STRIPS = 5, RIM_LEAST_WIDTH_PX = 16 };

/* If all line integrals lack the same amount, the volume's RMS error is about that amount over their mean in
 * the sample. Beyond this error it is grossly wrong. */
static const double RIM_GROSS_ERROR = 0.13;

/* The outer fifth of a sample, in strips of columns that widen inwards. */
struct rim_profile {
    int width_px;              /* of all that is seen of the sample; at least RIM_LEAST_WIDTH_PX */
    double values[RIM_STRIPS]; /* each strip's mean attenuation, less a constant; NaN to ignore it */
};

/* The columns of a strip, counted inwards from the profile's start. In a narrow sample the last are empty. */
struct span rim_strip(int width_px, int strip);

/* What must be added to the values to make air 0. It is 0 if the profile has too few values, or does not
 * rise. */
double rim_lost_attenuation(const struct rim_profile *profile);

#endif
