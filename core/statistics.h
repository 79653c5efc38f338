/* Order statistics, and straight lines. */
#ifndef FDK_CORE_STATISTICS_H
#define FDK_CORE_STATISTICS_H

#include <math.h>
#include <stddef.h>

static inline float statistics_median_of_three(float a, float b, float c)
{
    return fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
}

void statistics_sort(double *values, size_t count);

/* Sorts `values`, then returns the one that `fraction` of them lie below; 0 if there are none. */
double statistics_quantile(double *values, size_t count, double fraction);

/* The same value without sorting, in linear time. It reorders `values`, which must all be numbers. */
float statistics_select(float *values, size_t count, double fraction);

/* A robust standard deviation of normal noise about 0: 1.4826 times the median of |value|. It overwrites
 * `values`. */
float statistics_scatter(float *values, size_t count);

struct line_fit {
    double offset, slope, error; /* y = offset + slope x, and the RMS distance of y from that */
};

/* By least squares. The slope is 0 if all x are equal. */
struct line_fit statistics_fit_line(const double *x, const double *y, size_t count);

#endif
