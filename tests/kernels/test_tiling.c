#include "kernels/cuda/tiling.h"
#include "tests/support/support.h"

static const struct device_limits LIMITS = {.texture_columns = 1000,
                                            .texture_rows = 500,
                                            .texture_layers = 64,
                                            .grid_blocks = 100,
                                            .fetches_per_launch = 1 << 30};

static struct texture_shape shape_of(int kept_columns, int lanes, int rows, int batch_views)
{
    const struct parameters parameters = {.row.kept_columns = {-3, kept_columns},
                                          .layout.layer_views = lanes};
    const struct capacity capacity = {.filtered_rows = rows, .batch_views = batch_views};
    return texture_shape_of(&parameters, &capacity, &LIMITS);
}

static void a_layer_holds_as_many_views_as_it_has_channels(void **state)
{
    (void)state;
    for (int lanes = 1; lanes <= 4; lanes *= 4) {
        const struct texture_shape shape = shape_of(1000, lanes, 37, 24);
        assert_int_equal(shape.folds, 1);
        assert_int_equal(shape.columns, 1000);
        assert_int_equal(shape.rows, 37);
        assert_int_equal(shape.layers, 24 / lanes);
    }
}

static void an_empty_band_still_makes_a_valid_texture(void **state)
{
    (void)state;
    const struct texture_shape shape = shape_of(0, 4, 0, 4);
    assert_true(shape.columns > 0 && shape.rows > 0 && shape.layers > 0);
}

static void folds_cover_the_row_and_share_a_column(void **state)
{
    (void)state;
    for (int columns = LIMITS.texture_columns + 1; columns < 6 * LIMITS.texture_columns; columns++) {
        const struct texture_shape shape = shape_of(columns, 4, 10, 16);
        assert_true(shape.columns <= LIMITS.texture_columns);
        assert_int_equal(shape.columns, shape.fold_columns + 1);
        assert_true(shape.folds * shape.fold_columns >= columns);
        assert_true((shape.folds - 1) * shape.fold_columns < columns);
        assert_int_equal(shape.layers, 4 * shape.folds);
    }
}

static void a_shape_fits_up_to_the_limits(void **state)
{
    (void)state;
    const struct texture_shape largest = shape_of(1000, 1, 500, 64), tall = shape_of(1000, 1, 501, 64),
                               deep = shape_of(1000, 1, 500, 68), folded = shape_of(1001, 1, 500, 64);
    assert_true(texture_shape_fits(&largest, &LIMITS));
    assert_false(texture_shape_fits(&tall, &LIMITS));
    assert_false(texture_shape_fits(&deep, &LIMITS));
    assert_false(texture_shape_fits(&folded, &LIMITS));
}

static void a_band_at_the_detectors_edge_lies_at_the_textures_edge(void **state)
{
    (void)state;
    const struct parameters parameters = {.row = {.rows = 24, .filtered_rows = 30}};
    const struct texture_shape shape = {.rows = 11};
    for (int first = 0; first < 30; first++)
        for (int end = first + 1; end <= int_min(first + shape.rows, 30); end++) {
            const struct slab slab = {.filtered_rows = span_between(first, end)};
            const int origin = texture_first_row(&parameters, &shape, &slab);
            assert_true(origin <= first && end <= origin + shape.rows);
            assert_true(first > 0 || origin == 0);
            assert_true(end < 30 || origin + shape.rows == 30);
        }
}

static void launches_stay_within_the_limits_and_make_progress(void **state)
{
    (void)state;
    for (uint64_t slice_voxels = 1; slice_voxels < (uint64_t)1 << 36; slice_voxels *= 3) {
        const struct parameters parameters = {.mask.slice_voxels = slice_voxels, .layout.lanes = 4};
        const struct launch_size size = launch_size_of(&parameters, &LIMITS);
        assert_in_range(size.layers, 1, LAUNCH_LAYERS);
        assert_in_range(size.slices, slab_slice_multiple(&parameters),
                        LIMITS.grid_blocks * slab_slice_multiple(&parameters));
        assert_int_equal(size.slices % slab_slice_multiple(&parameters), 0);

        const uint64_t fetches = slice_voxels * (uint64_t)size.slices * (uint64_t)size.layers;
        const bool is_least = size.slices == slab_slice_multiple(&parameters) && size.layers == 1;
        const bool is_most = size.slices == LIMITS.grid_blocks * slab_slice_multiple(&parameters);
        assert_true(is_least || fetches <= LIMITS.fetches_per_launch);
        assert_true(is_most || 2 * fetches > LIMITS.fetches_per_launch);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_layer_holds_as_many_views_as_it_has_channels),
        cmocka_unit_test(an_empty_band_still_makes_a_valid_texture),
        cmocka_unit_test(folds_cover_the_row_and_share_a_column),
        cmocka_unit_test(a_shape_fits_up_to_the_limits),
        cmocka_unit_test(a_band_at_the_detectors_edge_lies_at_the_textures_edge),
        cmocka_unit_test(launches_stay_within_the_limits_and_make_progress),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
