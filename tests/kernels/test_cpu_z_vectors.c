/* Z-vectors need more slices than the harness's volumes have, and bands that the filter stores in another
 * way.
 */
#include "kernels/cpu/backproject.h"
#include "kernels/cpu/z_vector.h"
#include "tests/kernels/drive.h"
#include "tests/support/support.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static struct outcome run(const struct test_scan *test_scan, enum instruction_set instructions,
                          int slab_slices)
{
    setenv(INSTRUCTIONS_VARIABLE, instructions_keyword(instructions), true);
    struct engine engine = engine_open(backend_cpu());
    const struct split split = {slab_slices, 5 * VIEW_MULTIPLE, engine.info.limits};
    const struct outcome outcome = engine_run(&engine, test_scan, &split);
    engine_close(&engine);
    return outcome;
}

/* In slabs of one z-vector's height, the ends are thinner, so both kinds of band follow each other in one
 * buffer. */
static void finely_sliced_variants_have_the_bits_of_avx2(void **state)
{
    (void)state;
    int suited = 0;
    for (const struct variant *variant = VARIANTS; variant < VARIANTS + VARIANT_COUNT; variant++) {
        struct test_scan test_scan = test_scan_create_sliced(variant, 1, 3);
        const struct parameters *parameters = &test_scan.job.parameters;
        suited +=
            BAND_SCALARS == backproject_format(parameters, INSTRUCTIONS_AVX512,
                                               (struct span){0, parameters->layout.packed_count},
                                               (struct span){parameters->mask.slices.first, TILE_SLICES});
        const struct outcome wanted = run(&test_scan, INSTRUCTIONS_AVX2, INT_MAX);
        static const int heights[] = {INT_MAX, TILE_SLICES};
        for (int i = 0; i < COUNT_OF(heights); i++) {
            const struct outcome outcome = run(&test_scan, INSTRUCTIONS_AVX512, heights[i]);
            require(memcmp(outcome.voxels, wanted.voxels,
                           grid_slice_bytes(&parameters->grid) * (size_t)parameters->grid.size[2]) == 0,
                    "%s: the bits differ, in slabs of up to %d slices", variant->name, heights[i]);
            free(outcome.voxels);
        }
        free(wanted.voxels);
        test_scan_free(&test_scan);
    }
    /* Not those with a pitched or strongly tilted detector. */
    assert_in_range(suited, VARIANT_COUNT - 8, VARIANT_COUNT - 1);
}

int main(void)
{
    if (!instructions_are_available(INSTRUCTIONS_AVX512))
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {cmocka_unit_test(finely_sliced_variants_have_the_bits_of_avx2)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
