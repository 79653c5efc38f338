/* Judges the range, the direction and the order of the angles, and the place of the axis, by opposite rays.
 * Fine detail shows small errors, and only smoothed rays rise above strong noise, so the rivals meet at three
 * smoothings, and the clearest outcome counts. */
#include "fit/explain.h"

#include "fit/rivals.h"
#include "fit/round_sample.h"
#include "scan/poses.h"

#include <stdlib.h>

static const struct smoothing SMOOTHINGS[] = {{1, 0}, {2, 6}, {2, 16}};

enum { LEAST_COLUMNS = 12 };

/* Smaller errors cost the volume under 10%. The axis's is in the scan's pixels, after binning. */
static const double GROSS_DEG = 4.5, GROSS_AXIS_PX = 3.5;

/* The detector's fixed pattern can mislead a weak correlation, or the symmetry of the mean projection. Those
 * count only for a shift of these shares of the width, as an offset with the wrong sign gives. */
static const double WEAK_AXIS_SHARE = 0.25, SYMMETRY_AXIS_SHARE = 0.15;

/* An axis that is that far off leaves opposite rays unrelated. */
static const double UNRELATED_MISFIT = 0.7;

/* Poses that move the detector leave up to this share of the slopes' squares, by errors of resampling. */
static const double MOST_RESAMPLING_SHARE = 0.1;

/* The best of many ranges or axes is believed only if its misfit is under this. */
static const double MOST_SEARCH_MISFIT = 0.4;

/* The rays at the very ends of half a turn are too few to tell the direction or the range. Up to the second
 * arc, they may agree by chance, so other ranges are tried in any case. */
static const double LEAST_DIRECTION_ARC_DEG = 185, FEW_PAIRS_ARC_DEG = 200;

/* A range that divides the misfit of opposite rays by this only needs to leave no greater residual. */
static const double CLEAR_GAIN = 2.5;

/* The mean projection's asymmetry counts if opposite line integrals differ by 14% (RMS). Another axis must
 * cut it by this factor, and must not lie in the air. */
static const double LEAST_ASYMMETRY = 1e-2, ASYMMETRY_GAIN = 20;

/* The ways in which the poses are given to the images. */
enum pose_order { ORDER_AS_STATED, ORDER_REVERSED, ORDER_RISING, ORDERS };

/* A later one takes precedence. */
enum fault { FAULT_NONE, FAULT_UNKNOWN, FAULT_DIRECTION, FAULT_ORDER, FAULT_AXIS, FAULT_RANGE };

struct outcome {
    enum fault fault;
    struct rival stated, found;
};

struct judge {
    const struct fit_scan *checked;
    struct sinogram sinograms[ORDERS]; /* all zeros for an order that is not tried */
    double range_deg;                  /* of the stated angles, with one step beyond the last */
    bool is_even;                      /* the angles are evenly spaced */
    struct outcome outcomes[COUNT_OF(SMOOTHINGS)];
};

/* From the view before to this one. */
static double step_rad(const struct pose *poses, int view)
{
    return remainder(pose_angle_rad(&poses[view]) - pose_angle_rad(&poses[view - 1]), 2 * M_PI);
}

static bool is_rigid(const struct judge *judge)
{
    return !geometry_has_poses(&judge->checked->config->geometry);
}

/* Whether the aligner was asked for a key of the geometry, and decided it. It sees finer detail. */
static bool is_aligned(const struct judge *judge, const char *key, bool is_undecided)
{
    return is_rigid(judge) && !explain_is_typed(judge->checked->config, key) && !is_undecided;
}

static bool may_move_axis(const struct judge *judge)
{
    return !is_aligned(judge, "geometry.axis_offset_px",
                       judge->checked->config->geometry.undecided.axis_offset);
}

static bool is_full_turn(const struct judge *judge)
{
    return sinogram_arc_deg(judge->sinograms) + 1.5 * judge->sinograms->step_deg > 350;
}

