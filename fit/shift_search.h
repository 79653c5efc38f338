/* Finds each view's shift in rounds: reconstruct, reproject, and move the view's detector by what matching
 * finds. */
#ifndef FDK_FIT_SHIFT_SEARCH_H
#define FDK_FIT_SHIFT_SEARCH_H

#include "fit/shift_bands.h"

struct shift_search {
    const struct fit_context *context;
    const struct pose *poses; /* of the scan's views, without any shifts */
    int count;

    /* The estimate: right and down in the scan's pixels, and what to add to the axis tilt. */
    double (*shifts_px)[2], tilt_rad;

    /* The last round. */
    struct match match;
    struct band_evidence evidence[2][BANDS];
    bool is_free[2]; /* a direction is held still until it has shown a shift */

    /* The rest is private. */
    double (*steps_px)[2], (*last_px)[2], (*parts_px)[BANDS];
    int closed_rounds[2][BANDS];
    struct span rows; /* that the last round matched */
};

/* Starts from no shifts. Free the search whether or not this succeeds. */
bool shift_search_start(const struct fit_context *context, const struct pose *poses, int count,
                        struct shift_search *search, struct error *error);
void shift_search_free(struct shift_search *search);

/* In the functions that take a stack, it has an image of each view. Shifts that make the poses no orbit are
 * refused with ERROR_REFUSED. */

/* Brings shifts of many pixels within the reach of the stack's gradients, on coarser copies of it. */
bool shift_search_approach(struct shift_search *search, const struct coarse_stack *stack,
                           struct error *error);
bool shift_search_refine(struct shift_search *search, const struct coarse_stack *stack, int rounds,
                         struct error *error);

/* The last round's squared residual, over what the mean shift and the tilt leave alone. */
bool shift_search_share_left(struct shift_search *search, const struct coarse_stack *stack, double *share,
                             struct error *error);

/* Takes the noise out of the shifts. */
void shift_search_finish(struct shift_search *search);

/* Along one direction, about their mean; 0 if it is not free. */
double shift_search_rms(const struct shift_search *search, int side);

#endif
