/* Finds detector columns and rows that fail, or stick, during the scan. */
#ifndef FDK_FIT_LINES_H
#define FDK_FIT_LINES_H

#include "fit/fit.h"

/* Fills fit->lines. Lines that are faulty in every view are left to the calibration. */
bool lines_find(const struct fit_scan *checked, struct fit *fit, struct error *error);

#endif
