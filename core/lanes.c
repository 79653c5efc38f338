#include "core/lanes.h"

#include "core/text.h"

#include <stdlib.h>

/* The texture unit resolves 1/256 pixel, so a mismatch this small changes nothing. */
static const double MISMATCH_PX = 1.0 / 256;

/* Partners are looked for within this angle, and then held to MISMATCH_PX. */
static const double SEARCH_RAD = 1e-4;

/* Empty lanes are still filtered and stored, so more lanes must save at least this share of the layers. */
static const double LEAST_SAVING = 0.2;

struct search {
    const struct pose *poses;
    const struct orbit *orbit;
    struct vector probes[6]; /* the volume's extremes */
    double *angles_rad;      /* in the order of orbit->by_angle */
    bool *is_placed;         /* likewise */
};

static bool sees_the_same(const struct search *search, int view, int partner, double turn_rad)
{
    const struct projector own = pose_projector(&search->poses[view]),
                           other = pose_projector(&search->poses[partner]);
    for (int i = 0; i < COUNT_OF(search->probes); i++) {
        const struct detector_point a = projector_map(&own, search->probes[i]);
        const struct detector_point b = projector_map(&other, vector_turn(search->probes[i], turn_rad));
        if (!(fabs(a.column_px - b.column_px) <= MISMATCH_PX && fabs(a.row_px - b.row_px) <= MISMATCH_PX &&
              fabs(a.depth - b.depth) <= 1e-5 * a.depth))
            return false;
    }
    return true;
}

/* Views are placed in rising order, so a partner never lies beyond a whole turn. */
static int take_partner(struct search *search, int rank, double turn_rad)
{
    const int *views = search->orbit->by_angle, count = search->orbit->view_count;
    const double wanted_rad = search->angles_rad[rank] + turn_rad;
    int low = rank, high = count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (search->angles_rad[middle] < wanted_rad - SEARCH_RAD)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < count && search->angles_rad[low] <= wanted_rad + SEARCH_RAD; low++)
        if (!search->is_placed[low] && sees_the_same(search, views[rank], views[low], turn_rad)) {
            search->is_placed[low] = true;
            return views[low];
        }
    return EMPTY_SLOT;
}

static void fill_layers(struct search *search, int lanes, struct lane_layout *layout)
{
    const int count = search->orbit->view_count;
    int slot = 0;
    for (int rank = 0; rank < count; rank++)
        search->is_placed[rank] = false;
    for (int rank = 0; rank < count; rank++) {
        if (search->is_placed[rank])
            continue;
        layout->views[slot++] = search->orbit->by_angle[rank];
        for (int lane = 1; lane < lanes; lane++)
            layout->views[slot++] = take_partner(search, rank, 2 * M_PI * lane / lanes);
    }
    layout->lanes = lanes;
    layout->layer_count = slot / lanes;
    layout->slot_count = round_up(slot, SLOT_MULTIPLE);
    while (slot < layout->slot_count)
        layout->views[slot++] = EMPTY_SLOT;
}

/* The most lanes whose turn maps the voxels onto each other, and what prevents more. */
static int lanes_of_grid(const struct grid *grid, int most_lanes, const char **obstacle)
{
    int lanes = 4;
    if (grid->center_mm[0] != 0 || grid->center_mm[1] != 0) {
        *obstacle = "the volume is not centred on the axis";
        lanes = 1;
    } else if (grid->size[0] != grid->size[1] || grid->voxel_mm[0] != grid->voxel_mm[1]) {
        *obstacle = "the volume or its voxels are not square in x and y";
        lanes = 2;
    }
    if (most_lanes < lanes)
        *obstacle = "compute.lanes allows no more";
    return int_min(lanes, most_lanes);
}

static void choose(struct search *search, const struct grid *grid, int most_lanes, struct lane_layout *layout)
{
    const char *obstacle = NULL;
    const int allowed = lanes_of_grid(grid, most_lanes, &obstacle);
    int best = 1, best_layers = search->orbit->view_count;
    for (int lanes = 2; lanes <= allowed; lanes *= 2) {
        fill_layers(search, lanes, layout);
        if (layout->layer_count <= (1 - LEAST_SAVING) * best_layers) {
            best = lanes;
            best_layers = layout->layer_count;
        }
    }
    if (layout->lanes != best)
        fill_layers(search, best, layout);
    if (best < allowed)
        obstacle = best == 2 ? "too few views have a partner a quarter turn on"
                             : "too few views have a partner a half or a quarter turn on";

    text_append(layout->reason, sizeof layout->reason, "%d views in %d layers", search->orbit->view_count,
                best_layers);
    if (best > 1)
        text_append(layout->reason, sizeof layout->reason,
                    ", since views a %s turn apart see the volume alike", best == 4 ? "quarter" : "half");
    if (best < 4)
        text_append(layout->reason, sizeof layout->reason, "; no more lanes because %s", obstacle);
}

bool lanes_choose(const struct pose *poses, const struct orbit *orbit, const struct grid *grid,
                  double radius_mm, int most_lanes, struct lane_layout *layout, struct error *error)
{
    const size_t count = (size_t)orbit->view_count;
    struct search search = {poses, orbit, .angles_rad = calloc(count, sizeof(double)),
                            .is_placed = calloc(count, sizeof(bool))};
    *layout = (struct lane_layout){.view_count = orbit->view_count,
                                   .views = calloc(count, SLOT_MULTIPLE * sizeof(int))};
    const bool ok =
        (search.angles_rad && search.is_placed && layout->views) || OUT_OF_MEMORY(error, "the lanes");
    if (ok) {
        for (int i = 0; i < COUNT_OF(search.probes); i++) {
            const double height_mm = grid_position_mm(grid, 2, i % 2 ? grid->size[2] - 1 : 0);
            search.probes[i] = vector_turn((struct vector){radius_mm, 0, height_mm}, i * M_PI / 3);
        }
        for (size_t rank = 0; rank < count; rank++)
            search.angles_rad[rank] = orbit->views[orbit->by_angle[rank]].angle_rad;
        choose(&search, grid, most_lanes, layout);
    }
    free(search.is_placed);
    free(search.angles_rad);
    return ok;
}

void lanes_free(struct lane_layout *layout)
{
    free(layout->views);
    *layout = (struct lane_layout){0};
}
