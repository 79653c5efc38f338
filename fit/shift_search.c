/* Each round matches every view on its own for the jitter, which the volume hardly absorbs, and then fits the
 * slow modes on a smaller stack (fit/slow_shifts.h). */
#include "fit/shift_search.h"

#include "align/balls/elimination.h"
#include "fit/slow_shifts.h"

#include <stdlib.h>
#include <string.h>

enum {
    FINE_COLUMNS = 96,
    SLOW_COLUMNS = 48,
    SLOW_VIEWS = 120,
    LEAST_ROWS = 12, /* of the scan, for shifts down and for the tilt */
    MOST_ROUNDS = 12,
    MOST_LINEARISATIONS = 3,
    HISTORY = 5,
};

/* The least Hessian down, as a share of that across. */
static const double LEAST_HESSIAN_RATIO = 0.003;

/* What one step must show for a search to be made. Model errors alone give slow steps of a few hundredths of
 * a bin. These limits only save time: a search that should not have been made keeps nothing. */
static const double SUSPECT_PX = 0.15, SUSPECT_JITTER_SIGMAS = 2, SUSPECT_JITTER_FALL = 0.003,
                    SUSPECT_DRIFT_BINS = 0.03, SUSPECT_DRIFT_FALL = 0.075;

/* Of what shifts would add to the squared residual if the volume absorbed nothing, undoing them must remove
 * these shares. True jitter gives 0.4 or more; shifts that only stand in for the volume's errors give none.
 * Shifts beyond the reach of the gradients add less than is predicted, so halving the squared residual also
 * counts.
 */
static const double LEAST_JITTER_EFFECT = 0.25, LEAST_DRIFT_EFFECT = 0.03;

/* With "auto", jitter is corrected if it has this RMS, and this multiple of its uncertainty. Drift is easily
 * mimicked, so it must be larger, and must have added this share to the squared residual. */
static const double KEPT_JITTER_PX = 0.2, KEPT_JITTER_SIGMAS = 4.5, KEPT_DRIFT_PX = 0.3,
                    KEPT_DRIFT_RISE = 0.25;

/* Shifts whose RMS exceeds this share of the image, and so many pixels, fit better only because they move
 * detail out of the frame.
 */
static const double MOST_SHIFT_SHARE = 0.07, MOST_SHIFT_PX = 2;

/* Added to a view's Hessian, as a share of the mean view's. */
static const double DAMPING = 0.05;

/* Keeps accelerate() from going much over ten times as far as a round does. */
static const double MIXING_DAMPING = 0.003;

/* Jitter is fitted if its RMS is this multiple of its uncertainty. */
static const double LEAST_JITTER_SIGMAS = 1.3;

/* The modes' effects are computed again after the shifts have changed by this RMS, in the small stack's
 * pixels. The search ends with a change of under SETTLED_PX of the scan's. */
static const double MOST_LINEAR_CHANGE = 0.4, SETTLED_PX = 0.01;

/* Each view's own step, for the matcher's images, is split among the strips. `steps` gets STRIPS + 1 series:
 * first the steps; then by how much each strip's part of them departs from its share of the Hessian. The
 * departures' squares add up to the step's variance, as in the cluster-robust estimate of a regression. */
static void find_steps(const struct matcher *matcher, int side, double *steps)
{
    const size_t count = (size_t)matcher->stack.view_count;
    double least = 0;
    for (size_t i = 0; i < count * STRIPS; i++)
        least += DAMPING * matcher->matches[i / STRIPS].hessians[side][i % STRIPS] / (double)count;
    for (size_t image = 0; image < count; image++) {
        const double *gradients = matcher->matches[image].gradients[side],
                     *hessians = matcher->matches[image].hessians[side];
        double gradient = 0, hessian = 1e-30;
        for (int strip = 0; strip < STRIPS; strip++) {
            gradient += gradients[strip];
            hessian += hessians[strip];
        }
        steps[image] = gradient / (hessian + least);
        for (size_t strip = 0; strip < STRIPS; strip++) {
            const double share = hessians[strip] / hessian;
            steps[(strip + 1) * count + image] =
                (gradients[strip] - share * gradient) / (hessian + least) / sqrt(fmax(1 - share, 0.1));
        }
    }
}

