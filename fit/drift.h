/* Drift and jitter: how far the sample's image has moved in each view, along both directions. */
#ifndef FDK_FIT_DRIFT_H
#define FDK_FIT_DRIFT_H

#include "fit/fit.h"

struct drift {
    double (*shifts_px)[2]; /* for each view: right and down, in the scan's binned pixels; NULL if none */
    double rms_px[2];       /* about their mean; 0 for a direction along which none were seen */

    /* What to add to the axis tilt. Drift misleads the alignment, so the tilt is fitted again with it. */
    double tilt_deg;
};

/* Tests the check's reprojection for shifts, and only if it shows any, reads the scan again and measures
 * them. If `is_asked_for`, it measures them in any case, and keeps smaller ones. Free `shifts_px` afterwards.
 */
bool drift_measure(const struct fit_scan *checked, bool is_asked_for, struct drift *drift,
                   struct error *error);

#endif
