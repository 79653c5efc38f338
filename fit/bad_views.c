/* A large residual alone does not make a view bad: a plate seen edge-on, metal and the ends of a short scan
 * have one too. But those come on gradually, whereas a fault sets in between two views. So the series is cut
 * where it jumps, the pieces that do not continue the rest are left out of the volume, and a view is bad if
 * the volume then explains it far worse than it explains the views beside it. Black and blank views are taken
 * out first, by their levels, since they may be too many for the rest to set a scale. */
#include "fit/bad_views.h"

#include "core/statistics.h"
#include "fit/series.h"

#include <stdlib.h>
#include <string.h>

/* A view is black if its brightest part has this much more attenuation than air. */
static const float BLACK_ATTENUATION = 2;

/* A view is blank if it has under this share of the sample's mean attenuation, which must be at least so
 * much. */
static const float BLANK_SHARE = 0.1F, LEAST_SAMPLE_ATTENUATION = 0.003F;

/* The rest are ratios of RMS values. A jump is this many times the steps beside it, ... */
static const double JUMP_RATIO = 4;
/* ... and this share of the view's contrast. A break between two samples needs the second share. */
static const double LEAST_JUMP = 0.05, LEAST_BREAK = 0.1;
/* A bad view's residual is this many times its good neighbours'. */
static const double RESIDUAL_RATIO = 2.5;

/* A plate that turns edge-on makes no detour as wide as the first angle, nor jumps with steps under the
 * second. */
static const double WIDE_DETOUR_DEG = 15, SPARSE_STEP_DEG = 6;

enum { SIDE_STEPS = 5, MOST_PASSES = 4 };

static double square(double value)
{
    return value * value;
}

/* With so few views, a sample that is much longer than the field is wide changes them at once by itself. */
static bool is_sparse_and_truncated(const struct view_series *series, int step)
{
    const bool *is_truncated = series->checked->stack.is_truncated;
    return (is_truncated[0] || is_truncated[1]) &&
           series_angle_rad(series, step, step + 1) > to_radians(SPARSE_STEP_DEG);
}

/* Of a view's line integrals. */
struct levels {
    float least, mean; /* the first is the 5th percentile */
    float variance;    /* without any wires */
    float shared;      /* as much of that as a view nearby shares, which noise does not */
    float contrast;    /* the whole variance */
};

static struct levels levels_of(const struct view_series *series, int place, float *scratch)
{
    const struct coarse_stack *stack = &series->checked->stack;
    const size_t count = coarse_pixels(stack);
    const float *image = series_measured(series, place);
    struct levels levels = {statistics_select(memcpy(scratch, image, count * sizeof *image), count, 0.05),
                            image_mean(stack, image), (float)image_broad_variance(stack, image, NULL), 0,
                            (float)series_contrast(series, place)};
    for (int i = 2; i < 2 * SIDE_STEPS && levels.shared < 0.8F * levels.variance; i++) {
        const int other = place + (i % 2 ? -(i / 2) : i / 2);
        if (other >= 0 && other < series->count)
            levels.shared =
                fmaxf(levels.shared,
                      (float)image_covariance(stack, image, NULL, series_measured(series, other), NULL));
    }
    levels.shared = fminf(levels.shared, levels.variance);
    return levels;
}

/* What the views are like that are lit, if a quarter are, and show the sample, if a quarter of those do.
 * `scratch` has room for four values of each view. */
static struct levels usual_levels(const struct levels *levels, size_t count, float *scratch)
{
    for (size_t i = 0; i < count; i++)
        scratch[i] = levels[i].least;
    const float darkest_lit = statistics_select(scratch, count, 0.25) + BLACK_ATTENUATION;
    float *leasts = scratch, *means = leasts + count, *variances = means + count, *shares = variances + count;
    size_t lit = 0;
    for (size_t i = 0; i < count; i++) {
        leasts[lit] = levels[i].least;
        means[lit] = levels[i].mean;
        variances[lit] = levels[i].variance;
        shares[lit] = levels[i].shared;
        lit += levels[i].least <= darkest_lit;
    }
    return (struct levels){statistics_select(leasts, lit, 0.5), statistics_select(means, lit, 0.75),
                           statistics_select(variances, lit, 0.75),
                           .shared = statistics_select(shares, lit, 0.75)};
}