static double sum_of_squares(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i] * values[i];
    return sum;
}

/* The sum over the images of the Hessian: what a shift of one pixel would add to the squared residual, if the
 * volume absorbed none of it. */
static double total_hessian(const struct matcher *matcher, int side)
{
    double sum = 0;
    for (int i = 0; i < matcher->stack.view_count * STRIPS; i++)
        sum += matcher->matches[i / STRIPS].hessians[side][i % STRIPS];
    return sum;
}

/* Shifts down are left alone if the rows are too few, or if the sample is alike at every height. */
static bool shows_side(const struct matcher *matcher, int side)
{
    const struct coarse_stack *source = matcher->source;
    return side == 0 || (source->rows * source->spec.bin[1] >= LEAST_ROWS &&
                         total_hessian(matcher, 1) > LEAST_HESSIAN_RATIO * total_hessian(matcher, 0));
}

/* RMS values over the views. */
struct estimate {
    double shift_px, uncertainty_px;
};

/* Takes the slow modes out of the series of find_steps(). */
static struct estimate keep_fast_part(const struct slow_shifts *slow, double *steps)
{
    const size_t count = (size_t)slow->view_count;
    const double freedom = slow->view_count - slow->mode_count;
    for (size_t i = 0; i <= STRIPS; i++)
        slow_shifts_remove(slow, steps + i * count);
    return (struct estimate){sqrt(sum_of_squares(steps, count) / freedom),
                             sqrt(sum_of_squares(steps + count, STRIPS * count) / freedom)};
}

/* The share of the squared residual that shifts would explain, without what their errors would. */
static double expected_fall(const struct matcher *matcher, int side, struct estimate estimate)
{
    return (pow(estimate.shift_px, 2) - pow(estimate.uncertainty_px, 2)) * total_hessian(matcher, side) /
           matcher->squares;
}

static bool suspect_side(const struct matcher *matcher, int side, bool *is_suspect, struct error *error)
{
    const int count = matcher->stack.view_count;
    struct slow_shifts slow = {0};
    double *steps = malloc((STRIPS + 1) * (size_t)count * sizeof *steps);
    const bool ok = (steps || OUT_OF_MEMORY(error, "the drift")) &&
                    slow_shifts_create(matcher->poses, count, side, false, &slow, error);
    if (ok) {
        find_steps(matcher, side, steps);
        double all_px2[2] = {0};
        for (size_t i = 0; i <= STRIPS; i++)
            all_px2[i > 0] += pow(shifts_rms(steps + i * (size_t)count, count), 2);
        const struct estimate jitter = keep_fast_part(&slow, steps);
        const double fast_share = 1 - (double)slow.mode_count / count;
        const struct estimate drift = {
            sqrt(fmax(all_px2[0] - fast_share * pow(jitter.shift_px, 2), 0)),
            sqrt(fmax(all_px2[1] - fast_share * pow(jitter.uncertainty_px, 2), 0))};
        *is_suspect |= (jitter.shift_px > fmax(SUSPECT_PX, SUSPECT_JITTER_SIGMAS * jitter.uncertainty_px) &&
                        expected_fall(matcher, side, jitter) > SUSPECT_JITTER_FALL) ||
                       (drift.shift_px > fmax(SUSPECT_PX, SUSPECT_DRIFT_BINS * matcher->bin[side]) &&
                        expected_fall(matcher, side, drift) > SUSPECT_DRIFT_FALL);
    }
    slow_shifts_free(&slow);
    free(steps);
    return ok;
}

bool shifts_suspect(const struct fit_context *context, const struct coarse_stack *stack,
                    const struct pose *poses, bool *is_suspect, struct error *error)
{
    struct matcher matcher;
    *is_suspect = false;
    bool ok = matcher_open(context, stack, poses, SLOW_VIEWS, SLOW_COLUMNS, &matcher, error) &&
              matcher_compare(&matcher, NULL, error);
    for (int side = 0; ok && side < 2 && shows_side(&matcher, side); side++)
        ok = suspect_side(&matcher, side, is_suspect, error);
    matcher_close(&matcher);
    return ok;
}

