/* Fan-to-parallel rebinning of one detector point. The ray with the signed fan angle gamma in the projection
 * at beta belongs to the parallel view at theta = beta - gamma. So the point is interpolated in every
 * projection, which gives a series over beta, and that series is resampled at theta + gamma. Both steps use
 * cubic B-splines.
 *
 * A scan of about 180 degrees has few conjugate rays or none. It is fitted at its wrap-around instead: about
 * the true axis, the mirrored last projections continue into the first without a discontinuity in the
 * sinogram. There, rebinning gives a single parallel view from each end of the arc, and the two differ by the
 * discontinuity. */
#ifndef FDK_ALIGN_CONJUGATE_REBIN_H
#define FDK_ALIGN_CONJUGATE_REBIN_H

#include "align/stack/stack.h"

/* A linear differential operator: the factors of the stack's value and of its first and second derivatives by
 * [column, row]. */
struct differential_operator {
    double value, slope[2], curvature[2];
    double mixed; /* the mixed second derivative */
};

/* The floats in a series: one value per node, and padding on both sides. The buffer must start as zeros. */
static inline size_t series_floats(const struct angle_grid *grid)
{
    return 4 * (size_t)grid->count + 8;
}

/* Evaluates the operator at a sub-pixel position, for every node of the angle grid. */
void series_interpolate(const struct stack *stack, double column, double row,
                        const struct differential_operator *op, float *series);

enum { TAPS = 4 };

/* The weights of the nodes from `first` on that give the first parallel view: its value, and its derivative
 * with respect to the angle in grid steps. Each further parallel view lies one node later. */
struct rebin_taps {
    int first;
    float value[TAPS], derivative[TAPS];
};

/* For `half` and `gamma_rad`, see angle_grid_position(). */
struct rebin_taps rebin_taps_at(const struct angle_grid *grid, int half, double gamma_rad);

/* Writes the value, or the angular derivative, for each of grid->parallel_views. */
void series_rebin(const struct angle_grid *grid, const float *series, const struct rebin_taps *taps,
                  bool is_derivative, float *parallel);

/* The relative inverse variance of the discontinuity at the wrap-around: about 1 for a gap of one angular
 * step, and 0 for a gap too wide to interpolate across. The fan angle is that of the ray at the start of the
 * arc. */
double wraparound_weight_at(const struct angle_grid *grid, double gamma_rad);

#endif
