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
    double rotate_deg[3]; /* about its centre, right-handed: about the world's x, then y, then z */
};

static inline bool grid_is_turned(const struct grid *grid)
{
    return grid->rotate_deg[0] != 0 || grid->rotate_deg[1] != 0 || grid->rotate_deg[2] != 0;
}

/* The same grid in its own frame, which has the same centre. */
static inline struct grid grid_unturned(struct grid grid)
{
    grid.rotate_deg[0] = grid.rotate_deg[1] = grid.rotate_deg[2] = 0;
    return grid;
}

/* The position of a voxel's centre along one axis of the grid's own frame. */
PORTABLE double grid_position_mm(const struct grid *grid, int axis, double index)
{
    return grid->center_mm[axis] + (index - (grid->size[axis] - 1) / 2.0) * grid->voxel_mm[axis];
}

/* A grid's place in the world. */
struct grid_frame {
    double origin_mm[3];   /* the centre of the first voxel */
    double axes[3][3];     /* the unit vectors along its x, y and z */
    double steps_mm[3][3]; /* to the next voxel along each of those */
};

struct grid_frame grid_frame_of(const struct grid *grid);

/* Sets the rotation that gives the grid those unit vectors. Returns false if they are not right-handed and
 * perpendicular. */
bool grid_set_axes(struct grid *grid, double axes[3][3]);

/* One coordinate of a voxel's centre in the world. */
PORTABLE double frame_position_mm(const struct grid_frame *frame, int axis, double x, double y, double z)
{
    return frame->origin_mm[axis] + x * frame->steps_mm[0][axis] + y * frame->steps_mm[1][axis] +
           z * frame->steps_mm[2][axis];
}

static inline uint64_t grid_slice_voxels(const struct grid *grid)
{
    return (uint64_t)grid->size[0] * (uint64_t)grid->size[1];
}

static inline uint64_t grid_slice_bytes(const struct grid *grid)
{
    return grid_slice_voxels(grid) * sizeof(float);
}

/* The sides of the upright box that has a voxel's variance along each of the world's axes. */
void grid_upright_voxel_mm(const struct grid *grid, double voxel_mm[3]);

/* The distance of the farthest voxel's centre from the rotation axis. */
double grid_reach_mm(const struct grid *grid);

/* Half the extent of the voxels' centres along one of the world's axes. */
double grid_half_extent_mm(const struct grid *grid, int axis);

#endif