/* The shift that puts the axis in the middle of the uncropped images. */
static double middle_shift_px(const struct judge *judge)
{
    const struct coarse_stack *stack = &judge->checked->stack;
    const double crop_px = judge->checked->scan->transform.shift_px[0] / judge->checked->scan->transform.bin;
    return (stack->columns - 1) / 2.0 - (stack->shift_px[0] + crop_px) / stack->spec.bin[0] -
           judge->sinograms->axis_px;
}

static bool is_gross_shift(const struct judge *judge, double shift_px)
{
    return fabs(shift_px) * judge->checked->stack.spec.bin[0] > GROSS_AXIS_PX;
}

/* Poses that move the detector leave errors of resampling, which the noise does not account for. */
static bool is_steady(const struct judge *judge)
{
    return judge->sinograms->wobble < 1e-3;
}

static bool is_refuted(const struct judge *judge, const struct rival *rival)
{
    return (is_steady(judge) || rival->agreement.share > MOST_RESAMPLING_SHARE) &&
           sinogram_arc_deg(judge->sinograms) > LEAST_DIRECTION_ARC_DEG && rival_is_refuted(rival);
}

/* The other direction, and the other orders of the poses. */
static struct outcome judge_sense(const struct judge *judge, const struct rival *stated)
{
    const bool may_turn =
        sinogram_arc_deg(stated->sinogram) > LEAST_DIRECTION_ARC_DEG &&
        !is_aligned(judge, "geometry.direction", judge->checked->config->geometry.undecided.direction);
    /* What the aligner could not decide from finer detail needs stronger evidence. */
    const double strictness = is_aligned(judge, "geometry.direction", false) ? 2 : 1;
    struct outcome outcome = {FAULT_NONE, *stated, *stated};
    for (enum pose_order order = 0; order < ORDERS; order++) {
        struct rival other = {&judge->sinograms[order], .smoothing = stated->smoothing};
        if (other.sinogram->view_count < SINOGRAM_LEAST_VIEWS || (order != ORDER_RISING && !may_turn))
            continue;
        other = rival_changed(
            &other, (struct geometry_change){order == ORDER_AS_STATED ? -1 : 1, stated->change.shift_px});
        if (!rival_beats_twin(&other, stated, 0.3))
            continue;
        const struct rival rivals[2] = {rival_centred(&other), rival_centred(stated)};
        /* An order that pairs the same rays as the other direction must do clearly better than that. */
        if (rival_beats_twin(&rivals[0], outcome.fault ? &outcome.found : &rivals[1], strictness))
            outcome = (struct outcome){order == ORDER_AS_STATED ? FAULT_DIRECTION : FAULT_ORDER, rivals[1],
                                       rivals[0]};
    }
    return outcome;
}

/* A change of under a step only moves the places at which the views are interpolated. */
static bool is_other_range(const struct judge *judge, const struct rival *found, const struct rival *stated)
{
    const double scale = fabs(found->change.scale), misfit = rival_misfit(found);
    return judge->range_deg * fabs(scale - 1) > 0.75 * judge->sinograms->step_deg &&
           judge->range_deg * fmax(scale, 1) > LEAST_DIRECTION_ARC_DEG && misfit < MOST_SEARCH_MISFIT &&
           ((rival_beats(found, stated) && rival_misfit(stated) > 1.3 * misfit) ||
            (rival_outweighs(found, stated) && (!is_full_turn(judge) || misfit < rival_misfit(stated))));
}