/* A flash of the source lowers the mean too, but leaves the sample's contrast. */
static enum view_fault fault_of_levels(struct levels levels, struct levels usual)
{
    if (levels.least > usual.least + fmaxf(BLACK_ATTENUATION, usual.mean - usual.least))
        return VIEW_BLACK;
    if (usual.mean > LEAST_SAMPLE_ATTENUATION && levels.mean < BLANK_SHARE * usual.mean &&
        levels.shared < BLANK_SHARE * usual.shared + (levels.variance - levels.shared) / 2)
        return VIEW_BLANK;
    const bool is_noise =
        levels.shared < fminf(levels.variance / 2, BLANK_SHARE * fmaxf(usual.shared, levels.variance));
    return usual.shared > 0.6F * usual.variance && (is_noise || levels.contrast < 1e-3F * usual.shared)
               ? VIEW_GARBLED
               : VIEW_GOOD;
}

/* Whether a run of black or blank views begins and ends at once: the good view on each side is nearer to the
 * usual level than to the run's. A long plate darkens the views gradually, and a small sample leaves so. */
static bool is_abrupt(const struct levels *levels, int count, struct span run, struct levels usual)
{
    const int ends[2][2] = {{run.first, run.first - 1}, {span_end(run) - 1, span_end(run)}};
    for (int side = 0; side < 2; side++) {
        if (ends[side][1] < 0 || ends[side][1] == count)
            continue;
        const struct levels inner = levels[ends[side][0]], outer = levels[ends[side][1]];
        const enum view_fault fault = fault_of_levels(inner, usual);
        if (fault == VIEW_BLACK   ? inner.least - outer.least < 0.7F * (inner.least - usual.least)
            : fault == VIEW_BLANK ? outer.mean - inner.mean < 0.4F * (usual.mean - inner.mean)
                                  : outer.shared < fmaxf(0.25F * usual.shared, 10 * inner.shared))
            return false;
    }
    return run.count < count;
}

/* Whether most of a view's attenuation lies in its outer fifths, so that the sample may be gone in the next.
 */
static bool is_at_edge(const struct view_series *series, int place)
{
    const struct coarse_stack *stack = &series->checked->stack;
    double sums[2] = {0};
    for (size_t i = 0; place >= 0 && place < series->count && i < coarse_pixels(stack); i++)
        sums[is_edge_pixel(stack, i)] += series_measured(series, place)[i];
    return sums[1] > sums[0];
}

/* A sample that leaves the field of view leaves the reprojections too. */
static bool is_predicted_blank(const struct view_series *series, struct span run, struct levels usual)
{
    const struct coarse_stack *stack = &series->checked->stack;
    double mean = 0;
    for (int place = run.first; place < span_end(run); place++)
        mean += image_mean(stack, series_predicted(series, place)) / (float)run.count;
    return mean < 2 * BLANK_SHARE * usual.mean;
}

static bool find_empty_views(const struct view_series *series, struct fit *fit, struct error *error)
{
    const struct coarse_stack *stack = &series->checked->stack;
    const int count = series->count;
    struct levels *levels = calloc((size_t)count, sizeof *levels);
    float *scratch = calloc(size_max(coarse_pixels(stack), 4 * (size_t)count), sizeof *scratch);
    const bool ok = (levels && scratch) || OUT_OF_MEMORY(error, "the check");
    for (int place = 0; ok && place < count; place++)
        levels[place] = levels_of(series, place, scratch);
    struct levels usual = ok ? usual_levels(levels, (size_t)count, scratch) : (struct levels){0};
    /* A mean that noise could give shows no sample, beside which a view could be blank. */
    if (usual.mean < 10 * sqrtf(usual.variance / (float)coarse_pixels(stack)))
        usual.mean = 0;
    for (int first = 0, end = 0; ok && first < count; first = ++end) {
        bool has_black = false;
        for (; end < count && fault_of_levels(levels[end], usual); end++)
            has_black |= fault_of_levels(levels[end], usual) == VIEW_BLACK;
        const struct span run = span_between(first, end);
        if (run.count == 0 || !is_abrupt(levels, count, run, usual) ||
            (!has_black && (stack->is_truncated[0] || stack->is_truncated[1]) &&
             (is_predicted_blank(series, run, usual) ||
              (to_degrees(series_angle_rad(series, 0, 1)) > 2 &&
               (is_at_edge(series, first - 1) || is_at_edge(series, end))))))
            continue;
        for (int place = first; place < end; place++)
            if (fault_of_levels(levels[place], usual) != VIEW_GARBLED ||
                !is_sparse_and_truncated(series, int_min(place, count - 2)))
                fit->faults[series->views[place]] = fault_of_levels(levels[place], usual);
    }
    free(levels);
    free(scratch);
    return ok;
}

