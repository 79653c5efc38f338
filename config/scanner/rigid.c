#include "config/scanner/rigid.h"

static struct vector unit(struct vector vector)
{
    return vector_scale(vector, 1 / vector_length(vector));
}

static struct pose upright(struct pose pose, const struct rigid_fit *fit)
{
    if (fit->rotate_deg)
        pose = (struct pose){pose.source, pose.middle, pose.row, .row = vector_scale(pose.column, -1)};
    pose.column = vector_scale(pose.column, fit->flip_columns ? -1 : 1);
    pose.row = vector_scale(pose.row, fit->flip_rows ? -1 : 1);
    return pose;
}

/* The inverse of pose_of_scanner(): adds `share` times the scanner that gives this pose to `sum`. */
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

/* The error of `scanner` for one pose. Points on the rays to the four detector corners, at 0.8 and 1.2 times
 * the axis' distance, are projected with the scanner; the result is the largest distance from their corner.
 */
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

/* Over the orbit's radius. A sagging gantry moves less. */
static const double LEAST_CLIMB = 0.004;

struct rigid_fit rigid_fit(struct pose *poses, int count, int columns, int rows)
{
    struct rigid_fit fit = {.rotate_deg = fabs(unit(poses->column).z) > fabs(unit(poses->row).z) ? 90 : 0};
    const struct pose turned = upright(poses[0], &fit);
    fit.flip_columns = pose_in_view_frame(&turned, turned.column).x < 0;
    fit.flip_rows = turned.row.z > 0;
    double lowest_mm = INFINITY, highest_mm = -INFINITY;
    for (int i = 0; i < count; i++) {
        lowest_mm = fmin(lowest_mm, poses[i].source.z);
        highest_mm = fmax(highest_mm, poses[i].source.z);
        poses[i] = upright(poses[i], &fit);
        add_scanner(&poses[i], 1.0 / count, &fit.scanner);
    }
    const int size[2] = {fit.rotate_deg ? rows : columns, fit.rotate_deg ? columns : rows};
    fit.has_heights = highest_mm - lowest_mm > LEAST_CLIMB * fit.scanner.source_to_axis_mm;
    for (int i = 0; i < count; i++) {
        const struct pose level =
            pose_moved(poses[i], (struct vector){0, 0, fit.has_heights ? -poses[i].source.z : 0});
        fit.deviation_px = fmax(fit.deviation_px, deviation_px(&level, &fit.scanner, size));
    }
    return fit;
}

struct scanner rigid_rounded(struct scanner scanner)
{
    double *const lengths[] = {&scanner.source_to_axis_mm, &scanner.source_to_detector_mm,
                               &scanner.pixel_mm[0], &scanner.pixel_mm[1]};
    double *const others[] = {&scanner.axis_offset_px, &scanner.row_offset_px, &scanner.axis_tilt_deg,
                              &scanner.detector_yaw_deg, &scanner.detector_pitch_deg};
    for (int i = 0; i < COUNT_OF(lengths); i++)
        *lengths[i] = text_rounded(*lengths[i], i < 2 ? DISTANCE_DIGITS : PITCH_DIGITS);
    /* Adding zero turns a negative zero into a plain one. */
    for (int i = 0; i < COUNT_OF(others); i++)
        *others[i] = round(*others[i] * 1e4) / 1e4 + 0.0;
    return scanner;
}

/* A yaw that moves no pixel by more than this is ignored, so that the file's own distances are kept. */
static const double NEGLIGIBLE_YAW_PX = 0.1;

static struct vector in_frame(const struct vector frame[3], struct vector vector)
{
    return (struct vector){vector_dot(frame[0], vector), vector_dot(frame[1], vector),
                           vector_dot(frame[2], vector)};
}

double rigid_place_axis(struct axis_placement axis, struct import *import)
{
    struct scanner *scanner = &import->scanner;
    const double to_axis_mm = scanner->source_to_axis_mm, to_detector_mm = scanner->source_to_detector_mm;
    const double *pixel_mm = scanner->pixel_mm;

    /* A yaw of y radians moves the detector point (u, v) by about y u hypot(u, v) / D, where D is the
     * distance from the source to the detector. */
    const double corner_mm = hypot(import->columns * pixel_mm[0], import->rows * pixel_mm[1]) / 2;
    const double yaw_px = fabs(axis.aside_mm) / to_axis_mm * import->columns / 2 * corner_mm / to_detector_mm;
    if (axis.lean_deg == 0 && yaw_px < NEGLIGIBLE_YAW_PX) {
        import->stated.axis_offset_px += axis.aside_mm * to_detector_mm / to_axis_mm / pixel_mm[0];
        import->stated.axis_tilt_deg = axis.roll_deg + 0.0;
        return 0;
    }

    /* The vendor's frame has the source at its origin, and the central ray along y. */
    const double roll_rad = to_radians(axis.roll_deg), lean_rad = to_radians(axis.lean_deg);
    const struct vector up = {sin(roll_rad), sin(lean_rad) * cos(roll_rad), cos(lean_rad) * cos(roll_rad)};
    const struct vector across = unit(vector_cross((struct vector){0, 1, 0}, up));
    const struct vector frame[3] = {across, vector_cross(up, across), up};
    const struct vector on_axis = in_frame(frame, (struct vector){axis.aside_mm, to_axis_mm, 0});
    const struct vector source = {-on_axis.x, -on_axis.y, 0};
    const struct vector middle = {-import->stated.axis_offset_px * pixel_mm[0], to_detector_mm,
                                  scanner->row_offset_px * pixel_mm[1]};
    const struct pose pose = {source, vector_step(source, 1, in_frame(frame, middle)),
                              in_frame(frame, (struct vector){pixel_mm[0], 0, 0}),
                              .row = in_frame(frame, (struct vector){0, 0, -pixel_mm[1]})};
    struct scanner exact = {0};
    add_scanner(&pose, 1, &exact);
    exact = rigid_rounded(exact);
    import->exact_distances_mm[0] = exact.source_to_axis_mm;
    import->exact_distances_mm[1] = exact.source_to_detector_mm;
    import->stated.axis_offset_px = exact.axis_offset_px;
    import->stated.axis_tilt_deg = exact.axis_tilt_deg;
    scanner->row_offset_px = exact.row_offset_px;
    scanner->detector_yaw_deg = exact.detector_yaw_deg;
    scanner->detector_pitch_deg = exact.detector_pitch_deg;
    return on_axis.z;
}
