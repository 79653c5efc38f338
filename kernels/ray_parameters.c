#include "kernels/ray_parameters.h"

#include "geometry/pose.h"

#include <stdlib.h>

/* Views share their rays if no ray moves by more than this, which is what a texture unit resolves. */
static const double SHARED_RAY_VOXELS = 1.0 / 256;

/* Empty lanes are still packed and fetched, so quarter turns must save this share of the rays. */
static const double LEAST_SAVING = 0.2;

static void components_of(struct vector vector, double components[3])
{
    components[0] = vector.x;
    components[1] = vector.y;
    components[2] = vector.z;
}

static struct ray_view view_of(const struct ray_problem *problem, const struct pose *pose)
{
    const struct grid *grid = &problem->grid;
    const struct projector projector = pose_projector(pose);
    const struct vector center = {grid->center_mm[0], grid->center_mm[1], grid->center_mm[2]};
    const double depth = vector_dot(vector_minus(center, pose->source), projector.rows[2]);
    double origin[3], source[3], terms[3][3];
    for (int axis = 0; axis < 3; axis++)
        origin[axis] = grid_position_mm(grid, axis, 0);
    components_of(pose->source, source);
    components_of(pose->column, terms[0]);
    components_of(pose->row, terms[1]);
    components_of(pose_ray(pose, 0, 0), terms[2]);

    struct ray_view view = {.source_t = (float)-depth};
    for (int axis = 0; axis < 3; axis++)
        for (int term = 0; term < 3; term++) {
            const double offset_mm = term == 2 ? source[axis] - origin[axis] : 0;
            view.direction[axis][term] = (float)(terms[term][axis] / grid->voxel_mm[axis]);
            view.point[axis][term] = (float)((offset_mm + depth * terms[term][axis]) / grid->voxel_mm[axis]);
        }
    const double middles[3] = {(problem->columns - 1) / 2.0, (problem->rows - 1) / 2.0, 0};
    for (int i = 0; i < 3; i++) {
        double line[3], constant = 0;
        components_of(vector_step(projector.rows[i], middles[i], projector.rows[2]), line);
        for (int axis = 0; axis < 3; axis++) {
            view.matrix[i][axis] = (float)(line[axis] * grid->voxel_mm[axis]);
            constant += line[axis] * (origin[axis] - source[axis]);
        }
        view.matrix[i][3] = (float)constant;
    }
    return view;
}

/* The greatest value on the detector of a . (u, v, 1). */
static double greatest_on_detector(const struct ray_grid *grid, const double a[3])
{
    return fabs(a[0]) * (grid->columns - 1) / 2 + fabs(a[1]) * (grid->rows - 1) / 2 + a[2];
}

/* An axis is no ray's main axis if another component d of the direction, with one sign s, is larger all over
 * the detector: s d - c > 0 and s d + c > 0 for the axis's own component c. Both are linear in the pixel's
 * position. Near the diagonal neither x nor y dominates z that way, so their mean is tried too. */
static bool may_be_main_axis(const struct ray_grid *grid, const struct ray_view *view, int axis)
{
    static const double mixes[][2] = {{1, 0},     {-1, 0},     {0, 1},      {0, -1},
                                      {0.5, 0.5}, {0.5, -0.5}, {-0.5, 0.5}, {-0.5, -0.5}};
    const double margin = 1.001; /* for the kernels' rounding */
    const float *own = view->direction[axis], *first = view->direction[(axis + 1) % 3],
                *second = view->direction[(axis + 2) % 3];
    for (int mix = 0; mix < COUNT_OF(mixes); mix++) {
        double excess[2][3];
        for (int term = 0; term < 3; term++) {
            const double other = mixes[mix][0] * first[term] + mixes[mix][1] * second[term];
            excess[0][term] = margin * own[term] - other;
            excess[1][term] = -margin * own[term] - other;
        }
        if (greatest_on_detector(grid, excess[0]) < 0 && greatest_on_detector(grid, excess[1]) < 0)
            return false;
    }
    return true;
}

/* A bound on the distance, within the grid, between the same pixel's rays in two poses. A ray's point at
 * depth t is (1 - t) source + t pixel. */
