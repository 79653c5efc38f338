#include "align/stack/angle_grid.h"

#include "core/vector.h"

#include <stdlib.h>

/* Nodes extrapolated beyond each end of an arc, for the taps of the cubic interpolation. */
enum { PADDING = 3 };

static const double TURN_RAD = 2 * M_PI, SAME_ANGLE_RAD = 1e-5;

/* A gap of more than this many angular steps makes the scan a short scan. */
static const double MAX_FULL_TURN_GAP_STEPS = 3.5;

/* On each side of the wrap-around: the projections in one stencil, and the most that a wide fan may need. */
enum { WRAPAROUND_TAPS = 4, MAX_WRAPAROUND_VIEWS = 24 };

/* The arcs that get a wrap-around fit, in angular steps short of and beyond 180 degrees. A wider gap cannot
 * be interpolated across, and a wider overlap has enough conjugate pairs. */
static const double WIDEST_WRAPAROUND_GAP_STEPS = 3.1, WIDEST_WRAPAROUND_OVERLAP_STEPS = 8;

struct view_angle {
    double angle_rad;
    int view;
    bool is_chosen;
};

static int compare_angles(const void *left, const void *right)
{
    const struct view_angle *a = left, *b = right;
    return a->angle_rad < b->angle_rad ? -1 : a->angle_rad > b->angle_rad ? 1 : a->view - b->view;
}

/* Sorts the projections by angle, starting after the widest gap, and drops repeated angles. Returns how many
 * remain. */
static int sort_by_angle(const struct angle_grid_request *request, struct view_angle *sorted)
{
    for (int view = 0; view < request->view_count; view++) {
        const double angle_deg = fmod(fmod(request->angles_deg[view], 360) + 360, 360);
        sorted[view] = (struct view_angle){to_radians(angle_deg), view, false};
    }
    qsort(sorted, (size_t)request->view_count, sizeof *sorted, compare_angles);
    double start_rad = sorted[0].angle_rad;
    double widest_rad = start_rad + TURN_RAD - sorted[request->view_count - 1].angle_rad;
    for (int i = 1; i < request->view_count; i++)
        if (sorted[i].angle_rad - sorted[i - 1].angle_rad > widest_rad + SAME_ANGLE_RAD) {
            widest_rad = sorted[i].angle_rad - sorted[i - 1].angle_rad;
            start_rad = sorted[i].angle_rad;
        }
    for (int i = 0; i < request->view_count; i++)
        sorted[i].angle_rad += (sorted[i].angle_rad < start_rad ? TURN_RAD : 0) - start_rad;
    qsort(sorted, (size_t)request->view_count, sizeof *sorted, compare_angles);

    int count = 1;
    for (int i = 1; i < request->view_count; i++)
        if (sorted[i].angle_rad > sorted[count - 1].angle_rad + SAME_ANGLE_RAD)
            sorted[count++] = sorted[i];
    return count;
}

/* Sets the grid's step and extent. Returns the number of nodes before the omitted ones. */
static int lay_out(const struct angle_grid_request *request, double last_rad, int sorted_count,
                   struct angle_grid *grid)
{
    const double view_step_rad = last_rad / (sorted_count - 1);
    grid->is_closed = last_rad > M_PI && TURN_RAD - last_rad < MAX_FULL_TURN_GAP_STEPS * view_step_rad;
    grid->arc_rad = grid->is_closed ? TURN_RAD : last_rad;
    const double end_rad = grid->arc_rad - M_PI + 2 * request->half_fan_rad;
    if (end_rad <= 0)
        return 0;

