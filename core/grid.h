/* The volume's voxel grid. */
#ifndef FDK_CORE_GRID_H
#define FDK_CORE_GRID_H

#include "core/error.h"
#include "core/portable.h"
#include "core/size.h"

#include <math.h>

/* Indexed x, y, z. */
struct grid {
    int size[3];
    double voxel_mm[3], center_mm[3];
};

/* The position of a voxel's centre along one axis. */
PORTABLE double grid_position_mm(const struct grid *grid, int axis, double index)
{
    return grid->center_mm[axis] + (index - (grid->size[axis] - 1) / 2.0) * grid->voxel_mm[axis];
}

/* The centre of the first voxel. */
static inline void grid_origin_mm(const struct grid *grid, double origin_mm[3])
{
    for (int axis = 0; axis < 3; axis++)
        origin_mm[axis] = grid_position_mm(grid, axis, 0);
}

static inline uint64_t grid_slice_voxels(const struct grid *grid)
{
    return (uint64_t)grid->size[0] * (uint64_t)grid->size[1];
}

static inline uint64_t grid_slice_bytes(const struct grid *grid)
{
    return grid_slice_voxels(grid) * sizeof(float);
}

/* The distance of the farthest voxel's centre from the rotation axis. */
static inline double grid_reach_mm(const struct grid *grid)
{
    double farthest_mm[2];
    for (int axis = 0; axis < 2; axis++)
        farthest_mm[axis] = fabs(grid->center_mm[axis]) + (grid->size[axis] - 1) / 2.0 * grid->voxel_mm[axis];
    return hypot(farthest_mm[0], farthest_mm[1]);
}

#endif