static double ray_distance_mm(const struct ray_problem *problem, const struct pose *a, const struct pose *b)
{
    const struct grid *grid = &problem->grid;
    const double source_mm = vector_length(vector_minus(a->source, b->source)),
                 pixel_mm = vector_length(vector_minus(a->middle, b->middle)) +
                            vector_length(vector_minus(a->column, b->column)) * problem->columns / 2 +
                            vector_length(vector_minus(a->row, b->row)) * problem->rows / 2;
    const double deepest = (pose_radius_mm(a) + grid_reach_mm(grid)) / pose_detector_distance_mm(a);
    return deepest > 1 ? deepest * pixel_mm + fmax(deepest - 1, 1) * source_mm : fmax(source_mm, pixel_mm);
}

/* Takes a view that has the `wanted` pose and is in no group yet. A helix or several turns have many views at
 * one angle, and only the first few of them are tried. */
static int take_partner(const struct ray_problem *problem, const struct pose_angle *ranked, bool *is_grouped,
                        const struct pose *wanted)
{
    enum { MOST_TRIES = 64 };
    const int count = problem->view_count;
    const double tolerance_mm =
        SHARED_RAY_VOXELS * fmin(problem->grid.voxel_mm[0], problem->grid.voxel_mm[2]);
    const double least_rad =
        fmod(pose_angle_rad(wanted) - tolerance_mm / pose_radius_mm(wanted) + 2 * M_PI, 2 * M_PI);
    int low = 0;
    for (int high = count; low < high;) {
        const int middle = low + (high - low) / 2;
        if (ranked[middle].angle_rad < least_rad)
            low = middle + 1;
        else
            high = middle;
    }
    for (int i = 0; i < int_min(count, MOST_TRIES); i++) {
        const struct pose_angle *candidate = &ranked[(low + i) % count];
        if (!is_grouped[candidate->view] &&
            ray_distance_mm(problem, wanted, &problem->poses[candidate->view]) <= tolerance_mm) {
            is_grouped[candidate->view] = true;
            return candidate->view;
        }
    }
    return RAY_NO_VIEW;
}

static bool allows_quarter_turns(const struct ray_problem *problem, const struct ray_parameters *parameters)
{
    const struct grid *grid = &problem->grid;
    return problem->most_lanes >= RAY_TURNS && !problem->is_exact && !parameters->is_main_axis[2] &&
           grid->center_mm[0] == 0 && grid->center_mm[1] == 0 && grid->size[0] == grid->size[1] &&
           grid->voxel_mm[0] == grid->voxel_mm[1];
}

/* Returns false if too few views have partners. */
static bool group_by_quarter_turns(const struct ray_problem *problem, const struct pose_angle *ranked,
                                   bool *is_grouped, struct ray_parameters *parameters)
{
    int count = 0;
    for (int rank = 0; rank < problem->view_count; rank++) {
        if (is_grouped[ranked[rank].view])
            continue;
        if (count + 1 > (1 - LEAST_SAVING) * problem->view_count)
            return false;
        is_grouped[ranked[rank].view] = true;
        int *views = parameters->groups[count++].views;
        views[0] = ranked[rank].view;
        for (int turn = 1; turn < RAY_TURNS; turn++) {
            const struct pose wanted = pose_turned(problem->poses[views[0]], turn * M_PI_2);
            views[turn] = take_partner(problem, ranked, is_grouped, &wanted);
        }
    }
    parameters->lanes = RAY_TURNS;
    parameters->group_count = count;
    return true;
}

/* Whether the sources lie at about one height, so that views at similar angles see the same voxels. */
static bool is_level(const struct ray_problem *problem)
{
    double lowest_mm = INFINITY, highest_mm = -INFINITY;
    for (int view = 0; view < problem->view_count; view++) {
        lowest_mm = fmin(lowest_mm, problem->poses[view].source.z);
        highest_mm = fmax(highest_mm, problem->poses[view].source.z);
    }
    return highest_mm - lowest_mm <= 16 * problem->grid.voxel_mm[2];
}

static bool form_groups(const struct ray_problem *problem, struct ray_parameters *parameters,
                        struct error *error)
{
    const int count = problem->view_count;
    struct pose_angle *ranked = poses_by_angle(problem->poses, count);
    bool *is_grouped = calloc((size_t)count, sizeof *is_grouped);
    const bool ok = (ranked && is_grouped) || OUT_OF_MEMORY(error, "the projector's poses");
    if (ok && !(allows_quarter_turns(problem, parameters) &&
                group_by_quarter_turns(problem, ranked, is_grouped, parameters))) {
        const bool is_by_angle = is_level(problem);
        parameters->lanes = 1;
        parameters->group_count = count;
        for (int i = 0; i < count; i++)
            parameters->groups[i] =
                (struct ray_group){{is_by_angle ? ranked[i].view : i, RAY_NO_VIEW, RAY_NO_VIEW, RAY_NO_VIEW}};
    }
    free(is_grouped);
    free(ranked);
    return ok;
}

