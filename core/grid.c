#include "core/grid.h"

#include <math.h>

double grid_reach_mm(const struct grid *grid)
{
    double farthest_mm[2];
    for (int axis = 0; axis < 2; axis++)
        farthest_mm[axis] = fabs(grid->center_mm[axis]) + (grid->size[axis] - 1) / 2.0 * grid->voxel_mm[axis];
    return hypot(farthest_mm[0], farthest_mm[1]);
}
