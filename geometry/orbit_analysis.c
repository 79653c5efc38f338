#include "geometry/orbit_analysis.h"

#include "geometry/circle.h"
#include "geometry/helix.h"
#include "geometry/stack.h"
#include "geometry/virtual_detector.h"

#include <stdlib.h>

/* How far the source of a real gantry may rise and fall on a circle, and how far it may climb steadily, as
 * fractions of the radius. */
static const double HEIGHT_TOLERANCE = 0.02, CLIMB_TOLERANCE = 0.004;

static bool check_poses(const struct pose *poses, int count, struct error *error)
{
    for (int i = 0; i < count; i++) {
        const struct pose *pose = &poses[i];
        if (!(pose_radius_mm(pose) > 0))
            return REFUSE(
                error,
                "the source of projection %d lies on the rotation axis; the orbit must be a circle about z",
                i);
        if (!(pose_detector_distance_mm(pose) > 0))
            return REFUSE(
                error,
                "projection %d has no usable detector: its column and row steps are zero or parallel, or "
                "the source lies in its plane",
                i);
    }
    return true;
}

/* How the source moves from view to view. */
struct way {
    struct height_range heights;
    double setback_mm; /* the most that it goes back against its climb or fall */
    double turned_rad;
};

static struct way way_of(const struct pose *poses, int count)
{
    const double sign = poses[count - 1].source.z < poses[0].source.z ? -1 : 1;
    struct way way = {{INFINITY, -INFINITY}, 0, 0};
    double farthest_mm = -INFINITY;
    for (int i = 0; i < count; i++) {
        const double z_mm = poses[i].source.z;
        way.heights =
            (struct height_range){fmin(way.heights.bottom_mm, z_mm), fmax(way.heights.top_mm, z_mm)};
        farthest_mm = fmax(farthest_mm, sign * z_mm);
        way.setback_mm = fmax(way.setback_mm, farthest_mm - sign * z_mm);
        if (i > 0)
            way.turned_rad += remainder(pose_angle_rad(&poses[i]) - pose_angle_rad(&poses[i - 1]), 2 * M_PI);
    }
    return way;
}

/* A wobbling gantry falls about as far as it rises. A narrow detector makes a helix of even a small climb. */
static bool find_kind(const struct way *way, struct orbit *orbit, struct error *error)
{
    const struct pose *first = orbit->poses;
    const double rise_mm = way->heights.top_mm - way->heights.bottom_mm;
    const double row_mm =
        vector_length(first->row) * pose_radius_mm(first) / pose_detector_distance_mm(first);
    /* For a parallel beam, the radius of a usual cone stands in. */
    const double radius_mm =
        pose_is_parallel(first) ? 3 * orbit->columns * vector_length(first->column) : pose_radius_mm(first);
    const bool rises_far = rise_mm > HEIGHT_TOLERANCE * radius_mm;
    if (!stack_find_parts(fmin(2, orbit->rows / 4.0) * row_mm, orbit, error))
        return false;
    if (orbit->part_count > 0)
        orbit->kind = ORBIT_STACK;
    else if (way->setback_mm < 0.1 * rise_mm &&
             (rises_far || rise_mm > fmax(4 * row_mm, CLIMB_TOLERANCE * radius_mm) ||
              (rise_mm > orbit->rows * row_mm / 4 && fabs(way->turned_rad) > 2.5 * M_PI)))
        orbit->kind = ORBIT_HELIX;
    else if (rises_far)
        return REFUSE(
            error,
            "the source moves up and down between z = %.4g and %.4g mm, so the orbit is no circle, stack of "
            "circles or helix about z (a saddle orbit, or poses written for another axis)",
            way->heights.bottom_mm, way->heights.top_mm);
    return true;
}

static bool analyse_circle(struct orbit *orbit, struct error *error)
{
    if (!circle_measure_detector(orbit->poses, orbit, error) ||
        !circle_measure_angles(orbit->poses, false, orbit, error))
        return false;
    circle_measure_field(orbit->poses, orbit);
    return true;
}

/* What the views have in common is measured on the circle that they would form at z = 0. */
static bool analyse_tall(struct orbit *orbit, struct error *error)
{
    const bool is_stack = orbit->kind == ORBIT_STACK;
    struct pose *lowered = calloc((size_t)orbit->view_count, sizeof *lowered);
    if (!lowered)
        return OUT_OF_MEMORY(error, "the poses");
    for (int view = 0; view < orbit->view_count; view++) {
        const double height_mm =
            is_stack ? orbit->parts[orbit->views[view].part].height_mm : orbit->poses[view].source.z;
        lowered[view] = pose_moved(orbit->poses[view], (struct vector){0, 0, -height_mm});
    }
    const bool ok = circle_measure_detector(lowered, orbit, error) &&
                    (is_stack ? stack_measure_angles(orbit, error) : helix_measure_angles(orbit, error));
    if (ok)
        circle_measure_field(lowered, orbit);
    free(lowered);
    /* Every slice passes through the rows in which the core is faulty. */
    orbit->core = (struct field_of_view){orbit->core.radius_mm, INFINITY, -INFINITY};
    if (ok && !is_stack)
        helix_choose_formula(HELIX_AUTO, orbit);
    return ok && (!is_stack || stack_share_heights(orbit, error));
}

bool orbit_analyse(const struct pose *poses, int count, int columns, int rows, struct orbit *orbit,
                   struct error *error)
{
    *orbit = (struct orbit){.view_count = count, .columns = columns, .rows = rows};
    bool ok = check_poses(poses, count, error) && virtual_detector_choose(poses, orbit, error);
    if (ok) {
        const struct way way = way_of(poses, count);
        const double middle_mm = (way.heights.bottom_mm + way.heights.top_mm) / 2;
        ok = find_kind(&way, orbit, error);
        orbit->height_mm = orbit->kind == ORBIT_CIRCLE ? middle_mm : 0;
        ok = ok && (orbit->kind == ORBIT_CIRCLE ? analyse_circle(orbit, error) : analyse_tall(orbit, error));
        orbit->height_mm = middle_mm;
    }
    if (!ok)
        orbit_free(orbit);
    return ok;
}
