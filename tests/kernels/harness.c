#include "tests/kernels/harness.h"

#include "core/text.h"
#include "kernels/cpu/instructions.h"
#include "tests/kernels/drive.h"
#include "tests/support/checksums.h"
#include "tests/support/support.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A texture unit rounds its weights to 1/256. That errs by about 1e-3 of the step between neighbouring
 * samples: a few 1e-4 of a smooth volume, but 3e-3 of one that the streaks of bad pixels dominate. */
static const double SMOOTH_LIMIT = 1e-3, STREAKED_LIMIT = 5e-3;

/* One wrong voxel hardly moves the RMS, so each has a limit too, as a share of the largest voxel. */
static const double VOXEL_LIMIT = 1e-2;

/* The CPU's kernels differ from plain C at most in fusing multiplications with additions. */
static const double CPU_STRICTNESS = 0.02;

struct trial {
    enum instruction_set instructions; /* if the candidate is the CPU */
    const struct variant *variant;
    const struct backend *backend;
    struct engine reference, candidate;
};

static size_t voxel_count(const struct grid *grid)
{
    return grid_slice_voxels(grid) * (size_t)grid->size[2];
}

static bool is_computed(const struct parameters *parameters, size_t index)
{
    const size_t columns = (size_t)parameters->grid.size[0], lines = (size_t)parameters->grid.size[1];
    return mask_holds(&parameters->mask, &parameters->grid, (int)(index % columns),
                      (int)(index / columns % lines), (int)(index / columns / lines));
}

static void expect_close(const struct test_scan *test_scan, double strictness, const char *how,
                         const float *expected, struct outcome outcome)
{
    const struct parameters *parameters = &test_scan->job.parameters;
    const int lanes = parameters->layout.lanes, *size = parameters->grid.size;
    double squares = 0, error_squares = 0, largest = 0, worst = 0;
    int worst_index = 0;
    for (size_t i = 0; i < voxel_count(&parameters->grid); i++) {
        const double voxel = outcome.voxels[i], difference = fabs(voxel - expected[i]);
        require(is_computed(parameters, i) ? isfinite(voxel) : voxel == 0, "%d lanes, %s: voxel %zu is %g",
                lanes, how, i, voxel);
        squares += (double)expected[i] * expected[i];
        error_squares += difference * difference;
        largest = fmax(largest, fabsf(expected[i]));
        worst_index = difference > worst ? (int)i : worst_index;
        worst = fmax(worst, difference);
    }
    const double relative_rms = sqrt(error_squares / squares);
    print_message("%d lanes, %-7s relative RMS %.1e; worst voxel %.1e, at (%d, %d, %d)\n", lanes, how,
                  relative_rms, worst / largest, worst_index % size[0], worst_index / size[0] % size[1],
                  worst_index / size[0] / size[1]);
    assert_near(relative_rms, 0,
                strictness * (test_scan->counters.counts[PIXEL_CLAMPED] ? STREAKED_LIMIT : SMOOTH_LIMIT));
    assert_near(worst / largest, 0, strictness * VOXEL_LIMIT);
    for (int status = PIXEL_FILLED; status < PIXEL_STATUSES; status++)
        assert_int_equal(outcome.counters.counts[status], test_scan->counters.counts[status]);
}

static struct split whole_split(const struct engine *engine)
{
    return (struct split){INT_MAX, INT_MAX, engine->info.limits};
}

/* Three slabs, so that a buffer is used again, each in several batches of several launches. A GPU's filter
 * gets no shared memory. */
static struct split cut_split(const struct engine *engine, const struct parameters *parameters)
{
    struct split split = {divide_up(parameters->grid.size[2], 3) + 2, 5 * VIEW_MULTIPLE, engine->info.limits};
    split.limits.fetches_per_launch = 3 * parameters->mask.slice_voxels * slab_slice_multiple(parameters);
    split.limits.shared_bytes = 0;
    return split;
}

