#include "fit/series.h"

#include "core/statistics.h"
#include "correct/image_pass.h"

#include <stdlib.h>

/* The order of taking is kept while most of its steps are under this, or under so many even steps of a turn.
 */
static const double WIDEST_STEP_DEG = 10, WIDEST_STEPS = 4;

static double angle_between(const struct pose *a, const struct pose *b)
{
    return fabs(remainder(pose_angle_rad(a) - pose_angle_rad(b), 2 * M_PI));
}

static bool angles_leap(const struct pose *poses, int count)
{
    const double widest_rad = fmax(to_radians(WIDEST_STEP_DEG), WIDEST_STEPS * 2 * M_PI / count);
    int leaps = 0;
    for (int view = 1; view < count; view++)
        leaps += angle_between(&poses[view - 1], &poses[view]) > widest_rad;
    return 2 * leaps > count;
}

/* From the lower quartile of the log ratio of neighbouring steps, which many bad views leave alone. That is
 * under 0.1 for noise or a turning sample, and about 0.35 for steps that are random shifts. */
static double irregularity_of(const struct view_series *series)
{
    enum { MOST_PROBES = 128 };
    double ratios[MOST_PROBES];
    const int probes = int_min(series->count - 2, MOST_PROBES);
    size_t count = 0;
    for (int i = 0; i < probes; i++) {
        const int place = 1 + part_of(series->count - 2, probes, i).first;
        const double before = series->steps[place - 1], after = series->steps[place];
        if (before > 0 && after > 0)
            ratios[count++] = fabs(log(before / after)) / 2;
    }
    return fmin(fmax(statistics_quantile(ratios, count, 0.25) - 0.1, 0) / 0.2, 1);
}

static void measure_steps(struct view_series *series)
{
    for (int place = 0; place + 1 < series->count; place++)
        series->steps[place] = fabsf(image_mean(series, series_image(series, place + 1)) -
                                     image_mean(series, series_image(series, place)));
    series->level_step =
        (float)statistics_quantile(series->steps, (size_t)int_max(series->count - 1, 0), 0.25);
    for (int place = 0; place + 1 < series->count; place++)
        series->steps[place] = series_distance(series, place, place + 1);
}

bool view_series_create(const struct fit_scan *checked, int part, int most_rows, struct view_series *series,
                        struct error *error)
{
    const struct coarse_stack *stack = &checked->stack;
    const int count = stack->view_count,
              bin[2] = {divide_up(stack->columns, SERIES_MOST_COLUMNS), divide_up(stack->rows, most_rows)};
    const bool is_sorted = checked->orbit.kind != ORBIT_HELIX && angles_leap(checked->poses, count);
    struct pose_angle *sorted = is_sorted ? poses_by_angle(checked->poses, count) : NULL;
    *series = (struct view_series){checked, .views = calloc((size_t)count, sizeof *series->views),
                                   .steps = calloc((size_t)count, sizeof *series->steps)};
    const bool ok =
        ((series->views && series->steps && (sorted || !is_sorted)) || OUT_OF_MEMORY(error, "the check")) &&
        coarse_reduce(stack, bin, count, NULL, &series->stack, error);
    for (int place = 0; ok && place < count; place++) {
        const int view = sorted ? sorted[place].view : place;
        if (!checked->orbit.part_count || checked->orbit.views[view].part == part)
            series->views[series->count++] = view;
    }
    series->columns.count = series->stack.columns;
    series->rows.count = series->stack.rows;
    free(sorted);
    if (!ok)
        return false;
    measure_steps(series);
    series->irregularity = irregularity_of(series);
    return true;
}

void view_series_free(struct view_series *series)
{
    coarse_free(&series->stack);
    free(series->views);
    free(series->steps);
}

bool view_series_drop_faults(struct view_series *series, const struct fit *fit)
{
    const int count = series->count;
    series->count = 0;
    for (int place = 0; place < count; place++)
        if (fit->faults[series->views[place]] == VIEW_GOOD)
            series->views[series->count++] = series->views[place];
    if (series->count < count)
        measure_steps(series);
    return series->count < count;
}

float image_mean(const struct view_series *series, const float *image)
{
    float sum = 0;
    for (size_t i = 0; i < coarse_pixels(&series->stack); i++)
        sum += image[i];
    return sum / (float)coarse_pixels(&series->stack);
}

struct small_image series_mean(const struct view_series *series, struct span places)
{
    /* Summing the differences from the first view keeps the mean of equal views exact. */
    const size_t count = coarse_pixels(&series->stack);
    const float *first = series_image(series, places.first);
    struct small_image mean = {0};
    for (int place = places.first + 1; place < span_end(places); place++) {
        const float *image = series_image(series, place);
        for (size_t i = 0; i < count; i++)
            mean.values[i] += image[i] - first[i];
    }
    for (size_t i = 0; i < count; i++)
        mean.values[i] = first[i] + mean.values[i] / (float)places.count;
    return mean;
}

double series_covariance(const struct view_series *series, const float *a, const float *b, const float *c,
                         const float *d)
{
    const double count = series->columns.count * series->rows.count;
    /* Each column has sums of its own, which vectorises without changing the order of any sum. */
    struct {
        double lefts[SERIES_MOST_COLUMNS], rights[SERIES_MOST_COLUMNS], products[SERIES_MOST_COLUMNS];
    } sums = {0};
    for (int row = series->rows.first; row < span_end(series->rows); row++) {
        const int first = row * series->stack.columns + series->columns.first;
        for (int i = 0; i < series->columns.count; i++) {
            const double left = a[first + i] - b[first + i], right = c[first + i] - d[first + i];
            sums.lefts[i] += left;
            sums.rights[i] += right;
            sums.products[i] += left * right;
        }
    }
    double lefts = 0, rights = 0, products = 0;
    for (int i = 0; i < series->columns.count; i++) {
        lefts += sums.lefts[i];
        rights += sums.rights[i];
        products += sums.products[i];
    }
    return (products - lefts * rights / count) / count;
}

