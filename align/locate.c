/* A coarse pass over binned copies of the scan finds the axis roughly and shows whether there is only one. A
 * fine pass measures it in both senses of rotation. */
#include "align/locate.h"

#include "align/contrast.h"
#include "align/fit.h"
#include "align/halve.h"
#include "align/plans.h"
#include "align/search.h"
#include "align/shadows.h"
#include "align/sideways.h"

enum {
    MOST_HALVINGS = 3,
    LEAST_COLUMNS_TO_HALVE = 32,
    SENSES = 2,
    FIT_STEPS = 8,
    MOST_ROUGH_FITS = MOST_COARSE_PLANS * SENSES * MOST_CANDIDATES
};

/* In the stack's columns. */
static const double COARSE_TOLERANCE = 0.05, FINE_TOLERANCE = 0.015, SAME_PLACE = 2;

static const double SAME_TILT_DEG = 1;

/* An axis needs this score, and this many times the score of any other. */
static const double LEAST_SCORE = 6, LEAST_LEAD = 1.3;

/* No chance match of noise has reached this score. */
static const double DISTINCT_SCORE = 10;

/* No axis at the panel's edge could rival one with this score. */
static const double PLAIN_SCORE = 60;

/* Beside such an axis, a candidate or a fine fit with less than this share of its score is given up. */
static const double HOPELESS_SHARE = 0.4;

/* With this likeness there is too little noise for a coarser scale to gain anything. */
static const double CLEAN_LIKENESS = 0.97;

/* The most that may stay unexplained: of what moves; of that, if none of it has an opposite, and if the
 * images look turned; and of a sample in which nothing moves, which must be round unless the stage stood
 * still. */
static const double MOST_MISFIT = 0.2, MOST_UNMATCHED_MISFIT = 0.06, MOST_SIDEWAYS_MISFIT = 0.015,
                    MOST_STILL_MISFIT = 0.002;

/* In pixels as they are read: a false axis any nearer to the edge would take a very small periodic sample. */
static const double NEAREST_FALSE_AXIS = 10;

/* With this likeness, what stays still bears an axis out. */
static const double BACKING_LIKENESS = 0.7;

/* In standard deviations, for the sense. A clean match leaves less room for faults that mimic the other
 * sense. A seam's blocks are small, so that their scatter is overstated. */
static const double LEAST_CONTRAST = 5, LEAST_CLEAN_CONTRAST = 4, LEAST_SEAM_CONTRAST = 2.5;

/* Pairs of rays that are too few to tell the sense may err by this many times their uncertainty. */
static const double FEW_PAIRS_OPTIMISM = 2.5;

/* In pixels as they are read: about how far an opaque edge draws the axis aside. */
static const double OPAQUE_EDGE_ERROR_PX = 0.1;

/* With this contrast and this likeness in a part of the views, the others are not needed. */
static const double SURE_CONTRAST = 20, SURE_LIKENESS = 0.7;

struct locating {
    const struct align_request *request;
    const struct scanner *scanner;
    struct pool *pool;
    const struct observer *observer;
    bool is_seam;           /* see seam.h */
    bool *has_opaque_edges; /* if not NULL, they are left out, and this is set if there are any */

    struct stack stack;
    struct mismatch mismatches[SENSES];

    struct fit rough_fits[MOST_ROUGH_FITS], rough; /* all, and the best */
    int rough_count;
    double search_score; /* of the candidate that led to the best */
    double same_place_px;
    bool looks_sideways;
    struct stack_plan fine_plan; /* for the best */
};

/* The best that the fine pass has given so far. The first fit has the sense of the rough one. */
struct fine_fits {
    struct fit fits[SENSES];
    double contrast;
    struct evidence strongest; /* in either sense, at any scale */
};

static int given_sense(const struct align_request *request)
{
    return request->geometry->direction == DIRECTION_REVERSED ? -1 : 1;
}

static bool renew_mismatches(struct locating *work, struct error *error)
{
    for (int i = 0; i < SENSES; i++) {
        mismatch_free(&work->mismatches[i]);
        if (!mismatch_create(&work->stack, &work->mismatches[i], error))
            return false;
    }
    return true;
}

