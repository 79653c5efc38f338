#include "geometry/texel_layout.h"

#include "core/text.h"

#include <stdlib.h>

/* Empty channels are still filtered and stored, so four lanes must save this share of the time. */
static const double LEAST_SAVING = 0.2;

/* What slices cost in fetches of the other layouts, as measured on an H100: a fetch, since its texels are
 * used less often and miss the caches more; and packing a texel, without and with a sideways shift. */
static const double SLICES_FETCH_COST = 1.1, PACKING_COSTS[2] = {9, 20};

/* An error in depth changes a voxel's weight, 1 / depth^2. This relative error counts as much as one
 * pixel. */
static const double DEPTH_SHARE_PER_PX = 0.005;

enum { PROBE_DIRECTIONS = 8, TURNS = 4 };

struct ranked_view {
    int view;
    double angle_rad; /* from the orbit's start */
    bool is_placed;
};

struct search {
    const struct texel_request *request;
    struct ranked_view *ranked; /* by rising angle */
    double window_rad;          /* a partner that is farther off cannot meet the tolerance */
};

/* The mean of a layer's views, each turned back onto the first. */
static struct pose layer_pose(const struct pose *poses, const int *views, int layer_views)
{
    struct pose mean = poses[views[0]];
    for (int step = 1, count = 1; step < layer_views; step++)
        if (views[step] != NO_VIEW)
            mean = pose_blended(mean, pose_turned(poses[views[step]], -step * M_PI_2), 1.0 / ++count);
    return mean;
}

struct pose texel_layout_pose(const struct texel_layout *layout, const struct pose *poses, int index)
{
    const int step = index % layout->layer_views;
    return pose_turned(layer_pose(poses, layout->views + index - step, layout->layer_views), step * M_PI_2);
}

/* The greatest distance between a point's projections under two poses. It is largest at the rim of the top
 * and the bottom slice, so only points there are probed. */
static double distance_px(const struct texel_request *request, const struct pose *own,
                          const struct pose *used)
{
    const struct projector projectors[2] = {pose_projector(own), pose_projector(used)};
    const double scale = request->radius_mm / pose_radius_mm(own), diagonal = sqrt(0.5);
    struct vector probe = vector_scale(own->source, scale);
    double most_squared = 0;
    for (int i = 0; i < PROBE_DIRECTIONS; i++) {
        for (int end = 0; end < 2; end++) {
            probe.z = grid_position_mm(request->grid, 2,
                                       end ? span_end(request->slices) - 1 : request->slices.first);
            const struct detector_point a = projector_map(&projectors[0], probe),
                                        b = projector_map(&projectors[1], probe);
            const struct vector miss = {a.column_px - b.column_px, a.row_px - b.row_px,
                                        (a.depth - b.depth) / (a.depth * DEPTH_SHARE_PER_PX)};
            const double squared = vector_dot(miss, miss);
            most_squared = isnan(squared) ? INFINITY : fmax(most_squared, squared);
        }
        probe = (struct vector){diagonal * (probe.x - probe.y), diagonal * (probe.x + probe.y), 0};
    }
    return sqrt(most_squared);
}

static double misplacement_px(const struct texel_request *request, const int *views)
{
    const struct pose shared = layer_pose(request->poses, views, TURNS);
    double most_px = 0;
    for (int step = 0; step < TURNS; step++)
        if (views[step] != NO_VIEW) {
            const struct pose used = pose_turned(shared, step * M_PI_2);
            most_px = fmax(most_px, distance_px(request, &request->poses[views[step]], &used));
        }
    return most_px;
}

