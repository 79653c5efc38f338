#include "tests/engine/splits.h"

#include "correct/calibrated_source.h"
#include "tests/engine/trial.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define WIDE_CONE "geometry.source_to_axis_mm=40 geometry.source_to_detector_mm=80 geometry.axis_tilt_deg=2 "

/* cmocka passes a test nothing but its scratch folder. */
static const char *device;
static int views;

static struct trial *prepare(int workers, const char *settings)
{
    return trial_prepare("%s %s", workers_setting(device, workers).text, settings);
}

/* Simulates the scan, and reconstructs it in one piece. */
static struct trial *reconstruct_whole(const char *settings)
{
    trial_simulate("projections.count=%d %s", views, settings);
    struct trial *whole = trial_run(prepare(1, "compute.slabs=1 compute.threads=2"));
    assert_int_equal(whole->job.plan.slab_count, 1);
    return whole;
}

static void run_and_compare(struct trial *trial, int workers, const struct trial *whole,
                            const char *description)
{
    assert_same_bits(trial_run(trial), whole, description);
    /* A failed worker would be masked by the others, but would add a warning. */
    assert_string_equal(trial->warnings, whole->warnings);
    assert_int_equal(trial->job.resources.devices.count, workers);
    int slices = 0;
    for (int i = 0; i < workers; i++)
        slices += trial->report.worker_slices[i];
    assert_int_equal(slices, whole->job.parameters.grid.size[2]);
}

/* With 0 slabs, the planner chooses. */
static void compare_split(const struct trial *whole, int slabs, int workers, int threads)
{
    char settings[128] = "", description[160] = "";
    text_append(settings, sizeof settings, "compute.threads=%d", threads);
    if (slabs)
        text_append(settings, sizeof settings, " compute.slabs=%d", slabs);
    text_append(description, sizeof description, "%d workers, %s", workers, settings);
    struct trial *trial = prepare(workers, settings);
    if (slabs)
        assert_int_equal(trial->job.plan.slab_count, slabs);
    run_and_compare(trial, workers, whole, description);
    trial_free(trial);
}

static struct memory_use least_memory(struct trial *trial, struct plan_request *request)
{
    struct error error;
    struct calibrated_source calibrated;
    calibrated_source_init(&trial->job.scan, &trial->job.calibration, &calibrated);
    const struct workload workload = job_workload(&trial->job, &calibrated.source);
    assert_ok(budget_request(&workload, &trial->job.resources, &trial->observer, request, &error), &error);
    return plan_least_memory(request);
}

/* Plans for exactly the least host memory. A limit in whole MiB could leave room for all rows of so small a
 * scan. */
static void compare_with_least_memory(const struct trial *whole, int workers)
{
    struct trial *trial = prepare(workers, "compute.threads=3");
    struct plan_request request;
    const uint64_t least_bytes = least_memory(trial, &request).host_bytes;
    request.host_budget_bytes = least_bytes;
    plan_free(&trial->job.plan);
    struct error error;
    assert_ok(plan_make(&request, &trial->job.plan, &error), &error);
    run_and_compare(trial, workers, whole, "the least host memory");
    assert_true(trial->job.plan.slab_count > 1);
    require(trial->job.scan.store || trial->report.bytes_read > whole->report.bytes_read,
            "no row was read again");
    trial_free(trial);
}

static void compare_splits(struct trial *whole)
{
    if (!skips_slow_tests()) {
        compare_split(whole, 2, 2, 1);
        compare_split(whole, 7, 3, 5);
    }
    compare_split(whole, slabs_wanted_slices(&whole->job.parameters, NULL), 4, 2);
    compare_with_least_memory(whole, 1);
    trial_free(whole);
}

static void test_any_slabs_workers_and_threads(void **state)
{
    (void)state;
    struct trial *whole = reconstruct_whole("");
    assert_int_equal(whole->job.parameters.layout.lanes, 4);
    const int slabs[] = {1, 2, 3, 7, 97}, threads[] = {1, 3, 16};
    for (int i = 0; i < COUNT_OF(slabs); i++)
        compare_split(whole, slabs[i], 1, 2);
    for (int workers = 1; workers <= 4; workers++)
        compare_split(whole, 0, workers, 2);
    for (int i = 0; i < COUNT_OF(threads); i++)
        compare_split(whole, 3, 1, threads[i]);
    compare_with_least_memory(whole, 2);
    trial_free(whole);
}

static int whole_mib(uint64_t bytes)
{
    return (int)((bytes + MIB - 1) / MIB);
}

static struct trial *prepare_capped(int workers, const char *key, int cap_mb)
{
    char settings[128] = "";
    text_append(settings, sizeof settings, "compute.threads=2 compute.slabs=1 compute.%s=%d", key, cap_mb);
    return prepare(workers, settings);
}

