/* Finds each view's shift in rounds of projection matching, and keeps only what the residual confirms. */
#ifndef FDK_FIT_SHIFT_SEARCH_H
#define FDK_FIT_SHIFT_SEARCH_H

#include "fit/coarse.h"

struct drift_request {
    bool is_asked_for; /* measure in any case, and keep smaller shifts */
    bool fits_tilt;    /* the axis tilt is the alignment's, which drift misleads */
};

struct drift {
    /* To the right and down, for each view, in the scan's binned pixels; NULL if there are none. Both lie in
     * one block, which is freed through the first. */
    double *shifts_px[2];
    double tilt_deg;       /* to add to the axis tilt */
    double uncertainty_px; /* the RMS error of the shifts, as far as the scan shows it */
};

/* In both functions, the stack has every view, and `poses` are those of the scan's own pixels, without any
 * shifts. Poses that are no orbit are refused with ERROR_REFUSED. */

/* Whether one cheap comparison shows shifts that are worth a search. */
bool shifts_suspect(const struct fit_context *context, const struct coarse_stack *stack,
                    const struct pose *poses, bool *is_suspect, struct error *error);

/* What the search holds beside the stack, at most. */
uint64_t shift_search_bytes(const struct coarse_spec *spec, int view_count);

bool shift_search(const struct fit_context *context, const struct coarse_stack *stack,
                  const struct pose *poses, struct drift_request request, struct drift *drift,
                  struct error *error);

#endif
