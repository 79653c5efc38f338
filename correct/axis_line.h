/* Where the rotation axis appears in the projections. A part of the sample that is round about the axis
 * stands still in them, as a fault of the detector does; unlike a fault, it is symmetric about this line. */
#ifndef FDK_CORRECT_AXIS_LINE_H
#define FDK_CORRECT_AXIS_LINE_H

#include "scan/scan.h"

struct axis_line {
    double column; /* in row 0, counted from the first pixel's centre */
    double slope;  /* in columns for each row down */
};

static inline double axis_line_column(const struct axis_line *axis, double row)
{
    return axis->column + axis->slope * row;
}

/* In cropped and binned pixels, as the mean over the views. An "auto" offset or tilt counts as its
 * fallback value. */
bool axis_line_find(const struct geometry_config *geometry, const struct scan *scan, struct axis_line *axis,
                    struct error *error);

/* Whether the alignment may still move the axis. */
static inline bool axis_line_may_move(const struct geometry_config *geometry)
{
    return !geometry_has_poses(geometry) &&
           (geometry->axis_offset_origin == ORIGIN_AUTO || geometry->axis_tilt_origin == ORIGIN_AUTO);
}

#endif
