/* Rings come from pixels that answer differently from their neighbours in every view. The mean of the views
 * shows that pattern, since turning blurs the sample; it is then taken out of the gains. */
#ifndef FDK_CORRECT_RINGS_H
#define FDK_CORRECT_RINGS_H

#include "correct/calibration.h"

/* What it holds for each pixel. */
enum { RING_PIXEL_BYTES = 3 * sizeof(float) };

bool rings_remove(const struct workbench *bench, const struct geometry_config *geometry, int width_px,
                  struct calibration *calibration, struct error *error);

#endif