struct search {
    int count;
    struct matcher fine, small;
    struct motion motion;
    struct side_search {
        bool is_free;
        struct slow_shifts slow;
        struct estimate jitter;
        double jitter_px; /* the RMS of what is taken of it */
        bool has_drift;
    } sides[2];
    double *steps;
    double *history; /* of each remembered round: the shifts and the tilt that it gave, then their change */
    int remembered;
    double last_change_px;
    struct motion before, linearised; /* the last round, and when the modes' effects were computed */
};

static void copy_motion(const struct search *search, const struct motion *from, struct motion *to)
{
    memcpy(to->shifts_px[0], from->shifts_px[0], 2 * (size_t)search->count * sizeof(double));
    to->tilt_px = from->tilt_px;
}

/* The RMS distance of the present motion from another. */
static double change_px(const struct search *search, const struct motion *other)
{
    double squares = 0;
    for (int i = 0; i < 2 * search->count; i++)
        squares += pow(search->motion.shifts_px[0][i] - other->shifts_px[0][i], 2);
    return hypot(sqrt(squares / search->count), (search->motion.tilt_px - other->tilt_px) / 2);
}

/* Replaces the fast part of the shifts with a Wiener estimate: the share of it that is not noise. */
static void refit_jitter(struct search *search, int index)
{
    struct side_search *side = &search->sides[index];
    double *shifts_px = search->motion.shifts_px[index], *steps = search->steps;
    const double reach_px = 2 * search->small.bin[index]; /* of the gradients */
    find_steps(&search->fine, index, steps);
    for (int view = 0; view < search->count; view++)
        steps[view] = shifts_px[view] + fmin(fmax(steps[view], -reach_px), reach_px);
    side->jitter = keep_fast_part(&side->slow, steps);
    const double sigmas = side->jitter.shift_px / side->jitter.uncertainty_px;
    const double share = sigmas > LEAST_JITTER_SIGMAS ? 1 - 1 / (sigmas * sigmas) : 0;
    side->jitter_px = sqrt(share) * side->jitter.shift_px;
    double *fast_px = memcpy(steps + search->count, shifts_px, (size_t)search->count * sizeof *steps);
    slow_shifts_remove(&side->slow, fast_px);
    for (int view = 0; view < search->count; view++)
        shifts_px[view] += share * steps[view] - fast_px[view];
}

static bool refit_drift(struct search *search, bool linearises, struct error *error)
{
    if (linearises) {
        copy_motion(search, &search->motion, &search->linearised);
        matcher_set_frame(&search->small, &search->motion);
    }
    bool ok = matcher_compare(&search->small, &search->motion, error);
    for (struct side_search *side = search->sides; ok && side < search->sides + 2; side++)
        ok = !side->is_free || ((!linearises || slow_shifts_linearise(&side->slow, &search->small, error)) &&
                                slow_shifts_refit(&side->slow, &search->small, side->jitter_px,
                                                  &search->motion, &side->has_drift, error));
    return ok;
}

/* Anderson acceleration: continues from the mixture of the last rounds' results whose change, mixed alike, is
 * least. That hastens the patterns which the volume mostly absorbs, and damps those which overshoot. */