/* Each fault is blamed only if no simpler one explains the rays as well. */
static bool judge_at_smoothing(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct judge *judge = context;
    const struct rival stated = rival_changed(
        &(struct rival){judge->sinograms, .smoothing = SMOOTHINGS[index]}, (struct geometry_change){1, 0});
    struct outcome *outcome = &judge->outcomes[index];
    *outcome = judge_sense(judge, &stated);
    const bool is_weak = sinogram_arc_deg(judge->sinograms) < FEW_PAIRS_ARC_DEG;
    if (!is_weak && !rival_is_beatable(&outcome->found))
        return true;
    struct rival reversed = stated;
    reversed.change.scale = -1;
    const struct rival nearby = outcome->fault == FAULT_ORDER
                                    ? outcome->found
                                    : rival_better(rival_centred(&stated), rival_centred(&reversed));
    const struct rival unshifted = rival_changed(&nearby, (struct geometry_change){nearby.change.scale, 0});
    const struct rival moved = may_move_axis(judge) ? rival_with_any_axis(&nearby) : unshifted;
    const bool is_far = fabs(moved.change.shift_px) > WEAK_AXIS_SHARE * judge->sinograms->columns;
    const bool is_axis_wrong =
        is_gross_shift(judge, moved.change.shift_px) &&
        (is_far ? rival_misfit(&unshifted) > UNRELATED_MISFIT &&
                      (is_steady(judge) ? rival_misfit(&moved) < MOST_SEARCH_MISFIT : rival_agrees(&moved))
                : rival_agrees(&moved)) &&
        rival_beats(&moved, &unshifted) && (rival_is_far_off(&unshifted) || !rival_has_support(&unshifted));
    if (is_axis_wrong)
        *outcome = (struct outcome){FAULT_AXIS, unshifted, moved};
    const struct rival *best = is_axis_wrong ? &moved : &nearby;
    if (!is_weak && !rival_is_beatable(best))
        return true;
    const struct rival scaled =
        best->sinogram->is_monotonic ? rival_with_any_range(best, middle_shift_px(judge)) : *best;
    if (is_other_range(judge, &scaled, best))
        *outcome = (struct outcome){FAULT_RANGE, *best, scaled};
    else if (!outcome->fault && is_refuted(judge, best))
        *outcome = (struct outcome){FAULT_UNKNOWN, *best, *best};
    return true;
}

/* A round sample places the axis by the symmetry of its mean projection. An axis nearer to the detector's
 * edge compares fewer columns and would win too easily, so it is not tried. */
static struct outcome judge_symmetry(const struct judge *judge, const struct rival *stated)
{
    const struct sinogram *sinogram = stated->sinogram;
    const struct asymmetry own = opposite_asymmetry(sinogram, 0);
    const struct outcome none = {FAULT_NONE, *stated, *stated};
    /* Defective columns that are left alone would pass for an uneven sample. */
    if (!is_full_turn(judge) || !is_steady(judge) || !may_move_axis(judge) ||
        !judge->checked->config->corrections.bad_pixels || own.mismatch <= LEAST_ASYMMETRY * own.signal)
        return none;
    double least = own.mismatch / own.signal / ASYMMETRY_GAIN, best_px = 0;
    for (int eighths = -8 * sinogram->columns; eighths <= 8 * sinogram->columns; eighths++) {
        const double shift_px = 2 * middle_shift_px(judge) + eighths / 8.0;
        if (opposite_overlap_px(sinogram, shift_px) < fmax(0.6 * opposite_overlap_px(sinogram, 0), 1.5))
            continue;
        const struct asymmetry other = opposite_asymmetry(sinogram, shift_px);
        if (other.signal > own.signal / ASYMMETRY_GAIN && other.mismatch < least * other.signal) {
            least = other.mismatch / other.signal;
            best_px = shift_px;
        }
    }
    /* What moves is safer evidence, since shading and defects of the detector do not. */
    const struct rival found = rival_changed(stated, (struct geometry_change){1, best_px});
    if (!is_gross_shift(judge, best_px) || fabs(best_px) < SYMMETRY_AXIS_SHARE * sinogram->columns ||
        (rival_has_support(stated) && rival_evidence(&found) < rival_evidence(stated) &&
         (!rival_is_far_off(stated) || rival_misfit(stated) < UNRELATED_MISFIT)))
        return none;
    return (struct outcome){FAULT_AXIS, *stated, found};
}

