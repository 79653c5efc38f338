/* The least and the greatest of many floats, in a form that threads and devices can gather with an integer
 * maximum, in any order. All zeros is that of no values. */
#ifndef FDK_CORE_EXTREMES_H
#define FDK_CORE_EXTREMES_H

#include "core/portable.h"

#include <float.h>
#include <stdint.h>
#include <string.h>

/* The second key rises with the greatest value, and the first as the least one falls. */
struct extremes {
    uint32_t keys[2];
};

#define EXTREMES_SIGN_BIT 0x80000000U

PORTABLE void extremes_join(struct extremes *extremes, struct extremes other)
{
    for (int side = 0; side < 2; side++)
        extremes->keys[side] =
            other.keys[side] > extremes->keys[side] ? other.keys[side] : extremes->keys[side];
}

/* Leaves out what is not finite. Floats sort as their bits do, once the negative ones are inverted and the
 * positive ones are put above them. */
PORTABLE void extremes_add(struct extremes *extremes, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t key = bits & EXTREMES_SIGN_BIT ? ~bits : bits | EXTREMES_SIGN_BIT;
    const struct extremes own = {{~key, key}};
    if (value >= -FLT_MAX && value <= FLT_MAX)
        extremes_join(extremes, own);
}

/* Side 0 is the least and 1 the greatest. Both are 0 if there were no values. */
static inline float extremes_value(const struct extremes *extremes, int side)
{
    const uint32_t key = side ? extremes->keys[1] : ~extremes->keys[0];
    const uint32_t bits = key & EXTREMES_SIGN_BIT ? key & ~EXTREMES_SIGN_BIT : ~key;
    float value;
    memcpy(&value, &bits, sizeof value);
    return extremes->keys[side] ? value : 0;
}

#endif
