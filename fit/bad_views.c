/* A large residual alone does not make a view bad: a plate seen edge-on, metal and the ends of a short scan
 * have one too, and FDK reproduces much of a wrong view. But those come on gradually. So the series is cut
 * into pieces where it jumps: where a step is several times the distance at which the views there find their
 * neighbours. The pieces fall into two classes, which alternate unless a piece takes up where an earlier one
 * left off, and the smaller class does not belong.
 *
 * Black and blank views are taken out first, by their levels, since they may be the majority. */
#include "fit/bad_views.h"

#include "core/statistics.h"
#include "fit/still_views.h"
#include "fit/symmetry.h"

#include <stdlib.h>
#include <string.h>

/* A jump is this many times the local scale, and a weak one that share of it. */
static const float JUMP_RATIO = 3.2F, WEAK_JUMP = 0.6F;

/* The scale is at least this share of a view's contrast plus that share of its mean, so that a round sample
 * without noise has one. */
static const float LEAST_SCALE = 0.02F, ROUNDING = 0.002F;

/* A jump is drift if a shift leaves no more than this share of it. */
static const float UNEXPLAINED_SHARE = 0.4F;

/* A view is black if its brightest part has this much more attenuation than usual, and blank if it has under
 * this share of the usual mean. */
static const float BLACK_ATTENUATION = 2, BLANK_SHARE = 0.2F;

/* A level that noise or flicker could give, in the series' level steps, shows no sample. */
static const float NOISE_LEVEL_STEPS = 12;

/* A foreign piece at an end of the scan that has more of the views may be another scan. */
static const double MOST_END_SHARE = 0.1;

/* Views that lie further apart need not resemble each other. */
static const double MOST_STEP_DEG = 19;

enum { REACH = 5, MOST_PASSES = 4, LEAST_VIEWS = 8 };

static float distance(const struct view_series *series, int a, int b)
{
    return series_difference(series, series_image(series, a), series_image(series, b), 0);
}

/* The 5th percentile of a view's line integrals. */
static float brightest_of(const struct view_series *series, int place)
{
    struct small_image copy = series_mean(series, (struct span){place, 1});
    return statistics_select(copy.values, coarse_pixels(&series->stack), 0.05);
}

struct pieces {
    const struct view_series *series;
    float *scales, *scratch; /* for each place */
    int *firsts, count;      /* each piece's first place; then the series' end */
    float usual_scale, edge_on_contrast;
};

static struct span piece_at(const struct pieces *pieces, int index)
{
    return span_between(pieces->firsts[index], pieces->firsts[index + 1]);
}

/* A view's scale is its distance from the second nearest of the views around it. That is one step, also if
 * most of them are bad, or if one is its twin beyond a plane of symmetry. Jitter brings some views close by
 * chance, so the usual scale is no less than a third of the steps are, and more if they are irregular. */
static void measure_scales(struct pieces *pieces)
{
    const struct view_series *series = pieces->series;
    const size_t count = (size_t)series->count;
    float *nearest = pieces->scratch, *scales = pieces->scales;
    for (size_t place = 0; place < count; place++)
        nearest[place] = scales[place] = INFINITY;
    for (int a = 0; a < series->count; a++)
        for (int b = a + 1; b < int_min(a + REACH + 1, series->count); b++) {
            const float between = distance(series, a, b);
            for (int place = a; place <= b; place += b - a) {
                scales[place] = fminf(scales[place], fmaxf(nearest[place], between));
                nearest[place] = fminf(nearest[place], between);
            }
        }
    pieces->usual_scale = statistics_select(memcpy(nearest, scales, count * sizeof *scales), count, 0.6);
    for (int step = 0; step + 1 < series->count; step++)
        nearest[step] = distance(series, step, step + 1);
    pieces->usual_scale = fmaxf(pieces->usual_scale, statistics_select(nearest, count - 1, 0.33)) *
                          (1 + 2 * (float)series->irregularity);
}

/* The distance up to which two views count as neighbours. */
static float reach_between(const struct pieces *pieces, int a, int b)
{
    const struct view_series *series = pieces->series;
    float contrast = INFINITY;
    for (int place = a; place <= b; place += b - a) {
        const float *image = series_image(series, place);
        contrast = fminf(contrast, series_difference(series, image, NULL, image_mean(series, image)));
    }
    return JUMP_RATIO * fmaxf(fmaxf(fminf(pieces->scales[a], pieces->scales[b]), pieces->usual_scale),
                              LEAST_SCALE * contrast +
                                  ROUNDING * fabsf(image_mean(series, series_image(series, a))) + 1e-4F);
}

