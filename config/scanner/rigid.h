/* The rigid scanner behind a list of poses. If there is one, its axis can be checked against the images. */
#ifndef FDK_CONFIG_SCANNER_RIGID_H
#define FDK_CONFIG_SCANNER_RIGID_H

#include "config/scanner/import.h"

struct rigid_fit {
    int rotate_deg; /* these three stand the images upright, as seen from the source */
    bool flip_columns, flip_rows;
    struct scanner scanner;
    double deviation_px; /* the farthest that a pose strays from it; infinite if they are nothing like it */
};

/* Changes the poses into those of the upright images. `columns` and `rows` are as stored. */
struct rigid_fit rigid_fit(struct pose *poses, int count, int columns, int rows);

enum { DISTANCE_DIGITS = 7, PITCH_DIGITS = 6 };

/* Rounds off a fit's noise, so that an upright detector comes out as exactly that. */
struct scanner rigid_tidied(struct scanner scanner);

/* An axis that leans farther along the beam is that of a laminography. */
enum { MOST_LEAN_DEG = 5 };

/* An axis as a vendor places it, against a detector that faces the source squarely. */
struct axis_placement {
    double aside_mm; /* right of the central ray, as seen from the source */
    double roll_deg; /* its top leans to the right */
    double lean_deg; /* its top leans towards the detector */
};

/* Restates the import's scanner about such an axis, exactly. Seen from an axis that stands aside, the
 * detector is yawed; from one that leans, it is pitched and lies off the source's plane. The import's
 * distances, pixels and size must be set, and its two offsets must say where the central ray lands. Returns
 * the z of the point where the axis passes that ray. */
double rigid_place_axis(struct axis_placement axis, struct import *import);

#endif
