/* The position of the source and the detector in one view. Every way of giving a geometry is reduced to one
 * pose a view; see docs/geometry.md. */
#ifndef FDK_GEOMETRY_POSE_H
#define FDK_GEOMETRY_POSE_H

#include "core/grid.h"
#include "core/vector.h"

#include <stdbool.h>

/* In mm, in the sample's frame. `middle` is the detector's centre; `column` and `row` are the steps from a
 * pixel to the next column and the next row. */
struct pose {
    struct vector source, middle, column, row;
    /* The detector is a cylinder about the upright line through the source. The vectors are then those of the
     * flat panel that touches it at the central ray, and a length across that panel is one along the arc. */
    bool is_arc;
};

/* The centre of a voxel in the world. */
static inline struct vector voxel_middle(const struct grid_frame *frame, double x, double y, double z)
{
    return (struct vector){frame_position_mm(frame, 0, x, y, z), frame_position_mm(frame, 1, x, y, z),
                           frame_position_mm(frame, 2, x, y, z)};
}

/* A parallel beam is a cone whose source lies this many pixel widths from the axis. Its rays then stray by
 * under 0.01 pixels on a detector of 8,192 columns, and doubles still resolve a millionth of a pixel. */
static const double PARALLEL_SOURCE_PX = 1e9;

enum detector_shape { DETECTOR_FLAT, DETECTOR_ARC };

/* A rigid scanner, as the config's geometry section describes it. */
struct scanner {
    double source_to_axis_mm, source_to_detector_mm;
    double pixel_mm[2];
    double axis_offset_px, row_offset_px;
    double axis_tilt_deg, detector_yaw_deg, detector_pitch_deg;
    double laminography_deg;
    enum detector_shape detector_shape;
};

struct pose pose_of_scanner(const struct scanner *scanner, double angle_deg);

/* From a 3x4 matrix that maps mm to (column, row) counted from the first pixel. A matrix does not hold the
 * detector's distance, so the pixel's width sets it. Returns false if the matrix is singular. */
bool pose_of_matrix(const double matrix[12], double pixel_width_mm, int columns, int rows, struct pose *pose);

/* For a cropped and binned image, whose middle lies `shift_px` (columns, rows) from the whole one's. */
struct pose pose_cropped(struct pose pose, const double shift_px[2], int bin);

/* Counter-clockwise about the axis, seen from above. */
struct pose pose_turned(struct pose pose, double angle_rad);

/* Source and detector moved together. */
struct pose pose_moved(struct pose pose, struct vector by_mm);

/* A new array of a flat detector's poses in the frame of a grid (see grid_unturned()); NULL if memory is out.
 */
struct pose *poses_in_grid_frame(const struct pose *poses, int count, const struct grid *grid);

/* From a pose whose `source` is the direction of a parallel beam. */
struct pose pose_of_parallel_beam(struct pose given);
bool pose_is_parallel(const struct pose *pose);

/* Linear interpolation: from + share (to - from). */
struct pose pose_blended(struct pose from, struct pose to, double share);

/* From the source to a point of the flat panel, counted from its middle. */
struct vector pose_ray(const struct pose *pose, double column_px, double row_px);

/* The same, but bent onto the detector if that is an arc. */
struct vector pose_pixel_ray(const struct pose *pose, double column_px, double row_px);

/* Whether the middle pixel's ray climbs or falls by over 12 degrees, as in laminography. */
bool pose_is_steep(const struct pose *pose);

/* The source's angle on the orbit, in [0, 2 pi), and its distance from the axis. */
double pose_angle_rad(const struct pose *pose);
double pose_radius_mm(const struct pose *pose);

struct pose_angle {
    double angle_rad;
    int view;
};

/* By rising angle, and equal angles by view. */
void pose_angles_sort(struct pose_angle *angles, int count);

/* A new array of the views, so sorted by pose_angle_rad(); NULL if memory is out. */
struct pose_angle *poses_by_angle(const struct pose *poses, int count);

/* `direction` in the view's own frame: x where the source heads as angles rise, y towards the axis, z up. */
struct vector pose_in_view_frame(const struct pose *pose, struct vector direction);

/* The distance from the source to the detector's plane; 0 if the pose is degenerate. */
double pose_detector_distance_mm(const struct pose *pose);

/* The depth (see below) of the point on the axis that is level with the source. */
double pose_axis_depth(const struct pose *pose);

/* That point's column and row, from the detector's middle. */
void pose_axis_point(const struct pose *pose, double place_px[2]);

/* Maps a point to the detector: with d = point - source, depth = d . rows[2] (1 on the detector's plane),
 * and d . rows[0] / depth and d . rows[1] / depth are the column and row from the middle. For an arc, that
 * holds once d has been unbent. */
struct projector {
    struct vector source, rows[3];
    bool is_arc;
};

struct detector_point {
    double column_px, row_px, depth;
};

struct projector pose_projector(const struct pose *pose);

/* The inverse of the bending in pose_pixel_ray(). */
struct vector arc_unbent(struct vector source, struct vector ray);

static inline struct detector_point projector_map(const struct projector *projector, struct vector point)
{
    const struct vector ray = vector_minus(point, projector->source),
                        offset = projector->is_arc ? arc_unbent(projector->source, ray) : ray;
    const double depth = vector_dot(offset, projector->rows[2]), inverse = 1 / depth;
    return (struct detector_point){vector_dot(offset, projector->rows[0]) * inverse,
                                   vector_dot(offset, projector->rows[1]) * inverse, depth};
}

#endif
