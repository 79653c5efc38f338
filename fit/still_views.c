/* A round sample looks the same from all sides, a plate hardly changes while it faces the source, and details
 * may leave the field of view. Views that stay the same are therefore a fault only if no sample could give
 * them: if the motion runs right up to them, or if the views that measure the same rays from the other side
 * move. Motion is the variance of the difference between the means of two blocks of views, less what noise
 * adds to it. Longer blocks show slower motion under more noise, so each length is tried. */
#include "fit/still_views.h"

#include "core/statistics.h"
#include "correct/image_pass.h"

/* The motion up to a stop is this many times the most that the still views could hide. If it slows down
 * smoothly, as at a turning point, the ratio is 4 for a run of four views, and under 1 from six on. */
static const double STOP_RATIO = 6;

/* Likewise for the motion in the opposite views, which differs from the run's only by perspective. */
static const double OPPOSITE_RATIO = 12;

/* Motion counts this much less in views that are not comparable with the run's. */
static const double UNLIKE_FACTOR = 3000;

/* Motion under this share of an image's contrast does no harm, and may be a round sample's aliasing. */
static const double NEGLIGIBLE_SHARE = 1e-4;

/* In standard errors. */
static const double SIGNIFICANCE = 3;

/* A stage that falls behind by less does little harm. */
static const double LEAST_LAG_DEG = 2;

enum {
    LEAST_VIEWS = 8,
    LEAST_RUN = 3,
    LEAST_STOP = 5,
    APPROACH_BLOCKS = 3,
    MOST_RUNS = 16,
    MOST_LENGTHS = 24
};

/* The degrees of freedom of the noise in an image. The binning's triangle correlates neighbours, and jitter
 * has only two. */
static double independent_pixels(const struct view_series *series)
{
    return 1 / (2.0 / (series->columns.count * series->rows.count) +
                series->irregularity * series->irregularity / 2);
}

/* The variance of one view's noise, if the views of a run differ by nothing else. Views without any noise may
 * differ by their rounding, which is taken to be a small share of their mean. */
static double noise_in(const struct view_series *series, struct span run)
{
    double sum = 0;
    for (int step = run.first; step + 1 < span_end(run); step++)
        sum += series_step(series, step);
    return sum > 0 ? sum / (2 * (run.count - 1))
                   : pow(0.002 * image_mean(series, series_image(series, run.first)), 2) + 1e-12;
}

/* The variance of the mean image of some views. */
static double contrast_of(const struct view_series *series, struct span views)
{
    static const struct small_image ZEROS;
    return series_variance(series, series_mean(series, views).values, ZEROS.values);
}

struct motion {
    double value, error; /* the second is the standard error if nothing moves */
};

static struct motion motion_between(const struct view_series *series, struct span a, struct span b,
                                    double noise)
{
    const double expected = noise / a.count + noise / b.count;
    const double measured =
        series_variance(series, series_mean(series, a).values, series_mean(series, b).values);
    return (struct motion){measured - expected, expected * sqrt(2 / independent_pixels(series))};
}

static double upper_bound(struct motion motion)
{
    return fmax(motion.value, 0) + motion.error;
}

static struct span third_of(struct span run, int index)
{
    const struct span part = part_of(run.count, 3, index);
    return (struct span){run.first + part.first, part.count};
}

/* An upper bound on the motion in a run, from its thirds. Their ends are compared too, since the thirds of a
 * long run may each hold a whole period of the motion. */
static double motion_within(const struct view_series *series, struct span run, double noise)
{
    struct motion most = {-INFINITY, 0}, ninths = {0};
    for (int i = 0; i < 3; i++) {
        const struct span third = third_of(run, i);
        const struct motion motion = motion_between(series, third, third_of(run, (i + 1) % 3), noise);
        most = motion.value > most.value ? motion : most;
        if (run.count >= 9) {
            const struct motion inner = motion_between(series, third_of(third, 0), third_of(third, 2), noise);
            ninths = (struct motion){ninths.value + inner.value / 3, ninths.error + inner.error / 5};
        }
    }
    /* Motion that is certain counts for more, since a stage that stands makes none. */
    return upper_bound(most) +
           5 * fmax(fmax(most.value - SIGNIFICANCE * most.error, ninths.value - SIGNIFICANCE * ninths.error),
                    0);
}

