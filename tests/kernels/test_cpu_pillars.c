/* Pillars need more slices than the harness's volumes have, and bands that the filter stores in another way.
 */
#include "kernels/cpu/backproject.h"
#include "kernels/cpu/pillar.h"
#include "tests/kernels/drive.h"
#include "tests/support/support.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static struct outcome run(const struct specimen *specimen, enum instruction_set instructions, int slab_slices)
{
    setenv(INSTRUCTIONS_VARIABLE, instructions_keyword(instructions), true);
    struct engine engine = engine_open(backend_cpu());
    const struct split split = {slab_slices, 5 * SLOT_MULTIPLE, engine.info.limits};
    const struct outcome outcome = engine_run(&engine, specimen, &split);
    engine_close(&engine);
    return outcome;
}

/* In slabs of one pillar's height, the ends are thinner, so both kinds of band follow each other in one
 * buffer. */
static void finely_sliced_variants_have_the_bits_of_avx2(void **state)
{
    (void)state;
    int suited = 0;
    for (const struct variant *variant = VARIANTS; variant < VARIANTS + VARIANT_COUNT; variant++) {
        struct specimen specimen = specimen_create_sliced(variant, variant->most_lanes, 3);
        const struct recipe *recipe = &specimen.job.recipe;
        suited += backproject_suits_pillars(recipe, INSTRUCTIONS_AVX512,
                                            (struct span){0, recipe->layout.slot_count},
                                            (struct span){recipe->mask.slices.first, STRIP_SLICES});
        const struct outcome wanted = run(&specimen, INSTRUCTIONS_AVX2, INT_MAX);
        static const int heights[] = {INT_MAX, STRIP_SLICES};
        for (int i = 0; i < COUNT_OF(heights); i++) {
            const struct outcome outcome = run(&specimen, INSTRUCTIONS_AVX512, heights[i]);
            require(memcmp(outcome.voxels, wanted.voxels,
                           grid_slice_bytes(&recipe->grid) * (size_t)recipe->grid.size[2]) == 0,
                    "%s: the bits differ, in slabs of up to %d slices", variant->name, heights[i]);
            free(outcome.voxels);
        }
        free(wanted.voxels);
        specimen_free(&specimen);
    }
    /* Not those with a pitched or strongly tilted detector. */
    assert_in_range(suited, VARIANT_COUNT - 4, VARIANT_COUNT - 1);
}

int main(void)
{
    if (!instructions_are_available(INSTRUCTIONS_AVX512))
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {cmocka_unit_test(finely_sliced_variants_have_the_bits_of_avx2)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
