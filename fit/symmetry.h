/* Tells a round sample from a stage that never turned. Both give the same image in every view, but a volume
 * can explain that image only if it is mirror symmetric about the rotation axis. */
#ifndef FDK_FIT_SYMMETRY_H
#define FDK_FIT_SYMMETRY_H

#include "fit/series.h"

/* Whether the mean of the series' views is symmetric about an axis near the config's, which may be wrong. */
bool symmetry_measure(const struct view_series *series, bool *is_symmetric, struct error *error);

#endif
