/* The part of the shifts that changes slowly from view to view. The volume absorbs most of it, by an amount
 * that differs from one pattern to the next, so matching each view on its own would converge slowly and add
 * up the volume's errors. It is fitted as a few modes instead, whose effect on the residual is computed. */
#ifndef FDK_FIT_SLOW_SHIFTS_H
#define FDK_FIT_SLOW_SHIFTS_H

#include "fit/matching.h"

/* For one side. */
struct slow_shifts {
    int side, view_count;
    const struct pose *poses;
    bool fits_tilt;

    /* Orthogonal, each with an RMS of 1. The first `hidden_count` only move the volume, so no data shows
     * them: the cosine and the sine of the angle across, and a constant down. Cosines in time follow. */
    int mode_count, hidden_count;
    double *modes; /* [mode][view] */

    float *jacobian; /* private */
};

/* Free it whether or not this succeeds. */
bool slow_shifts_create(const struct pose *poses, int view_count, int side, bool fits_tilt,
                        struct slow_shifts *slow, struct error *error);
void slow_shifts_free(struct slow_shifts *slow);

/* Takes the modes out of a value for each view. */
void slow_shifts_remove(const struct slow_shifts *slow, double *values);

/* Computes each mode's effect from the matcher's last comparison, with one reprojection each. Call it again
 * when the matcher's frame has changed. */
bool slow_shifts_linearise(struct slow_shifts *slow, const struct matcher *matcher, struct error *error);

/* One Gauss-Newton step from the matcher's last comparison, which was made with `motion`. `jitter_px` is the
 * RMS of this side's jitter, of which the modes hold a part. `has_drift` tells whether they hold clearly more
 * than that. */
bool slow_shifts_refit(const struct slow_shifts *slow, const struct matcher *matcher, double jitter_px,
                       struct motion *motion, bool *has_drift, struct error *error);

/* About their mean. */
double shifts_rms(const double *shifts_px, int count);

#endif