/* Across a gap in the angles, a step may be larger in proportion. */
static float widening_at(const struct view_series *series, int step)
{
    double beside_rad = INFINITY;
    for (int other = int_max(step - 2, 0); other <= int_min(step + 2, series->count - 2); other++)
        beside_rad = fmin(beside_rad, series_separation_rad(series, other, other + 1));
    return (float)(fmax(series_separation_rad(series, step, step + 1), 1e-6) / fmax(beside_rad, 1e-6));
}

/* Whether a jump is only a shift of the image and a change of the flux, which have their own corrections. A
 * view that is black or shows only air has not merely changed its flux. */
static bool is_shift_or_flicker(const struct view_series *series, int step, float reach, float most_shift)
{
    const float *a = series_image(series, step), *b = series_image(series, step + 1);
    const float sizes[2] = {series_difference(series, a, NULL, 0), series_difference(series, b, NULL, 0)};
    const float change = fabsf(image_mean(series, a) - image_mean(series, b));
    if (change > BLACK_ATTENUATION / 2 ||
        (fminf(sizes[0], sizes[1]) < BLANK_SHARE * fmaxf(sizes[0], sizes[1]) &&
         change > NOISE_LEVEL_STEPS * series->level_step))
        return false;
    const struct shift_fit fit = series_fit_shift(series, a, b, most_shift);
    return fit.rest <= fmaxf(UNEXPLAINED_SHARE * fit.whole, reach / JUMP_RATIO * 1.5F);
}

/* A plate that is longer than the field of view is wide gains matter ever faster as it turns edge-on, and
 * much of it in the last step. So a step may be larger if the views were already gaining before it. */
static float allowance_at(const struct view_series *series, int step)
{
    float masses[4], growth = 1;
    for (int i = 0; i < 4; i++)
        masses[i] = image_mean(series, series_image(series, int_clamp(step - 1 + i, 0, series->count - 1)));
    if (masses[0] > 0 && masses[2] > 0.7F * masses[1])
        growth = fmaxf(growth, masses[1] / masses[0]);
    if (masses[3] > 0 && masses[1] > 0.7F * masses[2])
        growth = fmaxf(growth, masses[2] / masses[3]);
    return fminf(growth * growth, 2.5F);
}

/* The piece that takes up where the one at `index` left off, if one does soon after the next; or else 0. */
static int sequel_of(const struct pieces *pieces, int index)
{
    enum { MOST_SKIPPED = 12 };
    const int last = pieces->firsts[index + 1] - 1;
    for (int other = index + 2; other < int_min(index + 2 + MOST_SKIPPED, pieces->count); other++) {
        const int first = pieces->firsts[other];
        const float jump =
            fminf(distance(pieces->series, last, last + 1), distance(pieces->series, first - 1, first));
        if (distance(pieces->series, last, first) < 0.6F * jump)
            return other;
    }
    return 0;
}

static void cut_where(struct pieces *pieces, const float *ratios, float least)
{
    pieces->count = 0;
    for (int step = 0; step + 1 < pieces->series->count; step++)
        if (ratios[step] > least)
            pieces->firsts[++pieces->count] = step + 1;
    pieces->firsts[++pieces->count] = pieces->series->count;
}

/* Once there is one clear jump, weaker ones count too if the series comes back from them: a bad view that was
 * cut off on one side only would take all later ones with it. */
static void cut_into_pieces(struct pieces *pieces)
{
    const struct view_series *series = pieces->series;
    float *ratios = pieces->scratch;
    bool has_jump = false;
    measure_scales(pieces);
    for (int step = 0; step + 1 < series->count; step++) {
        const float size = distance(series, step, step + 1);
        ratios[step] = 0;
        if (size <= WEAK_JUMP * JUMP_RATIO * pieces->usual_scale ||
            fminf(coarse_contrast(&series->stack, series->views[step]),
                  coarse_contrast(&series->stack, series->views[step + 1])) > pieces->edge_on_contrast)
            continue;
        const float reach =
            reach_between(pieces, step, step + 1) * widening_at(series, step) * allowance_at(series, step);
        ratios[step] = size > WEAK_JUMP * reach && !is_shift_or_flicker(series, step, reach, MOST_JITTER)
                           ? size / reach
                           : 0;
        has_jump |= ratios[step] > 1;
    }
    cut_where(pieces, ratios, has_jump ? 0 : 1);
    for (int index = 0; index + 2 < pieces->count; index++) {
        const int sequel = sequel_of(pieces, index);
        if (sequel)
            ratios[pieces->firsts[index + 1] - 1] = ratios[pieces->firsts[sequel] - 1] = INFINITY;
    }
    /* A jump that lasts may be a slip of the sample, which is larger than jitter. */
    for (int step = 0; step + 1 < series->count; step++)
        if (ratios[step] > 0 && ratios[step] < INFINITY &&
            is_shift_or_flicker(series, step, distance(series, step, step + 1) / ratios[step], MOST_SLIP))
            ratios[step] = 0;
    cut_where(pieces, ratios, 1);
}

