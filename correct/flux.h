/* Measures the source's brightness in each view, in pixels that always see air. */
#ifndef FDK_CORRECT_FLUX_H
#define FDK_CORRECT_FLUX_H

#include "correct/calibration.h"

/* `air_px` is corrections.flux.air_px, or NULL to look for air. Where there is none, it warns and leaves
 * calibration->flux NULL. */
bool flux_measure(const struct workbench *bench, const int *air_px, struct calibration *calibration,
                  struct error *error);

/* Puts the range of calibration->flux into the findings, and tells the user. */
void flux_note(const struct workbench *bench, struct calibration *calibration);

#endif
