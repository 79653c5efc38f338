/* How the filtered rows relate to the image's: they are the same, or the image is resampled onto an upright
 * detector. FDK must filter along level lines, which a tilted detector's rows are not. */
#ifndef FDK_METHODS_FDK_RESAMPLING_H
#define FDK_METHODS_FDK_RESAMPLING_H

#include "kernels/parameters.h"

/* The rotation is done as two shears, so that each axis is interpolated once. The first shifts each column so
 * that the rows run level. The second, which only the mirror symmetry needs, shifts each filtered row so that
 * the columns run straight up. */
struct resampling {
    int image_rows, filtered_rows;
    struct span live_rows; /* the filtered rows that meet the image */
    double row_shift;      /* from a filtered row to the image's row, at the middle column */
    double row_slope;      /* rows down for each column */
    double column_slope;   /* columns to the right for each row; unless it is 0, rows are stretched too */
    bool is_needed;        /* otherwise both slopes are 0, and the shift is whole */
};

struct image_shape {
    int columns, rows;
    /* A voxel in the outer half of the first or last row would be interpolated towards zero, and read up to
     * half too low. With a margin of 1, each of those rows is repeated once. */
    int margin_rows;
};

/* Leaves the image as it is, unless it is tilted so far that the ramp must not follow its rows. */
struct resampling resampling_plain(const struct pose *poses, const struct orbit *orbit,
                                   const struct image_shape *image);

/* Level and upright, with rows that are symmetric about the source's plane. Returns false if that plane
 * misses the image. */
bool resampling_upright(const struct pose *poses, const struct orbit *orbit, const struct image_shape *image,
                        struct resampling *resampling);

/* The detector after the first shear, on which rays are weighted, and the one that is backprojected. */
struct pose resampling_levelled_pose(const struct resampling *resampling, struct pose pose);
struct pose resampling_final_pose(const struct resampling *resampling, struct pose pose);

/* Fills in the parameters' description of the rows, and the table of interpolation taps. */
bool resampling_apply(const struct resampling *resampling, struct parameters *parameters,
                      struct error *error);

#endif
