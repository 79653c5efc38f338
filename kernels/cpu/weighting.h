/* From raw samples to the padded rows that the ramp filters: padded_row_value() and extension_at(), a bundle
 * of rows at a time. */
#ifndef FDK_KERNELS_CPU_WEIGHTING_H
#define FDK_KERNELS_CPU_WEIGHTING_H

#include "kernels/cpu/convolution.h"
#include "kernels/truncation.h"

/* Up to BUNDLE_ROWS filtered rows of one view. */
struct bundle {
    const struct parameters *parameters;
    const struct view_weights *view;
    struct raw_band raw;
    struct span rows;
    struct span counted_rows; /* whose pixels' statuses go into the counters */
};

/* Fills one of the two parts of each column. */
void weighting_run(const struct bundle *bundle, enum instruction_set instructions,
                   struct bundle_column *columns, int part, struct slab_counters *counters);

#endif