/* Whether a view that does not belong where it is would continue the series elsewhere. */
static bool is_misplaced(const struct pieces *pieces, int place, const struct fit *fit)
{
    const struct view_series *series = pieces->series;
    for (int other = 0; other < series->count; other++)
        if (fit->faults[series->views[other]] == VIEW_GOOD &&
            distance(series, place, other) < 1.5F * fmaxf(pieces->scales[other], pieces->usual_scale))
            return true;
    return false;
}

/* A long foreign piece at an end, or several that belong elsewhere, are a break: leaving them out would not
 * give the others their true angles. */
static void mark_foreign_pieces(const struct pieces *pieces, struct fit *fit)
{
    enum { MOST_TRIED = 16, LEAST_MISPLACED = 3 };
    const struct view_series *series = pieces->series;
    /* The scratch holds each piece's class, as 1 or -1. */
    float *classes = pieces->scratch, class = 1;
    int balance = 0;
    for (int index = 0; index < pieces->count;) {
        const int sequel = sequel_of(pieces, index), next = sequel ? sequel : index + 1;
        for (int other = index; other < next; other++) {
            classes[other] = other == index ? class : -class;
            balance += (int)classes[other] * piece_at(pieces, other).count;
        }
        class = sequel ? class : -class;
        index = next;
    }
    const float foreign = balance >= 0 ? -1 : 1;
    for (int index = 0; index < pieces->count; index++)
        for (int place = pieces->firsts[index];
             classes[index] == foreign && place < pieces->firsts[index + 1]; place++)
            fit->faults[series->views[place]] = VIEW_GARBLED;
    int tried = 0, misplaced = 0;
    for (int index = 0; index < pieces->count && !fit->break_view; index++) {
        const struct span piece = piece_at(pieces, index);
        if (classes[index] != foreign)
            continue;
        misplaced += tried++ < MOST_TRIED && is_misplaced(pieces, piece.first, fit);
        if (misplaced >= int_max(LEAST_MISPLACED, tried / 2) ||
            ((index == 0 || index + 1 == pieces->count) &&
             piece.count > fmax(MOST_END_SHARE * series->count, 2)))
            fit->break_view = series->views[pieces->firsts[int_max(index, 1)]];
    }
    for (int place = 0; fit->break_view && place < series->count; place++)
        fit->faults[series->views[place]] = VIEW_GOOD;
}

static double mean_step_deg(const struct view_series *series)
{
    double sum_rad = 0;
    for (int place = 1; place < series->count; place++)
        sum_rad += series_separation_rad(series, place - 1, place);
    return to_degrees(sum_rad) / series->count;
}

/* Bad views that lie close together hide each other's jumps, until some are gone. */
static bool find_garbled(struct view_series *series, struct fit *fit, struct error *error)
{
    const size_t room = (size_t)series->count + 1;
    struct pieces pieces = {series, calloc(room, sizeof *pieces.scales), calloc(room, sizeof *pieces.scratch),
                            .firsts = calloc(room, sizeof *pieces.firsts)};
    const bool ok =
        ((pieces.scales && pieces.scratch && pieces.firsts) || OUT_OF_MEMORY(error, "the check")) &&
        coarse_edge_on_contrast(&series->stack, &pieces.edge_on_contrast, error);
    fit->break_view = 0;
    for (int pass = 0;
         ok && pass < MOST_PASSES && series->count >= LEAST_VIEWS && mean_step_deg(series) < MOST_STEP_DEG;
         pass++) {
        cut_into_pieces(&pieces);
        mark_foreign_pieces(&pieces, fit);
        if (!view_series_drop_faults(series, fit))
            break;
    }
    free(pieces.scales);
    free(pieces.scratch);
    free(pieces.firsts);
    return ok;
}

/* Whether most of a view's attenuation lies in its outer fifths, so that the sample may be gone in the next.
 */
static bool is_at_edge(const struct view_series *series, int place)
{
    const int columns = series->stack.columns;
    float sums[2] = {0};
    for (int i = 0; i < columns * series->stack.rows; i++)
        sums[5 * int_min(i % columns, columns - 1 - i % columns) < columns] += series_image(series, place)[i];
    return sums[1] > sums[0];
}

/* Marks the runs of views whose excess is at least 1, if they begin and end at once. A long plate darkens the
 * views gradually, and a small sample leaves the field of view at an edge. */
