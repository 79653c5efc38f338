/* How a GPU stores a slab for the projector and cuts its work into launches. This needs no GPU. */
#include "kernels/cuda/ray_layout.h"
#include "tests/support/support.h"

static const struct device_limits LIMITS = {.texture_columns = 16384,
                                            .texture_rows = 16384,
                                            .texture_layers = 2048,
                                            .grid_blocks = 65535,
                                            .fetches_per_launch = (uint64_t)1 << 32};

/* Every view has its source at x = source_x. */
static struct ray_parameters cube_of(int side, int lanes, float source_x)
{
    static struct ray_view views[100];
    for (int i = 0; i < COUNT_OF(views); i++)
        views[i].point[0][2] = source_x;
    return (struct ray_parameters){.grid = {{side, side, side}, {1, 1, 1}, side, side},
                                   .view_count = COUNT_OF(views),
                                   .views = views,
                                   .lanes = lanes,
                                   .is_main_axis = {true, true, false}};
}

static struct ray_setup setup_of(const struct ray_parameters *parameters, int packed_slices)
{
    return (struct ray_setup){.parameters = parameters, .packed_slices = packed_slices, .limits = LIMITS};
}

static struct ray_layout layout_of(const struct ray_setup *setup)
{
    struct ray_layout layout;
    assert_true(ray_layout_of(setup, &layout));
    return layout;
}

/* Follows a run's column 1 and its lane for the first view back to the voxel that is stored there. */
static void check_turned_plane(const struct ray_layout *layout, const struct plane_run *run, int plane,
                               int side)
{
    const struct plane_stack *stack = &layout->stacks[run->stack];
    const int layer = run->first_layer + run->layer_step * (plane - run->planes.first);
    assert_in_range(layer, 0, stack->layers - 1);
    int x = run->is_flipped ? side - 2 : 1, y = stack->first_plane + layer;
    for (int turn = 0; turn < run->turn; turn++) {
        const int old_x = x;
        x = side - 1 - y;
        y = old_x;
    }
    assert_int_equal(x, run->axis == 0 ? plane : 1);
    assert_int_equal(y, run->axis == 0 ? 1 : plane);
}

static void turned_runs_find_every_plane_in_order(void **state)
{
    (void)state;
    for (int side = 2; side <= 24; side++) {
        const struct ray_parameters parameters = cube_of(side, RAY_TURNS, 0);
        struct ray_setup setup = setup_of(&parameters, 2);
        setup.limits.texture_layers = 3;
        const struct ray_layout layout = layout_of(&setup);
        assert_int_equal(layout.format, PLANES_TURNED);
        int next_planes[2] = {0, 0};
        for (const struct plane_run *run = layout.runs; run < layout.runs + layout.run_count; run++) {
            assert_in_range(layout.stacks[run->stack].layers, 1, 3);
            for (int plane = run->planes.first; plane < span_end(run->planes); plane++) {
                assert_int_equal(plane, next_planes[run->axis]++);
                check_turned_plane(&layout, run, plane, side);
            }
        }
        assert_true(next_planes[0] == side && next_planes[1] == side);
    }
}

static void packing_in_parts_writes_each_level_plane_once(void **state)
{
    (void)state;
    struct ray_parameters parameters = cube_of(20, 1, 0);
    parameters.is_main_axis[2] = true;
    struct ray_setup setup = setup_of(&parameters, 12);
    setup.limits.texture_layers = 3;
    const struct ray_layout layout = layout_of(&setup);
    for (struct span slab = {0, 11}; span_end(slab) <= 20; slab.first++) {
        const struct span packed = ray_packed_slices(&parameters.grid, slab);
        int writes[24] = {0};
        for (int first = slab.first; first < span_end(packed); first += 5)
            for (const struct plane_stack *stack = layout.stacks; stack < layout.stacks + layout.stack_count;
                 stack++) {
                const struct span slices = span_overlap(packed, (struct span){first, 5}),
                                  layers = stack_part_of(stack, &parameters.grid, slab, slices).layers;
                for (int layer = layers.first; stack->axis == 2 && layer < span_end(layers); layer++) {
                    const int z = level_plane_origin(slab) + stack->first_plane + layer * stack->plane_step;
                    assert_true(span_holds(slices, z));
                    assert_int_equal(stack->kind, z % 2 ? CELL_PAIR : CELL_HALF);
                    writes[z]++;
                }
            }
        for (int z = slab.first; z < span_end(packed); z++)
            assert_int_equal(writes[z], 1);
    }
}

