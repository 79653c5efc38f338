#include "app/commands.h"
#include "app/summary.h"
#include "core/clock.h"
#include "recon/pipeline.h"
#include "recon/range.h"
#include "recon/watch/watch.h"

static double gups_of(const struct run_report *report)
{
    return report->backproject_seconds > 0 ? 1e-9 * report->updates / report->backproject_seconds : 0;
}

static cJSON *corrections_json(const struct correction_findings *findings, const struct slab_tally *tally)
{
    cJSON *result = json_with_number(cJSON_CreateObject(), "bad_pixels", (double)findings->bad_pixels);
    result = json_with_number(result, "filled_samples", (double)tally->counts[PIXEL_FILLED]);
    result = json_with_number(result, "clamped_samples", (double)tally->counts[PIXEL_CLAMPED]);
    result = json_with_number(result, "zingers", (double)tally->counts[PIXEL_ZINGER]);
    result = json_with_number(result, "ring_strength", findings->ring_strength);
    return json_with_number(result, "flux_drift", findings->flux_drift);
}

static cJSON *encoding_json(const struct encoding *encoding)
{
    cJSON *result = json_with(cJSON_CreateObject(), "unit", cJSON_CreateString(encoding_unit(encoding)));
    return json_with(result, "range",
                     encoding->type == VOXEL_FLOAT32 ? cJSON_CreateNull() : json_numbers(encoding->range, 2));
}

static cJSON *watch_json(struct watch_report report)
{
    return json_with_number(json_with_number(cJSON_CreateObject(), "early_views", report.early_views),
                            "restarts", report.restarts);
}

static cJSON *result_json(const struct job *job, const struct run_report *report, double prepare_seconds,
                          double total_seconds)
{
    cJSON *seconds = json_with_number(cJSON_CreateObject(), "total", total_seconds);
    seconds = json_with_number(seconds, "prepare", prepare_seconds);
    seconds = json_with_number(seconds, "read", report->read_seconds);
    seconds = json_with_number(seconds, "filter", report->filter_seconds);
    seconds = json_with_number(seconds, "backproject", report->backproject_seconds);
    seconds = json_with_number(seconds, "write", report->write_seconds);
    seconds = json_with_number(seconds, "longest_launch", report->longest_launch_seconds);
    cJSON *workers = cJSON_CreateArray();
    for (int i = 0; i < job->devices.count; i++)
        workers = json_with(workers, NULL,
                            json_with_number(summary_device_json(&job->devices.entries[i]), "slices",
                                             report->worker_slices[i]));

    cJSON *result = json_with(summary_json(job), "seconds", seconds);
    result = json_with_number(result, "gups", gups_of(report));
    result = json_with_number(result, "bytes_read", (double)report->bytes_read);
    result = json_with_number(result, "clipped_voxels",
                              (double)(report->tally.clipped[0] + report->tally.clipped[1]));
    result = json_with(result, "encoding", encoding_json(&job->config.output.encoding));
    result = json_with(result, "corrections", corrections_json(&job->calibration.findings, &report->tally));
    if (job->supplies.watch)
        result = json_with(result, "watch", watch_json(watch_report(job->supplies.watch)));
    return json_with(result, "workers", workers);
}

static bool reconstruct(const struct config *config, struct job_supplies supplies, struct console *console,
                        struct error *error)
{
    struct job job;
    struct run_report report;
    bool ok =
        job_prepare_with(config, supplies, &console->observer, &job, error) && job_resolve_range(&job, error);
    const double prepare_seconds = clock_seconds() - console->start_seconds;
    struct report *html_report = ok && config->output.report ? report_start(config, &job) : NULL;
    if (ok) {
        summary_write(&job, console, console_tell);
        console_set_activity(console, "reconstructing");
        ok = pipeline_write_volume(&job, report_watcher(html_report), &report, error);
        console_set_activity(console, NULL);
    }
    if (ok) {
        summary_save_config(config, &job);
        if (config->output.report)
            summary_save_report(html_report, config->output.path,
                                (struct report_facts){.run = &report, .prepare_seconds = prepare_seconds},
                                console);
        else
            summary_remove_report(config->output.path, console);
        const double total_seconds = clock_seconds() - console->start_seconds, gups = gups_of(&report);
        console_tell(console,
                     "stages:  prepare %s; then, overlapping: read %s, filter %s, backproject %s (%.*f "
                     "GUPS), write %s",
                     text_duration(prepare_seconds).text, text_duration(report.read_seconds).text,
                     text_duration(report.filter_seconds).text,
                     text_duration(report.backproject_seconds).text, gups < 10 ? 2 : 0, gups,
                     text_duration(report.write_seconds).text);
        console_tell(console, "wrote %s (%s) in %s", config->output.path,
                     text_bytes(job.disk.needed_bytes).text, text_duration(total_seconds).text);
        ok = console_print_json(console, result_json(&job, &report, prepare_seconds, total_seconds), error);
    }
    report_free(html_report);
    job_free(&job);
    return ok;
}

/* What was said of a run that is given up does not belong in the report of the next. */
static bool reconstruct_watching(const struct config *config, struct job_supplies supplies,
                                 struct console *console, struct error *error)
{
    if (!watch_create(config, NULL, &console->observer, &supplies.watch, error))
        return false;
    bool ok;
    do {
        const struct console_mark mark = console_mark(console);
        ok = reconstruct(config, supplies, console, error);
        if (!ok)
            console_forget_since(console, mark);
    } while (!ok && watch_wants_retry(supplies.watch, error));
    watch_destroy(supplies.watch);
    return ok;
}

bool command_reconstruct(const struct config *config, struct console *console, struct error *error)
{
    return (console->options->watch ? reconstruct_watching : reconstruct)(config, (struct job_supplies){0},
                                                                          console, error);
}
