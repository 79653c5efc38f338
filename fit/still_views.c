/* A round sample looks the same from all sides, a plate hardly changes while it faces the source, and details
 * may leave the field of view. Views that stay the same are therefore a fault only where the motion stops at
 * once, and the volume predicts that it goes on. */
#include "fit/still_views.h"

#include "core/statistics.h"
#include "correct/image_pass.h"
#include "fit/series.h"

#include <stdlib.h>

/* These are ratios of variances. Views are the same while their distance from the first stays within this
 * many mean steps, which are then only noise. */
static const double SAME_STEPS = 1.6;

/* Just before a stop, the views must change this many times more over an eighth of its length than they then
 * do over half of it. Where the motion slows down smoothly, as at a turning point, the ratio is about 4. */
static const double STOP_RATIO = 40;
static const double LONGEST_APPROACH_DEG = 10;
/* The change just before that is at most this many times as large. */
static const double MOST_SLOWING = 5;

/* The share by which the mean line integral may vary within a run. */
static const double THICKNESS_CHANGE = 0.02;

/* The predicted change must be this share of the change that is measured elsewhere over as many views. The
 * frozen views are in the volume, so it predicts only a part. Truncation adds changes of its own. */
static const double LEAST_SHARE = 0.01, LEAST_TRUNCATED_SHARE = 0.03;

/* The reprojections of a round sample vary by less than this share of the contrast, from the square voxels.
 */
static const double VOXEL_RIPPLE = 1e-4;

/* A stage that falls behind by less does little harm. */
static const double LEAST_LAG_DEG = 2;

/* In fewer views, the aliasing of a thin wall or wire can pass for a stop. */
enum { LEAST_STOP_VIEWS = 6, PROBES = 16 };

/* The binning's triangle correlates neighbours, and the noise is greatest in a part of the image. */
static double independent_pixels(const struct view_series *series)
{
    return (double)coarse_pixels(&series->checked->stack) / 3;
}

/* The longest run of the same views from `first` on, and the mean step within it. */
static struct span run_from(const struct view_series *series, int first, double *noise)
{
    const double rounding = 1e-12 * series_contrast(series, first);
    const double most = SAME_STEPS + 2 * sqrt(2 / independent_pixels(series));
    double sum = series->steps[first];
    int last = first + 1;
    for (; last + 1 < series->count; last++) {
        const double mean = sum / (last - first), next = series->steps[last];
        if (fmax(series_distance(series, first, last + 1), series->steps[first]) >
            most * fmin(mean, (sum + next) / (last + 1 - first)) + rounding)
            break;
        sum += next;
    }
    *noise = sum / (last - first);
    return span_between(first, last + 1);
}

/* The median distance between views outside a run that are as far apart as its ends, or as far as there is
 * room. The run's own ends count as outside. */
static double motion_beside(const struct view_series *series, struct span run)
{
    const struct span sides[2] = {{0, run.first + 1}, span_between(span_end(run), series->count)};
    const int lag =
        int_min(int_min(run.count - 1, series->count / 4), int_max(sides[0].count, sides[1].count) - 1);
    const int rooms[2] = {int_max(sides[0].count - lag, 0), int_max(sides[1].count - lag, 0)};
    double distances[PROBES];
    for (int i = 0; lag > 0 && i < PROBES; i++) {
        const int offset = (int)((int64_t)(rooms[0] + rooms[1]) * i / PROBES);
        const int place = offset < rooms[0] ? offset : sides[1].first + offset - rooms[0];
        distances[i] = series_distance(series, place, place + lag);
    }
    return lag > 0 ? statistics_quantile(distances, PROBES, 0.75) : 0;
}

static double predicted_change(const struct view_series *series, struct span run)
{
    double most = 0;
    for (int place = span_end(run) - 1; place > run.first; place -= divide_up(run.count, PROBES))
        most = fmax(most, image_variance(&series->checked->stack, series_predicted(series, run.first),
                                         series_predicted(series, place)));
    return most;
}

