/* What FDK does at the ends of a row: it chooses the redundancy weights (kernels/row.h), and makes room for
 * extending truncated rows (kernels/truncation.h). The two are decided together, since a sample that leaves
 * the detector on its narrow side only is better served by Wang's weights than by extension. */
#ifndef FDK_METHODS_FDK_REDUNDANCY_H
#define FDK_METHODS_FDK_REDUNDANCY_H

#include "engine/problem.h"

/* Sets those members of `row`. Warns of truncation, and refuses a sample diameter that the scan cannot have.
 */
bool redundancy_choose(const struct problem *problem, const struct observer *observer,
                       struct row_parameters *row, struct error *error);

/* A new array of each view's weight in the integral over the angle; NULL if memory is out. */
double *redundancy_shares_rad(const struct orbit *orbit);

#endif
