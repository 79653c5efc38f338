/* Neighbouring slices in a texel, in plain C, against sampling each slice directly. */
#include "tests/kernels/slices.h"
#include "tests/support/support.h"

#include <limits.h>
#include <stdlib.h>

/* The two interpolate linearly between different points, and so differ by 1 to 2% on these waves. */
static const double RMS_LIMIT = 0.025, VOXEL_LIMIT = 0.045;

static void agrees_with_direct_sampling(void **state)
{
    struct test_scan test_scan = sliced_scan_create(*(const int *)*state);
    const struct parameters *parameters = &test_scan.job.parameters;
    struct engine cpu = engine_open(backend_cpu());
    float *direct = engine_run(&cpu, &test_scan, &(struct split){INT_MAX, INT_MAX, cpu.info.limits}).voxels;
    float *packed = slices_backproject(&cpu, &test_scan);
    /* Beyond the detector's last row, the two fall to zero in different ways. */
    const struct difference difference =
        slices_difference(parameters, (parameters->row.filtered_rows - 1) / 2.0, direct, packed);
    print_message("relative RMS %.1e, worst voxel %.1e; %s\n", difference.rms, difference.worst,
                  parameters->layout.reason);
    assert_near(difference.rms, 0, RMS_LIMIT);
    assert_near(difference.worst, 0, VOXEL_LIMIT);
    free(packed);
    free(direct);
    engine_close(&cpu);
    test_scan_free(&test_scan);
}

int main(void)
{
    int indices[SLICED_SCAN_COUNT];
    struct CMUnitTest tests[SLICED_SCAN_COUNT];
    for (int i = 0; i < SLICED_SCAN_COUNT; i++) {
        indices[i] = i;
        tests[i] = (struct CMUnitTest){sliced_scan_name(i), agrees_with_direct_sampling,
                                       .initial_state = &indices[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