static void accelerate(struct search *search)
{
    const size_t count = 2 * (size_t)search->count + 1;
    double *shifts_px = search->motion.shifts_px[0];
    const double tilt_weight = sqrt(search->count) / 2;
    double *result = search->history + 2 * count * (size_t)(search->remembered++ % HISTORY),
           *change = result + count;
    for (size_t i = 0; i + 1 < count; i++) {
        result[i] = shifts_px[i];
        change[i] = shifts_px[i] - search->before.shifts_px[0][i];
    }
    result[count - 1] = search->motion.tilt_px;
    change[count - 1] = tilt_weight * (search->motion.tilt_px - search->before.tilt_px);

    const int rounds = int_min(search->remembered, HISTORY);
    double normal[(HISTORY + 1) * (HISTORY + 1)] = {0}, equation[HISTORY + 1], shares[HISTORY];
    for (size_t i = 0; i < count; i++) {
        for (int round = 0; round < rounds; round++)
            equation[round] = change[i] - search->history[(2 * (size_t)round + 1) * count + i];
        equation[rounds] = change[i];
        normal_add(rounds + 1, normal, equation, 1);
    }
    for (int round = 0; round < rounds; round++)
        normal[round * (rounds + 1) + round] += MIXING_DAMPING * sum_of_squares(change, count);
    if (!normal_solve(rounds + 1, normal, shares))
        return;
    for (int round = 0; round < rounds; round++)
        for (size_t i = 0; i < count; i++)
            *(i + 1 < count ? &shifts_px[i] : &search->motion.tilt_px) +=
                shares[round] * (search->history[2 * (size_t)round * count + i] - result[i]);
}

/* The modes' effects are costly, so they are not computed while jitter still blurs the volume. */
static bool converge(struct search *search, struct error *error)
{
    const double most_linear_px = MOST_LINEAR_CHANGE * search->small.bin[0];
    for (int round = 0, linearisations = 0;; round++) {
        copy_motion(search, &search->motion, &search->before);
        matcher_set_frame(&search->fine, &search->motion);
        if (!observer_may_continue(search->fine.context->observer, error) ||
            !matcher_compare(&search->fine, &search->motion, error))
            return false;
        for (int side = 0; side < 2; side++) {
            search->sides[side].is_free &= round > 0 || shows_side(&search->fine, side);
            if (search->sides[side].is_free)
                refit_jitter(search, side);
        }
        if (linearisations == 0 && round < MOST_ROUNDS / 3 &&
            change_px(search, &search->before) > most_linear_px)
            continue;
        const bool linearises =
            linearisations == 0 ||
            (linearisations < MOST_LINEARISATIONS && change_px(search, &search->linearised) > most_linear_px);
        linearisations += linearises;
        search->remembered = linearises ? 0 : search->remembered;
        if (!refit_drift(search, linearises, error))
            return false;
        search->last_change_px = change_px(search, &search->before);
        if (round + 1 == MOST_ROUNDS || search->last_change_px < SETTLED_PX)
            return true;
        accelerate(search);
    }
}

/* The squared residual with one side's shifts replaced by their mean. */
static bool squares_without(struct search *search, int side, double *squares, struct error *error)
{
    double *shifts_px = search->before.shifts_px[side], mean_px = 0;
    copy_motion(search, &search->motion, &search->before);
    for (int view = 0; view < search->count; view++)
        mean_px += shifts_px[view] / search->count;
    for (int view = 0; view < search->count; view++)
        shifts_px[view] = mean_px;
    const bool ok = matcher_compare(&search->fine, &search->before, error);
    *squares = search->fine.squares;
    return ok;
}

/* Tests each side by reconstructing without its shifts. A side that fails is no longer free, and if the other
 * is worth keeping, the search `must_repeat` without it. */
static bool verify(struct search *search, bool is_asked_for, bool *is_kept, bool *must_repeat,
                   struct error *error)
{
    *is_kept = *must_repeat = false;
    matcher_set_frame(&search->fine, &search->motion);
    if (!matcher_compare(&search->fine, &search->motion, error))
        return false;
    const double left = search->fine.squares,
                 hessians[2] = {total_hessian(&search->fine, 0), total_hessian(&search->fine, 1)};
    double rise = 0, most_px = 0;
    for (int index = 0; index < 2; index++) {
        struct side_search *side = &search->sides[index];
        const double rms_px = shifts_rms(search->motion.shifts_px[index], search->count);
        if (side->jitter_px == 0 && !side->has_drift)
            continue;
        double squares = 0;
        if (!squares_without(search, index, &squares, error))
            return false;
        const double least_px2 = LEAST_JITTER_EFFECT * pow(fmin(side->jitter_px, rms_px), 2) +
                                 LEAST_DRIFT_EFFECT * rms_px * rms_px;
        const struct coarse_stack *source = search->fine.source;
        if (!(squares - left > fmin(least_px2 * hessians[index], left)) ||
            rms_px >
                fmax(MOST_SHIFT_PX, MOST_SHIFT_SHARE * source->spec.size[index] * source->spec.bin[index])) {
            *side = (struct side_search){.slow = side->slow};
            *must_repeat = true;
            continue;
        }
        rise += (squares - left) / left;
        most_px = fmax(most_px, rms_px);
        *is_kept |= is_asked_for ||
                    side->jitter_px > fmax(KEPT_JITTER_PX, KEPT_JITTER_SIGMAS * side->jitter.uncertainty_px);
    }
    *is_kept |= most_px > KEPT_DRIFT_PX && rise > KEPT_DRIFT_RISE;
    *must_repeat &= most_px > 0;
    return true;
}