/* The block of `length` views that lies `index` blocks outside a run: before it for a `way` of -1, after it
 * for 1. Index -1 is the run's own outermost block. Empty if the series ends sooner. */
static struct span block_beside(const struct view_series *series, struct span run, int way, int index,
                                int length)
{
    const int first = way < 0 ? run.first - (index + 1) * length : span_end(run) + index * length;
    return (struct span){first, first >= 0 && first + length <= series->count ? length : 0};
}

/* Moves an end of a run to the view at which the motion sets in. Each view near it is projected on the
 * direction in which the views outside differ, and the end goes where the cumulative sum of that, less a
 * tolerance for noise, is least. */
static struct span with_exact_end(const struct view_series *series, struct span run, int way, int length)
{
    const int inner = way < 0 ? run.first + length - 1 : span_end(run) - length;
    const int outer = int_clamp(inner + way * (3 * length - 1), 0, series->count - 1);
    const struct small_image still = series_mean(series, run),
                             moved = series_mean(series,
                                                 (struct span){way < 0 ? outer : outer - length + 1, length});
    const double square = series_variance(series, moved.values, still.values);
    const double tolerance =
        fmin(sqrt(square * noise_in(series, run) / independent_pixels(series)), 0.15 * square) +
        0.02 * square;
    double sum = 0, least = 0;
    int end = inner;
    for (int place = inner + way; place != outer + way; place += way) {
        sum +=
            series_covariance(series, series_image(series, place), still.values, moved.values, still.values) -
            tolerance;
        end = sum <= least ? place : end;
        least = fmin(sum, least);
    }
    return way < 0 ? span_between(end, span_end(run)) : span_between(run.first, end + 1);
}

static double block_step(const struct view_series *series, int block, int length)
{
    const struct span a = {block * length, length}, b = {span_end(a), length};
    return length == 1 ? series_step(series, block)
                       : upper_bound(motion_between(series, a, b, noise_in(series, span_hull(a, b))));
}

/* The three blocks in a row that move least, with those around them that move hardly more. */
static struct span stillest_run(const struct view_series *series, int length)
{
    const int count = series->count / length;
    double least = INFINITY, before = block_step(series, 0, length);
    int first = 0;
    for (int block = 1; block + 1 < count; block++) {
        const double step = block_step(series, block, length);
        first = before + step < least ? block - 1 : first;
        least = fmin(least, before + step);
        before = step;
    }
    const double noise = noise_in(series, (struct span){first * length, LEAST_RUN * length});
    const double limit = fmax(2 * least, length == 1 ? 4 * noise : 0);
    int end = first + LEAST_RUN;
    while (first > 0 && block_step(series, first - 1, length) <= limit)
        first--;
    while (end < count && block_step(series, end - 1, length) <= limit)
        end++;
    struct span run = span_between(first * length, end < count ? end * length : series->count);
    run = run.first > 0 ? with_exact_end(series, run, -1, length) : run;
    return end < count ? with_exact_end(series, run, 1, length) : run;
}

/* The series without its outer rows and columns, where details come and go. */
static struct view_series inner_part(const struct view_series *series)
{
    struct view_series inner = *series;
    inner.steps = NULL;
    inner.columns = span_widened(series->columns, -(series->columns.count / 10));
    inner.rows = span_widened(series->rows, -(series->rows.count / 6));
    return inner;
}

/* Whether two images differ, beyond that much noise, in more than the three columns that differ most. A dense
 * wire that is thinner than a pixel rests in one column for some views, and then hops. */
