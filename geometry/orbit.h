/* Analysis of a list of poses as a circular orbit: full turn or short scan, each view's angular weight, the
 * fan angles and the field of view. */
#ifndef FDK_GEOMETRY_ORBIT_H
#define FDK_GEOMETRY_ORBIT_H

#include "core/error.h"
#include "geometry/pose.h"

struct orbit_view {
    double angle_rad;    /* within one turn */
    double share_rad;    /* its weight in the integral over the angle, by the trapezoidal rule */
    double position_rad; /* from the orbit's start, with rising angles */
};

/* A cylinder about the axis. */
struct field_of_view {
    double radius_mm, bottom_mm, top_mm;
};

struct orbit {
    int view_count;
    struct orbit_view *views;
    int *by_angle; /* the views' indices, by rising angle_rad */

    bool is_closed;                /* a full turn; otherwise a short scan */
    bool is_broken_turn;           /* a short scan that lacks so little that a full turn was probably meant */
    bool is_uneven;                /* the distinct angles are not equally spaced */
    int repeated_views;            /* views at an angle that another view has too */
    double arc_rad;                /* from the first view to the last; 2 pi if closed */
    double end_rad;                /* the angle at which a short scan ends */
    double step_rad;               /* the typical step between distinct angles */
    double gap_rad, gap_start_rad; /* the widest step inside the arc */

    /* The rotation axis divides the detector into a narrow and a wide side, which may differ only by
     * rounding. */
    double narrow_fan_rad, wide_fan_rad; /* from the axis to each side's edge */
    double overlap_fan_rad; /* to the narrow side's last pixel, in the row where that is nearest */
    double overlap_px; /* from the axis to the nearer edge in the source's plane, in the view where that is
                          least */
    int wide_side;     /* 1 if the wide side is where the source heads, else -1 */
    bool last_column_is_wide;
    bool is_offset_detector; /* the sides differ so much that it is a half fan */

    double radius_mm, least_radius_mm;
    double height_mm; /* of the source */
    double magnification;
    double row_slope; /* rows to go down for each column, to stay level */
    struct field_of_view field;
    /* The core is the cylinder about the axis in which an offset detector with too little overlap gives wrong
     * values. Within its radius, only the heights from bottom to top are right, which may be none. The radius
     * is 0 for other scans. */
    struct field_of_view core;
};

/* Refuses orbits that are not circles about the z axis, and detectors that the axis misses. */
bool orbit_analyse(const struct pose *poses, int count, int columns, int rows, struct orbit *orbit,
                   struct error *error);
void orbit_free(struct orbit *orbit);

#endif
