/* Finds the axis and the sense of rotation from the projections alone. */
#ifndef FDK_RECON_ALIGN_ALIGN_H
#define FDK_RECON_ALIGN_ALIGN_H

#include "recon/correct/calibration.h"

struct estimate {
    double value;       /* the config's own value, or its default, unless confident */
    double uncertainty; /* about one standard deviation; infinite if the data says nothing */
    bool is_confident;
    double guess; /* what was found, however uncertain */
};

/* In the config's terms: pixels of the whole image, and the direction relative to the angles as they are
 * written. */
struct alignment {
    struct estimate axis_offset_px, axis_tilt_deg;
    enum direction direction; /* never DIRECTION_AUTO */
    bool is_direction_confident;
    const char *objection; /* why the best axis was turned down, or NULL */
};

struct align_request {
    const struct geometry_config *geometry; /* a rigid scanner; what is not to be found is taken from here */
    bool finds_offset, finds_tilt, finds_direction;
    const struct scan *scan;
    const struct calibration *calibration;
    uint64_t memory_bytes; /* to stay within, where that can be done without changing the result */
};

/* The result depends on the scan alone: not on the number of threads, nor on the memory. */
bool align_scan(const struct align_request *request, struct pool *pool, const struct observer *observer,
                struct alignment *alignment, struct error *error);

#endif