/* The scale that the steps on one side of a step set for it: the nearest one, or the median of several if
 * that is more. A step over a wider angle may be larger in proportion. Infinite if that side has too few. */
static double side_scale(const struct view_series *series, int step, int way)
{
    double sizes[SIDE_STEPS];
    size_t count = 0;
    const double angle_rad = series_angle_rad(series, step, step + 1);
    for (int other = step + way; other >= 0 && other + 1 < series->count && count < SIDE_STEPS; other += way)
        sizes[count++] = series->steps[other] *
                         square(fmax(angle_rad / fmax(series_angle_rad(series, other, other + 1), 1e-9), 1));
    if (count < 3)
        return INFINITY;
    const double nearest = sizes[0];
    return fmax(nearest, statistics_quantile(sizes, count, 0.5));
}

/* Whether the steps grow steadily towards a step from one side, as they do when a long plate turns edge-on.
 */
static bool is_approached(const struct view_series *series, int step, int way, double usual)
{
    if (step + 3 * way < 0 || step + 3 * way + 1 >= series->count)
        return false;
    const double *steps = series->steps + step;
    return steps[way] < steps[0] / 2 && steps[way] > fmax(4 * usual, steps[0] / 1000) &&
           steps[way] > 1.5 * steps[2 * (ptrdiff_t)way] &&
           steps[2 * (ptrdiff_t)way] > 1.5 * steps[3 * (ptrdiff_t)way];
}

/* Whether a wide step could be that of a thin plate to or from edge-on: the two views are related, and one
 * has much more contrast. */
static bool turns_edge_on(const struct view_series *series, int step, const double *contrasts)
{
    const double low = fmin(contrasts[step], contrasts[step + 1]),
                 high = fmax(contrasts[step], contrasts[step + 1]);
    return series_angle_rad(series, step, step + 1) > to_radians(SPARSE_STEP_DEG / 2 + 0.1) &&
           high > 1.3 * low && low + high - series->steps[step] > 0.6 * sqrt(low * high);
}

/* The median step between views that show the sample, as opposed to air or noise: those that resemble each
 * other, with a covariance of at least a quarter of the usual one. Infinite if there are none. */
static double usual_step(const struct view_series *series, const double *contrasts, double *scratch)
{
    double least_covariance = 0;
    size_t count = 0;
    for (int pass = 0; pass < 2; pass++) {
        least_covariance = statistics_quantile(scratch, count, 0.75) / 4;
        count = 0;
        for (int step = 0; step + 1 < series->count; step++) {
            const double covariance = (contrasts[step] + contrasts[step + 1] - series->steps[step]) / 2;
            if (covariance > series->steps[step] / 2 && covariance >= least_covariance)
                scratch[count++] = pass ? series->steps[step] : covariance;
        }
    }
    if (count < 3)
        return INFINITY;
    /* Frozen views do not count, unless nearly all are alike, as those of a round sample without noise are.
     */
    statistics_sort(scratch, count);
    size_t first = 0;
    while (first < count && scratch[first] <= 0)
        first++;
    return first > count - count / 5 ? 0 : scratch[(first + count - 1) / 2];
}

/* What is left of the step from one view to the next, once a shift and a change of scale are fitted to it.
 * Those are drift and a change of the beam's hardness, which are no reasons to drop a view; nor is a step in
 * a few columns alone. */
static bool unexplained_step(const struct view_series *series, int step, double *variance,
                             struct error *error)
{
    enum { TERMS = 3 };
    const struct coarse_stack *stack = &series->checked->stack;
    const size_t count = coarse_pixels(stack);
    float *terms = malloc((TERMS + 1) * count * sizeof *terms);
    if (!terms)
        return OUT_OF_MEMORY(error, "the check");
    const float *a = series_measured(series, step), *b = series_measured(series, step + 1);
    for (size_t i = 0; i < count; i++) {
        const size_t columns = (size_t)stack->columns, column = i % columns;
        const size_t left = i - (column > 0), right = i + (column + 1 < columns);
        const size_t up = i < columns ? i : i - columns, down = i + columns < count ? i + columns : i;
        terms[i] = (a[right] + b[right] - a[left] - b[left]) / 4;
        terms[count + i] = (a[down] + b[down] - a[up] - b[up]) / 4;
        terms[2 * count + i] = (a[i] + b[i]) / 2;
        terms[TERMS * count + i] = b[i] - a[i];
    }
    /* The terms are nearly orthogonal, so they are fitted in turn: up to 1.5 coarse pixels, and 20%. */
    static const double limits[TERMS] = {1.5, 1.5, 0.2};
    float *rest = terms + TERMS * count;
    const bool is_broad = series_is_broad(series, step, step + 1, 0);
    for (int k = 0; k < TERMS; k++) {
        const float *term = terms + (size_t)k * count;
        const double norm = image_variance(stack, term, NULL);
        const double factor = norm > 0 ? image_covariance(stack, rest, NULL, term, NULL) / norm : 0;
        for (size_t i = 0; i < count; i++)
            rest[i] -= (float)fmax(-limits[k], fmin(factor, limits[k])) * term[i];
    }
    *variance = is_broad ? image_variance(stack, rest, NULL) : 0;

