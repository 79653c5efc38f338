/* Bad configs, images and output paths: one error, the same from `check` as from a run, and no file
 * changed. */
#include "core/size.h"
#include "core/text.h"
#include "tests/command/workspace.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOME_VIEW "raw/view_00017.tif"

static void assert_refused_in(struct launch_options launch_options, const char *arguments, int status,
                              const char *words)
{
    const uint64_t before = fingerprint(".");
    char errors[2][2048];
    for (int i = 0; i < 2; i++) {
        char line[1024] = "";
        text_append(line, sizeof line, "%s scan.json --overwrite %s", i ? "check" : "", arguments);
        const struct process *process = program_finish(program_start(launch_options, line));
        if (process->status == EXIT_SKIPPED)
            skip();
        assert_one_error(process, status, words);
        assert_string_equal(process->output, "");
        snprintf(errors[i], sizeof errors[i], "%s", strstr(process->log, "error: "));
    }
    assert_string_equal(errors[0], errors[1]);
    assert_int_equal(fingerprint("."), before);
}

static void assert_refused(const char *arguments, const char *words)
{
    assert_refused_in((struct launch_options){0}, arguments, STATUS_REFUSED, words);
}

static void make_old_result(void)
{
    simulate_ball();
    program_succeed("scan.json");
}

static void test_bad_configs(void **state)
{
    (void)state;
    make_old_result();
    const char *const cases[][2] = {
        {"--set geometry.pixle_mm=1", "pixel_mm"},
        {"--set geometry.pixel_mm=-1", "geometry.pixel_mm"},
        {"--set geometry.source_to_axis_mm=null", "geometry.source_to_axis_mm"},
        {"--set geometry.source_to_axis_mm=800", "source_to_detector_mm"},
        {"--set geometry.axis_offset_px=25", "geometry.axis_offset_px"},
        {"--set geometry.angles_deg.range=6.28", "radians"},
        {"--set geometry.angles_deg=[0,90,180]", "36"},
        {"--set projections.count=37", "36 images"},
        {"--set projections.files=elsewhere/*.tif", "elsewhere"},
        {"--set projections.flats=raw/white_*.tif", "projections.flats"},
        {"--set projections.crop=[20,0,20,0]", "projections.crop"},
        {"--set filter.window=gauss", "ram-lak"},
        {"--set volume.size=[900,900,1]", "the source is only 200 mm"},
        {"--set volume.size=[4294967296,4294967296,4294967296]", "volume.size"},
        {"--set volume.center_mm=[0,0,100]", "volume.center_mm"},
        {"--set volume.size=[1024,1024,1] --set volume.voxel_mm=0.01 --set compute.host_memory_mb=1",
         "at least"},
        {"--set compute.devices=[63]", "GPU 63"},
        {"--set output.path=volume.xyz", ".tif"},
        {"--set output.path=" SOME_VIEW, "the input"},
        {"--set output.path=raw/", "the input"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
    write_text("scan.json", "{\n\"projections\": {},,\n}");
    assert_refused("", "scan.json");
}

static void test_missing_image(void **state)
{
    (void)state;
    make_old_result();
    assert_int_equal(unlink(SOME_VIEW), 0);
    assert_refused("--set projections.count=null", "17");
    assert_int_equal(symlink("nowhere", SOME_VIEW), 0);
    assert_refused("", SOME_VIEW);
}

static void test_truncated_image_files(void **state)
{
    (void)state;
    make_old_result();
    const off_t lengths[] = {1500, 9, 0};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        assert_int_equal(truncate(SOME_VIEW, lengths[i]), 0);
        assert_refused("", SOME_VIEW);
    }
    write_text(SOME_VIEW, "<html>Not found</html>");
    assert_refused("", SOME_VIEW);
}

static void test_images_of_another_size(void **state)
{
    (void)state;
    make_old_result();
    program_succeed(
        "simulate scan.json --set simulation.detector=[40,33] --set projections.files=tall/view_*.tif "
        "--set projections.flats=tall/flat_*.tif --set projections.darks=0");
    assert_refused("--set projections.flats=tall/flat_*.tif", "40 x 33");
    assert_int_equal(rename("tall/view_00017.tif", SOME_VIEW), 0);
    assert_refused("", SOME_VIEW);
    assert_refused("", "40 x 33");
}

/* Otherwise root could write anywhere. */
static void respect_permissions(void)
{
    if (geteuid() == 0 &&
        (prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) != 0 || prctl(PR_CAPBSET_DROP, CAP_DAC_READ_SEARCH) != 0))
        _exit(EXIT_SKIPPED);
}

static void test_output_paths_that_cannot_be_written(void **state)
{
    (void)state;
    make_old_result();
    assert_refused("--set output.path=scan.json/volume.tif", "scan.json/volume.tif");
    assert_refused("--set output.path=volume.tif/", "is a file");
    assert_int_equal(mkdir("locked", 0555), 0);
    const struct launch_options launch_options = {.in_child = respect_permissions};
    assert_refused_in(launch_options, "--set output.path=locked/volume.tif", STATUS_REFUSED, "locked");
    assert_refused_in(launch_options, "--set output.path=locked/new/slices/", STATUS_REFUSED, "locked");
    assert_int_equal(chmod(SOME_VIEW, 0), 0);
    assert_refused_in(launch_options, "", STATUS_REFUSED, SOME_VIEW);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_bad_configs),
        scratch_test(test_missing_image),
        scratch_test(test_truncated_image_files),
        scratch_test(test_images_of_another_size),
        scratch_test(test_output_paths_that_cannot_be_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
