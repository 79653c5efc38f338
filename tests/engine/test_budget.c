/* Memory limits that are too small, volumes that are too large, and the resources that a job must release. */
#include "job/prepare.h"
#include "tests/engine/trial.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A slice takes 4 MiB, so that no cap is met by rounding up. */
#define WIDE_SLICES "compute.devices=cpu projections.count=8 volume.size=[1024,1024,3] volume.voxel_mm=0.02"

static int least_named(const char *settings, const char *key)
{
    struct error error;
    assert_error(trial_is_accepted(settings, &error), &error, ERROR_REFUSED, key);
    const char *key_on = strstr(error.message, key), *least = key_on ? strstr(key_on, "at least ") : NULL;
    require(least, "no cure in: %s", error.message);
    return (int)strtol(least + strlen("at least "), NULL, 10);
}

static struct path cap_setting(const char *key, int cap_mb)
{
    struct path setting = {""};
    text_append(setting.text, sizeof setting.text, "%s=%d", key, cap_mb);
    return setting;
}

static void test_a_refusal_names_the_least_cap_that_works(void **state)
{
    (void)state;
    trial_simulate(WIDE_SLICES);
    struct trial *wanted = trial_run(trial_prepare("compute.slabs=1"));
    const char *const keys[] = {"compute.device_memory_mb", "compute.host_memory_mb"};
    int least_mb[2];
    for (int i = 0; i < 2; i++) {
        least_mb[i] = least_named(cap_setting(keys[i], 1).text, keys[i]);
        assert_in_range(least_mb[i], 4, 16);
        assert_int_equal(least_named(cap_setting(keys[i], least_mb[i] - 1).text, keys[i]), least_mb[i]);
        /* One refusal names both, so that the second try succeeds. */
        assert_int_equal(least_named("compute.device_memory_mb=1 compute.host_memory_mb=1", keys[i]),
                         least_mb[i]);
    }
    struct trial *trial = trial_prepare("%s=%d %s=%d", keys[0], least_mb[0], keys[1], least_mb[1]);
    assert_same_bits(trial_run(trial), wanted, "the least caps");
    trial_free(trial);
    trial_free(wanted);
}

/* For so small a volume, the flat-field gains of whole images take more memory than the rows that it
 * reads. */
static void test_the_least_host_cap_covers_calibration(void **state)
{
    (void)state;
    trial_simulate(
        "compute.devices=cpu projections.count=4 simulation.detector=[1024,512] geometry.pixel_mm=0.06 "
        "simulation.photons=null volume.size=[8,8,1]");
    const int least_mb = least_named("compute.host_memory_mb=1", "compute.host_memory_mb");
    assert_true(least_mb * MIB > sizeof(struct pixel_gain) * 1024 * 512);
    struct trial *wanted = trial_run(trial_prepare("compute.threads=3"));
    struct trial *trial = trial_run(trial_prepare("compute.host_memory_mb=%d", least_mb));
    assert_same_bits(trial, wanted, "calibrating one image at a time");
    trial_free(trial);
    trial_free(wanted);
}

/* The projections are truncated after their headers have been read, so reading any pixel would give a
 * different error. */
static void test_too_small_a_host_cap_is_refused_before_any_pixel_is_read(void **state)
{
    (void)state;
    static const char *const cases[] = {
        ("volume.size=[1024,1024,3] volume.voxel_mm=0.02 compute.host_memory_mb=5 "
         "simulation.detector=[64,64] "
         "geometry.axis_offset_px=0 geometry.axis_tilt_deg=0 geometry.direction=as-given"),
        ("volume.size=[1024,1024,3] volume.voxel_mm=0.02 compute.host_memory_mb=3 "
         "geometry.axis_offset_px=auto"),
        "volume=null simulation.detector=[1024,512] compute.host_memory_mb=3 geometry.axis_tilt_deg=auto"};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        trial_simulate(
            "compute.devices=cpu projections.count=4 geometry.pixel_mm=0.06 simulation.photons=null %s "
            "compute.host_memory_mb=null geometry.axis_offset_px=0 geometry.axis_tilt_deg=0",
            cases[i]);
        struct trial *trial = trial_create(cases[i]);
        struct error error;
        assert_ok(
            job_start(&trial->config, (struct job_supplies){0}, &trial->observer, &trial->job, &error) &&
                job_open_scan(&trial->job, &error),
            &error);
        assert_int_equal(truncate("views.tif", 0) | truncate("flats.tif", 0) | truncate("darks.tif", 0), 0);
        assert_error(job_prepare_opened(&trial->job, &error), &error, ERROR_REFUSED,
                     "compute.host_memory_mb is");
        trial_free(trial);
    }
}

