/* The command line: usage, and what each option does. */
#include "core/size.h"
#include "tests/command/workspace.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static void test_help_and_version_need_no_config(void **state)
{
    (void)state;
    const char *const ways[] = {"--help", "-h", "help", "check --help", "missing.json --help"};
    const char *const topics[] = {"check",     "align",       "simulate",   "devices",
                                  "--set",     "--overwrite", "--json",     "--quiet",
                                  "--verbose", "--bandwidth", "Exit status"};
    for (int i = 0; i < COUNT_OF(ways); i++) {
        const struct process *process = program_succeed("%s", ways[i]);
        assert_string_equal(process->log, "");
        for (int topic = 0; topic < COUNT_OF(topics); topic++)
            assert_contains(process->output, topics[topic]);
    }
    const struct process *process = program_succeed("--help config");
    assert_contains(process->output, "geometry.source_to_axis_mm");

    cJSON *result = program_json(program_succeed("--version --json"));
    process = program_succeed("--version");
    assert_contains(process->output, "fdkrecon ");
    assert_contains(process->output, json_text_at(result, "version"));
    cJSON_Delete(result);
}

static void test_usage_errors(void **state)
{
    (void)state;
    simulate_ball();
    const uint64_t before = fingerprint(".");
    const char *const cases[][2] = {
        {"", "no config given"},
        {"check", "no config given"},
        {"scan.json --overwite", "did you mean --overwrite?"},
        {"scan.json -json", "did you mean --json?"},
        {"scan.json --gpu", "unknown option --gpu; `fdkrecon --help` lists them"},
        {"chekc scan.json", "unknown command chekc"},
        {"scan.json other.json", "expected one config"},
        {"scan.json --set", "KEY=VALUE"},
        {"scan.json --set filter.window", "filter.window"},
        {"scan.json --bandwidth", "--bandwidth"},
        {"devices scan.json", "takes no config"},
        {"devices --set compute.threads=1", "--set"},
        {"missing.json", "missing.json"},
        {"raw", "raw"},
        {"-- --json", "--json"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const struct process *process = program_run("%s", cases[i][0]);
        assert_one_error(process, STATUS_REFUSED, cases[i][1]);
        assert_string_equal(process->output, "");
    }
    assert_int_equal(fingerprint("."), before);
}

static void check_job_members(const cJSON *result)
{
    assert_near(json_number_at(result, "geometry.source_to_axis_mm"), 200, 0);
    assert_near(json_number_at(result, "geometry.axis_offset_px"), 0, 0);
    assert_string_equal(json_text_at(result, "geometry.direction"), "as-given");
    assert_near(json_number_at(result, "volume.size.0"), 40, 0);
    assert_near(json_number_at(result, "volume.size.2"), 32, 0);
    assert_near(json_number_at(result, "volume.voxel_mm.2"), 0.5, 0);
    assert_near(json_number_at(result, "projections.count"), 36, 0);
    assert_near(json_number_at(result, "projections.columns"), 40, 0);
    assert_near(json_number_at(result, "projections.rows"), 32, 0);
    assert_near(json_number_at(result, "slabs"), 3, 0);
    assert_true(cJSON_IsArray(json_at(result, "warnings")));
    assert_int_equal(cJSON_GetArraySize(json_at(result, "warnings")), 0);
}

static void test_json_of_a_run(void **state)
{
    (void)state;
    simulate_ball();
    cJSON *result = program_json(program_succeed(
        "scan.json --json --verbose --set compute.slabs=3 --set compute.devices=[\"cpu\",\"cpu\"]"));
    check_job_members(result);
    const char *const stages[] = {"seconds.read", "seconds.filter", "seconds.backproject", "seconds.write"};
    for (int i = 0; i < COUNT_OF(stages); i++)
        assert_true(json_number_at(result, stages[i]) > 0 &&
                    json_number_at(result, stages[i]) < json_number_at(result, "seconds.total"));
    assert_true(json_number_at(result, "gups") > 0);
    assert_int_equal(cJSON_GetArraySize(json_at(result, "workers")), 2);
    assert_string_equal(json_text_at(result, "workers.1.device"), "cpu");
    assert_near(json_number_at(result, "workers.0.slices") + json_number_at(result, "workers.1.slices"), 32,
                0);
    cJSON_Delete(result);
}

static void test_check_prints_the_plan_and_writes_nothing(void **state)
{
    (void)state;
    simulate_ball();
    const uint64_t before = fingerprint(".");
    const struct process *process = program_succeed("check scan.json --set output.path=new/slices/");
    const char *const items[] = {"36 projections of 40 x 32",
                                 "40 x 40 x 32 voxels of 0.5 mm",
                                 "slab",
                                 "memory:",
                                 "disk:",
                                 "time:",
                                 "bottleneck"};
    for (int i = 0; i < COUNT_OF(items); i++)
        assert_contains(process->output, items[i]);

    cJSON *result = program_json(program_succeed("check scan.json --json --set compute.slabs=3"));
    assert_int_equal(fingerprint("."), before);
    check_job_members(result);
    assert_true(json_number_at(result, "expected_seconds.total") > 0);
    program_succeed("scan.json");
    struct stat status;
    assert_int_equal(stat("volume.tif", &status), 0);
    assert_in_range(json_number_at(result, "disk_needed_bytes"), status.st_size, 2 * status.st_size);
    cJSON_Delete(result);
}

static void test_json_carries_errors_and_warnings(void **state)
{
    (void)state;
    simulate_ball();
    const char *const refusals[][2] = {{"--overwite --json", "--overwite"},
                                       {"caf\xE9.json --json", "caf?.json"}};
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        const struct process *process = program_run("%s", refusals[i][0]);
        assert_one_error(process, STATUS_REFUSED, "");
        cJSON *result = program_json(process);
        assert_contains(json_text_at(result, "error"), refusals[i][1]);
        cJSON_Delete(result);
    }
    cJSON *result = program_json(program_succeed("scan.json --json --set geometry.angles_deg.range=170"));
    assert_contains(json_text_at(result, "warnings.0"), "too short");
    cJSON_Delete(result);
}

