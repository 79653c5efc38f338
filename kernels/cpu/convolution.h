/* The ramp filter on the CPU: circular convolution by FFT, of 16 rows at once, one in each SIMD lane.
 *
 * A library's FFT takes one row at a time, and spends much of its time moving values between lanes and into
 * their natural order. Here no value changes lanes, and the spectrum stays in digit-reversed order. */
#ifndef FDK_KERNELS_CPU_CONVOLUTION_H
#define FDK_KERNELS_CPU_CONVOLUTION_H

#include "kernels/cpu/instructions.h"

#include <stdint.h>

enum { BATCH_ROWS = 16 };

/* One column of a row batch in each of two views. A filter whose spectrum is real and even does not mix the
 * real and the imaginary part of its input, so one complex transform filters both views. */
struct batch_column {
    float parts[2][BATCH_ROWS];
};

struct convolution;

uint64_t convolution_bytes(int length);
/* `length` has no prime factor above 5. NULL if memory is out; free() releases it. */
struct convolution *convolution_create(int length, const float *spectrum);

/* In place, and without dividing by the length. */
void convolution_run(const struct convolution *convolution, enum instruction_set instructions,
                     struct batch_column *columns);

#endif
