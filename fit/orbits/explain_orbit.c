/* Judges the description of a helix, a stack or laminography by its consistency: the direction and the range
 * of the angles, the sign and the scale of the heights, the angle of laminography, and the place of the axis.
 */
#include "fit/explain.h"

#include "fit/orbits/bands.h"
#include "fit/orbits/trials.h"
#include "scan/poses.h"

#include <stdlib.h>

/* The unknowns are factors on the angles and on the heights or the steepness, and a shift of the axis in the
 * scan's pixels. */
enum { ANGLES, HEIGHTS, SHIFT };

/* The stated description stands if its misfit is under the first. Another one must stay under the second, and
 * divide the misfit by the third. */
static const double LEAST_MISFIT = 5e-4, MOST_MISFIT = 0.3, LEAST_GAIN = 3, LEAST_SIGMAS = 5;

/* What a change must gain over a simpler one. */
static const double SIMPLER_GAIN = 1.5;

/* Factors are tried from a third to three, in these steps. */
static const double FACTOR_STEP = 1.04;
enum { FACTOR_STEPS = 28, MOST_VIEWS = 480, LAMINOGRAPHY_SIDE = 96 };

/* Smaller errors are left to the alignment and to corrections.stack: a shift in coarse pixels, and a factor.
 */
static const double LEAST_SHIFT_PX = 0.75, LEAST_CHANGE = 0.025;

struct judge {
    const struct fit_scan *checked;
    struct coarse_stack stack;
    struct pose *poses; /* of its images, for the scan's pixels */
    double *turned_rad; /* from the first image */
};

/* Swings the source and the detector about the point of the axis that they look at. */
static struct pose steeper(const struct orbit *orbit, struct pose pose, double factor)
{
    const double angle_rad = pose_angle_rad(&pose), by_rad = (factor - 1) * orbit_laminography_rad(orbit);
    const struct vector pivot = {0, 0, orbit->height_mm + orbit->climb_mm};
    pose = pose_turned(pose_moved(pose, vector_scale(pivot, -1)), -angle_rad);
    struct vector *vectors[] = {&pose.source, &pose.middle, &pose.column, &pose.row};
    for (int i = 0; i < COUNT_OF(vectors); i++) {
        const struct vector turned = vector_turn((struct vector){vectors[i]->y, vectors[i]->z, 0}, by_rad);
        *vectors[i] = (struct vector){vectors[i]->x, turned.x, turned.y};
    }
    return pose_moved(pose_turned(pose, angle_rad), pivot);
}

static struct pose pose_of_trial(const void *context, const double *values, int image)
{
    const struct judge *judge = context;
    const struct orbit *orbit = &judge->checked->orbit;
    struct pose pose = pose_turned(judge->poses[image], (values[ANGLES] - 1) * judge->turned_rad[image]);
    pose.middle = vector_step(pose.middle, -values[SHIFT], pose.column);
    return orbit->kind == ORBIT_CIRCLE
               ? steeper(orbit, pose, values[HEIGHTS])
               : pose_moved(
                     pose, (struct vector){0, 0, (values[HEIGHTS] - 1) * (pose.source.z - orbit->height_mm)});
}

/* Lists the chords for a factor on the angles. */
static bool open_consistency(const struct judge *judge, double factor, struct consistency *consistency,
                             struct error *error)
{
    const struct coarse_stack *stack = &judge->stack, *const stacks[2] = {stack, stack};
    struct pose *poses = calloc((size_t)stack->view_count, sizeof *poses);
    *consistency = (struct consistency){0};
    for (int image = 0; poses && image < stack->view_count; image++)
        poses[image] = pose_of_trial(judge, (double[]){factor, 1, 0}, image);
    const bool ok = (poses || OUT_OF_MEMORY(error, "the poses")) &&
                    consistency_create(stacks, poses, &judge->checked->orbit, consistency, error);
    free(poses);
    return ok;
}

struct ranges {
    const struct judge *judge;
    struct trial (*trials)[2];
};

