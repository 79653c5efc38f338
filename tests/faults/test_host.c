/* Each allocation, thread and file operation of the real program fails in turn. An argument picks tests by
 * name, with * for anything. */
#include "core/size.h"
#include "core/text.h"
#include "tests/faults/sweep.h"
#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define COMPUTE "\"compute\": {\"devices\": \"cpu\", \"threads\": 2, \"slabs\": 2}"

static void simulate(int views, int columns, int rows)
{
    char text[1024] = "";
    text_append(text, sizeof text,
                "{\"projections\": {\"files\": \"raw/view_*.tif\", \"flats\": \"flats.tif\","
                "                   \"darks\": \"darks.tif\", \"count\": %d},"
                " \"geometry\": {\"source_to_axis_mm\": 200, \"source_to_detector_mm\": 400, \"pixel_mm\": 1,"
                "                \"axis_tilt_deg\": 0, \"direction\": \"as-given\","
                "                \"angles_deg\": {\"range\": 360}, \"axis_offset_px\": 0},"
                " \"volume\": {\"size\": [8, 8, 4], \"voxel_mm\": 0.75},"
                " \"output\": {\"path\": \"volume.tif\"}, " COMPUTE ","
                " \"simulation\": {\"detector\": [%d, %d], \"photons\": 20000}}",
                views, columns, rows);
    write_text("scan.json", text);
    run_without_faults("simulate scan.json");
}

static void simulate_tiny(void)
{
    simulate(4, 16, 8);
}

