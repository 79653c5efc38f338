#include "align/conjugate/rebin.h"

#include "kernels/cpu/instructions.h"

#include <string.h>

/* The cubic B-spline's weights, and those of its first and second derivatives, for the taps from `first`
 * on. */
struct spline {
    int first;
    double value[TAPS], slope[TAPS], curvature[TAPS];
};

static struct spline spline_at(double position)
{
    const double whole = floor(position), t = position - whole, u = 1 - t;
    return (struct spline){
        (int)whole - 1,
        {u * u * u / 6, 2.0 / 3 - t * t * (1 - t / 2), 2.0 / 3 - u * u * (1 - u / 2), t * t * t / 6},
        {-u * u / 2, t * (1.5 * t - 2), u * (2 - 1.5 * u), t * t / 2},
        {u, 3 * t - 2, 3 * u - 2, t}};
}

static void add_four(const float *const lines[TAPS], const float weights[TAPS], int count,
                     float *restrict sums)
{
    const float *restrict a = lines[0], *restrict b = lines[1], *restrict c = lines[2],
                          *restrict d = lines[3];
    const float wa = weights[0], wb = weights[1], wc = weights[2], wd = weights[3];
    for (int i = 0; i < count; i++)
        sums[i] += (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i]);
}

INLINE void evaluate_operator(const struct stack *stack, double column, double row,
                              const struct differential_operator *op, float *series)
{
    const struct spline across = spline_at(column), down = spline_at(row);
    const int count = stack->grid.count;
    float *middle = series + count + TAPS;
    memset(middle, 0, (size_t)count * sizeof *middle);
    for (int j = 0; j < TAPS; j++) {
        const float *lines[TAPS];
        float weights[TAPS];
        for (int i = 0; i < TAPS; i++) {
            lines[i] = stack_series(stack, int_clamp(across.first + i, 0, stack->columns - 1),
                                    int_clamp(down.first + j, 0, stack->rows - 1));
            weights[i] = (float)(across.value[i] * (op->value * down.value[j] + op->slope[1] * down.slope[j] +
                                                    op->curvature[1] * down.curvature[j]) +
                                 down.value[j] * (op->slope[0] * across.slope[i] +
                                                  op->curvature[0] * across.curvature[i]) +
                                 op->mixed * across.slope[i] * down.slope[j]);
        }
        add_four(lines, weights, count, middle);
    }
    /* A full turn is periodic. Repeating the series lets the rebinning read on without wrapping its index. */
    if (stack->grid.is_closed) {
        memcpy(middle + count, middle, (size_t)count * sizeof *middle);
        for (int i = 0; i < TAPS; i++)
            middle[2 * count + i] = middle[i % count];
    }
}

FOR_AVX2 static void evaluate_operator_avx2(const struct stack *stack, double column, double row,
                                            const struct differential_operator *op, float *series)
{
    evaluate_operator(stack, column, row, op, series);
}

void series_interpolate(const struct stack *stack, double column, double row,
                        const struct differential_operator *op, float *series)
{
    if (instructions_are_available(INSTRUCTIONS_AVX2))
        evaluate_operator_avx2(stack, column, row, op, series);
    else
        evaluate_operator(stack, column, row, op, series);
}

/* In angular steps. Rays at the same angle are moved this far apart to avoid dividing by zero. The stencil
 * then reduces to their difference. */
static const double MIN_SEPARATION = 1e-4;

/* Noise gains, the sum of a stencil's squared weights: that of four projections a side with a gap of one
 * step, and the largest that is still of use. */
static const double REFERENCE_NOISE_GAIN = 8.58, MAX_NOISE_GAIN = 150;

/* The wrap-around stencil. A polynomial in the angle plus a step is fitted through n projections from each
 * end of the arc. The step is their divided difference of order 2n - 1, scaled so that each end's weights sum
 * to 1. A feature that moves by d per projection, under a blur of width b, leaves an error of the order of d
 * (d / b)^(2n - 2). In a fan beam the two ends overlap on one side of the axis and leave a gap on the other;
 * the same formula serves both. */
struct stencil {
    int first[2];              /* the first node, at the start (0) and the end (1) of the arc */
    double positions[2][TAPS]; /* in angular steps from the middle of the wrap-around */
    double weights[2][TAPS];
};

static double position_of(const struct angle_grid *grid, int node, int half, double gamma_rad)
{
    const double theta_rad = grid->wraparound_angles_rad[node] - (half ? M_PI - gamma_rad : gamma_rad);
    return (theta_rad - (grid->arc_rad - M_PI) / 2) / grid->step_rad;
}

