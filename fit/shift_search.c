/* The volume absorbs a part of every shift, and of slow drift across the axis nearly all. Matching finds only
 * the rest, so the rounds are accelerated with Nesterov's momentum. But they add up the volume's own errors
 * as fast, and so each band stops where what is left of it is lost in its uncertainty. */
#include "fit/shift_search.h"

#include "fit/reproject.h"

#include <stdlib.h>
#include <string.h>

/* A direction is set free, and a band stays open, by shifts of so many times their uncertainty. */
static const double FREE_SIGMAS = 1.6, OPEN_SIGMAS = 2;

/* A band whose uncertainty is below this stays open too, since even the sum of its errors is small. */
static const double HARMLESS_PX = 0.04;

/* Nesterov's method diverges if the steps are a third too long, so they are kept a little short. */
static const double STEP_SHARE = 0.95;

/* A coarser copy is left once the RMS step is below this, in its own pixels. Small steps are for the finest
 * stack, whose errors are least. */
static const double LEAST_COARSE_STEP = 0.3;

enum {
    LEAST_COARSE_COLUMNS = 20,
    LEAST_COARSE_ROWS = 12,
    MOST_COARSE_ROUNDS = 6,
    MOST_CLOSED_ROUNDS = 2,
    ROUNDS_BEFORE_TILT = 2, /* large shifts would mislead it */
};

bool shift_search_start(const struct fit_context *context, const struct pose *poses, int count,
                        struct shift_search *search, struct error *error)
{
    *search = (struct shift_search){context,
                                    poses,
                                    count,
                                    calloc((size_t)count, sizeof *search->shifts_px),
                                    .steps_px = calloc((size_t)count, sizeof *search->steps_px),
                                    .last_px = calloc((size_t)count, sizeof *search->last_px),
                                    .parts_px = calloc((size_t)count, sizeof *search->parts_px)};
    return (search->shifts_px && search->steps_px && search->last_px && search->parts_px) ||
           OUT_OF_MEMORY(error, "the drift");
}

void shift_search_free(struct shift_search *search)
{
    free(search->shifts_px);
    free(search->steps_px);
    free(search->last_px);
    free(search->parts_px);
    match_free(&search->match);
}

/* Turns the detector in its plane about the axis point, as geometry.axis_tilt_deg does. */
static struct pose tilted(struct pose pose, double tilt_rad)
{
    double axis_px[2];
    pose_axis_point(&pose, axis_px);
    pose = pose_cropped(pose, axis_px, 1);
    const double aspect = vector_length(pose.row) / vector_length(pose.column);
    const struct vector column = pose.column;
    pose.column = vector_step(vector_scale(column, cos(tilt_rad)), -sin(tilt_rad) / aspect, pose.row);
    pose.row = vector_step(vector_scale(pose.row, cos(tilt_rad)), sin(tilt_rad) * aspect, column);
    return pose_cropped(pose, (double[2]){-axis_px[0], -axis_px[1]}, 1);
}

/* Reprojects the stack with the detectors tilted and moved, and matches it on the search's rows. */
static bool match_shifted(const struct shift_search *search, const struct coarse_stack *stack,
                          double (*shifts_px)[2], struct match *match, struct error *error)
{
    struct pose *poses = calloc((size_t)search->count, sizeof *poses);
    float *reprojected = malloc(coarse_pixels(stack) * (size_t)search->count * sizeof *reprojected);
    bool ok = (poses && reprojected) || OUT_OF_MEMORY(error, "the drift");
    for (int view = 0; ok && view < search->count; view++)
        poses[view] =
            coarse_pose(stack, pose_cropped(tilted(search->poses[view], search->tilt_rad),
                                            (double[2]){-shifts_px[view][0], -shifts_px[view][1]}, 1));
    ok = ok && reproject(search->context, stack, poses, NULL, reprojected, error) &&
         match_views(search->context, stack, reprojected, search->rows, &poses[0], match, error);
    free(poses);
    free(reprojected);
    return ok;
}

static double mean_of(double (*values)[2], int count, int side)
{
    double sum = 0;
    for (int view = 0; view < count; view++)
        sum += values[view][side];
    return sum / count;
}

/* Removes the shifts that would only move the volume: the mean of those down, and of those across, the terms
 * in the cosine and the sine of the angle. They are fitted together with a constant, which stays. */
