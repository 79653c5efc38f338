/* Judges the angles and the axis. No fixed misfit marks a wrong description, since a good noisy or truncated
 * scan fits worse than a ruined clean one. So the stated description is judged against the best variant of
 * it, and falls only if that fits better by a margin. */
#include "fit/explain.h"

#include "align/align.h"
#include "fit/search.h"
#include "scan/poses.h"

#include <stdlib.h>

/* The screen. These decide only how far the search goes: not at all, near the stated values, or everywhere.
 */
static const double CLEAN_LASTING = 0.01, POOR_LASTING = 0.1, CLEAN_WHOLE = 0.035;

/* With less, the changes from view to view are mostly noise, and say nothing of the angles. */
static const double LEAST_MOTION = 0.15;

/* A variant wins with at most this share of the stated misfit. The axis and the direction need a wider
 * margin, because the aligner has had its say on them. */
static const double RANGE_MARGIN = 0.75, MARGIN = 0.6;

/* It must also explain this much more of the changes, and this share of that gain must not be noise. */
static const double LEAST_GAIN = 0.01, LEAST_LASTING_SHARE = 0.2;

/* Ranges this far apart differ in which rays are measured twice. */
static const double FAR_DEG = 25;

/* An error is gross if it exceeds these, and leaves that share of the slopes unexplained. */
static const double GROSS_DEG = 3.5, GROSS_ANGLES_SHARE = 4e-4, GROSS_AXIS_PX = 3.5, GROSS_AXIS_SHARE = 0.03;

struct judge {
    const struct fit_scan *checked;
    struct search search;
    struct variant stated;
    struct variant centred; /* the stated range, with the best axis */
    struct variant best;
    bool is_axis_aligned; /* the aligner has measured the axis of `centred` */
};

/* The size of the stack's pixels, in those of geometry.axis_offset_px. */
static double column_px(const struct judge *judge)
{
    return judge->search.stack->spec.bin[0] * judge->checked->scan->transform.bin;
}

static bool is_rigid(const struct judge *judge)
{
    return !geometry_has_poses(&judge->checked->config->geometry);
}

/* Whether the aligner was asked for a key of the geometry, and decided it. */
static bool is_aligned(const struct judge *judge, const char *key, bool is_undecided)
{
    return is_rigid(judge) && !explain_is_typed(judge->checked->config, key) && !is_undecided;
}

/* An axis near the detector's edge has few rays measured twice, so it fits almost anything. The misfit alone
 * therefore cannot search the whole detector, and distant axes are proposed by the aligner. */
static bool try_aligner(struct judge *judge, struct error *error)
{
    const struct fit_scan *checked = judge->checked;
    const struct geometry_config *geometry = &checked->config->geometry;
    const struct align_request request = {geometry,
                                          true,
                                          false,
                                          true,
                                          checked->scan,
                                          checked->calibration,
                                          .memory_bytes = checked->context.memory_bytes};
    const struct observer silent = observer_silenced(checked->context.observer);
    struct alignment found;
    if (!align_scan(&request, checked->context.pool, &silent, &found, error))
        return false;
    const struct variant aligned = {
        found.direction == geometry->direction ? 1 : -1,
        .shift_px = (found.axis_offset_px.value - geometry->scanner.axis_offset_px) / column_px(judge)};
    judge->is_axis_aligned = found.axis_offset_px.is_confident;
    return !judge->is_axis_aligned || aligned.shift_px == 0 ||
           search_try_axis(&judge->search, aligned, &judge->centred, error);
}

static bool find_axis(struct judge *judge, struct error *error)
{
    const struct config *config = judge->checked->config;
    if ((judge->stated.misfit.whole < CLEAN_WHOLE && !config->geometry.is_axis_disputed) ||
        is_aligned(judge, "geometry.axis_offset_px", config->geometry.undecided.axis_offset))
        return true;
    if (is_rigid(judge) && explain_is_typed(config, "geometry.axis_offset_px") && !try_aligner(judge, error))
        return false;
    return judge->is_axis_aligned || search_axis(&judge->search, &judge->centred, error);
}

