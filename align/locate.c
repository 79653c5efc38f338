/* The coarse pass searches heavily binned copies of the scan for candidate axes, fits each, and checks that
 * the best clearly beats all others. The fine pass refits the best in both directions of rotation, on a copy
 * with more resolution and more projections. Scores are those of match_score(), and correlations are between
 * conjugate rays. */
#include "align/locate.h"

#include "align/stack_specs.h"

enum {
    MAX_HALVINGS = 3,
    MIN_COLUMNS_TO_HALVE = 32,
    DIRECTIONS = 2,
    FIT_STEPS = 8,
    MAX_COARSE_FITS = MAX_COARSE_SPECS * DIRECTIONS * MAX_CANDIDATES
};

/* In stack columns: the step at which each pass's fit has converged, and the distance within which two fits
 * have found the same axis. */
static const double COARSE_TOLERANCE = 0.05, FINE_TOLERANCE = 0.015, SAME_AXIS_COLUMNS = 2;

static const double SAME_TILT_DEG = 1;

/* To be accepted, an axis needs this score, and this many times the score of any other axis. */
static const double MIN_SCORE = 6, MIN_SCORE_RATIO = 1.3;

/* Pure noise has not been seen to reach this score. */
static const double SIGNIFICANT_SCORE = 10;

/* With this score the detector's edges need no closer search: their narrow overlap cannot score as high. */
static const double DECISIVE_SCORE = 60;

/* Once an axis has a decisive score, candidates and fine fits below this fraction of the best are
 * abandoned. */
static const double ABANDON_FRACTION = 0.4;

/* Above this correlation there is too little noise for coarser binning to improve the fit. */
static const double CLEAN_CORRELATION = 0.97;

/* Limits on the unexplained fraction of the structure (see struct match_stats). For the moving part: in
 * general; if it shows no correlation; and if the images seem rotated by 90 degrees. For the static part,
 * when nothing moves: such a sample must be rotationally symmetric, or else the stage did not turn. */
static const double MAX_MISFIT = 0.2, MAX_UNMATCHED_MISFIT = 0.06, MAX_SIDEWAYS_MISFIT = 0.015,
                    MAX_STATIC_MISFIT = 0.002;

/* In binned pixels. A false axis closer than this to the detector's edge would need a very small periodic
 * sample. */
static const double NEAREST_FALSE_AXIS_PX = 10;

/* With this correlation, the static part confirms an axis. */
static const double CONFIRMING_CORRELATION = 0.7;

/* The z-score that decides the direction of rotation. A clean match leaves less room for artefacts that mimic
 * the other direction. The wrap-around fit has small blocks, which overstate the scatter. */
static const double MIN_DIRECTION_Z = 5, MIN_CLEAN_DIRECTION_Z = 4, MIN_WRAPAROUND_DIRECTION_Z = 2.5;

/* If there are too few conjugate pairs to decide the direction, their fit may be wrong by this many times its
 * stated uncertainty. */
static const double FEW_PAIRS_ERROR_FACTOR = 2.5;

/* In binned pixels: the typical bias that the edge of an opaque part causes in the offset. */
static const double OPAQUE_EDGE_ERROR_PX = 0.1;

/* If a subset of the projections reaches this z-score for the direction and this correlation, the rest are
 * not read. */
static const double SUFFICIENT_DIRECTION_Z = 20, SUFFICIENT_CORRELATION = 0.7;

struct locator {
    const struct align_request *request;
    const struct scanner *scanner;
    struct pool *pool;
    const struct observer *observer;
    bool is_wraparound; /* fit the half turn's wrap-around (see rebin.h), not conjugate pairs */
    /* If not NULL, the edges of opaque parts are masked, and this is set if there are any. */
    bool *has_opaque_edges;

    struct stack stack;
    struct residual_map maps[DIRECTIONS];

    struct axis_fit coarse_fits[MAX_COARSE_FITS], coarse; /* all coarse fits, and the best */
    int coarse_count;
    double search_score; /* the highest search score that led to a best fit */
    double same_axis_px;
    bool looks_sideways;
    struct stack_spec fine_spec; /* for the best coarse fit */
};

