/* The cache works on any array, so one on the host stands in for a GPU's. */
#include "scan/array_cache.h"
#include "tests/support/support.h"

#include <stdlib.h>

enum { IMAGES = 300, ROWS = 90, COLUMNS = 256 };

static void test_any_rows_come_as_stored(void **state)
{
    (void)state;
    uint32_t *samples = allocate_zeroed((size_t)IMAGES * ROWS * COLUMNS, sizeof *samples),
             *read = allocate_zeroed((size_t)ROWS * COLUMNS, sizeof *read);
    for (uint32_t i = 0; i < IMAGES * ROWS * COLUMNS; i++)
        samples[i] = i;
    /* Whole images, cropped ones, and sinograms: the columns, and the strides of images and rows. */
    static const int layouts[][3] = {{COLUMNS, ROWS * COLUMNS, COLUMNS},
                                     {200, ROWS * COLUMNS, COLUMNS},
                                     {COLUMNS, COLUMNS, IMAGES * COLUMNS}};
    uint64_t seed = 1;
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        const int *layout = layouts[i];
        const struct strided_array array = {.data = (char *)samples,
                                            .device = ARRAY_ON_HOST,
                                            .element_bytes = 4,
                                            .shape = {IMAGES, ROWS, layout[0]},
                                            .stride_bytes = {4L * layout[1], 4L * layout[2], 4}};
        struct array_cache *cache = array_cache_create(&array);
        for (int round = 0; round < 2000; round++) {
            const int image = (int)random_between(&seed, 0, IMAGES),
                      first = (int)random_between(&seed, 0, 40),
                      count = round % 50 ? 1 + round % 3 : ROWS - first;
            struct error error;
            assert_ok(array_cache_read(cache, image, (struct span){first, count}, read, &error), &error);
            for (int k = 0; k < count * layout[0]; k++)
                assert_int_equal(read[k],
                                 image * layout[1] + (first + k / layout[0]) * layout[2] + k % layout[0]);
        }
        array_cache_destroy(cache);
    }
    free(read);
    free(samples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_any_rows_come_as_stored)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