static int first_rank_from(const struct search *search, double angle_rad)
{
    int low = 0, high = search->request->orbit->view_count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (search->ranked[middle].angle_rad < angle_rad)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Finds a view for a layer's `step`, trying the nearest angles first. Many views may share one angle and all
 * be unsuitable, so it gives up after a few. Returns the layer's misplacement, or 0 if no view fits. */
static double take_partner(struct search *search, double angle_rad, int *views, int step)
{
    enum { MOST_TRIES = 8 };
    struct ranked_view *ranked = search->ranked;
    const int count = search->request->orbit->view_count;
    int after = first_rank_from(search, angle_rad), before = after - 1;
    for (int tries = 0; tries < MOST_TRIES;) {
        const double after_rad = after < count ? ranked[after].angle_rad - angle_rad : INFINITY;
        const double before_rad = before >= 0 ? angle_rad - ranked[before].angle_rad : INFINITY;
        if (!(fmin(after_rad, before_rad) <= search->window_rad))
            break;
        struct ranked_view *candidate = &ranked[after_rad <= before_rad ? after++ : before--];
        if (candidate->is_placed)
            continue;
        tries++;
        views[step] = candidate->view;
        const double misplaced_px = misplacement_px(search->request, views);
        if (misplaced_px <= search->request->tolerance_px) {
            candidate->is_placed = true;
            return misplaced_px;
        }
    }
    views[step] = NO_VIEW;
    return 0;
}

static int last_view_of(const int *views)
{
    int last = 0;
    for (int step = 0; step < TURNS; step++)
        last = int_max(last, views[step]);
    return last;
}

static int compare_layers(const void *a, const void *b)
{
    return last_view_of(a) - last_view_of(b);
}

/* Packs all views by quarter turns, greedily by rising angle. Returns false if that takes more than
 * `most_layers`. */
static bool fill_layers(struct search *search, double most_layers, struct texel_layout *layout)
{
    for (int rank = 0; rank < layout->view_count; rank++) {
        struct ranked_view *first = &search->ranked[rank];
        if (first->is_placed)
            continue;
        if (layout->layer_count + 1 > most_layers)
            return false;
        first->is_placed = true;
        int *views = layout->views + (size_t)layout->layer_count++ * TURNS;
        for (int step = 0; step < TURNS; step++)
            views[step] = step ? NO_VIEW : first->view;
        for (int step = 1; step < TURNS; step++)
            layout->misplaced_px = fmax(layout->misplaced_px,
                                        take_partner(search, first->angle_rad + step * M_PI_2, views, step));
    }
    qsort(layout->views, (size_t)layout->layer_count, TURNS * sizeof *layout->views, compare_layers);
    return true;
}

/* Returns the reason why quarter turns cannot be used, or NULL once they are laid out. */
static const char *try_quarter_turns(struct search *search, double most_layers, struct texel_layout *layout)
{
    const struct grid *grid = search->request->grid;
    if (search->request->orbit->kind == ORBIT_HELIX)
        return "the orbit is a helix";
    if (search->request->is_grid_turned)
        return "the grid is turned";
    if (grid->center_mm[0] != 0 || grid->center_mm[1] != 0)
        return "the volume is not centred on the axis";
    if (grid->size[0] != grid->size[1] || grid->voxel_mm[0] != grid->voxel_mm[1])
        return "the volume or its voxels are not square in x and y";
    struct texel_layout turned = {TEXEL_QUARTER_TURNS, TURNS, TURNS, layout->view_count,
                                  .views = layout->views};
    if (!fill_layers(search, most_layers, &turned))
        return "too few projections have a partner a quarter turn on";
    *layout = turned;
    return NULL;
}

/* A thread takes as long for fewer slices as for all of its own. */
static double view_voxels(const struct texel_request *request, enum texel_kind kind)
{
    return (double)request->slice_voxels * round_up(request->slices.count, THREAD_SLICES_OF(kind));
}

/* Returns the reason why slices cannot be used, or NULL with their cost relative to one lane's. */
static const char *try_slices(const struct texel_request *request, struct texel_layout *layout, double *cost)
{
    if (!request->accepts_slices)
        return "compute.symmetry \"exact\" rules out neighbouring slices";
    struct slice_lanes_request fit = {request->poses,
                                      request->axis_depths,
                                      layout->view_count,
                                      request->grid,
                                      request->slices,
                                      request->radius_mm,
                                      .tolerance_px = request->tolerance_px};
    double texels = 1;
    for (int axis = 0; axis < 2; axis++) {
        const struct span sampled = request->sampled_px[axis];
        const double middle = request->detector_px[axis] / 2.0;
        fit.extent_px[axis] = fmax(middle - sampled.first, span_end(sampled) - middle);
        texels *= sampled.count + SHIFT_RUN;
    }
    if (!slice_lanes_fit(&fit, &layout->slices, &layout->misplaced_px))
        return "the slices' distance on the detector varies too much";
    *cost = (SLICES_FETCH_COST * view_voxels(request, TEXEL_SLICES) / SLICE_LANES +
             PACKING_COSTS[layout->slices.shifts_columns] * layout->slices.classes * texels) /
            view_voxels(request, TEXEL_FLOAT);
    if (!(*cost < 1 - LEAST_SAVING))
        return "the volume is too small for packing neighbouring slices to pay";
    layout->kind = TEXEL_SLICES;
    layout->lanes = SLICE_LANES;
    return NULL;
}

static void explain(const char *const obstacles[2], struct texel_layout *layout)
{
    char *text = layout->reason;
    const size_t room = sizeof layout->reason;
    if (layout->kind == TEXEL_QUARTER_TURNS)
        text_append(text, room, "%d projections in %d layers, each with projections a quarter turn apart",
                    layout->view_count, layout->layer_count);
    else if (layout->kind == TEXEL_SLICES)
        text_append(text, room, "neighbouring slices, in %d class%s of depth%s, since %s",
                    layout->slices.classes, layout->slices.classes > 1 ? "es" : "",
                    layout->slices.shifts_columns ? " and shifted sideways" : "", obstacles[0]);
    else if (obstacles[0])
        text_append(text, room, "%s, and %s", obstacles[0], obstacles[1]);
    else
        text_append(text, room, "compute.lanes allows no more");
    if (layout->misplaced_px > EXACT_PX)
        text_append(text, room, "; samples are misplaced by up to %.2g px", layout->misplaced_px);
}

static void choose(struct search *search, struct texel_layout *layout)
{
    const char *obstacles[2] = {NULL, NULL};
    layout->lanes = layout->layer_views = 1;
    if (search->request->most_lanes >= TURNS) {
        struct texel_layout sliced = *layout;
        double cost = 1 - LEAST_SAVING;
        obstacles[1] = try_slices(search->request, &sliced, &cost);
        obstacles[0] = try_quarter_turns(search, fmin(cost, 1 - LEAST_SAVING) * layout->view_count, layout);
        if (obstacles[0] && !obstacles[1])
            *layout = sliced;
    }
    for (; layout->layer_views == 1 && layout->layer_count < layout->view_count; layout->layer_count++)
        layout->views[layout->layer_count] = layout->layer_count;
    int index = layout->layer_count * layout->layer_views;
    layout->packed_count = round_up(index, VIEW_MULTIPLE);
    while (index < layout->packed_count)
        layout->views[index++] = NO_VIEW;
    explain(obstacles, layout);
}

/* A short scan is ranked from its start, so that every partner comes after the view that looks for it. The
 * parts of a stack are ranked one after another, so far apart that no view looks for a partner in another. */
static void rank_views(const struct orbit *orbit, struct ranked_view *ranked)
{
    for (int part = 0, first = 0; orbit->by_angle && first < orbit->view_count; part++) {
        const int count = orbit->part_count ? orbit->parts[part].view_count : orbit->view_count,
                  *by_angle = orbit->by_angle + first;
        int start = 0;
        for (int rank = 1; !orbit->is_closed && rank < count; rank++)
            if (orbit->views[by_angle[rank]].position_rad < orbit->views[by_angle[start]].position_rad)
                start = rank;
        for (int rank = 0; rank < count; rank++) {
            const int view = by_angle[(start + rank) % count], turns = 4 * part + (start + rank >= count);
            ranked[first++] =
                (struct ranked_view){view, orbit->views[view].angle_rad + 2 * M_PI * turns, false};
        }
    }
}

bool texel_layout_choose(const struct texel_request *request, struct texel_layout *layout,
                         struct error *error)
{
    const struct orbit *orbit = request->orbit;
    const size_t count = (size_t)orbit->view_count;
    const double rim_px = request->radius_mm * orbit->magnification / vector_length(request->poses[0].column);
    *layout = (struct texel_layout){.view_count = orbit->view_count,
                                    .views = calloc(count, VIEW_MULTIPLE * sizeof(int))};
    struct search search = {request, calloc(count, sizeof *search.ranked),
                            4 * request->tolerance_px / fmax(rim_px, 1)};
    const bool ok = (search.ranked && layout->views) || OUT_OF_MEMORY(error, "packing the projections");
    if (ok) {
        rank_views(orbit, search.ranked);
        choose(&search, layout);
    }
    free(search.ranked);
    return ok;
}

void texel_layout_free(struct texel_layout *layout)
{
    free(layout->views);
    *layout = (struct texel_layout){0};
}
