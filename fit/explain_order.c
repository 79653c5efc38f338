/* Finds projections that are out of order.
 *
 * In the alphabetical order of their numbers (1, 10, 11, ..., 19, 2, 20), a series jumps twice in every ten,
 * and the jumps vanish in the numerical order. The two orders share most of their steps, so only the others
 * are compared. Each order is closed to a ring; then the same images take part on both sides, and one that is
 * merely bad favours neither.
 *
 * In any other disorder, the steps pass for noise. But unlike noise, it leaves each projection a close
 * neighbour somewhere else in the series. */
#include "core/statistics.h"
#include "correct/image_pass.h"
#include "fit/explain.h"
#include "fit/round_sample.h"
#include "fit/series.h"

#include <stdlib.h>

enum { LEAST_VIEWS = 20, LEAST_ROWS = 8, SAMPLED_STEPS = 48 };

static const double LEAST_SIGMAS = 5, MOST_STEP_DEG = 40;

/* A view is out of place if this share of all views is nearer to it than the next, and one by this ratio of
 * variances: in the sums of the rows, and in the single rows. */
static const double NEARER_SHARE = 0.15, CLOSER_RATIO = 2.5, CLOSER_ROWS_RATIO = 2;

/* A series is in disorder if this share of its views is out of place. */
static const double OUT_OF_PLACE_SHARE = 0.3;

/* Noise-free steps can scatter by less than any figure that means something. */
static const double LEAST_SCATTER = 0.02;

/* The sum of squares of the difference between two images' slopes along the rows. */
static double step_between(const struct coarse_stack *stack, int first, int second)
{
    const float *a = coarse_image(stack, first), *b = coarse_image(stack, second);
    double sum = 1e-30;
    for (int row = 0; row < stack->rows; row++, a += stack->columns, b += stack->columns)
        for (int i = 0; i + 3 < stack->columns; i += 2) {
            const double slope =
                (a[i + 3] + a[i + 2] - a[i + 1] - a[i]) - (b[i + 3] + b[i + 2] - b[i + 1] - b[i]);
            sum += slope * slope;
        }
    return sum;
}

/* The robust standard deviation of a step's logarithm, from the ratios of nearby steps. */
static double scatter_of(const struct coarse_stack *stack)
{
    float ratios[SAMPLED_STEPS];
    const int count = int_min(SAMPLED_STEPS, stack->view_count - 3);
    for (int i = 0; i < count; i++) {
        const int image = (int)((int64_t)i * (stack->view_count - 3) / count);
        ratios[i] =
            (float)log(step_between(stack, image, image + 1) / step_between(stack, image + 2, image + 3));
    }
    return fmax(statistics_scatter(ratios, (size_t)count) / M_SQRT2, LEAST_SCATTER);
}

/* The number that follows another alphabetically, among those up to `last`. */
static int alphabetical_next(int number, int last)
{
    if (number > 0 && number <= last / 10)
        return 10 * number;
    while (number % 10 == 9 || number >= last)
        number /= 10;
    return number + 1;
}

/* The logarithm of the ratio of the stated order's steps to the numerical order's, times the square root of
 * half their count. The lesser of the ratios of the sums and of the medians counts. `images` has room for an
 * index and `steps` for two values for each image. */
static double gain_of(const struct coarse_stack *stack, int first_number, int *images, double *steps)
{
    const int count = stack->view_count;
    double *stated = steps, *numerical = steps + count, sums[2] = {0};
    size_t counts[2] = {0};
    for (int image = 0, number = first_number; image < count; image++) {
        const int next =
            image + 1 < count ? alphabetical_next(number, first_number + count - 1) : first_number;
        images[number - first_number] = image;
        if (next != number + 1)
            sums[0] += stated[counts[0]++] = step_between(stack, image, (image + 1) % count);
        number = next;
    }
    for (int i = 0; i < count; i++)
        if (images[(i + 1) % count] != images[i] + 1)
            sums[1] += numerical[counts[1]++] = step_between(stack, images[i], images[(i + 1) % count]);
    const double medians =
        statistics_quantile(stated, counts[0], 0.5) / statistics_quantile(numerical, counts[1], 0.5);
    return log(fmin(sums[0] / sums[1], medians)) * sqrt((double)counts[0] / 2);
}

/* Whether a view lies far from the next, but close to another. The twins of a symmetric sample are followed
 * by twins again, and jitter is explained by a shift. */
