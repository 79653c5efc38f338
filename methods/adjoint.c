#include "methods/adjoint.h"

#include "core/ramp.h"
#include "kernels/slab.h"
#include "methods/fdk/filter.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

/* Smaller inputs are scaled as if they reached 4 to this power, so that the matrices stay within floats. */
enum { LEAST_EXPONENT = -40 };

/* No voxel may be nearer to a source than this share of the depth of the grid's centre. */
static const double LEAST_DEPTH_SHARE = 0.1;

static double center_depth(const struct pose *pose, const struct grid *grid)
{
    const struct vector center = {grid->center_mm[0], grid->center_mm[1], grid->center_mm[2]};
    return vector_dot(vector_minus(center, pose->source), pose_projector(pose).rows[2]);
}

bool adjoint_applies(const struct ray_problem *problem)
{
    const struct grid *grid = &problem->grid;
    for (const struct pose *pose = problem->poses; pose < problem->poses + problem->view_count; pose++) {
        const struct vector normal = pose_projector(pose).rows[2];
        const double reach = (fabs(normal.x) * grid->size[0] * grid->voxel_mm[0] +
                              fabs(normal.y) * grid->size[1] * grid->voxel_mm[1] +
                              fabs(normal.z) * grid->size[2] * grid->voxel_mm[2]) /
                             2;
        if (!(reach < (1 - LEAST_DEPTH_SHARE) * center_depth(pose, grid)))
            return false;
    }
    return true;
}

/* The square of a voxel's width in pixels, along the detector's `step`. The projector interpolates only
 * across a ray's main axis, so the voxel's extent along that axis does not count. */
static double squared_width_px(const struct pose *pose, const struct grid *grid, struct vector step)
{
    const struct vector center = {grid->center_mm[0], grid->center_mm[1], grid->center_mm[2]};
    const struct vector ray = vector_minus(center, pose->source);
    const double along[3] = {ray.x, ray.y, ray.z}, across[3] = {step.x, step.y, step.z};
    double sum = 0;
    int main_axis = 0;
    for (int axis = 1; axis < 3; axis++)
        if (fabs(along[axis]) / grid->voxel_mm[axis] > fabs(along[main_axis]) / grid->voxel_mm[main_axis])
            main_axis = axis;
    for (int axis = 0; axis < 3; axis++)
        sum += axis == main_axis ? 0 : pow(across[axis] * grid->voxel_mm[axis], 2);
    return sum / pow(vector_dot(step, step) * center_depth(pose, grid), 2);
}

/* A voxel of w pixels weights the rays by a triangle of variance w^2 / 6. The backprojector's interpolation
 * gives 1 / 6 of that, and a box of h pixels (h^2 - 1) / 12. */
static struct row_box box_for(double squared_width_px, int pixels)
{
    return antialias_box(sqrt(fmax(2 * squared_width_px - 1, 1)), pixels);
}

static struct row_box column_box(const struct adjoint *adjoint, const struct pose *pose)
{
    const struct parameters *parameters = &adjoint->parameters;
    return box_for(squared_width_px(pose, &parameters->grid, pose->column), parameters->row.columns);
}

static void choose_boxes(struct adjoint *adjoint, int view_count)
{
    struct row_parameters *row = &adjoint->parameters.row;
    double mean_squared_px = 0;
    for (const struct pose *pose = adjoint->poses; pose < adjoint->poses + view_count; pose++) {
        mean_squared_px += squared_width_px(pose, &adjoint->parameters.grid, pose->row) / view_count;
        row->column_reach = int_max(row->column_reach, column_box(adjoint, pose).reach);
    }
    row->box = box_for(mean_squared_px, row->rows);
}