/* Whether the view after a run is where its angle says, so that the series leaps there. If it does not, the
 * stage went on from where it had stopped. */
static bool catches_up(const struct view_series *series, struct span run)
{
    const int step = span_end(run) - 1;
    return step + 2 >= series->count || series->steps[step] > 2 * series->steps[step + 1];
}

/* Whether the series clearly fails to leap after a run, although views that far apart differ by more than a
 * step. */
static bool falls_behind(const struct view_series *series, struct span run)
{
    return !catches_up(series, run) && motion_beside(series, run) > 4 * series->steps[span_end(run)];
}

/* Whether a run repeats one image to the bit, in a scan whose noise changes nearly every pixel otherwise. */
static bool is_copied(const struct view_series *series, struct span run, double noise)
{
    const int step = run.first > 0 ? run.first - 1 : span_end(run);
    if (step + 1 >= series->count || noise > 1e-6 * series->steps[step])
        return false;
    const size_t count = coarse_pixels(&series->checked->stack);
    size_t changed = 0;
    for (size_t i = 0; i < count; i++)
        changed += series_measured(series, step)[i] != series_measured(series, step + 1)[i];
    return changed > count - count / 10;
}

/* The motion that would make a run a stop: from how much the views change over half of it, beyond their
 * noise, and from the standard error of that. */
static double least_motion_before(const struct view_series *series, struct span run, double noise)
{
    const struct span inner = span_between(run.first + run.count / 8, span_end(run) - run.count / 8);
    const int lag = inner.count / 2, pairs = int_min(inner.count - lag, 4 * PROBES);
    if (lag < 2)
        return STOP_RATIO * noise;
    double sum = 0;
    for (int i = 0; i < pairs; i++) {
        const int place = inner.first + (inner.count - lag) * i / pairs;
        sum += series_distance(series, place, place + lag) - series->steps[place];
    }
    const double uncertainty = noise * sqrt(2 / (independent_pixels(series) * pairs));
    return STOP_RATIO * (fmax(sum / pairs - uncertainty, 0) + uncertainty / 2);
}

/* Whether most of the change from a run to the views beside it lies in the outer fifths of the images. That
 * is a detail which leaves the field of view. Each factor has views of its own, so noise adds nothing. */
static bool changes_at_edges(const struct view_series *series, struct span run, int outside, int way)
{
    const struct coarse_stack *stack = &series->checked->stack;
    const int middle = run.first + run.count / 2;
    const float *a = series_measured(series, outside), *b = series_measured(series, middle),
                *c = series_measured(series, outside + way), *d = series_measured(series, middle - 1);
    double sums[2] = {0};
    for (size_t i = 0; i < coarse_pixels(stack); i++)
        sums[is_edge_pixel(stack, i)] += (a[i] - b[i]) * (c[i] - d[i]);
    return sums[1] > 4 * sums[0];
}

/* Whether the view after a run, or the first one after the end of a full turn, is far from it. */
static bool leaps_after(const struct view_series *series, struct span run)
{
    const int last = span_end(run) - 1, next = span_end(run) % series->count;
    return next + 1 < series->count &&
           series_angle_rad(series, last, next) < 1.5 * series_angle_rad(series, last - 1, last) &&
           series_distance(series, last, next) > 9 * series->steps[next];
}

/* How much the views change over `lag` steps from `near` on, going `way`. It is the covariance of two
 * differences that share no view, so noise adds nothing to it. The outer one is longer, which is scaled away.
 */
static double motion_from(const struct view_series *series, int near, int way, int lag)
{
    return image_covariance(&series->checked->stack, series_measured(series, near + way),
                            series_measured(series, near + way * (lag + 1)), series_measured(series, near),
                            series_measured(series, near + way * (lag + 2))) *
           lag / (lag + 2);
}