    free(terms);
    return true;
}

/* Gives each step's unexplained share of the contrast, if it is a jump, and 0 otherwise. `*jumps` is a new
 * array. A step that the reprojections take too is no jump: the poses explain it. */
static bool find_jumps(const struct view_series *series, double **jumps, struct error *error)
{
    const struct coarse_stack *stack = &series->checked->stack;
    *jumps = calloc(3 * (size_t)series->count + 1, sizeof **jumps);
    if (!*jumps)
        return OUT_OF_MEMORY(error, "the check");
    double *contrasts = *jumps + series->count, *scratch = contrasts + series->count;
    for (int place = 0; place < series->count; place++)
        contrasts[place] = series_contrast(series, place);
    const double usual = usual_step(series, contrasts, scratch);
    const double contrast = statistics_quantile(
        memcpy(scratch, contrasts, (size_t)series->count * sizeof *scratch), (size_t)series->count, 0.5);
    for (int step = 0; step + 1 < series->count; step++) {
        const double size = series->steps[step];
        if (!(size > square(JUMP_RATIO) * usual) || size < square(LEAST_JUMP) * contrast)
            continue;
        const double least =
            square(JUMP_RATIO) * fmax(usual, fmin(side_scale(series, step, -1), side_scale(series, step, 1)));
        const double predicted =
            image_covariance(stack, series_measured(series, step), series_measured(series, step + 1),
                             series_predicted(series, step), series_predicted(series, step + 1));
        double rest = 0;
        if (size <= least || is_sparse_and_truncated(series, step) ||
            turns_edge_on(series, step, contrasts) || predicted > 0.75 * size ||
            is_approached(series, step, -1, usual) || is_approached(series, step, 1, usual))
            continue;
        if (!unexplained_step(series, step, &rest, error))
            return false;
        (*jumps)[step] = rest > least / 4 && rest > size / 5 && rest > square(LEAST_JUMP) * contrast
                             ? sqrt(rest / fmax(contrast, 1e-30))
                             : 0;
    }
    return true;
}

/* The place at which the series takes up again from where it jumped off after `place`, or 0 if it does not
 * within a third of the scan. */
static int end_of_detour(const struct view_series *series, const double *jumps, int place)
{
    for (int step = place + 1; step + 1 < series->count && step - place <= series->count / 3; step++)
        if (jumps[step] > 0 &&
            series_distance(series, place, step + 1) < fmin(series->steps[place], series->steps[step]) / 4)
            return step + 1;
    return 0;
}

/* Whether a detour is one piece, and so wide that the volume cannot predict it from the other views. Its two
 * jumps must then do as evidence. */
static bool is_wide_detour(const struct view_series *series, const double *jumps, struct span detour)
{
    for (int step = detour.first; step + 1 < span_end(detour); step++)
        if (jumps[step] > 0)
            return false;
    return series_angle_rad(series, detour.first, span_end(detour) - 1) > to_radians(WIDE_DETOUR_DEG) &&
           fmin(jumps[detour.first - 1], jumps[span_end(detour) - 1]) > 2 * LEAST_BREAK;
}

/* Whether most views of a piece resemble the next one, as noise does not. */
static bool is_coherent(const struct view_series *series, struct span piece)
{
    int count = 0;
    for (int place = piece.first; place + 1 < span_end(piece); place++)
        count += series->steps[place] < series_contrast(series, place);
    return 2 * count >= piece.count - 1;
}

/* Leaves out the detours, and the pieces that are noise or too short to be a scan of their own. Returns
 * whether there are any. */
