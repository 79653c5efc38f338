/* Order statistics. */
#ifndef FDK_CORE_STATISTICS_H
#define FDK_CORE_STATISTICS_H

#include <stddef.h>

void statistics_sort(double *values, size_t count);

/* Sorts `values`, then returns the one that `fraction` of them lie below; 0 if there are none. */
double statistics_quantile(double *values, size_t count, double fraction);

#endif
