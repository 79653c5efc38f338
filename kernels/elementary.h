/* The elementary functions that every sample needs. A GPU has quick ones of its own. The C library's cannot
 * be vectorised and differ between its versions, so the host has these, which have no branches and err by
 * less than 5e-7. */
#ifndef FDK_KERNELS_ELEMENTARY_H
#define FDK_KERNELS_ELEMENTARY_H

#include "core/portable.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define HALF_PI 1.57079632679f

/* Of a positive, normal number. */
PORTABLE float quick_log(float value)
{
#ifdef __CUDA_ARCH__
    return logf(value);
#else
    /* value = 2^exponent m, with m within a factor of sqrt(2) of 1; log m = 2 artanh((m - 1) / (m + 1)). */
    const uint32_t root_half_bits = 0x3F3504F3, one_bits = 0x3F800000;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits += one_bits - root_half_bits;
    const int exponent = (int)(bits >> 23) - 127;
    bits = (bits & 0x7FFFFF) + root_half_bits;
    float m;
    memcpy(&m, &bits, sizeof m);
    const float t = (m - 1) / (m + 1), s = t * t;
    return (float)exponent * 0.69314718056f +
           t * (2 + s * (2.0f / 3 + s * (2.0f / 5 + s * (2.0f / 7 + s * (2.0f / 9)))));
#endif
}

/* Of up to a right angle. */
PORTABLE float quick_sine(float angle_rad)
{
#ifdef __CUDA_ARCH__
    return sinf(angle_rad);
#else
    const float s = angle_rad * angle_rad, tail = 1.0f / 362880 - s * (1.0f / 39916800);
    return angle_rad * (1 - s * (1.0f / 6 - s * (1.0f / 120 - s * (1.0f / 5040 - s * tail))));
#endif
}

/* The angle of (x, y), for x > 0. */
PORTABLE float quick_angle(float y, float x)
{
#ifdef __CUDA_ARCH__
    return atan2f(y, x);
#else
    /* Halving the angle twice leaves a tangent of at most 0.42, for which the series is short. */
    const float x_of_half = x + sqrtf(x * x + y * y);
    const float t = y / (x_of_half + sqrtf(x_of_half * x_of_half + y * y)), s = t * t;
    const float tail = 1.0f / 9 - s * (1.0f / 11 - s * (1.0f / 13 - s * (1.0f / 15)));
    return 4 * t * (1 - s * (1.0f / 3 - s * (1.0f / 5 - s * (1.0f / 7 - s * tail))));
#endif
}

#endif
