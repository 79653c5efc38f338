/* Four neighbouring slices in one texel, which needs no symmetry of the scan.
 *
 * A view's matrix takes a point to (u w, v w, w). One slice higher, it gives that plus the matrix's third
 * column e. So the point k slices higher projects to
 *
 *     (u, v) + k ((e_u, e_v) - (u, v) e_w) / (w + k e_w)
 *
 * which depends on the point only through its position on the detector and its depth w. The depths are
 * divided into a few classes, evenly in 1 / w. For each view and class there is a layer, whose texel at (u,
 * v) holds the view's values at those positions for k = -1.5, -0.5, 0.5 and 1.5. Four voxels above each other
 * then fetch one texel, at the projection of their middle, from the layer of the nearest class.
 *
 * This file chooses the classes. kernels/slice_texels.h fills the texels. */
#ifndef FDK_GEOMETRY_SLICE_LANES_H
#define FDK_GEOMETRY_SLICE_LANES_H

#include "core/grid.h"
#include "geometry/pose.h"

enum {
    SLICE_LANES = 4,
    MOST_DEPTH_CLASSES = 16, /* each takes 8 bytes for each filtered pixel */
    /* A lane's shift down the columns is computed once for each run of this many rows. */
    SHIFT_RUN = 16,
};

struct slice_lanes {
    int classes;
    /* Class c has 1 / w = (first_magnification + c magnification_step) / axis_w. The magnifications are
     * relative to the axis; the method, which scales the matrices, sets the w of the axis. */
    float first_magnification, magnification_step, axis_w;
    /* Texel row r stands for the detector's row r + row_offset. With slices about an odd number of rows
     * apart, a half brings all four lanes close to whole rows, where interpolation loses least. */
    float row_offset;
    bool shifts_columns; /* otherwise the sideways part of the shift is small enough to be ignored */
    int reach_px[2];     /* the most columns and rows between a texel and what its lanes hold, rounded up */
};

struct slice_lanes_request {
    const struct pose *poses;
    const double
        *axis_depths; /* for each view, that to which its matrix is scaled; NULL for pose_axis_depth() */
    int view_count;
    const struct grid *grid;
    struct span slices; /* that are computed ... */
    double radius_mm;   /* ... up to this distance from the axis */
    double
        extent_px[2]; /* how far their projections lie from the detector's middle, in columns and in rows */
    double tolerance_px; /* for voxels no larger than a pixel; it grows with larger ones */
};

/* Finds the fewest classes with which no sample is misplaced by more than the tolerance, along the rows or
 * along the columns. Returns false if that takes too many. */
bool slice_lanes_fit(const struct slice_lanes_request *request, struct slice_lanes *lanes,
                     double *misplaced_px);

#endif