static void keep_position(const struct pose *poses, int count, double (*shifts_px)[2])
{
    double means[2] = {0}, products[2][3] = {0};
    for (int view = 0; view < count; view++) {
        means[0] += cos(pose_angle_rad(&poses[view])) / count;
        means[1] += sin(pose_angle_rad(&poses[view])) / count;
    }
    for (int view = 0; view < count; view++) {
        const double angle_rad = pose_angle_rad(&poses[view]),
                     terms[3] = {cos(angle_rad) - means[0], sin(angle_rad) - means[1], shifts_px[view][0]};
        for (int i = 0; i < 6; i++)
            products[i / 3][i % 3] += terms[i / 3] * terms[i % 3];
    }
    const double *c = products[0], *s = products[1], determinant = c[0] * s[1] - c[1] * s[0];
    const double down_px = mean_of(shifts_px, count, 1);
    for (int view = 0; view < count; view++) {
        const double angle_rad = pose_angle_rad(&poses[view]);
        if (determinant > 0)
            shifts_px[view][0] -= ((c[2] * s[1] - c[1] * s[2]) * cos(angle_rad) +
                                   (c[0] * s[2] - c[2] * s[0]) * sin(angle_rad)) /
                                  determinant;
        shifts_px[view][1] -= down_px;
    }
}

/* Whether more rounds would still bring a band nearer to the truth. */
static bool is_open(const struct shift_search *search, int side, enum band band)
{
    const struct band_evidence evidence = search->evidence[side][band];
    return search->is_free[side] && (evidence.shift_px > OPEN_SIGMAS * evidence.uncertainty_px ||
                                     evidence.uncertainty_px < HARMLESS_PX);
}

/* The share of a band's shifts that is taken. A band that has closed gets Wiener's share a few more times.
 * The fast band never closes: the volume absorbs little of it, so errors do not add up there. */
static double take_share(struct shift_search *search, int side, enum band band)
{
    const struct band_evidence evidence = search->evidence[side][band];
    if (!search->is_free[side])
        return 0;
    if (band == BAND_FAST || is_open(search, side, band))
        return 1;
    return search->closed_rounds[side][band]++ < MOST_CLOSED_ROUNDS
               ? fmax(1 - pow(evidence.uncertainty_px / evidence.shift_px, 2), 0)
               : 0;
}

/* Gradients reach about one coarse pixel. */
static double limited(double step_px, int bin)
{
    return STEP_SHARE * fmin(fmax(step_px, -bin), bin);
}

/* Shifts along the axis move more of the outer rows to heights that only some views have seen. */
static struct span rows_to_match(const struct shift_search *search, const struct coarse_stack *stack)
{
    double most_px = 0;
    for (int view = 0; view < search->count; view++)
        most_px = fmax(most_px, fabs(search->shifts_px[view][1]));
    const int margin = int_clamp((int)(stack->rows / 16.0 + 1.5 * most_px / stack->spec.bin[1]),
                                 residual_rows(stack).first, stack->rows / 3);
    return span_between(margin, stack->rows - margin);
}

static bool find_steps(struct shift_search *search, const struct coarse_stack *stack, struct error *error)
{
    const int *bin = stack->spec.bin;
    search->rows = rows_to_match(search, stack);
    match_free(&search->match);
    if (!match_shifted(search, stack, search->shifts_px, &search->match, error))
        return false;
    for (int side = 0; side < 2; side++) {
        struct band_evidence *evidence = search->evidence[side];
        if (!shift_bands_split(&search->match, side, bin[side], evidence, search->parts_px, error))
            return false;
        double shares[BANDS];
        for (enum band band = 0; band < BANDS; band++)
            search->is_free[side] |= evidence[band].shift_px > FREE_SIGMAS * evidence[band].uncertainty_px;
        for (enum band band = 0; band < BANDS; band++)
            shares[band] = take_share(search, side, band);
        const double offset_px = side ? 0 : limited(search->match.offset_px * bin[0], bin[0]);
        for (int view = 0; view < search->count; view++) {
            double step_px = 0;
            for (enum band band = 0; band < BANDS; band++)
                step_px += shares[band] * search->parts_px[view][band];
            search->steps_px[view][side] = offset_px + limited(step_px, bin[side]);
        }
    }
    keep_position(search->poses, search->count, search->steps_px);
    return true;
}

/* In coarse pixels. */
static double rms_step(const struct shift_search *search, const struct coarse_stack *stack)
{
    double squares = 0;
    for (int i = 0; i < 2 * search->count; i++)
        squares += pow(search->steps_px[i / 2][i % 2] / stack->spec.bin[i % 2], 2);
    return sqrt(squares / search->count);
}

static void take_steps(struct shift_search *search, double momentum)
{
    for (int side = 0; side < 2; side++) {
        const double own_momentum = is_open(search, side, BAND_SLOW) ? momentum : 0;
        for (int view = 0; view < search->count; view++) {
            const double result_px = search->shifts_px[view][side] + search->steps_px[view][side];
            search->shifts_px[view][side] =
                result_px + own_momentum * (result_px - search->last_px[view][side]);
            search->last_px[view][side] = result_px;
        }
    }
}

