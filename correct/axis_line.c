#include "correct/axis_line.h"

#include "scan/poses.h"

#include <math.h>
#include <stdlib.h>

/* The line through the projections of two points on the axis. */
static struct axis_line line_of_pose(const struct pose *pose, const struct window *window)
{
    const struct projector projector = pose_projector(pose);
    const struct detector_point low = projector_map(&projector, (struct vector){0, 0, pose->source.z}),
                                high = projector_map(
                                    &projector,
                                    (struct vector){0, 0, pose->source.z + vector_length(pose->row)});
    const double slope = (high.column_px - low.column_px) / (high.row_px - low.row_px);
    const double column =
        (window->columns - 1) / 2.0 + low.column_px - slope * (low.row_px + (window->rows - 1) / 2.0);
    /* A pose that gives no line is refused later, by orbit_analyse(). */
    return isfinite(column) ? (struct axis_line){column, slope} : (struct axis_line){0, 0};
}

bool axis_line_find(const struct geometry_config *geometry, const struct scan *scan, struct axis_line *axis,
                    struct error *error)
{
    const struct window *window = &scan->window;
    if (!geometry_has_poses(geometry)) {
        const struct pose pose =
            pose_windowed(pose_of_scanner(&geometry->scanner, 0), window->shift_px, window->bin);
        *axis = line_of_pose(&pose, window);
        return true;
    }
    struct pose *poses = NULL;
    if (!geometry_poses_of_scan(geometry, scan, &poses, error))
        return false;
    *axis = (struct axis_line){0, 0};
    for (int view = 0; view < scan->view_count; view++) {
        const struct axis_line line = line_of_pose(&poses[view], window);
        axis->column += line.column / scan->view_count;
        axis->slope += line.slope / scan->view_count;
    }
    free(poses);
    return true;
}
