/* Finds the pixels that are bad in every view, so that the kernels fill them. */
#ifndef FDK_CORRECT_BAD_PIXELS_H
#define FDK_CORRECT_BAD_PIXELS_H

#include "correct/calibration.h"

/* Marks them in the gains, counts them, and sets how many rows the filling needs. */
bool bad_pixels_mark(const struct workbench *bench, const struct geometry_config *geometry,
                     struct calibration *calibration, struct error *error);

#endif