static bool load_stack(struct locating *work, const struct stack_plan *plan, struct error *error)
{
    if (!stack_load(work->request, plan, work->is_seam, work->pool, work->observer, &work->stack, error))
        return false;
    if (work->stack.slots.count == 0)
        return true;
    if (work->has_opaque_edges)
        *work->has_opaque_edges |= shadows_mark_opaque_edges(&work->stack);
    return renew_mismatches(work, error);
}

static bool fit_from(const struct locating *work, struct axis start, bool is_fine, struct mismatch *mismatch,
                     struct fit *fit, struct error *error)
{
    const double best_score = work->rough.evidence.score;
    const struct fit_request request = {&work->stack,
                                        work->scanner,
                                        work->request->finds_offset,
                                        work->request->finds_tilt,
                                        FIT_STEPS,
                                        is_fine ? FINE_TOLERANCE : COARSE_TOLERANCE,
                                        is_fine && best_score >= PLAIN_SCORE ? best_score * HOPELESS_SHARE
                                                                             : 0};
    if (!observer_may_continue(work->observer, error) ||
        !fit_axis(&request, start, work->pool, mismatch, fit, error))
        return false;
    observer_note(
        work->observer, NOTE_DETAIL,
        "alignment, %s: offset %.3f +- %.3f px, tilt %.3f +- %.3f degrees, %s; opposite rays correlate by "
        "%.3f where the sample moves and %.3f where it does not, and leave %.3f and %.4f unexplained; score "
        "%.1f",
        is_fine ? "fine" : "coarse", fit->axis.offset_px, fit->offset_uncertainty_px, fit->axis.tilt_deg,
        fit->tilt_uncertainty_deg, fit->axis.sense > 0 ? "as-given" : "reversed",
        fit->evidence.moving_likeness, fit->evidence.still_likeness, fit->evidence.moving_misfit,
        fit->evidence.still_misfit, fit->evidence.score);
    return true;
}

static bool is_same_place(const struct locating *work, const struct fit *fit)
{
    return fabs(fit->axis.offset_px - work->rough.axis.offset_px) <= work->same_place_px;
}

/* One figure for both uncertainties, in which a pixel counts as much as a degree. A tilt that stays open
 * leaves the choice to the offset. A poor match is less sure than it seems. */
static double doubt_of(const struct locating *work, const struct fit *fit)
{
    if (!is_same_place(work, fit))
        return INFINITY;
    return hypot(work->request->finds_offset ? fit->offset_uncertainty_px / work->request->scan->window.bin
                                             : 0,
                 work->request->finds_tilt ? fmin(fit->tilt_uncertainty_deg, 1) : 0) /
           sqrt(1 + fit->evidence.score);
}

/* Few pairs of rays can fit two tilts at one offset about equally well. */
static bool has_rival_tilt(const struct locating *work, const struct fit *fit)
{
    const struct fit *best = &work->rough;
    const double score = fit->evidence.score, best_score = best->evidence.score;
    return fit->axis.sense == best->axis.sense && is_same_place(work, fit) &&
           fabs(fit->axis.tilt_deg - best->axis.tilt_deg) > SAME_TILT_DEG &&
           LEAST_LEAD * fmin(score, best_score) > fmax(score, best_score);
}

static bool is_best_so_far(const struct locating *work, const struct fit *fit)
{
    return has_rival_tilt(work, fit) ? doubt_of(work, fit) < doubt_of(work, &work->rough)
                                     : fit->evidence.score > work->rough.evidence.score;
}

static bool try_sense(struct locating *work, int sense, struct error *error)
{
    struct candidates candidates;
    if (!search_axes(&work->stack, work->scanner, work->request->finds_offset, work->request->finds_tilt,
                     sense, work->pool, &candidates, error))
        return false;
    for (int i = 0; i < candidates.count; i++) {
        if (work->rough.evidence.score >= PLAIN_SCORE &&
            candidates.scores[i] < HOPELESS_SHARE * work->search_score)
            break;
        struct fit *fit = &work->rough_fits[work->rough_count++];
        if (!fit_from(work, candidates.axes[i], false, &work->mismatches[0], fit, error))
            return false;
        if (is_best_so_far(work, fit)) {
            work->rough = *fit;
            work->search_score = fmax(work->search_score, candidates.scores[i]);
            work->fine_plan = plans_fine(work->request, &work->stack.plan, &work->mismatches[0], fit->axis);
        }
    }
    return true;
}

