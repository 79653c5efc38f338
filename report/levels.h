/* Chooses a grey window, the values drawn as black and white, from the range of a set of values. */
#ifndef FDK_REPORT_LEVELS_H
#define FDK_REPORT_LEVELS_H

#include <stddef.h>

/* The range of the finite values; all zero if there are none. */
struct levels {
    double extremes[2];
    double percentiles[2]; /* at 0.3% and 99.7%, which ignores outliers such as hot pixels and metal */
    size_t finite_count;
};

/* The percentiles are estimated from a subsample of a few thousand values. */
struct levels levels_measure(const float *values, size_t count);

/* The window is the range between the percentiles, plus a margin. Its width is never 0. */
void levels_window(const struct levels *levels, double window[2]);

#endif