bool shift_search_approach(struct shift_search *search, const struct coarse_stack *stack, struct error *error)
{
    bool ok = true;
    for (int reduction = 4; ok && reduction > 1; reduction /= 2) {
        if (stack->columns / reduction < LEAST_COARSE_COLUMNS)
            continue;
        const int bin[2] = {reduction, int_clamp(stack->rows / LEAST_COARSE_ROWS, 1, reduction)};
        struct coarse_stack reduced;
        ok = coarse_reduce(stack, bin, search->count, NULL, &reduced, error);
        for (int round = 0; ok && round < MOST_COARSE_ROUNDS; round++) {
            ok = find_steps(search, &reduced, error);
            if (!ok || rms_step(search, &reduced) < LEAST_COARSE_STEP)
                break;
            take_steps(search, 0);
        }
        coarse_free(&reduced);
    }
    return ok;
}

bool shift_search_refine(struct shift_search *search, const struct coarse_stack *stack, int rounds,
                         struct error *error)
{
    memset(search->closed_rounds, 0, sizeof search->closed_rounds);
    for (int round = 0; round < rounds; round++) {
        if (!find_steps(search, stack, error))
            return false;
        take_steps(search, round / (round + 3.0));
        search->tilt_rad += round < ROUNDS_BEFORE_TILT ? 0 : STEP_SHARE * search->match.tilt_rad;
    }
    return true;
}

bool shift_search_share_left(struct shift_search *search, const struct coarse_stack *stack, double *share,
                             struct error *error)
{
    const double still_px[2] = {mean_of(search->shifts_px, search->count, 0), 0};
    for (int view = 0; view < search->count; view++)
        memcpy(search->steps_px[view], still_px, sizeof still_px);
    struct match still = {0};
    const bool ok = match_shifted(search, stack, search->steps_px, &still, error);
    *share = still.squares > 0 ? search->match.squares / still.squares : 1;
    match_free(&still);
    return ok;
}

/* A straight line through the shifts around `view`, weighted with a Gaussian, and without that view itself if
 * `skips_own`. */
static double smoothed(double (*shifts_px)[2], int count, int side, int view, int sigma, bool skips_own)
{
    double sums[3] = {0}, moments[2] = {0};
    for (int other = int_max(view - 3 * sigma, 0); other <= int_min(view + 3 * sigma, count - 1); other++) {
        const double x = other - view, weight = skips_own && x == 0 ? 0 : exp(-0.5 * x * x / sigma / sigma);
        sums[0] += weight;
        sums[1] += weight * x;
        sums[2] += weight * x * x;
        moments[0] += weight * shifts_px[other][side];
        moments[1] += weight * shifts_px[other][side] * x;
    }
    return (moments[0] * sums[2] - moments[1] * sums[1]) / (sums[0] * sums[2] - sums[1] * sums[1]);
}

/* A Wiener filter. The shifts are split into a smooth curve, whose width is chosen by cross-validation, and a
 * rest. The rest is scaled by the share of its variance that is not the noise's; single large jumps stay. */
static void reduce_noise(double (*shifts_px)[2], int count, int side, double variance_px2, double (*spare)[2])
{
    int best_sigma = 1;
    double least = INFINITY, rest_px2 = 0;
    for (int sigma = 1; sigma <= count / 8; sigma *= 2) {
        double squares = 0;
        for (int view = 0; view < count; view++)
            squares += pow(shifts_px[view][side] - smoothed(shifts_px, count, side, view, sigma, true), 2);
        best_sigma = squares < least ? sigma : best_sigma;
        least = fmin(least, squares);
    }
    for (int view = 0; view < count; view++) {
        spare[view][side] = shifts_px[view][side] - smoothed(shifts_px, count, side, view, best_sigma, false);
        rest_px2 += pow(spare[view][side], 2) / count;
    }
    for (int view = 0; view < count; view++) {
        const double rest_px = spare[view][side], seen_px2 = fmax(rest_px2, rest_px * rest_px / 9);
        shifts_px[view][side] -= seen_px2 > variance_px2 ? rest_px * variance_px2 / seen_px2 : rest_px;
    }
}

void shift_search_finish(struct shift_search *search)
{
    for (int side = 0; side < 2; side++)
        if (search->is_free[side])
            reduce_noise(search->shifts_px, search->count, side,
                         pow(search->evidence[side][BAND_FAST].uncertainty_px, 2), search->steps_px);
    keep_position(search->poses, search->count, search->shifts_px);
}

double shift_search_rms(const struct shift_search *search, int side)
{
    const double mean_px = mean_of(search->shifts_px, search->count, side);
    double squares = 0;
    for (int view = 0; search->is_free[side] && view < search->count; view++)
        squares += pow(search->shifts_px[view][side] - mean_px, 2);
    return sqrt(squares / search->count);
}