/* The best results of the fine pass so far. fits[0] has the direction of the best coarse fit, and a positive
 * z-score favours it over fits[1]. */
struct fine_fits {
    struct axis_fit fits[DIRECTIONS];
    double direction_z;
    struct match_stats best_stats; /* the highest score, in either direction and at any binning */
};

static int given_direction_sign(const struct align_request *request)
{
    return request->geometry->direction == DIRECTION_REVERSED ? -1 : 1;
}

static bool resize_residual_maps(struct locator *work, struct error *error)
{
    for (int i = 0; i < DIRECTIONS; i++) {
        residual_map_free(&work->maps[i]);
        if (!residual_map_create(&work->stack, &work->maps[i], error))
            return false;
    }
    return true;
}

/* A stack is empty if the method does not suit the arc. That depends on the stack's angular step, so the fine
 * pass may have an empty stack although the coarse pass had none. */
static bool has_stack(const struct locator *work)
{
    return work->stack.grid.count > 0;
}

static bool load_stack(struct locator *work, const struct stack_spec *spec, struct error *error)
{
    if (!stack_load(work->request, spec, work->is_wraparound, work->pool, work->observer, &work->stack,
                    error))
        return false;
    if (!has_stack(work))
        return true;
    if (work->has_opaque_edges)
        *work->has_opaque_edges |= stack_mask_opaque_edges(&work->stack);
    return resize_residual_maps(work, error);
}

static bool fit_from(const struct locator *work, struct axis start, bool is_fine, struct residual_map *map,
                     struct axis_fit *fit, struct error *error)
{
    const double best_score = work->coarse.stats.score;
    const struct fit_request request = {
        &work->stack,
        work->scanner,
        work->request->finds_offset,
        work->request->finds_tilt,
        FIT_STEPS,
        is_fine ? FINE_TOLERANCE : COARSE_TOLERANCE,
        is_fine && best_score >= DECISIVE_SCORE ? best_score * ABANDON_FRACTION : 0};
    if (!observer_may_continue(work->observer, error) ||
        !fit_axis(&request, start, work->pool, map, fit, error))
        return false;
    observer_note(
        work->observer, NOTE_DETAIL,
        "alignment, %s: offset %.3f +- %.3f px, tilt %.3f +- %.3f degrees, %s; conjugate rays correlate by "
        "%.3f where the sample moves and %.3f where it does not, and leave %.3f and %.4f unexplained; score "
        "%.1f",
        is_fine ? "fine" : "coarse", fit->axis.offset_px, fit->offset_uncertainty_px, fit->axis.tilt_deg,
        fit->tilt_uncertainty_deg, fit->axis.direction > 0 ? "as-given" : "reversed",
        fit->stats.moving_correlation, fit->stats.static_correlation, fit->stats.moving_misfit,
        fit->stats.static_misfit, fit->stats.score);
    return true;
}

static bool is_same_axis(const struct locator *work, const struct axis_fit *fit)
{
    return fabs(fit->axis.offset_px - work->coarse.axis.offset_px) <= work->same_axis_px;
}

/* A single figure by which to rank fits of the same axis; lower is better. A pixel of offset uncertainty
 * counts as much as a degree of tilt. The tilt's is capped, so that the offset decides if the tilt is
 * undetermined. Dividing by sqrt(1 + score) penalises poor matches, which understate their uncertainty. */
static double combined_uncertainty(const struct locator *work, const struct axis_fit *fit)
{
    if (!is_same_axis(work, fit))
        return INFINITY;
    return hypot(work->request->finds_offset ? fit->offset_uncertainty_px / work->request->scan->transform.bin
                                             : 0,
                 work->request->finds_tilt ? fmin(fit->tilt_uncertainty_deg, 1) : 0) /
           sqrt(1 + fit->stats.score);
}

/* Whether `fit` has the best coarse fit's offset and direction and a similar score, but another tilt. That
 * happens when there are few conjugate pairs. */
