/* The detector rows and columns onto which a range of slices projects, over all views. This decides which
 * rows a slab must read. */
#ifndef FDK_GEOMETRY_FOOTPRINT_H
#define FDK_GEOMETRY_FOOTPRINT_H

#include "core/grid.h"
#include "geometry/pose.h"

enum { FOOTPRINT_KNOTS = 33 };

/* Bounds on the projection, in pixels from the detector's middle, tabulated at evenly spaced heights (knots).
 * They are conservative, and the cost of a query does not depend on the number of views. */
struct footprint {
    struct span slices;
    double least_row_px[FOOTPRINT_KNOTS], most_row_px[FOOTPRINT_KNOTS]; /* at even steps through `slices` */
    double least_column_px, most_column_px;
    double least_depth; /* not positive if some voxel is level with a source, or behind it */
};

/* For the voxels of `slices` that lie within `radius_mm` of the axis, which may be infinite. */
struct footprint footprint_measure(const struct grid *grid, struct span slices, double radius_mm,
                                   const struct pose *poses, int pose_count);

/* Gives all slices the same rows, as a helix does. */
void footprint_set_rows(struct footprint *footprint, double least_px, double most_px);

/* The rows, of a detector with `rows`, that interpolating in some of those slices can touch. */
struct span footprint_rows(const struct footprint *footprint, struct span slices, int rows);

/* Likewise the columns, for all slices. They may lie up to `overhang` beyond either edge. */
struct span footprint_columns(const struct footprint *footprint, int columns, int overhang);

#endif
