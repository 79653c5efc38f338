/* A Bayesian linear regression of the residual on the modes' effects. Its errors are mostly the volume's and
 * no white noise, so their size is found by leaving out one strip of the images at a time (the jackknife).
 * The prior is a smooth random walk of the sample in space, about its mean position. That fills in the modes
 * which the data shows poorly or not at all. The walk's size is the one with the greatest marginal
 * likelihood. */
#include "fit/slow_shifts.h"

#include "align/balls/elimination.h"
#include "core/statistics.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_COSINES = 26,
    MOST_MODES = MOST_COSINES + 2,
    MOST_COLUMNS = MOST_MODES + 3, /* with the beam hardening, the tilt and the residual */
    WALK_COSINES = 24,
    WALK_SIZES = 10,
    MOST_CAUSES = 2 * WALK_COSINES + MOST_MODES + 2,
};

/* By side. The volume absorbs far less of a shift down. */
static const int COSINES_PER_TURN[2] = {15, 7};

/* The least size of the walk that is tried, in the matcher's pixels. Each next one is twice as large. */
static const double LEAST_WALK = 0.01;

/* Drift is fitted only if it makes the residual more likely by this log factor. */
static const double LEAST_EVIDENCE = 8;

/* Motion misleads the alignment: the centre of rotation and the tilt, by these multiples of its RMS. */
static const double OFFSET_PER_MOTION = 0.3, TILT_PER_MOTION = 1;

double shifts_rms(const double *shifts_px, int count)
{
    double sum = 0, squares = 0;
    for (int view = 0; view < count; view++) {
        sum += shifts_px[view];
        squares += shifts_px[view] * shifts_px[view];
    }
    return sqrt(fmax(squares - sum * sum / count, 0) / count);
}

static double *mode_of(const struct slow_shifts *slow, int mode)
{
    return slow->modes + (size_t)mode * (size_t)slow->view_count;
}

static double coefficient_of(const struct slow_shifts *slow, int mode, const double *values)
{
    double sum = 0;
    for (int view = 0; view < slow->view_count; view++)
        sum += mode_of(slow, mode)[view] * values[view];
    return sum / slow->view_count;
}

static void add_mode(const struct slow_shifts *slow, int mode, double coefficient, double *values)
{
    for (int view = 0; view < slow->view_count; view++)
        values[view] += coefficient * mode_of(slow, mode)[view];
}

void slow_shifts_remove(const struct slow_shifts *slow, double *values)
{
    for (int mode = 0; mode < slow->mode_count; mode++)
        add_mode(slow, mode, -coefficient_of(slow, mode, values), values);
}

/* The shift of a view if the sample moves along a direction (x or y for side 0, z for side 1) by a cosine of
 * so many half periods over the scan. A `direction` of -1 moves the image itself. */
static double cosine_shift(const struct slow_shifts *slow, int direction, int half_periods, int view)
{
    const double in_time = cos(M_PI * half_periods * (view + 0.5) / slow->view_count);
    return slow->side || direction < 0
               ? in_time
               : in_time * cos(pose_angle_rad(&slow->poses[view]) - direction * M_PI / 2);
}

/* By Gram-Schmidt. A shape that the modes nearly hold already is not added. */
static void append_mode(struct slow_shifts *slow, int direction, int half_periods)
{
    double *mode = mode_of(slow, slow->mode_count);
    for (int view = 0; view < slow->view_count; view++)
        mode[view] = cosine_shift(slow, direction, half_periods, view);
    slow_shifts_remove(slow, mode);
    const double rms = sqrt(coefficient_of(slow, slow->mode_count, mode));
    if (rms < 0.1)
        return;
    for (int view = 0; view < slow->view_count; view++)
        mode[view] /= rms;
    slow->mode_count++;
}

