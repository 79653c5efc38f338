#include "tests/align/aligner.h"

#include "job/job.h"
#include "job/prepare.h"

bool try_aligning(const char *path, const struct run *run, struct alignment *alignment, struct error *error)
{
    const struct observer silent = {0};
    int setting_count = 0;
    while (setting_count < COUNT_OF(run->settings) && run->settings[setting_count])
        setting_count++;
    struct config config;
    assert_ok(config_load(path, run->settings, setting_count, PURPOSE_ALIGN, &config, error), error);
    config.compute.threads = run->threads ? run->threads : 2;
    struct job job;
    assert_ok(job_open(&config, (struct job_supplies){.skips_devices = true}, &silent, &job, error), error);
    const struct align_request request = {&config.geometry,
                                          config.geometry.axis_offset_origin == ORIGIN_AUTO,
                                          config.geometry.axis_tilt_origin == ORIGIN_AUTO,
                                          config.geometry.direction == DIRECTION_AUTO,
                                          &job.scan,
                                          &job.calibration,
                                          run->memory_bytes ? run->memory_bytes : 1024 * MIB,
                                          .finds_row_offset =
                                              config.geometry.row_offset_origin == ORIGIN_AUTO};
    const bool ok = (run->chooses ? align_choose : align_scan)(
        &request, job.resources.pool, run->observer ? run->observer : &silent, alignment, error);
    job_free(&job);
    config_free(&config);
    return ok;
}

struct alignment align_scene(struct run run)
{
    struct alignment alignment;
    struct error error;
    assert_ok(try_aligning("config.json", &run, &alignment, &error), &error);
    return alignment;
}

static void assert_estimate(const char *name, const struct estimate *estimate, double truth, double tolerance,
                            int number)
{
    require(estimate->is_confident && fabs(estimate->value - truth) <= tolerance,
            "case %d: the %s is %g, but %g +- %g was found", number, name, truth, estimate->measured,
            estimate->uncertainty);
}

void assert_found(const struct scene *scene, const struct alignment *found, double tolerance, int number)
{
    assert_estimate("offset", &found->axis_offset_px, scene->offset_px, tolerance, number);
    assert_estimate("tilt", &found->axis_tilt_deg, scene->tilt_deg, tolerance, number);
    require(found->is_direction_confident, "case %d: the direction is undecided", number);
    require((found->direction == DIRECTION_REVERSED) == scene->is_reversed, "case %d: the direction is wrong",
            number);
}

void assert_each_found(const struct scene *scenes, int count, double tolerance)
{
    /* Without the slow tests, every third scene is tried. They are counted from the last, which often
     * combines the faults of the others. */
    for (int i = count - 1; i >= 0; i -= skips_slow_tests() ? 3 : 1) {
        scene_write(&scenes[i]);
        const struct alignment found = align_scene((struct run){0});
        assert_found(&scenes[i], &found, tolerance, i);
    }
}