static bool differ_broadly(const struct view_series *series, const float *a, const float *b, double noise)
{
    const int columns = series->stack.columns;
    double squares[SERIES_MOST_COLUMNS] = {0}, sums[2] = {0};
    for (int i = 0; i < columns * series->stack.rows; i++)
        squares[i % columns] += (pow(a[i] - b[i], 2) - noise) / series->stack.rows;
    statistics_sort(squares, (size_t)columns);
    for (int column = 0; column < columns; column++)
        sums[column + 3 >= columns] += squares[column];
    return sums[0] > 0.02 * sums[1];
}

/* Whether other views hold about as much matter as a run's, and about as unevenly. Those of a plate that
 * turns edge-on do not, nor those of a sample that enters the field of view. */
static bool are_comparable(const struct view_series *series, struct span run, struct span other)
{
    const struct small_image a = series_mean(series, run), b = series_mean(series, other);
    const double mass = image_mean(series, a.values), noise = noise_in(series, run) / other.count;
    return differ_broadly(series, a.values, b.values, noise) &&
           fabs(image_mean(series, b.values) - mass) <=
               0.25 * fabs(mass) + 3 * sqrt(noise / independent_pixels(series)) &&
           contrast_of(series, other) <= 3 * (contrast_of(series, run) + noise);
}

/* The least motion between the blocks that lead up to one end of a run, for the length of block up to
 * `longest` that gives most, less what noise could add. */
static double motion_up_to(const struct view_series *series, struct span run, int way, int longest)
{
    const struct view_series inner = inner_part(series);
    const double noise = noise_in(&inner, run);
    double most = 0;
    for (int length = 1; length <= longest; length += divide_up(length, 2)) {
        double least = INFINITY;
        for (int i = 0; i < APPROACH_BLOCKS; i++) {
            const struct span block = block_beside(series, run, way, i, length);
            if (!block.count)
                return most;
            const struct motion motion =
                motion_between(&inner, block_beside(series, run, way, i - 1, length), block, noise);
            least = fmin(least, (motion.value - SIGNIFICANCE * motion.error) /
                                    (are_comparable(series, run, block) ? 1 : UNLIKE_FACTOR));
        }
        most = fmax(most, least);
    }
    return most;
}

/* The longest stretch of views that measure the rays of a run again, half a turn or a whole one away. */
static struct span views_opposite(const struct view_series *series, struct span run, double fan_rad)
{
    const struct pose *poses = series->checked->poses;
    double arc_rad = 0;
    for (int place = run.first; place + 1 < span_end(run); place++)
        arc_rad += remainder(pose_angle_rad(&poses[series->views[place + 1]]) -
                                 pose_angle_rad(&poses[series->views[place]]),
                             2 * M_PI);
    const double middle_rad = pose_angle_rad(&poses[series->views[run.first]]) + arc_rad / 2;
    struct span longest = {0};
    for (int first = 0, place = 0; place < series->count; place++) {
        const double apart_rad =
            fabs(remainder(pose_angle_rad(&poses[series->views[place]]) - middle_rad, M_PI));
        if (span_holds(run, place) || 2 * apart_rad > fabs(arc_rad) - fan_rad)
            first = place + 1;
        else if (place + 1 - first > longest.count)
            longest = span_between(first, place + 1);
    }
    return longest;
}

/* The motion in those views, in the columns whose mirror images about the axis lie on the detector. */
static double motion_opposite(const struct view_series *series, struct span run)
{
    const struct pose pose = series->checked->poses[series->views[run.first]];
    const double fan_rad = series->checked->stack.columns * vector_length(pose.column) /
                           vector_length(vector_minus(pose.middle, pose.source));
    const int shift = (int)lround(2 * series_axis_share(series, run.first) * series->stack.columns);
    struct view_series inner = inner_part(series);
    inner.columns =
        span_overlap(inner.columns, span_widened((struct span){shift, series->stack.columns}, -2));
    const struct span other = views_opposite(series, run, fan_rad);
    if (other.count < LEAST_RUN || inner.columns.count < 4)
        return 0;
    const double noise = fmax(noise_in(&inner, run), noise_in(&inner, other));
    const double negligible = NEGLIGIBLE_SHARE * contrast_of(series, other);
    double most = 0;
    for (int i = 0; i < 3; i++) {
        const struct motion motion =
            motion_between(&inner, third_of(other, i), third_of(other, (i + 1) % 3), noise);
        most = fmax(most, motion.value - SIGNIFICANCE * motion.error - negligible);
    }
    return most / (are_comparable(series, run, other) ? 1 : UNLIKE_FACTOR);
}

