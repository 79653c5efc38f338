/* Moves a supposed axis to where opposite rays agree best. */
#ifndef FDK_ALIGN_FIT_H
#define FDK_ALIGN_FIT_H

#include "align/evidence.h"

struct fit_request {
    const struct stack *stack;
    const struct scanner *scanner;
    bool finds_offset, finds_tilt;
    int most_steps;
    double tolerance;      /* in the stack's columns */
    double hopeless_score; /* the fit is given up as soon as it scores less */
};

/* How the best value of the offset or the tilt follows the other one, if that is held. */
struct conditional {
    double slope;       /* in pixels for each degree, or the reverse */
    double uncertainty; /* that is then left */
};

struct fit {
    struct axis axis;
    double offset_uncertainty_px, tilt_uncertainty_deg; /* infinite for what was not found */
    struct conditional offset_at_tilt, tilt_at_offset;
    bool is_limited_by_noise; /* more views or wider columns might halve an uncertainty */
    struct evidence evidence; /* from before the last step */
};

/* Leaves in `mismatch` the table of an axis within a step of the result. */
bool fit_axis(const struct fit_request *request, struct axis start, struct pool *pool,
              struct mismatch *mismatch, struct fit *fit, struct error *error);

#endif
