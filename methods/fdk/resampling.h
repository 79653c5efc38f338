/* How the filtered rows relate to the image's. FDK must filter along level lines, which a tilted detector's
 * rows are not. Beyond a small tilt, each column is therefore shifted until the rows run level. */
#ifndef FDK_METHODS_FDK_RESAMPLING_H
#define FDK_METHODS_FDK_RESAMPLING_H

#include "kernels/parameters.h"

/* The filtered rows have the same middle as the image's. */
struct resampling {
    int extra_rows;   /* above the image, and as many below */
    double row_slope; /* rows down for each column; 0 if the image's own rows are filtered */
};

/* A voxel in the outer half of the first or last row would be interpolated towards zero, and read up to half
 * too low. With `margin_rows` 1, each of those rows is repeated once. */
struct resampling resampling_choose(const struct pose *poses, const struct orbit *orbit, int columns,
                                    int margin_rows);

/* The virtual detector that the filtered rows form. */
struct pose resampling_levelled_pose(const struct resampling *resampling, struct pose pose);

/* Fills in the parameters' description of the rows, and the table of interpolation taps. */
bool resampling_apply(const struct resampling *resampling, struct parameters *parameters,
                      struct error *error);

#endif
