/* The figure by which rival descriptions of a scan are compared: how much of the rows' slopes a very coarse
 * volume leaves unexplained. */
#ifndef FDK_FIT_MISFIT_H
#define FDK_FIT_MISFIT_H

#include "fit/fit.h"

/* Shares of the measured slopes' sum of squares, from 0 to 1. */
struct misfit {
    double whole;
    /* After each pixel's mean over the views is taken off. That removes ring artefacts, shading and most of
     * the truncation, and leaves what depends on the angles. */
    double moving;
    double recentred; /* `moving`, less what a small shift of the axis would explain */
    /* The part of `moving` that carries over from each view to the next. Noise and jitter do not. */
    double lasting;
    /* Likewise the part of the measured changes that lasts. It is near 0 for a sample that looks the same
     * from all sides. */
    double motion;
    double changes; /* the measured changes' own share of the slopes */
};

static const struct misfit MISFIT_TOTAL = {1, 1, 1, .lasting = 1};

bool misfit_compare(const struct coarse_stack *stack, const float *reprojected, struct misfit *misfit,
                    struct error *error);

/* Reprojects, then compares. Poses that are no orbit get MISFIT_TOTAL. */
bool misfit_measure(const struct fit_context *context, const struct coarse_stack *stack,
                    const struct pose *poses, struct misfit *misfit, struct error *error);

/* A stack that is small enough to try dozens of descriptions on. Against noise, each image is the mean of the
 * views whose angles lie within two degrees of its own. `poses` may be NULL, for no such mean, and so may
 * `is_left_out`. Free the stack whether or not this succeeds. */
bool misfit_stack(const struct coarse_stack *from, const struct pose *poses, const bool *is_left_out,
                  struct coarse_stack *stack, struct error *error);

/* The misfit of the description as it stands, from the reprojection that the check has made anyway. It is all
 * zeros if the scan is too small to be judged. */
bool misfit_of_check(const struct fit_scan *checked, struct misfit *misfit, struct error *error);

enum { MISFIT_COLUMNS = 32, MISFIT_VIEWS = 90, MISFIT_LEAST_COLUMNS = 12, MISFIT_LEAST_VIEWS = 16 };

#endif
