/* A grid over the range finds the basins of the misfit, and pattern search with halving steps finds their
 * bottoms. Ties keep the earlier variant, so the stated description stands unless another is better. */
#include "fit/search.h"

#include <stdlib.h>

bool search_open(const struct fit_context *context, const struct coarse_stack *stack,
                 const struct pose *poses, int view_count, struct search *search, struct error *error)
{
    const size_t count = (size_t)view_count;
    *search = (struct search){context,
                              stack,
                              view_count,
                              calloc(count, sizeof *poses),
                              calloc((size_t)stack->view_count, sizeof *poses),
                              calloc(count, sizeof(double)),
                              .by_angle = poses_by_angle(poses, view_count)};
    if (!search->stated || !search->tried || !search->turns_rad || !search->by_angle)
        return OUT_OF_MEMORY(error, "the poses");
    double least = INFINITY, most = -INFINITY;
    search->stated[0] = coarse_pose(stack, poses[0]);
    for (int view = 1; view < view_count; view++) {
        const double step =
            remainder(pose_angle_rad(&poses[view]) - pose_angle_rad(&poses[view - 1]), 2 * M_PI);
        search->stated[view] = coarse_pose(stack, poses[view]);
        search->turns_rad[view] = search->turns_rad[view - 1] + step;
        least = fmin(least, step);
        most = fmax(most, step);
    }
    const double mean_step = fabs(search->turns_rad[view_count - 1]) / (view_count - 1);
    search->range_deg = to_degrees(mean_step * view_count);
    search->is_monotonic = mean_step > 0 && least * most >= 0;
    search->is_even = search->is_monotonic && most - least < 0.1 * mean_step;

    const struct pose *first = search->stated;
    const struct projector projector = pose_projector(first);
    search->complete_deg = 180 + to_degrees(2 * atan2(stack->columns * vector_length(first->column) / 2,
                                                      pose_detector_distance_mm(first)));
    search->axis_px = projector_map(&projector, (struct vector){0, 0, first->source.z}).column_px +
                      stack->shift_px[0] / stack->spec.bin[0];
    return true;
}

void search_close(struct search *search)
{
    free(search->stated);
    free(search->tried);
    free(search->turns_rad);
    free(search->by_angle);
}

bool search_measure(const struct search *search, struct variant *variant, struct error *error)
{
    for (int image = 0; image < search->stack->view_count; image++) {
        const int own = search->stack->views[image];
        const int view = variant->order == ORDER_REVERSED   ? search->view_count - 1 - own
                         : variant->order == ORDER_BY_ANGLE ? search->by_angle[own].view
                                                            : own;
        struct pose pose = pose_turned(search->stated[view], (variant->scale - 1) * search->turns_rad[view]);
        pose.middle = vector_step(pose.middle, -variant->shift_px, pose.column);
        search->tried[image] = pose;
    }
    if (!misfit_measure(search->context, search->stack, search->tried, &variant->misfit, error))
        return false;
    observer_note(
        search->context->observer, NOTE_DETAIL,
        "fit: %.1f degrees%s, axis moved by %.2f coarse pixels: misfit %.3f, moving %.3f, lasting %.3f",
        variant->scale * search->range_deg, variant->order == ORDER_AS_STATED ? "" : " in another order",
        variant->shift_px, variant->misfit.whole, variant->misfit.moving, variant->misfit.lasting);
    return true;
}

/* It falls from 2, for arcs with no rays to spare, to 1 for a turn. An arc that lacks rays fits nearly
 * anything. */
static double handicap(const struct search *search, const struct variant *variant)
{
    const double range_deg = search_range_deg(search, variant);
    const double lack = 1 - fmin(fmax((range_deg - 200) / 140, 0), 1),
                 shortfall = fmin(fmax((search->complete_deg - range_deg) / 10, 0), 1);
    return search->is_monotonic ? 1 + lack * lack + 1.5 * shortfall : 1;
}

/* Roughly the unexplained changes over the explained ones, so that a factor keeps its meaning as the misfit
 * nears 1. */
