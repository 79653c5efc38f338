#include "geometry/texel_layout.h"

#include "core/text.h"

#include <stdlib.h>

/* The candidates, simplest first. The last, two views a quarter turn apart with the mirror, suits short
 * scans. */
static const struct symmetry SYMMETRIES[] = {{1, 1, false}, {2, 2, false}, {4, 4, false},
                                             {1, 1, true},  {2, 2, true},  {4, 2, true}};

/* Empty channels are still filtered and stored, so a later candidate must save this share of the fetches. */
static const double LEAST_SAVING = 0.2;

/* An error in depth changes a voxel's weight, 1 / depth^2. This relative error counts as much as one
 * pixel. */
static const double DEPTH_SHARE_PER_PX = 0.005;

enum { PROBE_DIRECTIONS = 8 };

struct ranked_view {
    int view;
    double angle_rad; /* from the orbit's start */
    bool is_placed;
};

struct search {
    const struct texel_request *request;
    struct ranked_view *ranked; /* by rising angle */
    double window_rad;          /* a partner that is farther off cannot meet the tolerance */
    struct texel_layout trial;
};

static double step_rad_of(const struct symmetry *symmetry)
{
    return 2 * M_PI / symmetry->turns;
}

static int lanes_of(const struct symmetry *symmetry)
{
    return symmetry->layer_views * (symmetry->is_mirrored ? 2 : 1);
}

/* The mean of the layer's views, each turned back onto the first, and of their mirror images. */
static struct pose layer_pose(const struct texel_layout *layout, const struct grid *grid,
                              const struct pose *poses, const int *views)
{
    struct pose mean = poses[views[0]];
    for (int step = 1, count = 1; step < layout->symmetry.layer_views; step++)
        if (views[step] != NO_VIEW)
            mean = pose_blended(mean, pose_turned(poses[views[step]], -step * step_rad_of(&layout->symmetry)),
                                1.0 / ++count);
    if (layout->symmetry.is_mirrored) {
        mean.source.z = mean.middle.z = grid_position_mm(grid, 2, layout->mirror_sum / 2.0);
        mean.column.z = mean.row.x = mean.row.y = 0;
    }
    return mean;
}

struct pose texel_layout_pose(const struct texel_layout *layout, const struct grid *grid,
                              const struct pose *poses, int index)
{
    const int step = index % layout->symmetry.layer_views;
    return pose_turned(layer_pose(layout, grid, poses, layout->views + index - step),
                       step * step_rad_of(&layout->symmetry));
}

/* The greatest distance between a point's projections under two poses. It is largest at the rim of the top
 * and the bottom slice, so only points there are probed. */
static double distance_px(const struct texel_request *request, double stretch, const struct pose *own,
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
            const struct vector miss = {(a.column_px - b.column_px) / stretch, a.row_px - b.row_px,
                                        (a.depth - b.depth) / (a.depth * DEPTH_SHARE_PER_PX)};
            const double squared = vector_dot(miss, miss);
            most_squared = isnan(squared) ? INFINITY : fmax(most_squared, squared);
        }
        probe = (struct vector){diagonal * (probe.x - probe.y), diagonal * (probe.x + probe.y), 0};
    }
    return sqrt(most_squared);
}

static double misplacement_px(const struct search *search, const int *views)
{
    const struct texel_request *request = search->request;
    const struct symmetry *symmetry = &search->trial.symmetry;
    const struct pose *poses = symmetry->is_mirrored ? request->upright_poses : request->poses;
    const double stretch = symmetry->is_mirrored ? request->upright_stretch : 1;
    const struct pose shared = layer_pose(&search->trial, request->grid, poses, views);
    double most_px = 0;
    for (int step = 0; step < symmetry->layer_views; step++)
        if (views[step] != NO_VIEW) {
            const struct pose used = pose_turned(shared, step * step_rad_of(symmetry));
            most_px = fmax(most_px, distance_px(request, stretch, &poses[views[step]], &used));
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
        const double misplaced_px = misplacement_px(search, views);
        if (misplaced_px <= search->request->tolerance_px) {
            candidate->is_placed = true;
            return misplaced_px;
        }
    }
    views[step] = NO_VIEW;
    return 0;
}

