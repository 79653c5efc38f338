/* `fdkrecon CONFIG`: reconstructs one scan, and saves its config and report. */
#include "app/commands/commands.h"
#include "api/companions.h"
#include "api/result_json.h"
#include "api/summary.h"
#include "os/clock.h"
#include "run/watch/watch.h"

#include <string.h>

static bool tell_result(const struct run *run, double prepare_seconds, struct console *console,
                        struct error *error)
{
    const struct pipeline_report *report = &run->report;
    const double total_seconds = clock_seconds() - console->start_seconds,
                 gups = pipeline_report_gups(report);
    const struct short_text rate = text_short(" (%.*f GUPS)", gups < 10 ? 2 : 0, gups);
    console_tell(console,
                 "stages:  prepare %s; then in parallel: read %s, filter %s, backproject %s%s, write %s",
                 text_duration(prepare_seconds).text, text_duration(report->read_seconds).text,
                 text_duration(report->filter_seconds).text, text_duration(report->backproject_seconds).text,
                 console->options->verbose ? rate.text : "", text_duration(report->write_seconds).text);
    console_tell(console, "wrote %s (%s) in %s", run->given->output.path,
                 text_bytes(run->job.disk.needed_bytes).text, text_duration(total_seconds).text);
    return console_print_json(console, result_json(run, prepare_seconds, total_seconds), error);
}

static bool lead(struct run *run, struct console *console, struct error *error)
{
    const struct config *config = run->given;
    const double prepare_seconds = clock_seconds() - console->start_seconds;
    if (run->is_done) {
        console_tell(console, "%s is finished already, from the same inputs and settings",
                     config->output.path);
        return console_print_json(console, result_json_of_done(run, prepare_seconds), error);
    }
    struct report *html_report = config->output.report ? report_start(config, &run->job) : NULL;
    summary_write(&run->job, console, console_tell);
    if (run->cluster->size > 1)
        console_tell(console,
                     "ranks:   %d MPI ranks share the slices; the plan and the progress are those of rank 0",
                     run->cluster->size);
    console_set_activity(console, "reconstructing");
    bool ok = run_write(run, report_slice_observer(html_report), error);
    console_set_activity(console, NULL);
    if (ok && !run->must_repeat) {
        const struct report_facts facts = {
            .stages = &run->report, .prepare_seconds = prepare_seconds, .run = run};
        companions_save(config, &run->job, run->fingerprint, html_report, facts, console);
        ok = tell_result(run, prepare_seconds, console, error);
    }
    report_free(html_report);
    return ok;
}

static bool follow(struct run *run, struct error *error)
{
    if (run->is_done)
        return true;
    struct report *samples = run->given->output.report ? report_start_sampling(&run->job) : NULL;
    const bool ok = run_write(run, report_slice_observer(samples), error);
    report_free(samples);
    return ok;
}

static bool reconstruct(const struct config *config, struct cluster *cluster, struct job_supplies supplies,
                        struct watch *watch, struct console *console, struct error *error)
{
    struct config given = *config;
    double revised_range[2];
    const struct console_mark mark = console_mark(console);
    for (;;) {
        struct run run;
        const bool ok = run_prepare(&given, supplies, watch, console->options->resume, cluster,
                                    &console->observer, &run, error) &&
                        (cluster->rank == 0 ? lead(&run, console, error) : follow(&run, error));
        /* A resumed run inherits the first run's --overwrite, and so must its repetition. */
        given.output.overwrite = run.job.config.output.overwrite;
        run_close(&run);
        if (!ok || !run.must_repeat)
            return ok;
        memcpy(revised_range, run.revised_range, sizeof revised_range);
        supplies.revised_range = revised_range;
        console_forget_since(console, mark);
    }
}

/* With --watch, a run may have to start over. Its warnings are then dropped, so that the report shows only
 * those of the last run. */
static bool reconstruct_watching(const struct config *config, struct cluster *cluster,
                                 struct job_supplies supplies, struct console *console, struct error *error)
{
    const char *wait_reason = cluster->size > 1          ? "a run on several ranks"
                              : console->options->resume ? "--resume"
                                                         : NULL;
    /* With --resume, an existing volume may be this job's. That can be told only from the complete scan, so
     * do not refuse it yet. */
    struct config watched = *config;
    watched.output.overwrite |= console->options->resume;
    struct watch *watch = NULL;
    bool ok = watch_create(&watched, wait_reason, &console->observer, &watch, error);
    if (!cluster_agree(cluster, ok, error) || !ok) {
        if (ok)
            watch_destroy(watch);
        return false;
    }
    do {
        const struct console_mark mark = console_mark(console);
        ok = reconstruct(config, cluster, supplies, watch, console, error);
        if (!ok)
            console_forget_since(console, mark);
    } while (!ok && cluster->size == 1 && watch_wants_retry(watch, error));
    watch_destroy(watch);
    return ok;
}

bool command_reconstruct(const struct config *config, struct cluster *cluster, struct resource_lease *lease,
                         struct console *console, struct error *error)
{
    const bool may_start = cluster->rank > 0 || companions_check(config, console, error);
    const struct job_supplies supplies = {.lease = lease};
    return cluster_agree(cluster, may_start, error) && may_start &&
           (console->options->watch ? reconstruct_watching(config, cluster, supplies, console, error)
                                    : reconstruct(config, cluster, supplies, NULL, console, error));
}
