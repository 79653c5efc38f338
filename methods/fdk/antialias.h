/* Makes a voxel that is larger than a pixel the mean over its extent, by smoothing the views.
 *
 * A voxel of w pixels is to be the mean of w voxels of one pixel each. Along the axis that is a box over the
 * detector's rows. Across it, it is a factor on the ramp filter for the square of the shorter side, and for
 * what the longer side adds, a box over the columns that differs from view to view. */
#ifndef FDK_METHODS_FDK_ANTIALIAS_H
#define FDK_METHODS_FDK_ANTIALIAS_H

#include "kernels/parameters.h"

/* The box for voxels of that many rows, on a detector of `rows`. */
struct row_box antialias_box(double height_px, int rows);

/* The box for a view whose columns run at that cosine to the longer side of voxels of that many columns. */
struct row_box antialias_oblong_box(const double widths_px[2], double cosine, int columns);

/* The factor on the ramp filter for square voxels of that many columns, at up to half a cycle a column. */
double antialias_response(double width_px, double frequency);

/* Multiplies the `length` gains of a ramp filter for square voxels of that many columns. */
void antialias_spectrum(double width_px, int length, float *gains);

#endif
