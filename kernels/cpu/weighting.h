/* From raw samples to the input of the ramp filter on the CPU. It computes what padded_row_value() and
 * extension_at() define, to the bit, but for a batch of rows at a time in loops that vectorise. */
#ifndef FDK_KERNELS_CPU_WEIGHTING_H
#define FDK_KERNELS_CPU_WEIGHTING_H

#include "kernels/cpu/convolution.h"
#include "kernels/truncation.h"

/* Up to BATCH_ROWS filtered rows of one view. */
struct row_batch {
    const struct parameters *parameters;
    const struct view_weights *view;
    struct raw_band raw;
    struct span rows;
    struct span counted_rows; /* whose pixels' statuses go into the counters */
};

/* Fills the real (`part` 0) or the imaginary part of all transform_length columns. */
void weighting_run(const struct row_batch *row_batch, enum instruction_set instructions,
                   struct batch_column *columns, int part, struct slab_counters *counters);

#endif
