/* corrections.flux = "auto": scales the views to their air, but only where the air is certain and shows a
 * fault. */
#ifndef FDK_CORRECT_FLUX_AUTO_H
#define FDK_CORRECT_FLUX_AUTO_H

#include "correct/survey.h"

/* Sets calibration->flux if the source drifts or the flats had another exposure. Refuses flats that are far
 * off where the views cannot say by how much. */
bool flux_auto_measure(const struct workbench *bench, const struct config *config,
                       const struct survey *survey, const struct air *air, struct calibration *calibration,
                       struct error *error);

#endif
