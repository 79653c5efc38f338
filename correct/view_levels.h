/* Finds blank views. A run notes the levels of one row of each view as it passes by, so nothing is read for
 * it. */
#ifndef FDK_CORRECT_VIEW_LEVELS_H
#define FDK_CORRECT_VIEW_LEVELS_H

#include "correct/calibration.h"

#include <stdatomic.h>

struct view_levels {
    const struct scan *scan;
    const struct calibration *calibration;
    int row;
    float *least, *mean; /* attenuation, for each view */
    float *scratch;
    atomic_bool *is_recorded;
};

/* The run must read that row. Free the levels in any case. */
bool view_levels_create(const struct scan *scan, const struct calibration *calibration, int row,
                        struct view_levels *levels, struct error *error);
void view_levels_free(struct view_levels *levels);

/* Any thread may offer any band of any view. */
void view_levels_record(struct view_levels *levels, int view, struct span rows, const void *samples);

/* Reads the row of the views that were not offered, as when the engine has copied them straight from an
 * array. */
bool view_levels_read_rest(struct view_levels *levels, struct error *error);

void view_levels_warn(const struct view_levels *levels, const struct observer *observer);

#endif