/* The share of the other views' difference from a run that no shift explains. It is nearly 0 for a round
 * sample that drifted, and then came to rest. */
static double share_beyond_drift(const struct view_series *series, struct span run)
{
    const struct small_image still = series_mean(series, run);
    const struct span sides[2] = {{0, run.first}, span_between(span_end(run), series->count)};
    const double noise = noise_in(series, run);
    double wholes = 0, rests = 0;
    for (int i = 0; i < 6; i++) {
        const struct span block = third_of(sides[i / 3], i % 3);
        if (block.count == 0)
            continue;
        const struct shift_fit fit =
            series_fit_shift(series, still.values, series_mean(series, block).values, MOST_SLIP);
        /* Smoothing leaves 3/8 of the noise's variance, and the squared mean of its size is 2 / pi of that.
         */
        const double from_noise = 0.25 * (noise / run.count + noise / block.count);
        wholes += fit.whole * fit.whole - from_noise;
        rests += fit.rest * fit.rest - from_noise;
    }
    return wholes > 0 ? rests / wholes : 1;
}

/* Whether most views outside a run differ from the next. A round sample without noise that moves by whole
 * pixels gives several runs instead. */
static bool moves_elsewhere(const struct view_series *series, struct span run)
{
    int count = 0;
    for (int step = 0; step + 1 < series->count; step++)
        count += !span_holds(run, step) && series_step(series, step) > 0;
    return 2 * count >= series->count - run.count;
}

/* The lesser motion at the ends of a run that have enough views beyond them. */
static double motion_beside(const struct view_series *series, struct span run, int longest)
{
    return fmin(run.first >= APPROACH_BLOCKS ? motion_up_to(series, run, -1, longest) : INFINITY,
                span_end(run) + APPROACH_BLOCKS <= series->count ? motion_up_to(series, run, 1, longest)
                                                                 : INFINITY);
}

static bool is_stop(const struct view_series *series, struct span run)
{
    if (run.count < LEAST_STOP || int_max(run.first, series->count - span_end(run)) < APPROACH_BLOCKS)
        return false;
    /* In a short run, what passes for noise may be the motion about a turning point. */
    const double noise = noise_in(series, run);
    const double within = motion_within(series, run, noise) + 200 * noise / pow(run.count, 3);
    const double beside = motion_beside(series, run, int_max(run.count / 6, 1)),
                 opposite = motion_opposite(series, run);
    const bool is_sudden = beside > STOP_RATIO * within;
    /* A round sample that creeps seems to rest while it moves along the beam, and moves in the opposite
     * views. A stage that stood within the scan would show a sudden start or stop. */
    const bool is_at_end = run.first == 0 || span_end(run) == series->count;
    if ((!is_sudden && !(is_at_end && opposite > OPPOSITE_RATIO * within)) || !moves_elsewhere(series, run))
        return false;
    /* Drift shows between long blocks, and more so in the opposite views, but hardly in single steps. */
    return motion_beside(series, run, 1) > STOP_RATIO * within ||
           share_beyond_drift(series, run) > (is_sudden ? 0.02 : 0.35);
}

/* The pixels of the check's stack in which a view differs from the next. */
static size_t changed_pixels(const struct view_series *series, int step)
{
    const struct coarse_stack *stack = &series->checked->stack;
    const float *a = coarse_image(stack, series->views[step]),
                *b = coarse_image(stack, series->views[step + 1]);
    size_t count = 0;
    for (size_t i = 0; i < coarse_pixels(stack); i++)
        count += a[i] != b[i];
    return count;
}