float series_difference(const struct view_series *series, const float *a, const float *b, float offset)
{
    static const float ZEROS[SERIES_MOST_COLUMNS];
    const int columns = series->stack.columns, kept = columns - columns / 10;
    float sums[SERIES_MOST_COLUMNS] = {0}, sum = 0;
    for (int row = 0; row < series->stack.rows; row++) {
        const float *left = a + (ptrdiff_t)row * columns, *right = b ? b + (ptrdiff_t)row * columns : ZEROS;
        for (int column = 0; column < columns; column++)
            sums[column] += fabsf(left[column] - right[column] - offset);
    }
    for (int trimmed = kept; trimmed < columns; trimmed++) {
        int largest = 0;
        for (int column = 1; column < columns; column++)
            largest = sums[column] > sums[largest] ? column : largest;
        sums[largest] = 0;
    }
    for (int column = 0; column < columns; column++)
        sum += sums[column];
    return sum / (float)(kept * series->stack.rows);
}

/* What is left of the difference between two images when the second is shifted, and the means are matched.
 * Pixels that come from outside the image match. */
static float shifted_difference(const struct view_series *series, const float *a, const float *b, float right,
                                float down)
{
    const int columns = series->stack.columns, rows = series->stack.rows;
    struct small_image rest = {0};
    bool is_inside[COUNT_OF(rest.values)];
    float sum = 0;
    int count = 0;
    for (int i = 0; i < columns * rows; i++) {
        const int row = i / columns;
        const float x = (float)(i % columns) + right, y = (float)row + down;
        is_inside[i] = x >= 0 && x <= (float)(columns - 1) && y >= 0 && y <= (float)(rows - 1);
        if (!is_inside[i])
            continue;
        const float *upper = b + (ptrdiff_t)y * columns, *lower = b + (ptrdiff_t)ceilf(y) * columns;
        const int left = (int)x, next = (int)ceilf(x);
        const float across = x - (float)left, above = upper[left] + across * (upper[next] - upper[left]),
                    below = lower[left] + across * (lower[next] - lower[left]);
        rest.values[i] = a[i] - above - (y - floorf(y)) * (below - above);
        sum += rest.values[i];
        count++;
    }
    if (2 * count < columns * rows)
        return INFINITY;
    for (int i = 0; i < columns * rows; i++)
        rest.values[i] -= is_inside[i] ? sum / (float)count : 0;
    return series_difference(series, rest.values, NULL, 0) * (float)(columns * rows) / (float)count;
}

/* Smooths an image down its columns with the weights 1 2 1, so that it can be interpolated. */
static struct small_image smoothed_down(const struct view_series *series, const float *image)
{
    const int columns = series->stack.columns, count = columns * series->stack.rows;
    struct small_image smoothed = {0};
    for (int i = 0; i < count; i++)
        smoothed.values[i] = (image[i < columns ? i : i - columns] + 2 * image[i] +
                              image[i + columns < count ? i + columns : i]) /
                             4;
    return smoothed;
}

/* A grid over all shifts, then a finer one about its best. */
struct shift_fit series_fit_shift(const struct view_series *series, const float *a, const float *b,
                                  float most_shift)
{
    enum { STEPS = 4, SIDE = 2 * STEPS + 1 };
    const struct small_image from = smoothed_down(series, a), to = smoothed_down(series, b);
    const float aspect = (float)series->stack.spec.bin[0] / (float)series->stack.spec.bin[1];
    const float whole = shifted_difference(series, from.values, to.values, 0, 0);
    float least = whole, best[2] = {0}, unit = 2 * most_shift * (float)series->stack.columns / SIDE;
    for (int pass = 0; pass < 2; pass++) {
        const float middle[2] = {best[0], best[1]};
        for (int i = 0; i < SIDE * SIDE; i++) {
            const int steps[2] = {i % SIDE - STEPS, i / SIDE - STEPS};
            const float right = middle[0] + unit * (float)steps[0],
                        down = middle[1] + unit * aspect * (float)steps[1];
            const float rest = shifted_difference(series, from.values, to.values, right, down);
            if (rest < least)
                least = rest, best[0] = right, best[1] = down;
        }
        unit /= 2 * STEPS;
    }
    return (struct shift_fit){whole, least};
}

double series_separation_rad(const struct view_series *series, int a, int b)
{
    const struct pose *poses[2] = {&series->checked->poses[series->views[a]],
                                   &series->checked->poses[series->views[b]]};
    const struct projector from = pose_projector(poses[0]), to = pose_projector(poses[1]);
    const struct vector origin = {0, 0, series->checked->orbit.kind == ORBIT_CIRCLE ? 0 : poses[0]->source.z};
    const double shift_px =
        hypot(projector_map(&to, origin).column_px - projector_map(&from, origin).column_px,
              projector_map(&to, origin).row_px - projector_map(&from, origin).row_px);
    return angle_between(poses[0], poses[1]) + 2 * shift_px / series->checked->stack.columns;
}

double series_axis_share(const struct view_series *series, int place)
{
    const struct pose *pose = &series->checked->poses[series->views[place]];
    const struct projector projector = pose_projector(pose);
    return projector_map(&projector, orbit_axis_point(&series->checked->orbit, pose)).column_px /
           series->checked->stack.columns;
}