/* Whether the views move right up to a run, or from its end on if it opens the scan, and neither slow down nor lose their contrast first, as those of a wide plate do. */
static bool stops_at_once(const struct view_series *series, struct span run, double noise)
{
    const int way = run.first >= 4 ? -1 : 1, near = way < 0 ? run.first : span_end(run);
    const int room = way < 0 ? near : series->count - 1 - near;
    /* After a jump, the run is a round sample that follows another. */
    if (room < 4 || series->steps[near - 1] > 9 * series->steps[near - 1 + way])
        return false;
    const double step_deg = to_degrees(series_angle_rad(series, near, near + way));
    const int lag =
        int_clamp((int)fmin(run.count / 8.0, LONGEST_APPROACH_DEG / fmax(step_deg, 1e-3)), 1, room - 2);
    /* Between views that are unrelated, the covariance is 0 and the step says more. */
    const double step = series->steps[way < 0 ? near - 1 : near];
    const double motion = fmax(motion_from(series, near, way, lag), step > STOP_RATIO * noise ? step : 0);
    return motion > fmax(least_motion_before(series, run, noise), noise / 4) &&
           (room < 2 * lag + 3 ||
            motion_from(series, near + way * (lag + 1), way, lag) < MOST_SLOWING * motion) &&
           3 * series_contrast(series, run.first + run.count / 2) >
               series_contrast(series, near + way * (lag + 2)) &&
           series_is_broad(series, near + way * (lag + 1), near, noise) &&
           (leaps_after(series, run) || !changes_at_edges(series, run, near + way * lag, way));
}

/* Whether the mean line integral rises towards an end of a run. A plate that fills the views changes little
 * else while it faces the source. Each third of the run is averaged, against flicker. */
static bool changes_thickness(const struct view_series *series, struct span run)
{
    double means[3] = {0};
    for (int third = 0; third < 3; third++) {
        const struct span part = part_of(run.count, 3, third);
        for (int i = part.first; i < span_end(part); i++)
            means[third] += image_mean(&series->checked->stack, series_measured(series, run.first + i)) /
                            (double)part.count;
    }
    const double low = fmin(fmin(means[0], means[1]), means[2]),
                 high = fmax(fmax(means[0], means[1]), means[2]);
    return high - low > THICKNESS_CHANGE * fabs(high);
}

static bool is_frozen(const struct view_series *series, struct span run, double noise)
{
    /* Two views on either side of a plane of symmetry are alike too, but no leap follows them. */
    if (series_angle_rad(series, run.first, run.first + 1) < 1e-6 ||
        (run.count == 2 && !catches_up(series, run)))
        return false;
    if (is_copied(series, run, noise))
        return true;
    if (run.count < LEAST_STOP_VIEWS || !stops_at_once(series, run, noise))
        return false;
    const struct coarse_stack *stack = &series->checked->stack;
    const double predicted = predicted_change(series, run), motion = motion_beside(series, run) - noise;
    const double arc_rad = series_angle_rad(series, run.first, run.first + 1) * (run.count - 1);
    const double ripple = VOXEL_RIPPLE * series_contrast(series, run.first) * fmin(4 * arc_rad, 1);
    const bool is_truncated = stack->is_truncated[0] || stack->is_truncated[1];
    return !(is_truncated && changes_thickness(series, run)) && motion > ripple &&
           predicted > fmax(ripple, (is_truncated ? LEAST_TRUNCATED_SHARE : LEAST_SHARE) * motion);
}

/* Returns whether nearly the whole scan is one run. */
static bool find_frozen_runs(const struct view_series *series, struct fit *fit)
{
    bool is_still = false;
    double worst_lag_rad = to_radians(LEAST_LAG_DEG);
    for (int first = 0; first + 1 < series->count;) {
        double noise = 0, lag_rad = 0;
        const struct span run = run_from(series, first, &noise);
        if (!is_frozen(series, run, noise)) {
            is_still |= run.count > 0.9 * series->count && noise < 0.5 * series_contrast(series, first);
            first += int_max(run.count / 4, 1);
            continue;
        }
        for (int place = first + 1; place < span_end(run); place++) {
            fit->faults[series->views[place]] = VIEW_FROZEN;
            lag_rad += series_angle_rad(series, place - 1, place);
        }
        if (lag_rad > worst_lag_rad && falls_behind(series, run)) {
            worst_lag_rad = lag_rad;
            fit->stall = span_between(series->views[first], series->views[span_end(run) - 1] + 1);
        }
        first = span_end(run);
    }
    return is_still;
}

