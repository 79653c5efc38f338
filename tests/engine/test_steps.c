/* Corrections that are applied on the host, as steps. The product has none yet, so these tests bring their
 * own. */
#include "correct/correction.h"
#include "correct/corrections.h"
#include "tests/engine/trial.h"

#include <stdio.h>

enum { SIDE_PX = 128, VIEWS = 16, BLUR_ROWS = 3 };

static int blur_halo(const struct corrections_config *settings)
{
    (void)settings;
    return BLUR_ROWS;
}

/* Each value becomes the mean of those BLUR_ROWS above and below it. */
static bool blur(const struct step_band *band, struct error *error)
{
    (void)error;
    for (int row = band->output_rows.first; row < span_end(band->output_rows); row++) {
        const float *above = step_input_row(band, int_max(row - BLUR_ROWS, 0)),
                    *below = step_input_row(band, int_min(row + BLUR_ROWS, band->image_rows - 1));
        for (int column = 0; column < band->columns; column++)
            step_output_row(band, row)[column] = (above[column] + below[column]) / 2;
    }
    return true;
}

static int whole_image(const struct corrections_config *settings)
{
    (void)settings;
    return HALO_WHOLE_IMAGE;
}

static bool turn_upside_down(const struct step_band *band, struct error *error)
{
    (void)error;
    for (int row = band->output_rows.first; row < span_end(band->output_rows); row++)
        for (int column = 0; column < band->columns; column++)
            step_output_row(band, row)[column] = step_input_row(band, band->image_rows - 1 - row)[column];
    return true;
}

static bool double_values(const struct step_band *band, struct error *error)
{
    (void)error;
    for (int row = band->output_rows.first; row < span_end(band->output_rows); row++)
        for (int column = 0; column < band->columns; column++)
            step_output_row(band, row)[column] = 2 * step_input_row(band, row)[column];
    return true;
}

static bool refuse(const struct step_band *band, struct error *error)
{
    (void)band;
    return REFUSE(error, "the step has failed");
}

static const struct correction BLUR = {.halo_rows = blur_halo, .apply = blur},
                               UPSIDE_DOWN = {.halo_rows = whole_image, .apply = turn_upside_down},
                               DOUBLE = {.apply = double_values}, FAILURE = {.apply = refuse};

/* The second step may be NULL. */
static struct trial *prepare(const char *settings, const struct correction *first,
                             const struct correction *second)
{
    struct trial *trial = trial_prepare("compute.devices=cpu %s", settings);
    calibration_add_step(&trial->job.calibration, "first", first);
    if (second)
        calibration_add_step(&trial->job.calibration, "second", second);
    struct error error;
    assert_ok(job_derive(&trial->job, &error) && job_plan(&trial->job, &error), &error);
    return trial;
}

/* A fading source, a dead row and column, and zingers that differ from view to view. */
static void simulate_faulty_scan(void)
{
    static uint16_t image[SIDE_PX][SIDE_PX];
    trial_simulate("projections.count=%d volume.size=[32,32,29] volume.voxel_mm=0.75", VIEWS);
    struct trial *source = trial_prepare("compute.devices=cpu");
    FILE *file = fopen("faulty.raw", "wb");
    require(file, "cannot create faulty.raw");
    for (int view = 0; view < VIEWS; view++) {
        struct error error;
        assert_ok(scan_read_rows(&source->job.scan, view, (struct span){0, SIDE_PX}, image, &error), &error);
        for (int row = 0; row < SIDE_PX; row++)
            for (int column = 0; column < SIDE_PX; column++)
                image[row][column] =
                    row == 50 || column == 70 ? 0 : (uint16_t)((1 - 0.01 * view) * image[row][column]);
        for (int row = 3; row < SIDE_PX; row += 10)
            image[row][(7 * view + 13 * row) % SIDE_PX] = UINT16_MAX;
        assert_int_equal(fwrite(image, sizeof image, 1, file), 1);
    }
    assert_int_equal(fclose(file), 0);
    trial_free(source);
    trial_keep_settings("projections.files=faulty.raw projections.raw.size=[128,128]");
}

static void test_any_split_gives_the_same_bits(void **state)
{
    (void)state;
    simulate_faulty_scan();
    const struct correction *const seconds[] = {NULL, &BLUR, &UPSIDE_DOWN};
    for (int i = 0; i < COUNT_OF(seconds); i++) {
        struct trial *whole = trial_run(prepare("compute.slabs=1", &BLUR, seconds[i]));
        const char *const splits[] = {"compute.slabs=2 compute.threads=1",
                                      "compute.slabs=7 compute.threads=3"};
        for (int split = 0; split < COUNT_OF(splits); split++) {
            struct trial *trial = trial_run(prepare(splits[split], &BLUR, seconds[i]));
            assert_true(trial->job.plan.slab_count > 1);
            assert_same_bits(trial, whole, splits[split]);
            trial_free(trial);
        }
        trial_free(whole);
    }
}

/* The relative RMS difference from `factor` times another volume, with its slices in reverse if `is_flipped`.
 */
static double difference(const struct trial *trial, const struct trial *other, double factor, bool is_flipped)
{
    const struct grid *grid = &trial->job.parameters.grid;
    const size_t slice = grid_slice_voxels(grid), slices = (size_t)grid->size[2];
    double errors = 0, squares = 0;
    for (size_t i = 0; i < slice * slices; i++) {
        const double wanted =
            factor * other->voxels[is_flipped ? (slices - 1 - i / slice) * slice + i % slice : i];
        errors += pow(trial->voxels[i] - wanted, 2);
        squares += wanted * wanted;
    }
    return sqrt(errors / squares);
}

/* The reconstruction is linear, so doubled line integrals double the volume. */
static void test_a_step_sees_corrected_line_integrals(void **state)
{
    (void)state;
    simulate_faulty_scan();
    struct trial *plain = trial_run(trial_prepare("compute.devices=cpu")),
                 *doubled = trial_run(prepare("", &DOUBLE, NULL));
    assert_true(plain->job.calibration.flux && plain->job.calibration.findings.bad_pixels > 0);
    assert_true(difference(doubled, plain, 2, false) < 1e-3);
    assert_true(plain->report.counters.counts[PIXEL_ZINGER] > 0);
    assert_int_equal(doubled->report.counters.counts[PIXEL_ZINGER],
                     plain->report.counters.counts[PIXEL_ZINGER]);
    trial_free(plain);
    trial_free(doubled);
}

static void test_a_step_may_use_the_whole_image(void **state)
{
    (void)state;
    trial_simulate("projections.count=%d volume.size=[32,32,29] volume.voxel_mm=0.75", VIEWS);
    struct trial *plain = trial_run(trial_prepare("compute.devices=cpu")),
                 *flipped = trial_run(prepare("compute.slabs=3", &UPSIDE_DOWN, NULL));
    assert_true(difference(flipped, plain, 1, true) < 1e-3);
    assert_true(difference(flipped, plain, 1, false) > 0.01);
    trial_free(plain);
    trial_free(flipped);
}

static void test_a_failing_step_ends_the_run(void **state)
{
    (void)state;
    trial_simulate("projections.count=%d volume.size=[8,8,4]", VIEWS);
    struct trial *trial = prepare("", &FAILURE, &DOUBLE);
    struct error error;
    assert_false(trial_try_run(trial, &error));
    assert_string_equal(error.message, "the step has failed");
    trial_free(trial);
}
int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_any_split_gives_the_same_bits),
        scratch_test(test_a_step_sees_corrected_line_integrals),
        scratch_test(test_a_step_may_use_the_whole_image),
        scratch_test(test_a_failing_step_ends_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