static void mark_runs(struct view_series *series, const float *excesses, enum view_fault fault,
                      struct fit *fit)
{
    for (int first = 0, end = 0; first < series->count; first = ++end) {
        while (end < series->count && excesses[end] >= 1)
            end++;
        bool is_abrupt = end > first && end - first < series->count;
        for (int side = 0; is_abrupt && side < 2; side++) {
            const int outer = side ? end : first - 1, inner = side ? end - 1 : first;
            is_abrupt = outer < 0 || outer == series->count ||
                        (fault == VIEW_BLACK
                             ? excesses[outer] < 0.3F * excesses[inner]
                             : excesses[outer] < excesses[inner] - 0.5F && !is_at_edge(series, outer));
        }
        for (int place = first; is_abrupt && place < end; place++)
            fit->faults[series->views[place]] = fault;
    }
    view_series_drop_faults(series, fit);
}

static float quantile_of(const float *values, int count, double fraction, float *scratch)
{
    return statistics_select(memcpy(scratch, values, (size_t)count * sizeof *values), (size_t)count,
                             fraction);
}

static bool find_empty(struct view_series *series, struct fit *fit, struct error *error)
{
    float *levels = calloc(2 * (size_t)series->count, sizeof *levels), *scratch = levels + series->count;
    if (!levels)
        return OUT_OF_MEMORY(error, "the check");
    for (int place = 0; place < series->count; place++)
        levels[place] = brightest_of(series, place);
    const float brightest = quantile_of(levels, series->count, 0.25, scratch);
    for (int place = 0; place < series->count; place++)
        levels[place] = (levels[place] - brightest) / BLACK_ATTENUATION;
    mark_runs(series, levels, VIEW_BLACK, fit);

    for (int place = 0; place < series->count; place++)
        levels[place] = image_mean(series, series_image(series, place));
    const float least = fmaxf(NOISE_LEVEL_STEPS * series->level_step, 0.003F);
    const float usual = quantile_of(levels, series->count, 0.5, scratch);
    for (int place = 0; place < series->count; place++)
        levels[place] = usual > least ? (1 - fabsf(levels[place]) / usual) / (1 - BLANK_SHARE) : 0;
    mark_runs(series, levels, VIEW_BLANK, fit);
    free(levels);
    return true;
}

/* If the views that are kept show nothing that turns, those that were dropped at an end may be the only ones
 * of the sample. Several are a break. Fewer stay in the scan if the rest has no contrast at all. */
static void reconsider_ends(const struct view_series *series, struct fit *fit)
{
    const int first = series->views[0], end = series->views[series->count - 1] + 1;
    const float *image = series_image(series, 0);
    if (first >= 3 && fit->faults[first - 1] == VIEW_GARBLED)
        fit->break_view = first;
    else if (end + 3 <= fit->view_count && fit->faults[end] == VIEW_GARBLED)
        fit->break_view = end;
    if (fit->break_view || series_difference(series, image, NULL, image_mean(series, image)) == 0)
        memset(fit->faults, 0, (size_t)fit->view_count * sizeof *fit->faults);
}

static bool find_faults(struct view_series *series, struct fit *fit, struct error *error)
{
    if (!find_empty(series, fit, error))
        return false;
    /* A helix may pass along a plain, round stretch of its sample, or through air. */
    const bool must_change = series->checked->orbit.kind != ORBIT_HELIX;
    if (must_change)
        still_views_find_copies(series, fit);
    if (!find_garbled(series, fit, error))
        return false;
    const int count = series->count;
    if (must_change && !still_views_find_stops(series, fit, error))
        return false;
    /* Beside a long stop, a step of ordinary motion looks like a break. */
    if (series->count < count && fit->break_view && !find_garbled(series, fit, error))
        return false;
    const bool is_whole = series->count == fit->view_count;
    fit->repeats_first = is_whole && series->checked->orbit.kind == ORBIT_CIRCLE && series->views[0] == 0 &&
                         series->views[series->count - 1] == series->count - 1 &&
                         still_views_close_turn(series);
    /* The sample may be missing from a part of a stack, or from the ends of a helix. */
    if (fit->break_view || series->checked->orbit.kind != ORBIT_CIRCLE || !still_views_fill_series(series))
        return true;
    reconsider_ends(series, fit);
    /* Defective columns that are left alone would pass for an uneven sample. */
    bool is_symmetric = true;
    if (is_whole && series->checked->config->corrections.bad_pixels &&
        !symmetry_measure(series, &is_symmetric, error))
        return false;
    fit->never_turned = !is_symmetric;
    return true;
}

bool bad_views_find(const struct fit_scan *checked, struct fit *fit, struct error *error)
{
    bool ok = true;
    for (int part = 0; ok && part < int_max(checked->orbit.part_count, 1) && !fit->break_view; part++) {
        struct view_series series;
        ok = view_series_create(checked, part, SERIES_MOST_ROWS, &series, error) &&
             (series.count < LEAST_VIEWS || find_faults(&series, fit, error));
        view_series_free(&series);
    }
    fit->fault_count = 0;
    for (int view = 0; view < fit->view_count; view++)
        fit->fault_count += fit->faults[view] != VIEW_GOOD;
    return ok;
}