static bool has_competing_tilt(const struct locator *work, const struct axis_fit *fit)
{
    const struct axis_fit *best = &work->coarse;
    const double score = fit->stats.score, best_score = best->stats.score;
    return fit->axis.direction == best->axis.direction && is_same_axis(work, fit) &&
           fabs(fit->axis.tilt_deg - best->axis.tilt_deg) > SAME_TILT_DEG &&
           MIN_SCORE_RATIO * fmin(score, best_score) > fmax(score, best_score);
}

static bool is_best_so_far(const struct locator *work, const struct axis_fit *fit)
{
    return has_competing_tilt(work, fit)
               ? combined_uncertainty(work, fit) < combined_uncertainty(work, &work->coarse)
               : fit->stats.score > work->coarse.stats.score;
}

static bool try_direction(struct locator *work, int direction, struct error *error)
{
    struct candidates candidates;
    if (!search_axes(&work->stack, work->scanner, work->request->finds_offset, work->request->finds_tilt,
                     direction, work->pool, &candidates, error))
        return false;
    for (int i = 0; i < candidates.count; i++) {
        if (work->coarse.stats.score >= DECISIVE_SCORE &&
            candidates.scores[i] < ABANDON_FRACTION * work->search_score)
            break;
        struct axis_fit *fit = &work->coarse_fits[work->coarse_count++];
        if (!fit_from(work, candidates.axes[i], false, &work->maps[0], fit, error))
            return false;
        if (is_best_so_far(work, fit)) {
            work->coarse = *fit;
            work->search_score = fmax(work->search_score, candidates.scores[i]);
            work->fine_spec = stack_spec_fine(work->request, &work->stack.spec, &work->maps[0], fit->axis);
        }
    }
    return true;
}

static bool run_coarse_pass(struct locator *work, struct error *error)
{
    struct stack_spec specs[MAX_COARSE_SPECS];
    const int count =
        (work->is_wraparound ? stack_specs_wraparound : stack_specs_coarse)(work->request, specs);
    const int direction = given_direction_sign(work->request);
    const double enough_score = work->is_wraparound ? SIGNIFICANT_SCORE : DECISIVE_SCORE;
    for (int i = 0; i < count && work->coarse.stats.score < enough_score; i++) {
        work->same_axis_px = fmax(work->same_axis_px, SAME_AXIS_COLUMNS * specs[i].across.bin *
                                                          work->request->scan->transform.bin);
        if (!load_stack(work, &specs[i], error))
            return false;
        if (!has_stack(work))
            break;
        if (i == 0)
            work->looks_sideways = stack_looks_sideways(&work->stack);
        if (!try_direction(work, direction, error))
            return false;
        /* No other offset can compete with such a match, and the fine pass tries both directions at this
         * one. */
        const struct match_stats *best = &work->coarse.stats;
        const bool is_decisive =
            best->score >= DECISIVE_SCORE && best->moving_correlation > CLEAN_CORRELATION;
        if (work->request->finds_direction && !is_decisive && !try_direction(work, -direction, error))
            return false;
    }
    return true;
}

/* An axis competes with the best if its score is nearly as high, or if it matches the moving part better. The
 * static part may come from the detector, so it must not overrule the moving part. */
static bool is_competing_axis(const struct match_stats *other, const struct match_stats *best)
{
    return MIN_SCORE_RATIO * other->score > best->score ||
           other->moving_score > fmax(best->moving_score, MIN_SCORE);
}

static bool is_unambiguous(const struct locator *work)
{
    for (int i = 0; i < work->coarse_count; i++)
        if (!is_same_axis(work, &work->coarse_fits[i]) &&
            is_competing_axis(&work->coarse_fits[i].stats, &work->coarse.stats))
            return false;
    return work->coarse.stats.score >= MIN_SCORE;
}

/* The starting axis for the opposite direction of rotation, whose best fit may differ slightly. */
static struct axis opposite_direction_start(const struct locator *work)
{
    struct axis start = {work->coarse.axis.offset_px, work->coarse.axis.tilt_deg,
                         -work->coarse.axis.direction};
    double best_score = 0;
    for (int i = 0; i < work->coarse_count; i++) {
        const struct axis_fit *fit = &work->coarse_fits[i];
        if (fit->axis.direction == start.direction && is_same_axis(work, fit) &&
            fit->stats.score > best_score) {
            start = fit->axis;
            best_score = fit->stats.score;
        }
    }
    return start;
}

