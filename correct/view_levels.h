/* Finds blank projections: black ones, and those without the sample. The run records the attenuation of
 * one row of each view as it reads it, so this costs no extra reading. */
#ifndef FDK_CORRECT_VIEW_LEVELS_H
#define FDK_CORRECT_VIEW_LEVELS_H

#include "correct/calibration.h"

#include <stdatomic.h>

struct view_levels {
    const struct scan *scan;
    const struct calibration *calibration;
    int row;
    float *least, *mean; /* for each view: the row's 5th percentile and its mean, as attenuation */
    float *scratch;
    atomic_bool *is_recorded;
};

/* `row` must be one that the run reads. Free the levels whether or not this succeeds. */
bool view_levels_create(const struct scan *scan, const struct calibration *calibration, int row,
                        struct view_levels *levels, struct error *error);
void view_levels_free(struct view_levels *levels);

/* Any thread may call this for any band of any view. Bands without the row are ignored. */
void view_levels_record(struct view_levels *levels, int view, struct span rows, const void *samples);

/* Reads the row of the views that were not offered, as when the engine has copied them straight from an
 * array. */
bool view_levels_read_rest(struct view_levels *levels, struct error *error);

void view_levels_warn(const struct view_levels *levels, const struct observer *observer);

#endif
