/* Tests a geometry by opposite rays. Every volume projects alike along a line and back along it, so no volume
 * can explain the difference between two such rays: it is the part of the residual that is certain. Unlike a
 * reprojection, it owes nothing to truncation, beam hardening or missing directions. */
#ifndef FDK_FIT_OPPOSITE_H
#define FDK_FIT_OPPOSITE_H

#include "fit/sinogram.h"

/* A change to a sinogram's geometry. */
struct geometry_change {
    double scale;    /* of the angles; negative for the other direction */
    double shift_px; /* is added to the axis's column */
};

/* The rays are compared by their slopes along the rows, after this smoothing. */
struct smoothing {
    int columns;      /* on each side of a slope */
    double angle_deg; /* along the directions */
};

/* Weighted sums of squares over the pairs of opposite rays, whose slopes are a and b. What stays the same in
 * all directions is taken off first, which removes ring artefacts and shading. All zeros if there are no
 * pairs. */
struct agreement {
    double count;    /* of the pairs; fewer if their errors are not independent */
    double mismatch; /* of a - b */
    double signal;   /* of a and of b: the mismatch that unrelated rays would have */
    double noise;    /* the mismatch that the sinogram's errors alone would cause */
    double share;    /* the mismatch less the noise, unweighted, over the squares of the whole slopes */
};

/* Looks at no more than `most_directions`, evenly spread. `count` stands for all of them. */
struct agreement opposite_compare(const struct sinogram *sinogram, struct geometry_change change,
                                  struct smoothing smoothing, int most_directions);

/* The mean of a full turn is symmetric about the axis, even if nothing in it moves. These are the sums of
 * (a - b)^2 and of a^2 + b^2 over its line integrals a and b at equal distances from a shifted axis. */
struct asymmetry {
    double mismatch, signal;
};

struct asymmetry opposite_asymmetry(const struct sinogram *sinogram, double shift_px);

/* The distance from a shifted axis to the nearer of the outermost columns. */
static inline double opposite_overlap_px(const struct sinogram *sinogram, double shift_px)
{
    return fmin(sinogram->axis_px + shift_px, sinogram->columns - 1 - sinogram->axis_px - shift_px);
}

#endif