/* Fits the current stack in both directions, or only in the given one, and keeps each fit that is less
 * uncertain than the one before. */
static bool add_fine_fits(struct locator *work, bool is_first, struct fine_fits *fine, bool *is_clean,
                          struct error *error)
{
    const struct axis starts[DIRECTIONS] = {work->coarse.axis, opposite_direction_start(work)};
    *is_clean = false;
    for (int i = 0; i < (work->request->finds_direction ? DIRECTIONS : 1); i++) {
        struct axis_fit fit;
        if (!fit_from(work, starts[i], true, &work->maps[i], &fit, error))
            return false;
        if (is_first || combined_uncertainty(work, &fit) < combined_uncertainty(work, &fine->fits[i]))
            fine->fits[i] = fit;
        if (fit.stats.score > fine->best_stats.score)
            fine->best_stats = fit.stats;
        *is_clean |= fit.stats.moving_correlation > CLEAN_CORRELATION;
    }
    const double direction_z =
        work->request->finds_direction ? direction_z_score(&work->maps[0], &work->maps[1]) : INFINITY;
    if (work->request->finds_direction)
        observer_note(work->observer, NOTE_DETAIL,
                      "alignment: in columns of %g px, the first direction leads by %.1f standard deviations",
                      work->stack.scale[0], direction_z);
    if (is_first || fabs(direction_z) > fabs(fine->direction_z))
        fine->direction_z = direction_z;
    return true;
}

/* Whether reading more projections could not change the result. */
static bool is_conclusive(const struct fine_fits *fine)
{
    const struct axis_fit *best = &fine->fits[fine->direction_z < 0];
    return fabs(fine->direction_z) > SUFFICIENT_DIRECTION_Z &&
           best->stats.moving_correlation > SUFFICIENT_CORRELATION && !best->is_limited_by_noise;
}

/* Reading dominates the time, so a large scan is first tried with a subset of its projections. A noisy scan
 * is refitted at up to three coarser binnings. */
static bool run_fine_pass(struct locator *work, struct fine_fits *fine, struct error *error)
{
    bool is_clean;
    struct stack_spec subset_spec;
    if (!work->is_wraparound && stack_spec_subset(work->request, &work->fine_spec, &subset_spec)) {
        if (!load_stack(work, &subset_spec, error) ||
            (has_stack(work) && !add_fine_fits(work, true, fine, &is_clean, error)))
            return false;
        if (is_conclusive(fine))
            return true;
        *fine = (struct fine_fits){0};
    }
    if (!load_stack(work, &work->fine_spec, error))
        return false;
    if (!has_stack(work))
        return true;
    if (!add_fine_fits(work, true, fine, &is_clean, error))
        return false;
    for (int i = 0; i < MAX_HALVINGS && !is_clean && work->stack.columns >= MIN_COLUMNS_TO_HALVE; i++)
        if (!stack_halve(&work->stack, work->pool, error) || !resize_residual_maps(work, error) ||
            !add_fine_fits(work, false, fine, &is_clean, error))
            return false;
    return true;
}

