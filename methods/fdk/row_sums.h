/* What the cone correction measures of one view: sums along its weighted rows. */
#ifndef FDK_METHODS_FDK_ROW_SUMS_H
#define FDK_METHODS_FDK_ROW_SUMS_H

#include "engine/setup.h"

enum row_sum {
    SUM_MASS,       /* the integral of w p cos a along the row, in mm at the axis; see methods/fdk/fdk.c */
    SUM_SQUARES,    /* likewise of w p^2 cos a */
    SUM_AXIS,       /* p cos a at the axis, for an offset detector */
    SUM_AXIS_SLOPE, /* its slope for each mm along the source's path */
    ROW_SUMS
};

enum { MOST_BINS = 256 };

/* Even bins of the height above the source at which a row crosses the axis. */
struct height_bins {
    int count;
    double first_mm, step_mm; /* the first bin's middle */
};

/* The value and the slope at the axis are those of a straight line, fitted with triangular weights out to
 * this distance. */
double row_sums_reach_mm(const struct parameters *parameters);

/* The means of those sums in each bin, for the view at `index` in the packed order. */
bool row_sums_measure(const struct pipeline_setup *setup, int index, const struct height_bins *bins,
                      float sums[ROW_SUMS][MOST_BINS], struct error *error);

#endif