double search_score(const struct search *search, const struct variant *variant)
{
    const double moving = variant->misfit.moving;
    return handicap(search, variant) * moving / (1 - 0.8 * moving);
}

bool search_try_axis(const struct search *search, struct variant other, struct variant *best,
                     struct error *error)
{
    if (!search_measure(search, &other, error))
        return false;
    *best = other.misfit.whole < best->misfit.whole ? other : *best;
    return true;
}

bool search_try(const struct search *search, struct variant other, struct variant *best, struct error *error)
{
    if (!search_measure(search, &other, error))
        return false;
    *best = search_score(search, &other) < search_score(search, best) ? other : *best;
    return true;
}

/* Walks the axis's place, or else the scale, in steps of one size for as long as the fit improves. */
static bool walk(const struct search *search, bool moves_axis, double step, int most_steps,
                 struct variant *best, struct error *error)
{
    for (int steps = 0, sign = 1; steps < most_steps && sign;) {
        struct variant other = *best;
        *(moves_axis ? &other.shift_px : &other.scale) += sign * step;
        if (!(moves_axis ? search_try_axis : search_try)(search, other, best, error))
            return false;
        if (best->shift_px == other.shift_px && best->scale == other.scale)
            steps++;
        else
            sign = sign > 0 && steps == 0 ? -1 : 0;
    }
    return true;
}

bool search_axis(const struct search *search, struct variant *best, struct error *error)
{
    const int most_steps = 9;
    const double stated_px = best->shift_px;
    /* A mirrored image has the other sign, and turns the other way too. */
    for (int sign = 1; fabs(search->axis_px + stated_px) > 1 && sign >= -1; sign -= 2)
        if (!search_try_axis(search, (struct variant){sign, .shift_px = -2 * search->axis_px}, best, error))
            return false;
    const struct variant start = *best;
    bool ok = walk(search, true, 0.5, most_steps, best, error);
    /* A misfit that falls all the way is only losing the rays that could contradict it. */
    if (fabs(best->shift_px - start.shift_px) > 0.5 * most_steps - 0.1)
        *best = start;
    for (int halving = 2; ok && best->shift_px != stated_px && halving <= 4; halving++)
        ok = walk(search, true, ldexp(1, -halving), 1, best, error);
    return ok;
}

static struct variant with_range(const struct search *search, struct variant variant, double range_deg)
{
    variant.scale = copysign(range_deg / search->range_deg, variant.scale);
    return variant;
}

static struct variant turned_back(struct variant variant)
{
    variant.scale = -variant.scale;
    return variant;
}

/* The axis was placed under other angles, which biases it, so it is moved along with the range. */
static bool descend(const struct search *search, struct variant *best, struct error *error)
{
    const double degree = 1 / search->range_deg;
    return walk(search, true, 0.5, 4, best, error) && search_try(search, turned_back(*best), best, error) &&
           walk(search, false, 8 * degree, 3, best, error) && walk(search, true, 0.25, 2, best, error) &&
           walk(search, false, 4 * degree, 1, best, error) && walk(search, true, 0.125, 1, best, error) &&
           walk(search, false, 2 * degree, 1, best, error) && walk(search, false, degree, 1, best, error);
}