/* The narrow texture folds each row three times, and the few layers then bound the batch. */
static struct split folded_split(const struct engine *engine, const struct parameters *parameters)
{
    struct split split = {parameters->grid.size[2] / 2 + 1, INT_MAX, engine->info.limits};
    split.limits.texture_columns = parameters->row.kept_columns.count / 3 + 3;
    split.limits.texture_layers = 27;
    split.limits.grid_blocks = 1;
    return split;
}

/* Other processors and GPUs round differently, so checksums exist only for x86-64 and compute capability 9.0.
 */
static void check_bits(const struct trial *trial, const struct parameters *parameters, const char *how,
                       const float *voxels)
{
#ifdef __x86_64__
    const bool is_cpu = trial->backend == backend_cpu();
    if (!is_cpu && !strstr(trial->candidate.info.details, "capability 9.0"))
        return;
    char name[200] = "";
    text_append(name, sizeof name, "%s, %s, %d lanes, %s",
                is_cpu ? instructions_keyword(trial->instructions) : "sm_90", trial->variant->name,
                parameters->layout.lanes, how);
    expect_checksum(is_cpu ? "kernels-cpu" : "kernels-gpu", name, voxels,
                    voxel_count(&parameters->grid) * sizeof *voxels);
#else
    (void)trial, (void)parameters, (void)how, (void)voxels;
#endif
}

static void check_lanes(const struct trial *trial, int lanes)
{
    struct test_scan test_scan = test_scan_create(trial->variant, lanes);
    const struct parameters *parameters = &test_scan.job.parameters;
    const struct split reference_split = whole_split(&trial->reference);
    const struct outcome expected = engine_run(&trial->reference, &test_scan, &reference_split);

    enum { WHOLE, CUT, FOLDED, SPLIT_COUNT };
    static const char *const names[] = {"whole:", "cut:", "folded:"};
    const struct split splits[] = {whole_split(&trial->candidate), cut_split(&trial->candidate, parameters),
                                   folded_split(&trial->candidate, parameters)};
    const bool is_cpu = trial->backend == backend_cpu();
    const int count = is_cpu ? FOLDED : SPLIT_COUNT;
    struct outcome outcomes[SPLIT_COUNT];
    for (int i = 0; i < count; i++) {
        outcomes[i] = engine_run(&trial->candidate, &test_scan, &splits[i]);
        expect_close(&test_scan, is_cpu ? CPU_STRICTNESS : 1, names[i], expected.voxels, outcomes[i]);
    }
    /* Folding depends on the kind of device alone, so it need not keep the bits. */
    const size_t volume_bytes = voxel_count(&parameters->grid) * sizeof(float);
    require(memcmp(outcomes[WHOLE].voxels, outcomes[CUT].voxels, volume_bytes) == 0,
            "%d lanes: cutting the work up changed the bits", lanes);
    check_bits(trial, parameters, "whole", outcomes[WHOLE].voxels);
    if (!is_cpu)
        check_bits(trial, parameters, "folded", outcomes[FOLDED].voxels);

    for (int i = 0; i < count; i++)
        free(outcomes[i].voxels);
    free(expected.voxels);
    test_scan_free(&test_scan);
}

