#include "geometry/circle.h"

#include "core/statistics.h"

#include <stdlib.h>

/* Views closer than this are one angle taken twice. */
static const double SAME_ANGLE_RAD = 1e-6;

/* If the widest angular step is below this, or below two typical steps, the scan is a full turn with a gap,
 * not a short scan. */
static const double WIDEST_GAP_DEG = 20;

/* Giving a gap's weight to the views beside it leaves streaks: 0.2% at this width, and 6% at 19 degrees. A
 * single wider gap is better filled with the opposite rays, by short-scan weights, though that adds a fifth
 * to the noise. */
static const double WIDEST_LONE_GAP_DEG = 5;

/* A detector is offset once its narrow side is under this fraction of its wide side. */
static const double OFFSET_DETECTOR_RATIO = 0.8;

/* The redundancy weights of an offset detector need this many pixels between the axis and the near edge. A
 * steeper fade aliases, and errs by over 5% at the axis of a sample that is 100 pixels wide. */
static const double LEAST_OVERLAP_PX = 4;

/* A transition that is too steep or cut off causes errors up to this far beyond it, whatever the sample's
 * width. */
static const double FADE_ERROR_REACH_PX = 2.5;

/* Where a tilted axis comes nearer to the edge than the transition is wide, that narrows with it, down to
 * this overlap. Below it, voxels beside the axis are 7 to 11% off. */
static const double LEAST_ROW_OVERLAP_PX = 3.5;

/* How far a real gantry may stray from its circle, as a fraction of the radius. */
static const double RADIUS_TOLERANCE = 0.05;

static bool measure_radius(const struct pose *poses, struct orbit *orbit, struct error *error)
{
    double most_radius_mm = 0;
    orbit->least_radius_mm = INFINITY;
    for (int i = 0; i < orbit->view_count; i++) {
        const double radius_mm = pose_radius_mm(&poses[i]);
        orbit->radius_mm += radius_mm / orbit->view_count;
        orbit->least_radius_mm = fmin(orbit->least_radius_mm, radius_mm);
        most_radius_mm = fmax(most_radius_mm, radius_mm);
    }
    return most_radius_mm - orbit->least_radius_mm <= RADIUS_TOLERANCE * orbit->radius_mm ||
           REFUSE(error,
                  "the source's distance from the z axis varies from %.5g to %.5g mm: the orbit must be a "
                  "circle, "
                  "a stack of circles or a helix about that axis",
                  orbit->least_radius_mm, most_radius_mm);
}

static double fan_rad(const struct pose *pose, double column_px, double row_px)
{
    const struct vector ray = pose_in_view_frame(pose, pose_ray(pose, column_px, row_px));
    return atan2(ray.x, ray.y);
}

/* The normal of the plane through the source and a row. */
static struct vector plane_of_row(const struct projector *projector, double row_px)
{
    return vector_step(projector->rows[1], -row_px, projector->rows[2]);
}

/* The height at which the axis projects on a row. */
static double axis_height_mm(const struct projector *projector, double row_px)
{
    const struct vector plane = plane_of_row(projector, row_px);
    return vector_dot(plane, projector->source) / plane.z;
}

/* It is laminography if the beam is steep, and the source's plane misses the detector. */
static double measure_climb_mm(const struct pose *poses, const struct orbit *orbit)
{
    double climb_mm = 0;
    for (const struct pose *pose = poses; pose < poses + orbit->view_count; pose++) {
        const struct projector projector = pose_projector(pose);
        const double first_mm = axis_height_mm(&projector, -orbit->rows / 2.0) - pose->source.z,
                     last_mm = axis_height_mm(&projector, orbit->rows / 2.0) - pose->source.z;
        if (!pose_is_steep(pose) || !(first_mm * last_mm > 0))
            return 0;
        climb_mm += (axis_height_mm(&projector, 0) - pose->source.z) / orbit->view_count;
    }
    return climb_mm;
}

/* The sides of a steep beam need not be upright, so the field's radius is measured to their planes. The
 * beam's top and bottom may limit it further. */
