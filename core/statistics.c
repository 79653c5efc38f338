#include "core/statistics.h"

#include <math.h>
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

/* Quickselect (Hoare) with a median-of-three pivot. Values equal to the pivot stop both scans, so a uniform
 * image splits evenly too. */
float statistics_select(float *values, size_t count, double fraction)
{
    if (!count)
        return 0;
    const ptrdiff_t rank = (ptrdiff_t)fmin(fraction * (double)count, (double)count - 1);
    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        const float a = values[low], b = values[high], c = values[rank];
        const float pivot = a < b ? (c < a ? a : c > b ? b : c) : (c < b ? b : c > a ? a : c);
        ptrdiff_t up = low, down = high;
        while (up <= down) {
            while (values[up] < pivot)
                up++;
            while (values[down] > pivot)
                down--;
            if (up <= down) {
                const float held = values[up];
                values[up++] = values[down];
                values[down--] = held;
            }
        }
        low = down < rank ? up : low;
        high = up > rank ? down : high;
    }
    return values[rank];
}

float statistics_scatter(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = fabsf(values[i]);
    return 1.4826F * statistics_select(values, count, 0.5);
}

struct line_fit statistics_fit_line(const double *x, const double *y, size_t count)
{
    double mean_x = 0, mean_y = 0, xx = 0, xy = 0, yy = 0;
    for (size_t i = 0; i < count; i++) {
        mean_x += x[i] / (double)count;
        mean_y += y[i] / (double)count;
    }
    for (size_t i = 0; i < count; i++) {
        xx += (x[i] - mean_x) * (x[i] - mean_x);
        xy += (x[i] - mean_x) * (y[i] - mean_y);
        yy += (y[i] - mean_y) * (y[i] - mean_y);
    }
    const double slope = xx > 0 ? xy / xx : 0;
    return (struct line_fit){mean_y - slope * mean_x, slope, sqrt(fmax(yy - slope * xy, 0) / (double)count)};
}
