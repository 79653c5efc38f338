#include "app/commands.h"
#include "app/companions.h"
#include "app/result_json.h"
#include "app/summary.h"
#include "core/clock.h"
#include "recon/watch/watch.h"

#include <string.h>

static bool tell_result(const struct attempt *attempt, double prepare_seconds, struct console *console,
                        struct error *error)
{
    const struct run_report *report = &attempt->report;
    const double total_seconds = clock_seconds() - console->start_seconds, gups = run_report_gups(report);
    console_tell(
        console,
        "stages:  prepare %s; then, overlapping: read %s, filter %s, backproject %s (%.*f GUPS), write %s",
        text_duration(prepare_seconds).text, text_duration(report->read_seconds).text,
        text_duration(report->filter_seconds).text, text_duration(report->backproject_seconds).text,
        gups < 10 ? 2 : 0, gups, text_duration(report->write_seconds).text);
    console_tell(console, "wrote %s (%s) in %s", attempt->given->output.path,
                 text_bytes(attempt->job.disk.needed_bytes).text, text_duration(total_seconds).text);
    return console_print_json(console, result_json(attempt, prepare_seconds, total_seconds), error);
}

static bool lead(struct attempt *attempt, struct console *console, struct error *error)
{
    const struct config *config = attempt->given;
    const double prepare_seconds = clock_seconds() - console->start_seconds;
    if (attempt->is_done) {
        console_tell(console, "%s is finished already, from the same inputs and settings",
                     config->output.path);
        return console_print_json(console, result_json_of_done(attempt, prepare_seconds), error);
    }
    struct report *html_report = config->output.report ? report_start(config, &attempt->job) : NULL;
    summary_write(&attempt->job, console, console_tell);
    if (attempt->cluster->size > 1)
        console_tell(console, "ranks:   %d, each with a share like this one; the progress is that of rank 0",
                     attempt->cluster->size);
    console_set_activity(console, "reconstructing");
    bool ok = attempt_write(attempt, report_keeper(html_report), error);
    console_set_activity(console, NULL);
    if (ok && !attempt->must_repeat) {
        const struct report_facts facts = {
            .run = &attempt->report, .prepare_seconds = prepare_seconds, .attempt = attempt};
        companions_save(config, &attempt->job, attempt->fingerprint, html_report, facts, console);
        ok = tell_result(attempt, prepare_seconds, console, error);
    }
    report_free(html_report);
    return ok;
}

static bool follow(struct attempt *attempt, struct error *error)
{
    if (attempt->is_done)
        return true;
    struct report *samples = attempt->given->output.report ? report_start_sampling(&attempt->job) : NULL;
    const bool ok = attempt_write(attempt, report_keeper(samples), error);
    report_free(samples);
    return ok;
}

static bool reconstruct(const struct config *config, struct cluster *cluster, struct job_supplies supplies,
                        struct console *console, struct error *error)
{
    struct config given = *config;
    double revised_range[2];
    const struct console_mark mark = console_mark(console);
    for (;;) {
        struct attempt attempt;
        const bool ok = attempt_prepare(&given, supplies, console->options->resume, cluster,
                                        &console->observer, &attempt, error) &&
                        (cluster->rank == 0 ? lead(&attempt, console, error) : follow(&attempt, error));
        /* A resumed run has the first run's leave to overwrite. */
        given.output.overwrite = attempt.job.config.output.overwrite;
        attempt_close(&attempt);
        if (!ok || !attempt.must_repeat)
            return ok;
        memcpy(revised_range, attempt.revised_range, sizeof revised_range);
        supplies.revised_range = revised_range;
        console_forget_since(console, mark);
    }
}

/* What was said of a run that is given up does not belong in the report of the next. */
static bool reconstruct_watching(const struct config *config, struct cluster *cluster,
                                 struct job_supplies supplies, struct console *console, struct error *error)
{
    const char *hindrance = cluster->size > 1          ? "a run on several ranks"
                            : console->options->resume ? "--resume"
                                                       : NULL;
    /* A result that is there may be this very job's, which only the whole scan can tell. */
    struct config watched = *config;
    watched.output.overwrite |= console->options->resume;
    bool ok = watch_create(&watched, hindrance, &console->observer, &supplies.watch, error);
    if (!cluster_agree(cluster, ok, error) || !ok) {
        if (ok)
            watch_destroy(supplies.watch);
        return false;
    }
    do {
        const struct console_mark mark = console_mark(console);
        ok = reconstruct(config, cluster, supplies, console, error);
        if (!ok)
            console_forget_since(console, mark);
    } while (!ok && cluster->size == 1 && watch_wants_retry(supplies.watch, error));
    watch_destroy(supplies.watch);
    return ok;
}

bool command_reconstruct(const struct config *config, struct cluster *cluster, struct kit_loan *loan,
                         struct console *console, struct error *error)
{
    const bool may_start = cluster->rank > 0 || companions_check(config, console, error);
    return cluster_agree(cluster, may_start, error) && may_start &&
           (console->options->watch ? reconstruct_watching : reconstruct)(
               config, cluster, (struct job_supplies){.loan = loan}, console, error);
}
