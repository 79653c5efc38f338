#include "fit/series.h"

#include <stdlib.h>

/* The order of taking is kept while most of its steps are under this, or under so many even steps of a turn.
 */
static const double WIDEST_STEP_DEG = 10, WIDEST_STEPS = 4;

double image_covariance(const struct coarse_stack *stack, const float *a, const float *b, const float *c,
                        const float *d)
{
    enum { LANES = 8 };
    const size_t count = coarse_pixels(stack), whole = count / LANES * LANES;
    const float b_factor = b ? 1 : 0, d_factor = d ? 1 : 0;
    b = b ? b : a;
    d = d ? d : c;
    /* Each lane adds its own pixels, which vectorises without changing the order of any sum. */
    double lefts[LANES] = {0}, rights[LANES] = {0}, products[LANES] = {0};
    for (size_t first = 0; first < whole; first += LANES)
        for (size_t lane = 0, i = first; lane < LANES; lane++, i++) {
            const double left = a[i] - b_factor * b[i], right = c[i] - d_factor * d[i];
            lefts[lane] += left;
            rights[lane] += right;
            products[lane] += left * right;
        }
    double left_sum = 0, right_sum = 0, product_sum = 0;
    for (size_t lane = 0, i = whole; lane < LANES; lane++, i++) {
        const double left = i < count ? a[i] - b_factor * b[i] : 0,
                     right = i < count ? c[i] - d_factor * d[i] : 0;
        left_sum += lefts[lane] + left;
        right_sum += rights[lane] + right;
        product_sum += products[lane] + left * right;
    }
    return (product_sum - left_sum * right_sum / (double)count) / (double)count;
}

float image_mean(const struct coarse_stack *stack, const float *image)
{
    double sum = 0;
    for (size_t i = 0; i < coarse_pixels(stack); i++)
        sum += image[i];
    return (float)(sum / (double)coarse_pixels(stack));
}

double image_broad_variance(const struct coarse_stack *stack, const float *a, const float *b)
{
    enum { WIRE_COLUMNS = 4 };
    const int trimmed = int_min(WIRE_COLUMNS, stack->columns / 8);
    const double mean = image_mean(stack, a) - (b ? image_mean(stack, b) : 0);
    struct sums {
        double values, squares;
    } all = {0}, largest[WIRE_COLUMNS + 1] = {0};
    for (int column = 0; column < stack->columns; column++) {
        struct sums own = {0};
        for (size_t i = (size_t)column; i < coarse_pixels(stack); i += (size_t)stack->columns) {
            const double value = a[i] - (b ? b[i] : 0) - mean;
            own = (struct sums){own.values + value, own.squares + value * value};
        }
        all = (struct sums){all.values + own.values, all.squares + own.squares};
        int place = trimmed;
        for (; place > 0 && largest[place - 1].squares < own.squares; place--)
            largest[place] = largest[place - 1];
        largest[place] = own;
    }
    for (int i = 0; i < trimmed; i++)
        all = (struct sums){all.values - largest[i].values, all.squares - largest[i].squares};
    const double count = (stack->columns - trimmed) * stack->rows;
    return fmax((all.squares - all.values * all.values / count) / count, 0);
}

bool series_is_broad(const struct view_series *series, int a, int b, double noise)
{
    const double broad =
        image_broad_variance(&series->checked->stack, series_measured(series, a), series_measured(series, b));
    return broad - noise > (series_distance(series, a, b) - noise) / 20;
}

static double angle_between(const struct pose *a, const struct pose *b)
{
    return fabs(remainder(pose_angle_rad(a) - pose_angle_rad(b), 2 * M_PI));
}

double series_angle_rad(const struct view_series *series, int a, int b)
{
    return angle_between(&series->checked->poses[series->views[a]],
                         &series->checked->poses[series->views[b]]);
}

static bool angles_leap(const struct pose *poses, int count)
{
    const double widest_rad = fmax(to_radians(WIDEST_STEP_DEG), WIDEST_STEPS * 2 * M_PI / count);
    int leaps = 0;
    for (int view = 1; view < count; view++)
        leaps += angle_between(&poses[view - 1], &poses[view]) > widest_rad;
    return 2 * leaps > count;
}

bool view_series_create(const struct fit_scan *checked, struct view_series *series, struct error *error)
{
    const int count = checked->stack.view_count;
    const bool is_sorted = angles_leap(checked->poses, count);
    struct pose_angle *sorted = is_sorted ? poses_by_angle(checked->poses, count) : NULL;
    *series = (struct view_series){checked, calloc((size_t)count, sizeof *series->views),
                                   .steps = calloc((size_t)count, sizeof *series->steps)};
    const bool ok =
        (series->views && series->steps && (sorted || !is_sorted)) || OUT_OF_MEMORY(error, "the check");
    for (int i = 0; ok && i < count; i++) {
        const int view = sorted ? sorted[i].view : i;
        if (!checked->is_left_out[view])
            series->views[series->count++] = view;
    }
    for (int place = 0; ok && place + 1 < series->count; place++)
        series->steps[place] = series_distance(series, place, place + 1);
    free(sorted);
    return ok;
}

void view_series_free(struct view_series *series)
{
    free(series->views);
    free(series->steps);
}
