/* The input of the alignment, and the form of each value that it returns. */
#ifndef FDK_ALIGN_REQUEST_H
#define FDK_ALIGN_REQUEST_H

#include "correct/calibration.h"

struct location;

struct align_request {
    /* A rigid scanner. It supplies the values that are not searched for, and the starting values of those
     * that are. */
    const struct geometry_config *geometry;
    bool finds_offset, finds_tilt, finds_direction;
    const struct scan *scan;
    const struct calibration *calibration;
    uint64_t memory_bytes; /* a limit on the read buffers; it never changes the result */
    bool finds_row_offset;
    /* For an orbit that is no level circle, what takes the place of locate_axis(). The row offset is then not
     * sought. */
    bool (*locate)(const struct align_request *request, struct pool *pool, const struct observer *observer,
                   struct location *location, struct error *error);
};

struct estimate {
    double value;       /* the value to use: `measured`, or the config's own */
    double uncertainty; /* about one standard deviation; infinite if the projections do not determine it */
    bool is_confident;
    double measured; /* the best fit, however uncertain */
};

#endif
