/* Listing and choosing devices, on machines with and without a GPU. */
#include "kernels/backend.h"
#include "tests/command/workspace.h"

#include <stdio.h>

static int count_gpus(void)
{
    int count = 0;
    struct error error;
    return backend_cuda()->count_devices(&count, &error) ? count : 0;
}

static void test_every_device_is_listed(void **state)
{
    (void)state;
    const int gpus = count_gpus();
    const struct process *process = program_succeed("devices");
    assert_contains(process->output, "cpu");
    assert_int_equal(strstr(process->output, "gpu 0") != NULL, gpus > 0);

    cJSON *result = program_json(program_succeed("devices --json"));
    const cJSON *devices = json_at(result, "devices");
    assert_int_equal(cJSON_GetArraySize(devices), gpus + 1);
    for (int i = 0; i <= gpus; i++)
        assert_true(json_number_at(cJSON_GetArrayItem(devices, i), "free_bytes") > 0);
    assert_string_equal(json_text_at(cJSON_GetArrayItem(devices, gpus), "device"), "cpu");
    cJSON_Delete(result);
}

static void test_bandwidth_is_measured_every_way(void **state)
{
    (void)state;
    const struct process *process = program_succeed("devices --bandwidth --json");
    cJSON *result = program_json(process);
    if (count_gpus() == 0)
        assert_contains(process->log, "no transfer rate to measure");
    for (int way = 0; count_gpus() > 0 && way < 8; way++) {
        char path[128];
        snprintf(path, sizeof path, "devices.0.bytes_per_second.%s.%s.%s", way & 1 ? "alone" : "all_at_once",
                 way & 2 ? "pinned" : "pageable", way & 4 ? "to_device" : "from_device");
        assert_in_range(json_number_at(result, path), 1e7, 1e13);
    }
    cJSON_Delete(result);
}

static void test_auto_takes_every_gpu_or_says_why_not(void **state)
{
    (void)state;
    simulate_ball();
    const struct process *process = program_succeed("scan.json --json --set compute.devices=auto");
    assert_near(middle_voxel("volume.tif", 16), 0.02, 2e-4);
    cJSON *result = program_json(process);
    assert_int_equal(cJSON_GetArraySize(json_at(result, "workers")), int_max(count_gpus(), 1));
    if (count_gpus() > 0)
        assert_near(json_number_at(result, "workers.0.device"), 0, 0);
    else
        assert_contains(process->log, "note: using the CPU, since ");
    cJSON_Delete(result);
}

/* The number of GPUs is the first ordinal that has none. */
static void test_a_gpu_that_is_not_there_is_never_replaced(void **state)
{
    (void)state;
    simulate_ball();
    assert_one_error(program_run("scan.json --set compute.devices=[%d]", count_gpus()), STATUS_REFUSED,
                     "asks for GPU");
    assert_one_error(program_run("scan.json --set compute.devices=[\"cpu\",%d]", count_gpus()),
                     STATUS_REFUSED, "asks for GPU");
    assert_false(file_exists("volume.tif") || file_exists("volume.tif.partial"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_every_device_is_listed),
        scratch_test(test_bandwidth_is_measured_every_way),
        scratch_test(test_auto_takes_every_gpu_or_says_why_not),
        scratch_test(test_a_gpu_that_is_not_there_is_never_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
