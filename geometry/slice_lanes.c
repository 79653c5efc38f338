#include "geometry/slice_lanes.h"

/* Slices farther apart than this would use so few of the texels that packing could not pay. */
enum { MOST_REACH_PX = 64 };

/* In slices from the middle of a texel's four. */
static const double OUTER_LANE = (SLICE_LANES - 1) / 2.0;

/* The tolerance grows with the voxel up to this many pixels, so that it stays within a footprint's margin. */
static const double COARSEST_VOXEL_PX = 4;

/* Bounds over all views and voxels. */
struct bounds {
    double least_magnification, most_magnification; /* relative to the axis */
    double step_px[2];  /* columns and rows from one slice to the next, at the depth of the axis */
    double depth_step;  /* likewise, as a share of that depth */
    double voxel_px[2]; /* the least width and height of a voxel there */
};

/* Depth is linear, so its extremes over the grid's box and over the cylinder both have closed forms. The
 * voxels lie in both. */
static void find_depths(const struct slice_lanes_request *request, const struct projector *projector,
                        double depths[2])
{
    const struct grid *grid = request->grid;
    const struct vector normal = projector->rows[2];
    const double z_mm = grid_position_mm(grid, 2, request->slices.first + (request->slices.count - 1) / 2.0);
    const double on_axis = vector_dot(normal, vector_minus((struct vector){0, 0, z_mm}, projector->source));
    const double along_z = fabs(normal.z) * grid->voxel_mm[2] * (request->slices.count - 1) / 2;
    const double to_center = normal.x * grid->center_mm[0] + normal.y * grid->center_mm[1];
    const double in_box = (fabs(normal.x) * grid->voxel_mm[0] * (grid->size[0] - 1) +
                           fabs(normal.y) * grid->voxel_mm[1] * (grid->size[1] - 1)) /
                          2;
    const double in_cylinder = hypot(normal.x, normal.y) * request->radius_mm;
    depths[0] = on_axis - along_z + fmax(to_center - in_box, -in_cylinder);
    depths[1] = on_axis + along_z + fmin(to_center + in_box, in_cylinder);
}

/* Returns false if a voxel, or the axis, is not in front of the source. */
static bool add_view(const struct slice_lanes_request *request, int view, struct bounds *bounds)
{
    const struct pose *pose = &request->poses[view];
    const double *voxel_mm = request->grid->voxel_mm;
    const struct projector projector = pose_projector(pose);
    const double axis_depth = request->axis_depths ? request->axis_depths[view] : pose_axis_depth(pose),
                 depth_step = fabs(projector.rows[2].z) * voxel_mm[2];
    double depths[2];
    find_depths(request, &projector, depths);
    if (!(depths[0] > 0 && axis_depth > 0))
        return false;
    bounds->least_magnification = fmin(bounds->least_magnification, axis_depth / depths[1]);
    bounds->most_magnification = fmax(bounds->most_magnification, axis_depth / depths[0]);
    bounds->depth_step = fmax(bounds->depth_step, depth_step / axis_depth);
    for (int axis = 0; axis < 2; axis++) {
        const struct vector line = projector.rows[axis];
        const double step_px = fabs(line.z) * voxel_mm[2] + request->extent_px[axis] * depth_step;
        const double voxel_px =
            fmax(fmax(fabs(line.x) * voxel_mm[0], fabs(line.y) * voxel_mm[1]), fabs(line.z) * voxel_mm[2]);
        bounds->step_px[axis] = fmax(bounds->step_px[axis], step_px / axis_depth);
        bounds->voxel_px[axis] = fmin(bounds->voxel_px[axis], voxel_px / axis_depth);
    }
    return true;
}

bool slice_lanes_fit(const struct slice_lanes_request *request, struct slice_lanes *lanes,
                     double *misplaced_px)
{
    struct bounds bounds = {INFINITY, 0, .voxel_px = {COARSEST_VOXEL_PX, COARSEST_VOXEL_PX}};
    for (int view = 0; view < request->view_count; view++)
        if (!add_view(request, view, &bounds))
            return false;

    /* On a pitched detector, the shift changes within a run. */
    const double run_error_px = SHIFT_RUN / 2.0 * OUTER_LANE * bounds.depth_step * bounds.most_magnification;
    const double spread = bounds.most_magnification - bounds.least_magnification;
    *lanes = (struct slice_lanes){
        .classes = 1, .axis_w = 1, .row_offset = lround(bounds.step_px[1]) % 2 ? 0.5F : 0};
    *misplaced_px = 0;
    double shifted_step_px = 0;
    for (int axis = 0; axis < 2; axis++) {
        const double tolerance_px = request->tolerance_px * fmax(bounds.voxel_px[axis], 1);
        const double reach_px = OUTER_LANE * bounds.step_px[axis] * bounds.most_magnification;
        if (!(run_error_px < request->tolerance_px / 2 && reach_px < MOST_REACH_PX))
            return false;
        lanes->reach_px[axis] = (int)ceil(reach_px);
        if (axis == 0 && reach_px <= tolerance_px) {
            *misplaced_px = reach_px;
            continue;
        }
        lanes->shifts_columns |= axis == 0;
        /* A voxel lies at most half a class from the nearest. */
        const double classes = OUTER_LANE * bounds.step_px[axis] * spread / 2 / (tolerance_px - run_error_px);
        if (classes > MOST_DEPTH_CLASSES)
            return false;
        lanes->classes = int_max(lanes->classes, (int)ceil(classes));
        shifted_step_px = fmax(shifted_step_px, bounds.step_px[axis]);
    }
    const double step = spread / lanes->classes;
    lanes->magnification_step = (float)step;
    lanes->first_magnification = (float)(bounds.least_magnification + step / 2);
    *misplaced_px = fmax(*misplaced_px, OUTER_LANE * shifted_step_px * step / 2 + run_error_px);
    return true;
}
