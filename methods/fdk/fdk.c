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
 * This file computes each view's factor and projection matrix in double. The kernels apply them in float:
 * kernels/row.h the weights before the ramp, and the backprojectors 1 / U^2. */
#include "engine/engine.h"
#include "geometry/field_of_view.h"
#include "methods/fdk/filter.h"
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
static double weight_at_axis(const struct pose *pose, const struct orbit_view *view)
{
    const double depth = pose_axis_depth(pose);
    return view->share_rad * pose_radius_mm(pose) /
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

/* Each view's factor for a voxel on the axis is applied before the ramp, times the scale for half floats. The
 * matrices are scaled so that 1 / w^2 is the rest of the distance weight divided by that scale, so
 * backprojection needs no factor of its own. */
static bool fill_view_tables(const struct problem *problem, const struct pose *poses,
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
        heaviest = fmax(heaviest, weight_at_axis(&poses[view], &orbit->views[view]));
    const double stored_scale = STORED_LIMIT / parameters->row.attenuation_limit / heaviest;
    parameters->layout.slices.axis_w = (float)sqrt(stored_scale);
    for (int index = 0; index < layout->packed_count; index++) {
        const int view = layout->views[index];
        if (view == NO_VIEW)
            continue;
        const struct pose shared = texel_layout_pose(layout, poses, index);
        parameters->weights[index] =
            weights_of(&poses[view], stored_scale * weight_at_axis(&poses[view], &orbit->views[view]),
                       orbit->views[view].position_rad);
        parameters->weights[index].flux = problem->detector.flux ? problem->detector.flux[view] : 0;
        parameters->weights[index].column_box =
            filter_column_box(problem, &poses[view], parameters->row.columns);
        parameters->matrices[index] =
            view_matrix_of(&shared, &parameters->grid, sqrt(stored_scale) / pose_axis_depth(&shared));
    }
    return true;
}

static struct field_of_view computed_field(const struct problem *problem)
{
    return field_computed(&problem->orbit, &problem->volume);
}

static bool mask_volume(const struct problem *problem, struct parameters *parameters, struct error *error)
{
    const struct field_of_view *field = &problem->orbit.field;
    return field_create_mask(problem->poses, &problem->orbit, parameters->row.rows, &problem->volume,
                             &parameters->mask, error) &&
           (mask_holds_any(&parameters->mask, &parameters->grid) ||
            REFUSE(error,
                   "no voxel lies in the field of view, which is %.4g mm across and on the axis runs from "
                   "z = %.4g to %.4g mm; check volume.center_mm and volume.voxel_mm",
                   2 * field->radius_mm, field->bottom_mm, field->top_mm));
}

/* Sets up the filtered rows, and gives the pose in each view of the detector that they form. */
static bool level_rows(const struct problem *problem, struct parameters *parameters, struct pose *poses,
                       struct error *error)
{
    const struct resampling resampling =
        resampling_choose(problem->poses, &problem->orbit, parameters->row.columns,
                          mask_has_end_slices(&parameters->mask, parameters->mask.slices));
    for (int view = 0; view < problem->orbit.view_count; view++)
        poses[view] = resampling_levelled_pose(&resampling, problem->poses[view]);
    return resampling_apply(&resampling, parameters, error);
}

static bool choose_texel_layout(const struct problem *problem, const struct pose *poses,
                                const struct footprint *footprint, struct parameters *parameters,
                                struct error *error)
{
    const struct orbit *orbit = &problem->orbit;
    const bool is_near = problem->accepts_near_symmetry;
    const double radius_mm = fmin(computed_field(problem).radius_mm, grid_reach_mm(&parameters->grid));
    const struct texel_request request = {.orbit = orbit,
                                          .poses = poses,
                                          .radius_mm =
                                              is_near ? fmax(radius_mm, orbit->field.radius_mm) : radius_mm,
                                          .tolerance_px = is_near ? NEAR_PX : EXACT_PX,
                                          .most_lanes = problem->most_lanes,
                                          .accepts_slices = is_near};
    return parameters_choose_layout(parameters, footprint, request, error);
}

static bool cover_volume(const struct problem *problem, const struct pose *poses,
                         struct parameters *parameters, struct footprint *footprint, struct error *error)
{
    *footprint = footprint_measure(&parameters->grid, parameters->mask.slices,
                                   computed_field(problem).radius_mm, poses, problem->orbit.view_count);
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
    *parameters = (struct parameters){.row = problem->detector.row,
                                      .gains = problem->detector.gains,
                                      .grid = problem->volume.grid,
                                      .encoding = problem->encoding};
    struct pose *poses = calloc((size_t)problem->orbit.view_count, sizeof *poses);
    const bool ok =
        (poses || OUT_OF_MEMORY(error, "the poses")) &&
        redundancy_choose(problem, observer, &parameters->row, error) &&
        mask_volume(problem, parameters, error) && level_rows(problem, parameters, poses, error) &&
        cover_volume(problem, poses, parameters, footprint, error) &&
        choose_texel_layout(problem, poses, footprint, parameters, error) &&
        filter_prepare(problem, parameters, error) && fill_view_tables(problem, poses, parameters, error);
    free(poses);
    return ok;
}

const struct method METHOD_FDK = {prepare, pipeline_run};