bool slow_shifts_create(const struct pose *poses, int view_count, int side, bool fits_tilt,
                        struct slow_shifts *slow, struct error *error)
{
    *slow = (struct slow_shifts){side, view_count, poses, fits_tilt,
                                 .modes = calloc(MOST_MODES * (size_t)view_count, sizeof *slow->modes)};
    if (!slow->modes)
        return OUT_OF_MEMORY(error, "the drift");
    double turns = 0;
    for (int view = 1; view < view_count; view++)
        turns += fabs(remainder(pose_angle_rad(&poses[view]) - pose_angle_rad(&poses[view - 1]), 2 * M_PI)) /
                 (2 * M_PI);
    const int cosines =
        (int)fmin(COSINES_PER_TURN[side] * fmax(turns, 1), int_min(MOST_COSINES, view_count / 3));
    for (int direction = 0; direction < 2 - side; direction++)
        append_mode(slow, direction, 0);
    slow->hidden_count = slow->mode_count;
    for (int half_periods = 0; half_periods < cosines; half_periods++)
        append_mode(slow, -1, half_periods);
    return true;
}

void slow_shifts_free(struct slow_shifts *slow)
{
    free(slow->modes);
    free(slow->jacobian);
}

/* The unknowns are the beam hardening, the tilt if it is fitted, and the modes that are not hidden. Hardening
 * is fitted only because it would be taken for drift. */
static int first_mode_term(const struct slow_shifts *slow)
{
    return 1 + slow->fits_tilt;
}

static int unknown_count(const struct slow_shifts *slow)
{
    return first_mode_term(slow) + slow->mode_count - slow->hidden_count;
}

static int mode_of_term(const struct slow_shifts *slow, int term)
{
    return term - first_mode_term(slow) + slow->hidden_count;
}

static size_t residual_size(const struct matcher *matcher)
{
    return matcher_frame_pixels(matcher) * (size_t)matcher->stack.view_count;
}

bool slow_shifts_linearise(struct slow_shifts *slow, const struct matcher *matcher, struct error *error)
{
    free(slow->jacobian);
    slow->jacobian = malloc((size_t)unknown_count(slow) * residual_size(matcher) * sizeof *slow->jacobian);
    bool ok = slow->jacobian || OUT_OF_MEMORY(error, "the drift");
    for (int term = 0; ok && term < unknown_count(slow); term++) {
        const bool is_mode = term >= first_mode_term(slow);
        ok = matcher_respond(matcher,
                             is_mode ? (enum image_change)slow->side
                             : term  ? CHANGE_TILT
                                     : CHANGE_HARDENING,
                             is_mode ? mode_of(slow, mode_of_term(slow, term)) : NULL,
                             slow->jacobian + residual_size(matcher) * (size_t)term, error);
    }
    return ok;
}

/* The normal equations of each strip, and then of all, as align/balls/elimination.h has them. */
struct regression {
    const struct slow_shifts *slow;
    const struct matcher *matcher;
    int size;
    double normals[STRIPS + 1][MOST_COLUMNS * MOST_COLUMNS];
    double variances[MOST_COLUMNS]; /* of each equation that elimination leaves in the last of them */

    /* The prior: what each of some independent causes of variance 1 adds to each mode, and last to the tilt.
     * The walk's come first, for a size of one pixel. */
    double causes[MOST_CAUSES][MOST_MODES + 1];
    int cause_count, walk_count;
    double posterior[(MOST_CAUSES + 1) * (MOST_CAUSES + 1)];
};

static bool sum_strip(void *context, int strip, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct regression *regression = context;
    const struct matcher *matcher = regression->matcher;
    const int last = regression->size - 1, side = regression->slow->side;
    const size_t columns = (size_t)matcher->frame[0].count, size = residual_size(matcher);
    struct span part[2] = {{0, matcher->frame[0].count}, {0, matcher->frame[1].count}};
    part[side] = matcher_strip(matcher, side, strip);
    double equation[MOST_COLUMNS];
    for (size_t first = 0; first < size; first += matcher_frame_pixels(matcher))
        for (int row = part[1].first; row < span_end(part[1]); row++)
            for (int column = part[0].first; column < span_end(part[0]); column++) {
                const size_t i = first + (size_t)row * columns + (size_t)column;
                for (int term = 0; term < last; term++)
                    equation[term] = regression->slow->jacobian[size * (size_t)term + i];
                equation[last] = matcher->residual[i];
                normal_add(last + 1, regression->normals[strip], equation, 1);
            }
    return true;
}

