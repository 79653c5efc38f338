/* The ramp filter's frequency response. */
#ifndef FDK_CORE_RAMP_H
#define FDK_CORE_RAMP_H

#include "core/error.h"

enum ramp_window { WINDOW_RAM_LAK, WINDOW_SHEPP_LOGAN, WINDOW_COSINE, WINDOW_HAMMING, WINDOW_HANN };

/* The shortest transform of at least `least` points that the back ends' FFTs take. It is a multiple of 16. */
int ramp_transform_length(int least);

/* `t` runs from 0 at zero frequency to 1 at the cut-off. */
double ramp_window_gain(enum ramp_window window, double t);

/* Fills `length` gains for a complex transform, for a pixel pitch of 1. They include the 1 / length that a
 * forward and inverse transform leave out. `cutoff` is a fraction of Nyquist. */
bool ramp_spectrum(enum ramp_window window, double cutoff, int length, float *gains, struct error *error);

#endif
