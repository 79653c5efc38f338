/* Masks the features that are fixed to the detector. A collimator's or border's edge is a steep step in the
 * line integral that is the same in every projection, with high values from there out to the rim. The edge of
 * a centred cylinder is also stationary, but its low values are on the outside. */
#include "align/stack/stack.h"

#include <stdlib.h>

/* In stack pixels. The margins cover the tails of the Gaussian and of the interpolation. */
enum { WIDEST_EDGE = 14, MARGIN_COLUMNS = 2, MARGIN_ROWS = 1 };

/* Across an edge, the line integral drops by at least this much per pixel. At the steepest point the mean
 * drop is this many times its standard deviation over the projections. */
static const double MIN_DROP = 0.03, STATIONARY_SIGMAS = 3;

/* Behind a step this large in the line integral, too little of the sample shows to compare. */
static const double OPAQUE_STEP = 2;

/* The change per stack column at an opaque edge. After the blur, that is a step of about 4 or more. */
static const double OPAQUE_SLOPE = 1.2;

/* A profile along one row or column of the stack, from the rim inwards. `start` and `stride` are in pixels,
 * numbered row by row. */
struct profile {
    const struct align_request *request;
    const struct stack *stack;
    const double *means; /* each pixel's mean over the angles */
    int start, stride, count;
};

static int pixel_at(const struct profile *profile, int point)
{
    return profile->start + point * profile->stride;
}

static const float *series_of(const struct stack *stack, int pixel)
{
    return stack_series(stack, pixel % stack->columns, pixel / stack->columns);
}

static double mean_at(const struct profile *profile, int point)
{
    return profile->means[pixel_at(profile, point)];
}

static double drop_at(const struct profile *profile, int point)
{
    return mean_at(profile, point) - mean_at(profile, point + 1);
}

static bool is_stationary(const struct profile *profile, int point)
{
    const float *outer = series_of(profile->stack, pixel_at(profile, point)),
                *inner = series_of(profile->stack, pixel_at(profile, point + 1));
    const double drop = drop_at(profile, point);
    double squares = 0;
    for (int node = 0; node < profile->stack->grid.count; node++)
        squares += pow(outer[node] - inner[node] - drop, 2);
    return drop > STATIONARY_SIGMAS * sqrt(squares / profile->stack->grid.count);
}

/* The points on both sides of the steepest one that belong to the same step. */
static struct span edge_around(const struct profile *profile, int steepest)
{
    const double threshold = fmax(MIN_DROP, drop_at(profile, steepest) / 50);
    int first = steepest, last = steepest + 1;
    while (first > 0 && drop_at(profile, first - 1) > threshold)
        first--;
    while (last < profile->count - 1 && drop_at(profile, last) > threshold)
        last++;
    return span_between(first, last + 1);
}

/* The points to mask for a collimator edge in the outer half of the profile; empty if there is none. */
static struct span collimator_edge_on(const struct profile *profile)
{
    const struct span none = {0, 0};
    if (profile->count < 2)
        return none;
    /* A drop counts only if it ends below everything further out, which excludes a tube's inner wall. */
    int steepest = -1;
    double lowest = mean_at(profile, 0), steepest_drop = MIN_DROP;
    for (int point = 0; point < profile->count / 2; point++) {
        if (mean_at(profile, point + 1) < lowest && drop_at(profile, point) > steepest_drop) {
            steepest = point;
            steepest_drop = drop_at(profile, point);
        }
        lowest = fmin(lowest, mean_at(profile, point + 1));
    }
    if (steepest < 0 || !is_stationary(profile, steepest))
        return none;
    const struct span edge = edge_around(profile, steepest);
    const double top = mean_at(profile, edge.first), step = top - mean_at(profile, span_end(edge) - 1);
    for (int point = 0; point < edge.first; point++)
        if (fabs(mean_at(profile, point) - top) > step / 2)
            return none;
    if (edge.count > WIDEST_EDGE)
        return none;
    return step > OPAQUE_STEP ? span_between(0, span_end(edge)) : edge;
}

static bool is_defective(const struct profile *profile, int point)
{
    const struct stack_spec *spec = &profile->stack->spec;
    const int pixel = pixel_at(profile, point), columns = profile->stack->columns;
    const size_t column =
                     spec->across.pixels.first + pixel % columns * spec->across.bin + spec->across.bin / 2,
                 row = spec->down.pixels.first + pixel / columns * spec->down.bin + spec->down.bin / 2;
    return calibration_gain(profile->request->calibration,
                            row * profile->request->scan->transform.columns + column)
               .inverse_flat == 0;
}

/* The points to mask for a border so dark that the calibration has marked it defective. It has been filled
 * from its neighbours, so it shows no step, but holds no data either. A single dead line, along the profile
 * or across it, is not a border. */
static struct span defective_border_on(const struct profile *profile)
{
    int count = 0;
    while (count < profile->count / 2 && is_defective(profile, count))
        count++;
    return (struct span){0, count > 1 && count < profile->count / 2 ? count + 1 : 0};
}

static void mark(const struct profile *profile, struct span points)
{
    const int columns = profile->stack->columns;
    for (int point = points.first; point < span_end(points); point++)
        stack_mask_around(profile->stack, pixel_at(profile, point) % columns,
                          pixel_at(profile, point) / columns, MARGIN_COLUMNS, MARGIN_ROWS);
}

static void mark_from_both_ends(const struct profile *profile)
{
    const struct profile profiles[2] = {*profile,
                                        {profile->request, profile->stack, profile->means,
                                         pixel_at(profile, profile->count - 1), -profile->stride,
                                         profile->count}};
    for (int i = 0; i < COUNT_OF(profiles); i++) {
        mark(&profiles[i], collimator_edge_on(&profiles[i]));
        mark(&profiles[i], defective_border_on(&profiles[i]));
    }
}

bool stack_mask_borders(const struct align_request *request, struct stack *stack, struct error *error)
{
    const int columns = stack->columns, rows = stack->rows;
    double *means = calloc((size_t)columns * (size_t)rows, sizeof *means);
    stack->is_masked = calloc((size_t)columns * (size_t)rows, sizeof *stack->is_masked);
    const bool ok = (means && stack->is_masked) || OUT_OF_MEMORY(error, "the alignment");
    for (int pixel = 0; ok && pixel < columns * rows; pixel++)
        means[pixel] = series_sum(series_of(stack, pixel), stack->grid.count) / stack->grid.count;
    for (int row = 0; ok && row < rows; row++)
        mark_from_both_ends(&(struct profile){request, stack, means, row * columns, 1, columns});
    for (int column = 0; ok && column < columns; column++)
        mark_from_both_ends(&(struct profile){request, stack, means, column, columns, rows});
    free(means);
    return ok;
}

bool stack_mask_opaque_edges(struct stack *stack)
{
    const int count = stack->grid.count;
    bool has_any = false;
    for (int row = 0; row < stack->rows; row++) {
        double before = 0;
        for (int column = 0; column < stack->columns; column++) {
            const double mean = series_sum(stack_series(stack, column, row), count) / count;
            if (column > 0 && fabs(mean - before) > OPAQUE_SLOPE) {
                stack_mask_around(stack, column - 1, row, MARGIN_COLUMNS + 1, MARGIN_ROWS);
                stack_mask_around(stack, column, row, MARGIN_COLUMNS + 1, MARGIN_ROWS);
                has_any = true;
            }
            before = mean;
        }
    }
    return has_any;
}
