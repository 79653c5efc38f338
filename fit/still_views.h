/* Finds views that stay the same although their angles change: a frozen detector, a stage that stuck or never
 * turned, and a last view that repeats the first. */
#ifndef FDK_FIT_STILL_VIEWS_H
#define FDK_FIT_STILL_VIEWS_H

#include "fit/fit.h"

/* Marks frozen views in fit->faults, and sets its `stall`, `never_turned` and `repeats_first`. */
bool still_views_find(struct fit_scan *checked, struct fit *fit, struct error *error);

#endif
