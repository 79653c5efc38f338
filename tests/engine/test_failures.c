/* Devices, files and sinks that fail in the middle of a run. The devices are CPU workers behind a back end
 * that injects faults. */
#include "run/forecast.h"
#include "run/resume/checkpoint.h"
#include "tests/engine/trial.h"

#include <string.h>
#include <unistd.h>

#define SMALL_SCAN                                                                                           \
    "simulation.detector=[40,40] geometry.pixel_mm=1.6 volume.size=[24,24,28] volume.voxel_mm=1 "            \
    "projections.count=80 compute.threads=3"

enum { SLICES = 28, SLABS = 7, HANG_SECONDS = 120 };

enum call {
    CALL_NONE,
    CALL_ALLOCATE,
    CALL_BEGIN,
    CALL_UPLOAD,
    CALL_FILTER,
    CALL_BACKPROJECT,
    CALL_END,
    CALL_AWAIT,
    CALL_DOWNLOAD,
    CALL_KINDS
};

struct fault {
    enum call call;
    int occurrence;     /* from 1 */
    bool is_persistent; /* every later call fails too, as when a GPU falls off the bus */
};

struct mock_worker {
    const struct device *device;
    struct fault fault;
    bool has_failed, is_allocated;
    int calls[CALL_KINDS];
    /* It starts no slab until this many faults have been injected and slabs have ended, so that it cannot
     * finish all the work before the fault occurs. */
    int awaited_faults;
    /* Its throttle: it stalls in this batch, counted from 1, until the others have ended so many slabs. */
    int stalling_batch, awaited_slabs;
    int delay_us; /* for each view */
};

/* Global, because a back end's functions take no context. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct backend backend;
    struct mock_worker workers[4];
    int faults, ended_slabs; /* a stall counts as a fault */
} injection = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static struct mock_worker *mock_worker_of(const struct device *device)
{
    struct mock_worker *mock = injection.workers;
    while (mock->device != device)
        mock++;
    return mock;
}

static bool survives(const struct device *device, enum call call, struct error *error)
{
    struct mock_worker *mock = mock_worker_of(device);
    pthread_mutex_lock(&injection.lock);
    const bool stalls = call == CALL_BACKPROJECT && mock->calls[call] + 1 == mock->stalling_batch;
    injection.faults += stalls;
    pthread_cond_broadcast(&injection.changed);
    while ((call == CALL_BEGIN && injection.faults < mock->awaited_faults) ||
           (stalls && injection.ended_slabs < mock->awaited_slabs))
        pthread_cond_wait(&injection.changed, &injection.lock);
    const bool is_injected = ++mock->calls[call] == mock->fault.occurrence && call == mock->fault.call;
    mock->has_failed |= is_injected;
    injection.faults += is_injected;
    injection.ended_slabs += call == CALL_END;
    const bool fails = is_injected || (mock->has_failed && mock->fault.is_persistent);
    pthread_cond_broadcast(&injection.changed);
    pthread_mutex_unlock(&injection.lock);
    return !fails || FAIL(error, "injected fault");
}

static bool configure(struct device *device, const struct device_setup *setup, struct error *error)
{
    mock_worker_of(device)->is_allocated = true;
    return backend_cpu()->configure(device, setup, error);
}

/* Memory runs out after some of it has been taken. */
static bool allocate(struct device *device, enum buffer_kind kind, struct buffer **buffer,
                     struct error *error)
{
    return (kind != BUFFER_SUMS || survives(device, CALL_ALLOCATE, error)) &&
           backend_cpu()->allocate(device, kind, buffer, error);
}

static void release(struct device *device)
{
    mock_worker_of(device)->is_allocated = false;
    backend_cpu()->release(device);
}

static bool clear(struct device *device, struct buffer *sums, int slices, struct error *error)
{
    return survives(device, CALL_BEGIN, error) && backend_cpu()->clear(device, sums, slices, error);
}

static bool copy_in(struct device *device, struct buffer *buffer, const struct copy_piece *pieces, int count,
                    struct error *error)
{
    return survives(device, CALL_UPLOAD, error) &&
           backend_cpu()->copy_in(device, buffer, pieces, count, error);
}

static bool filter(struct device *device, const struct slab *slab, struct span views, struct buffer *raw,
                   struct buffer *filtered, struct buffer *report, struct error *error)
{
    return survives(device, CALL_FILTER, error) &&
           backend_cpu()->filter(device, slab, views, raw, filtered, report, error);
}

