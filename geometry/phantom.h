/* Analytic phantoms of ellipsoids and cylinders: their exact line integrals, and their true voxel values. */
#ifndef FDK_GEOMETRY_PHANTOM_H
#define FDK_GEOMETRY_PHANTOM_H

#include "geometry/pose.h"

enum shape_kind { SHAPE_ELLIPSOID, SHAPE_CYLINDER };

/* A cylinder stands along z, and its last radius is half its height. */
struct shape {
    double center_mm[3], radii_mm[3];
    double turn_deg; /* counter-clockwise about z, seen from above */
    double attenuation_per_mm;
    enum shape_kind kind;
    const char *name; /* NULL in a user's list */
};

/* Where shapes overlap, their attenuations add. */
struct phantom {
    struct shape *shapes;
    int count;
};

/* The line integrals from the source through the pixel centres of one row, counted from the middle. */
void phantom_project_row(const struct phantom *phantom, const struct pose *pose, int columns, double row_px,
                         double *integrals);

/* A shape with its transform and bounds precomputed, for testing many points. */
struct solid {
    const struct shape *shape;
    double to_unit[2][2];     /* takes (x, y) from the centre to where the outline is the unit circle */
    double half_extent_mm[3]; /* of its bounding box */
    double least_radius_mm;   /* in x and y */
};

struct solid solid_of(const struct shape *shape);

/* A point in the frame where the shape is the unit ball, or the cylinder round that ball. */
static inline struct vector solid_to_unit(const struct solid *solid, struct vector point)
{
    const double *center_mm = solid->shape->center_mm, x = point.x - center_mm[0], y = point.y - center_mm[1];
    return (struct vector){solid->to_unit[0][0] * x + solid->to_unit[0][1] * y,
                           solid->to_unit[1][0] * x + solid->to_unit[1][1] * y,
                           (point.z - center_mm[2]) / solid->shape->radii_mm[2]};
}

/* The half-axes of a spheroid about a point, across and along the rotation axis. */
struct reach {
    double across_mm, along_mm;
};

enum side { SIDE_OUTSIDE, SIDE_NEAR, SIDE_INSIDE };

/* SIDE_NEAR wherever the surface may pass through the spheroid with the half-axes of `reach`. */
enum side solid_side(const struct solid *solid, struct vector unit, struct reach reach);

/* The fraction of a voxel's volume that lies inside the shape. */
double solid_share(const struct solid *solid, struct vector middle, const double voxel_mm[3]);

/* The distance to the curved surface, positive outside and exact only near it, and the z of its normal. */
double solid_distance_mm(const struct solid *solid, struct vector unit, double *normal_z);

#endif