static bool is_out_of_place(const struct view_series *series, int place)
{
    const double step = series_step(series, place);
    double least = INFINITY;
    int nearest = 1, nearer_count = 0;
    for (int other = 1; other + 1 < series->count; other++) {
        const double distance = other == place ? INFINITY : series_distance(series, place, other);
        nearest = distance < least ? other : nearest;
        least = fmin(least, distance);
        nearer_count += distance < step;
    }
    const double after = fmin(series_distance(series, place + 1, nearest + 1),
                              series_distance(series, place + 1, nearest - 1));
    if (nearer_count < NEARER_SHARE * series->count || fmin(step, after) <= CLOSER_RATIO * least)
        return false;
    /* A wire that is thinner than a pixel comes and goes at random, but only in a few columns. */
    const float *image = series_image(series, place);
    if (series_difference(series, image, series_image(series, place + 1), 0) <
        sqrt(CLOSER_RATIO) * series_difference(series, image, series_image(series, nearest), 0))
        return false;
    /* Among many views, one is close by chance, but not in each row. */
    const struct coarse_stack *stack = &series->checked->stack;
    const int *views = series->views;
    if (step_between(stack, views[place], views[place + 1]) <
        CLOSER_ROWS_RATIO * step_between(stack, views[place], views[nearest]))
        return false;
    const struct shift_fit fit =
        series_fit_shift(series, series_image(series, place), series_image(series, place + 1), MOST_SLIP);
    return fit.rest > 0.6F * fit.whole;
}

/* Whether neighbouring images differ about as much as distant ones. */
static bool has_no_continuity(const struct coarse_stack *stack)
{
    double sums[2] = {0};
    for (int i = 0; i < SAMPLED_STEPS; i++) {
        const int image = part_of(stack->view_count - 1, SAMPLED_STEPS, i).first;
        sums[0] += log(step_between(stack, image, image + 1));
        sums[1] += log(step_between(stack, image, (image + stack->view_count / 7) % stack->view_count));
    }
    return (sums[1] - sums[0]) / SAMPLED_STEPS < 1;
}

static bool explain_disorder(const struct fit_scan *checked, struct explanation *explanation,
                             struct error *error)
{
    if (checked->stack.view_count <= SAMPLED_STEPS || checked->stack.rows < LEAST_ROWS ||
        !has_no_continuity(&checked->stack))
        return true;
    struct view_series series;
    /* All rows are summed, since thin layers that jitter up and down are too aliased for a shift to explain.
     */
    const bool ok = view_series_create(checked, checked->orbit.part_count / 2, 1, &series, error);
    int count = 0;
    for (int i = 0; ok && i < SAMPLED_STEPS; i++)
        count += is_out_of_place(&series, part_of(series.count - 1, SAMPLED_STEPS, i).first);
    view_series_free(&series);
    bool only_drifts = false;
    if (count <= OUT_OF_PLACE_SHARE * SAMPLED_STEPS || !ok)
        return ok;
    if (!round_sample_only_drifts(checked, &only_drifts, error))
        return false;
    if (!only_drifts) {
        explanation_begin(explanation, FINDING_WRONG_ANGLES,
                          "projections that should be neighbours do not resemble each other, but each "
                          "resembles others, so they are not in the order of their angles");
        explanation->advice = "list projections.files and geometry.angles_deg in the same order";
    }
    return true;
}

/* Listed angles may follow any order of the files. Only angles that go round in small steps promise a series.
 */
static bool angles_are_in_order(const struct fit_scan *checked)
{
    double least_rad = 0, most_rad = 0;
    for (int view = 1; view < checked->stack.view_count; view++) {
        const double step_rad = remainder(
            pose_angle_rad(&checked->poses[view]) - pose_angle_rad(&checked->poses[view - 1]), 2 * M_PI);
        least_rad = fmin(least_rad, step_rad);
        most_rad = fmax(most_rad, step_rad);
    }
    return least_rad * most_rad == 0 && most_rad - least_rad < to_radians(MOST_STEP_DEG);
}

bool explain_order(const struct fit_scan *checked, struct explanation *explanation, struct error *error)
{
    const struct coarse_stack *stack = &checked->stack;
    *explanation = (struct explanation){0};
    if (stack->view_count < LEAST_VIEWS || stack->view_count != checked->scan->projections.count ||
        !angles_are_in_order(checked))
        return true;
    int *images = calloc((size_t)stack->view_count, sizeof *images);
    double *steps = calloc(2 * (size_t)stack->view_count, sizeof *steps);
    const bool ok = (images && steps) || OUT_OF_MEMORY(error, "the order of the projections");
    const double gain = ok ? fmax(gain_of(stack, 0, images, steps), gain_of(stack, 1, images, steps)) : 0;
    if (gain > 0 && gain > LEAST_SIGMAS * scatter_of(stack)) {
        explanation_begin(explanation, FINDING_WRONG_ANGLES,
                          "the projections are in the alphabetical order of their numbers (1, 10, 11, ..., "
                          "19, 2, 20), not in the order in which they were taken");
        explanation->advice = "give the original files with a pattern in projections.files, which sorts them "
                              "by number, or list geometry.angles_deg in the same order";
    }
    free(images);
    free(steps);
    return ok && (explanation_is_found(explanation) || explain_disorder(checked, explanation, error));
}
