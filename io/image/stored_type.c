#include "io/image/stored_type.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void stored_type_describe(struct stored_type type, struct image_format *format)
{
    static const char *const names[] = {
        [NUMBER_UNSIGNED] = "uint", [NUMBER_SIGNED] = "int", [NUMBER_FLOAT] = "float"};
    snprintf(format->stored_type, sizeof format->stored_type, "%s%d", names[type.kind], (uint16_t)type.bits);
    format->type = type.kind != NUMBER_UNSIGNED || type.bits > 16 ? SAMPLE_FLOAT32
                   : type.bits > 8                                ? SAMPLE_UINT16
                                                                  : SAMPLE_UINT8;
}

static float half_to_float(uint16_t half)
{
    const int exponent = half >> 10 & 0x1F, fraction = half & 0x3FF;
    float magnitude;
    if (exponent == 0x1F)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = (float)fraction * 0x1p-24F;
    else
        magnitude = (float)(fraction + 0x400) * 0x1p-25F * (float)(1U << exponent);
    return half & 0x8000 ? -magnitude : magnitude;
}

static inline double number_at(struct stored_type type, const void *stored, size_t index)
{
    const bool is_float = type.kind == NUMBER_FLOAT, is_signed = type.kind == NUMBER_SIGNED;
    switch (type.bits) {
    case 8:
        return ((const int8_t *)stored)[index];
    case 16:
        return is_float ? half_to_float(((const uint16_t *)stored)[index])
                        : (float)((const int16_t *)stored)[index];
    case 32:
        return is_signed ? (double)((const int32_t *)stored)[index]
                         : (double)((const uint32_t *)stored)[index];
    default:
        if (is_float)
            return ((const double *)stored)[index];
        return is_signed ? (double)((const int64_t *)stored)[index]
                         : (double)((const uint64_t *)stored)[index];
    }
}

void stored_type_convert(struct stored_type type, const void *stored, size_t stride, size_t count,
                         bool wants_doubles, void *samples)
{
    if (wants_doubles)
        for (size_t i = 0; i < count; i++)
            ((double *)samples)[i] = number_at(type, stored, i * stride);
    else
        for (size_t i = 0; i < count; i++)
            ((float *)samples)[i] = (float)number_at(type, stored, i * stride);
}

void swap_bytes(void *numbers, size_t number_bytes, size_t count)
{
    unsigned char *bytes = numbers;
    if (number_bytes == sizeof(uint16_t)) {
        uint16_t *values = numbers;
        for (size_t i = 0; i < count; i++)
            values[i] = (uint16_t)(values[i] << 8 | values[i] >> 8);
    } else if (number_bytes == sizeof(uint32_t)) {
        for (size_t i = 0; i < count; i++) {
            uint32_t value;
            memcpy(&value, bytes + i * sizeof value, sizeof value);
            value = __builtin_bswap32(value);
            memcpy(bytes + i * sizeof value, &value, sizeof value);
        }
    } else if (number_bytes == sizeof(uint64_t)) {
        for (size_t i = 0; i < count; i++) {
            uint64_t value;
            memcpy(&value, bytes + i * sizeof value, sizeof value);
            value = __builtin_bswap64(value);
            memcpy(bytes + i * sizeof value, &value, sizeof value);
        }
    }
}