static bool backproject(struct device *device, const struct slab *slab, struct span views,
                        struct buffer *filtered, struct buffer *sums, struct buffer *report,
                        struct error *error)
{
    usleep((useconds_t)(mock_worker_of(device)->delay_us * views.count));
    return survives(device, CALL_BACKPROJECT, error) &&
           backend_cpu()->backproject(device, slab, views, filtered, sums, report, error);
}

static bool encode(struct device *device, struct buffer *sums, int slices, struct buffer *encoded,
                   struct buffer *report, struct error *error)
{
    return survives(device, CALL_END, error) &&
           backend_cpu()->encode(device, sums, slices, encoded, report, error);
}

static bool read_report(struct device *device, struct buffer *report, struct slab_report *result,
                        struct error *error)
{
    return survives(device, CALL_AWAIT, error) && backend_cpu()->read_report(device, report, result, error);
}

/* A copy that fails leaves garbage in the buffer. */
static bool copy_out(struct device *device, struct buffer *buffer, const struct copy_piece *pieces, int count,
                     struct error *error)
{
    memset(pieces->memory, 0x55, pieces->row_bytes);
    return survives(device, CALL_DOWNLOAD, error) &&
           backend_cpu()->copy_out(device, buffer, pieces, count, error);
}

static struct trial *prepare_with_faults(int workers)
{
    struct trial *trial =
        trial_prepare("%s compute.slabs=%d", workers_setting("\"cpu\"", workers).text, SLABS);
    struct backend *backend = &injection.backend;
    *backend = *backend_cpu();
    backend->configure = configure;
    backend->allocate = allocate;
    backend->release = release;
    backend->clear = clear;
    backend->copy_in = copy_in;
    backend->filter = filter;
    backend->backproject = backproject;
    backend->encode = encode;
    backend->read_report = read_report;
    backend->copy_out = copy_out;
    injection.faults = injection.ended_slabs = 0;
    memset(injection.workers, 0, sizeof injection.workers);
    for (int i = 0; i < workers; i++) {
        injection.workers[i].device = trial->job.resources.devices.entries[i].device;
        trial->job.resources.devices.entries[i].backend = backend;
    }
    return trial;
}

static void finish_with_faults(struct trial *trial)
{
    for (int i = 0; i < COUNT_OF(injection.workers); i++)
        require(!injection.workers[i].is_allocated, "worker %d kept its memory", i + 1);
    trial_free(trial);
}

static struct trial *reconstruct_without_faults(void)
{
    trial_simulate(SMALL_SCAN);
    return trial_run(trial_prepare("compute.devices=cpu"));
}

/* Only the last worker does not fail. */
static void lose_all_but_one(const struct trial *wanted, int workers, struct fault fault)
{
    char description[96] = "";
    text_append(description, sizeof description, "%d workers, call %d failing on occasion %d", workers,
                fault.call, fault.occurrence);
    struct trial *trial = prepare_with_faults(workers);
    for (int i = 0; i < workers - 1; i++)
        injection.workers[i].fault = fault;
    injection.workers[workers - 1].awaited_faults = workers - 1;
    assert_same_bits(trial_run(trial), wanted, description);
    require(count_of(trial->warnings, "the others take its slabs: injected fault") == workers - 1,
            "%s warned: %s", description, trial->warnings);
    int slices = 0;
    for (int i = 0; i < workers; i++)
        slices += trial->report.worker_slices[i];
    assert_int_equal(slices, SLICES);
    assert_near(trial->report.updates, wanted->report.updates, 0);
    finish_with_faults(trial);
}

static void test_others_take_over_from_a_worker_that_fails(void **state)
{
    (void)state;
    struct trial *wanted = reconstruct_without_faults();
    for (enum call call = CALL_ALLOCATE; call < CALL_KINDS; call++) {
        for (int occurrence = 1; occurrence <= (call == CALL_ALLOCATE ? 1 : 4); occurrence++) {
            lose_all_but_one(wanted, 2, (struct fault){call, occurrence, false});
            lose_all_but_one(wanted, 2, (struct fault){call, occurrence, true});
        }
        /* Each failing worker may hold two slabs. */
        lose_all_but_one(wanted, 3, (struct fault){call, 1, true});
    }
    trial_free(wanted);
}

