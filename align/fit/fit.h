/* The estimators that work on one stack: a global search for the axis, its local refinement, the test of the
 * direction of rotation, and the fit of the row offset. */
#ifndef FDK_ALIGN_FIT_FIT_H
#define FDK_ALIGN_FIT_FIT_H

#include "align/conjugate/match_stats.h"

enum { MAX_CANDIDATES = 3 };

struct candidates {
    struct axis axes[MAX_CANDIDATES]; /* the most promising first */
    double scores[MAX_CANDIDATES];
    int count;
};

/* Searches all offsets and a range of tilts by cross-correlation, for axes from which to start a fit. If
 * `finds_offset` or `finds_tilt` is false, the scanner's value is kept. */
bool search_axes(const struct stack *stack, const struct scanner *scanner, bool finds_offset, bool finds_tilt,
                 int direction, struct pool *pool, struct candidates *candidates, struct error *error);

struct fit_request {
    const struct stack *stack;
    const struct scanner *scanner;
    bool finds_offset, finds_tilt;
    int max_steps;
    double tolerance;     /* the step, in stack columns, below which the fit has converged */
    double abandon_score; /* the fit stops as soon as it scores less */
};

/* The estimate of the offset when the tilt is fixed, or the reverse: how it changes with the fixed parameter,
 * and its uncertainty. */
struct conditional {
    double slope; /* pixels per degree, or degrees per pixel */
    double uncertainty;
};

struct axis_fit {
    struct axis axis;
    double offset_uncertainty_px, tilt_uncertainty_deg; /* infinite if not determined */
    struct conditional offset_at_tilt, tilt_at_offset;
    bool is_limited_by_noise; /* more projections or more binning might halve an uncertainty */
    struct match_stats stats; /* from before the last step */
};

/* Refines an axis by Gauss-Newton iteration. Afterwards `map` holds the residuals of an axis within one step
 * of the result. */
bool fit_axis(const struct fit_request *request, struct axis start, struct pool *pool,
              struct residual_map *map, struct axis_fit *fit, struct error *error);

/* Compares the residual maps of the two directions of rotation. Returns by how many standard deviations the
 * first has the smaller residuals. Only the moving part counts, because the static part is the same in both
 * directions. */
double direction_z_score(const struct residual_map *first, const struct residual_map *second);

/* Fits the row at which the source's plane meets the detector. `axis` must have been fitted at the config's
 * row offset. Sets `measured` and `uncertainty`, which is infinite if the projections do not determine the
 * row. */
bool row_offset_fit(const struct align_request *request, struct axis axis, struct pool *pool,
                    const struct observer *observer, struct estimate *row_offset_px, struct error *error);

#endif