/* The whole misfit, less its noise. A description with fewer rays measured twice absorbs more of that. */
static double lasting_whole(const struct misfit *misfit)
{
    return misfit->whole - misfit->changes * (misfit->moving - misfit->lasting);
}

static bool is_mirrored(const struct judge *judge, const struct variant *variant)
{
    return fabs(variant->shift_px + 2 * judge->search.axis_px) < 0.25 * fabs(judge->search.axis_px);
}

static bool is_axis_wrong(const struct judge *judge, const struct variant *variant)
{
    const double stated = judge->stated.misfit.whole, found = variant->misfit.whole;
    /* What never moves may be a defect of the detector, so it cannot place an axis that the aligner would
     * not. */
    if (!judge->is_axis_aligned && !is_mirrored(judge, variant) &&
        !(variant->misfit.motion > LEAST_MOTION &&
          variant->misfit.moving < MARGIN * judge->stated.misfit.moving))
        return false;
    /* A half turn or an offset detector shows little of such an error in its misfit. */
    const bool is_confirmed = judge->is_axis_aligned && found < stated && fabs(variant->shift_px) > 1;
    const double margin = judge->is_axis_aligned || is_mirrored(judge, variant) ? MARGIN : MARGIN * MARGIN,
                 gain = lasting_whole(&judge->stated.misfit) - lasting_whole(&variant->misfit);
    return (is_confirmed || (found < margin * stated && gain > GROSS_AXIS_SHARE)) &&
           fabs(variant->shift_px) * judge->search.stack->spec.bin[0] > GROSS_AXIS_PX;
}

static bool wins(const struct judge *judge, const struct variant *variant, const struct variant *rival,
                 double margin)
{
    const double gain = rival->misfit.moving - variant->misfit.moving;
    return variant->misfit.motion > LEAST_MOTION && gain > LEAST_GAIN &&
           rival->misfit.lasting - variant->misfit.lasting > LEAST_LASTING_SHARE * gain &&
           search_score(&judge->search, variant) < margin * search_score(&judge->search, rival);
}

static bool is_range_wrong(const struct judge *judge, const struct variant *rival)
{
    const struct search *search = &judge->search;
    const double found_deg = search_range_deg(search, &judge->best), complete_deg = search->complete_deg;
    double margin = RANGE_MARGIN;
    /* FDK itself misfits an arc that lacks rays, and less so if the arc is taken to be just complete. */
    if (search->range_deg < complete_deg)
        margin = found_deg < complete_deg + 4 ? 0 : found_deg < complete_deg + FAR_DEG ? 0.2 : margin;
    /* Opposite rays that settled the direction are independent evidence for the stated range. */
    if (fabs(found_deg - search->range_deg) > FAR_DEG && search->range_deg > complete_deg + FAR_DEG &&
        is_aligned(judge, "geometry.direction", judge->checked->config->geometry.undecided.direction))
        margin *= RANGE_MARGIN;
    return fabs(judge->best.scale) != 1 && wins(judge, &judge->best, rival, margin);
}

static struct short_text comparison(double found, double stated)
{
    return text_short("%.0f%% against %.0f%% unexplained", 100 * sqrt(found), 100 * sqrt(stated));
}

static void add_direction(const struct judge *judge, struct explanation *explanation)
{
    const bool is_reversed = judge->checked->config->geometry.direction == DIRECTION_REVERSED;
    explanation_add(explanation, "geometry.direction", "%s",
                    direction_word(is_reversed ? DIRECTION_AS_GIVEN : DIRECTION_REVERSED));
}

