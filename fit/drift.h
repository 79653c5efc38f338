/* Drift and jitter: how far the sample's image has moved in each view, along both directions. */
#ifndef FDK_FIT_DRIFT_H
#define FDK_FIT_DRIFT_H

#include "fit/fit.h"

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

/* Tests the check's stack for shifts, and only if it shows any, reads the scan again and measures them. */
bool drift_measure(const struct fit_scan *checked, struct drift_request request, struct drift *drift,
                   struct error *error);

#endif
