/* Finds the one axis about which opposite rays agree, if there is exactly one. */
#ifndef FDK_ALIGN_LOCATE_H
#define FDK_ALIGN_LOCATE_H

#include "align/fit.h"

struct location {
    struct axis axis;
    double offset_uncertainty_px, tilt_uncertainty_deg; /* infinite for what was not found */
    struct conditional offset_at_tilt, tilt_at_offset;
    double column_px; /* the width of the columns that were compared */
    bool is_sense_decided;
    /* If not, the axis is that for the config's sense, and the other sense's lies twice this far away. */
    double offset_spread_px, tilt_spread_deg;
    const char *objection; /* why the best axis was turned down, or NULL */
};

static inline struct location location_unknown(void)
{
    return (struct location){.offset_uncertainty_px = INFINITY,
                             .tilt_uncertainty_deg = INFINITY,
                             .offset_at_tilt = {0, INFINITY},
                             .tilt_at_offset = {0, INFINITY}};
}

/* What the request does not ask to find is held at the config's value. */
bool locate_axis(const struct align_request *request, struct pool *pool, const struct observer *observer,
                 struct location *location, struct error *error);

#endif
