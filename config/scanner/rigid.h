/* The rigid scanner behind a list of poses. If there is one, its axis can be checked against the images. */
#ifndef FDK_CONFIG_SCANNER_RIGID_H
#define FDK_CONFIG_SCANNER_RIGID_H

#include "core/pose.h"

struct rigid_fit {
    int rotate_deg; /* these three stand the images upright, as seen from the source */
    bool flip_columns, flip_rows;
    struct scanner scanner;
    double deviation_px; /* the farthest that a pose strays from it; infinite if they are nothing like it */
};

/* Changes the poses into those of the upright images. `columns` and `rows` are as stored. */
struct rigid_fit rigid_fit(struct pose *poses, int count, int columns, int rows);

#endif
