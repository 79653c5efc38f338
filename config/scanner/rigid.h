/* Converts a vendor's geometry to the keys of a rigid scanner, whose alignment can be checked against the
 * projections. */
#ifndef FDK_CONFIG_SCANNER_RIGID_H
#define FDK_CONFIG_SCANNER_RIGID_H

#include "config/scanner/importer.h"

struct rigid_fit {
    int rotate_deg; /* these three make the images upright, as seen from the source */
    bool flip_columns, flip_rows;
    struct scanner scanner;
    bool has_heights; /* each pose stands at its source's z, as in a helix or a stack; otherwise all at 0 */
    double deviation_px; /* the largest error of `scanner` over all poses; may be infinite */
};

/* Fits a rigid scanner to the poses, as the mean of the scanners that each pose implies. It also changes the
 * poses into those of the upright images. `columns` and `rows` are the stored images' size. */
struct rigid_fit rigid_fit(struct pose *poses, int count, int columns, int rows);

enum { DISTANCE_DIGITS = 7, PITCH_DIGITS = 6 };

/* Rounds away a fit's numerical noise, so that an upright detector has angles of exactly 0. */
struct scanner rigid_rounded(struct scanner scanner);

/* The rotation axis as vendors describe it: relative to the central ray, which is perpendicular to the
 * detector. */
struct axis_placement {
    double aside_mm; /* right of the central ray, as seen from the source */
    double roll_deg; /* its top leans to the right */
    double lean_deg; /* its top leans towards the detector */
};

/* Converts the import's scanner exactly into our frame, in which the rotation axis is z. An axis beside the
 * central ray gives a detector yaw; a leaning axis gives a detector pitch and a row offset. On entry, the
 * import's distances, pixel size and image size must be set, and its axis and row offsets must say where the
 * central ray meets the detector. Returns the z of the point where the axis passes the central ray. */
double rigid_place_axis(struct axis_placement axis, struct import *import);

#endif
