/* Circular convolution of many rows side by side, one in each lane of a vector.
 *
 * A library's FFT takes one row at a time, and spends much of it moving values between lanes and into their
 * natural order. Here no value changes lanes, and the spectrum stays in the order that the transform leaves.
 */
#ifndef FDK_KERNELS_CPU_CONVOLUTION_H
#define FDK_KERNELS_CPU_CONVOLUTION_H

#include "kernels/cpu/instructions.h"

#include <stdint.h>

enum { BUNDLE_ROWS = 16 };

/* One column of two bundles of rows. A spectrum that is real and even keeps the real and the imaginary part
 * of a transform apart, so each carries a bundle. */
struct bundle_column {
    float parts[2][BUNDLE_ROWS];
};

struct convolution;

uint64_t convolution_bytes(int length);
/* `length` has no prime factor above 5. NULL if memory is out; free() releases it. */
struct convolution *convolution_create(int length, const float *spectrum);

/* In place, and without dividing by the length. */
void convolution_run(const struct convolution *convolution, enum instruction_set instructions,
                     struct bundle_column *columns);

#endif