static void test_the_largest_volume_is_refused_before_it_is_allocated(void **state)
{
    (void)state;
    trial_simulate(WIDE_SLICES);
    struct error error;
    assert_false(trial_is_accepted("volume.size=[262144,262144,4194304] volume.voxel_mm=1e-6", &error));
    require(strstr(error.message, "EiB"), "%s", error.message);
    assert_error(trial_is_accepted("volume.size=null volume.voxel_mm=1e-12", &error), &error, ERROR_REFUSED,
                 "volume.voxel_mm");
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    require(folder, "cannot list %s", path);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static uint64_t resident_bytes(void)
{
    malloc_trim(0);
    char line[256];
    FILE *file = fopen("/proc/self/statm", "r");
    require(file && fgets(line, sizeof line, file), "cannot read /proc/self/statm");
    fclose(file);
    return strtoull(line + strcspn(line, " "), NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* As in a cgroup, whose files test_host.c imitates. */
static void test_a_job_shrinks_to_the_memory_that_is_free(void **state)
{
    (void)state;
    trial_simulate("compute.devices=cpu projections.count=8 volume.size=[512,512,64] volume.voxel_mm=0.04");
    struct trial *roomy = trial_run(trial_prepare("compute.slabs=1")),
                 *trial = trial_prepare("compute.slabs=1");
    struct job *job = &trial->job;
    struct error error;
    job->resources.available_bytes = MIB;
    assert_error(job_plan(job, &error), &error, ERROR_REFUSED, "is free");
    job->resources.available_bytes = roomy->job.plan.memory.host_bytes / 2;
    assert_ok(job_plan(job, &error), &error);
    assert_in_range(job->plan.memory.host_bytes, 1, job->resources.available_bytes);
    assert_same_bits(trial_run(trial), roomy, "little free memory");
    trial_free(trial);
    trial_free(roomy);
}

static void write_one_volume(void)
{
    struct trial *trial = trial_prepare("compute.threads=3 %s", workers_setting("\"cpu\"", 2).text);
    struct error error;
    assert_ok(job_write_volume(&trial->job, NULL, &trial->report, &error), &error);
    trial_free(trial);
}

static void test_many_jobs_in_one_process_do_not_grow(void **state)
{
    (void)state;
    enum { JOBS = 50 };
    trial_simulate("projections.count=8 volume.size=[96,96,16] output.overwrite=true");
    write_one_volume();
    const int descriptors = count_entries("/proc/self/fd"), threads = count_entries("/proc/self/task");
    const uint64_t before_bytes = resident_bytes();
    for (int i = 0; i < JOBS; i++)
        write_one_volume();
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    /* A thread that has been joined may be listed a moment longer. */
    assert_in_range(count_entries("/proc/self/task"), 1, threads + JOBS / 2);
    if (CAN_MEASURE)
        assert_in_range(resident_bytes(), 0, before_bytes + 6 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_a_refusal_names_the_least_cap_that_works),
        scratch_test(test_the_least_host_cap_covers_calibration),
        scratch_test(test_too_small_a_host_cap_is_refused_before_any_pixel_is_read),
        scratch_test(test_the_largest_volume_is_refused_before_it_is_allocated),
        scratch_test(test_a_job_shrinks_to_the_memory_that_is_free),
        scratch_test(test_many_jobs_in_one_process_do_not_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
