/* Recognises a round sample that only drifts or jitters a little. That is then all that moves in the
 * projections, and mimics other angles, which would make no difference to its volume. */
#ifndef FDK_FIT_ROUND_SAMPLE_H
#define FDK_FIT_ROUND_SAMPLE_H

#include "fit/fit.h"

bool round_sample_only_drifts(const struct fit_scan *checked, bool *only_drifts, struct error *error);

#endif
