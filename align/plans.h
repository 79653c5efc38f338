/* Which pixels and views each binned copy of a scan is made from. The choice depends on the scan alone. */
#ifndef FDK_ALIGN_PLANS_H
#define FDK_ALIGN_PLANS_H

#include "align/mismatch.h"

enum { MOST_COARSE_PLANS = 3 };

/* The whole panel; then, if that is binned, each of its two edges more closely, since an offset detector's
 * overlap may be only a few bins wide. Returns how many. */
int plans_coarse(const struct align_request *request, struct stack_plan plans[MOST_COARSE_PLANS]);

/* For a seam: the whole panel in wider and wider columns, since its few views may be noisy, or far apart. */
int plans_coarse_for_seam(const struct align_request *request, struct stack_plan plans[MOST_COARSE_PLANS]);

/* The columns that have opposites about a roughly known axis, and the rows that tell most. `mismatch` is that
 * axis's, measured in a stack of the `coarse` plan. */
struct stack_plan plans_fine(const struct align_request *request, const struct stack_plan *coarse,
                             const struct mismatch *mismatch, struct axis axis);

/* The fine plan with fewer views. Returns false if that would save too little. */
bool plans_quick(const struct align_request *request, const struct stack_plan *fine,
                 struct stack_plan *quick);

/* All rows, and columns so wide that a feature moves by about one from view to view. */
struct stack_plan plans_for_row_offset(const struct align_request *request, struct axis axis);

#endif