static void add_axis(const struct judge *judge, const struct variant *variant,
                     struct explanation *explanation)
{
    explanation_add(explanation, "geometry.axis_offset_px", "%g",
                    round(10 * (judge->checked->config->geometry.scanner.axis_offset_px +
                                variant->shift_px * column_px(judge))) /
                            10 +
                        0.0);
}

/* A list or a file of angles is replaced whole, by even steps. */
static bool add_range(const struct judge *judge, struct explanation *explanation, struct error *error)
{
    struct geometry_config geometry = judge->checked->config->geometry;
    const struct angles_config *angles = &geometry.angles;
    const double scale = fabs(judge->best.scale);
    if (angles_are_even(angles)) {
        const bool has_step = angles->kind == ANGLES_STEP;
        explanation_add(explanation, has_step ? "geometry.angles_deg.step" : "geometry.angles_deg.range",
                        "%.4g", scale * (has_step ? angles->step_deg : angles->range_deg));
        return true;
    }
    int count = 0;
    double *angles_deg = NULL;
    geometry.direction = DIRECTION_AS_GIVEN;
    if (!geometry_angles(&geometry, &count, &angles_deg, error))
        return false;
    explanation_add(explanation, "geometry.angles_deg", "{\"start\": %g, \"step\": %.4g}", angles_deg[0],
                    scale * remainder(angles_deg[1] - angles_deg[0], 360));
    free(angles_deg);
    return true;
}

static bool explain_range(const struct judge *judge, const struct variant *rival,
                          struct explanation *explanation, struct error *error)
{
    const struct search *search = &judge->search;
    const struct variant *best = &judge->best;
    const double found_deg = search_range_deg(search, best);
    const bool is_incomplete = found_deg < search->complete_deg + 4;
    explanation_begin(
        explanation, FINDING_WRONG_ANGLES,
        "the projections fit a range of about %.0f degrees%s better than the %.0f of the geometry "
        "(%s), so the angles are misstated%s",
        found_deg, is_incomplete ? " or less" : "", search->range_deg,
        comparison(best->misfit.moving, judge->stated.misfit.moving).text,
        found_deg < search->range_deg ? ", or projections are missing at the start or the end" : "");
    explanation->is_slight =
        fabs(found_deg - search->range_deg) < GROSS_DEG ||
        (rival->misfit.moving - best->misfit.moving) * best->misfit.changes < GROSS_ANGLES_SHARE;
    if (!is_rigid(judge) || !(search->is_even || angles_are_even(&judge->checked->config->geometry.angles))) {
        explanation->advice = "correct the angle of each projection";
        return true;
    }
    explanation->advice = "or better the scanner's own figure";
    if (!add_range(judge, explanation, error))
        return false;
    struct variant unturned = {-best->scale, .shift_px = best->shift_px};
    if (best->scale < 0 && !search_measure(search, &unturned, error))
        return false;
    if (best->scale < 0 && explain_is_typed(judge->checked->config, "geometry.direction") &&
        wins(judge, best, &unturned, MARGIN))
        add_direction(judge, explanation);
    if (explain_is_typed(judge->checked->config, "geometry.axis_offset_px") && is_axis_wrong(judge, best))
        explanation_add(explanation, "geometry.axis_offset_px", "auto");
    return true;
}

static void explain_order(const struct judge *judge, const struct variant *variant,
                          struct explanation *explanation)
{
    const bool is_direction = variant->order == ORDER_AS_STATED && is_rigid(judge);
    explanation_begin(explanation, FINDING_WRONG_ANGLES, "the projections fit better %s (%s)",
                      is_direction                       ? "if the sample turned the other way"
                      : variant->order == ORDER_BY_ANGLE ? "with their angles in rising order"
                                                         : "with their poses in the opposite order",
                      comparison(variant->misfit.moving, judge->stated.misfit.moving).text);
    if (is_direction)
        add_direction(judge, explanation);
    else
        explanation->advice =
            "list projections.files and the geometry's angles or poses in the same order, or "
            "set projections.flip_columns if the images are mirrored";
    if (is_direction && is_axis_wrong(judge, variant))
        add_axis(judge, variant, explanation);
}