static double laminography_radius_mm(const struct pose *poses, const struct orbit *orbit, bool sees_wide_side)
{
    double radius_mm =
        (orbit->field.top_mm - orbit->field.bottom_mm) / (orbit->edge_slopes[0] + orbit->edge_slopes[1]);
    const double edge_px = (sees_wide_side == orbit->last_column_is_wide ? 0.5 : -0.5) * orbit->columns;
    for (const struct pose *pose = poses; pose < poses + orbit->view_count; pose++) {
        const struct projector projector = pose_projector(pose);
        const struct vector side = vector_step(projector.rows[0], -edge_px, projector.rows[2]);
        radius_mm = fmin(radius_mm,
                         fabs(vector_dot(side, vector_minus(orbit_axis_point(orbit, pose), pose->source))) /
                             hypot(side.x, side.y));
    }
    return radius_mm;
}

static bool measure_detector(const struct pose *poses, int columns, int rows, struct orbit *orbit,
                             struct error *error)
{
    /* Index 0 is the side that the source leaves, 1 the side that it heads for. */
    double edge_rad[2] = {INFINITY, INFINITY}, corner_rad[2] = {INFINITY, INFINITY};
    bool last_column_leads = true;
    orbit->overlap_px = INFINITY;
    orbit->field = (struct field_of_view){0, -INFINITY, INFINITY};
    for (int i = 0; i < orbit->view_count; i++) {
        const struct pose *pose = &poses[i];
        const struct projector projector = pose_projector(pose);
        const struct detector_point axis = projector_map(&projector, orbit_axis_point(orbit, pose));
        if (!(axis.depth > 0 && axis.depth <= 1 + 1e-6))
            return REFUSE(error,
                          "in projection %d the rotation axis does not lie between the source and the "
                          "detector; are the two "
                          "swapped, or in different units?",
                          i);
        if (!(fabs(pose->column.z) <=
              fabs(pose->row.z) * vector_length(pose->column) / vector_length(pose->row) + 1e-9))
            return REFUSE(error,
                          "in projection %d the rotation axis runs along the image's rows, not its columns; "
                          "turn the images "
                          "with projections.rotate_deg",
                          i);
        if (!(fabs(axis.column_px) < (columns - 1) / 2.0))
            return REFUSE(
                error,
                "the rotation axis projects on column %.1f in projection %d, off the detector's columns 0 to "
                "%d; "
                "check geometry.axis_offset_px (pixels from the middle column) and projections.crop",
                axis.column_px + (columns - 1) / 2.0, i, columns - 1);

        orbit->overlap_px = fmin(orbit->overlap_px, columns / 2.0 - fabs(axis.column_px));
        last_column_leads = pose_in_view_frame(pose, pose->column).x > 0;
        for (int side = 0; side < 2; side++) {
            const double sign = side ? 1 : -1, outwards = last_column_leads ? sign : -sign;
            edge_rad[side] = fmin(edge_rad[side], sign * fan_rad(pose, outwards * columns / 2, axis.row_px));
            for (int end = -1; end <= 1; end += 2)
                corner_rad[side] = fmin(corner_rad[side], sign * fan_rad(pose, outwards * (columns - 1) / 2,
                                                                         end * (rows - 1) / 2.0));
        }
        const double first_mm = axis_height_mm(&projector, -rows / 2.0),
                     last_mm = axis_height_mm(&projector, rows / 2.0);
        orbit->field.bottom_mm = fmax(orbit->field.bottom_mm, fmin(first_mm, last_mm));
        orbit->field.top_mm = fmin(orbit->field.top_mm, fmax(first_mm, last_mm));
        for (int end = 0; end < 2; end++) {
            const struct vector plane = plane_of_row(&projector, (end - 0.5) * rows);
            double *slope = &orbit->edge_slopes[end == (last_mm > first_mm)];
            *slope = fmax(*slope, hypot(plane.x, plane.y) / fabs(plane.z));
        }
        orbit->magnification += 1 / axis.depth / orbit->view_count;
        orbit->row_slope -= pose->column.z / pose->row.z / orbit->view_count;
    }
    if (!(orbit->field.top_mm > orbit->field.bottom_mm))
        return REFUSE(
            error,
            "no part of the rotation axis is seen in every projection: the detector moves too far along it");

