/* Filtered backprojection for a circular orbit, by Feldkamp, Davis and Kress, "Practical cone-beam
 * algorithm", J. Opt. Soc. Am. A 1, 612 (1984). For a source at radius R and a flat detector at distance D:
 *
 *     f(x) = sum over views of  db R D / (du U^2)  q(u, v)
 *     q    = h * (w D / sqrt(D^2 + u^2 + v^2) p)
 *
 * Here p are the line integrals, w the redundancy weights (1 / 2 for a full turn), and h the ramp kernel for
 * a pitch of one, convolved along the rows. db is the view's share of the angle, and du the pixel pitch. (u,
 * v) is where x projects, and U is its distance from the source along the detector's normal.
 *
 * The same formula serves laminography, whose circle lies beside the sample. In a stack, and in a helix under
 * the weighted formula, each view also has a weight at each height (geometry/height_weights.h).
 * methods/fdk/katsevich.c turns it into the exact formula for a helix, and methods/fdk/cone.c adds what it
 * lacks away from a circle's plane.
 *
 * This file computes each view's factor and projection matrix in double. The kernels apply them in float:
 * kernels/row.h the weights before the ramp, and the backprojectors 1 / U^2. */
#include "engine/engine.h"
#include "geometry/field_of_view.h"
#include "methods/fdk/cone.h"
#include "methods/fdk/filter.h"
#include "methods/fdk/katsevich.h"
#include "methods/fdk/redundancy.h"
#include "methods/fdk/resampling.h"

#include <stdlib.h>

/* D: the distance from the source to the detector, within the central plane. The perpendicular distance to a
 * pitched detector is shorter. */
static double level_distance_mm(const struct pose *pose)
{
    const struct vector normal = vector_cross(pose->column, pose->row);
    return fabs(vector_dot(pose_ray(pose, 0, 0), normal)) / hypot(normal.x, normal.y);
}

/* The factor db R D / (du U^2), for a voxel on the axis. */
static double weight_at_axis(const struct orbit *orbit, const struct pose *pose, double share_rad)
{
    const double depth = orbit_axis_depth(orbit, pose);
    return share_rad * pose_radius_mm(pose) /
           (level_distance_mm(pose) * vector_length(pose->column) * depth * depth);
}

static struct view_weights weights_of(const struct pose *pose, double scale, double position_rad)
{
    struct view_weights weights = {.scale = (float)scale, .position_rad = (float)position_rad};
    const struct vector terms[3] = {pose->column, pose->row, pose_ray(pose, 0, 0)};
    for (int i = 0; i < 3; i++) {
        const struct vector term =
            vector_scale(pose_in_view_frame(pose, terms[i]), 1 / vector_length(terms[2]));
        weights.ray[0][i] = (float)term.x;
        weights.ray[1][i] = (float)term.y;
        weights.ray[2][i] = (float)term.z;
    }
    const struct vector normal = vector_cross(pose->column, pose->row);
    weights.lean = (float)(normal.z * vector_length(terms[2]) / vector_dot(terms[2], normal));
    return weights;
}

/* What is derived for each view. */
struct view_poses {
    struct pose *levelled; /* of the detector that the filtered rows form */
    struct pose *in_grid;  /* with which it is backprojected, in the grid's frame */
    double *axis_depths, *shares_rad;
};

static void view_poses_free(struct view_poses *poses)
{
    free(poses->levelled);
    free(poses->in_grid);
    free(poses->axis_depths);
    free(poses->shares_rad);
}

/* Each view's factor for a voxel on the axis is applied before the ramp, times the scale for half floats. The
 * matrices are scaled so that 1 / w^2 is the rest of the distance weight divided by that scale, so
 * backprojection needs no factor of its own. */