/* The usual step of a series in which noise changes nearly every pixel from view to view; otherwise 0. */
static double noisy_step(const struct view_series *series)
{
    enum { PROBES = 31 };
    const size_t pixels = coarse_pixels(&series->checked->stack);
    double steps[PROBES];
    for (int i = 0; i < PROBES; i++) {
        const int step = part_of(series->count - 1, PROBES, i).first;
        steps[i] = changed_pixels(series, step) > pixels - pixels / 10 ? series_step(series, step) : 0;
    }
    return statistics_quantile(steps, PROBES, 0.5);
}

/* Whether the stage went on from where it had stood, so that no leap follows a run. That is the likely cause
 * of a stop. Copies come from the detector, so there the lack of a leap must be evident. */
static bool falls_behind(const struct view_series *series, struct span run, bool is_copied)
{
    const int room = series->count - span_end(run), lag = int_min(run.count - 1, room - 1);
    if (lag < 2 ||
        series_separation_rad(series, run.first, run.first + 1) * (run.count - 1) < to_radians(LEAST_LAG_DEG))
        return false;
    const int length = is_copied ? 1 : int_max(lag / 6, 1);
    const struct span next = {span_end(run), length}, later = {span_end(run) + lag + 1 - length, length};
    const double noise = is_copied ? 0 : noise_in(series, run);
    const struct motion leap = motion_between(series, block_beside(series, run, 1, -1, length), next, noise),
                        step = motion_between(series, next, block_beside(series, run, 1, 1, length), noise),
                        ahead = motion_between(series, next, later, noise);
    return is_copied ? leap.value < 1.5 * step.value && ahead.value > 4 * leap.value
                     : leap.value < 5 * upper_bound(step);
}

static void mark_frozen(const struct view_series *series, struct span run, bool is_copied, struct fit *fit)
{
    for (int place = run.first + 1; place < span_end(run); place++)
        fit->faults[series->views[place]] = VIEW_FROZEN;
    if (run.count > fit->stall.count && falls_behind(series, run, is_copied))
        fit->stall = span_between(series->views[run.first], series->views[span_end(run) - 1] + 1);
}

/* Two equal views may be twins about a plane of symmetry, or share their angle, unless a leap follows. */
void still_views_find_copies(struct view_series *series, struct fit *fit)
{
    const double usual = series->count < LEAST_VIEWS ? 0 : noisy_step(series), rounding = 1e-6 * usual;
    for (int first = 0, last = 0; first < series->count; first = ++last) {
        while (last + 1 < series->count && series_step(series, last) < rounding)
            last++;
        /* Without noise, whole counts stop changing as the motion slows down, but then the steps fade first.
         */
        const double beside = fmax(first > 0 ? series_step(series, first - 1) : 0,
                                   last + 1 < series->count ? series_step(series, last) : 0);
        if (last > first && beside > 0.4 * usual && series_separation_rad(series, first, first + 1) > 1e-6 &&
            (last > first + 1 || last + 2 >= series->count ||
             series_step(series, last) > 2 * series_step(series, last + 1)))
            mark_frozen(series, span_between(first, last + 1), true, fit);
    }
    view_series_drop_faults(series, fit);
}

/* Task n tries blocks of 2^n views. */
struct stop_search {
    const struct view_series *series;
    struct span stops[MOST_LENGTHS];
};

static bool try_length(void *context, int task, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct stop_search *search = context;
    const struct span run = stillest_run(search->series, 1 << task);
    if (is_stop(search->series, run) &&
        series_separation_rad(search->series, run.first, run.first + 1) > 1e-6)
        search->stops[task] = run;
    return true;
}

