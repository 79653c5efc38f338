/* The flat detector on which a scan is reconstructed. Filtered backprojection needs one whose rows run along
 * the source's path. Two kinds of detector are therefore resampled onto a virtual one: an arc, and a panel in
 * laminography that lies level or does not turn with the source. */
#ifndef FDK_GEOMETRY_VIRTUAL_DETECTOR_H
#define FDK_GEOMETRY_VIRTUAL_DETECTOR_H

#include "geometry/orbit.h"

/* Sets the orbit's `poses` and `is_resampled`. Its `view_count`, `columns` and `rows` must be those of the
 * real detector, and the last two become the virtual one's. */
bool virtual_detector_choose(const struct pose *poses, struct orbit *orbit, struct error *error);

#endif
