/* Finds the bad pixels that show in the views themselves: dead, stuck, or never a number. */
#ifndef FDK_CORRECT_STUCK_PIXELS_H
#define FDK_CORRECT_STUCK_PIXELS_H

#include "correct/calibration.h"

/* Sets their flags, of which there is one for each binned pixel, and the calibration's awaits_axis and
 * keeps_black_lines. */
bool stuck_pixels_find(const struct workbench *bench, const struct geometry_config *geometry,
                       struct calibration *calibration, bool *is_bad, struct error *error);

/* What that holds beside the images that it reads; and what reading one of those takes. */
uint64_t stuck_pixels_table_bytes(const struct scan *scan);
uint64_t stuck_pixels_image_bytes(const struct scan *scan);

#endif
