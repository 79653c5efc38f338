/* The GPU's filter alone, against its definition one value at a time and a direct convolution. Without a
 * texture's rounding in between, the limits are far tighter than those of kernels_gpu_variants. It is small
 * enough to run under compute-sanitizer. */
#include "core/ramp.h"
#include "kernels/cuda/launch.h"
#include "kernels/truncation.h"
#include "tests/kernels/drive.h"
#include "tests/support/gpu.h"
#include "tests/support/support.h"

#include <stdlib.h>

enum { TAPS = 4, MOST_ALLOCATIONS = 12 };

/* In place of the ramp, a symmetric kernel of a few taps, with which every frequency has its own gain. */
static const double TAP_WEIGHTS[TAPS] = {0.4, 0.5, -0.3, 0.2};

static int tap_lag(int tap, int length)
{
    return (int[TAPS]){0, 1, length / 3, length / 2 - 1}[tap];
}

static float *create_fft_tables(struct fft_passes passes, int length)
{
    float *spectrum = allocate_zeroed((size_t)length, sizeof *spectrum);
    for (int i = 0; i < length; i++)
        for (int tap = 0; tap < TAPS; tap++)
            spectrum[i] +=
                (float)(2 * TAP_WEIGHTS[tap] * cos(2 * M_PI * i * tap_lag(tap, length) / length) / length);
    float *tables = allocate_zeroed((size_t)length, FFT_TABLE_FLOATS * sizeof *tables);
    fft_fill_tables(passes, length, spectrum, tables);
    free(spectrum);
    return tables;
}

/* Each array is an allocation of its own, so that compute-sanitizer sees an access beyond it. */
struct allocations {
    void *memory[MOST_ALLOCATIONS];
    int count;
};

/* With no source, the floats are NaN. */
static void *upload(struct allocations *allocations, const void *source, size_t bytes)
{
    if (bytes == 0)
        return NULL;
    void **memory = &allocations->memory[allocations->count++];
    assert_int_equal(cudaMalloc(memory, bytes), cudaSuccess);
    assert_int_equal(source ? cudaMemcpy(*memory, source, bytes, cudaMemcpyDefault)
                            : cudaMemset(*memory, 0xFF, bytes),
                     cudaSuccess);
    return *memory;
}

/* Whole images of the first `views` views in the packed order. */
struct batch {
    const struct parameters *parameters;
    const char *raw;
    int views;
};

static size_t image_bytes(const struct parameters *parameters)
{
    return parameters_raw_row_bytes(parameters) * (size_t)parameters->row.rows;
}

static size_t result_count(const struct batch *batch)
{
    const struct row_parameters *row = &batch->parameters->row;
    return (size_t)batch->views * (size_t)row->filtered_rows * (size_t)row->kept_columns.count;
}

static float *filter_on_gpu(const struct batch *batch, const struct device_limits *limits, int extra_threads,
                            struct slab_counters *counters)
{
    const struct parameters *parameters = batch->parameters;
    const struct row_parameters *row = &parameters->row;
    const size_t columns = (size_t)row->columns, result_bytes = result_count(batch) * sizeof(float);
    const struct span rows = {0, row->filtered_rows};
    struct filter_launch launch = {.parameters = *row,
                                   .slab = {.raw_rows = {0, row->rows},
                                            .filtered_rows = rows,
                                            .counted_rows = rows,
                                            .counted_views = view_order_all(parameters)},
                                   .raw_band_bytes = image_bytes(parameters),
                                   .plan = filter_plan_of(parameters, &(struct texture_shape){0}, limits)};
    launch.plan.block_threads =
        int_min(launch.plan.block_threads + extra_threads, MOST_FILTER_THREADS(launch.plan.is_shared));
    float *tables = create_fft_tables(launch.plan.passes, row->transform_length);
    *counters = (struct slab_counters){0};
    struct allocations held = {0};
    launch.raw = upload(&held, batch->raw, launch.raw_band_bytes * (size_t)batch->views);
    launch.gains =
        upload(&held, parameters->gains, parameters->gains ? columns * row->rows * sizeof *launch.gains : 0);
    launch.column_taps =
        upload(&held, parameters->column_taps, row->is_resampled ? columns * sizeof(struct taps) : 0);
    launch.weights = upload(&held, parameters->weights, (size_t)batch->views * sizeof *launch.weights);
    launch.counters = upload(&held, counters, sizeof *counters);
    launch.fft_tables =
        upload(&held, tables, (size_t)row->transform_length * FFT_TABLE_FLOATS * sizeof *tables);
    launch.line_integrals = upload(&held, NULL, launch.plan.line_integral_bytes);
    launch.workspaces = upload(&held, NULL, launch.plan.workspaces_bytes);
    launch.unpacked = upload(&held, NULL, result_bytes);
    assert_int_equal(launch_filter(&launch, batch->views, NULL), cudaSuccess);