/* Against the candidate's own floats. Integer ranges cut off both ends, and one leaves out the mask's 0. */
static void check_encodings(const struct trial *trial)
{
    static const struct encoding encodings[] = {{VOXEL_UINT16, 0, {0.01, 0.06}},
                                                {VOXEL_UINT8, 0.04, {-1100, 300}},
                                                {VOXEL_FLOAT32, 0.04, {0, 0}},
                                                {VOXEL_INT16, 0, {0.01, 0.06}}};
    struct test_scan test_scan = test_scan_create(trial->variant, trial->variant->most_lanes);
    struct parameters *parameters = &test_scan.job.parameters;
    const struct split split = cut_split(&trial->candidate, parameters);
    const struct outcome plain = engine_run(&trial->candidate, &test_scan, &split);
    for (const struct encoding *encoding = encodings; encoding < encodings + COUNT_OF(encodings);
         encoding++) {
        parameters->encoding = *encoding;
        const struct outcome stored = engine_run(&trial->candidate, &test_scan, &split);
        const double greatest = encoding->type == VOXEL_UINT8 ? 255 : 65535;
        float least = INFINITY, most = -INFINITY;
        uint64_t clipped[2] = {0, 0};
        for (size_t i = 0; i < voxel_count(&parameters->grid); i++) {
            double wanted =
                encoding->water_per_mm > 0 ? 1000 * (plain.voxels[i] - 0.04) / 0.04 : plain.voxels[i];
            if (encoding->type != VOXEL_FLOAT32) {
                wanted = greatest * (wanted - encoding->range[0]) / (encoding->range[1] - encoding->range[0]);
                clipped[0] += is_computed(parameters, i) && plain.voxels[i] != 0 && wanted < -0.5;
                clipped[1] += wanted >= greatest + 0.5;
                wanted = fmin(fmax(wanted, 0), greatest) - (encoding->type == VOXEL_INT16 ? 32768 : 0);
            }
            if (plain.voxels[i] != 0) {
                least = fminf(least, plain.voxels[i]);
                most = fmaxf(most, plain.voxels[i]);
            }
            assert_near(stored.voxels[i], wanted,
                        encoding->type == VOXEL_FLOAT32 ? 1e-3 + 1e-7 * fabs(wanted) : 0.50001);
        }
        assert_memory_equal(stored.counters.clipped, clipped, sizeof clipped);
        assert_true(extremes_value(&stored.counters.extremes, 0) == least &&
                    extremes_value(&stored.counters.extremes, 1) == most);
        free(stored.voxels);
    }
    free(plain.voxels);
    test_scan_free(&test_scan);
}

static struct buffer *new_buffer(const struct engine *engine, enum buffer_kind kind)
{
    struct buffer *buffer = NULL;
    struct error error;
    assert_ok(engine->backend->allocate(engine->device, kind, &buffer, &error), &error);
    return buffer;
}

/* Uses the operations in an order that FDK does not. Two batches are filtered before any is backprojected.
 * The first goes into one slab, whose sums then travel through the host into another, where the second is
 * added. That must give the bits of the usual sequence. */