    /* The step is a multiple of the scan's own, so that nodes fall on measured angles and need no
     * interpolation. */
    const double wanted_rad =
        fmax(fmin(grid->arc_rad, 2 * end_rad) / request->max_views, request->min_step_rad);
    const double stride = fmax(ceil(wanted_rad / view_step_rad - 0.1), 1);
    const int steps = (int)fmax(round((sorted_count - !grid->is_closed) / stride), 2);
    grid->step_rad = grid->arc_rad / steps;
    if (grid->is_closed) {
        grid->count = steps;
        grid->parallel_views = (struct span){0, steps};
        return steps;
    }
    const int end_nodes = (int)ceil(end_rad / grid->step_rad) + 1 + 2 * PADDING;
    const int fan_steps = (int)ceil(request->half_fan_rad / grid->step_rad);
    grid->count = int_min(steps + 1 + 2 * PADDING, 2 * end_nodes);
    grid->skipped = steps + 1 + 2 * PADDING - grid->count;
    grid->parallel_views =
        span_between(-fan_steps, (int)floor((grid->arc_rad - M_PI) / grid->step_rad) + fan_steps + 1);
    return end_nodes;
}

static double node_angle_rad(const struct angle_grid *grid, int node, int first_end_nodes)
{
    return grid->step_rad *
           (node - (grid->is_closed ? 0 : PADDING) + (node < first_end_nodes ? 0 : grid->skipped));
}

/* Binary search for the first of the two projections that bracket an angle, or outside the arc of the two
 * nearest. */
static int index_before(const struct view_angle *sorted, int count, double angle_rad)
{
    int low = 0, high = count - 1;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        *(sorted[middle].angle_rad <= angle_rad ? &low : &high) = middle;
    }
    return low;
}

/* Chooses the projection nearest to each node, then interpolates every node between the chosen ones. */
static void choose_views(struct view_angle *sorted, int sorted_count, int first_end_nodes,
                         struct angle_grid *grid)
{
    for (int node = 0; node < grid->count; node++) {
        const double angle_rad = node_angle_rad(grid, node, first_end_nodes);
        struct view_angle *before = &sorted[index_before(sorted, sorted_count, angle_rad)];
        before[before[1].angle_rad - angle_rad < angle_rad - before->angle_rad].is_chosen = true;
    }
    for (int i = 0; i < sorted_count; i++)
        if (sorted[i].is_chosen) {
            grid->views[grid->view_count] = sorted[i].view;
            sorted[grid->view_count++] = sorted[i];
        }
    const int chosen = grid->view_count;
    sorted[chosen] = (struct view_angle){.angle_rad = TURN_RAD};
    for (int node = 0; node < grid->count; node++) {
        const double angle_rad = node_angle_rad(grid, node, first_end_nodes);
        const int first = index_before(sorted, chosen + grid->is_closed, angle_rad);
        const double fraction =
            (angle_rad - sorted[first].angle_rad) / (sorted[first + 1].angle_rad - sorted[first].angle_rad);
        grid->blends[node] = (struct node_blend){first, (first + 1) % chosen, (float)fraction};
    }
}

/* Takes projections from one end of the arc inwards, skipping those less than 3/4 of a step from the last one
 * taken, as long as enough remain. */
static void choose_wraparound_views(const struct view_angle *sorted, int sorted_count, int half,
                                    struct angle_grid *grid)
{
    const int count = grid->count / 2, inwards = half ? -1 : 1;
    for (int taken = 0, skipped = 0, index = half ? sorted_count - 1 : 0; taken < count; index += inwards) {
        const int node = half ? grid->count - 1 - taken : taken;
        if (taken > 0 && count + skipped < sorted_count / 2 &&
            fabs(sorted[index].angle_rad - grid->wraparound_angles_rad[node - inwards]) <
                0.75 * grid->step_rad) {
            skipped++;
            continue;
        }
        grid->wraparound_angles_rad[node] = sorted[index].angle_rad;
        grid->views[node] = sorted[index].view;
        grid->blends[node] = (struct node_blend){node, node, 0};
        taken++;
    }
}