static bool run_coarse_pass(struct locating *work, struct error *error)
{
    struct stack_plan plans[MOST_COARSE_PLANS];
    const int count = (work->is_seam ? plans_coarse_for_seam : plans_coarse)(work->request, plans);
    const int sense = given_sense(work->request);
    const double enough_score = work->is_seam ? DISTINCT_SCORE : PLAIN_SCORE;
    for (int i = 0; i < count && work->rough.evidence.score < enough_score; i++) {
        work->same_place_px =
            fmax(work->same_place_px, SAME_PLACE * plans[i].across.bin * work->request->scan->window.bin);
        if (!load_stack(work, &plans[i], error))
            return false;
        if (work->stack.slots.count == 0)
            break;
        if (i == 0)
            work->looks_sideways = stack_looks_sideways(&work->stack);
        if (!try_sense(work, sense, error))
            return false;
        /* No other place could rival such a match, and the fine pass tries both senses at this one. */
        const struct evidence *best = &work->rough.evidence;
        const bool is_plain = best->score >= PLAIN_SCORE && best->moving_likeness > CLEAN_LIKENESS;
        if (work->request->finds_direction && !is_plain && !try_sense(work, -sense, error))
            return false;
    }
    return true;
}

/* What stays still cannot outvote what moves, since it may belong to the panel. */
static bool is_rival(const struct evidence *other, const struct evidence *best)
{
    return LEAST_LEAD * other->score > best->score ||
           other->moving_score > fmax(best->moving_score, LEAST_SCORE);
}

static bool stands_alone(const struct locating *work)
{
    for (int i = 0; i < work->rough_count; i++)
        if (!is_same_place(work, &work->rough_fits[i]) &&
            is_rival(&work->rough_fits[i].evidence, &work->rough.evidence))
            return false;
    return work->rough.evidence.score >= LEAST_SCORE;
}

/* The other sense has its own best axis, which need not be quite the same. */
static struct axis rival_start(const struct locating *work)
{
    struct axis start = {work->rough.axis.offset_px, work->rough.axis.tilt_deg, -work->rough.axis.sense};
    double best_score = 0;
    for (int i = 0; i < work->rough_count; i++) {
        const struct fit *fit = &work->rough_fits[i];
        if (fit->axis.sense == start.sense && is_same_place(work, fit) && fit->evidence.score > best_score) {
            start = fit->axis;
            best_score = fit->evidence.score;
        }
    }
    return start;
}

/* Fits the stack as it is in each sense, and keeps what is surer than before. */
static bool add_fine_fits(struct locating *work, bool is_first, struct fine_fits *fine, bool *is_clean,
                          struct error *error)
{
    const struct axis starts[SENSES] = {work->rough.axis, rival_start(work)};
    *is_clean = false;
    for (int i = 0; i < (work->request->finds_direction ? SENSES : 1); i++) {
        struct fit fit;
        if (!fit_from(work, starts[i], true, &work->mismatches[i], &fit, error))
            return false;
        if (is_first || doubt_of(work, &fit) < doubt_of(work, &fine->fits[i]))
            fine->fits[i] = fit;
        if (fit.evidence.score > fine->strongest.score)
            fine->strongest = fit.evidence;
        *is_clean |= fit.evidence.moving_likeness > CLEAN_LIKENESS;
    }
    const double contrast = work->request->finds_direction
                                ? contrast_between(&work->mismatches[0], &work->mismatches[1])
                                : INFINITY;
    if (work->request->finds_direction)
        observer_note(work->observer, NOTE_DETAIL,
                      "alignment: in columns of %g px, the first direction leads by %.1f standard deviations",
                      work->stack.scale[0], contrast);
    if (is_first || fabs(contrast) > fabs(fine->contrast))
        fine->contrast = contrast;
    return true;
}

/* Whether less noise would change nothing. */
static bool is_settled(const struct fine_fits *fine)
{
    const struct fit *best = &fine->fits[fine->contrast < 0];
    return fabs(fine->contrast) > SURE_CONTRAST && best->evidence.moving_likeness > SURE_LIKENESS &&
           !best->is_limited_by_noise;
}

