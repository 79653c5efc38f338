/* Makes a voxel that is larger than a pixel the mean over its extent, by smoothing the views.
 *
 * A voxel of w pixels is to be the mean of w voxels of one pixel each. Along the axis that is a box over the
 * detector's rows. Across it, it is a factor on the ramp filter. */
#ifndef FDK_RECON_ANTIALIAS_H
#define FDK_RECON_ANTIALIAS_H

#include "kernels/recipe.h"

/* The box for voxels of that many rows, on a detector of `rows`. */
struct row_box antialias_box(double height_px, int rows);

/* The factor on the ramp filter for square voxels of that many columns, at up to half a cycle a column. */
double antialias_response(double width_px, double frequency);

/* Multiplies the `length` gains of a ramp filter for square voxels of that many columns. */
void antialias_spectrum(double width_px, int length, float *gains);

#endif
