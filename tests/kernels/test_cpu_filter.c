/* The parts of the CPU's filter, each against what defines it. */
#include "core/ramp.h"
#include "kernels/cpu/weighting.h"
#include "tests/kernels/variants.h"
#include "tests/support/support.h"

#include <stdlib.h>

static void elementary_functions_match_the_library(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++) {
        const float value = (float)exp(random_between(&seed, -14, 14) / (1 + i % 50));
        const double logarithm = log((double)value);
        assert_near(quick_log(value), logarithm, 3e-7 * fabs(logarithm));
        const float angle_rad = (float)random_between(&seed, -M_PI_2, M_PI_2);
        assert_near(quick_sine(angle_rad), sin((double)angle_rad), 3e-7);
        const float y = value * sinf(angle_rad), x = value * cosf(angle_rad);
        assert_near(quick_angle(y, x), atan2((double)y, (double)x), 5e-7);
    }
}

static void check_convolution(int length, uint64_t *seed)
{
    /* Three taps on each side of the middle make a spectrum in which every frequency has its own gain. */
    const int lags[3] = {1, length / 3, length / 2 - 1};
    const double weights[3] = {0.5, -0.3, 0.2};
    float *spectrum = allocate_zeroed((size_t)length, sizeof *spectrum);
    struct batch_column *input = allocate_zeroed((size_t)length * (1 + INSTRUCTION_SETS), sizeof *input);
    for (int i = 0; i < length; i++) {
        for (int tap = 0; tap < 3; tap++)
            spectrum[i] += (float)(2 * weights[tap] * cos(2 * M_PI * i * lags[tap] / length) / length);
        for (int j = 0; j < 2 * BATCH_ROWS; j++)
            input[i].parts[j % 2][j / 2] = (float)random_between(seed, -1, 1);
    }
    struct convolution *convolution = convolution_create(length, spectrum);
    require(convolution, "out of memory");
    for (enum instruction_set set = 0; set < INSTRUCTION_SETS && instructions_are_available(set); set++) {
        struct batch_column *output = input + (ptrdiff_t)length * (1 + set);
        memcpy(output, input, (size_t)length * sizeof *input);
        convolution_run(convolution, set, output);
        assert_memory_equal(output, input + length, (size_t)length * sizeof *input);
    }
    for (int i = 0; i < length; i++)
        for (int j = 0; j < 2 * BATCH_ROWS; j++) {
            double wanted = 0;
            for (int tap = 0; tap < 3; tap++)
                wanted += weights[tap] * (input[(i + lags[tap]) % length].parts[j % 2][j / 2] +
                                          input[(i + length - lags[tap]) % length].parts[j % 2][j / 2]);
            assert_near(input[length + i].parts[j % 2][j / 2], wanted, 2e-6);
        }
    free(convolution);
    free(input);
    free(spectrum);
}

static void convolves_at_every_length(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int length = ramp_transform_length(1); length <= 8192; length = ramp_transform_length(length + 1))
        check_convolution(length, &seed);
}

static void extend_row(const struct row_parameters *parameters, const struct view_weights *view, int row,
                       float *values)
{
    const struct weighted_row weighted = {view, row, values, 1, 0};
    const struct edge_fit fits[2] = {fit_edge(parameters, &weighted, 0), fit_edge(parameters, &weighted, 1)};
    for (int side = 0; side < 2; side++)
        for (int distance = 1; distance <= parameters->extension_columns[side]; distance++) {
            const int column = column_beyond(parameters, side, distance);
            values[padded_index_of_column(parameters, column)] =
                extension_at(parameters, view, extension_of(parameters, fits, side), column, row);
        }
}

static void check_row_batch(const struct row_batch *row_batch, enum instruction_set set,
                            struct batch_column *columns)
{
    const struct parameters *parameters = row_batch->parameters;
    const int length = parameters->row.transform_length;
    struct slab_counters counters = {0}, wanted_counters = {0};
    float *wanted = allocate_zeroed((size_t)length, sizeof *wanted);
    weighting_run(row_batch, set, columns, 1, &counters);
    for (int row = 0; row < row_batch->rows.count; row++) {
        for (int i = 0; i < length; i++) {
            enum pixel_status status;
            wanted[i] = padded_row_value(&parameters->row, parameters->column_taps, row_batch->view,
                                         &row_batch->raw, i, row_batch->rows.first + row, &status);
            wanted_counters.counts[status] += status != PIXEL_KEPT;
        }
        if (row_batch->view->scale != 0)
            extend_row(&parameters->row, row_batch->view, row_batch->rows.first + row, wanted);
        for (int i = 0; i < length; i++)
            assert_near(columns[i].parts[1][row], wanted[i], 0);
    }
    assert_memory_equal(&counters, &wanted_counters, sizeof counters);
    free(wanted);
}

static void weighs_exactly_as_one_value_at_a_time(void **state)
{
    (void)state;
    for (const struct variant *variant = VARIANTS; variant < VARIANTS + VARIANT_COUNT; variant++) {
        struct test_scan test_scan = test_scan_create(variant, variant->most_lanes);
        const struct parameters *parameters = &test_scan.job.parameters;
        const struct span live = {0, parameters->row.filtered_rows};
        const size_t length = (size_t)parameters->row.transform_length;
        struct batch_column *columns = allocate_zeroed(length, sizeof *columns);
        for (int packed = 0; packed < parameters->layout.packed_count; packed += 7) {
            const size_t view = (size_t)int_max(parameters->layout.views[packed], 0);
            const char *image =
                test_scan.views + parameters_raw_row_bytes(parameters) * (size_t)parameters->row.rows * view;
            for (int first = live.first; first < span_end(live); first += BATCH_ROWS) {
                const struct row_batch row_batch = {parameters,
                                                    &parameters->weights[packed],
                                                    {image, parameters->gains, 0},
                                                    span_overlap(live, (struct span){first, BATCH_ROWS}),
                                                    live};
                for (enum instruction_set set = 0; set < INSTRUCTION_SETS && instructions_are_available(set);
                     set++)
                    check_row_batch(&row_batch, set, columns);
            }
        }
        free(columns);
        test_scan_free(&test_scan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(elementary_functions_match_the_library),
                                       cmocka_unit_test(convolves_at_every_length),
                                       cmocka_unit_test(weighs_exactly_as_one_value_at_a_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
