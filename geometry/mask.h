/* The voxels of a volume that the scan measures. All others are written as 0. */
#ifndef FDK_GEOMETRY_MASK_H
#define FDK_GEOMETRY_MASK_H

#include "core/grid.h"
#include "geometry/coverage.h"

/* For a turned grid, and for a stack with narrow seams, whose columns of voxels enter and leave the fully
 * sampled region in other ways. */
struct voxel_test {
    bool is_needed;
    struct grid_frame frame;
    double radius_mm;
};

PORTABLE bool voxel_test_passes(const struct voxel_test *test, const struct coverage *coverage, int x, int y,
                                int z)
{
    const double x_mm = frame_position_mm(&test->frame, 0, x, y, z),
                 y_mm = frame_position_mm(&test->frame, 1, x, y, z);
    return x_mm * x_mm + y_mm * y_mm <= test->radius_mm * test->radius_mm &&
           coverage_holds(coverage, x_mm, y_mm, frame_position_mm(&test->frame, 2, x, y, z));
}

/* Voxels are backprojected inside a cylinder about the axis. In the slices at its two ends, the voxels
 * outside the fully sampled region (geometry/coverage.h) are then cleared, as is the core of an offset
 * detector with too little overlap. The border is computed in double, so that every back end and every slab
 * agrees on it. */
struct mask {
    struct span *lines; /* for each y, the x inside the cylinder */
    struct span slices;
    uint64_t slice_voxels; /* inside the cylinder, in each of those slices */

    struct span whole_slices; /* fully sampled out to the rim; the others are the end slices */
    struct coverage coverage; /* only if there are end slices */
    struct voxel_test test;   /* if it is needed, all slices are end slices */
};

/* The cylinder alone. Infinite bounds keep every voxel, and so does a turned grid. */
bool mask_create(const struct grid *grid, double radius_mm, double bottom_mm, double top_mm,
                 struct mask *mask, struct error *error);
void mask_free(struct mask *mask);

/* Restricts a mask of that radius to the fully sampled region. */
void mask_limit_to(const struct grid *grid, double radius_mm, const struct coverage *coverage,
                   struct mask *mask);

static inline bool mask_has_end_slices(const struct mask *mask, struct span slices)
{
    return span_overlap(slices, mask->whole_slices).count < span_overlap(slices, mask->slices).count;
}

/* The slices in which the voxel at (x, y) is fully sampled. */
PORTABLE struct span covered_slices(const struct grid *grid, const struct coverage *coverage, int x, int y)
{
    const double x_mm = grid_position_mm(grid, 0, x), y_mm = grid_position_mm(grid, 1, y);
    const struct height_range range =
        coverage_limit_to_core(coverage, x_mm, y_mm, coverage_at(coverage, x_mm, y_mm));
    const double lowest_mm = grid_position_mm(grid, 2, 0), size = grid->size[2];
    const double first = fmin(fmax(ceil((range.bottom_mm - lowest_mm) / grid->voxel_mm[2]), 0.0), size);
    const double end = fmin(fmax(floor((range.top_mm - lowest_mm) / grid->voxel_mm[2]) + 1, first), size);
    const struct span slices = {(int)first, (int)(end - first)};
    return slices;
}

bool mask_holds(const struct mask *mask, const struct grid *grid, int x, int y, int z);

bool mask_holds_all(const struct mask *mask, const struct grid *grid);

/* Whether it holds any voxel at all. */
bool mask_holds_any(const struct mask *mask, const struct grid *grid);

/* The slices from the first to the last in which it holds a voxel. The grid must not be turned. */
struct span mask_held_slices(const struct mask *mask, const struct grid *grid);

/* Clears the voxels of line y that are not fully sampled. `voxels` holds the whole of those slices. */
void mask_clear_line(const struct mask *mask, const struct grid *grid, int y, struct span slices,
                     float *voxels);

#endif