/* Packs all views under one symmetry, greedily by rising angle. Returns false if that takes more than
 * `most_layers`, or if a view is not symmetric about the mirror plane. */
static bool fill_layers(struct search *search, const struct symmetry *symmetry, double most_layers)
{
    struct texel_layout *trial = &search->trial;
    trial->symmetry = *symmetry;
    trial->lanes = lanes_of(symmetry);
    trial->layer_count = 0;
    trial->misplaced_px = 0;
    for (int rank = 0; rank < trial->view_count; rank++)
        search->ranked[rank].is_placed = false;
    for (int rank = 0; rank < trial->view_count; rank++) {
        struct ranked_view *first = &search->ranked[rank];
        if (first->is_placed)
            continue;
        first->is_placed = true;
        int *views = trial->views + (size_t)trial->layer_count++ * (size_t)symmetry->layer_views;
        for (int step = 0; step < symmetry->layer_views; step++)
            views[step] = step ? NO_VIEW : first->view;
        double misplaced_px = symmetry->is_mirrored ? misplacement_px(search, views) : 0;
        if (trial->layer_count > most_layers || misplaced_px > search->request->tolerance_px)
            return false;
        for (int step = 1; step < symmetry->layer_views; step++)
            misplaced_px =
                fmax(misplaced_px,
                     take_partner(search, first->angle_rad + step * step_rad_of(symmetry), views, step));
        trial->misplaced_px = fmax(trial->misplaced_px, misplaced_px);
    }
    return true;
}

/* The order of the grid's rotational symmetry about the axis. */
static int turns_of_grid(const struct grid *grid)
{
    if (grid->center_mm[0] != 0 || grid->center_mm[1] != 0)
        return 1;
    return grid->size[0] == grid->size[1] && grid->voxel_mm[0] == grid->voxel_mm[1] ? 4 : 2;
}

/* Locates the mirror plane among the slices, and the share of them on its longer side. Returns the reason why
 * the mirror cannot be used, or NULL. The views' own poses are checked later. */
static const char *find_mirror(const struct texel_request *request, int *mirror_sum, double *share)
{
    const struct grid *grid = request->grid;
    const struct span slices = request->slices;
    const double plane = (request->orbit->height_mm - grid_position_mm(grid, 2, 0)) / grid->voxel_mm[2];
    if (!(plane > slices.first && plane < span_end(slices) - 1))
        return "the volume lies to one side of the central plane";
    *mirror_sum = (int)lround(2 * plane);
    const int above = span_end(slices) - (*mirror_sum + 1) / 2, below = *mirror_sum / 2 + 1 - slices.first;
    *share = (double)int_max(above, below) / slices.count;
    if (*share > 1 - LEAST_SAVING)
        return "the volume lies mostly to one side of the central plane";
    if (fabs(2 * plane - *mirror_sum) > NEAR_PX)
        return "the central plane lies neither on a slice nor midway between two";
    return request->upright_poses ? NULL : request->mirror_obstacle;
}

static void explain(const struct texel_request *request, const char *mirror_obstacle,
                    struct texel_layout *layout)
{
    const struct symmetry *symmetry = &layout->symmetry;
    char *text = layout->reason;
    const size_t room = sizeof layout->reason;
    text_append(text, room, "%d projections in %d layers", layout->view_count, layout->layer_count);
    if (symmetry->layer_views > 1)
        text_append(text, room, ", each with projections a %s turn apart",
                    symmetry->turns == 4 ? "quarter" : "half");
    if (symmetry->is_mirrored)
        text_append(text, room, ", mirrored in the central plane");
    if (layout->misplaced_px > EXACT_PX)
        text_append(text, room, "; samples are misplaced by up to %.2g px", layout->misplaced_px);
    if (layout->lanes == 4)
        return;
    if (layout->lanes == request->most_lanes) {
        text_append(text, room, "; compute.lanes allows no more");
        return;
    }
    const int turns = turns_of_grid(request->grid);
    text_append(text, room, "; no more lanes because %s",
                turns == 1 ? "the volume is not centred on the axis"
                : symmetry->layer_views == 1
                    ? "too few projections have a partner a half or a quarter turn on"
                : turns == 2 ? "the volume or its voxels are not square in x and y"
                             : "too few projections have a partner a quarter turn on");
    if (!symmetry->is_mirrored)
        text_append(text, room, ", and %s",
                    mirror_obstacle ? mirror_obstacle : "the projections are not symmetric about one plane");
}