    const int wide = edge_rad[1] >= edge_rad[0];
    orbit->wide_side = wide ? 1 : -1;
    orbit->last_column_is_wide = wide == last_column_leads;
    orbit->wide_fan_rad = edge_rad[wide];
    orbit->narrow_fan_rad = edge_rad[!wide];
    /* A tilted axis may leave the detector in its farthest rows. The other rows keep a fade of a quarter of
     * the overlap, and of LEAST_OVERLAP_PX if there is room; measure_core() finds the slices that lack it. */
    orbit->overlap_fan_rad = fmax(corner_rad[!wide], 0.25 * edge_rad[!wide]);
    if (orbit->overlap_px >= LEAST_OVERLAP_PX)
        orbit->overlap_fan_rad = fmax(orbit->overlap_fan_rad,
                                      (LEAST_OVERLAP_PX - 0.5) * orbit->narrow_fan_rad / orbit->overlap_px);
    orbit->is_offset_detector = orbit->narrow_fan_rad < OFFSET_DETECTOR_RATIO * orbit->wide_fan_rad;
    return true;
}

/* Finds the voxels round the axis that an offset detector cannot give. They are wrong in every slice if the
 * overlap is too narrow for the weights' fade, unless opposite rays meet exactly, as they do when the axis
 * runs along the middle or the border of a column. They are also wrong at the heights where a tilted axis
 * comes so near to the detector's edge that the fade gets too steep. */
static struct field_of_view measure_core(const struct pose *poses, int columns, struct orbit *orbit)
{
    const double heights_mm[2] = {orbit->field.bottom_mm, orbit->field.top_mm};
    double *overlaps_px = orbit->end_overlaps_px;
    overlaps_px[0] = overlaps_px[1] = INFINITY;
    bool rays_meet = true;
    for (int i = 0; i < orbit->view_count; i++) {
        const struct projector projector = pose_projector(&poses[i]);
        for (int end = 0; end < 2; end++) {
            const double column_px =
                projector_map(&projector, (struct vector){0, 0, heights_mm[end]}).column_px;
            const double overlap_px = columns / 2.0 + (orbit->last_column_is_wide ? column_px : -column_px);
            overlaps_px[end] = fmin(overlaps_px[end], overlap_px);
            rays_meet &= fabs(overlap_px - round(2 * orbit->overlap_px) / 2) < 0.005;
        }
    }
    /* The fade ends at the middle of a pixel, and the overlap at its border. */
    const double whole_fade_px = orbit->overlap_fan_rad / orbit->narrow_fan_rad * orbit->overlap_px,
                 fade_px = fmin(whole_fade_px, LEAST_ROW_OVERLAP_PX);
    const double least_px = fmin(overlaps_px[0], overlaps_px[1]),
                 most_px = fmax(overlaps_px[0], overlaps_px[1]);
    const double pixel_mm = vector_length(poses[0].column) / orbit->magnification;
    const double radius_mm = (fmax(whole_fade_px, -least_px) + FADE_ERROR_REACH_PX) * pixel_mm;
    if (orbit->overlap_px < LEAST_OVERLAP_PX && !rays_meet)
        return (struct field_of_view){radius_mm, INFINITY, -INFINITY};
    if (least_px >= fade_px || least_px == most_px)
        return (struct field_of_view){0};
    const double limit_mm = heights_mm[0] + (heights_mm[1] - heights_mm[0]) * (fade_px - overlaps_px[0]) /
                                                (overlaps_px[1] - overlaps_px[0]);
    return overlaps_px[0] < overlaps_px[1] ? (struct field_of_view){radius_mm, limit_mm, INFINITY}
                                           : (struct field_of_view){radius_mm, -INFINITY, limit_mm};
}

