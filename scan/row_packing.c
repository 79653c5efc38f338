/* Delta coding with bit packing. Samples are taken as unsigned integers, floats by their bits, in groups of
 * 32. A group is stored as its first differences d[i] = x[i] - x[i - 1], which suit noise, or as its second
 * differences d[i] - d[i - 1], which suit smooth slopes. One byte gives that choice and the bits w of the
 * largest difference, and w words of 32 bits follow. All arithmetic is modulo 2^32. */
#include "scan/row_packing.h"

#include "core/size.h"

#include <string.h>

enum { GROUP = 32, WORD_BITS = 32, WORD_BYTES = 4, IS_SECOND_ORDER = 0x80 };

size_t row_packed_bound(int columns, enum sample_type type)
{
    const int most_bits = int_min(8 * (int)sample_bytes(type) + 1, WORD_BITS);
    return (size_t)divide_up(columns, GROUP) * (size_t)(1 + most_bits * WORD_BYTES);
}

/* Zigzag coding: 0, -1, 1, -2, ... become 0, 1, 2, 3, ... */
static uint32_t zigzag(uint32_t difference)
{
    return difference << 1 ^ (0 - (difference >> (WORD_BITS - 1)));
}

static uint32_t unzigzag(uint32_t code)
{
    return code >> 1 ^ (0 - (code & 1));
}

/* A short group is padded with its last sample. */
static void load_group(const char *samples, enum sample_type type, int count, uint32_t values[GROUP])
{
    if (type == SAMPLE_FLOAT32)
        memcpy(values, samples, (size_t)count * sizeof *values);
    for (int i = 0; type == SAMPLE_UINT16 && i < count; i++)
        values[i] = ((const uint16_t *)samples)[i];
    for (int i = 0; type == SAMPLE_UINT8 && i < count; i++)
        values[i] = ((const uint8_t *)samples)[i];
    for (int i = count; i < GROUP; i++)
        values[i] = values[i - 1];
}

static void store_group(const uint32_t values[GROUP], enum sample_type type, int count, char *samples)
{
    if (type == SAMPLE_FLOAT32)
        memcpy(samples, values, (size_t)count * sizeof *values);
    for (int i = 0; type == SAMPLE_UINT16 && i < count; i++)
        ((uint16_t *)samples)[i] = (uint16_t)values[i];
    for (int i = 0; type == SAMPLE_UINT8 && i < count; i++)
        ((uint8_t *)samples)[i] = (uint8_t)values[i];
}

static int bits_of(uint32_t value)
{
    int bits = 0;
    for (; value; value >>= 1)
        bits++;
    return bits;
}

static unsigned char *write_codes(const uint32_t codes[GROUP], int bits, unsigned char *packed)
{
    uint64_t pending = 0;
    for (int i = 0, pending_bits = 0; bits > 0 && i < GROUP; i++) {
        pending |= (uint64_t)codes[i] << pending_bits;
        pending_bits += bits;
        if (pending_bits >= WORD_BITS) {
            const uint32_t word = (uint32_t)pending;
            memcpy(packed, &word, WORD_BYTES);
            packed += WORD_BYTES;
            pending >>= WORD_BITS;
            pending_bits -= WORD_BITS;
        }
    }
    return packed;
}

static void read_differences(const unsigned char *packed, int bits, uint32_t differences[GROUP])
{
    uint32_t words[WORD_BITS + 2];
    memcpy(words, packed, (size_t)bits * WORD_BYTES);
    words[bits] = words[bits + 1] = 0;
    const uint64_t mask = ((uint64_t)1 << bits) - 1;
    for (unsigned i = 0, at = 0; i < GROUP; i++, at += (unsigned)bits) {
        const uint64_t pair = (uint64_t)words[at / WORD_BITS + 1] << WORD_BITS | words[at / WORD_BITS];
        differences[i] = unzigzag((uint32_t)(pair >> at % WORD_BITS & mask));
    }
}

size_t row_pack(const void *samples, int columns, enum sample_type type, unsigned char *packed)
{
    unsigned char *end = packed;
    uint32_t values[2 + GROUP] = {0}; /* after the last two of the group before */
    for (int first = 0; first < columns; first += GROUP) {
        memcpy(values, values + GROUP, 2 * sizeof *values);
        load_group((const char *)samples + (size_t)first * sample_bytes(type), type,
                   int_min(GROUP, columns - first), values + 2);
        uint32_t codes[2][GROUP], unions[2] = {0, 0};
        for (int i = 0; i < GROUP; i++) {
            unions[0] |= codes[0][i] = zigzag(values[i + 2] - values[i + 1]);
            unions[1] |= codes[1][i] = zigzag(values[i + 2] - 2 * values[i + 1] + values[i]);
        }
        const bool is_second_order = unions[1] < unions[0];
        const int bits = bits_of(unions[is_second_order]);
        *end = (unsigned char)(bits | (is_second_order ? IS_SECOND_ORDER : 0));
        end = write_codes(codes[is_second_order], bits, end + 1);
    }
    return (size_t)(end - packed);
}

bool row_unpack(const unsigned char *packed, size_t bytes, int columns, enum sample_type type, void *samples)
{
    uint32_t value = 0, difference = 0, values[GROUP];
    for (int first = 0; first < columns; first += GROUP) {
        const int bits = bytes ? *packed & ~IS_SECOND_ORDER : 0;
        const size_t group_bytes = 1 + (size_t)bits * WORD_BYTES;
        if (bits > WORD_BITS || group_bytes > bytes)
            return false;
        read_differences(packed + 1, bits, values);
        const uint32_t carried = *packed & IS_SECOND_ORDER ? UINT32_MAX : 0;
        for (int i = 0; i < GROUP; i++) {
            difference = (difference & carried) + values[i];
            values[i] = value += difference;
        }
        store_group(values, type, int_min(GROUP, columns - first),
                    (char *)samples + (size_t)first * sample_bytes(type));
        packed += group_bytes;
        bytes -= group_bytes;
    }
    return bytes == 0;
}
