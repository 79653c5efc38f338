/* Locates the rotation axis by a coarse-to-fine search, and accepts it only if no other axis fits nearly as
 * well. */
#ifndef FDK_ALIGN_LOCATE_H
#define FDK_ALIGN_LOCATE_H

#include "align/fit/fit.h"

struct location {
    struct axis axis;
    double offset_uncertainty_px, tilt_uncertainty_deg; /* infinite if not determined */
    struct conditional offset_at_tilt, tilt_at_offset;
    double column_px; /* the width of the compared stack columns, in unbinned pixels */
    bool is_direction_decided;
    /* If the direction is undecided, `axis` is the fit for the config's direction where there is one, and
     * these are half the differences between the fits for the two directions. */
    double offset_spread_px, tilt_spread_deg;
    const char *rejection; /* why the best axis was rejected, or NULL */
};

static inline struct location location_unknown(void)
{
    return (struct location){.offset_uncertainty_px = INFINITY,
                             .tilt_uncertainty_deg = INFINITY,
                             .offset_at_tilt = {0, INFINITY},
                             .tilt_at_offset = {0, INFINITY}};
}

/* Parameters that the request does not search for are fixed at the config's values. Finding no axis is not an
 * error: the uncertainties are then infinite. */
bool locate_axis(const struct align_request *request, struct pool *pool, const struct observer *observer,
                 struct location *location, struct error *error);

#endif