static void test_memory_caps(void **state)
{
    (void)state;
    struct trial *whole = reconstruct_whole(WIDE_CONE "volume.center_mm=[0,0,3]");
    for (int workers = 1; workers <= 2; workers++) {
        struct trial *trial = prepare(workers, "compute.threads=2");
        struct plan_request request;
        const struct memory_use least = least_memory(trial, &request);
        const uint64_t preparation_bytes = job_preparation_bytes(&trial->job.scan, &trial->job.calibration);
        trial_free(trial);

        const int device_mb = whole_mib(least.device_bytes[0]) + workers - 1;
        trial = prepare_capped(workers, "device_memory_mb", device_mb);
        assert_true(trial->job.plan.slab_count > 1);
        assert_true(trial->job.plan.memory.device_bytes[0] <= device_mb * MIB);
        run_and_compare(trial, workers, whole, "a device cap");
        trial_free(trial);

        /* A GPU's slabs take no host memory, so there the limit may shrink only the ring buffers. */
        const int host_mb = whole_mib(size_max(least.host_bytes + (workers - 1) * MIB, preparation_bytes));
        trial = prepare_capped(workers, "host_memory_mb", host_mb);
        assert_true(trial->job.plan.slab_count > 1 || !request.workers[0].backend->uses_host_memory);
        assert_in_range(host_mb * MIB, trial->job.plan.memory.host_bytes, whole->job.plan.memory.host_bytes);
        run_and_compare(trial, workers, whole, "a host cap");
        trial_free(trial);
    }
    trial_free(whole);
}

static void test_wide_cone_with_tilt_and_a_raised_or_lowered_volume(void **state)
{
    (void)state;
    struct trial *whole = reconstruct_whole(WIDE_CONE "volume.center_mm=[0,0,3]");
    assert_false(whole->job.parameters.row.is_resampled);
    compare_split(whole, 3, 1, 2);
    compare_splits(whole);
    compare_splits(reconstruct_whole(WIDE_CONE "volume.center_mm=[0,0,-3]"));
}

/* The lowest slices leave the detector, where a slab's rows end with the image's. */
static void test_wide_cone_with_an_unmasked_volume_off_the_axis(void **state)
{
    (void)state;
    compare_splits(reconstruct_whole(WIDE_CONE "volume.center_mm=[1.3,-2.1,-8] volume.size=[61,50,97] "
                                               "volume.mask=false"));
}

static void test_resampled_rows_of_a_tilted_detector(void **state)
{
    (void)state;
    struct trial *whole =
        reconstruct_whole("geometry.axis_tilt_deg=-9 volume.size=[64,64,41] volume.voxel_mm="
                          "[0.4,0.4,0.8]");
    assert_true(whole->job.parameters.row.is_resampled);
    compare_splits(whole);
}

static void test_short_scan(void **state)
{
    (void)state;
    struct trial *whole =
        reconstruct_whole("geometry.angles_deg={\"start\":37,\"range\":-216} volume.size=[63,63,45]");
    assert_int_equal(whole->job.parameters.row.redundancy, REDUNDANCY_SHORT);
    compare_splits(whole);
}

/* The volume reaches farther below the source's plane than above, and past the detector's lower edge. */
static void test_views_without_a_quarter_turn(void **state)
{
    (void)state;
    struct trial *whole = reconstruct_whole(
        "projections.count=39 compute.symmetry=near geometry.axis_tilt_deg=0.7 geometry.row_offset_px=9.3 "
        "volume.size=[41,41,45] volume.voxel_mm=0.6 volume.center_mm=[0,0,-2.1] volume.mask=false");
    const struct parameters *parameters = &whole->job.parameters;
    assert_int_equal(parameters->layout.layer_views, 1);
    compare_splits(whole);
}

static void test_offset_detector(void **state)
{
    (void)state;
    struct trial *whole =
        reconstruct_whole("geometry.axis_offset_px=-44.3 volume.size=[64,64,45] volume.voxel_mm=0.8");
    assert_int_equal(whole->job.parameters.row.redundancy, REDUNDANCY_OFFSET);
    compare_splits(whole);
}

/* Only the middle rows are truncated, so a slab that judged by its own rows would decide otherwise. */
static void test_truncated_sample(void **state)
{
    (void)state;
    struct trial *whole =
        reconstruct_whole("simulation.phantom=[{\"radii_mm\":[24,24,9],\"attenuation_per_mm\":0.02}] "
                          "volume.size=[64,64,45] volume.voxel_mm=0.5");
    assert_true(whole->job.parameters.row.extension_columns[0] > 0 &&
                whole->job.parameters.row.extension_columns[1] > 0);
    compare_splits(whole);
}