/* How far a pixel's value lies outside the range of the four pixels about its mirror image in an axis; NaN if
 * that is off the image. The axis crosses the middle row at `column`, and leans by `tilt_rad`. */
static float asymmetry_at(const struct coarse_stack *stack, const float *image, int x, int y, double column,
                          double tilt_rad)
{
    const double aspect = (double)stack->spec.bin[1] / stack->spec.bin[0];
    const double distance = x - column - tilt_rad * aspect * (y - (stack->rows - 1) / 2.0);
    const int left = (int)floor(x - 2 * distance);
    const double row = fmax(0, fmin(y + 2 * distance * tilt_rad / aspect, stack->rows - 1));
    if (x < 1 || x > stack->columns - 2 || left < 1 || left > stack->columns - 3)
        return NAN;
    float low = INFINITY, high = -INFINITY;
    for (int i = 0; i < 4; i++) {
        const float other = image[(int)(i & 2 ? ceil(row) : floor(row)) * stack->columns + left + (i & 1)];
        low = other < low ? other : low;
        high = other > high ? other : high;
    }
    const float value = image[y * stack->columns + x];
    return value > high ? value - high : value < low ? low - value : 0;
}

/* The pixels that differ from their mirror images by over `limit`. The one above or below must differ a
 * little too, which rules out defective pixels. */
static int count_asymmetric(const struct coarse_stack *stack, const float *image, double column,
                            double tilt_rad, float limit)
{
    int count = 0;
    for (int y = 0; y < stack->rows; y++)
        for (int x = 0; x < stack->columns; x++)
            count +=
                asymmetry_at(stack, image, x, y, column, tilt_rad) > limit &&
                (stack->rows == 1 ||
                 (y > 0 && asymmetry_at(stack, image, x, y - 1, column, tilt_rad) > limit / 8) ||
                 (y + 1 < stack->rows && asymmetry_at(stack, image, x, y + 1, column, tilt_rad) > limit / 8));
    return count;
}

/* Whether the one image of a scan in which nothing moves could be that of a round sample: whether it is
 * mirror symmetric about some axis. The config's axis may be wrong, so all near it are tried. */
static bool is_symmetric(const struct coarse_stack *stack, double axis)
{
 const float *image = stack->values;
    float low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < coarse_pixels(stack); i++) {
        low = fminf(low, image[i]);
        high = fmaxf(high, image[i]);
    }
    /* Shading and the heel effect stay below the fixed part. */
    const float limit = fmaxf(0.05F * (high - low), 0.05F);
    const int most_count = int_max((int)coarse_pixels(stack) / 150, 3);
    for (int tilt = 0; tilt <= 12; tilt++)
        for (int shift = 0; shift <= 2 * stack->columns; shift++)
            if (count_asymmetric(stack, image, axis + (shift % 2 ? -0.25 : 0.25) * ((shift + 1) >> 1),
                                 to_radians((tilt % 2 ? -1.5 : 1.5) * ((tilt + 1) >> 1)),
                                 limit) <= most_count)
                return true;
    return false;
}