    float *result = allocate_zeroed(result_bytes, 1);
    assert_int_equal(cudaMemcpy(result, launch.unpacked, result_bytes, cudaMemcpyDefault), cudaSuccess);
    assert_int_equal(cudaMemcpy(counters, launch.counters, sizeof *counters, cudaMemcpyDefault), cudaSuccess);
    while (held.count > 0)
        cudaFree(held.memory[--held.count]);
    free(tables);
    return result;
}

static void fill_padded_row(const struct batch *batch, int position, int filtered_row, float *values,
                            struct slab_counters *counters)
{
    const struct parameters *parameters = batch->parameters;
    const struct row_parameters *row = &parameters->row;
    const struct view_weights *view = &parameters->weights[position];
    const struct raw_band band = {batch->raw + image_bytes(parameters) * (size_t)position, parameters->gains,
                                  0};
    for (int i = 0; i < row->transform_length; i++) {
        enum pixel_status status;
        values[i] = padded_row_value(row, parameters->column_taps, view, &band, i, filtered_row, &status);
        counters->counts[status] += status != PIXEL_KEPT;
    }
    if (view->scale == 0 || !parameters_extends_rows(row))
        return;
    const struct weighted_row weighted = {view, filtered_row, values, 1, 0};
    const struct edge_fit fits[2] = {fit_edge(row, &weighted, 0), fit_edge(row, &weighted, 1)};
    for (int side = 0; side < 2; side++)
        for (int distance = 1; distance <= row->extension_columns[side]; distance++) {
            const int column = column_beyond(row, side, distance);
            values[padded_index_of_column(row, column)] =
                extension_at(row, view, extension_of(row, fits, side), column, filtered_row);
        }
}

static double convolved_at(const struct row_parameters *row, const float *values, struct row_box box,
                           int column)
{
    const int length = row->transform_length;
    double sum = 0;
    for (int offset = -box.reach; offset <= box.reach; offset++) {
        const int middle = column + offset + 2 * length;
        double value = row->is_adjoint ? values[middle % length] : 0;
        for (int tap = 0; tap < TAPS && !row->is_adjoint; tap++) {
            const int lag = tap_lag(tap, length);
            value += TAP_WEIGHTS[tap] * (values[(middle - lag) % length] + values[(middle + lag) % length]);
        }
        sum += (box.reach ? box_weight(&box, offset) : 1) * value;
    }
    return sum;
}

/* `limit` is a share of the largest value. */
static void check_batch(const struct batch *batch, const struct device_limits *limits, double limit,
                        const char *name)
{
    const struct row_parameters *row = &batch->parameters->row;
    struct slab_counters counters, wanted_counters = {0};
    float *result = filter_on_gpu(batch, limits, 0, &counters);
    float *values = allocate_zeroed((size_t)row->transform_length, sizeof *values);
    const float *next = result;
    double largest = 0, worst = 0;
    for (int position = 0; position < batch->views; position++)
        for (int filtered_row = 0; filtered_row < row->filtered_rows; filtered_row++) {
            fill_padded_row(batch, position, filtered_row, values, &wanted_counters);
            for (int kept = 0; kept < row->kept_columns.count; kept++, next++) {
                const double wanted =
                    convolved_at(row, values, batch->parameters->weights[position].column_box,
                                 row->kept_columns.first + kept);
                require(isfinite(*next), "%s: a value is %g", name, *next);
                largest = fmax(largest, fabs(wanted));
                worst = fmax(worst, fabs(*next - wanted));
            }
        }
    print_message("%s, length %d: worst error %.1e\n", name, row->transform_length, worst / largest);
    assert_near(worst / largest, 0, limit);
    assert_memory_equal(&counters, &wanted_counters, sizeof counters);

    /* As on a card with too little shared memory, and in blocks of another size. */
    struct device_limits least = *limits;
    least.shared_bytes = 0;
    float *again = filter_on_gpu(batch, &least, 64, &counters);
    require(memcmp(again, result, result_count(batch) * sizeof *result) == 0,
            "%s: the bits differ in the scratch", name);
    assert_memory_equal(&counters, &wanted_counters, sizeof counters);
    free(again);
    free(values);
    free(result);
}

