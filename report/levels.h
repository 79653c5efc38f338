/* Where a set of values lies, for choosing what is black and what is white. */
#ifndef FDK_REPORT_LEVELS_H
#define FDK_REPORT_LEVELS_H

#include <stddef.h>

/* Of the finite values; all zero if there are none. */
struct levels {
    double extremes[2];
    double bulk[2]; /* without the few lowest and highest, such as hot pixels and specks of metal */
    size_t finite_count;
};

/* The bulk is estimated from a few thousand of the values. */
struct levels levels_measure(const float *values, size_t count);

/* The bulk with a margin. It is never empty. */
void levels_window(const struct levels *levels, double window[2]);

#endif