static bool leave_out_pieces(const struct view_series *series, const double *jumps, bool *is_left_out,
                             struct fit *fit)
{
    bool has_any = false;
    for (int first = 0, place = 0, kept_count = 1; place < series->count; place++, kept_count++) {
        const int next = jumps[place] > 0 ? end_of_detour(series, jumps, place) : 0;
        const bool is_bad = next && is_wide_detour(series, jumps, span_between(place + 1, next));
        for (; place + 1 < next; place++) {
            has_any = is_left_out[series->views[place + 1]] = true;
            fit->faults[series->views[place + 1]] = is_bad ? VIEW_GARBLED : VIEW_GOOD;
        }
        if (next || (jumps[place] == 0 && place + 1 < series->count))
            continue;
        const struct span piece = span_between(first, place + 1);
        if (piece.count < series->count &&
            (kept_count <= int_max(series->count / 10, 1) || !is_coherent(series, piece)))
            for (int other = first; other <= place; other++)
                has_any = is_left_out[series->views[other]] = true;
        first = place + 1;
        kept_count = 0;
    }
    return has_any;
}

static double residual_at(const struct view_series *series, int place)
{
    return image_variance(&series->checked->stack, series_measured(series, place),
                          series_predicted(series, place));
}

/* The median residual of the nearest views that are in the volume. */
static double residual_beside(const struct view_series *series, int place)
{
    double residuals[2 * SIDE_STEPS];
    size_t count = 0;
    for (int way = -1; way <= 1; way += 2)
        for (int other = place, taken = 0; other >= 0 && other < series->count && taken < SIDE_STEPS;
             other += way)
            if (!series->checked->is_left_out[series->views[other]]) {
                residuals[count++] = residual_at(series, other);
                taken++;
            }
    return statistics_quantile(residuals, count, 0.5);
}

/* Whether a view is unrelated to its reprojection, while those in the volume are well explained. */
static bool is_noise(const struct view_series *series, int place)
{
    const double covariance = image_covariance(&series->checked->stack, series_measured(series, place), NULL,
                                               series_predicted(series, place), NULL);
    const double predicted = image_variance(&series->checked->stack, series_predicted(series, place), NULL);
    return covariance < 0.25 * predicted && residual_beside(series, place) < 0.25 * predicted;
}

static bool find_garbled_views(struct fit_scan *checked, const struct view_series *series, struct fit *fit,
                               struct error *error)
{
    double *jumps = NULL;
    bool ok = find_jumps(series, &jumps, error);
    if (ok && leave_out_pieces(series, jumps, checked->is_left_out, fit)) {
        ok = fit_update(checked, fit, error);
        for (int place = 0; ok && checked->reprojected && place < series->count; place++)
            if (checked->is_left_out[series->views[place]] &&
                (is_noise(series, place) ||
                 residual_at(series, place) > square(RESIDUAL_RATIO) * residual_beside(series, place)))
                fit->faults[series->views[place]] = VIEW_GARBLED;
    }
    free(jumps);
    return ok;
}

bool bad_views_find(struct fit_scan *checked, struct fit *fit, struct error *error)
{
    bool ok = true;
    /* Bad views that lie close together hide each other's jumps, until some are gone. */
    for (int pass = 0; ok && checked->reprojected && pass < MOST_PASSES; pass++) {
        const int earlier_count = fit->fault_count;
        struct view_series series;
        ok = view_series_create(checked, &series, error) &&
             (pass == 0 ? find_empty_views(&series, fit, error)
                        : find_garbled_views(checked, &series, fit, error)) &&
             fit_leave_out_faults(checked, fit, error);
        view_series_free(&series);
        if (pass > 0 && fit->fault_count == earlier_count)
            break;
    }
    return ok;
}

bool bad_views_find_break(const struct fit_scan *checked, struct fit *fit, struct error *error)
{
    if (!checked->reprojected)
        return true;
    struct view_series series;
    double *jumps = NULL, largest = LEAST_BREAK;
    const bool ok = view_series_create(checked, &series, error) && find_jumps(&series, &jumps, error);
    for (int step = 0; ok && step + 1 < series.count; step++) {
        const int next = jumps[step] > 0 ? end_of_detour(&series, jumps, step) : 0;
        const bool is_inside = int_min(step + 1, series.count - step - 1) > series.count / 10;
        if (next) {
            step = next - 1;
        } else if (is_inside && jumps[step] > largest &&
                   series.steps[step] > square(JUMP_RATIO / 2) * fmax(side_scale(&series, step, -1),
                                                                      side_scale(&series, step, 1))) {
            largest = jumps[step];
            fit->break_view = series.views[step + 1];
        }
    }
    free(jumps);
    view_series_free(&series);
    return ok;
}
