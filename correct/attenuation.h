/* Reads rows of a projection as line integrals on the host, for calibration, alignment and the report. */
#ifndef FDK_CORRECT_ATTENUATION_H
#define FDK_CORRECT_ATTENUATION_H

#include "correct/calibration.h"

/* The values are always finite. Each row is corrected without its neighbours, so zingers stay. Steps are
 * not applied. */
bool attenuation_read_rows(const struct calibration *calibration, const struct scan *scan, int view,
                           struct span rows, float *attenuation, struct error *error);

#endif
