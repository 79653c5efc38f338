/* The pixel types that image readers deliver and back ends accept. */
#ifndef FDK_CORE_SAMPLE_H
#define FDK_CORE_SAMPLE_H

#include "core/portable.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

enum sample_type { SAMPLE_UINT8, SAMPLE_UINT16, SAMPLE_FLOAT32 };

PORTABLE size_t sample_bytes(enum sample_type type)
{
    return type == SAMPLE_UINT8 ? 1 : type == SAMPLE_UINT16 ? 2 : 4;
}

PORTABLE float sample_at(const void *samples, enum sample_type type, size_t index)
{
    if (type == SAMPLE_UINT16)
        return (float)((const uint16_t *)samples)[index];
    if (type == SAMPLE_UINT8)
        return (float)((const uint8_t *)samples)[index];
    return ((const float *)samples)[index];
}

/* Converts samples to floats in place, from the last one down. The memory must have room for the floats. */
static inline void samples_widen(void *samples, enum sample_type type, size_t count)
{
    for (size_t i = type == SAMPLE_FLOAT32 ? 0 : count; i-- > 0;) {
        const float value = sample_at(samples, type, i);
        memcpy((char *)samples + i * sizeof value, &value, sizeof value);
    }
}

#endif