static void test_a_slab_that_is_computed_twice_is_journalled_once(void **state)
{
    (void)state;
    trial_simulate(SMALL_SCAN);
    struct trial *trial = prepare_with_faults(2);
    injection.workers[0].fault = (struct fault){CALL_DOWNLOAD, 2, true};
    injection.workers[1].awaited_faults = 1;
    const struct volume_target target = job_volume_target(&trial->job);
    struct journal *journal = NULL;
    struct volume_writer *writer = NULL;
    struct checkpoint *checkpoint = NULL;
    struct journal_contents contents = {0};
    struct error error;
    assert_ok(journal_open(target.path, 0, &journal, &error) && journal_begin(journal, "", SLICES, &error) &&
                  volume_open(&target, VOLUME_FRESH, 0, &writer, &error) &&
                  checkpoint_open(&trial->job, writer, journal, NULL, &checkpoint, &error) &&
                  checkpoint_run(checkpoint, &trial->report, &error) &&
                  journal_read(journal, &contents, &error),
              &error);
    assert_int_equal(count_of(trial->warnings, "the others take its slabs"), 1);
    int slices = 0;
    for (int i = 0; i < contents.entry_count; i++)
        slices += contents.entries[i].slices[0].count + contents.entries[i].slices[1].count;
    assert_int_equal(slices, SLICES);
    journal_contents_free(&contents);
    checkpoint_close(checkpoint);
    volume_discard(writer);
    journal_remove(journal);
    finish_with_faults(trial);
}

static void test_the_run_fails_when_no_worker_is_left(void **state)
{
    (void)state;
    trial_simulate(SMALL_SCAN);
    for (enum call call = CALL_ALLOCATE; call < CALL_KINDS; call++)
        for (int workers = 1; workers <= 3; workers++) {
            struct trial *trial = prepare_with_faults(workers);
            for (int i = 0; i < workers; i++)
                injection.workers[i].fault = (struct fault){call, call == CALL_ALLOCATE ? 1 : 2, true};
            struct error error;
            assert_error(job_write_volume(&trial->job, NULL, &trial->report, &error), &error, ERROR_FAILED,
                         "cpu: injected fault");
            assert_false(file_exists("volume.tif") || file_exists("volume.tif.partial"));
            finish_with_faults(trial);
        }
}

/* The run can end only if the other worker takes the stalled one's slab over. */
static void test_a_slow_worker_loses_its_slab(void **state)
{
    (void)state;
    struct trial *wanted = reconstruct_without_faults();
    for (int batch = 1; batch <= 5; batch += 2) {
        struct trial *trial = prepare_with_faults(2);
        /* Workers on one device would only take turns. */
        trial->job.resources.devices.entries[1].ordinal = trial->job.plan.workers[1].ordinal = 0;
        injection.workers[0].stalling_batch = batch;
        injection.workers[0].awaited_slabs = SLABS;
        injection.workers[1].awaited_faults = 1;
        assert_same_bits(trial_run(trial), wanted, "a slow worker");
        assert_int_equal(trial->report.worker_slices[0], 0);
        assert_int_equal(trial->report.worker_slices[1], SLICES);
        assert_int_equal(trial->report.slab_count, SLABS);
        assert_near(trial->report.updates, wanted->report.updates, 0);
        assert_string_equal(trial->warnings, "");
        finish_with_faults(trial);
    }
    trial_free(wanted);
}

static void test_gpus_with_unequal_memory(void **state)
{
    (void)state;
    struct trial *wanted = reconstruct_without_faults(), *trial = prepare_with_faults(3);
    const uint64_t free_bytes[3] = {1024 * MIB, 1024, wanted->job.plan.memory.device_bytes[0] / 2};
    injection.backend.uses_host_memory = false;
    trial->job.resources.devices.gpu_count = 3;
    for (int i = 0; i < 3; i++) {
        trial->job.resources.devices.entries[i].ordinal = i;
        trial->job.resources.devices.entries[i].info.free_bytes = free_bytes[i];
    }
    trial->job.resources.limits.slabs = 0;
    struct error error;
    assert_ok(job_plan(&trial->job, &error), &error);
    assert_int_equal(trial->job.resources.devices.count, 2);
    assert_int_equal(count_of(trial->warnings, "left out"), 1);
    assert_true(trial->job.plan.memory.device_bytes[1] <= free_bytes[2]);
    assert_true(trial->job.plan.workers[0].capacity.slices >= SLICES / 2);
    assert_same_bits(trial_run(trial), wanted, "unequal cards");
    struct forecast forecast;
    assert_ok(forecast_job(&trial->job, 0, &forecast, &error), &error);
    assert_true(forecast.compute_seconds > 0 && isfinite(forecast.total_seconds));

    trial->job.resources.devices.entries[0].info.free_bytes =
        trial->job.resources.devices.entries[1].info.free_bytes = 1024;
    assert_error(job_plan(&trial->job, &error), &error, ERROR_FAILED, "one slice at a time needs");
    finish_with_faults(trial);
    trial_free(wanted);
}

