#include "core/ramp.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

int ramp_transform_length(int least)
{
    /* Lengths are 4, 5 or 6 times a power of two. That pads all but the shortest rows by at most a third, and
     * needs only the fastest radices. */
    for (int power = 4;; power *= 2)
        for (int quarters = 4; quarters <= 6; quarters++)
            if (power * quarters >= least && power * quarters % 16 == 0)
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

/* The band-limited ramp kernel (Kak and Slaney, chapter 3) for a pixel pitch of 1, wrapped for a circular
 * convolution: h(0) = 1/4, h(n) = -1 / (pi n)^2 for odd n, and 0 for even n. */
static double kernel_at(int place, int length)
{
    const double lag = place <= length / 2 ? place : length - place;
    return place == 0 ? 0.25 : (int)lag % 2 ? -1 / (M_PI * M_PI * lag * lag) : 0;
}

/* The discrete Fourier transform of every stride-th value of the kernel, by radix-2 decimation in time down
 * to an odd length. `roots` are the length's roots of unity. */
static void transform_kernel(int first, int stride, int length, const double complex *roots,
                             double complex *spectrum)
{
    const int count = length / stride, half = count / 2;
    if (count % 2) {
        for (int bin = 0; bin < count; bin++) {
            spectrum[bin] = 0;
            for (int i = 0; i < count; i++)
                spectrum[bin] +=
                    kernel_at(first + i * stride, length) * roots[(long)i * bin % count * stride];
        }
        return;
    }
    transform_kernel(first, 2 * stride, length, roots, spectrum);
    transform_kernel(first + stride, 2 * stride, length, roots, spectrum + half);
    for (int bin = 0; bin < half; bin++) {
        const double complex even = spectrum[bin], odd = spectrum[half + bin] * roots[bin * stride];
        spectrum[bin] = even + odd;
        spectrum[half + bin] = even - odd;
    }
}

/* The gains are the transform of the spatial kernel. Sampling |f| instead would zero the DC term, and the
 * volume would read several percent low. It is computed in double, because the lowest gains are small
 * differences of large terms. */
bool ramp_spectrum(enum ramp_window window, double cutoff, int length, float *gains, struct error *error)
{
    double complex *roots = calloc(2 * (size_t)length, sizeof *roots);
    if (!roots)
        return OUT_OF_MEMORY(error, "the ramp filter");
    for (int i = 0; i < length; i++)
        roots[i] = cexp(-2 * M_PI * I * i / length);
    double complex *spectrum = roots + length;
    transform_kernel(0, 1, length, roots, spectrum);
    for (int bin = 0, half = length / 2; bin <= half; bin++) {
        const double gain = creal(spectrum[bin]) * ramp_window_gain(window, bin / (half * cutoff));
        gains[bin] = gains[bin ? length - bin : 0] = (float)(gain / length);
    }
    free(roots);
    return true;
}
