#include "app/companions.h"

#include "config/resolved.h"
#include "core/clock.h"
#include "io/file.h"
#include "io/result_companion.h"
#include "recon/resume/attempt.h"
#include "recon/resume/fingerprint.h"

#include <stdlib.h>

static const char PROGRAM[] = "fdkrecon " FDK_VERSION " (" FDK_BUILD_KIND ")";
static const char REPORT_ENDING[] = ".report.html";

static void save_config(const struct config *given, const struct job *job, const cJSON *fingerprint)
{
    /* With the count, a scan that has since lost or gained a file is refused. */
    struct config config = job->config;
    config.projections.count = job->scan.projections.list.count;
    char devices[1024] = "";
    for (int i = 0; i < job->devices.count; i++)
        text_append(devices, sizeof devices, "%s%s", i ? ", " : "", job->devices.entries[i].info.name);
    struct error error;
    char *path = result_companion_path(config.output.path, ".config.json");
    if (!(path || OUT_OF_MEMORY(&error, "a path")) ||
        !resolved_config_save(&config, given, PROGRAM, devices,
                              fingerprint ? fingerprint_digest(fingerprint).text : NULL, path, &error))
        observer_note(job->observer, NOTE_WARNING, "the volume is whole, but its config was not saved: %s",
                      error.message);
    if (!path)
        result_companion_remove(config.output.path, ".config.json", &error);
    free(path);
}

/* One that is there describes the result that was replaced. */
static void remove_report(const char *output_path, struct console *console)
{
    struct error error;
    if (!result_companion_remove(output_path, REPORT_ENDING, &error))
        observer_note(&console->observer, NOTE_WARNING, "a report of an earlier result may be left: %s",
                      error.message);
}

static void save_report(struct report *report, const char *output_path, struct report_facts facts,
                        struct console *console)
{
    char *name = result_companion_path(output_path, ""),
         *path = result_companion_path(output_path, REPORT_ENDING);
    if (!facts.title && name)
        facts.title = path_name(name);
    facts.version = PROGRAM;
    facts.total_seconds = clock_seconds() - console->start_seconds;
    facts.warnings = &console->warnings;
    facts.notices = &console->notices;
    struct html page = {0};
    struct error error;
    if (((name && path) || OUT_OF_MEMORY(&error, "a path")) &&
        (!console->has_lost_note || OUT_OF_MEMORY(&error, "its warnings")) &&
        report_compose(report, &facts, &page, &error) &&
        result_companion_save(path, page.bytes, page.count, &error)) {
        console_tell(console, "report:  %s", path);
    } else {
        observer_note(&console->observer, NOTE_WARNING, "the report was not saved: %s", error.message);
        remove_report(output_path, console);
    }
    html_free(&page);
    free(path);
    free(name);
}

void companions_save(const struct config *given, const struct job *job, const cJSON *fingerprint,
                     struct report *report, struct report_facts facts, struct console *console)
{
    const struct attempt *attempt = facts.attempt;
    save_config(given, job, fingerprint);
    const bool has_samples = !attempt || attempt->has_all_keepsakes;
    if (given->output.report && !has_samples)
        observer_note(&console->observer, NOTE_WARNING, "there is no report: %s",
                      attempt->keepsake_error.message);
    if (given->output.report && has_samples)
        save_report(report, given->output.path, facts, console);
    else
        remove_report(given->output.path, console);
}
