/* A method of several passes, built on FDK's, goes through a whole run with its journal. */
#include "methods/methods.h"
#include "run/resume/run.h"
#include "tests/engine/trial.h"

static bool discard(void *context, struct span slices, const void *voxels, struct error *error)
{
    (void)context, (void)slices, (void)voxels, (void)error;
    return true;
}

static bool run_after_a_private_pass(const struct pipeline_setup *setup, struct pipeline_report *report,
                                     struct error *error)
{
    struct pipeline_setup first = *setup;
    first.sink = &(struct sink){.write = discard};
    return pipeline_run(&first, report, error) && pipeline_run(setup, report, error);
}

static bool run_twice_into_the_sink(const struct pipeline_setup *setup, struct pipeline_report *report,
                                    struct error *error)
{
    bool ok = true;
    for (int pass = 0; ok && pass < 2; pass++)
        ok = pipeline_run(setup, report, error);
    return ok;
}

static bool write_with(const struct method *method, const char *settings, struct error *error)
{
    struct trial *trial = trial_create(settings);
    struct cluster cluster = CLUSTER_ALONE;
    struct run run;
    assert_ok(run_prepare(&trial->config, (struct job_supplies){0}, NULL, false, &cluster, &trial->observer,
                          &run, error),
              error);
    run.job.problem.method = method;
    const bool ok = run_write(&run, NULL, error);
    run_close(&run);
    trial_free(trial);
    return ok;
}

static void test_only_the_last_pass_may_reach_the_sink(void **state)
{
    (void)state;
    trial_simulate("compute.devices=cpu compute.slabs=5 volume.size=[24,24,20] volume.voxel_mm=1 "
                   "corrections.cone=false");
    struct error error;
    assert_ok(write_with(&METHOD_FDK, "output.path=once.nrrd", &error), &error);
    const uint64_t wanted = fingerprint("once.nrrd");
    assert_ok(write_with(&(struct method){METHOD_FDK.prepare, run_after_a_private_pass},
                         "output.path=once.nrrd output.overwrite=true", &error),
              &error);
    assert_int_equal(fingerprint("once.nrrd"), wanted);
    assert_error(write_with(&(struct method){METHOD_FDK.prepare, run_twice_into_the_sink}, "", &error),
                 &error, ERROR_FAILED, "finished a slab twice");
    assert_false(file_exists("volume.tif"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(test_only_the_last_pass_may_reach_the_sink)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
