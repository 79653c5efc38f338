/* The packing of rows in the scratch file. */
#include "scan/row_packing.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_COLUMNS = 131 };

static const enum sample_type TYPES[] = {SAMPLE_UINT8, SAMPLE_UINT16, SAMPLE_FLOAT32};

static size_t round_trip(const void *samples, int columns, enum sample_type type)
{
    const size_t bound = row_packed_bound(columns, type), row_bytes = (size_t)columns * sample_bytes(type);
    unsigned char *packed = allocate_zeroed(bound + 1, 1), *restored = allocate_zeroed(row_bytes, 1);
    const size_t bytes = row_pack(samples, columns, type, packed);
    assert_true(bytes <= bound && row_bytes < bound);
    assert_true(row_unpack(packed, bytes, columns, type, restored));
    assert_memory_equal(restored, samples, row_bytes);
    assert_false(row_unpack(packed, bytes - 1, columns, type, restored));
    assert_false(row_unpack(packed, bytes + 1, columns, type, restored));
    packed[0] = 33;
    assert_false(row_unpack(packed, bytes, columns, type, restored));
    free(packed);
    free(restored);
    return bytes;
}

static void test_any_bits_come_back(void **state)
{
    (void)state;
    uint32_t words[MOST_COLUMNS], random = 1;
    for (int columns = 1; columns <= MOST_COLUMNS; columns++)
        for (int kind = 0; kind < 3; kind++)
            for (int bits = 0; bits <= 32; bits++) {
                for (int i = 0; i < MOST_COLUMNS; i++)
                    words[i] = (uint32_t)((uint64_t)(random = random * 1664525 + 1013904223) >> (32 - bits));
                /* Samples that alternate between the extremes have the largest differences. */
                for (size_t i = 0; bits == 0 && i < sizeof words; i++)
                    ((unsigned char *)words)[i] = i / sample_bytes(TYPES[kind]) % 2 ? 0 : UINT8_MAX;
                round_trip(words, columns, TYPES[kind]);
            }
}

static void test_slopes_take_next_to_nothing(void **state)
{
    (void)state;
    uint16_t ramp[1024];
    for (int i = 0; i < 1024; i++)
        ramp[i] = (uint16_t)(60000 - 50 * i);
    assert_in_range(round_trip(ramp, 1024, SAMPLE_UINT16), 1, sizeof ramp / 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_bits_come_back),
        cmocka_unit_test(test_slopes_take_next_to_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
