/* The input of the alignment, and the form of each value that it returns. */
#ifndef FDK_ALIGN_REQUEST_H
#define FDK_ALIGN_REQUEST_H

#include "correct/calibration.h"

struct align_request {
    /* A circular orbit. It supplies the values that are not searched for, and the starting values of those
     * that are. */
    const struct geometry_config *geometry;
    bool finds_offset, finds_tilt, finds_direction;
    const struct scan *scan;
    const struct calibration *calibration;
    uint64_t memory_bytes; /* a limit on the read buffers; it never changes the result */
    bool finds_row_offset;
};

struct estimate {
    double value;       /* the value to use: `measured`, or the config's own */
    double uncertainty; /* about one standard deviation; infinite if the projections do not determine it */
    bool is_confident;
    double measured; /* the best fit, however uncertain */
};

#endif
