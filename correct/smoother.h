/* Tells white noise from a line that is smooth but for a few corners. */
#ifndef FDK_CORRECT_SMOOTHER_H
#define FDK_CORRECT_SMOOTHER_H

#include <stddef.h>

struct smoothing {
    double stiffness; /* where the line is straight; it then averages over about 3 stiffness^(1/4) values */
    double pliancy;   /* how readily it follows bends that exceed the noise; 0 for a plain low-pass filter */
    double noise;     /* the standard deviation; positive */
};

/* The doubles of scratch space that a line needs. */
size_t smoother_scratch_count(int count);

/* Needs 3 values or more. Writes the smooth line over them. */
void smoother_run(const struct smoothing *smoothing, float *values, int count, double *scratch);

#endif
