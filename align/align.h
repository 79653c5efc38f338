/* Finds the axis and the sense of rotation from the projections alone. */
#ifndef FDK_ALIGN_ALIGN_H
#define FDK_ALIGN_ALIGN_H

#include "correct/calibration.h"

struct estimate {
    double value;       /* to use: the guess, or the config's own value */
    double uncertainty; /* about one standard deviation; infinite if the data says nothing */
    bool is_confident;
    double guess; /* what was found, however uncertain */
};

/* In the config's terms: pixels of the whole image, and the direction relative to the angles as they are
 * written. */
struct alignment {
    struct estimate axis_offset_px, axis_tilt_deg;
    struct estimate row_offset_px; /* sought only by align_choose() */
    enum direction direction;      /* never DIRECTION_AUTO */
    bool is_direction_confident;
    const char *objection; /* why the best axis was turned down, or NULL */
};

struct align_request {
    const struct geometry_config *geometry; /* a rigid scanner; what is not to be found is taken from here */
    bool finds_offset, finds_tilt, finds_direction;
    const struct scan *scan;
    const struct calibration *calibration;
    uint64_t memory_bytes; /* to stay within, where that can be done without changing the result */
    bool finds_row_offset;
};

/* Measures. Each value is the guess if that is confident. The result depends on the scan alone: not on the
 * number of threads, nor on the memory. */
bool align_scan(const struct align_request *request, struct pool *pool, const struct observer *observer,
                struct alignment *alignment, struct error *error);

/* Chooses for a run. Each value is exactly the config's unless the guess contradicts that, as even a rough
 * guess may. Where one value is kept, the other is the best with that one held. */
bool align_choose(const struct align_request *request, struct pool *pool, const struct observer *observer,
                  struct alignment *alignment, struct error *error);

#endif
