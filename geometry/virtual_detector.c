#include "geometry/virtual_detector.h"

#include <stdlib.h>
#include <string.h>

/* A flat panel needs ever more columns towards 90 degrees. */
static const double WIDEST_ARC_DEG = 70;

/* A panel under a steep beam serves as it is if its rows are within this angle of the source's path, and it
 * is that far from lying level. */
static const double MOST_TURN_DEG = 10;

/* The panel that touches the arc gets as many more columns as the arc's ends need. So the resolution is kept
 * in the middle, and the pixels there are not shifted. */
static bool flatten_arc(struct orbit *orbit, struct error *error)
{
    const struct pose *arc = orbit->poses;
    struct projector flat = pose_projector(arc);
    flat.is_arc = false;
    int added[2];
    for (int side = 0; side < 2; side++) {
        const double edge_px = (side - 0.5) * orbit->columns;
        const struct vector panel = pose_in_view_frame(arc, pose_ray(arc, edge_px, 0));
        if (!(fabs(panel.x) < to_radians(WIDEST_ARC_DEG) * panel.y))
            return REFUSE(
                error,
                "the arc detector reaches over %g degrees from the central ray; check geometry.pixel_mm, "
                "or use projections.crop",
                WIDEST_ARC_DEG);
        const struct vector point = vector_step(arc->source, 1, pose_pixel_ray(arc, edge_px, 0));
        added[side] = (int)floor((2 * side - 1) * (projector_map(&flat, point).column_px - edge_px) + 0.5);
    }
    orbit->columns += added[0] + added[1];
    for (struct pose *pose = orbit->poses; pose < orbit->poses + orbit->view_count; pose++) {
        *pose = pose_cropped(*pose, (double[2]){(added[1] - added[0]) / 2.0, 0}, 1);
        pose->is_arc = false;
    }
    return true;
}

static bool needs_facing_panel(const struct pose *poses, int count)
{
    bool needs = false;
    for (const struct pose *pose = poses; pose < poses + count; pose++) {
        if (!pose_is_steep(pose))
            return false;
        needs |= fabs(pose_in_view_frame(pose, pose->column).x) <
                     cos(to_radians(MOST_TURN_DEG)) * vector_length(pose->column) ||
                 fabs(pose->row.z) < sin(to_radians(MOST_TURN_DEG)) * vector_length(pose->row);
    }
    return needs;
}

/* The height at which the middle pixel's ray passes the axis, on average. */
static double crossing_height_mm(const struct pose *poses, int count)
{
    double height_mm = 0;
    for (const struct pose *pose = poses; pose < poses + count; pose++) {
        const struct vector ray = pose_ray(pose, 0, 0);
        height_mm += (pose->source.z - ray.z * (ray.x * pose->source.x + ray.y * pose->source.y) /
                                           (ray.x * ray.x + ray.y * ray.y)) /
                     count;
    }
    return height_mm;
}

/* A panel through the axis at that height that faces the source, with pixels of 1 mm. */
static struct pose facing_pose(const struct pose *pose, double height_mm)
{
    const struct vector middle = {0, 0, height_mm}, beam = vector_minus(middle, pose->source),
                        along = vector_turn((struct vector){1, 0, 0}, pose_angle_rad(pose));
    return (struct pose){pose->source, middle, along,
                         vector_scale(vector_cross(beam, along), 1 / vector_length(beam)), false};
}

/* How far the real detector reaches from the facing panel's middle in one direction, by bisection. */
static double reach_mm(const struct pose *real, const struct orbit *orbit, const struct pose *facing,
                       struct vector direction)
{
    const struct projector projector = pose_projector(real);
    double inside_mm = 0, outside_mm = 2 * vector_length(vector_minus(facing->middle, facing->source));
    for (int step = 0; step < 44; step++) {
        const double middle_mm = (inside_mm + outside_mm) / 2;
        const struct detector_point point =
            projector_map(&projector, vector_step(facing->middle, middle_mm, direction));
        const bool is_inside = point.depth > 0 && fabs(point.column_px) <= orbit->columns / 2.0 &&
                               fabs(point.row_px) <= orbit->rows / 2.0;
        *(is_inside ? &inside_mm : &outside_mm) = middle_mm;
    }
    return inside_mm;
}

/* The middle of each of the facing panel's edges lies on the real detector in every view. Its corners may
 * not, but they are outside the field of view. A level panel is foreshortened, so the rows are finer than the
 * columns. */
static bool face_source(const struct pose *poses, struct orbit *orbit, struct error *error)
{
    const double height_mm = crossing_height_mm(poses, orbit->view_count);
    double halves_mm[2] = {INFINITY, INFINITY};
    for (int view = 0; view < orbit->view_count; view++) {
        struct pose *facing = &orbit->poses[view];
        *facing = facing_pose(&poses[view], height_mm);
        for (int end = 0; end < 4; end++)
            halves_mm[end / 2] =
                fmin(halves_mm[end / 2],
                     reach_mm(&poses[view], orbit, facing,
                              vector_scale(end / 2 ? facing->row : facing->column, end % 2 ? 1 : -1)));
    }
    const struct projector first = pose_projector(poses);
    const double pixel_mm = projector_map(&first, orbit->poses->middle).depth *
                            fmin(vector_length(poses->column), vector_length(poses->row));
    if (!(fmin(halves_mm[0], halves_mm[1]) > pixel_mm / 2))
        return REFUSE(error, "no point of the rotation axis is seen in every projection; check the poses");
    const int most = 2 * int_max(orbit->columns, orbit->rows);
    orbit->columns = (int)fmin(ceil(2 * halves_mm[0] / pixel_mm), most);
    orbit->rows =
        (int)fmin(fmax(ceil(2 * halves_mm[1] / pixel_mm), int_min(orbit->columns, orbit->rows)), most);
    for (struct pose *pose = orbit->poses; pose < orbit->poses + orbit->view_count; pose++) {
        pose->column = vector_scale(pose->column, 2 * halves_mm[0] / orbit->columns);
        pose->row = vector_scale(pose->row, 2 * halves_mm[1] / orbit->rows);
    }
    return true;
}

bool virtual_detector_choose(const struct pose *poses, struct orbit *orbit, struct error *error)
{
    const size_t bytes = (size_t)orbit->view_count * sizeof *poses;
    orbit->poses = malloc(bytes);
    if (!orbit->poses)
        return OUT_OF_MEMORY(error, "the poses");
    memcpy(orbit->poses, poses, bytes);
    const bool faces_source = needs_facing_panel(poses, orbit->view_count);
    orbit->is_resampled = faces_source || poses->is_arc;
    return !orbit->is_resampled ||
           (faces_source ? face_source(poses, orbit, error) : flatten_arc(orbit, error));
}
