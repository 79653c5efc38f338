/* Analysis of a list of poses as an orbit about the z axis: a circle, a stack of circles or a helix, with
 * each view's angular weight, the fan angles and the field of view. */
#ifndef FDK_GEOMETRY_ORBIT_H
#define FDK_GEOMETRY_ORBIT_H

#include "core/error.h"
#include "geometry/pose.h"

struct orbit_view {
    double angle_rad; /* within one turn */
    double share_rad; /* its weight in the integral over the angle, by the trapezoidal rule */
    /* From the start of its circle, with rising angles. On a helix it is the angle that has been turned since
     * the first view, with its sign. */
    double position_rad;
    int part; /* of a stack */
};

struct height_range {
    double bottom_mm, top_mm; /* empty if the bottom lies above the top */
};

/* A cylinder about the axis. */
struct field_of_view {
    double radius_mm, bottom_mm, top_mm;
};

enum orbit_kind { ORBIT_CIRCLE, ORBIT_STACK, ORBIT_HELIX };

/* method.helix */
enum helix_formula { HELIX_AUTO, HELIX_EXACT, HELIX_WEIGHTED };

/* A pitch is the source's climb in one turn. */
struct helix {
    double pitch_mm;      /* the mean; negative if the source falls as the angles rise */
    double most_pitch_mm; /* of any half turn, doubled */
    bool is_even;
    /* The greatest pitch that leaves no gaps under each formula; 0 if it cannot apply. */
    double limits_mm[HELIX_WEIGHTED + 1];
    enum helix_formula formula; /* never HELIX_AUTO */
};

/* A stack can have this many seams at which the parts do not overlap out to the rim. */
enum { MOST_NARROW_SEAMS = 60 };

struct orbit {
    int view_count;
    struct orbit_view *views;
    int *by_angle; /* the views' indices, by rising angle_rad; in a stack, part by part. NULL for a helix. */

    /* The flat detector that the other members describe. It is the real one, unless that must be resampled;
     * see geometry/virtual_detector.h. */
    struct pose *poses;
    int columns, rows;
    bool is_resampled;

    enum orbit_kind kind;
    struct helix helix;
    /* A stack's circles, from the bottom up. Only their angles and `height_mm` are set, and `field` holds the
     * heights to which each contributes. */
    struct orbit *parts;
    int part_count;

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
    double end_overlaps_px[2]; /* the same at the bottom and the top of `seen`, for a full turn of an offset
                                  detector; negative off it */
    int wide_side;             /* 1 if the wide side is where the source heads, else -1 */
    bool last_column_is_wide;
    bool is_offset_detector; /* the sides differ so much that it is a half fan */

    double radius_mm, least_radius_mm;
    double height_mm; /* of the source; for a stack or a helix, the middle of its way */
    /* In laminography, how far above the source the middle of the beam meets the axis. Otherwise 0. */
    double climb_mm;
    /* The heights above its source that every view sees on the axis, and by how much the bottom and the top
     * of that range close in for each mm from the axis. */
    struct height_range seen;
    double edge_slopes[2];
    double magnification;
    double row_slope; /* rows to go down for each column, to stay level */
    struct field_of_view field;
    /* The core is the cylinder about the axis in which an offset detector with too little overlap gives wrong
     * values. Within its radius, only the heights from bottom to top are right, which may be none. The radius
     * is 0 for other scans. */
    struct field_of_view core;
};

void orbit_free(struct orbit *orbit);

static inline bool orbit_is_level_circle(const struct orbit *orbit)
{
    return orbit->kind == ORBIT_CIRCLE && orbit->climb_mm == 0;
}

static inline bool orbit_is_exact_helix(const struct orbit *orbit)
{
    return orbit->kind == ORBIT_HELIX && orbit->helix.formula == HELIX_EXACT;
}

/* The point of the axis that a view looks at. */
static inline struct vector orbit_axis_point(const struct orbit *orbit, const struct pose *pose)
{
    return (struct vector){0, 0, pose->source.z + orbit->climb_mm};
}

/* Its depth; see geometry/pose.h. */
double orbit_axis_depth(const struct orbit *orbit, const struct pose *pose);

/* The angle by which the beam climbs in laminography; otherwise 0. */
static inline double orbit_laminography_rad(const struct orbit *orbit)
{
    return atan2(orbit->climb_mm, orbit->radius_mm);
}

/* The heights above its source that every view sees out to the rim of the field of view. */
static inline struct height_range orbit_seen_at_rim(const struct orbit *orbit)
{
    return (struct height_range){orbit->seen.bottom_mm + orbit->edge_slopes[0] * orbit->field.radius_mm,
                                 orbit->seen.top_mm - orbit->edge_slopes[1] * orbit->field.radius_mm};
}

/* A row's height at the axis. */
static inline double orbit_row_mm(const struct orbit *orbit)
{
    return vector_length(orbit->poses[0].row) / orbit->magnification;
}

#endif