/* All that the texel layout needs of an orbit: the views' order by angle. The poses need not form one. */
static bool order_by_angle(const struct ray_problem *problem, struct orbit *orbit, struct error *error)
{
    const size_t count = (size_t)problem->view_count;
    *orbit =
        (struct orbit){problem->view_count, calloc(count, sizeof *orbit->views), calloc(count, sizeof(int)),
                       .is_closed = true, .magnification = 1 / center_depth(problem->poses, &problem->grid)};
    struct pose_angle *ranked = poses_by_angle(problem->poses, problem->view_count);
    const bool ok =
        (orbit->views && orbit->by_angle && ranked) || OUT_OF_MEMORY(error, "the projector's poses");
    for (size_t rank = 0; ok && rank < count; rank++) {
        orbit->by_angle[rank] = ranked[rank].view;
        orbit->views[ranked[rank].view].angle_rad = ranked[rank].angle_rad;
    }
    free(ranked);
    return ok;
}

static bool choose_layout(const struct ray_problem *problem, bool accepts_near, struct adjoint *adjoint,
                          struct error *error)
{
    struct parameters *parameters = &adjoint->parameters;
    struct orbit orbit;
    const struct texel_request request = {.orbit = &orbit,
                                          .poses = problem->poses,
                                          .radius_mm = grid_reach_mm(&parameters->grid),
                                          .tolerance_px = accepts_near ? NEAR_PX : EXACT_PX,
                                          .most_lanes = problem->most_lanes,
                                          .accepts_slices = accepts_near};
    const bool ok = order_by_angle(problem, &orbit, error) &&
                    parameters_choose_layout(parameters, &adjoint->footprint, request, error);
    orbit_free(&orbit);
    return ok;
}

/* A flat spectrum, for a back end that transforms the rows all the same. */
static bool allocate_tables(struct parameters *parameters, struct error *error)
{
    struct row_parameters *row = &parameters->row;
    const int margin =
        row->column_reach + int_max(-row->kept_columns.first, span_end(row->kept_columns) - row->columns);
    const int length = row->transform_length = ramp_transform_length(2 * int_max(row->columns, margin));
    const size_t count = (size_t)parameters->layout.packed_count;
    parameters->spectrum = calloc((size_t)length, sizeof *parameters->spectrum);
    parameters->weights = calloc(count, sizeof *parameters->weights);
    parameters->matrices = calloc(count, sizeof *parameters->matrices);
    if (!parameters->spectrum || !parameters->weights || !parameters->matrices)
        return OUT_OF_MEMORY(error, "the projection matrices");
    for (int bin = 0; bin < length; bin++)
        parameters->spectrum[bin] = 1.0f / (float)length;
    return true;
}

bool adjoint_prepare(const struct ray_problem *problem, bool accepts_near, struct adjoint *adjoint,
                     struct error *error)
{
    const struct row_parameters row = {.columns = problem->columns,
                                       .rows = problem->rows,
                                       .uniform_gain = {0, 1},
                                       .filtered_rows = problem->rows,
                                       .row_reach = {0, 1},
                                       .is_adjoint = true,
                                       .skips_ramp = true};
    const size_t pose_bytes = (size_t)problem->view_count * sizeof *problem->poses;
    *adjoint = (struct adjoint){.parameters = {row, .grid = problem->grid}, .poses = malloc(pose_bytes)};
    struct parameters *parameters = &adjoint->parameters;
    if (!adjoint->poses)
        return OUT_OF_MEMORY(error, "the projector's poses");
    memcpy(adjoint->poses, problem->poses, pose_bytes);
    if (!mask_create(&parameters->grid, INFINITY, -INFINITY, INFINITY, &parameters->mask, error))
        return false;
    choose_boxes(adjoint, problem->view_count);
    adjoint->footprint = footprint_measure(&parameters->grid, parameters->mask.slices, INFINITY,
                                           problem->poses, problem->view_count);
    parameters->row.kept_columns =
        footprint_columns(&adjoint->footprint, row.columns, parameters->row.column_reach);
    return choose_layout(problem, accepts_near, adjoint, error) && allocate_tables(parameters, error);
}