/* A feed is given for each turn, so the heights may have the same wrong factor as the angles. */
static bool measure_range(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct ranges *ranges = context;
    struct trial *trials = ranges->trials[index];
    struct consistency consistency;
    const struct pose_family family = {&consistency, pose_of_trial, .context = ranges->judge};
    trials[1] = trials[0];
    trials[1].values[HEIGHTS] = trials->values[ANGLES];
    const bool ok = open_consistency(ranges->judge, trials->values[ANGLES], &consistency, error) &&
                    trial_measure(&family, &trials[0], SEARCH_TERMS, error) &&
                    trial_measure(&family, &trials[1], SEARCH_TERMS, error);
    consistency_free(&consistency);
    return ok;
}

/* Each change must earn its place against the simpler descriptions before it. */
static void keep_if_better(const struct trial *trial, double gain, struct trial *best)
{
    if (trial_has_support(trial) &&
        gain * mismatch_misfit(&trial->mismatch) < mismatch_misfit(&best->mismatch) &&
        mismatch_evidence(&trial->mismatch) > mismatch_evidence(&best->mismatch))
        *best = *trial;
}

/* Whether a trial is clearly better than both of its neighbours, which saves the search beyond them. */
static bool is_minimum(const struct trial *trial, const struct trial *below, const struct trial *above)
{
    return mismatch_misfit(&trial->mismatch) < LEAST_MISFIT ||
           (mismatch_misfit(&trial->mismatch) < MOST_MISFIT &&
            mismatch_lead(&trial->mismatch, &below->mismatch) > LEAST_SIGMAS / 2 &&
            mismatch_lead(&trial->mismatch, &above->mismatch) > LEAST_SIGMAS / 2);
}

/* Tries each sign of the angles and of the heights: as they are, and then with the axis or the heights free.
 */
static bool try_signs(const struct judge *judge, const struct pose_family *family, struct trial *best,
                      struct error *error)
{
    const int count = judge->checked->orbit.kind == ORBIT_CIRCLE ? 2 : 4, bin = judge->stack.spec.bin[0];
    struct trial signs[4] = {
        {.values = {1, 1}}, {.values = {-1, 1}}, {.values = {1, -1}}, {.values = {-1, -1}}};
    if (!trials_measure(family, signs, count, SEARCH_TERMS, error))
        return false;
    for (int i = 1; i < count; i++)
        keep_if_better(&signs[i], SIMPLER_GAIN, best);
    for (int unknown = SHIFT; unknown >= HEIGHTS; unknown--) {
        struct trial probes[2] = {*best, *best};
        for (int side = 0; side < 2; side++)
            probes[side].values[unknown] +=
                (side ? 2 : -2) * (unknown == SHIFT ? LEAST_SHIFT_PX * bin : LEAST_CHANGE);
        if (!trials_measure(family, probes, 2, SEARCH_TERMS, error))
            return false;
        for (int i = 0, end = is_minimum(best, &probes[0], &probes[1]) ? 0 : count; i < end; i++) {
            struct trial trial = signs[i];
            trial.values[HEIGHTS] *= unknown == HEIGHTS ? 1.5 : 1;
            const double step = unknown == SHIFT ? bin / 2.0 : 0.04;
            if (!trial_search(family, unknown, step, unknown == SHIFT ? judge->stack.columns : 30, &trial,
                              error) ||
                !trial_search(family, unknown, step / 8, 6, &trial, error))
                return false;
            keep_if_better(&trial, SIMPLER_GAIN, best);
        }
    }
    return true;
}

static bool try_ranges(const struct judge *judge, struct trial *best, struct error *error)
{
    struct trial trials[2 * FACTOR_STEPS + 1][2] = {0}, ranged = *best;
    for (int i = 0; i < COUNT_OF(trials); i++)
        trials[i]->values[ANGLES] = pow(FACTOR_STEP, i % 2 ? (i + 1) / 2 : -i / 2),
        trials[i]->values[HEIGHTS] = 1;
    struct ranges ranges = {judge, trials};
    if (!pool_run(judge->checked->context.pool, measure_range, &ranges, 3, error))
        return false;
    if (is_minimum(trials[0], trials[1], trials[2]))
        return true;
    if (!pool_run(judge->checked->context.pool, measure_range, &ranges, COUNT_OF(trials), error))
        return false;
    for (int i = 0; i < 2 * COUNT_OF(trials); i++)
        keep_if_better(&trials[i / 2][i % 2], 1, &ranged);
    keep_if_better(&ranged, SIMPLER_GAIN, best);
    return true;
}