static void matches_the_definition_in_every_variant(void **state)
{
    (void)state;
    struct engine engine = engine_open(backend_cuda());
    for (const struct variant *variant = VARIANTS; variant < VARIANTS + VARIANT_COUNT; variant++) {
        struct test_scan test_scan = test_scan_create(variant, variant->most_lanes);
        const struct parameters *parameters = &test_scan.job.parameters;
        const int views = parameters->layout.packed_count;
        const size_t bytes = image_bytes(parameters);
        char *raw = memset(allocate_zeroed((size_t)views, bytes), 0xFF, (size_t)views * bytes);
        for (int position = 0; position < views; position++)
            if (view_order_at(parameters, position) != NO_VIEW)
                memcpy(raw + bytes * position, test_scan.views + bytes * view_order_at(parameters, position),
                       bytes);
        /* An extension ends in a square root, which magnifies the rounding of its fit. */
        check_batch(&(struct batch){parameters, raw, views}, &engine.info.limits,
                    variant->traits & TRAIT_EXTENDED ? 1e-4 : 5e-6, variant->name);
        test_scan.job.parameters.row.is_adjoint = !(variant->traits & TRAIT_EXTENDED);
        test_scan.job.parameters.row.skips_ramp = parameters->row.is_adjoint;
        if (parameters->row.is_adjoint)
            check_batch(&(struct batch){parameters, raw, views}, &engine.info.limits, 5e-6,
                        "its near-transpose");
        free(raw);
        test_scan_free(&test_scan);
    }
    engine_close(&engine);
}

/* Rows of noise with a few defective pixels. They fill most of the transform, and all of it is kept. */
static void convolves_at_every_length(void **state)
{
    (void)state;
    struct engine engine = engine_open(backend_cuda());
    uint64_t seed = 1;
    struct view_weights weights[VIEW_MULTIPLE];
    for (int i = 0; i < VIEW_MULTIPLE; i++)
        weights[i] = (struct view_weights){.ray = {{1e-5F, 0, 0}, {0, 0, 1}}, .scale = (float)(1 + i)};
    for (int length = ramp_transform_length(1); length <= 1 << 17;
         length = ramp_transform_length(length + 1)) {
        const int columns = length - 5;
        uint16_t *samples = allocate_zeroed((size_t)columns, VIEW_MULTIPLE * sizeof *samples);
        struct pixel_gain *gains = allocate_zeroed((size_t)columns, sizeof *gains);
        for (int i = 0; i < columns * VIEW_MULTIPLE; i++)
            samples[i] = (uint16_t)random_whole(&seed, 5000, 60000);
        for (int i = 0; i < columns; i++)
            gains[i] = (struct pixel_gain){(float)random_between(&seed, 0, 500),
                                           i % 97 == 7 ? 0 : (float)random_between(&seed, 2e-5, 4e-5)};
        const struct parameters parameters = {.row = {.columns = columns,
                                                      .rows = 1,
                                                      .type = SAMPLE_UINT16,
                                                      .takes_logarithm = true,
                                                      .least_signal = 1,
                                                      .attenuation_limit = 20,
                                                      .repair.fills_bad_pixels = true,
                                                      .filtered_rows = 1,
                                                      .transform_length = length,
                                                      .kept_columns = {-2, length}},
                                              .gains = gains,
                                              .layout.packed_count = VIEW_MULTIPLE,
                                              .weights = weights};
        check_batch(&(struct batch){&parameters, (const char *)samples, VIEW_MULTIPLE}, &engine.info.limits,
                    2e-6, "noise");
        free(gains);
        free(samples);
    }
    engine_close(&engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(matches_the_definition_in_every_variant),
                                       cmocka_unit_test(convolves_at_every_length)};
    return gpu_is_present() ? cmocka_run_group_tests(tests, NULL, NULL) : EXIT_SKIPPED;
}
