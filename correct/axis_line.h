/* Where the axis appears in the images. What is round about it stands still in the views, like a fault of the
 * detector, but shows on both sides of this line. */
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

/* In the pixels of the scan's window, as the mean over the views. An "auto" counts as its fallback. */
bool axis_line_find(const struct geometry_config *geometry, const struct scan *scan, struct axis_line *axis,
                    struct error *error);

/* Whether an alignment may still move it. */
static inline bool axis_line_is_awaited(const struct geometry_config *geometry)
{
    return !geometry_has_poses(geometry) &&
           (geometry->axis_offset_origin == ORIGIN_AUTO || geometry->axis_tilt_origin == ORIGIN_AUTO);
}

#endif