static int last_view_of(const int *views, int count)
{
    int last = 0;
    for (int i = 0; i < count; i++)
        last = int_max(last, views[i]);
    return last;
}

static int compare_layers(const void *a, const void *b, void *layer_views)
{
    return last_view_of(a, *(int *)layer_views) - last_view_of(b, *(int *)layer_views);
}

static void choose(struct search *search, struct texel_layout *layout)
{
    const struct texel_request *request = search->request;
    double mirror_share = 1, least_fetches = INFINITY;
    const char *mirror_obstacle = find_mirror(request, &search->trial.mirror_sum, &mirror_share);
    for (const struct symmetry *symmetry = SYMMETRIES; symmetry < SYMMETRIES + COUNT_OF(SYMMETRIES);
         symmetry++) {
        const double share = symmetry->is_mirrored ? mirror_share : 1;
        const double most_layers = (1 - LEAST_SAVING) * least_fetches / share;
        if (symmetry->turns > turns_of_grid(request->grid) || lanes_of(symmetry) > request->most_lanes ||
            (symmetry->is_mirrored && mirror_obstacle) ||
            most_layers * symmetry->layer_views < layout->view_count ||
            !fill_layers(search, symmetry, most_layers))
            continue;
        int *spare_views = layout->views;
        *layout = search->trial;
        search->trial.views = spare_views;
        least_fetches = layout->layer_count * share;
    }

    int layer_views = layout->symmetry.layer_views, index = layout->layer_count * layer_views;
    qsort_r(layout->views, (size_t)layout->layer_count, (size_t)layer_views * sizeof(int), compare_layers,
            &layer_views);
    layout->packed_count = round_up(index, VIEW_MULTIPLE);
    while (index < layout->packed_count)
        layout->views[index++] = NO_VIEW;
    explain(request, mirror_obstacle, layout);
}

/* A short scan is ranked from its start, so that every partner comes after the view that looks for it. */
static void rank_views(const struct orbit *orbit, struct ranked_view *ranked)
{
    int start = 0;
    for (int rank = 1; !orbit->is_closed && rank < orbit->view_count; rank++)
        if (orbit->views[orbit->by_angle[rank]].position_rad <
            orbit->views[orbit->by_angle[start]].position_rad)
            start = rank;
    for (int rank = 0; rank < orbit->view_count; rank++) {
        const int view = orbit->by_angle[(start + rank) % orbit->view_count];
        const double wrap_rad = start + rank < orbit->view_count ? 0 : 2 * M_PI;
        ranked[rank] = (struct ranked_view){view, orbit->views[view].angle_rad + wrap_rad, false};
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
                            4 * request->tolerance_px / fmax(rim_px, 1), *layout};
    search.trial.views = calloc(count, VIEW_MULTIPLE * sizeof(int));
    const bool ok = (search.ranked && search.trial.views && layout->views) ||
                    OUT_OF_MEMORY(error, "packing the projections");
    if (ok) {
        rank_views(orbit, search.ranked);
        choose(&search, layout);
    }
    free(search.trial.views);
    free(search.ranked);
    return ok;
}

void texel_layout_free(struct texel_layout *layout)
{
    free(layout->views);
    *layout = (struct texel_layout){0};
}
