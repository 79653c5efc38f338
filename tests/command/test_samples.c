/* `simulate`, and the small configs that ship in data-samples. */
#include "core/size.h"
#include "tests/command/workspace.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Paths in a config start from its folder, so the copy's is not the working one. */
static void copy_sample(const char *name)
{
    char text[4096];
    snprintf(text, sizeof text, "data-samples/%s.json", name);
    FILE *file = fopen(path_under("FDK_SOURCE_DIR", text).text, "rb");
    require(file, "%s is not under FDK_SOURCE_DIR", text);
    const size_t length = fread(text, 1, sizeof text, file);
    fclose(file);
    write_bytes("samples/sample.json", text, length);
}

static void test_samples_reconstruct_their_phantom(void **state)
{
    (void)state;
    assert_int_equal(mkdir("samples", 0777), 0);
    const char *const samples[][2] = {{"shepp-logan", "full turn"},
                                      {"short-scan", "short scan of 210"},
                                      {"offset-detector", "offset detector"}};
    for (int i = 0; i < COUNT_OF(samples); i++) {
        copy_sample(samples[i][0]);
        const char *brain =
            strstr(program_succeed("simulate samples/sample.json --verbose")->log, "the brain ");
        require(brain, "simulate does not tell the phantom's values");
        const double brain_per_mm = strtod(brain + strlen("the brain "), NULL);

        const struct process *check = program_succeed("check samples/sample.json");
        assert_lacks(check->log, "warning");

        /* Three slices keep it quick, and the window keeps one voxel's noise low. */
        cJSON *result =
            program_json(program_succeed("samples/sample.json --json --set volume.size=[161,161,3] --set "
                                         "filter.window=hann --set filter.cutoff=0.4"));
        assert_contains(json_text_at(result, "scan"), samples[i][1]);
        assert_int_equal(cJSON_GetArraySize(json_at(result, "warnings")), 0);
        assert_contains(json_text_at(result, "output"), "samples/");
        assert_near(middle_voxel(json_text_at(result, "output"), 1), brain_per_mm, 0.03 * brain_per_mm);
        cJSON_Delete(result);
    }
}

static void test_a_scan_is_replaced_only_on_request(void **state)
{
    (void)state;
    simulate_ball();
    const uint64_t before = fingerprint(".");
    assert_one_error(program_run("simulate scan.json"), STATUS_REFUSED, "--overwrite");
    assert_one_error(program_run("simulate scan.json --set output.overwrite=true"), STATUS_REFUSED,
                     "--overwrite");
    assert_one_error(program_run("simulate scan.json --overwrite --set projections.count=35"), STATUS_REFUSED,
                     "view_00035.tif");
    assert_int_equal(fingerprint("."), before);

    cJSON *result = program_json(
        program_succeed("simulate scan.json --overwrite --json --set simulation.detector=[50,20]"));
    assert_near(json_number_at(result, "projections.columns"), 50, 0);
    assert_int_not_equal(fingerprint("."), before);
    cJSON_Delete(result);
}

static uint64_t noisy_scan(int seed, int threads)
{
    program_succeed("simulate scan.json --overwrite --set simulation.photons=1000 --set simulation.seed=%d "
                    "--set compute.threads=%d",
                    seed, threads);
    return fingerprint("raw");
}

static void test_noise_depends_on_the_seed_alone(void **state)
{
    (void)state;
    simulate_ball();
    const uint64_t first = noisy_scan(1, 1);
    assert_int_equal(noisy_scan(1, 5), first);
    assert_int_not_equal(noisy_scan(2, 1), first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_samples_reconstruct_their_phantom),
        scratch_test(test_a_scan_is_replaced_only_on_request),
        scratch_test(test_noise_depends_on_the_seed_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
