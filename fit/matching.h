/* Projection matching: how far each measured image lies from its reprojection, by least squares on the
 * image's gradients (Gürsoy et al. 2017; Odstrčil et al. 2019). Index 0 is across the image, 1 is down. */
#ifndef FDK_FIT_MATCHING_H
#define FDK_FIT_MATCHING_H

#include "fit/coarse.h"

enum { MOST_STRIPS = 16 };

/* The normal equation of a shift in coarse pixels: shift = gradient / hessian. */
struct shift_sums {
    float gradient, hessian;
};

/* The shift across is summed in strips of columns, and the shift down in strips of rows. A true shift is the
 * same in all strips, while noise and the volume's own errors are not. */
struct view_match {
    struct shift_sums strips[2][MOST_STRIPS];
};

struct match {
    int view_count;
    struct view_match *views;
    double squares; /* the sum of the squared residuals */

    /* What all views share, each as one damped Gauss-Newton step. The residual's fixed pattern is ignored, so
     * both are 0 for a round sample. */
    double offset_px, tilt_rad;
};

/* Compares `rows` of each image. `pose` is that of any image; it tells about which point a tilt turns. Free
 * the match whether or not this succeeds. */
bool match_views(const struct fit_context *context, const struct coarse_stack *stack,
                 const float *reprojected, struct span rows, const struct pose *pose, struct match *match,
                 struct error *error);
void match_free(struct match *match);

/* Over all of a view's strips. */
struct shift_sums match_total(const struct view_match *view, int side);

#endif