static void operations_depend_only_on_their_buffers(void **state)
{
    struct engine engine = engine_open(*state);
    const struct backend *backend = engine.backend;
    struct device *device = engine.device;
    struct test_scan test_scan = test_scan_create(&VARIANTS[0], 1);
    const struct parameters *parameters = &test_scan.job.parameters;
    const struct split split = whole_split(&engine);
    const struct outcome wanted = engine_run(&engine, &test_scan, &split);

    const int slices = parameters->grid.size[2];
    const struct slab slab = slab_create(parameters, &test_scan.job.footprint, (struct span){0, slices});
    const struct span batches[2] = {{0, 2 * VIEW_MULTIPLE},
                                    span_between(2 * VIEW_MULTIPLE, slab.views.count)};
    const struct device_setup setup = {
        parameters,
        {slices, slab.raw_rows.count, slab.filtered_rows.count, slab.views.count, pool_threads(engine.pool)},
        {[BUFFER_RAW] = 1,
         [BUFFER_FILTERED] = 2,
         [BUFFER_SUMS] = 2,
         [BUFFER_ENCODED] = 1,
         [BUFFER_REPORT] = 1},
        engine.info.limits,
        .pool = engine.pool};
    struct error error;
    assert_ok(backend->configure(device, &setup, &error), &error);
    struct buffer *raw = new_buffer(&engine, BUFFER_RAW), *report = new_buffer(&engine, BUFFER_REPORT);
    struct buffer *filtered[2], *sums[2], *encoded = new_buffer(&engine, BUFFER_ENCODED);
    assert_ok(backend->reset_report(device, report, &error), &error);
    const uint64_t row_bytes = parameters_raw_row_bytes(parameters),
                   view_bytes = slab_view_bytes(parameters, &slab);
    for (int i = 0; i < 2; i++) {
        filtered[i] = new_buffer(&engine, BUFFER_FILTERED);
        sums[i] = new_buffer(&engine, BUFFER_SUMS);
        for (int position = 0; position < batches[i].count; position++) {
            const int view = int_max(view_order_at(parameters, batches[i].first + position), 0);
            const struct copy_piece piece = copy_piece_of(
                view_bytes * position,
                test_scan.views + row_bytes * (view * parameters->row.rows + slab.raw_rows.first),
                view_bytes);
            assert_ok(backend->copy_in(device, raw, &piece, 1, &error), &error);
        }
        assert_ok(backend->filter(device, &slab, batches[i], raw, filtered[i], report, &error), &error);
    }
    struct buffer *surplus = NULL;
    assert_error(backend->allocate(device, BUFFER_SUMS, &surplus, &error), &error, ERROR_FAILED,
                 "more buffers");

    const uint64_t volume_bytes = buffer_bytes(&setup, BUFFER_SUMS);
    char *voxels = allocate_zeroed(volume_bytes, 1);
    const struct copy_piece volume = copy_piece_of(0, voxels, volume_bytes);
    assert_ok(backend->clear(device, sums[0], slices, &error) &&
                  backend->backproject(device, &slab, batches[0], filtered[0], sums[0], report, &error) &&
                  backend->copy_out(device, sums[0], &volume, 1, &error) &&
                  backend->copy_in(device, sums[1], &volume, 1, &error),
              &error);
    backend->free(device, sums[0]);
    sums[0] = new_buffer(&engine, BUFFER_SUMS);
    assert_ok(backend->backproject(device, &slab, batches[1], filtered[1], sums[1], report, &error) &&
                  backend->clear(device, sums[0], slices, &error) &&
                  backend->mask(device, &slab, sums[1], &error) &&
                  backend->encode(device, sums[1], slices, encoded, report, &error) &&
                  backend->copy_out(device, encoded, &volume, 1, &error),
              &error);
    require(memcmp(voxels, wanted.voxels, volume_bytes) == 0, "the bits differ from the usual sequence's");

    backend->release(device);
    free(voxels);
    free(wanted.voxels);
    test_scan_free(&test_scan);
    engine_close(&engine);
}

static void matches_the_reference(void **state)
{
    struct trial *trial = *state;
    setenv(INSTRUCTIONS_VARIABLE, instructions_keyword(INSTRUCTIONS_PLAIN), true);
    trial->reference = engine_open(backend_cpu());
    assert_string_equal(trial->reference.info.details, "plain C");
    setenv(INSTRUCTIONS_VARIABLE, instructions_keyword(trial->instructions), true);
    trial->candidate = engine_open(trial->backend);
    for (int lanes = 1; lanes <= trial->variant->most_lanes; lanes *= 4)
        check_lanes(trial, lanes);
    if (trial->instructions == INSTRUCTIONS_PLAIN)
        check_encodings(trial);
    engine_close(&trial->candidate);
    engine_close(&trial->reference);
}

static int check_variants(const struct backend *candidate, enum instruction_set instructions)
{
    struct trial trials[VARIANT_COUNT];
    struct CMUnitTest tests[VARIANT_COUNT];
    for (int i = 0; i < VARIANT_COUNT; i++) {
        trials[i] = (struct trial){instructions, &VARIANTS[i], .backend = candidate};
        tests[i] = (struct CMUnitTest){VARIANTS[i].name, matches_the_reference, .initial_state = &trials[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int harness_check(const struct backend *candidate)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(operations_depend_only_on_their_buffers, (void *)candidate)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    failures += check_variants(candidate, INSTRUCTIONS_PLAIN);
    for (enum instruction_set set = INSTRUCTIONS_AVX2; candidate == backend_cpu() && set < INSTRUCTION_SETS;
         set++) {
        const bool is_available = instructions_are_available(set);
        print_message("%s%s\n", instructions_title(set), is_available ? ":" : " cannot run here");
        failures += is_available ? check_variants(candidate, set) : 0;
    }
    return failures;
}