/* The shortest blocks that show a stop give its ends most exactly. */
bool still_views_find_stops(struct view_series *series, struct fit *fit, struct error *error)
{
    for (int found = 0; found < MOST_RUNS && series->count >= LEAST_VIEWS; found++) {
        struct stop_search search = {.series = series};
        int count = 0, first = 0;
        while (count < MOST_LENGTHS && (LEAST_RUN + 1) << count <= series->count)
            count++;
        if (!pool_run(series->checked->context.pool, try_length, &search, count, error))
            return false;
        while (first < count && search.stops[first].count == 0)
            first++;
        if (first == count)
            break;
        mark_frozen(series, search.stops[first], false, fit);
        view_series_drop_faults(series, fit);
    }
    return true;
}

/* Views whose steps are uneven may be too far apart to resemble each other, which would pass for noise. */
bool still_views_fill_series(const struct view_series *series)
{
    const struct span most = span_between(series->count / 16, series->count);
    if (series->count < LEAST_RUN)
        return false;
    const double noise = noise_in(series, most), spread = sqrt(2 / independent_pixels(series));
    const double negligible = NEGLIGIBLE_SHARE * contrast_of(series, most);
    for (int step = most.first; step + 1 < series->count; step++)
        if (series_step(series, step) > 5 * noise + negligible)
            return false;
    /* Each third has count / 3 views, so the standard error of their motion is 6 noise spread / count. */
    return motion_within(series, most, noise) <= 5 * 6 * noise * spread / most.count + negligible;
}

/* How far a step advances in the direction in which the views move from `reach` before the end to as many
 * after the start. Step 0 leads from the last view to the first. */
static double advance_of(const struct view_series *series, int step, int reach)
{
    const int to = (step + series->count) % series->count, from = (to + series->count - 1) % series->count;
    return series_covariance(series, series_image(series, to), series_image(series, from),
                             series_image(series, reach), series_image(series, series->count - 1 - reach));
}

/* The closing step must be far smaller than those beside it. So is a step across a turning point of the
 * motion, but that still makes a third of the advance over three steps; and from a turning point, two steps
 * go 16 times as far as one in variance, but only 9 times from half a step beside it. In a noisy scan of many
 * views each step is mostly noise, so only the advances tell. */
bool still_views_close_turn(const struct view_series *series)
{
    const int last = series->count - 1;
    if (series->count < LEAST_VIEWS)
        return false;
    const double closing = series_distance(series, last, 0),
                 step = fmin(series_distance(series, 0, 1), series_distance(series, last - 1, last));
    /* Views that hardly change there cannot show a repeat. */
    if (step < NEGLIGIBLE_SHARE / 10 * contrast_of(series, (struct span){0, 1}))
        return false;
    const double across = series_distance(series, last - 1, 1);
    const double spread = sqrt(2 / independent_pixels(series));
    if (closing < fmax(exp(-4 * spread), 0.02) * step) {
        const double advance = fabs(advance_of(series, 0, 1)), odd = across - closing;
        const double error = sqrt(closing * across / independent_pixels(series));
        const double two_steps = fmin(series_distance(series, 0, 2), series_distance(series, last - 2, last));
        if ((odd > 0.01 * step && advance < 0.04 * odd + 2.5 * error && odd / 3 - advance > 4 * error) ||
            two_steps - closing > 12 * (step - closing) + 40 * spread * closing)
            return true;
    }
    for (int reach = 3; 12 * reach <= series->count && closing < 1.2 * step; reach *= 2) {
        double sum = 0, squares = 0;
        for (int other = 1 - reach; other < reach; other++) {
            const double advance = other ? advance_of(series, other, reach) : 0;
            sum += advance;
            squares += advance * advance;
        }
        const int count = 2 * (reach - 1);
        const double mean = sum / count, scatter = sqrt(fmax(squares - sum * mean, 0) / (count - 1));
        const double noise =
            sqrt(closing * series_distance(series, reach, last - reach) / independent_pixels(series));
        if (fabs(advance_of(series, 0, reach)) < 0.3 * mean &&
            mean > 6 * fmax(scatter * (1 + 2.0 / count), noise))
            return true;
    }
    return false;
}