static void explain_heights(const struct judge *judge, double factor, struct explanation *explanation)
{
    const struct geometry_config *geometry = &judge->checked->config->geometry;
    if (geometry->scanner.laminography_deg != 0)
        explanation_add(explanation, "geometry.laminography_deg", "%.3g",
                        factor * geometry->scanner.laminography_deg);
    else if (geometry->feed_mm_per_turn != 0)
        explanation_add(explanation, "geometry.feed_mm_per_turn", fabs(factor) == 1 ? "%.10g" : "%.3g",
                        factor * geometry->feed_mm_per_turn);
    explanation->advice =
        !explanation->setting_count ? "correct the heights or the poses. They are those of source and "
                                      "detector, which rise if the sample is lowered"
        : fabs(factor) == 1         ? "since it is the climb of source and detector against the sample"
                                    : "or better the scanner's own figure";
}

static void explain_trial(const struct judge *judge, const struct trial *found, const struct trial *stated,
                          struct explanation *explanation)
{
    const struct geometry_config *geometry = &judge->checked->config->geometry;
    const double *values = found->values;
    const bool is_rigid = !geometry_has_poses(geometry),
               is_steep = judge->checked->orbit.kind == ORBIT_CIRCLE;
    const struct short_text gain =
        text_short("with a misfit of %.2g against %.2g", mismatch_misfit(&found->mismatch),
                   mismatch_misfit(&stated->mismatch));
    const bool is_other_range = fabs(fabs(values[ANGLES]) - 1) > LEAST_CHANGE;
    if (!is_other_range &&
        fabs(values[HEIGHTS] - 1) > (judge->checked->orbit.kind == ORBIT_STACK ? 0.2 : LEAST_CHANGE)) {
        explanation_begin(explanation, FINDING_WRONG_ANGLES,
                          "the projections fit better with %.3g times the %s, %s", values[HEIGHTS],
                          is_steep ? "angle of laminography" : "stated heights", gain.text);
        explain_heights(judge, values[HEIGHTS], explanation);
    } else if (is_other_range) {
        explanation_begin(explanation, FINDING_WRONG_ANGLES,
                          "the projections fit better with about %.2g times the angular step, %s",
                          fabs(values[ANGLES]), gain.text);
        explanation->advice = "correct geometry.angles_deg, whose range must cover all turns of the helix";
    } else if (fabs(values[SHIFT]) > LEAST_SHIFT_PX * judge->stack.spec.bin[0]) {
        const double shift_px = values[SHIFT] * judge->checked->scan->transform.bin;
        explanation_begin(explanation, FINDING_WRONG_AXIS,
                          "the projections fit better with the centre of rotation %.0f pixels further %s, %s",
                          fabs(shift_px), shift_px > 0 ? "right" : "left", gain.text);
        if (is_rigid)
            explanation_add(explanation, "geometry.axis_offset_px", "%g",
                            round(10 * (geometry->scanner.axis_offset_px + shift_px)) / 10 + 0.0);
        else
            explanation->advice = "move the detector in the poses";
    } else if (values[ANGLES] < 0) {
        explanation_begin(explanation, FINDING_WRONG_ANGLES,
                          "the projections fit better if the sample turned the other way, %s", gain.text);
        explanation->advice =
            is_rigid ? NULL : "correct the poses, or set projections.flip_columns if the images are mirrored";
    }
    if (explanation_is_found(explanation) && is_rigid && values[ANGLES] < 0)
        explanation_add(explanation, "geometry.direction", "%s",
                        direction_word(geometry->direction == DIRECTION_REVERSED ? DIRECTION_AS_GIVEN
                                                                                 : DIRECTION_REVERSED));
}

/* A long helix or stack is judged in its middle. */
static bool reduce_stack(const struct fit_scan *checked, struct coarse_stack *stack, struct error *error)
{
    const struct orbit *orbit = &checked->orbit;
    bool *is_left_out = calloc((size_t)orbit->view_count, sizeof *is_left_out);
    if (!is_left_out)
        return OUT_OF_MEMORY(error, "the check");
    const double middle_rad = orbit->views[orbit->view_count - 1].position_rad / 2;
    for (int view = 0; view < orbit->view_count; view++)
        is_left_out[view] =
            checked->is_left_out[view] ||
            (orbit->kind == ORBIT_STACK ? abs(2 * orbit->views[view].part + 1 - orbit->part_count) > 3
                                        : fabs(orbit->views[view].position_rad - middle_rad) > 4 * M_PI);
    const bool ok = coarse_reduce(&checked->stack, (int[]){1, 1}, MOST_VIEWS, is_left_out, stack, error);
    free(is_left_out);
    return ok;
}