void adjoint_free(struct adjoint *adjoint)
{
    parameters_free(&adjoint->parameters);
    free(adjoint->poses);
    *adjoint = (struct adjoint){0};
}

/* The depth at which a view's matrix is normalised. Classes of depth are relative to the axis, but for other
 * poses the axis may lie anywhere. */
static double reference_depth(const struct adjoint *adjoint, const struct pose *pose)
{
    const struct parameters *parameters = &adjoint->parameters;
    return parameters->layout.kind == TEXEL_SLICES ? pose_axis_depth(pose)
                                                   : center_depth(pose, &parameters->grid);
}

/* The factor V / (|(c x r) . d| t^2) at that depth, which is then multiplied by the length |d| of each ray.
 */
static double weight_per_mm(const struct adjoint *adjoint, const struct pose *pose)
{
    const double *voxel_mm = adjoint->parameters.grid.voxel_mm, depth = reference_depth(adjoint, pose);
    const double triple = vector_dot(vector_cross(pose->column, pose->row), pose_ray(pose, 0, 0));
    return voxel_mm[0] * voxel_mm[1] * voxel_mm[2] / (fabs(triple) * depth * depth);
}

static double longest_ray_mm(const struct row_parameters *row, const struct pose *pose)
{
    double longest_mm = 0;
    for (int corner = 0; corner < 4; corner++)
        longest_mm = fmax(longest_mm, vector_length(pose_ray(pose, (corner % 2 - 0.5) * row->columns,
                                                             ((corner > 1) - 0.5) * row->rows)));
    return longest_mm;
}

/* Only the length of a ray counts here, so any frame will do. */
static struct view_weights weights_of(const struct adjoint *adjoint, const struct pose *pose,
                                      double stored_scale)
{
    const struct vector terms[3] = {pose->column, pose->row, pose_ray(pose, 0, 0)};
    const double length_mm = vector_length(terms[2]);
    struct view_weights weights = {.scale = (float)(stored_scale * weight_per_mm(adjoint, pose) * length_mm),
                                   .column_box = column_box(adjoint, pose)};
    for (int i = 0; i < 3; i++) {
        weights.ray[0][i] = (float)(terms[i].x / length_mm);
        weights.ray[1][i] = (float)(terms[i].y / length_mm);
        weights.ray[2][i] = (float)(terms[i].z / length_mm);
    }
    return weights;
}

double adjoint_limit_for(float largest)
{
    return ldexp(1, 2 * (int)fmax(ceil(log2((double)largest) / 2), LEAST_EXPONENT));
}

/* As in FDK, the matrices are scaled so that 1 / w^2 undoes the scale of the stored values. */
void adjoint_set_input(struct adjoint *adjoint, enum sample_type type, float largest)
{
    struct parameters *parameters = &adjoint->parameters;
    const struct texel_layout *layout = &parameters->layout;
    const double limit = adjoint_limit_for(largest);
    parameters->row.type = type;
    if (limit == adjoint->limit)
        return;
    adjoint->limit = limit;
    parameters->row.attenuation_limit = (float)fmin(limit, FLT_MAX);
    double heaviest = 0;
    for (const struct pose *pose = adjoint->poses; pose < adjoint->poses + layout->view_count; pose++)
        heaviest = fmax(heaviest, weight_per_mm(adjoint, pose) * longest_ray_mm(&parameters->row, pose));
    const double stored_scale = STORED_LIMIT / limit / heaviest;
    parameters->layout.slices.axis_w = (float)sqrt(stored_scale);
    for (int index = 0; index < layout->packed_count; index++) {
        if (layout->views[index] == NO_VIEW)
            continue;
        const struct pose shared = texel_layout_pose(layout, adjoint->poses, index);
        parameters->weights[index] = weights_of(adjoint, &adjoint->poses[layout->views[index]], stored_scale);
        parameters->matrices[index] = view_matrix_of(&shared, &parameters->grid,
                                                     sqrt(stored_scale) / reference_depth(adjoint, &shared));
    }
}
