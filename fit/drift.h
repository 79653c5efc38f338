/* Drift and jitter: how far the sample's image has moved in each view, along both directions. */
#ifndef FDK_FIT_DRIFT_H
#define FDK_FIT_DRIFT_H

#include "fit/fit.h"
#include "fit/shift_search.h"

/* Tests the check's stack for shifts, and only if it shows any, reads the scan again and measures them. */
bool drift_measure(const struct fit_scan *checked, struct drift_request request, struct drift *drift,
                   struct error *error);

#endif