/* The check's own stack has too few rows for the fine detail of a board. */
static bool load_stack(const struct judge *judge, struct coarse_stack *stack, struct error *error)
{
    const struct fit_scan *checked = judge->checked;
    const struct bands_request request = {&checked->context,
                                          checked->scan,
                                          checked->calibration,
                                          judge->poses,
                                          &checked->orbit,
                                          .most_columns = LAMINOGRAPHY_SIDE,
                                          .most_rows = LAMINOGRAPHY_SIDE};
    struct bands bands;
    const bool ok = bands_load(&request, &bands, error);
    *stack = bands.stacks[0];
    bands.stacks[0] = (struct coarse_stack){0};
    bands_free(&bands);
    return ok;
}

static bool open_judge(struct judge *judge, struct error *error)
{
    const struct fit_scan *checked = judge->checked;
    judge->turned_rad = calloc((size_t)checked->orbit.view_count, sizeof *judge->turned_rad);
    const bool ok =
        (judge->turned_rad || OUT_OF_MEMORY(error, "the check")) &&
        geometry_poses_of_scan(&checked->config->geometry, checked->scan, &judge->poses, error) &&
        poses_follow_corrections(&checked->config->corrections, checked->scan, judge->poses, error) &&
        (checked->orbit.kind == ORBIT_CIRCLE ? load_stack(judge, &judge->stack, error)
                                             : reduce_stack(checked, &judge->stack, error));
    for (int image = 0; ok && image < judge->stack.view_count; image++) {
        judge->poses[image] = judge->poses[judge->stack.views[image]];
        if (image > 0)
            judge->turned_rad[image] =
                judge->turned_rad[image - 1] +
                remainder(pose_angle_rad(&judge->poses[image]) - pose_angle_rad(&judge->poses[image - 1]),
                          2 * M_PI);
    }
    return ok;
}

bool explain_orbit(const struct fit_scan *checked, struct explanation *explanation, struct error *error)
{
    *explanation = (struct explanation){0};
    if (!orbit_has_consistency(&checked->orbit))
        return true;
    struct judge judge = {.checked = checked};
    struct trial stated = {.values = {1, 1, 0}};
    struct consistency consistency = {0};
    const struct pose_family family = {&consistency, pose_of_trial, &judge, checked->context.pool};
    bool ok = open_judge(&judge, error) && open_consistency(&judge, 1, &consistency, error) &&
              trial_measure(&family, &stated, SEARCH_TERMS, error);
    struct trial best = stated;
    /* The range of a stack is judged on one of its circles. */
    ok = ok && try_signs(&judge, &family, &best, error) &&
         (checked->orbit.kind != ORBIT_HELIX || try_ranges(&judge, &best, error));
    consistency_free(&consistency);
    const double misfits[2] = {mismatch_misfit(&stated.mismatch), mismatch_misfit(&best.mismatch)};
    if (ok)
        observer_note(
            checked->context.observer, NOTE_DETAIL,
            "fit: the orbit as stated leaves a misfit of %.3g in %.0f terms; with %.3g times the angles, "
            "%.3g times the heights and a shift of %.3g px, %.3g",
            misfits[0], stated.mismatch.count, best.values[ANGLES], best.values[HEIGHTS], best.values[SHIFT],
            misfits[1]);
    /* A description with hardly any terms, as that of parts that do not overlap, cannot be contradicted. */
    if (ok && misfits[0] > LEAST_MISFIT && misfits[1] < MOST_MISFIT && LEAST_GAIN * misfits[1] < misfits[0] &&
        stated.mismatch.count > best.mismatch.count / 10 &&
        mismatch_lead(&best.mismatch, &stated.mismatch) > LEAST_SIGMAS)
        explain_trial(&judge, &best, &stated, explanation);
    coarse_free(&judge.stack);
    free(judge.poses);
    free(judge.turned_rad);
    return ok;
}
