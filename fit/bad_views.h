/* Finds the views that do not belong to the scan: black, blank and garbled ones, and a change of sample. */
#ifndef FDK_FIT_BAD_VIEWS_H
#define FDK_FIT_BAD_VIEWS_H

#include "fit/fit.h"

/* Marks them in fit->faults, and leaves them out of the reprojection. */
bool bad_views_find(struct fit_scan *checked, struct fit *fit, struct error *error);

/* Sets fit->break_view, once the bad and the frozen views are left out. */
bool bad_views_find_break(const struct fit_scan *checked, struct fit *fit, struct error *error);

#endif