struct view_angle {
    double angle_rad;
    int view;
};

static int compare_entries(const void *a, const void *b)
{
    const struct view_angle *left = a, *right = b;
    if (left->angle_rad != right->angle_rad)
        return left->angle_rad < right->angle_rad ? -1 : 1;
    return left->view - right->view;
}

/* The views sorted by angle, and grouped by distinct angles: entries starts[i] to starts[i + 1] - 1 share
 * angle i. Below, the `hole` is the widest step, at which a short scan ends. */
struct angle_list {
    struct view_angle *entries;
    int *starts;
    double *steps_rad; /* from each distinct angle to the next */
    int count;
};

static void sort_angles(const struct pose *poses, int view_count, struct angle_list *angles)
{
    for (int i = 0; i < view_count; i++) {
        const double angle_rad = pose_angle_rad(&poses[i]);
        angles->entries[i] =
            (struct view_angle){angle_rad > 2 * M_PI - SAME_ANGLE_RAD ? angle_rad - 2 * M_PI : angle_rad, i};
    }
    qsort(angles->entries, (size_t)view_count, sizeof *angles->entries, compare_entries);
    for (int i = 0; i < view_count; i++)
        if (i == 0 || angles->entries[i].angle_rad - angles->entries[i - 1].angle_rad > SAME_ANGLE_RAD)
            angles->starts[angles->count++] = i;
    angles->starts[angles->count] = view_count;
    for (int i = 0; i < angles->count; i++) {
        const double next_rad = i + 1 < angles->count ? angles->entries[angles->starts[i + 1]].angle_rad
                                                      : angles->entries[0].angle_rad + 2 * M_PI;
        angles->steps_rad[i] = next_rad - angles->entries[angles->starts[i]].angle_rad;
    }
}

static int widest_step(const struct angle_list *angles)
{
    int widest = 0;
    for (int i = 1; i < angles->count; i++)
        if (angles->steps_rad[i] > angles->steps_rad[widest])
            widest = i;
    return widest;
}

/* The median step, weighted by arc length: half of the arc lies in steps that are no wider. A plain median
 * would be misled by a second turn whose angles fall just beside the first's. */
static double typical_step_rad(const struct angle_list *angles, int hole, double *scratch)
{
    int count = 0;
    for (int i = 0; i < angles->count; i++)
        if (i != hole)
            scratch[count++] = angles->steps_rad[i];
    statistics_sort(scratch, (size_t)count);
    double left_rad = (2 * M_PI - angles->steps_rad[hole]) / 2;
    int i = 0;
    for (; i < count - 1 && left_rad > scratch[i]; i++)
        left_rad -= scratch[i];
    return scratch[i];
}

static bool is_full_turn(const struct angle_list *angles, int hole, const struct orbit *orbit)
{
    const double hole_rad = angles->steps_rad[hole];
    double next_widest_rad = 0;
    for (int i = 0; i < angles->count; i++)
        if (i != hole)
            next_widest_rad = fmax(next_widest_rad, angles->steps_rad[i]);
    /* Short-scan weights need the opposite rays, most of which an offset detector lacks. */
    if (!orbit->is_offset_detector && hole_rad > 2.5 * next_widest_rad)
        return hole_rad < to_radians(WIDEST_LONE_GAP_DEG) + SAME_ANGLE_RAD;
    return hole_rad < fmax(to_radians(WIDEST_GAP_DEG), 2 * orbit->step_rad) - SAME_ANGLE_RAD;
}

/* Decides between a full turn and a short scan, and gives each view half of the steps on both sides of its
 * angle, divided among the views at that angle. */
