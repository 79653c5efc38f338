/* The position of the source and the detector in one view. Every way of giving a geometry is reduced to one
 * pose a view; see docs/geometry.md. */
#ifndef FDK_GEOMETRY_POSE_H
#define FDK_GEOMETRY_POSE_H

#include "core/vector.h"

#include <stdbool.h>

/* In mm, in the sample's frame. `middle` is the detector's centre; `column` and `row` are the steps from a
 * pixel to the next column and the next row. */
struct pose {
    struct vector source, middle, column, row;
};

/* A rigid scanner, as the config's geometry section describes it. */
struct scanner {
    double source_to_axis_mm, source_to_detector_mm;
    double pixel_mm[2];
    double axis_offset_px, row_offset_px;
    double axis_tilt_deg, detector_yaw_deg, detector_pitch_deg;
};

struct pose pose_of_scanner(const struct scanner *scanner, double angle_deg);

/* From a 3x4 matrix that maps mm to (column, row) counted from the first pixel. A matrix does not hold the
 * detector's distance, so the pixel's width sets it. Returns false if the matrix is singular. */
bool pose_of_matrix(const double matrix[12], double pixel_width_mm, int columns, int rows, struct pose *pose);

/* For a cropped and binned image, whose middle lies `shift_px` (columns, rows) from the whole one's. */
struct pose pose_cropped(struct pose pose, const double shift_px[2], int bin);

/* Counter-clockwise about the axis, seen from above. */
struct pose pose_turned(struct pose pose, double angle_rad);

/* Linear interpolation: from + share (to - from). */
struct pose pose_blended(struct pose from, struct pose to, double share);

/* From the source to a pixel, counted from the detector's middle. */
struct vector pose_ray(const struct pose *pose, double column_px, double row_px);

/* The source's angle on the orbit, in [0, 2 pi), and its distance from the axis. */
double pose_angle_rad(const struct pose *pose);
double pose_radius_mm(const struct pose *pose);

struct pose_angle {
    double angle_rad;
    int view;
};

/* A new array of the views by rising pose_angle_rad(), and equal angles by index; NULL if memory is out. */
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
 * and d . rows[0] / depth and d . rows[1] / depth are the column and row from the middle. */
struct projector {
    struct vector source, rows[3];
};

struct detector_point {
    double column_px, row_px, depth;
};

struct projector pose_projector(const struct pose *pose);

static inline struct detector_point projector_map(const struct projector *projector, struct vector point)
{
    const struct vector offset = vector_minus(point, projector->source);
    const double depth = vector_dot(offset, projector->rows[2]), inverse = 1 / depth;
    return (struct detector_point){vector_dot(offset, projector->rows[0]) * inverse,
                                   vector_dot(offset, projector->rows[1]) * inverse, depth};
}

#endif
