/* Makes room for the extension of rows that the sample reaches past; kernels/truncation.h fills it. */
#ifndef FDK_METHODS_FDK_TRUNCATION_H
#define FDK_METHODS_FDK_TRUNCATION_H

#include "core/observer.h"
#include "engine/problem.h"
#include "kernels/parameters.h"

/* `is_truncated` is for the first and the last column. Warns if either is, and refuses a diameter that the
 * scan cannot have. The row's redundancy must be set. */
bool truncation_plan(const struct truncation *truncation, const struct orbit *orbit,
                     const bool is_truncated[2], const struct observer *observer, struct row_parameters *row,
                     struct error *error);

#endif