static bool fill_view_tables(const struct problem *problem, const struct view_poses *poses,
                             struct parameters *parameters, struct error *error)
{
    const struct orbit *orbit = &problem->orbit;
    const struct texel_layout *layout = &parameters->layout;
    parameters->weights = calloc((size_t)layout->packed_count, sizeof *parameters->weights);
    parameters->matrices = calloc((size_t)layout->packed_count, sizeof *parameters->matrices);
    if (!parameters->weights || !parameters->matrices)
        return OUT_OF_MEMORY(error, "the projection matrices");
    double heaviest = 0;
    for (int view = 0; view < orbit->view_count; view++)
        heaviest = fmax(heaviest, weight_at_axis(orbit, &poses->levelled[view], poses->shares_rad[view]));
    const double stored_scale = STORED_LIMIT / parameters->row.attenuation_limit / heaviest,
                 axis_w = orbit_is_exact_helix(orbit) ? stored_scale : sqrt(stored_scale);
    parameters->layout.slices.axis_w = (float)axis_w;
    const float *flux = orbit->is_resampled ? NULL : problem->detector.flux;
    for (int index = 0; index < layout->packed_count; index++) {
        const int view = layout->views[index];
        if (view == NO_VIEW)
            continue;
        const struct pose *pose = &poses->levelled[view],
                          shared = texel_layout_pose(layout, poses->in_grid, index);
        parameters->weights[index] =
            weights_of(pose, stored_scale * weight_at_axis(orbit, pose, poses->shares_rad[view]),
                       orbit->views[view].position_rad);
        parameters->weights[index].flux = flux ? flux[view] : 0;
        parameters->weights[index].column_box = filter_column_box(problem, pose, parameters->row.columns);
        const double depth =
            layout->layer_views > 1 ? orbit_axis_depth(orbit, &shared) : poses->axis_depths[view];
        parameters->matrices[index] = view_matrix_of(&shared, &parameters->grid, axis_w / depth);
    }
    return !orbit_is_exact_helix(orbit) ||
           katsevich_prepare(orbit, poses->levelled, stored_scale, parameters, error);
}

/* The axis is not upright in a turned grid's frame. */
static double computed_radius_mm(const struct problem *problem)
{
    return grid_is_turned(&problem->volume.grid)
               ? INFINITY
               : field_computed(&problem->orbit, &problem->volume).radius_mm;
}

/* The kernels get the line integrals of a virtual detector. */
static void describe_detector(const struct problem *problem, struct parameters *parameters)
{
    const struct detector_response *detector = &problem->detector;
    const struct orbit *orbit = &problem->orbit;
    parameters->row = detector->row;
    parameters->gains = orbit->is_resampled ? NULL : detector->gains;
    if (!orbit->is_resampled)
        return;
    parameters->real_detector =
        (struct real_detector){problem->poses, orbit->poses, detector->row, detector->gains, detector->flux};
    parameters->row =
        (struct row_parameters){orbit->columns, orbit->rows, SAMPLE_FLOAT32, .uniform_gain = {0, 1},
                                .attenuation_limit = 2 * detector->row.attenuation_limit};
}

static bool mask_volume(const struct problem *problem, struct parameters *parameters, struct error *error)
{
    const struct field_of_view *field = &problem->orbit.field;
    return field_create_mask(&problem->orbit, &problem->volume, &parameters->mask, error) &&
           (mask_holds_any(&parameters->mask, &parameters->grid) ||
            REFUSE(error,
                   "no voxel lies in the field of view, which is %.4g mm across and on the axis runs from "
                   "z = %.4g to %.4g mm; check volume.center_mm and volume.voxel_mm",
                   2 * field->radius_mm, field->bottom_mm, field->top_mm));
}

/* Sets up the filtered rows, and derives the poses from the detector that they form. */
static bool level_rows(const struct problem *problem, struct parameters *parameters, struct view_poses *poses,
                       struct error *error)
{
    const struct orbit *orbit = &problem->orbit;
    const size_t count = (size_t)orbit->view_count;
    const struct resampling resampling = resampling_choose(
        orbit->poses, orbit, parameters->row.columns,
        orbit->kind != ORBIT_CIRCLE || mask_has_end_slices(&parameters->mask, parameters->mask.slices));
    struct pose *used = calloc(count, sizeof *used);
    *poses = (struct view_poses){calloc(count, sizeof *poses->levelled), NULL,
                                 calloc(count, sizeof *poses->axis_depths), redundancy_shares_rad(orbit)};
    if (used && poses->levelled && poses->axis_depths && poses->shares_rad) {
        for (int view = 0; view < orbit->view_count; view++) {
            poses->levelled[view] = resampling_levelled_pose(&resampling, orbit->poses[view]);
            used[view] = orbit_is_exact_helix(orbit) ? katsevich_middle_pose(orbit, poses->levelled, view)
                                                     : poses->levelled[view];
            poses->axis_depths[view] = orbit_axis_depth(orbit, &used[view]);
        }
        poses->in_grid = poses_in_grid_frame(used, orbit->view_count, &parameters->grid);
    }
    free(used);
    return (poses->in_grid || OUT_OF_MEMORY(error, "the poses")) &&
           resampling_apply(&resampling, parameters, error);
}