PRINTF_LIKE(1) static struct path words(const char *format, ...)
{
    struct path result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

static void a_plain_run(void **state)
{
    (void)state;
    simulate_tiny();
    sweep("scan.json --json", EVERY_CALL);
}

/* Over an earlier result with other voxels, and then from where a full disk ended a run. */
static void sweep_format(const char *settings, const char *path)
{
    simulate_tiny();
    const struct path job = words("scan.json --set output.path=%s%s", path, settings);
    sweep(job.text, NEW_STACKS);
    run_without_faults(words("%s --set filter.window=hann", job.text).text);
    sweep(words("%s --overwrite", job.text).text, NEW_STACKS);
    leave_unfinished(words("%s --overwrite", job.text).text);
    sweep(words("%s --overwrite --resume", job.text).text, NEW_STACKS);
}

#define FORMAT_TEST(name, path, settings)                                                                    \
    static void name(void **state)                                                                           \
    {                                                                                                        \
        (void)state;                                                                                         \
        sweep_format(settings, path);                                                                        \
    }
#define COMPRESSED " --set output.compress=true"

FORMAT_TEST(format_tiff, "volume.tif", "")
FORMAT_TEST(format_tiff_compressed, "volume.tif", COMPRESSED)
FORMAT_TEST(format_slices, "volume/", "")
FORMAT_TEST(format_nrrd, "volume.nrrd", COMPRESSED)
FORMAT_TEST(format_metaimage, "volume.mha", "")
FORMAT_TEST(format_nifti, "volume.nii", "")
FORMAT_TEST(format_nifti_compressed, "volume.nii.gz", "")
FORMAT_TEST(format_vgi, "volume.vgi", "")
FORMAT_TEST(format_zarr, "volume.ome.zarr", COMPRESSED)
FORMAT_TEST(format_integers, "volume.tif", " --set output.type=uint16")

static void an_existing_result(void **state)
{
    (void)state;
    simulate_tiny();
    run_without_faults("scan.json");
    sweep("scan.json --resume", NEW_STACKS);
    sweep("scan.json --overwrite --set filter.window=hann --set output.report=false", NEW_STACKS);
}

static void corrections_and_alignment(void **state)
{
    (void)state;
    simulate(24, 32, 16);
    sweep("scan.json --set "
          "corrections={\"rings\":true,\"flux\":true,\"zingers\":true,\"beam_hardening\":[1,0.1]}"
          " --set projections.flats=auto --set geometry.axis_offset_px=auto --set geometry.axis_tilt_deg=auto"
          " --set geometry.direction=auto",
          NEW_STACKS);
}

static void two_workers_and_listed_angles(void **state)
{
    (void)state;
    simulate_tiny();
    write_text("angles.txt", "0\n91\n180\n268\n");
    sweep("scan.json --set compute.devices=[\"cpu\",\"cpu\"] --set geometry.angles_deg=angles.txt",
          NEW_STACKS);
}

/* It does not fit in its limit, so it is kept in a scratch file. */
static void a_rotated_scan(void **state)
{
    (void)state;
    if (skips_slow_tests())
        skip();
    simulate(48, 128, 128);
    sweep("scan.json --set accept=all --set projections.rotate_deg=90 --set compute.host_memory_mb=2 --set "
          "volume.size=[8,8,80]",
          NEW_STACKS);
}

static void a_scanner_file(void **state)
{
    (void)state;
    simulate_tiny();
    for (int i = 0; i < 4; i++)
        assert_int_equal(rename(words("raw/view_%05d.tif", i).text, words("raw/part_%04d.tif", i + 1).text),
                         0);
    write_text("raw/part.xtekct",
               "[XTekCT]\nName=part\nSrcToObject=200\nSrcToDetector=400\nDetectorPixelsX=16\n"
               "DetectorPixelsY=8\nDetectorPixelSizeX=1\nDetectorPixelSizeY=1\nProjections=4\n"
               "InitialAngle=0\nAngularStep=90\nWhiteLevel=60000\n");
    write_text("raw/part.ang", "Projection: Angle\n1: 0\n2: 91\n3: 180\n4: 268\n");
    write_text("part.json",
               "{\"scanner\": \"raw/part.xtekct\", \"output\": {\"path\": \"volume.tif\"}, " COMPUTE "}");
    sweep("part.json", NEW_STACKS);
    sweep("init raw/part.xtekct", NEW_STACKS);
    sweep("info raw/part.xtekct --json", NEW_STACKS);
}

static void a_batch(void **state)
{
    (void)state;
    simulate_tiny();
    run_without_faults("scan.json --set output.path=first.tif");
    run_without_faults("scan.json --set output.path=second.tif --set filter.window=hann");
    assert_true(rename("first.tif.config.json", "one.json") == 0 && remove("first.tif") == 0 &&
                remove("first.tif.report.html") == 0);
    assert_true(rename("second.tif.config.json", "two.json") == 0 && remove("second.tif") == 0 &&
                remove("second.tif.report.html") == 0);
    write_text("list.txt", "one.json\ntwo.json\n");
    sweep("batch list.txt --json", NEW_STACKS);
}

static void a_watched_scan(void **state)
{
    (void)state;
    simulate_tiny();
    sweep("scan.json --watch --set watch.settle_s=0.001 --set watch.timeout_s=2", NEW_STACKS);
}

static void commands_that_read(void **state)
{
    (void)state;
    simulate_tiny();
    sweep("init raw", NEW_STACKS);
    sweep("info flats.tif --json", NEW_STACKS);
    static const char *const volumes[] = {"a.tif", "b.nii.gz", "c.ome.zarr", "d.nrrd", "e.vgi", "f.mha"};
    for (int i = 0; i < COUNT_OF(volumes); i++)
        run_without_faults(
            words("scan.json --set output.report=false --set output.path=%s", volumes[i]).text);
    for (int i = 0; i < COUNT_OF(volumes); i += 2)
        sweep(words("compare %s %s --json", volumes[i], volumes[i + 1]).text, NEW_STACKS);
    sweep("info c.ome.zarr --json", NEW_STACKS);
    sweep("--help config", NEW_STACKS);
    sweep("devices --json", NEW_STACKS);
}

static void commands_on_a_config(void **state)
{
    (void)state;
    simulate(24, 32, 16);
    sweep("check scan.json --json", NEW_STACKS);
    sweep("align scan.json --sweep=-1:1:1 --json", NEW_STACKS);
}

static void a_validation(void **state)
{
    (void)state;
    simulate(24, 32, 16);
    empty_folder("raw");
    sweep("validate scan.json --json --set "
          "projections={\"files\":\"raw/view_*.tif\",\"count\":24,\"flats\":60000}",
          NEW_STACKS);
    run_without_faults("simulate scan.json --overwrite");
    sweep("validate scan.json --json", NEW_STACKS);
}

static void a_simulation(void **state)
{
    (void)state;
    simulate_tiny();
    sweep("simulate scan.json --set "
          "projections={\"files\":\"views.tif\",\"count\":4,\"values\":\"attenuation\"}"
          " --set simulation.truth=truth.nrrd",
          NEW_STACKS);
}

static void a_simulated_volume_file(void **state)
{
    (void)state;
    simulate_tiny();
    run_without_faults("scan.json --set output.path=sample.nii.gz");
    sweep("simulate scan.json --set projections={\"files\":\"views.tif\",\"count\":4} --set compute.slabs=2"
          " --set simulation.volume=sample.nii.gz --set simulation.truth=truth.nrrd",
          NEW_STACKS);
}

int main(int count, char **arguments)
{
    if (!CAN_MEASURE) {
        fputs("skipped: a sanitizer has taken the allocator's place\n", stderr);
        return EXIT_SKIPPED;
    }
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    const struct CMUnitTest tests[] = {
        scratch_test(a_plain_run),
        scratch_test(format_tiff),
        scratch_test(format_tiff_compressed),
        scratch_test(format_slices),
        scratch_test(format_nrrd),
        scratch_test(format_metaimage),
        scratch_test(format_nifti),
        scratch_test(format_nifti_compressed),
        scratch_test(format_vgi),
        scratch_test(format_zarr),
        scratch_test(format_integers),
        scratch_test(an_existing_result),
        scratch_test(corrections_and_alignment),
        scratch_test(two_workers_and_listed_angles),
        scratch_test(a_rotated_scan),
        scratch_test(a_scanner_file),
        scratch_test(a_batch),
        scratch_test(a_watched_scan),
        scratch_test(commands_that_read),
        scratch_test(commands_on_a_config),
        scratch_test(a_simulation),
        scratch_test(a_simulated_volume_file),
        scratch_test(a_validation),
    };
    const int failed_tests = cmocka_run_group_tests(tests, NULL, NULL);
    printf("%d runs went wrong\n", sweep_violations());
    return failed_tests || sweep_violations();
}
