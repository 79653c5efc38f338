/* Splits the shifts that matching has found by how fast they change from view to view, and tells how far each
 * part can be believed. The volume's own errors change slowly, so they do not hide jitter; noise averages out
 * over many views, so it does not hide drift. */
#ifndef FDK_FIT_SHIFT_BANDS_H
#define FDK_FIT_SHIFT_BANDS_H

#include "fit/matching.h"

enum band { BAND_FAST, BAND_MIDDLE, BAND_SLOW, BANDS };

/* In the scan's pixels, as RMS values over the views. */
struct band_evidence {
    double shift_px, uncertainty_px;
};

/* Splits one direction's shifts, less their mean, which is an error in the centre of rotation and no drift.
 * `bin` converts them to the scan's pixels. `parts_px` may be NULL; it gets each view's part in each band. */
bool shift_bands_split(const struct match *match, int side, int bin, struct band_evidence evidence[BANDS],
                       double (*parts_px)[BANDS], struct error *error);

#endif
