/* Chooses the pixels, the binning and the number of projections of each stack that the alignment reads. The
 * choices depend only on the scan, never on threads or memory, so that the result is reproducible. */
#ifndef FDK_ALIGN_STACK_SPECS_H
#define FDK_ALIGN_STACK_SPECS_H

#include "align/conjugate/residuals.h"

enum { MAX_COARSE_SPECS = 3 };

/* For the coarse search: the whole detector and then, if that needs binning, each side's edge at a finer
 * binning, because an offset detector's overlap may be only a few coarse bins wide. Returns how many. */
int stack_specs_coarse(const struct align_request *request, struct stack_spec specs[MAX_COARSE_SPECS]);

/* For the coarse wrap-around search: the whole detector at successively coarser binnings, because the few
 * projections at the ends of the arc may be noisy or far apart. Returns how many. */
int stack_specs_wraparound(const struct align_request *request, struct stack_spec specs[MAX_COARSE_SPECS]);

/* For the fine fit: the columns that have conjugates about the approximate axis, and the most informative
 * band of rows. `map` holds that axis's residuals in a stack made from `coarse`. */
struct stack_spec stack_spec_fine(const struct align_request *request, const struct stack_spec *coarse,
                                  const struct residual_map *map, struct axis axis);

/* The fine stack with fewer projections. Returns false if that would save too little reading. */
bool stack_spec_subset(const struct align_request *request, const struct stack_spec *fine,
                       struct stack_spec *subset);

/* For the row offset: all rows, with columns binned so that a feature moves by about one bin from one
 * projection to the next. */
struct stack_spec stack_spec_row_offset(const struct align_request *request, struct axis axis);

#endif