/* Returns the reason to reject even the best axis, or NULL. */
static const char *rejection_reason(const struct locator *work, const struct axis_fit *best,
                                    const struct match_stats *stats)
{
    if (work->is_wraparound)
        return NULL;
    if (work->looks_sideways && stats->moving_misfit > MAX_SIDEWAYS_MISFIT)
        return "the sample seems to move up and down the projections, as if the rotation axis were "
               "horizontal";
    const bool is_static = stats->moving_correlation < MIN_MOVING_CORRELATION;
    if (stats->moving_misfit > (is_static ? MAX_UNMATCHED_MISFIT : MAX_MISFIT))
        return "opposite projections disagree for every trial axis";
    if (is_static)
        return stats->static_misfit > MAX_STATIC_MISFIT
                   ? "opposite projections have no change in common, and their mean is not symmetric"
                   : NULL;
    /* If the true axis is at the detector's very edge, a periodic sample has a false one a little further
     * in. */
    const struct image_transform *transform = &work->request->scan->transform;
    const double overlap =
        transform->columns / 2.0 - fabs(best->axis.offset_px - transform->shift_px[0]) / transform->bin;
    const bool is_near_edge = overlap > fmin(NEAREST_FALSE_AXIS_PX, transform->columns / 10.0) &&
                              overlap < transform->columns / 4.0;
    if (work->request->finds_offset && is_near_edge && stats->moving_correlation < CLEAN_CORRELATION &&
        stats->static_correlation < CONFIRMING_CORRELATION)
        return "opposite projections agree only roughly, in a narrow overlap; the rotation axis may be too "
               "close to the "
               "detector's edge";
    return NULL;
}

/* For the wrap-around fit, the coarse pass reads every row and has less noise than the fine pass, so its fits
 * may be the more precise. */
static void keep_better_coarse_fits(const struct locator *work, struct fine_fits *fine)
{
    for (const struct axis_fit *fit = work->coarse_fits; fit < work->coarse_fits + work->coarse_count;
         fit++) {
        struct axis_fit *kept = &fine->fits[fit->axis.direction != work->coarse.axis.direction];
        if (combined_uncertainty(work, fit) < combined_uncertainty(work, kept))
            *kept = *fit;
    }
}

/* A fit's uncertainty describes only its own local minimum. Widen it to half the distance to any competing
 * tilt. */
static void widen_for_competing_tilts(const struct locator *work, struct location *location)
{
    for (const struct axis_fit *fit = work->coarse_fits; fit < work->coarse_fits + work->coarse_count; fit++)
        if (has_competing_tilt(work, fit)) {
            const double half_gap_deg = fabs(fit->axis.tilt_deg - location->axis.tilt_deg) / 2;
            location->tilt_uncertainty_deg = fmax(location->tilt_uncertainty_deg, half_gap_deg);
            location->tilt_at_offset.uncertainty = fmax(location->tilt_at_offset.uncertainty, half_gap_deg);
        }
}

/* The moving part must also correlate: with wrong angles, one direction may fit less badly than the other
 * although neither fits. */
static bool decides_direction(const struct locator *work, double direction_z, const struct axis_fit *best)
{
    if (work->is_wraparound)
        return fabs(direction_z) > MIN_WRAPAROUND_DIRECTION_Z;
    const double correlation = best->stats.moving_correlation;
    return correlation > MIN_MOVING_CORRELATION &&
           fabs(direction_z) > (correlation > CLEAN_CORRELATION ? MIN_CLEAN_DIRECTION_Z : MIN_DIRECTION_Z);
}

static bool refine_best_axis(struct locator *work, struct location *location, struct error *error)
{
    struct fine_fits fine = {0};
    if (!run_fine_pass(work, &fine, error))
        return false;
    if (!has_stack(work))
        return true;
    if (work->is_wraparound)
        keep_better_coarse_fits(work, &fine);
    const struct axis_fit *best = &fine.fits[fine.direction_z < 0],
                          *other = &fine.fits[fine.direction_z >= 0];
    const bool is_significant = fmin(work->coarse.stats.score, fine.best_stats.score) >= SIGNIFICANT_SCORE;
    /* A periodic sample has weak false axes, about which the static part is anticorrelated. */
    if (!is_same_axis(work, best) ||
        (!is_significant && fine.best_stats.static_correlation < -MIN_MOVING_CORRELATION))
        return true;
    const char *rejection = rejection_reason(work, best, &fine.best_stats);
    if (rejection) {
        location->rejection = rejection;
        return true;
    }
    const bool is_direction_decided =
        !work->request->finds_direction || decides_direction(work, fine.direction_z, best);
    /* An undecided direction stays as the config gives it, so use the fit for that direction. */
    const bool keeps_other = !is_direction_decided &&
                             other->axis.direction == given_direction_sign(work->request) &&
                             is_same_axis(work, other);
    const struct axis_fit *kept = keeps_other ? other : best;
    *location =
        (struct location){kept->axis,
                          kept->offset_uncertainty_px,
                          kept->tilt_uncertainty_deg,
                          kept->offset_at_tilt,
                          kept->tilt_at_offset,
                          .column_px = work->fine_spec.across.bin * work->request->scan->transform.bin,
                          .is_direction_decided = is_direction_decided};
    widen_for_competing_tilts(work, location);
    if (!is_direction_decided) {
        location->offset_spread_px = fabs(best->axis.offset_px - other->axis.offset_px) / 2;
        location->tilt_spread_deg = fabs(best->axis.tilt_deg - other->axis.tilt_deg) / 2;
    }
    return true;
}