/* Chooses the nodes of one end that are nearest to the middle of the wrap-around. */
static void choose_nodes(const struct angle_grid *grid, int half, double gamma_rad, struct stencil *stencil)
{
    const int count = grid->wraparound_taps, end = (half + 1) * grid->count / 2;
    int first = half * grid->count / 2;
    while (first + count < end &&
           position_of(grid, first, half, gamma_rad) + position_of(grid, first + count, half, gamma_rad) < 0)
        first++;
    stencil->first[half] = first;
    for (int i = 0; i < count; i++)
        stencil->positions[half][i] = position_of(grid, first + i, half, gamma_rad);
}

static struct stencil stencil_at(const struct angle_grid *grid, double gamma_rad)
{
    const int count = grid->wraparound_taps;
    struct stencil stencil = {0};
    for (int half = 0; half < 2; half++)
        choose_nodes(grid, half, gamma_rad, &stencil);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count; j++)
            if (fabs(stencil.positions[0][i] - stencil.positions[1][j]) < MIN_SEPARATION)
                stencil.positions[0][i] = stencil.positions[1][j] + MIN_SEPARATION;
    for (int half = 0; half < 2; half++) {
        double total = 0;
        for (int i = 0; i < count; i++) {
            const double position = stencil.positions[half][i];
            double product = 1;
            for (int j = 0; j < count; j++)
                product *= (j == i ? 1 : position - stencil.positions[half][j]) *
                           (position - stencil.positions[!half][j]);
            stencil.weights[half][i] = 1 / product;
            total += 1 / product;
        }
        for (int i = 0; i < count; i++)
            stencil.weights[half][i] /= total;
    }
    return stencil;
}

static struct rebin_taps wraparound_taps_at(const struct angle_grid *grid, int half, double gamma_rad)
{
    const struct stencil stencil = stencil_at(grid, half ? -gamma_rad : gamma_rad);
    const double *positions = stencil.positions[half];
    struct rebin_taps taps = {.first = stencil.first[half]};
    for (int i = 0; i < grid->wraparound_taps; i++)
        taps.value[i] = (float)stencil.weights[half][i];
    /* The angular derivative is the finite difference of the two projections nearest to the wrap-around. */
    int before = 0;
    while (before + 2 < grid->wraparound_taps && positions[before] + positions[before + 2] < 0)
        before++;
    if (grid->wraparound_taps > 1) {
        taps.derivative[before + 1] = (float)(1 / (positions[before + 1] - positions[before]));
        taps.derivative[before] = -taps.derivative[before + 1];
    }
    return taps;
}

double wraparound_weight_at(const struct angle_grid *grid, double gamma_rad)
{
    const struct stencil stencil = stencil_at(grid, gamma_rad);
    double gain = 0;
    for (int half = 0; half < 2; half++)
        for (int i = 0; i < grid->wraparound_taps; i++)
            gain += stencil.weights[half][i] * stencil.weights[half][i];
    return gain < MAX_NOISE_GAIN ? REFERENCE_NOISE_GAIN / fmax(gain, REFERENCE_NOISE_GAIN / 2) : 0;
}

struct rebin_taps rebin_taps_at(const struct angle_grid *grid, int half, double gamma_rad)
{
    if (grid->wraparound_taps)
        return wraparound_taps_at(grid, half, gamma_rad);
    const struct spline spline = spline_at(angle_grid_position(grid, half, gamma_rad));
    /* Parallel views outside a short scan are never used, so clamping only has to keep the reads in
     * bounds. */
    struct rebin_taps taps = {.first = grid->is_closed
                                           ? (spline.first % grid->count + grid->count) % grid->count
                                           : int_clamp(spline.first, -grid->count - TAPS, grid->count)};
    for (int i = 0; i < TAPS; i++) {
        taps.value[i] = (float)spline.value[i];
        taps.derivative[i] = (float)spline.slope[i];
    }
    return taps;
}

void series_rebin(const struct angle_grid *grid, const float *series, const struct rebin_taps *taps,
                  bool is_derivative, float *parallel)
{
    const float *lines[TAPS];
    for (int i = 0; i < TAPS; i++)
        lines[i] = series + grid->count + TAPS + taps->first + i;
    memset(parallel, 0, (size_t)grid->parallel_views.count * sizeof *parallel);
    add_four(lines, is_derivative ? taps->derivative : taps->value, grid->parallel_views.count, parallel);
}
