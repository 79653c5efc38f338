#include "geometry/pose.h"

#include <stdlib.h>

/* Turns `from` towards `to` in their common plane, and `to` along with it. */
static void turn_pair(struct vector *from, struct vector *to, double angle_deg)
{
    const double cosine = cos(to_radians(angle_deg)), sine = sin(to_radians(angle_deg));
    const struct vector turned = vector_step(vector_scale(*from, cosine), sine, *to);
    *to = vector_step(vector_scale(*to, cosine), -sine, *from);
    *from = turned;
}

struct pose pose_of_scanner(const struct scanner *scanner, double angle_deg)
{
    struct vector across = {1, 0, 0}, away = {0, 1, 0}, down = {0, 0, -1};
    turn_pair(&down, &away, scanner->laminography_deg);
    const struct vector origin = {0, 0, 0}, beam = away;
    turn_pair(&across, &away, scanner->detector_yaw_deg);
    turn_pair(&down, &away, scanner->detector_pitch_deg);
    turn_pair(&down, &across, scanner->axis_tilt_deg);

    const struct vector source = vector_step(origin, -scanner->source_to_axis_mm, beam);
    const struct vector column = vector_scale(across, scanner->pixel_mm[0]);
    const struct vector row = vector_scale(down, scanner->pixel_mm[1]);
    struct vector middle =
        vector_step(origin, scanner->source_to_detector_mm - scanner->source_to_axis_mm, beam);
    middle = vector_step(middle, -scanner->axis_offset_px, column);
    middle = vector_step(middle, -scanner->row_offset_px, row);

    return pose_turned((struct pose){source, middle, column, row, scanner->detector_shape == DETECTOR_ARC},
                       to_radians(fmod(angle_deg, 360)));
}

struct pose pose_turned(struct pose pose, double angle_rad)
{
    return (struct pose){vector_turn(pose.source, angle_rad), vector_turn(pose.middle, angle_rad),
                         vector_turn(pose.column, angle_rad), vector_turn(pose.row, angle_rad), pose.is_arc};
}

struct pose pose_moved(struct pose pose, struct vector by_mm)
{
    pose.source = vector_step(pose.source, 1, by_mm);
    pose.middle = vector_step(pose.middle, 1, by_mm);
    return pose;
}

static struct vector along_axes(const struct grid_frame *frame, struct vector direction)
{
    return (struct vector){vector_dot(vector_of(frame->axes[0]), direction),
                           vector_dot(vector_of(frame->axes[1]), direction),
                           vector_dot(vector_of(frame->axes[2]), direction)};
}

static struct pose pose_in_grid_frame(struct pose pose, const struct grid *grid)
{
    if (!grid_is_turned(grid))
        return pose;
    const struct grid_frame frame = grid_frame_of(grid);
    const struct vector center = vector_of(grid->center_mm);
    pose = pose_moved(pose, vector_scale(center, -1));
    return pose_moved((struct pose){along_axes(&frame, pose.source), along_axes(&frame, pose.middle),
                                    along_axes(&frame, pose.column), along_axes(&frame, pose.row), false},
                      center);
}

struct pose *poses_in_grid_frame(const struct pose *poses, int count, const struct grid *grid)
{
    struct pose *turned = calloc((size_t)count, sizeof *turned);
    for (int view = 0; turned && view < count; view++)
        turned[view] = pose_in_grid_frame(poses[view], grid);
    return turned;
}

/* The source looks at the point of the axis that the middle pixel's ray passes nearest, and the detector is
 * moved along the beam to there. */
struct pose pose_of_parallel_beam(struct pose given)
{
    const struct vector beam = vector_scale(given.source, 1 / vector_length(given.source));
    const double way_mm =
        -(beam.x * given.middle.x + beam.y * given.middle.y) / (beam.x * beam.x + beam.y * beam.y);
    given.middle = vector_step(given.middle, way_mm, beam);
    given.source = vector_step((struct vector){0, 0, given.middle.z},
                               -PARALLEL_SOURCE_PX * vector_length(given.column), beam);
    return given;
}

/* Binning and the check's coarse pixels make a column wider. */
bool pose_is_parallel(const struct pose *pose)
{
    return vector_length(pose->source) > 1e-3 * PARALLEL_SOURCE_PX * vector_length(pose->column);
}

static struct vector blend(struct vector from, struct vector to, double share)
{
    return vector_step(from, share, vector_minus(to, from));
}

struct pose pose_blended(struct pose from, struct pose to, double share)
{
    return (struct pose){blend(from.source, to.source, share), blend(from.middle, to.middle, share),
                         blend(from.column, to.column, share), blend(from.row, to.row, share), from.is_arc};
}

/* The vectors whose dot products with `basis` form the identity: a 3x3 inverse. Returns the determinant. */
static double dual_basis(const struct vector basis[3], struct vector dual[3])
{
    const double determinant = vector_dot(basis[0], vector_cross(basis[1], basis[2]));
    for (int i = 0; i < 3; i++)
        dual[i] = vector_scale(vector_cross(basis[(i + 1) % 3], basis[(i + 2) % 3]), 1 / determinant);
    return determinant;
}

