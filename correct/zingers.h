/* Sets the thresholds by which the kernels tell zingers; see kernels/pixel.h. */
#ifndef FDK_CORRECT_ZINGERS_H
#define FDK_CORRECT_ZINGERS_H

#include "correct/calibration.h"

/* For any speck that stands `sigmas` times the noise above its surround. */
bool zingers_set_margin(const struct scan *scan, double sigmas, struct calibration *calibration,
                        struct error *error);

/* For specks far above the air level alone. It measures one view, so the thresholds of a scan that is still
 * being written are those of the whole. In a binned scan, it looks for zingers within the bins too. */
bool zingers_set_margin_above_air(const struct workbench *bench, int view_index,
                                  struct calibration *calibration, struct error *error);

#endif
