/* The minimum and maximum of many floats. Both are kept as unsigned keys that only grow, so that threads and
 * GPUs can merge them in any order with an atomic integer maximum. Zeroed keys mean no values. */
#ifndef FDK_CORE_EXTREMES_H
#define FDK_CORE_EXTREMES_H

#include "core/portable.h"

#include <float.h>
#include <stdint.h>
#include <string.h>

/* keys[1] is the key of the maximum, and keys[0] the inverted key of the minimum. */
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

/* Ignores NaN and infinities. A float's key sorts as the float does: its bits inverted if it is negative, and
 * with the sign bit set if not. */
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
