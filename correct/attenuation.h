/* Reads rows of a view as attenuation, fast enough for the steps that read much of a scan on the host. */
#ifndef FDK_CORRECT_ATTENUATION_H
#define FDK_CORRECT_ATTENUATION_H

#include "correct/calibration.h"

/* The values are always finite. Each row is corrected from itself alone, so zingers stay. */
bool attenuation_read_rows(const struct calibration *calibration, const struct scan *scan, int view,
                           struct span rows, float *attenuation, struct error *error);

#endif