static void weigh_angles(struct angle_list *angles, double *scratch, bool is_closed, struct orbit *orbit)
{
    const int hole = widest_step(angles);
    orbit->step_rad = typical_step_rad(angles, hole, scratch);
    orbit->is_closed = is_closed || is_full_turn(angles, hole, orbit);
    orbit->is_broken_turn =
        !orbit->is_closed && angles->steps_rad[hole] < to_radians(WIDEST_GAP_DEG) - SAME_ANGLE_RAD;
    orbit->end_rad = angles->entries[angles->starts[hole]].angle_rad;
    orbit->arc_rad = 2 * M_PI;
    if (!orbit->is_closed) {
        orbit->arc_rad -= angles->steps_rad[hole];
        angles->steps_rad[hole] = 0;
    }
    const int gap = widest_step(angles);
    orbit->gap_rad = angles->steps_rad[gap];
    orbit->gap_start_rad = angles->entries[angles->starts[gap]].angle_rad;
    orbit->repeated_views = orbit->view_count - angles->count;

    double position_rad = 0;
    for (int n = 0; n < angles->count; n++) {
        const int i = (hole + 1 + n) % angles->count, first = angles->starts[i], end = angles->starts[i + 1];
        const double before_rad = angles->steps_rad[(i + angles->count - 1) % angles->count],
                     after_rad = angles->steps_rad[i];
        for (int entry = first; entry < end; entry++) {
            orbit->by_angle[entry] = angles->entries[entry].view;
            orbit->views[angles->entries[entry].view] = (struct orbit_view){
                angles->entries[entry].angle_rad, (before_rad + after_rad) / 2 / (end - first),
                .position_rad = position_rad};
        }
        position_rad += after_rad;
        orbit->is_uneven |= after_rad > 0 && fabs(after_rad - orbit->step_rad) > 0.05 * orbit->step_rad;
    }
}

bool circle_measure_angles(const struct pose *poses, bool is_closed, struct orbit *orbit, struct error *error)
{
    const size_t count = (size_t)orbit->view_count;
    struct angle_list angles = {calloc(count, sizeof *angles.entries),
                                calloc(count + 1, sizeof *angles.starts),
                                calloc(count, sizeof *angles.steps_rad), 0};
    double *scratch = calloc(count, sizeof *scratch);
    free(orbit->views);
    free(orbit->by_angle);
    orbit->views = calloc(count, sizeof *orbit->views);
    orbit->by_angle = calloc(count, sizeof *orbit->by_angle);
    bool ok =
        (angles.entries && angles.starts && angles.steps_rad && scratch && orbit->views && orbit->by_angle) ||
        OUT_OF_MEMORY(error, "the angles");
    if (ok) {
        sort_angles(poses, orbit->view_count, &angles);
        ok = angles.count >= 2 || REFUSE(error,
                                         "all %d projections are at one angle; a reconstruction needs "
                                         "projections from all round the sample",
                                         orbit->view_count);
    }
    if (ok)
        weigh_angles(&angles, scratch, is_closed, orbit);
    free(scratch);
    free(angles.steps_rad);
    free(angles.starts);
    free(angles.entries);
    return ok;
}

bool circle_measure_detector(const struct pose *poses, struct orbit *orbit, struct error *error)
{
    orbit->climb_mm = measure_climb_mm(poses, orbit);
    if (!measure_radius(poses, orbit, error) ||
        !measure_detector(poses, orbit->columns, orbit->rows, orbit, error))
        return false;
    orbit->seen = (struct height_range){orbit->field.bottom_mm - orbit->height_mm,
                                        orbit->field.top_mm - orbit->height_mm};
    return true;
}

void circle_measure_field(const struct pose *poses, struct orbit *orbit)
{
    /* Only a full turn sees the wide side's rays from both ends. */
    const bool sees_wide_side = orbit->is_offset_detector && orbit->is_closed;
    orbit->field.radius_mm =
        orbit->climb_mm != 0
            ? laminography_radius_mm(poses, orbit, sees_wide_side)
            : orbit->least_radius_mm * sin(sees_wide_side ? orbit->wide_fan_rad : orbit->narrow_fan_rad);
    if (sees_wide_side)
        orbit->core = measure_core(poses, orbit->columns, orbit);
}
