/* Linear interpolation in a table, for the CPU and the CUDA back end. */
#ifndef FDK_KERNELS_INTERVAL_H
#define FDK_KERNELS_INTERVAL_H

#include "core/portable.h"

/* Where a position falls between `count` samples. Beyond them, the outermost is repeated. */
struct interval {
    int first, second;
    float share;
};

PORTABLE struct interval interval_at(float position, int count)
{
    const float last = (float)(count - 1), inside = position > 0 ? (position < last ? position : last) : 0;
    const int first = (int)inside;
    const struct interval interval = {first, first + 1 < count ? first + 1 : first, inside - (float)first};
    return interval;
}

PORTABLE float between(float from, float to, float share)
{
    return from + share * (to - from);
}

#endif
