#include "core/ramp.h"

#include <math.h>
#include <stdlib.h>

int ramp_transform_length(int least)
{
    /* Staying close to powers of two costs at most a quarter in padding, and keeps to the fastest radices. */
    for (int power = 4;; power *= 2)
        for (int quarters = 4; quarters <= 6; quarters++)
            if (power * quarters >= least)
                return power * quarters;
}

double ramp_window_gain(enum ramp_window window, double t)
{
    if (t > 1 + 1e-12)
        return 0;
    switch (window) {
    case WINDOW_SHEPP_LOGAN:
        return t > 0 ? sin(M_PI_2 * t) / (M_PI_2 * t) : 1;
    case WINDOW_COSINE:
        return cos(M_PI_2 * t);
    case WINDOW_HAMMING:
        return 0.54 + 0.46 * cos(M_PI * t);
    case WINDOW_HANN:
        return 0.5 + 0.5 * cos(M_PI * t);
    case WINDOW_RAM_LAK:
        break;
    }
    return 1;
}

/* This transforms the band-limited kernel of Kak and Slaney (chapter 3): 1/4 at lag 0, and -1 / (pi lag)^2 at
 * odd lags. Sampling |f| instead would lose the zero frequency and read several percent low. The lowest gains
 * are small differences of large terms, hence the direct sum in double. */
bool ramp_spectrum(enum ramp_window window, double cutoff, int length, float *gains, struct error *error)
{
    const int half = length / 2;
    double *sums = calloc((size_t)half + 1, sizeof *sums), *cosines = calloc((size_t)length, sizeof *cosines);
    const bool ok = (sums && cosines) || OUT_OF_MEMORY(error, "the ramp filter");
    if (ok) {
        for (int i = 0; i < length; i++)
            cosines[i] = cos(2 * M_PI * i / length);
        for (int lag = 1; lag <= half; lag += 2) {
            const double weight = (lag == half ? 1 : 2) / (M_PI * M_PI * lag * lag);
            for (int bin = 0, phase = 0; bin <= half; bin++) {
                sums[bin] += weight * cosines[phase];
                phase += phase + lag < length ? lag : lag - length;
            }
        }
        for (int bin = 0; bin <= half; bin++) {
            const double gain = (0.25 - sums[bin]) * ramp_window_gain(window, bin / (half * cutoff));
            gains[bin] = gains[bin ? length - bin : 0] = (float)(gain / length);
        }
    }
    free(cosines);
    free(sums);
    return ok;
}