static bool create_for_wraparound(const struct angle_grid_request *request, const struct view_angle *sorted,
                                  int sorted_count, struct angle_grid *grid, struct error *error)
{
    if (sorted_count < 2 * WRAPAROUND_TAPS)
        return true;
    const double arc_rad = sorted[sorted_count - 1].angle_rad,
                 step_rad = fmax(arc_rad / (sorted_count - 1), request->min_step_rad);
    const double overlap_steps = (arc_rad - M_PI) / step_rad, fan_steps = request->half_fan_rad / step_rad;
    if (overlap_steps < -WIDEST_WRAPAROUND_GAP_STEPS || overlap_steps > WIDEST_WRAPAROUND_OVERLAP_STEPS)
        return true;
    const double reach_steps =
        fmin(fmax(overlap_steps / 2 + fan_steps, 0), MAX_WRAPAROUND_VIEWS - WRAPAROUND_TAPS);
    const int count = 2 * int_min(WRAPAROUND_TAPS + (int)reach_steps, sorted_count / 2);
    *grid = (struct angle_grid){.arc_rad = arc_rad,
                                .step_rad = step_rad,
                                .count = count,
                                .blends = calloc((size_t)count, sizeof *grid->blends),
                                .views = calloc((size_t)count, sizeof *grid->views),
                                .view_count = count,
                                .parallel_views = {0, 1},
                                .wraparound_taps = WRAPAROUND_TAPS,
                                .wraparound_angles_rad =
                                    calloc((size_t)count, sizeof *grid->wraparound_angles_rad)};
    if (!grid->blends || !grid->views || !grid->wraparound_angles_rad)
        return OUT_OF_MEMORY(error, "the angles");
    for (int half = 0; half < 2; half++)
        choose_wraparound_views(sorted, sorted_count, half, grid);
    return true;
}

static bool create_for_pairs(const struct angle_grid_request *request, struct view_angle *sorted,
                             int sorted_count, struct angle_grid *grid, struct error *error)
{
    const int first_end_nodes =
        sorted_count > 1 ? lay_out(request, sorted[sorted_count - 1].angle_rad, sorted_count, grid) : 0;
    if (grid->count == 0)
        return true;
    grid->blends = calloc((size_t)grid->count, sizeof *grid->blends);
    grid->views = calloc((size_t)grid->count, sizeof *grid->views);
    if (!grid->blends || !grid->views)
        return OUT_OF_MEMORY(error, "the angles");
    choose_views(sorted, sorted_count, first_end_nodes, grid);
    return true;
}

bool angle_grid_create(const struct angle_grid_request *request, struct angle_grid *grid, struct error *error)
{
    *grid = (struct angle_grid){0};
    struct view_angle *sorted = calloc((size_t)request->view_count + 1, sizeof *sorted);
    if (!sorted)
        return OUT_OF_MEMORY(error, "the angles");
    const int sorted_count = sort_by_angle(request, sorted);
    const bool ok = request->is_wraparound ? create_for_wraparound(request, sorted, sorted_count, grid, error)
                                           : create_for_pairs(request, sorted, sorted_count, grid, error);
    free(sorted);
    return ok;
}

void angle_grid_free(struct angle_grid *grid)
{
    free(grid->blends);
    free(grid->views);
    free(grid->wraparound_angles_rad);
    *grid = (struct angle_grid){0};
}

double angle_grid_position(const struct angle_grid *grid, int half, double gamma_rad)
{
    const double steps = grid->parallel_views.first + (half * M_PI + gamma_rad) / grid->step_rad;
    return grid->is_closed ? steps : steps + PADDING - half * grid->skipped;
}

struct span angle_grid_conjugate_views(const struct angle_grid *grid, double first_gamma_rad,
                                       double second_gamma_rad)
{
    const struct span all = {0, grid->parallel_views.count};
    if (grid->is_closed || grid->wraparound_taps)
        return all;
    /* The padding is only extrapolated, so keep away from it if the arc has room. */
    const double spare = (grid->arc_rad - M_PI) / grid->step_rad,
                 inset = fmin(fmax(spare / 4, 0), 0.9) - 0.01;
    const int first = (int)ceil(inset - first_gamma_rad / grid->step_rad);
    const int last = (int)floor(spare - inset - second_gamma_rad / grid->step_rad);
    return span_overlap(
        all, span_between(first - grid->parallel_views.first, last + 1 - grid->parallel_views.first));
}