/* Solves without one strip, or with all if that is STRIPS. A little damping keeps the matrix definite. */
static bool solve_without(const struct regression *regression, int left_out, double *normal, double *steps)
{
    const int size = regression->size, first = first_mode_term(regression->slow);
    memset(normal, 0, (size_t)size * (size_t)size * sizeof *normal);
    double diagonal[MOST_COLUMNS] = {0}, mean = 0;
    for (int strip = 0; strip < STRIPS; strip++) {
        for (int i = 0; strip != left_out && i < size * size; i++)
            normal[i] += regression->normals[strip][i];
        for (int term = 0; term < size - 1; term++)
            diagonal[term] += regression->normals[strip][term * size + term];
    }
    for (int term = first; term < size - 1; term++)
        mean += diagonal[term] / (size - 1 - first);
    for (int term = 0; term < size - 1; term++)
        normal[term * size + term] += 1e-3 * diagonal[term] + 1e-4 * mean;
    return normal_solve(size, normal, steps);
}

/* Elimination leaves one equation for each unknown, and their errors are independent. Each one's variance is
 * the jackknife's. From so few strips that may be far too small, so it is averaged with the median one's. */
static bool find_variances(struct regression *regression)
{
    const int size = regression->size;
    double *all = regression->normals[STRIPS], steps[MOST_COLUMNS], scaled[MOST_COLUMNS];
    if (!solve_without(regression, STRIPS, all, steps))
        return false;
    for (int strip = 0; strip < STRIPS; strip++) {
        double other_steps[MOST_COLUMNS];
        if (!solve_without(regression, strip, regression->posterior, other_steps))
            return false;
        for (int term = 0; term < size - 1; term++) {
            double change = 0;
            for (int i = term; i < size - 1; i++)
                change += all[term * size + i] * (other_steps[i] - steps[i]);
            regression->variances[term] += change * change;
        }
    }
    for (int term = 0; term < size - 1; term++)
        scaled[term] = regression->variances[term] / all[term * size + term];
    const double median = statistics_quantile(scaled, (size_t)size - 1, 0.5);
    for (int term = 0; term < size - 1; term++)
        regression->variances[term] = (regression->variances[term] + median * all[term * size + term]) / 2;
    return median > 0;
}

static void add_cause(struct regression *regression, int direction, int half_periods, double size_px,
                      double *scratch)
{
    const struct slow_shifts *slow = regression->slow;
    for (int view = 0; view < slow->view_count; view++)
        scratch[view] = size_px * cosine_shift(slow, direction, half_periods, view);
    for (int mode = 0; mode < slow->mode_count; mode++)
        regression->causes[regression->cause_count][mode] = coefficient_of(slow, mode, scratch);
    regression->cause_count++;
}

/* The walk's cosines fall with the power 1.5 of their frequency: between a steady creep's 2 and a jump's 1.
 */
static void state_prior(struct regression *regression, double jitter_px, double motion_px, double *scratch)
{
    const struct slow_shifts *slow = regression->slow;
    for (int direction = 0; direction < 2 - slow->side; direction++)
        for (int half_periods = 1; half_periods <= WALK_COSINES; half_periods++)
            add_cause(regression, direction, half_periods, pow(half_periods, -1.5), scratch);
    regression->walk_count = regression->cause_count;
    if (slow->side == 0)
        add_cause(regression, -1, 0, OFFSET_PER_MOTION * motion_px, scratch);
    for (int mode = slow->hidden_count; mode < slow->mode_count; mode++)
        regression->causes[regression->cause_count++][mode] = jitter_px / sqrt(slow->view_count);
    regression->causes[regression->cause_count++][MOST_MODES] = slow->fits_tilt * TILT_PER_MOTION * motion_px;
}