/* How far the shifts may still be off. */
static double uncertainty_px(const struct search *search)
{
    double squares = pow(search->last_change_px, 2);
    for (const struct side_search *side = search->sides; side < search->sides + 2; side++)
        squares += side->jitter_px > 0 ? pow(side->jitter.uncertainty_px, 2) : 0;
    return sqrt(squares);
}

uint64_t shift_search_bytes(const struct coarse_spec *spec, int view_count)
{
    enum { FINE_STACKS = 3, SMALL_STACKS = 34 };
    const int rows = spec->size[1] + 4;
    return sizeof(float) *
           (FINE_STACKS * size_times3(int_min(spec->size[0], FINE_COLUMNS),
                                      int_min(rows, FINE_COLUMNS / 2 + 4), view_count) +
            SMALL_STACKS * size_times3(int_min(spec->size[0], SLOW_COLUMNS),
                                       int_min(rows, SLOW_COLUMNS / 2 + 4), int_min(view_count, SLOW_VIEWS)));
}

bool shift_search(const struct fit_context *context, const struct coarse_stack *stack,
                  const struct pose *poses, struct drift_request request, struct drift *drift,
                  struct error *error)
{
    const size_t count = (size_t)stack->view_count;
    double *memory = calloc((STRIPS + 7) * count + (2 * count + 1) * 2 * HISTORY, sizeof *memory);
    if (!memory)
        return OUT_OF_MEMORY(error, "the drift");
    struct search search = {stack->view_count,
                            .motion.shifts_px = {memory, memory + count},
                            .before.shifts_px = {memory + 2 * count, memory + 3 * count},
                            .linearised.shifts_px = {memory + 4 * count, memory + 5 * count},
                            .steps = memory + 6 * count,
                            .history = memory + (STRIPS + 7) * count};
    bool ok = matcher_open(context, stack, poses, stack->view_count, FINE_COLUMNS, &search.fine, error) &&
              matcher_open(context, stack, poses, SLOW_VIEWS, SLOW_COLUMNS, &search.small, error);
    for (int side = 0; ok && side < 2; side++) {
        search.sides[side].is_free = true;
        ok = slow_shifts_create(poses, search.count, side,
                                side == 0 && request.fits_tilt &&
                                    stack->rows * stack->spec.bin[1] >= LEAST_ROWS,
                                &search.sides[side].slow, error);
    }
    bool is_kept = false;
    for (bool repeats = true; ok && repeats;) {
        memset(memory, 0, 2 * count * sizeof *memory);
        search.motion.tilt_px = 0;
        ok = converge(&search, error) && verify(&search, request.is_asked_for, &is_kept, &repeats, error);
    }
    if (ok && is_kept) {
        *drift = (struct drift){{memory, memory + count},
                                to_degrees(2 * search.motion.tilt_px / (stack->columns * stack->spec.bin[0])),
                                uncertainty_px(&search)};
        memory = NULL;
    }
    for (int side = 0; side < 2; side++)
        slow_shifts_free(&search.sides[side].slow);
    matcher_close(&search.fine);
    matcher_close(&search.small);
    free(memory);
    return ok;
}
