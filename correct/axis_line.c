#include "correct/axis_line.h"

#include "geometry/orbit_analysis.h"
#include "scan/poses.h"

#include <math.h>
#include <stdlib.h>

/* The line through the projections of two points on the axis. */
static struct axis_line line_of_pose(const struct pose *pose, const struct image_transform *transform)
{
    const struct projector projector = pose_projector(pose);
    /* In laminography, the source's own height may lie behind it. */
    const struct vector ray = pose_ray(pose, 0, 0);
    const double z_mm =
        pose->source.z + (pose_is_steep(pose) ? ray.z / hypot(ray.x, ray.y) * pose_radius_mm(pose) : 0);
    const struct detector_point low = projector_map(&projector, (struct vector){0, 0, z_mm}),
                                high = projector_map(&projector,
                                                     (struct vector){0, 0, z_mm + vector_length(pose->row)});
    const double slope = (high.column_px - low.column_px) / (high.row_px - low.row_px);
    const double column =
        (transform->columns - 1) / 2.0 + low.column_px - slope * (low.row_px + (transform->rows - 1) / 2.0);
    /* A pose that gives no line is refused later, by orbit_analyse(). */
    return isfinite(column) ? (struct axis_line){column, slope} : (struct axis_line){0, 0};
}

bool axis_line_find(const struct geometry_config *geometry, const struct scan *scan, struct axis_line *axis,
                    struct error *error)
{
    const struct image_transform *transform = &scan->transform;
    if (!geometry_has_poses(geometry)) {
        const struct pose pose =
            pose_cropped(pose_of_scanner(&geometry->scanner, 0), transform->shift_px, transform->bin);
        *axis = line_of_pose(&pose, transform);
        return true;
    }
    struct pose *poses = NULL;
    if (!geometry_poses_of_scan(geometry, scan, &poses, error))
        return false;
    *axis = (struct axis_line){0, 0};
    for (int view = 0; view < scan->view_count; view++) {
        const struct axis_line line = line_of_pose(&poses[view], transform);
        axis->column += line.column / scan->view_count;
        axis->slope += line.slope / scan->view_count;
    }
    free(poses);
    return true;
}
