#include "core/grid.h"

#include "core/vector.h"

/* Exact for quarter turns, so that a header gets zeros. */
static double cosine_of(double angle_deg)
{
    return fabs(remainder(angle_deg, 180)) == 90 ? 0 : cos(to_radians(angle_deg));
}

struct grid_frame grid_frame_of(const struct grid *grid)
{
    struct grid_frame frame = {.axes = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    for (int about = 0; about < 3; about++) {
        const double cosine = cosine_of(grid->rotate_deg[about]),
                     sine = cosine_of(grid->rotate_deg[about] - 90);
        for (int axis = 0; axis < 3; axis++) {
            double *from = &frame.axes[axis][(about + 1) % 3], *to = &frame.axes[axis][(about + 2) % 3];
            const double turned = cosine * *from - sine * *to;
            /* Adding zero turns a negative zero into a plain one. */
            *to = sine * *from + cosine * *to + 0.0;
            *from = turned + 0.0;
        }
    }
    for (int i = 0; i < 3; i++) {
        frame.origin_mm[i] = grid->center_mm[i];
        for (int axis = 0; axis < 3; axis++) {
            frame.steps_mm[axis][i] = frame.axes[axis][i] * grid->voxel_mm[axis];
            frame.origin_mm[i] -= (grid->size[axis] - 1) / 2.0 * frame.steps_mm[axis][i];
        }
    }
    return frame;
}

bool grid_set_axes(struct grid *grid, double axes[3][3])
{
    /* Headers may hold floats. */
    const double tolerance = 1e-5;
    /* If x points along z, the first and the last rotation are about the same axis. */
    const double level = hypot(axes[0][0], axes[0][1]);
    const bool is_locked = level < tolerance;
    const double angles_rad[3] = {is_locked ? atan2(-axes[2][1], axes[1][1]) : atan2(axes[1][2], axes[2][2]),
                                  atan2(-axes[0][2], level), is_locked ? 0 : atan2(axes[0][1], axes[0][0])};
    struct grid turned = *grid;
    for (int i = 0; i < 3; i++)
        turned.rotate_deg[i] = round(to_degrees(angles_rad[i]) * 1e5) / 1e5 + 0.0;
    const struct grid_frame frame = grid_frame_of(&turned);
    for (int i = 0; i < 9; i++)
        if (!(fabs(frame.axes[i / 3][i % 3] - axes[i / 3][i % 3]) < tolerance))
            return false;
    *grid = turned;
    return true;
}

double grid_half_extent_mm(const struct grid *grid, int axis)
{
    const struct grid_frame frame = grid_frame_of(grid);
    double half_mm = 0;
    for (int own = 0; own < 3; own++)
        half_mm += (grid->size[own] - 1) / 2.0 * fabs(frame.steps_mm[own][axis]);
    return half_mm;
}

void grid_upright_voxel_mm(const struct grid *grid, double voxel_mm[3])
{
    const struct grid_frame frame = grid_frame_of(grid);
    for (int axis = 0; axis < 3; axis++)
        voxel_mm[axis] =
            hypot(hypot(frame.steps_mm[0][axis], frame.steps_mm[1][axis]), frame.steps_mm[2][axis]);
}

double grid_reach_mm(const struct grid *grid)
{
    if (!grid_is_turned(grid))
        return hypot(fabs(grid->center_mm[0]) + grid_half_extent_mm(grid, 0),
                     fabs(grid->center_mm[1]) + grid_half_extent_mm(grid, 1));
    const struct grid_frame frame = grid_frame_of(grid);
    double reach_mm = 0;
    for (int corner = 0; corner < 8; corner++) {
        const int x = corner & 1 ? grid->size[0] - 1 : 0, y = corner & 2 ? grid->size[1] - 1 : 0,
                  z = corner & 4 ? grid->size[2] - 1 : 0;
        reach_mm = fmax(reach_mm,
                        hypot(frame_position_mm(&frame, 0, x, y, z), frame_position_mm(&frame, 1, x, y, z)));
    }
    return reach_mm;
}
