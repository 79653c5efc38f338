/* The seam of a half turn: where its last views, mirrored, run on into its first. No view need have an exact
 * opposite, but about the true axis the sinogram has no step there. */
#ifndef FDK_ALIGN_SEAM_H
#define FDK_ALIGN_SEAM_H

#include "align/beams.h"

/* The taps that carry the first views (half 0) or the last (half 1) to the middle of the seam, for a ray with
 * this lag and its opposite. The two halves' values differ by the step. */
struct beam_taps seam_taps_at(const struct slots *slots, int half, double lag_rad);

/* The inverse variance of that step: about 1 for a gap of one slot, and 0 for a gap too wide to bridge. The
 * lag is that of the first half's ray. */
double seam_weight_at(const struct slots *slots, double lag_rad);

#endif
