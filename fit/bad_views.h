/* Finds the views that do not belong to the scan: black, blank, garbled and frozen ones, and a change of
 * sample. */
#ifndef FDK_FIT_BAD_VIEWS_H
#define FDK_FIT_BAD_VIEWS_H

#include "fit/fit.h"

/* Fills fit->faults, and the members from `stall` to `break_view`. The stack is all that it reads. */
bool bad_views_find(const struct fit_scan *checked, struct fit *fit, struct error *error);

#endif
