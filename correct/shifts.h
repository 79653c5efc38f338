/* A detector that moves sideways from view to view, so that its faults do not add up to rings. */
#ifndef FDK_CORRECT_SHIFTS_H
#define FDK_CORRECT_SHIFTS_H

#include "correct/calibration.h"

/* Moves rows of a view to where a detector at rest would have seen them. The edges are repeated. */
void shifts_undo(const struct geometry_config *geometry, const struct scan *scan, int view, float *rows,
                 int row_count);

/* Finds the factor that makes each view lie between its neighbours: 1, -1, or 0 for images that were moved
 * back already. It is NaN where none stands out. */
bool shifts_find_factor(const struct geometry_config *geometry, const struct scan *scan,
                        const struct calibration *calibration, double *factor, struct error *error);

#endif