static void test_one_lane(void **state)
{
    (void)state;
    struct trial *whole = reconstruct_whole(WIDE_CONE "volume.size=[65,65,45] compute.lanes=1");
    assert_int_equal(whole->job.parameters.layout.lanes, 1);
    compare_splits(whole);
}

static void test_rotated_and_binned_images_with_a_measured_air_level(void **state)
{
    (void)state;
    compare_splits(reconstruct_whole("projections.rotate_deg=90 projections.crop=[1,3,2,0] projections.bin=2 "
                                     "projections.flats=auto volume.size=[48,48,45] volume.voxel_mm=0.5"));
}

/* Adds dead rows, a dead and a weak column, and zingers that differ between projections. The source's flux
 * falls by the fraction `fade` over the scan. */
static void write_faulty_views(double fade)
{
    enum { SIDE_PX = 128 };
    static uint16_t image[SIDE_PX][SIDE_PX];
    struct trial *source = prepare(1, "");
    FILE *file = fopen("faulty.raw", "wb");
    require(file, "cannot create faulty.raw");
    uint64_t seed = 1;
    for (int view = 0; view < views; view++) {
        struct error error;
        assert_ok(scan_read_rows(&source->job.scan, view, (struct span){0, SIDE_PX}, image, &error), &error);
        for (int row = 0; row < SIDE_PX; row++)
            for (int column = 0; column < SIDE_PX; column++)
                image[row][column] -= (uint16_t)(fade * view / (views - 1) * image[row][column]);
        for (int i = 0; i < SIDE_PX; i++)
            image[random_whole(&seed, 0, SIDE_PX - 1)][i] = i % 2 ? UINT16_MAX : 0;
        for (int i = 0; i < SIDE_PX; i++) {
            image[50][i] = image[51][i] = image[52][i] = image[i][70] = 0;
            image[i][40] -= image[i][40] / 20;
        }
        assert_int_equal(fwrite(image, sizeof image, 1, file), 1);
    }
    assert_int_equal(fclose(file), 0);
    trial_free(source);
}

static void test_corrections(void **state)
{
    (void)state;
    for (int tilt_deg = 0; tilt_deg <= 5; tilt_deg += 5) {
        trial_simulate(
            "projections.count=%d geometry.axis_tilt_deg=%d volume.size=[48,48,45] volume.voxel_mm=0.5",
            views, tilt_deg);
        write_faulty_views(0);
        trial_keep_settings(
            "projections.files=faulty.raw projections.raw.size=[128,128] "
            "corrections={\"zingers\":true,\"rings\":true,\"flux\":true,\"beam_hardening\":[1,0.1]}");
        struct trial *whole = trial_run(prepare(1, "compute.slabs=1 compute.threads=2"));
        assert_int_equal(whole->job.parameters.row.repair.fill_rows, 3);
        assert_true(whole->report.counters.counts[PIXEL_ZINGER] > 0 &&
                    whole->report.counters.counts[PIXEL_FILLED] > 0);
        assert_true(whole->job.calibration.flux && whole->job.calibration.findings.ring_strength > 0);
        compare_splits(whole);
        assert_int_equal(remove("faulty.raw"), 0);
    }
}

static void test_automatic_corrections(void **state)
{
    (void)state;
    trial_simulate("projections.count=%d volume.size=[48,48,45] volume.voxel_mm=0.5", views);
    write_faulty_views(0.2);
    trial_keep_settings("projections.files=faulty.raw projections.raw.size=[128,128]");
    struct trial *whole = trial_run(prepare(1, "compute.slabs=1 compute.threads=2"));
    assert_true(whole->report.counters.counts[PIXEL_ZINGER] > 0);
    assert_true(fabs(whole->job.calibration.findings.flux_drift - 0.2) < 0.01);
    compare_splits(whole);
    assert_int_equal(remove("faulty.raw"), 0);
}

static void test_more_workers_than_slices(void **state)
{
    (void)state;
    struct trial *whole = reconstruct_whole("volume.size=[96,96,2]");
    compare_split(whole, 0, 4, 2);
    compare_split(whole, 1, 3, 1);
    trial_free(whole);
}

/* A source that counts its reads, and a sink that adds to a volume. */
struct subset_run {
    struct calibrated_source calibrated;
    _Atomic int *reads; /* for each view */
    float *sums;
    size_t slice_voxels;
};

static bool count_read(const struct source *source, int view, struct span rows, void *samples,
                       struct error *error)
{
    struct subset_run *run = source->context;
    run->reads[view]++;
    return run->calibrated.source.read(&run->calibrated.source, view, rows, samples, error);
}

static bool add_slices(void *context, struct span slices, const void *voxels, struct error *error)
{
    (void)error;
    const struct subset_run *run = context;
    for (size_t i = 0; i < run->slice_voxels * (size_t)slices.count; i++)
        run->sums[run->slice_voxels * (size_t)slices.first + i] += ((const float *)voxels)[i];
    return true;
}

