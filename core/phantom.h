/* Analytic phantoms and their exact line integrals. */
#ifndef FDK_CORE_PHANTOM_H
#define FDK_CORE_PHANTOM_H

#include "core/pose.h"

/* Where ellipsoids overlap, their attenuations add. */
struct ellipsoid {
    double center_mm[3], radii_mm[3];
    double turn_deg; /* counter-clockwise about z, seen from above */
    double attenuation_per_mm;
};

enum { SHEPP_LOGAN_ELLIPSOIDS = 10 };

/* The 3D Shepp-Logan head, with its unit cube scaled to `radius_mm` about (0, 0, height_mm). */
void phantom_shepp_logan(double radius_mm, double height_mm, double skull_per_mm,
                         struct ellipsoid ellipsoids[SHEPP_LOGAN_ELLIPSOIDS]);

/* The line integrals from the source through the pixel centres of one row, counted from the middle. */
void phantom_project_row(const struct ellipsoid *ellipsoids, int count, const struct pose *pose, int columns,
                         double row_px, double *integrals);

#endif
