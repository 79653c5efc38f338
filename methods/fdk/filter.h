/* FDK's filters: the ramp, and the anti-aliasing of voxels that are larger than a pixel.
 *
 * The ramp is applied by FFT to zero-padded rows. Its gains (core/ramp.h) are the transform of the
 * band-limited kernel of Ramachandran and Lakshminarayanan, h(0) = 1 / 4, h(n) = -1 / (pi n)^2 for odd n and
 * 0 for even n, times a window; see Kak and Slaney, Principles of Computerized Tomographic Imaging,
 * chapter 3.
 *
 * Anti-aliasing makes a voxel of w pixels the mean of w voxels of one pixel each, by smoothing the views.
 * Along the axis that is a box filter over the detector's rows. Across it, it is a factor on the ramp's gains
 * for a square of the voxel's shorter side, and for what the longer side adds, a box filter over the columns
 * whose width differs from view to view. */
#ifndef FDK_METHODS_FDK_FILTER_H
#define FDK_METHODS_FDK_FILTER_H

#include "engine/problem.h"

/* Sets the transform's length, the spectrum and the box over the rows. The kept columns and the room for
 * extension must be set. */
bool filter_prepare(const struct problem *problem, struct parameters *parameters, struct error *error);

/* The box with the variance of a mean over that many pixels, on a detector with `rows`; none for one pixel.
 */
struct row_box antialias_box(double height_px, int rows);

/* One view's box over the columns, on a detector with that many. */
struct row_box filter_column_box(const struct problem *problem, const struct pose *pose, int columns);

/* The factor on the ramp's gain for square voxels of that many columns, at up to half a cycle a column. */
double antialias_response(double width_px, double frequency);

#endif