/* Descends from the two deepest minima of a grid over the range, other than the stated one. */
static bool search_far(const struct search *search, struct variant start, struct variant *best,
                       struct error *error)
{
    static const double GRID_DEG[] = {120, 150, 180, 200, 220, 240, 260, 280,
                                      300, 320, 340, 360, 400, 450, 540, 720};
    enum { COUNT = COUNT_OF(GRID_DEG) };
    struct variant grid[COUNT];
    double scores[COUNT];
    /* Arcs that lack rays cannot be told from each other. */
    int first = 0;
    while (search->range_deg < search->complete_deg && GRID_DEG[first] < search->complete_deg)
        first++;
    for (int i = first; i < COUNT; i++) {
        grid[i] = with_range(search, start, GRID_DEG[i]);
        if (!search_measure(search, &grid[i], error))
            return false;
        /* The aligner may have made up for wrong angles with a wrong axis. */
        if (grid[i].misfit.recentred < 0.9 * grid[i].misfit.moving &&
            !walk(search, true, 0.5, 3, &grid[i], error))
            return false;
        scores[i] = search_score(search, &grid[i]);
    }
    for (int taken = 0, previous = -1; taken < 2; taken++) {
        int deepest = -1;
        for (int i = first; i < COUNT; i++)
            if (i != previous && fabs(GRID_DEG[i] - search->range_deg) >= 10 &&
                (i == first || scores[i] <= scores[i - 1]) &&
                (i + 1 == COUNT || scores[i] <= scores[i + 1]) &&
                scores[i] < 1.5 * search_score(search, &start) &&
                (deepest < 0 || scores[i] < scores[deepest]))
                deepest = i;
        if (deepest < 0)
            break;
        if (!descend(search, &grid[deepest], error))
            return false;
        *best = search_score(search, &grid[deepest]) < search_score(search, best) ? grid[deepest] : *best;
        previous = deepest;
    }
    return true;
}

/* Scanners use round ranges and steps, so one that fits about as well is the likelier. */
static bool prefer_round(const struct search *search, struct variant *best, struct error *error)
{
    const double range_deg = search_range_deg(search, best);
    const double rounds_deg[] = {search->range_deg, 10 * round(range_deg / 10),
                                 text_rounded(range_deg / search->view_count, 2) * search->view_count};
    for (int i = 0; i < COUNT_OF(rounds_deg); i++) {
        struct variant other = with_range(search, *best, rounds_deg[i]);
        if (fabs(rounds_deg[i] - range_deg) > 3)
            continue;
        if (!search_measure(search, &other, error))
            return false;
        if (other.misfit.moving < 1.1 * best->misfit.moving) {
            *best = other;
            break;
        }
    }
    return true;
}

/* Far enough to stand out from the misfit's roughness, and near enough to stay in the basin. */
static const double PROBE_DEG = 6;

/* A range at which a turn is not yet complete. */
static const double NEARLY_TURN_DEG = 340;

/* A variant that leaves more is not yet the cure. */
static const double RUINED_LASTING = 0.08;

bool search_angles(const struct search *search, bool is_thorough, struct variant *best, struct error *error)
{
    const struct variant start = *best;
    struct variant reversed = {1, start.shift_px, .order = ORDER_REVERSED},
                   sorted = {1, start.shift_px, .order = ORDER_BY_ANGLE};
    const bool is_one_pass = search->is_monotonic && search->range_deg < 800;
    /* With even steps, the other order is the other direction. */
    if (!search_try(search, turned_back(start), best, error) ||
        (!search->is_even && !search_try(search, reversed, best, error)) ||
        (!is_one_pass && !search_try(search, sorted, best, error)))
        return false;
    if (!search->is_monotonic || best->order != ORDER_AS_STATED)
        return true;
    const struct variant oriented = *best;
    if (!walk(search, false, PROBE_DEG / search->range_deg, 1, best, error) ||
        (search->range_deg < NEARLY_TURN_DEG &&
         !search_try(search, with_range(search, oriented, 360), best, error)))
        return false;
    const bool is_improved = search_score(search, best) < 0.95 * search_score(search, &start);
    if (!is_improved && !is_thorough)
        return true;
    const bool is_complete =
        search_range_deg(search, best) > search->complete_deg || search->range_deg > search->complete_deg;
    bool ok = (!is_improved || !is_complete || descend(search, best, error)) &&
              search_far(search, oriented, best, error);
    /* The axis and the direction were chosen under the stated angles. If those are far off, so may they be.
     */
    struct variant unshifted = {.scale = 1};
    if (ok && best->misfit.lasting > RUINED_LASTING && (oriented.shift_px != 0 || oriented.scale < 0))
        ok = search_measure(search, &unshifted, error) && search_far(search, unshifted, best, error);
    if (ok && best->misfit.lasting > 2 * RUINED_LASTING && oriented.scale > 0)
        ok = search_far(search, turned_back(oriented), best, error);
    return ok && (fabs(best->scale) == 1 || prefer_round(search, best, error));
}
