/* How much of the scan a run reads. */
#include "core/text.h"
#include "tests/engine/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

enum { VIEWS = 48, SIDE_PX = 128, ROW_BYTES = 2 * SIDE_PX };

#define COARSE "compute.devices=cpu volume.size=[24,24,97] volume.voxel_mm=[1,1,0.25] "

static double rows_read(const struct trial *trial)
{
    return (double)(trial->report.bytes_read - trial->prepared_bytes_read) / ROW_BYTES / VIEWS;
}

/* By the kernel's count. Where it keeps none, the test is skipped. */
static double bytes_read_by_process(void)
{
    char line[64] = "";
    FILE *file = fopen("/proc/self/io", "r");
    const bool is_known = file && fgets(line, sizeof line, file) && strncmp(line, "rchar:", 6) == 0;
    if (file)
        fclose(file);
    if (!is_known)
        skip();
    return strtod(line + 6, NULL);
}

/* Slices from `low_mm` to `high_mm` above the source, within 16 mm of the axis, span this many rows. */
static double rows_seen(double low_mm, double high_mm)
{
    return (high_mm * 400 / (200 - 16) - low_mm * 400 / (200 + 16)) / 0.5;
}

static void test_a_region_reads_only_its_rows(void **state)
{
    (void)state;
    trial_simulate(COARSE);
    struct trial *whole = trial_run(trial_prepare("compute.slabs=1 corrections.cone=false"));
    const struct span regions[] = {{48, 1}, {88, 1}, {60, 9}};
    for (int i = 0; i < COUNT_OF(regions); i++) {
        const double low_mm = (regions[i].first - 48) * 0.25,
                     high_mm = low_mm + (regions[i].count - 1) * 0.25;
        struct trial *trial =
            trial_prepare("volume.size=[24,24,%d] volume.center_mm=[0,0,%g] corrections.cone=false",
                          regions[i].count, (low_mm + high_mm) / 2);
        const double before_bytes = bytes_read_by_process();
        trial_run(trial);
        /* Interpolation and rounding add a few rows, and the repair of zingers six on each side. */
        assert_near(rows_read(trial), rows_seen(low_mm, high_mm) + 15, 3);
        assert_near((bytes_read_by_process() - before_bytes) / ROW_BYTES / VIEWS, rows_read(trial), 0.1);
        for (int voxel = 0; voxel < 24 * 24 * regions[i].count; voxel++)
            assert_near(trial->voxels[voxel], whole->voxels[24 * 24 * regions[i].first + voxel], 1e-4);
        trial_free(trial);
    }
    trial_free(whole);
}

static void test_slabs_share_their_rows_where_memory_allows(void **state)
{
    (void)state;
    trial_simulate(COARSE);
    struct trial *whole = trial_run(trial_prepare("compute.slabs=1"));
    const char *const splits[] = {"compute.slabs=7", "compute.slabs=97",
                                  "compute.slabs=2 compute.devices=[\"cpu\",\"cpu\"]"};
    for (int i = 0; i < COUNT_OF(splits); i++) {
        struct trial *trial = trial_run(trial_prepare("%s", splits[i]));
        assert_near(rows_read(trial), rows_read(whole), 0);
        trial_free(trial);
    }
    trial_free(whole);
}

/* Rewrites the views with each as one deflated strip, and with the given pixels black. */
static void write_compressed_views(const int *black_rows, int black_count)
{
    static uint16_t image[SIDE_PX][SIDE_PX];
    struct trial *source = trial_prepare("%s", "");
    TIFF *tiff = TIFFOpen("packed.tif", "w");
    assert_non_null(tiff);
    for (int view = 0; view < VIEWS; view++) {
        struct error error;
        assert_ok(scan_read_rows(&source->job.scan, view, (struct span){0, SIDE_PX}, image, &error), &error);
        for (int i = 0; i < black_count; i++)
            image[black_rows[i]][30 + 4 * i + view] = 0; /* apart, or they would pass for a wire */
        TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, SIDE_PX);
        TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, SIDE_PX);
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, SIDE_PX);
        TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 16);
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
        assert_true(TIFFWriteEncodedStrip(tiff, 0, image, sizeof image) > 0 && TIFFWriteDirectory(tiff));
    }
    TIFFClose(tiff);
    trial_free(source);
}

static void test_compressed_views_are_decoded_once(void **state)
{
    (void)state;
    trial_simulate(COARSE);
    write_compressed_views(NULL, 0);
    struct trial *plain = trial_run(trial_prepare("compute.slabs=1"));
    struct trial *trial =
        trial_prepare("projections.files=packed.tif compute.slabs=13 %s", workers_setting("\"cpu\"", 3).text);
    assert_same_bits(trial_run(trial), plain, "compressed views");
    const struct series *series = &trial->job.scan.files->projections;
    assert_near((double)series->bytes_read / (double)series->list.pages[0].stamp.bytes, 1.05, 0.05);
    trial_free(trial);
    trial_free(plain);
}

static void test_bad_pixels_count_once_however_many_slabs_read_them(void **state)
{
    (void)state;
    trial_simulate(COARSE);
    const int black_rows[] = {20, 41, 63, 64, 100}, slabs[] = {1, 7, 97};
    write_compressed_views(black_rows, COUNT_OF(black_rows));
    for (int i = 0; i < COUNT_OF(slabs); i++) {
        struct trial *trial =
            trial_run(trial_prepare("projections.files=packed.tif compute.slabs=%d", slabs[i]));
        assert_int_equal(trial->report.counters.counts[PIXEL_FILLED], VIEWS * COUNT_OF(black_rows));
        assert_non_null(strstr(trial->warnings, "240 defective pixels"));
        trial_free(trial);
    }
}

static void write_angles(double start_deg)
{
    char text[1024] = "";
    for (int view = 0; view < VIEWS; view++)
        text_append(text, sizeof text, "%g\n", start_deg + view * 360.0 / VIEWS);
    write_text("angles.txt", text);
}

/* A job is derived again after its alignment and its range are found. */
static void test_angles_that_change_while_a_job_is_prepared_are_refused(void **state)
{
    (void)state;
    trial_simulate(COARSE);
    write_angles(0);
    struct trial *trial = trial_prepare("geometry.angles_deg=angles.txt");
    struct error error;
    assert_ok(job_derive(&trial->job, &error), &error);
    write_angles(90);
    assert_error(job_derive(&trial->job, &error), &error, ERROR_REFUSED, "angles.txt changed during the run");
    trial_free(trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_a_region_reads_only_its_rows),
        scratch_test(test_slabs_share_their_rows_where_memory_allows),
        scratch_test(test_compressed_views_are_decoded_once),
        scratch_test(test_bad_pixels_count_once_however_many_slabs_read_them),
        scratch_test(test_angles_that_change_while_a_job_is_prepared_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