/* Returns the number of updates. */
static double add_subset(struct trial *trial, struct span subset, float *sums)
{
    struct job *job = &trial->job;
    struct subset_run run = {.reads = allocate_zeroed((size_t)views, sizeof *run.reads),
                             .sums = sums,
                             .slice_voxels = grid_slice_voxels(&job->parameters.grid)};
    calibrated_source_init(&job->scan, &job->calibration, &run.calibrated);
    struct source source = run.calibrated.source;
    source.read = count_read;
    source.context = &run;
    for (int i = 0; i < job->plan.slab_count; i++)
        job->plan.slabs[i].views = subset;
    const struct sink sink = {add_slices, .context = &run};
    const struct pipeline_setup setup = {
        &job->parameters, &job->plan, &source, &sink, &job->resources, .observer = job->observer};
    struct error error;
    assert_ok(pipeline_run(&setup, &trial->report, &error), &error);
    for (int i = 0; i < view_order_all(&job->parameters).count; i++) {
        const int view = view_order_at(&job->parameters, i);
        require(view == NO_VIEW || (run.reads[view] > 0) == span_holds(subset, i),
                "view %d, at %d in the order, was read %d times", view, i, run.reads[view]);
    }
    free(run.reads);
    return trial->report.updates;
}

/* Backprojection is linear, so the volumes of ranges that cover the views add up to the whole one. */
static void test_a_slab_takes_only_the_views_that_it_names(void **state)
{
    (void)state;
    struct trial *whole = reconstruct_whole("corrections.cone=false"),
                 *trial = prepare(2, "corrections.cone=false compute.slabs=3 compute.threads=2");
    const struct grid *grid = &whole->job.parameters.grid;
    const size_t count = grid_slice_voxels(grid) * (size_t)grid->size[2];
    const int end = view_order_all(&whole->job.parameters).count;
    const int cuts[] = {0, VIEW_MULTIPLE, VIEW_MULTIPLE, end - 2 * VIEW_MULTIPLE, end};
    float *sums = allocate_zeroed(count, sizeof *sums);
    double updates = 0, largest = 0, worst = 0;
    for (int i = 0; i + 1 < COUNT_OF(cuts); i++)
        updates += add_subset(trial, span_between(cuts[i], cuts[i + 1]), sums);
    for (size_t i = 0; i < count; i++) {
        largest = fmax(largest, fabsf(whole->voxels[i]));
        worst = fmax(worst, fabsf(sums[i] - whole->voxels[i]));
        assert_true(isfinite(sums[i]));
    }
    assert_near(worst / largest, 0, 1e-5);
    assert_near(updates, whole->report.updates, 0);
    free(sums);
    trial_free(trial);
    trial_free(whole);
}

static bool run_one(void *trials, int index, int thread, struct error *error)
{
    (void)thread;
    return trial_try_run(((struct trial **)trials)[index], error);
}

static void test_two_reconstructions_at_once(void **state)
{
    (void)state;
    struct trial *whole = reconstruct_whole("");
    struct trial *trials[] = {prepare(1, "compute.slabs=5 compute.threads=2"),
                              prepare(2, "compute.slabs=3 compute.threads=2")};
    struct error error;
    assert_ok(run_side_by_side(run_one, trials, COUNT_OF(trials), &error), &error);
    for (int i = 0; i < COUNT_OF(trials); i++) {
        assert_same_bits(trials[i], whole, "beside another reconstruction");
        assert_string_equal(trials[i]->warnings, whole->warnings);
        trial_free(trials[i]);
    }
    trial_free(whole);
}

int run_split_tests(const char *device_json, int view_count)
{
    device = device_json;
    views = view_count;
    const struct CMUnitTest tests[] = {
        scratch_test(test_any_slabs_workers_and_threads),
        scratch_test(test_memory_caps),
        scratch_test(test_wide_cone_with_tilt_and_a_raised_or_lowered_volume),
        scratch_test(test_wide_cone_with_an_unmasked_volume_off_the_axis),
        scratch_test(test_resampled_rows_of_a_tilted_detector),
        scratch_test(test_short_scan),
        scratch_test(test_views_without_a_quarter_turn),
        scratch_test(test_offset_detector),
        scratch_test(test_truncated_sample),
        scratch_test(test_one_lane),
        scratch_test(test_rotated_and_binned_images_with_a_measured_air_level),
        scratch_test(test_corrections),
        scratch_test(test_automatic_corrections),
        scratch_test(test_more_workers_than_slices),
        scratch_test(test_a_slab_takes_only_the_views_that_it_names),
        scratch_test(test_two_reconstructions_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