static void explain_axis(const struct judge *judge, struct explanation *explanation)
{
    const struct variant *centred = &judge->centred;
    explanation_begin(explanation, FINDING_WRONG_AXIS,
                      "the projections fit better with the centre of rotation %.0f pixels further %s%s (%s)",
                      fabs(centred->shift_px) * column_px(judge), centred->shift_px > 0 ? "right" : "left",
                      is_mirrored(judge, centred) ? ", as if its offset had the other sign" : "",
                      comparison(centred->misfit.whole, judge->stated.misfit.whole).text);
    if (is_rigid(judge))
        add_axis(judge, centred, explanation);
    else
        explanation->advice =
            "move the detector in the poses, or set projections.flip_columns if the images are "
            "mirrored";
}

static bool judge_variants(struct judge *judge, struct explanation *explanation, struct error *error)
{
    const struct search *search = &judge->search;
    judge->stated = (struct variant){.scale = 1};
    if (!search_measure(search, &judge->stated, error))
        return false;
    judge->centred = judge->stated;
    if (!find_axis(judge, error))
        return false;
    struct variant *best = &judge->best, *centred = &judge->centred;
    *best = *centred;
    /* Wrong angles show less in an arc that has few rays to spare. */
    const double poor = search->range_deg < search->complete_deg + FAR_DEG ? POOR_LASTING / 8 : POOR_LASTING;
    if (best->misfit.motion > LEAST_MOTION && best->misfit.lasting > CLEAN_LASTING &&
        !search_angles(search, best->misfit.lasting > poor, best, error))
        return false;
    /* Each claim is tested with all else as in the best variant, so that one fault is not blamed on another.
     */
    struct variant rival = {copysign(1, best->scale), .shift_px = best->shift_px};
    if (fabs(best->scale) != 1) {
        if (!search_measure(search, &rival, error))
            return false;
        const struct variant *closest =
            search_score(search, centred) < search_score(search, &rival) ? centred : &rival;
        if (is_range_wrong(judge, closest))
            return explain_range(judge, closest, explanation, error);
        *best = *closest;
    }
    rival = (struct variant){1, .shift_px = best->shift_px};
    const bool may_turn =
        best->scale < 0 &&
        !is_aligned(judge, "geometry.direction", judge->checked->config->geometry.undecided.direction);
    if (may_turn || best->order != ORDER_AS_STATED) {
        if (!search_measure(search, &rival, error))
            return false;
        if (wins(judge, best, &rival, MARGIN) && wins(judge, best, &judge->stated, MARGIN)) {
            explain_order(judge, best, explanation);
            return true;
        }
    }
    if (is_axis_wrong(judge, centred))
        explain_axis(judge, explanation);
    return true;
}

bool explain_geometry(const struct fit_scan *checked, struct explanation *explanation, struct error *error)
{
    *explanation = (struct explanation){0};
    struct misfit screened;
    if (!misfit_of_check(checked, &screened, error))
        return false;
    if (screened.whole == 0 || (!checked->config->geometry.is_axis_disputed && screened.whole < CLEAN_WHOLE &&
                                (screened.lasting < CLEAN_LASTING || screened.motion < LEAST_MOTION)))
        return true;
    struct coarse_stack stack = {0};
    struct pose *poses = NULL;
    struct judge judge = {.checked = checked};
    const bool ok =
        misfit_stack(&checked->stack, checked->poses, checked->is_left_out, &stack, error) &&
        geometry_poses_of_scan(&checked->config->geometry, checked->scan, &poses, error) &&
        search_open(&checked->context, &stack, poses, checked->scan->view_count, &judge.search, error) &&
        judge_variants(&judge, explanation, error);
    search_close(&judge.search);
    free(poses);
    coarse_free(&stack);
    return ok;
}