bool pose_of_matrix(const double matrix[12], double pixel_width_mm, int columns, int rows, struct pose *pose)
{
    const struct vector lines[3] = {{matrix[0], matrix[1], matrix[2]},
                                    {matrix[4], matrix[5], matrix[6]},
                                    {matrix[8], matrix[9], matrix[10]}};
    struct vector steps[3];
    const double determinant = dual_basis(lines, steps);
    if (!(fabs(determinant) >
          1e-12 * vector_length(lines[0]) * vector_length(lines[1]) * vector_length(lines[2])))
        return false;

    pose->source = vector_scale(steps[0], -matrix[3]);
    pose->source = vector_step(pose->source, -matrix[7], steps[1]);
    pose->source = vector_step(pose->source, -matrix[11], steps[2]);

    /* A matrix's scale is arbitrary, sign included: choose it to put the origin in front of the source. */
    const double scale = copysign(pixel_width_mm / vector_length(steps[0]), matrix[11]);
    pose->column = vector_scale(steps[0], scale);
    pose->row = vector_scale(steps[1], scale);
    pose->middle = vector_step(pose->source, scale, steps[2]);
    *pose = pose_cropped(*pose, (double[2]){(columns - 1) / 2.0, (rows - 1) / 2.0}, 1);
    return true;
}

struct pose pose_cropped(struct pose pose, const double shift_px[2], int bin)
{
    pose.middle = vector_step(vector_step(pose.middle, shift_px[0], pose.column), shift_px[1], pose.row);
    pose.column = vector_scale(pose.column, bin);
    pose.row = vector_scale(pose.row, bin);
    return pose;
}

struct vector pose_ray(const struct pose *pose, double column_px, double row_px)
{
    const struct vector central = vector_minus(pose->middle, pose->source);
    return vector_step(vector_step(central, column_px, pose->column), row_px, pose->row);
}

/* The unit vector from a source towards the axis, on the level. */
static struct vector inwards_of(struct vector source)
{
    return vector_scale((struct vector){source.x, source.y, 0}, -1 / hypot(source.x, source.y));
}

struct vector pose_pixel_ray(const struct pose *pose, double column_px, double row_px)
{
    const struct vector ray = pose_ray(pose, column_px, row_px);
    if (!pose->is_arc)
        return ray;
    const struct vector inwards = inwards_of(pose->source);
    const double radius_mm = vector_dot(ray, inwards);
    return vector_step((struct vector){0, 0, ray.z}, radius_mm,
                       vector_turn(inwards, vector_cross(inwards, ray).z / radius_mm));
}

struct vector arc_unbent(struct vector source, struct vector ray)
{
    const struct vector inwards = inwards_of(source), sideways = {-inwards.y, inwards.x, 0};
    const double fan_rad = atan2(vector_dot(ray, sideways), vector_dot(ray, inwards));
    return vector_step((struct vector){0, 0, ray.z}, hypot(ray.x, ray.y),
                       vector_step(inwards, fan_rad, sideways));
}

bool pose_is_steep(const struct pose *pose)
{
    const struct vector ray = pose_ray(pose, 0, 0);
    return fabs(ray.z) > sin(to_radians(12)) * vector_length(ray);
}

double pose_angle_rad(const struct pose *pose)
{
    return fmod(atan2(pose->source.x, -pose->source.y) + 2 * M_PI, 2 * M_PI);
}

static int compare_angles(const void *left, const void *right)
{
    const struct pose_angle *a = left, *b = right;
    return a->angle_rad != b->angle_rad ? (a->angle_rad > b->angle_rad ? 1 : -1) : a->view - b->view;
}

void pose_angles_sort(struct pose_angle *angles, int count)
{
    qsort(angles, (size_t)count, sizeof *angles, compare_angles);
}

struct pose_angle *poses_by_angle(const struct pose *poses, int count)
{
    struct pose_angle *ranked = calloc((size_t)count, sizeof *ranked);
    if (!ranked)
        return NULL;
    for (int view = 0; view < count; view++)
        ranked[view] = (struct pose_angle){pose_angle_rad(&poses[view]), view};
    pose_angles_sort(ranked, count);
    return ranked;
}

double pose_radius_mm(const struct pose *pose)
{
    return sqrt(pose->source.x * pose->source.x + pose->source.y * pose->source.y);
}

struct vector pose_in_view_frame(const struct pose *pose, struct vector direction)
{
    const double radius_mm = pose_radius_mm(pose);
    const double sine = pose->source.x / radius_mm, cosine = -pose->source.y / radius_mm;
    return (struct vector){cosine * direction.x + sine * direction.y,
                           cosine * direction.y - sine * direction.x, direction.z};
}

double pose_detector_distance_mm(const struct pose *pose)
{
    const struct vector normal = vector_cross(pose->column, pose->row);
    const double area = vector_length(normal);
    return area > 0 ? fabs(vector_dot(pose_ray(pose, 0, 0), normal)) / area : 0;
}

struct projector pose_projector(const struct pose *pose)
{
    struct projector projector = {.source = pose->source, .is_arc = pose->is_arc};
    dual_basis((struct vector[3]){pose->column, pose->row, pose_ray(pose, 0, 0)}, projector.rows);
    return projector;
}

double pose_axis_depth(const struct pose *pose)
{
    const struct projector projector = pose_projector(pose);
    return projector_map(&projector, (struct vector){0, 0, pose->source.z}).depth;
}

void pose_axis_point(const struct pose *pose, double place_px[2])
{
    const struct projector projector = pose_projector(pose);
    const struct detector_point point = projector_map(&projector, (struct vector){0, 0, pose->source.z});
    place_px[0] = point.column_px;
    place_px[1] = point.row_px;
}
