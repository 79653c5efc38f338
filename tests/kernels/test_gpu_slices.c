/* The CUDA kernels for neighbouring slices in a texel, against plain C. */
#include "tests/kernels/slices.h"
#include "tests/support/gpu.h"
#include "tests/support/support.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A texture unit rounds its weights to 1/256, and a voxel on the border of two classes may go to either. */
static const double RMS_LIMIT = 2e-3, VOXEL_LIMIT = 2e-2;

static void matches_plain_c_under_every_split(void **state)
{
    struct test_scan test_scan = sliced_scan_create(*(const int *)*state);
    const struct parameters *parameters = &test_scan.job.parameters;
    struct engine cpu = engine_open(backend_cpu()), gpu = engine_open(backend_cuda());
    float *wanted = slices_backproject(&cpu, &test_scan);

    enum { WHOLE, CUT, SINGLE_SLICES, FOLDED, SPLIT_COUNT };
    const struct device_limits limits = gpu.info.limits;
    struct split splits[SPLIT_COUNT] = {
        {INT_MAX, INT_MAX, limits}, {19, VIEW_MULTIPLE, limits}, {1, INT_MAX, limits}, {22, INT_MAX, limits}};
    splits[CUT].limits.fetches_per_launch = 3 * parameters->mask.slice_voxels * SLICE_LANES;
    splits[FOLDED].limits.texture_columns = parameters->row.kept_columns.count / 3 + 4;
    splits[FOLDED].limits.grid_blocks = 1;
    float *volumes[SPLIT_COUNT];
    for (int i = 0; i < SPLIT_COUNT; i++) {
        volumes[i] = engine_run(&gpu, &test_scan, &splits[i]).voxels;
        const struct difference difference = slices_difference(parameters, INFINITY, wanted, volumes[i]);
        print_message("split %d: relative RMS %.1e, worst voxel %.1e\n", i, difference.rms, difference.worst);
        assert_near(difference.rms, 0, RMS_LIMIT);
        assert_near(difference.worst, 0, VOXEL_LIMIT);
    }
    /* Folding depends on the kind of device alone, so it need not keep the bits. */
    const size_t bytes = grid_slice_bytes(&parameters->grid) * (size_t)parameters->grid.size[2];
    for (int i = CUT; i < FOLDED; i++)
        require(memcmp(volumes[WHOLE], volumes[i], bytes) == 0, "split %d changed the bits", i);

    for (int i = 0; i < SPLIT_COUNT; i++)
        free(volumes[i]);
    free(wanted);
    engine_close(&gpu);
    engine_close(&cpu);
    test_scan_free(&test_scan);
}

int main(void)
{
    int indices[SLICED_SCAN_COUNT];
    struct CMUnitTest tests[SLICED_SCAN_COUNT];
    for (int i = 0; i < SLICED_SCAN_COUNT; i++) {
        indices[i] = i;
        tests[i] = (struct CMUnitTest){sliced_scan_name(i), matches_plain_c_under_every_split,
                                       .initial_state = &indices[i]};
    }
    return gpu_is_present() ? cmocka_run_group_tests(tests, NULL, NULL) : EXIT_SKIPPED;
}