static bool run_passes(struct locator work, struct location *location, struct error *error)
{
    *location = location_unknown();
    const bool ok =
        run_coarse_pass(&work, error) && (!is_unambiguous(&work) || refine_best_axis(&work, location, error));
    stack_free(&work.stack);
    for (int i = 0; i < DIRECTIONS; i++)
        residual_map_free(&work.maps[i]);
    return ok;
}

/* Prefers the method that decides the direction, and then the one with the smaller uncertainty. */
static bool is_wraparound_better(const struct align_request *request, const struct location *at_wraparound,
                                 const struct location *of_pairs)
{
    if (at_wraparound->is_direction_decided != of_pairs->is_direction_decided)
        return at_wraparound->is_direction_decided;
    const double ratio =
        request->finds_offset
            ? at_wraparound->offset_at_tilt.uncertainty / of_pairs->offset_at_tilt.uncertainty
            : at_wraparound->tilt_at_offset.uncertainty / of_pairs->tilt_at_offset.uncertainty;
    return ratio < (of_pairs->is_direction_decided ? 1 : FEW_PAIRS_ERROR_FACTOR);
}

/* An arc of about 180 degrees has few conjugate pairs or none, so the wrap-around fit is tried too. For other
 * arcs it has no projections to read, and finds nothing. */
static bool locate_by_pairs_and_wraparound(struct locator work, struct location *location,
                                           struct error *error)
{
    const struct align_request *request = work.request;
    struct location at_wraparound = location_unknown();
    bool ok = run_passes(work, location, error);
    /* If the conjugate pairs have decided the direction, the wrap-around fit keeps it. */
    struct geometry_config geometry = *request->geometry;
    struct align_request for_wraparound = *request;
    if (location->is_direction_decided) {
        geometry.direction = location->axis.direction > 0 ? DIRECTION_AS_GIVEN : DIRECTION_REVERSED;
        for_wraparound.geometry = &geometry;
        for_wraparound.finds_direction = false;
    }
    work.request = &for_wraparound;
    work.is_wraparound = true;
    ok = ok && run_passes(work, &at_wraparound, error);
    if (is_wraparound_better(request, &at_wraparound, location))
        *location = at_wraparound;
    return ok;
}

/* The edges of opaque parts bias the offset, so they are masked first. They are used only if the rest of the
 * sample leaves an uncertainty larger than that bias. */
bool locate_axis(const struct align_request *request, struct pool *pool, const struct observer *observer,
                 struct location *location, struct error *error)
{
    bool has_opaque_edges = false;
    struct locator work = {request, &request->geometry->scanner, pool, observer,
                           .has_opaque_edges = &has_opaque_edges};
    if (!locate_by_pairs_and_wraparound(work, location, error))
        return false;
    const double uncertainty_px = location->offset_at_tilt.uncertainty;
    if (!has_opaque_edges || uncertainty_px <= OPAQUE_EDGE_ERROR_PX * request->scan->transform.bin)
        return true;
    work.has_opaque_edges = NULL;
    struct location with_edges;
    if (!locate_by_pairs_and_wraparound(work, &with_edges, error))
        return false;
    if (with_edges.offset_at_tilt.uncertainty <= uncertainty_px)
        *location = with_edges;
    return true;
}
