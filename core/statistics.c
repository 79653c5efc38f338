#include "core/statistics.h"

#include <stdlib.h>

static int compare_doubles(const void *a, const void *b)
{
    const double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

void statistics_sort(double *values, size_t count)
{
    if (count)
        qsort(values, count, sizeof *values, compare_doubles);
}

double statistics_quantile(double *values, size_t count, double fraction)
{
    if (!count)
        return 0;
    statistics_sort(values, count);
    const size_t rank = (size_t)(fraction * (double)count);
    return values[rank < count ? rank : count - 1];
}
