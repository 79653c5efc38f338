/* The interpolation kernel that shifts filtered or unfiltered rows by a fraction of a pixel. */
#include "kernels/slice_texels.h"

#include <string.h>

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

/* The Lanczos kernel for a shift, sinc(x) sinc(x / 10)^0.75, normalised; the exponent widens the usual
 * window. The volume's MTF falls to one half only at 0.9 of the Nyquist frequency, and it takes 20 taps to
 * keep the contrast there. */
struct taps taps_for_shift(double shift)
{
    struct taps taps = {.first = (int)floor(shift) - OWN_TAP};
    double weights[TAP_COUNT], sum = 0;
    for (int tap = 0; tap < TAP_COUNT; tap++) {
        const double distance = taps.first + tap - shift;
        weights[tap] = sinc(distance) * pow(fabs(sinc(2 * distance / TAP_COUNT)), 0.75);
        sum += weights[tap];
    }
    for (int tap = 0; tap < TAP_COUNT; tap++)
        taps.weights[tap] = (float)(weights[tap] / sum);
    return taps;
}

void shift_taps_fill(struct shift_taps *table)
{
    for (int phase = 0; phase < SHIFT_PHASES; phase++) {
        const struct taps taps = taps_for_shift((double)phase / SHIFT_PHASES);
        memcpy(table->weights[phase], taps.weights, sizeof taps.weights);
    }
}
