/* The weight of each view at each height, for a stack or a helix.
 *
 * In a stack and under the weighted formula for a helix, the views at one angle share a weight of one. Each
 * takes its part by a window about its source's height, which fades towards the detector's edges. The weight
 * is the same all over a level plane, so it commutes with the ramp filter. Under the exact formula it is 1
 * within the view's reach, which only saves work.
 *
 * Heights are counted in levels. Those are the slices, unless the grid is tilted. */
#ifndef FDK_GEOMETRY_HEIGHT_WEIGHTS_H
#define FDK_GEOMETRY_HEIGHT_WEIGHTS_H

#include "core/portable.h"
#include "geometry/texel_layout.h"

/* The level of the voxel at (x, y, z) from the volume's middle is the whole part of steps . (x, y, z, 1). */
struct level_plane {
    float steps[4];
};

PORTABLE int level_at(const struct level_plane *plane, float x, float y, float z)
{
    return (int)fmaf(plane->steps[2], z, fmaf(plane->steps[1], y, fmaf(plane->steps[0], x, plane->steps[3])));
}

/* All zeros for a circle. */
struct height_weights {
    struct orbit orbit; /* a shallow copy */
    double reach_mm;    /* under the exact formula */
    bool is_tilted;
    struct level_plane plane;
    int level_count;
    double first_mm, level_mm;
    /* For each level, the range of the packed order that adds to it or to a lower one, and to it or a higher
     * one. */
    struct span *views_below, *views_above;
};

static inline bool height_weights_apply(const struct height_weights *weights)
{
    return weights->level_count > 0;
}

/* Whether the grid's slices are not level, or run downwards. */
bool grid_is_tilted(const struct grid *grid);

/* For voxels up to `radius_mm` from the axis. The orbit must outlive the result. */
bool height_weights_create(const struct orbit *orbit, const struct grid *grid, double radius_mm,
                           const struct texel_layout *layout, struct height_weights *weights,
                           struct error *error);
void height_weights_free(struct height_weights *weights);

/* The heights at which a view has any weight. */
struct height_range height_weights_reach(const struct height_weights *weights, int view);

/* The levels of the voxels in those slices. */
struct span height_weights_levels(const struct height_weights *weights, const struct grid *grid,
                                  struct span slices);

/* No range of that many slices has more levels. */
int height_weights_most_levels(const struct height_weights *weights, const struct grid *grid, int slices);

/* A range of the packed order that holds all views with any weight at those levels. */
struct span height_weights_views(const struct height_weights *weights, struct span levels);

/* Fills a row of `levels` for each layer of a range of the packed order. */
void height_weights_fill(const struct height_weights *weights, const struct texel_layout *layout,
                         struct span views, struct span levels, float *table);

/* The weight of one of a stack's parts at a height. */
double stack_part_weight(const struct orbit *orbit, int part, double z_mm);

#endif
