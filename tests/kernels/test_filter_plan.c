/* The plan and the tables of the GPU's filter, which need no GPU. */
#include "core/ramp.h"
#include "kernels/cuda/filter_plan.h"
#include "tests/support/support.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

static const struct device_limits LIMITS = {32768, 32768, 2048, 65535, (uint64_t)1 << 35, 48 << 10};

static struct filter_plan plan_for(const struct parameters *parameters)
{
    const struct capacity capacity = {.filtered_rows = 1, .batch_views = VIEW_MULTIPLE};
    const struct texture_shape shape = texture_shape_of(parameters, &capacity, &LIMITS);
    return filter_plan_of(parameters, &shape, &LIMITS);
}

static struct parameters parameters_for(int length, int rows, int views)
{
    return (struct parameters){
        .row = {.columns = length / 2,
                .filtered_rows = rows,
                .transform_length = length,
                .kept_columns = {0, length / 2}},
        .layout = {.kind = TEXEL_QUARTER_TURNS, .layer_views = 4, .packed_count = views}};
}

static void the_passes_have_radices_and_strides_that_the_kernel_takes(void **state)
{
    (void)state;
    for (int length = ramp_transform_length(1); length <= 1 << 24;
         length = ramp_transform_length(length + 1)) {
        const struct parameters parameters = parameters_for(length, 1, 4);
        const struct fft_passes passes = plan_for(&parameters).passes;
        int stride = length;
        for (int pass = 0; pass < passes.count; pass++) {
            const int radix = fft_radix(passes, pass);
            require((radix >= 2 && radix <= 6) || radix == 8 || radix == 10 || radix == 12 || radix == 16,
                    "length %d has a radix of %d", length, radix);
            assert_int_equal(stride % radix, 0);
            stride /= radix;
            assert_int_equal(stride & (stride - 1), 0);
        }
        assert_int_equal(stride, INNER_RADIX);
    }
}

/* One pass of decimation in frequency, with each butterfly as a plain sum. */
static void run_pass(double complex *values, int length, int radix, int stride, const float *twiddles)
{
    for (int first = 0; first < length; first += radix * stride)
        for (int n = 0; n < stride; n++) {
            double complex sums[16] = {0};
            for (int k = 0; k < radix; k++)
                for (int j = 0; j < radix; j++)
                    sums[k] += values[first + j * stride + n] * cexp(-2 * M_PI * I * j * k / radix);
            for (int k = 0; k < radix; k++) {
                const ptrdiff_t index = k * stride + n;
                values[first + index] =
                    sums[k] * (k && twiddles ? twiddles[2 * index] + I * twiddles[2 * index + 1] : 1);
            }
        }
}

/* The transform of a pulse at 1 is exp(-2 pi i f / length), which tells the frequency f at each place. */
static void each_gain_lies_where_the_passes_leave_its_frequency(void **state)
{
    (void)state;
    for (int length = ramp_transform_length(1); length <= 8192; length = ramp_transform_length(length + 1)) {
        const struct parameters parameters = parameters_for(length, 1, 4);
        const struct fft_passes passes = plan_for(&parameters).passes;
        float *spectrum = allocate_zeroed((size_t)length, sizeof *spectrum);
        float *tables = allocate_zeroed((size_t)length, FFT_TABLE_FLOATS * sizeof *tables);
        double complex *values = allocate_zeroed((size_t)length, sizeof *values);
        for (int frequency = 0; frequency < length; frequency++)
            spectrum[frequency] = (float)frequency;
        fft_fill_tables(passes, length, spectrum, tables);

        values[1] = 1;
        for (int pass = 0, stride = length; pass < passes.count; pass++) {
            stride /= fft_radix(passes, pass);
            run_pass(values, length, fft_radix(passes, pass), stride, tables);
        }
        run_pass(values, length, INNER_RADIX, 1, NULL);
        for (int place = 0; place < length; place++) {
            const int run = place / INNER_RADIX, k = place % INNER_RADIX;
            const double frequency = tables[2 * length + k / 4 * (length / 4) + run * 4 + k % 4];
            assert_near(cabs(values[place] - cexp(-2 * M_PI * I * frequency / length)), 0, 3e-7);
        }
        free(values);
        free(tables);
        free(spectrum);
    }
}

static void only_long_rows_and_rare_corrections_need_scratch(void **state)
{
    (void)state;
    for (int length = 16; length <= 1 << 21; length *= 2)
        for (int rows = 1; rows <= 4096; rows *= 8)
            for (int is_resampled = 0; is_resampled < 2; is_resampled++) {
                struct parameters parameters = parameters_for(length, rows, 400);
                parameters.row.is_resampled = is_resampled;
                const struct filter_plan plan = plan_for(&parameters);
                const uint64_t scratch_bytes = plan.line_integral_bytes + plan.workspaces_bytes;
                const uint64_t job_bytes = (uint64_t)400 * rows * (length / 2) * sizeof(float);
                assert_int_equal(plan.is_shared, length <= 4096);
                assert_int_equal(scratch_bytes == 0, plan.is_shared && !is_resampled);
                assert_true(plan.launch_quads == 1 || scratch_bytes <= size_min(32 * MIB, job_bytes / 8));
                assert_in_range(plan.launch_quads, 1, UINT16_MAX);
                assert_in_range(plan.block_threads, 32, MOST_FILTER_THREADS(plan.is_shared));
                assert_int_equal(plan.block_threads % 32, 0);
            }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_passes_have_radices_and_strides_that_the_kernel_takes),
        cmocka_unit_test(each_gain_lies_where_the_passes_leave_its_frequency),
        cmocka_unit_test(only_long_rows_and_rare_corrections_need_scratch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
