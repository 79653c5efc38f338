#include "config/scanner/rigid.h"

static struct vector unit(struct vector vector)
{
    return vector_scale(vector, 1 / vector_length(vector));
}

static struct pose upright(struct pose pose, const struct rigid_fit *fit)
{
    if (fit->rotate_deg)
        pose = (struct pose){pose.source, pose.middle, pose.row, vector_scale(pose.column, -1)};
    pose.column = vector_scale(pose.column, fit->flip_columns ? -1 : 1);
    pose.row = vector_scale(pose.row, fit->flip_rows ? -1 : 1);
    return pose;
}

/* Adds a share of the scanner that pose_of_scanner() would turn into this pose. */
static void add_scanner(const struct pose *pose, double share, struct scanner *sum)
{
    const struct vector across = unit(pose_in_view_frame(pose, pose->column)),
                        down = unit(pose_in_view_frame(pose, pose->row));
    const struct vector away = unit(vector_cross(across, down));
    const struct projector projector = pose_projector(pose);
    const struct detector_point axis = projector_map(&projector, (struct vector){0, 0, pose->source.z});
    sum->source_to_axis_mm += share * pose_radius_mm(pose);
    sum->source_to_detector_mm += share * pose_radius_mm(pose) / axis.depth;
    sum->pixel_mm[0] += share * vector_length(pose->column);
    sum->pixel_mm[1] += share * vector_length(pose->row);
    sum->axis_offset_px += share * axis.column_px;
    sum->row_offset_px += share * axis.row_px;
    sum->axis_tilt_deg += share * to_degrees(atan2(across.z, -down.z));
    sum->detector_yaw_deg += share * to_degrees(atan2(-away.x, away.y));
    sum->detector_pitch_deg += share * to_degrees(atan2(away.z, hypot(away.x, away.y)));
}

/* Follows the rays to the detector's corners, and sees where the scanner puts two points of each. */
static double deviation_px(const struct pose *pose, const struct scanner *scanner, const int size[2])
{
    const struct pose ideal = pose_of_scanner(scanner, to_degrees(pose_angle_rad(pose)));
    const struct projector projector = pose_projector(&ideal);
    const double axis_depth = scanner->source_to_axis_mm / scanner->source_to_detector_mm;
    double most_px = 0;
    for (int i = 0; i < 8; i++) {
        const double column_px = (i & 1 ? 0.5 : -0.5) * size[0], row_px = (i & 2 ? 0.5 : -0.5) * size[1];
        const struct vector point =
            vector_step(pose->source, (i & 4 ? 1.2 : 0.8) * axis_depth, pose_ray(pose, column_px, row_px));
        const struct detector_point seen = projector_map(&projector, point);
        const double miss_px = hypot(seen.column_px - column_px, seen.row_px - row_px);
        most_px = isnan(miss_px) ? INFINITY : fmax(most_px, miss_px);
    }
    return most_px;
}

struct rigid_fit rigid_fit(struct pose *poses, int count, int columns, int rows)
{
    struct rigid_fit fit = {.rotate_deg = fabs(unit(poses->column).z) > fabs(unit(poses->row).z) ? 90 : 0};
    const struct pose turned = upright(poses[0], &fit);
    fit.flip_columns = pose_in_view_frame(&turned, turned.column).x < 0;
    fit.flip_rows = turned.row.z > 0;
    for (int i = 0; i < count; i++) {
        poses[i] = upright(poses[i], &fit);
        add_scanner(&poses[i], 1.0 / count, &fit.scanner);
    }
    const int size[2] = {fit.rotate_deg ? rows : columns, fit.rotate_deg ? columns : rows};
    for (int i = 0; i < count; i++)
        fit.deviation_px = fmax(fit.deviation_px, deviation_px(&poses[i], &fit.scanner, size));
    return fit;
}