static bool choose_texel_layout(const struct problem *problem, const struct view_poses *poses,
                                const struct footprint *footprint, struct parameters *parameters,
                                struct error *error)
{
    const struct orbit *orbit = &problem->orbit;
    const struct grid *grid = &parameters->grid, unturned = grid_unturned(*grid);
    const bool is_near = problem->accepts_near_symmetry;
    const double radius_mm = fmin(computed_radius_mm(problem), grid_reach_mm(&unturned));
    const struct texel_request request = {
        .orbit = orbit,
        .poses = poses->in_grid,
        .radius_mm = is_near ? fmax(radius_mm, orbit->field.radius_mm) : radius_mm,
        .tolerance_px = is_near ? NEAR_PX : EXACT_PX,
        .most_lanes = orbit->kind != ORBIT_CIRCLE && grid_is_tilted(grid) ? 1 : problem->most_lanes,
        .accepts_slices = is_near,
        .axis_depths = poses->axis_depths,
        .is_grid_turned = grid_is_turned(grid)};
    return parameters_choose_layout(parameters, footprint, request, error) &&
           height_weights_create(orbit, grid, field_reached_radius_mm(orbit, &problem->volume),
                                 &parameters->layout, &parameters->heights, error);
}

/* A view of a stack or a helix adds only to the voxels about its source's height, and needs all its rows for
 * them. */
static bool measure_tall_footprint(const struct problem *problem, const struct pose *levelled, int rows,
                                   struct footprint *footprint, struct error *error)
{
    const struct orbit *orbit = &problem->orbit;
    const struct grid *grid = &problem->volume.grid;
    struct pose *lowered = calloc((size_t)orbit->view_count, sizeof *lowered);
    if (!lowered)
        return OUT_OF_MEMORY(error, "the poses");
    for (int view = 0; view < orbit->view_count; view++) {
        const struct pose pose =
            orbit_is_exact_helix(orbit) ? katsevich_middle_pose(orbit, levelled, view) : levelled[view];
        lowered[view] = pose_moved(pose, (struct vector){0, 0, -pose.source.z});
    }
    const struct grid box = {{2, 2, 2},
                             {2 * grid_half_extent_mm(grid, 0), 2 * grid_half_extent_mm(grid, 1),
                              orbit->seen.top_mm - orbit->seen.bottom_mm},
                             .center_mm = {grid->center_mm[0], grid->center_mm[1],
                                           (orbit->seen.top_mm + orbit->seen.bottom_mm) / 2}};
    *footprint =
        footprint_measure(&box, (struct span){0, 2}, field_computed(orbit, &problem->volume).radius_mm,
                          lowered, orbit->view_count);
    footprint_set_rows(footprint, -rows, rows);
    free(lowered);
    return true;
}

static bool cover_volume(const struct problem *problem, const struct view_poses *poses,
                         struct parameters *parameters, struct footprint *footprint, struct error *error)
{
    if (problem->orbit.kind == ORBIT_CIRCLE)
        *footprint =
            footprint_measure(&parameters->grid, parameters->mask.slices, computed_radius_mm(problem),
                              poses->in_grid, problem->orbit.view_count);
    else if (!measure_tall_footprint(problem, poses->levelled, parameters->row.filtered_rows, footprint,
                                     error))
        return false;
    if (!(footprint->least_depth > 0))
        return REFUSE(error,
                      "part of the volume lies behind the source, as the tilted detector sees it; make the "
                      "volume smaller, or check the detector's yaw and pitch");
    /* The ramp spreads a row beyond the detector's edges, but one detector's width away it is negligible. */
    parameters->row.kept_columns =
        footprint_columns(footprint, parameters->row.columns, parameters->row.columns);
    return true;
}

static bool prepare(const struct problem *problem, const struct observer *observer,
                    struct parameters *parameters, struct footprint *footprint, struct error *error)
{
    *parameters = (struct parameters){
        .orbit = problem->orbit, .grid = problem->volume.grid, .encoding = problem->encoding};
    describe_detector(problem, parameters);
    struct view_poses poses = {0};
    const bool ok =
        redundancy_choose(problem, observer, &parameters->row, error) &&
        mask_volume(problem, parameters, error) && level_rows(problem, parameters, &poses, error) &&
        cover_volume(problem, &poses, parameters, footprint, error) &&
        choose_texel_layout(problem, &poses, footprint, parameters, error) &&
        filter_prepare(problem, parameters, error) && fill_view_tables(problem, &poses, parameters, error);
    if (ok && problem->corrects_cone)
        cone_choose_field(problem, parameters);
    view_poses_free(&poses);
    return ok;
}

const struct method METHOD_FDK = {prepare, cone_run_pipeline};
