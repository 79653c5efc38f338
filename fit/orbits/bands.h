/* The images on which the poses of a helix, a stack or laminography are fitted: some views, in the rows that
 * their condition of consistency needs, and finer than the check's own. */
#ifndef FDK_FIT_ORBITS_BANDS_H
#define FDK_FIT_ORBITS_BANDS_H

#include "fit/orbits/consistency.h"

/* Enough to place the axis within a fifth of a pixel of a large detector. */
enum { BAND_COLUMNS = 128 };

struct bands_request {
    const struct fit_context *context;
    const struct scan *scan;
    const struct calibration *calibration;
    const struct pose *poses; /* of all the scan's views */
    const struct orbit *orbit;
    int lower_part;           /* of a stack's seam */
    double least_mm, most_mm; /* the climb of the chords */
    int most_columns, most_rows;
};

struct bands {
    struct coarse_stack stacks[2];
    struct pose *poses; /* of their images, for the scan's pixels */
    struct consistency consistency;
};

/* The result must stay in place. Free it whether or not this succeeds. */
bool bands_load(const struct bands_request *request, struct bands *bands, struct error *error);
void bands_free(struct bands *bands);

#endif
