/* For scanners that shift the detector sideways from one projection to the next, so that its faults do not
 * add up to ring artefacts. */
#ifndef FDK_CORRECT_SHIFTS_H
#define FDK_CORRECT_SHIFTS_H

#include "correct/calibration.h"

/* Moves rows of a view to where a detector at rest would have seen them. The edges are repeated. */
void shifts_undo(const struct geometry_config *geometry, const struct scan *scan, int view, float *rows,
                 int row_count);

/* Finds the sign of geometry.shifts_px: the factor on the shifts with which each projection best matches
 * the mean of its neighbours. It is 1, -1, or 0 for images that were shifted back already; NaN if none is
 * clearly best. */
bool shifts_find_factor(const struct geometry_config *geometry, const struct scan *scan,
                        const struct calibration *calibration, double *factor, struct error *error);

#endif