/* Reading takes most of the time, so a large scan is first tried with a part of the views. */
static bool run_fine_pass(struct locating *work, struct fine_fits *fine, struct error *error)
{
    bool is_clean;
    struct stack_plan quick_plan;
    if (!work->is_seam && plans_quick(work->request, &work->fine_plan, &quick_plan)) {
        if (!load_stack(work, &quick_plan, error) || !add_fine_fits(work, true, fine, &is_clean, error))
            return false;
        if (is_settled(fine))
            return true;
        *fine = (struct fine_fits){0};
    }
    if (!load_stack(work, &work->fine_plan, error) || !add_fine_fits(work, true, fine, &is_clean, error))
        return false;
    for (int i = 0; i < MOST_HALVINGS && !is_clean && work->stack.columns >= LEAST_COLUMNS_TO_HALVE; i++)
        if (!stack_halve(&work->stack, work->pool, error) || !renew_mismatches(work, error) ||
            !add_fine_fits(work, false, fine, &is_clean, error))
            return false;
    return true;
}

/* The best axis may still be a poor one. Returns why, or NULL. */
static const char *objection_to(const struct locating *work, const struct fit *best,
                                const struct evidence *evidence)
{
    if (work->is_seam)
        return NULL;
    if (work->looks_sideways && evidence->moving_misfit > MOST_SIDEWAYS_MISFIT)
        return "the sample seems to move up and down the images; if the axis lies along their rows, set "
               "projections.rotate_deg";
    const bool is_still = evidence->moving_likeness < STILL_LIKENESS;
    if (evidence->moving_misfit > (is_still ? MOST_UNMATCHED_MISFIT : MOST_MISFIT))
        return "opposite views differ about every axis; check geometry.angles_deg and "
               "projections.rotate_deg, and that the sample held still";
    if (is_still)
        return evidence->still_misfit > MOST_STILL_MISFIT ? "nothing turns from view to view, yet the sample "
                                                            "is not round; check that the stage turned"
                                                          : NULL;
    /* If the true axis is at the panel's very edge, a periodic sample has a false one a little further in. */
    const struct window *window = &work->request->scan->window;
    const double overlap =
        window->columns / 2.0 - fabs(best->axis.offset_px - window->shift_px[0]) / window->bin;
    const bool is_near_edge =
        overlap > fmin(NEAREST_FALSE_AXIS, window->columns / 10.0) && overlap < window->columns / 4.0;
    if (work->request->finds_offset && is_near_edge && evidence->moving_likeness < CLEAN_LIKENESS &&
        evidence->still_likeness < BACKING_LIKENESS)
        return "opposite views agree only roughly, in a narrow overlap; the axis may be too close to the "
               "panel's edge";
    return NULL;
}

/* A seam's coarse pass reads every row, and is less noisy than the fine one, so it may be surer. */
static void keep_surer_rough_fits(const struct locating *work, struct fine_fits *fine)
{
    for (const struct fit *fit = work->rough_fits; fit < work->rough_fits + work->rough_count; fit++) {
        struct fit *kept = &fine->fits[fit->axis.sense != work->rough.axis.sense];
        if (doubt_of(work, fit) < doubt_of(work, kept))
            *kept = *fit;
    }
}

/* A fit's own uncertainty knows only the minimum that it is in. */
static void allow_for_rival_tilts(const struct locating *work, struct location *location)
{
    for (const struct fit *fit = work->rough_fits; fit < work->rough_fits + work->rough_count; fit++)
        if (has_rival_tilt(work, fit)) {
            const double half_gap_deg = fabs(fit->axis.tilt_deg - location->axis.tilt_deg) / 2;
            location->tilt_uncertainty_deg = fmax(location->tilt_uncertainty_deg, half_gap_deg);
            location->tilt_at_offset.uncertainty = fmax(location->tilt_at_offset.uncertainty, half_gap_deg);
        }
}

/* With wrong angles, one sense may fit less badly than the other though neither fits. */
static bool tells_sense(const struct locating *work, double contrast, const struct fit *best)
{
    if (work->is_seam)
        return fabs(contrast) > LEAST_SEAM_CONTRAST;
    const double likeness = best->evidence.moving_likeness;
    return likeness > STILL_LIKENESS &&
           fabs(contrast) > (likeness > CLEAN_LIKENESS ? LEAST_CLEAN_CONTRAST : LEAST_CONTRAST);
}

