/* The table of all corrections, which makes a calibration from a config and a scan. */
#ifndef FDK_CORRECT_CORRECTIONS_H
#define FDK_CORRECT_CORRECTIONS_H

#include "correct/calibration.h"

/* The calibration before any pixel is read. Measuring can only add to the memory that a job needs. */
struct calibration calibration_blank(const struct config *config, const struct scan *scan);

/* Runs the table of corrections. It holds as many images at once as `memory_bytes` allows, and at least
 * one. Free the calibration whether or not this succeeds. */
bool calibration_measure(const struct config *config, const struct scan *scan, struct pool *pool,
                         uint64_t memory_bytes, const struct observer *observer,
                         struct calibration *calibration, struct error *error);

/* How many of the first views calibration_measure() needs. */
int calibration_views_needed(const struct config *config, const struct scan *scan);

/* Appends a correction that has apply() to the steps. calibration_blank() does so for those in the table. */
void calibration_add_step(struct calibration *calibration, const char *name,
                          const struct correction *correction);

#endif