/* Finds the most probable modes and tilt for a walk of one size, from the `present` ones. Returns the log of
 * the marginal likelihood, but for a constant. */
static double infer(struct regression *regression, double walk_px, const double present[MOST_MODES + 1],
                    double result[MOST_MODES + 1])
{
    const struct slow_shifts *slow = regression->slow;
    const int size = regression->size, count = regression->cause_count;
    double *normal = memset(regression->posterior, 0, sizeof regression->posterior), values[MOST_CAUSES + 1];
    for (int cause = 0; cause < count; cause++)
        normal[cause * (count + 1) + cause] = 1;
    for (int term = 1; term < size - 1; term++) {
        const double *equation = regression->normals[STRIPS] + (size_t)term * (size_t)size;
        memset(values, 0, sizeof values);
        values[count] = equation[size - 1];
        for (int i = term; i < size - 1; i++) {
            const int mode = i < first_mode_term(slow) ? MOST_MODES : mode_of_term(slow, i);
            values[count] += equation[i] * present[mode];
            for (int cause = 0; cause < count; cause++)
                values[cause] += equation[i] * regression->causes[cause][mode] *
                                 (cause < regression->walk_count ? walk_px : 1);
        }
        normal_add(count + 1, normal, values, 1 / regression->variances[term]);
    }
    memset(result, 0, (MOST_MODES + 1) * sizeof *result);
    if (!normal_solve(count + 1, normal, values))
        return -INFINITY;
    double likelihood = -normal[count * (count + 1) + count] / 2;
    for (int cause = 0; cause < count; cause++) {
        likelihood -= log(normal[cause * (count + 1) + cause]) / 2;
        for (int mode = 0; mode <= MOST_MODES; mode++)
            result[mode] += values[cause] * regression->causes[cause][mode] *
                            (cause < regression->walk_count ? walk_px : 1);
    }
    return likelihood;
}

static void take_step(struct regression *regression, struct motion *motion, bool *has_drift)
{
    const struct slow_shifts *slow = regression->slow;
    double *shifts_px = motion->shifts_px[slow->side], present[MOST_MODES + 1], best[MOST_MODES + 1];
    for (int mode = 0; mode < slow->mode_count; mode++)
        present[mode] = coefficient_of(slow, mode, shifts_px);
    present[MOST_MODES] = motion->tilt_px;
    const double without_drift = infer(regression, 0, present, best);
    double best_gain = LEAST_EVIDENCE;
    for (int i = 0; i < WALK_SIZES; i++) {
        double result[MOST_MODES + 1];
        const double gain =
            infer(regression, ldexp(LEAST_WALK * regression->matcher->bin[0], i), present, result) -
            without_drift;
        if (gain > best_gain) {
            best_gain = gain;
            *has_drift = true;
            memcpy(best, result, sizeof best);
        }
    }
    for (int mode = 0; mode < slow->mode_count; mode++)
        add_mode(slow, mode, best[mode] - present[mode], shifts_px);
    if (slow->fits_tilt)
        motion->tilt_px = best[MOST_MODES];
}

bool slow_shifts_refit(const struct slow_shifts *slow, const struct matcher *matcher, double jitter_px,
                       struct motion *motion, bool *has_drift, struct error *error)
{
    struct regression *regression = calloc(1, sizeof *regression);
    double *scratch = malloc((size_t)slow->view_count * sizeof *scratch);
    bool ok = (regression && scratch) || OUT_OF_MEMORY(error, "the drift");
    *has_drift = false;
    if (ok) {
        regression->slow = slow;
        regression->matcher = matcher;
        regression->size = unknown_count(slow) + 1;
        ok = pool_run(matcher->context->pool, sum_strip, regression, STRIPS, error);
    }
    if (ok && find_variances(regression)) {
        state_prior(regression, jitter_px,
                    hypot(shifts_rms(motion->shifts_px[0], slow->view_count),
                          shifts_rms(motion->shifts_px[1], slow->view_count)),
                    scratch);
        take_step(regression, motion, has_drift);
    }
    free(regression);
    free(scratch);
    return ok;
}