static void test_set_and_overwrite(void **state)
{
    (void)state;
    simulate_ball();
    program_succeed("scan.json");
    assert_near(middle_voxel("volume.tif", 16), 0.02, 2e-4);
    const uint64_t first = fingerprint("."), first_volume = fingerprint("volume.tif");
    assert_one_error(program_run("scan.json --set geometry.pixel_mm=2"), STATUS_REFUSED, "--overwrite");
    assert_int_equal(fingerprint("."), first);

    /* Twice the pitch spreads the same absorption over twice the length. */
    program_succeed("--set geometry.pixel_mm=5 scan.json --set=geometry.pixel_mm=2 --overwrite");
    assert_near(middle_voxel("volume.tif", 16), 0.01, 1e-4);
    program_succeed("scan.json --set output.overwrite=true");
    assert_int_equal(fingerprint("volume.tif"), first_volume);
}

static void test_quiet_and_verbose(void **state)
{
    (void)state;
    simulate_ball();
    const struct process *process = program_succeed("scan.json");
    assert_string_equal(process->output, "");
    const char *const items[] = {"read ", "filter ", "backproject ", "write ", "wrote volume.tif"};
    for (int i = 0; i < COUNT_OF(items); i++)
        assert_contains(process->log, items[i]);
    assert_lacks(process->log, "detail:");

    assert_string_equal(program_succeed("scan.json --overwrite --quiet")->log, "");
    process = program_succeed("scan.json --overwrite --quiet --set geometry.angles_deg.range=170");
    assert_contains(process->log, "warning: the arc");

    const char *const reasons[][3] = {
        {"compute.lanes=4", "4 lanes", "a quarter turn apart"},
        {"compute.lanes=2", "1 lane ", "compute.lanes"},
        {"volume.size=[30,32,4]", "1 lane ", "not square"},
        {"volume.center_mm=[1,0,0]", "1 lane ", "not centred"},
        {"geometry.angles_deg.range=355", "1 lane ", "partner"},
        {"geometry.angles_deg.range=355", "1 lane ", "compute.symmetry"},
        {"volume.size=[300,200,16] --set volume.voxel_mm=0.05 --set compute.symmetry=near", "4 lanes",
         "neighbouring slices"},
    };
    for (int i = 0; i < COUNT_OF(reasons); i++) {
        process = program_succeed("scan.json --overwrite --verbose --set %s", reasons[i][0]);
        assert_contains(process->log, reasons[i][1]);
        assert_contains(process->log, reasons[i][2]);
    }
}

static void test_lanes_and_gups_show_only_with_verbose(void **state)
{
    (void)state;
    simulate_ball();
    const char *const terms[] = {"lane", "GUPS"};
    for (int i = 0; i < COUNT_OF(terms); i++) {
        const struct process *process = program_succeed("scan.json --overwrite");
        assert_contains(process->log, "backproject");
        assert_lacks(process->log, terms[i]);
        assert_lacks(process->output, terms[i]);
        assert_contains(program_succeed("scan.json --overwrite --verbose")->log, terms[i]);
    }
}

static void test_control_characters_in_names_are_escaped(void **state)
{
    (void)state;
    assert_one_error(program_run("a\033[2J\nb.json"), STATUS_REFUSED, "a?[2J?b.json");
}

static void close_reader_of_stdout(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) == 0)
        dup2(ends[1], STDOUT_FILENO);
}

static void test_a_result_that_cannot_be_printed_is_a_failure(void **state)
{
    (void)state;
    const struct launch_options launch_options = {.in_child = close_reader_of_stdout};
    assert_one_error(program_finish(program_start(launch_options, "--version")), STATUS_FAILED, "stdout");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_help_and_version_need_no_config),
        scratch_test(test_usage_errors),
        scratch_test(test_json_of_a_run),
        scratch_test(test_check_prints_the_plan_and_writes_nothing),
        scratch_test(test_json_carries_errors_and_warnings),
        scratch_test(test_set_and_overwrite),
        scratch_test(test_quiet_and_verbose),
        scratch_test(test_lanes_and_gups_show_only_with_verbose),
        scratch_test(test_control_characters_in_names_are_escaped),
        scratch_test(test_a_result_that_cannot_be_printed_is_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
