/* Voxels that hold their own index show which ones were picked. */
#include "report/samples.h"
#include "report/sections.h"
#include "tests/support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static float *numbered_voxels(const struct grid *grid)
{
    const size_t count = grid_slice_voxels(grid) * (size_t)grid->size[2];
    float *voxels = allocate_zeroed(count, sizeof *voxels);
    for (size_t i = 0; i < count; i++)
        voxels[i] = (float)(i + 1);
    return voxels;
}

static void start(const struct grid *grid, double radius_mm, const struct encoding *encoding,
                  struct mask *mask, struct samples *samples)
{
    struct error error;
    assert_ok(mask_create(grid, radius_mm, -INFINITY, INFINITY, mask, &error), &error);
    assert_ok(samples_create(grid, mask, encoding, samples, &error), &error);
}

static void test_every_sample_is_filled_in_any_order(void **state)
{
    (void)state;
    const int heights[] = {1, 255, 257, 512, 513, 1023, 1024, 1500};
    for (int i = 0; i < COUNT_OF(heights); i++) {
        const int height = heights[i];
        const struct grid grid = {{30, 20, height}, {1, 1, 1}, .center_mm = {0, 0, 0}};
        struct mask mask;
        struct samples samples;
        start(&grid, 11, &(struct encoding){0}, &mask, &samples);
        float *voxels = numbered_voxels(&grid);
        for (int z = height - 1; z >= 0; z--)
            samples_take(&samples, (struct span){z, int_min(2, height - z)}, voxels + 600 * (size_t)z);

        const struct patch *across = &samples.patches[PATCH_XZ], *along = &samples.patches[PATCH_YZ];
        assert_int_equal(across->counts[1], int_min(height, LONGEST_SIDE));
        for (int row = 0; row < across->counts[1]; row++) {
            const int z = (int)((row + 0.5) * height / across->counts[1]);
            assert_near(across->values[30 * row + 7], 600 * z + 30 * 10 + 7 + 1, 0);
            assert_near(along->values[20 * row + 3], 600 * z + 30 * 3 + 15 + 1, 0);
        }
        const size_t count = samples.scattered_count;
        double sum = 0;
        for (size_t k = 0; k < count; k++) {
            const int index = (int)samples.scattered[k] - 1;
            assert_true(index >= 0 && span_holds(mask.lines[index / 30 % 20], index % 30));
            sum += index;
        }
        assert_near(sum / (double)count / (600.0 * height), 0.5, 0.005);
        free(voxels);
        samples_free(&samples);
        mask_free(&mask);
    }
}

static void test_memory_is_bounded(void **state)
{
    (void)state;
    const struct grid grid = {{1 << 18, 1 << 18, 1 << 18}, {1, 1, 1}, .center_mm = {0, 0, 0}};
    struct mask mask;
    struct samples samples;
    start(&grid, INFINITY, &(struct encoding){0}, &mask, &samples);
    size_t count = samples.scattered_count;
    for (int i = 0; i < PATCH_COUNT; i++)
        count += patch_count(&samples.patches[i]);
    assert_in_range(count * sizeof(float), MIB, 4 * MIB);
    samples_free(&samples);
    mask_free(&mask);
}

static void test_integers_are_decoded(void **state)
{
    (void)state;
    const struct grid grid = {{2, 1, 2}, {1, 1, 1}, .center_mm = {0, 0, 0}};
    const uint8_t bytes[] = {0, 0, 51, 255};
    const uint16_t words[] = {0, 0, 13107, 65535};
    for (enum voxel_type type = VOXEL_UINT16; type <= VOXEL_UINT8; type++) {
        struct mask mask;
        struct samples samples;
        start(&grid, INFINITY, &(struct encoding){type, 0.02, {-1000, 4000}}, &mask, &samples);
        samples_take(&samples, (struct span){0, 2}, type == VOXEL_UINT8 ? (const void *)bytes : words);
        assert_near(samples.patches[PATCH_XY].values[0], 0, 1e-3);
        assert_near(samples.patches[PATCH_XY].values[1], 4000, 1e-3);
        assert_near(samples.scattered[0], -1000, 1e-3);
        samples_free(&samples);
        mask_free(&mask);
    }
}

static void test_outliers_do_not_set_the_window(void **state)
{
    (void)state;
    const struct grid grid = {{100, 100, 1}, {1, 1, 1}, .center_mm = {0, 0, 0}};
    struct mask mask;
    struct samples samples;
    start(&grid, INFINITY, &(struct encoding){0}, &mask, &samples);
    float *voxels = numbered_voxels(&grid);
    voxels[5050] = 1e9F;
    voxels[20] = -1e9F;
    samples_take(&samples, (struct span){0, 1}, voxels);
    struct volume_check check = volume_section_check(&samples);
    assert_near(check.window[0], 0, 500);
    assert_near(check.window[1], 10000, 500);
    assert_null(check.symptom);

    voxels[30] = NAN;
    voxels[40] = INFINITY;
    samples_take(&samples, (struct span){0, 1}, voxels);
    check = volume_section_check(&samples);
    assert_near(check.window[1], 10000, 500);
    require(check.symptom && strstr(check.symptom, "NaN or infinite"), "NaN went unnoticed");
    free(voxels);
    samples_free(&samples);
    mask_free(&mask);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_sample_is_filled_in_any_order),
        cmocka_unit_test(test_memory_is_bounded),
        cmocka_unit_test(test_integers_are_decoded),
        cmocka_unit_test(test_outliers_do_not_set_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
