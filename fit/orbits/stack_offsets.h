/* Measures how far the parts of a stack lie from their stated places, by the chords across each seam. */
#ifndef FDK_FIT_ORBITS_STACK_OFFSETS_H
#define FDK_FIT_ORBITS_STACK_OFFSETS_H

#include "fit/fit.h"

/* Fills x, y and z for each part, with a mean of 0. A component stays as stated unless the images clearly
 * contradict it. */
bool stack_offsets_measure(const struct fit_scan *checked, double (*offsets_mm)[3], struct error *error);

#endif