static void the_slab_never_changes_the_format(void **state)
{
    (void)state;
    const struct ray_parameters narrow = cube_of(4000, 1, 0), wide = cube_of(17000, RAY_TURNS, 0);
    for (int slices = 1; slices < 100; slices *= 4) {
        struct ray_setup setup = setup_of(&narrow, slices);
        assert_int_equal(layout_of(&setup).format, PLANES_ALTERNATING);
        setup.limits.texture_rows = slices - 1;
        assert_true(cuda_ray_bytes_needed(&setup) == SIZE_OVERFLOW);

        setup = setup_of(&wide, slices);
        const struct ray_layout layout = layout_of(&setup);
        assert_int_equal(layout.format, PLANES_FLOAT);
        for (int i = 0; i < layout.stack_count; i++)
            assert_true(stack_bytes(&layout.stacks[i]) / sizeof(float) <= UINT32_MAX);
    }
}

static void a_voxel_takes_four_six_or_eight_bytes(void **state)
{
    (void)state;
    for (int bytes = 4; bytes <= 8; bytes += 2) {
        struct ray_parameters parameters = cube_of(1024, bytes == 4 ? RAY_TURNS : 1, 0);
        parameters.is_exact = bytes == 8;
        const struct ray_setup setup = setup_of(&parameters, 1024);
        assert_near((double)cuda_ray_bytes_needed(&setup) / (1 << 30), bytes, 0.04);
    }
}

static void launches_stay_within_the_budget(void **state)
{
    (void)state;
    for (int side = 16; side <= 2048; side *= 2) {
        const struct ray_parameters parameters = cube_of(side, 1, -3.0f * (float)side);
        const struct ray_setup setup = setup_of(&parameters, side);
        const struct project_launch_size size = project_launch_size_of(&setup);
        assert_true(size.groups >= 32 && size.rows >= PROJECT_BLOCK_ROWS);
        assert_true(size_times3(size.groups, size.rows, size_times(side, side)) <= LIMITS.fetches_per_launch);
        const int slices = transpose_launch_slices(&setup);
        assert_true(slices > 0 && slices % TRANSPOSE_BLOCK_SLICES == 0);
        assert_true(size_times3(slices, transpose_table_views(&parameters), size_times(side, side)) <=
                    LIMITS.fetches_per_launch);
    }
}

static void a_source_among_the_voxels_is_transposed_view_by_view(void **state)
{
    (void)state;
    struct ray_parameters parameters = cube_of(512, 1, -1000);
    assert_true(transpose_table_views(&parameters) > 8);
    parameters.views[77].point[0][2] = 500;
    assert_int_equal(transpose_table_views(&parameters), 1);
}

static void the_scale_keeps_voxels_and_their_differences_within_half_floats(void **state)
{
    (void)state;
    for (int power = -25; power <= 38; power++) {
        const float largest = powf(10, (float)power), scale = half_scale_of(largest);
        assert_true(2 * (largest * scale) <= 65504 && largest * scale >= 4096);
        assert_true(isnormal(1e-6f / scale));
    }
    assert_true(isnormal(half_scale_of(0)) && isnormal(half_scale_of(1e-44f)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(turned_runs_find_every_plane_in_order),
        cmocka_unit_test(packing_in_parts_writes_each_level_plane_once),
        cmocka_unit_test(the_slab_never_changes_the_format),
        cmocka_unit_test(a_voxel_takes_four_six_or_eight_bytes),
        cmocka_unit_test(launches_stay_within_the_budget),
        cmocka_unit_test(a_source_among_the_voxels_is_transposed_view_by_view),
        cmocka_unit_test(the_scale_keeps_voxels_and_their_differences_within_half_floats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
