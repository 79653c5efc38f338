#include "core/grid.h"

#include <math.h>
#include <stdlib.h>

double grid_reach_mm(const struct grid *grid)
{
    double farthest_mm[2];
    for (int axis = 0; axis < 2; axis++)
        farthest_mm[axis] = fabs(grid->center_mm[axis]) + (grid->size[axis] - 1) / 2.0 * grid->voxel_mm[axis];
    return hypot(farthest_mm[0], farthest_mm[1]);
}

/* The indices along an axis whose positions lie in [low_mm, high_mm], widened by `slack` voxels. */
static struct span indices_within(const struct grid *grid, int axis, double low_mm, double high_mm,
                                  double slack)
{
    const double origin_mm = grid_position_mm(grid, axis, 0), size = grid->size[axis];
    const double first = ceil((low_mm - origin_mm) / grid->voxel_mm[axis] - slack);
    const double end = floor((high_mm - origin_mm) / grid->voxel_mm[axis] + slack) + 1;
    return span_between((int)fmin(fmax(first, 0), size), (int)fmin(fmax(end, 0), size));
}

/* Symmetric in x and y to the last bit, which lanes rely on. */
static bool is_inside(const struct grid *grid, int x, int y, double radius_mm)
{
    const double x_mm = grid_position_mm(grid, 0, x), y_mm = grid_position_mm(grid, 1, y);
    return x_mm * x_mm + y_mm * y_mm <= radius_mm * radius_mm;
}

bool mask_create(const struct grid *grid, double radius_mm, double bottom_mm, double top_mm,
                 struct mask *mask, struct error *error)
{
    *mask = (struct mask){calloc((size_t)grid->size[1], sizeof *mask->lines),
                          indices_within(grid, 2, bottom_mm, top_mm, 1e-6), 0};
    if (!mask->lines)
        return OUT_OF_MEMORY(error, "the volume's mask");
    for (int y = 0; y < grid->size[1]; y++) {
        const double y_mm = grid_position_mm(grid, 1, y);
        const double half_mm = sqrt(fmax(radius_mm * radius_mm - y_mm * y_mm, 0));
        const struct span about = indices_within(grid, 0, -half_mm, half_mm, 1);
        int first = about.first, end = span_end(about);
        while (first < end && !is_inside(grid, first, y, radius_mm))
            first++;
        while (first < end && !is_inside(grid, end - 1, y, radius_mm))
            end--;
        mask->lines[y] = span_between(first, end);
        mask->slice_voxels += (uint64_t)mask->lines[y].count;
    }
    return true;
}

void mask_free(struct mask *mask)
{
    free(mask->lines);
    *mask = (struct mask){0};
}