static struct short_text comparison(const struct outcome *outcome)
{
    return text_short("opposite rays correlate by %.3g, against %.3g", 1 - rival_misfit(&outcome->found),
                      1 - rival_misfit(&outcome->stated));
}

/* The size of the stack's pixels, in those of geometry.axis_offset_px. */
static double column_px(const struct judge *judge)
{
    return judge->checked->stack.spec.bin[0] * judge->checked->scan->transform.bin;
}

/* Adds the other direction if the rival has it, and clearly needs it. */
static void add_direction(const struct judge *judge, const struct rival *found,
                          struct explanation *explanation)
{
    const bool is_reversed = judge->checked->config->geometry.direction == DIRECTION_REVERSED;
    const struct rival unturned =
        rival_changed(found, (struct geometry_change){-found->change.scale, found->change.shift_px});
    if (found->change.scale < 0 &&
        (!explanation->setting_count || (explain_is_typed(judge->checked->config, "geometry.direction") &&
                                         rival_beats_twin(found, &unturned, 1))))
        explanation_add(explanation, "geometry.direction", "%s",
                        direction_word(is_reversed ? DIRECTION_AS_GIVEN : DIRECTION_REVERSED));
}

/* A list or a file of angles is replaced whole, by even steps. */
static bool add_range(const struct judge *judge, double scale, struct explanation *explanation,
                      struct error *error)
{
    struct geometry_config geometry = judge->checked->config->geometry;
    const struct angles_config *angles = &geometry.angles;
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

/* Scanners use round ranges and steps, so one that fits about as well is the likelier. */
static double rounded_range_deg(const struct judge *judge, const struct rival *found)
{
    const int count = judge->checked->stack.view_count;
    const double range_deg = judge->range_deg * fabs(found->change.scale);
    const double rounds_deg[] = {10 * round(range_deg / 10), text_rounded(range_deg / count, 2) * count};
    for (int i = 0; i < COUNT_OF(rounds_deg); i++) {
        const struct rival other =
            rival_changed(found, (struct geometry_change){found->change.scale * rounds_deg[i] / range_deg,
                                                          found->change.shift_px});
        if (fabs(rounds_deg[i] / range_deg - 1) < 0.01 && rival_misfit(&other) < 1.1 * rival_misfit(found))
            return rounds_deg[i];
    }
    return range_deg;
}

static bool explain_range(const struct judge *judge, const struct outcome *outcome,
                          struct explanation *explanation, struct error *error)
{
    const double found_deg = rounded_range_deg(judge, &outcome->found);
    explanation_begin(explanation, FINDING_WRONG_ANGLES,
                      "the projections fit a range of about %.0f degrees better than the %.0f of the "
                      "geometry (%s), so the angles are misstated%s",
                      found_deg, judge->range_deg, comparison(outcome).text,
                      found_deg < judge->range_deg ? ", or projections are missing at the start or the end"
                                                   : "");
    explanation->is_slight = fabs(found_deg - judge->range_deg) < GROSS_DEG;
    explanation->may_be_drift = !rival_is_far_off(&outcome->stated);
    if (!is_rigid(judge) || !(judge->is_even || angles_are_even(&judge->checked->config->geometry.angles))) {
        explanation->advice = "correct the angle of each projection";
        return true;
    }
    explanation->advice = "or better the scanner's own figure";
    if (!add_range(judge, found_deg / judge->range_deg, explanation, error))
        return false;
    add_direction(judge, &outcome->found, explanation);
    if (explain_is_typed(judge->checked->config, "geometry.axis_offset_px") &&
        is_gross_shift(judge, outcome->found.change.shift_px))
        explanation_add(explanation, "geometry.axis_offset_px", "auto");
    return true;
}

static void explain_sense(const struct judge *judge, const struct outcome *outcome,
                          struct explanation *explanation)
{
    const bool is_direction = outcome->fault == FAULT_DIRECTION && is_rigid(judge);
    explanation_begin(explanation, FINDING_WRONG_ANGLES, "the projections fit better %s (%s)",
                      is_direction ? "if the sample turned the other way"
                      : outcome->found.sinogram == &judge->sinograms[ORDER_RISING]
                          ? "with their angles in rising order"
                          : "with their poses in the opposite order",
                      comparison(outcome).text);
    if (is_direction)
        add_direction(judge, &outcome->found, explanation);
    else
        explanation->advice =
            "list projections.files and the geometry's angles or poses in the same order, or "
            "set projections.flip_columns if the images are mirrored";
}

static void explain_axis(const struct judge *judge, const struct rival *found,
                         struct explanation *explanation)
{
    const double shift_px = found->change.shift_px, middle_px = middle_shift_px(judge);
    explanation_begin(explanation, FINDING_WRONG_AXIS,
                      "opposite rays match with the centre of rotation %.0f pixels further %s%s",
                      fabs(shift_px) * column_px(judge), shift_px > 0 ? "right" : "left",
                      fabs(shift_px - 2 * middle_px) < 0.25 * fabs(middle_px)
                          ? ", as if its offset had the other sign"
                          : "");
    if (!is_rigid(judge)) {
        explanation->advice =
            "move the detector in the poses, or set projections.flip_columns if the images are mirrored";
        return;
    }
    const double offset_px =
        judge->checked->config->geometry.scanner.axis_offset_px + shift_px * column_px(judge);
    explanation_add(explanation, "geometry.axis_offset_px", "%g", round(10 * offset_px) / 10 + 0.0);
    add_direction(judge, found, explanation);
    /* The two ends of a short arc can be matched by a wrong axis, and so can the few columns at a detector's
     * edge. Such an axis is not adopted. */
    if (!is_full_turn(judge) || !rival_is_close(found))
        explanation->advice = "or correct geometry.angles_deg if the scan is incomplete";
}

static bool explain_outcome(const struct judge *judge, const struct outcome *outcome,
                            struct explanation *explanation, struct error *error)
{
    if (outcome->fault == FAULT_RANGE)
        return explain_range(judge, outcome, explanation, error);
    if (outcome->fault == FAULT_AXIS)
        explain_axis(judge, &outcome->found, explanation);
    else if (outcome->fault == FAULT_DIRECTION || outcome->fault == FAULT_ORDER)
        explain_sense(judge, outcome, explanation);
    else if (outcome->fault == FAULT_UNKNOWN) {
        explanation_begin(
            explanation, FINDING_WRONG_ANGLES,
            "projections that should be 180 degrees apart do not match (opposite rays correlate by %.2f), "
            "and no other range, direction or centre of rotation makes them",
            1 - rival_misfit(&outcome->stated));
        explanation->advice = "check geometry.angles_deg, and that no projections are missing: the scan may "
                              "have stopped before half a turn, or the sample may have moved";
        explanation->may_be_drift = true;
    }
    return true;
}

/* Makes the sinograms of the stated order, and of each other order that is not the same as it or as the other
 * direction. */
static bool create_sinograms(struct judge *judge, struct error *error)
{
    const struct fit_scan *checked = judge->checked;
    const int count = checked->stack.view_count;
    double least = INFINITY, most = -INFINITY, sum = 0;
    for (int view = 1; view < count; view++) {
        const double step = step_rad(checked->poses, view);
        least = fmin(least, step);
        most = fmax(most, step);
        sum += step;
    }
    judge->range_deg = to_degrees(fabs(sum)) * count / (count - 1);
    judge->is_even = most - least < 0.1 * fabs(sum) / count;
    struct pose *poses = calloc((size_t)count, sizeof *poses);
    struct pose_angle *by_angle = poses_by_angle(checked->poses, count);
    bool ok = (poses && by_angle) || OUT_OF_MEMORY(error, "the poses");
    for (enum pose_order order = 0; ok && order < ORDERS; order++) {
        const struct sinogram *stated = judge->sinograms;
        if ((order == ORDER_REVERSED && judge->is_even && stated->wobble < 0.01) ||
            (order == ORDER_RISING && stated->is_monotonic))
            continue;
        for (int view = 0; view < count; view++)
            poses[view] = checked->poses[order == ORDER_REVERSED ? count - 1 - view
                                         : order == ORDER_RISING ? by_angle[view].view
                                                                 : view];
        ok = sinogram_create(checked->context.pool, &checked->stack, poses, checked->is_left_out,
                             &judge->sinograms[order], error);
    }
    free(poses);
    free(by_angle);
    return ok;
}

/* The coarse volume's residual under a rival's geometry; infinite if that is no orbit. */
static bool measure_residual(const struct judge *judge, const struct rival *rival, double *moving,
                             struct error *error)
{
    const struct fit_scan *checked = judge->checked;
    struct pose *poses = calloc((size_t)checked->stack.view_count, sizeof *poses);
    if (!poses)
        return OUT_OF_MEMORY(error, "the poses");
    double turned_rad = 0;
    for (int view = 0; view < checked->stack.view_count; view++) {
        turned_rad += view ? step_rad(checked->poses, view) : 0;
        poses[view] = pose_turned(checked->poses[view], (rival->change.scale - 1) * turned_rad);
        poses[view].middle = vector_step(poses[view].middle, -rival->change.shift_px, poses[view].column);
    }
    struct residual residual;
    const bool ok =
        residual_of_poses(&checked->context, &checked->stack, poses, checked->is_left_out, &residual, error);
    *moving = ok ? residual.moving : INFINITY;
    free(poses);
    return ok || error->kind == ERROR_REFUSED;
}

/* The rays of a gear or a square bar also match at a fraction of half a turn, as if the range were a multiple
 * of the true one, and a short scan has too few pairs of its own to compete with that. The aliasing of a thin
 * wire or a narrow overlap can favour a range a few degrees off. But no volume explains features that move at
 * the wrong speed, so such a range must also leave a smaller residual. */
static bool confirm_range(const struct judge *judge, struct outcome *outcome, struct error *error)
{
    const double scale = fabs(outcome->found.change.scale);
    double stated = 0, found = 0;
    if (outcome->fault != FAULT_RANGE || scale < 0.96 || (scale > 1.15 && is_full_turn(judge)))
        return true;
    if (!measure_residual(judge, &outcome->stated, &stated, error) ||
        !measure_residual(judge, &outcome->found, &found, error))
        return false;
    observer_note(judge->checked->context.observer, NOTE_DETAIL,
                  "fit: with %.3g times the range, a coarse volume leaves %.3f of the changes unexplained, "
                  "against %.3f",
                  outcome->found.change.scale, found, stated);
    /* The less the opposite rays gain, the more the residual must: up to a fifth. A much longer range has
     * wider steps, whose streaks raise its residual. */
    double gain = 0;
    for (const struct outcome *each = judge->outcomes; each < judge->outcomes + COUNT_OF(SMOOTHINGS); each++)
        if (each->fault == FAULT_RANGE &&
            (rival_is_contradicted(&each->stated) ||
             (rival_is_beatable(&each->stated) && rival_is_certain(&each->found))))
            gain =
                fmax(gain, log(rival_misfit(&each->stated) / rival_misfit(&each->found)) / log(CLEAR_GAIN));
    /* A volume that adds more to the changes than it explains, as under heavy truncation, confirms nothing.
     */
    gain = found < 1 ? gain : 0;
    if (found > (0.8 + 0.2 * fmin(gain, scale > 1.04 && !is_full_turn(judge) ? 2.5 : 1)) * stated)
        outcome->fault = is_refuted(judge, &outcome->stated) ? FAULT_UNKNOWN : FAULT_NONE;
    return true;
}

/* A small gain at one smoothing can be aliasing. The true direction or order does no worse at any. */
static void confirm_sense(struct outcome *outcome)
{
    for (int i = 0;
         (outcome->fault == FAULT_DIRECTION || outcome->fault == FAULT_ORDER) && i < COUNT_OF(SMOOTHINGS);
         i++) {
        struct rival found = outcome->found, stated = outcome->stated;
        found.smoothing = stated.smoothing = SMOOTHINGS[i];
        found = rival_changed(&found, found.change);
        stated = rival_changed(&stated, stated.change);
        if (rival_has_support(&stated) && rival_misfit(&found) > 1.05 * rival_misfit(&stated))
            outcome->fault = FAULT_NONE;
    }
}

static bool judge_geometry(struct judge *judge, struct explanation *explanation, struct error *error)
{
    bool is_confirmed = false;
    if (!rival_confirm(judge->checked->context.pool, judge->sinograms, &is_confirmed, error))
        return false;
    /* Other orders of the poses are not among the probes. */
    if (is_confirmed && !judge->sinograms[ORDER_REVERSED].pixels && !judge->sinograms[ORDER_RISING].pixels)
        return true;
    if (!explain_lying_axis(judge->checked, explanation, error))
        return false;
    if (explanation_is_found(explanation))
        return true;
    if (!pool_run(judge->checked->context.pool, judge_at_smoothing, judge, COUNT_OF(SMOOTHINGS), error))
        return false;
    struct outcome best = judge->outcomes[0];
    for (const struct outcome *outcome = judge->outcomes; outcome < judge->outcomes + COUNT_OF(SMOOTHINGS);
         outcome++) {
        const struct agreement *sums = &outcome->stated.agreement;
        observer_note(judge->checked->context.observer, NOTE_DETAIL,
                      "fit: %.0f pairs of opposite rays correlate by %.3f; noise alone would allow %.3f. "
                      "They differ by %.4f of their slopes' squares",
                      sums->count, 1 - rival_misfit(&outcome->stated),
                      sums->count > 0 ? 1 - sums->noise / sums->signal : 0, sums->share);
        if (outcome->fault > best.fault ||
            (outcome->fault == best.fault && rival_evidence(&outcome->found) > rival_evidence(&best.found)))
            best = *outcome;
    }
    confirm_sense(&best);
    if (!confirm_range(judge, &best, error))
        return false;
    /* Rays that agree at any smoothing are not unrelated. */
    for (int i = 0; best.fault == FAULT_UNKNOWN && i < COUNT_OF(SMOOTHINGS); i++)
        if (rival_has_support(&judge->outcomes[i].stated) &&
            rival_misfit(&judge->outcomes[i].stated) < MOST_SEARCH_MISFIT)
            best.fault = FAULT_NONE;
    bool only_drifts = false;
    if (best.fault && best.fault != FAULT_AXIS &&
        !round_sample_only_drifts(judge->checked, &only_drifts, error))
        return false;
    best.fault = only_drifts ? FAULT_NONE : best.fault;
    if (best.fault <= FAULT_UNKNOWN) {
        const struct rival stated = rival_changed(&judge->outcomes[1].stated, (struct geometry_change){1, 0});
        const struct outcome symmetric = judge_symmetry(judge, &stated);
        best = symmetric.fault ? symmetric : best;
    }
    return explain_outcome(judge, &best, explanation, error);
}

bool explain_geometry(const struct fit_scan *checked, struct explanation *explanation, struct error *error)
{
    *explanation = (struct explanation){0};
    if (!checked->reprojected || checked->stack.columns < LEAST_COLUMNS ||
        checked->stack.view_count < SINOGRAM_LEAST_VIEWS)
        return true;
    struct judge judge = {.checked = checked};
    const bool ok = create_sinograms(&judge, error) && (judge.sinograms->view_count < SINOGRAM_LEAST_VIEWS ||
                                                        judge_geometry(&judge, explanation, error));
    for (enum pose_order order = 0; order < ORDERS; order++)
        sinogram_free(&judge.sinograms[order]);
    return ok;
}