/* Who computes what depends on the machine's load here; test_schedule.c checks that, in simulated time. */
static void test_throttled_gpus_store_each_slice_once(void **state)
{
    (void)state;
    struct trial *wanted = reconstruct_without_faults();
    const int slownesses[] = {1, 3, 10, 100};
    for (int i = 0; i < 2 * COUNT_OF(slownesses); i++) {
        struct trial *trial = prepare_with_faults(3);
        struct device_set *devices = &trial->job.resources.devices;
        injection.backend.uses_host_memory = false;
        devices->gpu_count = 3;
        for (int k = 0; k < 3; k++) {
            devices->entries[k].ordinal = k;
            devices->entries[k].info.free_bytes =
                k == i % 2 ? wanted->job.plan.memory.device_bytes[0] / 2 : 1024 * MIB;
            injection.workers[k].delay_us = 20 * (k == 0 ? 1 : slownesses[i / 2]);
        }
        trial->job.resources.limits.slabs = 0;
        struct error error;
        assert_ok(job_plan(&trial->job, &error), &error);
        assert_same_bits(trial_run(trial), wanted, "throttled cards");
        const int *slices = trial->report.worker_slices;
        assert_int_equal(slices[0] + slices[1] + slices[2], SLICES);
        assert_near(trial->report.updates, wanted->report.updates, 0);
        assert_string_equal(trial->warnings, "");
        finish_with_faults(trial);
    }
    trial_free(wanted);
}

static bool write_all_but_one(void *bad_slice, struct span slices, const void *voxels, struct error *error)
{
    (void)voxels;
    return !span_holds(slices, *(const int *)bad_slice) || FAIL(error, "the disk is full");
}

static void test_a_failed_write_ends_the_run_and_blames_no_worker(void **state)
{
    (void)state;
    trial_simulate(SMALL_SCAN);
    for (int slice = 0; slice < SLICES; slice += 9) {
        struct trial *trial = prepare_with_faults(2);
        struct error error;
        assert_error(job_execute(&trial->job, &(struct sink){write_all_but_one, .context = &slice},
                                 &trial->report, &error),
                     &error, ERROR_FAILED, "the disk is full");
        assert_string_equal(trial->warnings, "");
        finish_with_faults(trial);
    }
}

static void test_a_file_that_shrinks_ends_the_run_and_blames_no_worker(void **state)
{
    (void)state;
    trial_simulate(SMALL_SCAN);
    struct trial *trial = prepare_with_faults(2);
    assert_int_equal(truncate("views.tif", 100000), 0);
    struct error error;
    assert_false(job_write_volume(&trial->job, NULL, &trial->report, &error));
    assert_non_null(strstr(error.message, "views.tif"));
    assert_string_equal(trial->warnings, "");
    assert_false(file_exists("volume.tif") || file_exists("volume.tif.partial"));
    finish_with_faults(trial);
}

static bool has_ended_a_slab(void *context)
{
    (void)context;
    pthread_mutex_lock(&injection.lock);
    const bool has_ended = injection.ended_slabs > 0;
    pthread_mutex_unlock(&injection.lock);
    return has_ended;
}

static void test_a_stop_leaves_the_remaining_slabs_undone(void **state)
{
    (void)state;
    trial_simulate(SMALL_SCAN);
    struct trial *trial = prepare_with_faults(2);
    trial->observer.wants_stop = has_ended_a_slab;
    struct error error;
    assert_false(trial_try_run(trial, &error));
    assert_int_equal(error.kind, ERROR_STOPPED);
    assert_in_range(injection.ended_slabs, 1, SLABS - 1);
    finish_with_faults(trial);
}

int main(void)
{
    alarm(HANG_SECONDS);
    const struct CMUnitTest tests[] = {
        scratch_test(test_others_take_over_from_a_worker_that_fails),
        scratch_test(test_a_slab_that_is_computed_twice_is_journalled_once),
        scratch_test(test_the_run_fails_when_no_worker_is_left),
        scratch_test(test_a_slow_worker_loses_its_slab),
        scratch_test(test_gpus_with_unequal_memory),
        scratch_test(test_throttled_gpus_store_each_slice_once),
        scratch_test(test_a_failed_write_ends_the_run_and_blames_no_worker),
        scratch_test(test_a_file_that_shrinks_ends_the_run_and_blames_no_worker),
        scratch_test(test_a_stop_leaves_the_remaining_slabs_undone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