static bool is_finite_view(const struct ray_view *view)
{
    float sum = view->source_t;
    for (int i = 0; i < 3; i++) {
        for (int term = 0; term < 3; term++)
            sum += view->point[i][term] + view->direction[i][term] + view->matrix[i][term];
        sum += view->matrix[i][3];
    }
    return isfinite(sum);
}

bool ray_parameters_create(const struct ray_problem *problem, struct ray_parameters *parameters,
                           struct error *error)
{
    *parameters = (struct ray_parameters){.grid = {.columns = problem->columns, .rows = problem->rows},
                                          .view_count = problem->view_count,
                                          .is_exact = problem->is_exact};
    for (int axis = 0; axis < 3; axis++) {
        parameters->grid.size[axis] = problem->grid.size[axis];
        parameters->grid.voxel_mm[axis] = (float)problem->grid.voxel_mm[axis];
    }
    parameters->views = calloc((size_t)problem->view_count, sizeof *parameters->views);
    parameters->groups = calloc((size_t)problem->view_count, sizeof *parameters->groups);
    if (!parameters->views || !parameters->groups)
        return OUT_OF_MEMORY(error, "the projector's poses");
    for (int view = 0; view < problem->view_count; view++) {
        parameters->views[view] = view_of(problem, &problem->poses[view]);
        if (!(pose_detector_distance_mm(&problem->poses[view]) > 0) ||
            !is_finite_view(&parameters->views[view]))
            return REFUSE(
                error,
                "projection %d has no rays: its source lies in the detector's plane, or its distances "
                "are out of all proportion to the voxels; check the geometry",
                view);
        for (int axis = 0; axis < 3; axis++)
            parameters->is_main_axis[axis] |=
                may_be_main_axis(&parameters->grid, &parameters->views[view], axis);
    }
    return form_groups(problem, parameters, error);
}

void ray_parameters_free(struct ray_parameters *parameters)
{
    free(parameters->views);
    free(parameters->groups);
    *parameters = (struct ray_parameters){0};
}

/* A voxel is sampled from up to one voxel away. The box that covers that is convex, so if it lies ahead of
 * the source, the projections of its corners enclose its own. */
void ray_footprint(const struct ray_grid *grid, const struct ray_view *view, const struct span box[3],
                   struct span pixels[2])
{
    const double reach = 1.0625; /* with room for the kernels' rounding */
    const int counts[2] = {grid->columns, grid->rows};
    double lowest[2] = {INFINITY, INFINITY}, highest[2] = {-INFINITY, -INFINITY};
    int corners_ahead = 0;
    for (int corner = 0; corner < 8; corner++) {
        double mapped[3];
        for (int i = 0; i < 3; i++) {
            mapped[i] = view->matrix[i][3];
            for (int axis = 0; axis < 3; axis++)
                mapped[i] += view->matrix[i][axis] *
                             (corner >> axis & 1 ? span_end(box[axis]) - 1 + reach : box[axis].first - reach);
        }
        corners_ahead += mapped[2] > 0;
        for (int i = 0; i < 2; i++) {
            lowest[i] = fmin(lowest[i], mapped[i] / mapped[2]);
            highest[i] = fmax(highest[i], mapped[i] / mapped[2]);
        }
    }
    for (int i = 0; i < 2; i++)
        pixels[i] = corners_ahead < 8 ? (struct span){0, corners_ahead ? counts[i] : 0}
                                      : span_between((int)ceil(fmin(fmax(lowest[i], 0), counts[i])),
                                                     (int)floor(fmin(fmax(highest[i] + 1, 0), counts[i])));
}

struct span ray_rows_of_slices(const struct ray_parameters *parameters, struct span groups,
                               struct span slices)
{
    const struct ray_grid *grid = &parameters->grid;
    const struct span box[3] = {{0, grid->size[0]}, {0, grid->size[1]}, slices};
    struct span rows = {0};
    for (int group = groups.first; group < span_end(groups); group++) {
        /* A quarter turn maps the box onto itself, so a group's other views have the same footprint. */
        struct span pixels[2];
        ray_footprint(grid, &parameters->views[parameters->groups[group].views[0]], box, pixels);
        rows = span_hull(rows, pixels[1]);
    }
    return rows;
}