/* The check's own stack skips rows, in which the details may lie. So a few views are read whole, and averaged. */
static bool check_roundness(const struct view_series *series, struct fit *fit, struct error *error)
{
    enum { MOST_VIEWS = 32, MOST_ROWS = 32 };
    const struct fit_scan *checked = series->checked;
    struct scan scan = *checked->scan;
    scan.view_count = int_clamp(scan.view_count / 8, 1, MOST_VIEWS);
    struct coarse_spec spec = coarse_spec_of(&scan, int_max(checked->stack.columns, 32), (struct span){0, scan.transform.rows}, MOST_ROWS);
    spec.rows_read = spec.bin[1];
    struct coarse_stack stack;
    const bool ok = coarse_load(&checked->context, &scan, checked->calibration, spec, &stack, error);
    for (size_t i = 0; ok && i < coarse_pixels(&stack); i++) {
        float sum = 0;
        for (int image = 0; image < stack.view_count; image++)
            sum += coarse_image(&stack, image)[i];
        stack.values[i] = sum / (float)stack.view_count;
    }
    const struct projector projector = pose_projector(checked->poses);
    const double axis_px = projector_map(&projector, (struct vector){0, 0, checked->poses->source.z}).column_px * checked->stack.spec.bin[0];
    fit->never_turned = ok && !is_symmetric(&stack, axis_px / spec.bin[0] + (stack.columns - 1) / 2.0);
    coarse_free(&stack);
    return ok;
}

/* Whether the step from the last view to the first is no step at all. In a noisy scan of many views each step
 * is mostly noise, so the steps are also projected on the direction in which the views move there. */
static bool last_repeats_first(const struct view_series *series)
{
    const int last = series->count - 1, reach = int_clamp(series->count / 120, 3, 12);
    if (last < 2 * reach + 2)
        return false;
    const double closing = series_distance(series, last, 0),
                 step = fmin(series->steps[0], series->steps[last - 1]);
    const double ratios[2] = {series_distance(series, last - 1, 0) / series->steps[last - 1],
                              series_distance(series, last, 1) / series->steps[0]};
    if (closing < step / 2 && fabs(ratios[0] - 1) < 0.25 && fabs(ratios[1] - 1) < 0.25 &&
        series_distance(series, last - 1, 1) > step && step > 1e-8 * series_contrast(series, 0))
        return true;
    double sum = 0, squares = 0, closing_advance = 0, mean_step = 0;
    const int count = 2 * (reach - 1);
    for (int offset = 1 - reach; offset < reach; offset++) {
        const int to = (offset + series->count) % series->count, from = (to + last) % series->count;
        const double advance = image_covariance(&series->checked->stack, series_measured(series, to),
                                                series_measured(series, from), series_measured(series, reach),
                                                series_measured(series, last - reach));
        closing_advance = offset ? closing_advance : advance;
        sum += offset ? advance : 0;
        squares += offset ? advance * advance : 0;
        mean_step += offset ? series->steps[from] / count : 0;
    }
    const double mean = sum / count, scatter = sqrt(fmax(squares - sum * mean, 0) / (count - 1));
    const double noise =
        sqrt(closing * series_distance(series, reach, last - reach) / independent_pixels(series));
    return closing < mean_step && fabs(closing_advance) < 0.35 * mean &&
           mean - closing_advance > 4 * fmax(scatter, noise) && mean > 1e-8 * series_contrast(series, 0);
}

bool still_views_find(struct fit_scan *checked, struct fit *fit, struct error *error)
{
    enum { LEAST_VIEWS = 8 };
    if (!checked->reprojected)
        return true;
    struct view_series series;
    bool ok = view_series_create(checked, &series, error);
    if (ok && series.count >= LEAST_VIEWS) {
        const int last = series.count - 1;
        /* Defective columns that are left alone would pass for an uneven sample. */
        ok = !find_frozen_runs(&series, fit) || fit->fault_count || !checked->config->corrections.bad_pixels ||
             check_roundness(&series, fit, error);
        fit->repeats_first = series.views[0] == 0 && series.views[last] == fit->view_count - 1 &&
                             !fit->faults[fit->view_count - 1] && last_repeats_first(&series);
    }
    view_series_free(&series);
    return ok && fit_leave_out_faults(checked, fit, error);
}