static bool measure(struct locating *work, struct location *location, struct error *error)
{
    struct fine_fits fine = {0};
    if (!run_fine_pass(work, &fine, error))
        return false;
    if (work->is_seam)
        keep_surer_rough_fits(work, &fine);
    const struct fit *best = &fine.fits[fine.contrast < 0], *rival = &fine.fits[fine.contrast >= 0];
    const bool is_distinct = fmin(work->rough.evidence.score, fine.strongest.score) >= DISTINCT_SCORE;
    /* A periodic sample has weak false axes, which what stays still speaks against. */
    if (!is_same_place(work, best) || (!is_distinct && fine.strongest.still_likeness < -STILL_LIKENESS))
        return true;
    const char *objection = objection_to(work, best, &fine.strongest);
    if (objection) {
        location->objection = objection;
        return true;
    }
    const bool is_sense_decided = !work->request->finds_direction || tells_sense(work, fine.contrast, best);
    /* A sense that is not decided stays as it is given, and the axis must suit it. */
    const bool keeps_rival =
        !is_sense_decided && rival->axis.sense == given_sense(work->request) && is_same_place(work, rival);
    const struct fit *kept = keeps_rival ? rival : best;
    *location = (struct location){kept->axis,
                                  kept->offset_uncertainty_px,
                                  kept->tilt_uncertainty_deg,
                                  kept->offset_at_tilt,
                                  kept->tilt_at_offset,
                                  .column_px = work->fine_plan.across.bin * work->request->scan->window.bin,
                                  .is_sense_decided = is_sense_decided};
    allow_for_rival_tilts(work, location);
    if (!is_sense_decided) {
        location->offset_spread_px = fabs(best->axis.offset_px - rival->axis.offset_px) / 2;
        location->tilt_spread_deg = fabs(best->axis.tilt_deg - rival->axis.tilt_deg) / 2;
    }
    return true;
}

static bool run_passes(struct locating work, struct location *location, struct error *error)
{
    *location = location_unknown();
    const bool ok =
        run_coarse_pass(&work, error) && (!stands_alone(&work) || measure(&work, location, error));
    stack_free(&work.stack);
    for (int i = 0; i < SENSES; i++)
        mismatch_free(&work.mismatches[i]);
    return ok;
}

static bool is_seam_surer(const struct align_request *request, const struct location *at_seam,
                          const struct location *of_pairs)
{
    if (at_seam->is_sense_decided != of_pairs->is_sense_decided)
        return at_seam->is_sense_decided;
    const double ratio = request->finds_offset
                             ? at_seam->offset_at_tilt.uncertainty / of_pairs->offset_at_tilt.uncertainty
                             : at_seam->tilt_at_offset.uncertainty / of_pairs->tilt_at_offset.uncertainty;
    return ratio < (of_pairs->is_sense_decided ? 1 : FEW_PAIRS_OPTIMISM);
}

/* An arc near half a turn has few rays that are measured twice, or none, so its seam is tried too. */
static bool locate_by_pairs_and_seam(struct locating work, struct location *location, struct error *error)
{
    const struct align_request *request = work.request;
    struct location at_seam = location_unknown();
    bool ok = run_passes(work, location, error);
    /* A sense that is decided stays so. */
    struct geometry_config geometry = *request->geometry;
    struct align_request for_seam = *request;
    if (location->is_sense_decided) {
        geometry.direction = location->axis.sense > 0 ? DIRECTION_AS_GIVEN : DIRECTION_REVERSED;
        for_seam.geometry = &geometry;
        for_seam.finds_direction = false;
    }
    work.request = &for_seam;
    work.is_seam = true;
    ok = ok && run_passes(work, &at_seam, error);
    if (is_seam_surer(request, &at_seam, location))
        *location = at_seam;
    return ok;
}

/* Opaque edges are used only if the rest of the sample tells the axis less well than they could. */
bool locate_axis(const struct align_request *request, struct pool *pool, const struct observer *observer,
                 struct location *location, struct error *error)
{
    bool has_opaque_edges = false;
    struct locating work = {request, &request->geometry->scanner, pool, observer,
                            .has_opaque_edges = &has_opaque_edges};
    if (!locate_by_pairs_and_seam(work, location, error))
        return false;
    const double uncertainty_px = location->offset_at_tilt.uncertainty;
    if (!has_opaque_edges || uncertainty_px <= OPAQUE_EDGE_ERROR_PX * request->scan->window.bin)
        return true;
    work.has_opaque_edges = NULL;
    struct location with_edges;
    if (!locate_by_pairs_and_seam(work, &with_edges, error))
        return false;
    if (with_edges.offset_at_tilt.uncertainty <= uncertainty_px)
        *location = with_edges;
    return true;
}
