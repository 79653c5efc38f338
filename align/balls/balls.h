/* Geometric calibration: fits a rigid scanner to a scan of balls at unknown places. docs/calibration.md
 * describes the method. */
#ifndef FDK_ALIGN_BALLS_BALLS_H
#define FDK_ALIGN_BALLS_BALLS_H

#include "align/balls/bundle.h"
#include "correct/calibration.h"

struct balls_request {
    const struct geometry_config *geometry; /* the starting values, and the angles */
    const struct scan *scan;
    const struct calibration *calibration;
    uint64_t memory_bytes; /* for images; it never changes the result */
    double distance_mm;    /* between the two balls that lie farthest apart; 0 if unknown */
};

struct found_ball {
    struct vector center_mm;
    int view_count;
};

struct balls_result {
    struct scanner scanner;
    struct scanner uncertainty; /* one standard deviation; infinite for a value that was kept */
    enum direction direction;
    bool is_direction_found;
    struct found_ball balls[MOST_BALLS]; /* from the lowest to the highest */
    int ball_count, view_count;
    int farthest[2]; /* the two balls that lie farthest apart */
    double farthest_mm;
    double residual_px; /* the scatter of the shadows' centres about the fit, in unbinned pixels */
};

/* Refuses a scan in which it cannot follow two balls. */
bool balls_calibrate(const struct balls_request *request, struct pool *pool, const struct observer *observer,
                     struct balls_result *result, struct error *error);

#endif
