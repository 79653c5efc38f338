#include "api/companions.h"

#include "api/summary.h"
#include "config/resolved.h"
#include "io/file/file.h"
#include "io/result/companion.h"
#include "run/resume/fingerprint.h"
#include "run/resume/run.h"

#include <stdlib.h>

static const char PROGRAM[] = "fdkrecon " FDK_VERSION " (" FDK_BUILD_KIND ")";
static const char CONFIG_ENDING[] = ".config.json", REPORT_ENDING[] = ".report.html";

static bool is_being_run(const char *path, const struct session *session)
{
    const char *run_path = session->options.config.path;
    struct file_status own, run;
    return run_path && os_status(path, &own) && os_status(run_path, &run) && os_is_same_file(&own, &run);
}

/* Running a saved config unchanged is allowed, since it also describes the new volume. With --set it would
 * have to be replaced. */
static bool check_config(const char *path, const struct session *session, struct error *error)
{
    return result_companion_check(path, error) &&
           (session->options.config.setting_count == 0 || !is_being_run(path, session) ||
            REFUSE(error,
                   "%s is the config being run, and with --set the run would have to replace it; choose "
                   "another output.path, or use --overwrite",
                   path));
}

bool companions_check(const struct config *config, const struct session *session, struct error *error)
{
    const char *output_path = config->output.path;
    bool has_result = false;
    if (!output_path || config->output.overwrite)
        return true;
    char *config_path = result_companion_path(output_path, CONFIG_ENDING),
         *report_path = result_companion_path(output_path, REPORT_ENDING);
    /* If the volume itself exists, skip the check: the run will refuse it or find it finished, which is the
     * more useful message. */
    const bool ok = ((config_path && report_path) || OUT_OF_MEMORY(error, "a path")) &&
                    volume_exists(output_path, &has_result, error) &&
                    (has_result || (check_config(config_path, session, error) &&
                                    (!config->output.report || result_companion_check(report_path, error))));
    free(report_path);
    free(config_path);
    return ok;
}

/* The file may have appeared or been edited during the run, so it is examined again. */
static bool make_way(const char *path, const struct job *job, struct error *error)
{
    bool is_kept = false;
    if (!job->config.output.overwrite && !result_companion_make_way(path, &is_kept, error))
        return false;
    if (is_kept)
        observer_note(job->observer, NOTE_NOTICE,
                      "%s is from release 0.1.0, so edits to it cannot be detected; a copy is kept as "
                      "%s" COMPANION_BACKUP_ENDING,
                      path, path);
    return true;
}

static bool keeps_as_input(const char *path, const struct job *job, const struct session *session)
{
    if (!is_being_run(path, session))
        return false;
    enum companion_state state = COMPANION_FOREIGN;
    struct error ignored;
    if (result_companion_examine(path, &state, &ignored) && state == COMPANION_INTACT)
        return !job->config.output.overwrite;
    /* A config saved by 0.1.0 has no checksum. If it was edited, its fingerprint is stale, so replace it. */
    if (state == COMPANION_UNSIGNED)
        return false;
    observer_note(job->observer, NOTE_NOTICE,
                  "%s is the config being run, so it is kept, and no config is saved with the volume", path);
    return true;
}

static void save_config(const struct config *given, const struct job *job, const cJSON *fingerprint,
                        const struct session *session)
{
    /* Save the projection count, so that a later run notices a lost or added file. */
    struct config config = job->config;
    config.projections.count = job->scan.projections.count;
    char devices[1024] = "";
    for (int i = 0; i < job->resources.devices.count; i++)
        text_append(devices, sizeof devices, "%s%s", i ? ", " : "",
                    job->resources.devices.entries[i].info.name);
    struct error error;
    char *path = result_companion_path(config.output.path, CONFIG_ENDING);
    cJSON *verdict = summary_with_verdict(cJSON_CreateObject(), job, session, NULL);
    const bool ok = ((path && verdict) || OUT_OF_MEMORY(&error, "a path")) &&
                    (keeps_as_input(path, job, session) ||
                     (make_way(path, job, &error) &&
                      resolved_config_save(&config, given, PROGRAM, devices,
                                           fingerprint ? fingerprint_digest(fingerprint).text : NULL, verdict,
                                           path, &error)));
    cJSON_Delete(verdict);
    if (!ok)
        observer_note(job->observer, NOTE_WARNING, "the volume is complete, but its config was not saved: %s",
                      error.message);
    if (!path)
        result_companion_remove(config.output.path, CONFIG_ENDING, false, &error);
    free(path);
}

/* A config cannot name the caller's arrays, so none is saved, and an earlier one would describe another
 * volume. */
static void remove_config(const struct job *job, const struct session *session)
{
    const char *output_path = job->config.output.path;
    struct error error;
    char *path = result_companion_path(output_path, CONFIG_ENDING);
    const bool ok =
        (path || OUT_OF_MEMORY(&error, "a path")) &&
        (keeps_as_input(path, job, session) ||
         result_companion_remove(output_path, CONFIG_ENDING, job->config.output.overwrite, &error));
    if (!ok)
        observer_note(job->observer, NOTE_WARNING,
                      "the config of the previous volume could not be removed: %s", error.message);
    free(path);
}

/* An existing report describes the volume that has just been replaced, so it must go. */
static void remove_report(const struct job *job, struct session *session)
{
    struct error error;
    if (!result_companion_remove(job->config.output.path, REPORT_ENDING, job->config.output.overwrite,
                                 &error))
        observer_note(&session->observer, NOTE_WARNING,
                      "the report of the previous volume could not be removed: %s", error.message);
}

static void save_report(struct report *report, const struct job *job, struct report_facts facts,
                        struct session *session)
{
    const char *output_path = job->config.output.path;
    char *name = result_companion_path(output_path, ""),
         *path = result_companion_path(output_path, REPORT_ENDING);
    if (!facts.title && name)
        facts.title = path_name(name);
    facts.version = PROGRAM;
    facts.total_seconds = session_seconds(session);
    facts.warnings = &session->warnings;
    facts.notices = &session->notices;
    struct html page = {0};
    struct error error;
    if (((name && path) || OUT_OF_MEMORY(&error, "a path")) &&
        (!session->has_lost_note || OUT_OF_MEMORY(&error, "its warnings")) &&
        report_compose(report, &facts, &page, &error) && make_way(path, job, &error) &&
        result_companion_save(path, page.bytes, page.count, &error)) {
        observer_note(&session->observer, NOTE_STATUS, "report:  %s", path);
    } else {
        observer_note(&session->observer, NOTE_WARNING, "the report was not saved: %s", error.message);
        remove_report(job, session);
    }
    html_free(&page);
    free(path);
    free(name);
}

void companions_save(const struct config *given, const struct job *job, const cJSON *fingerprint,
                     struct report *report, struct report_facts facts, struct session *session)
{
    const struct run *run = facts.run;
    const struct scan_inputs *inputs = &job->supplies.inputs;
    if (inputs->projections || inputs->flats || inputs->darks)
        remove_config(job, session);
    else
        save_config(given, job, fingerprint, session);
    const bool has_samples = !run || run->has_all_previews;
    if (given->output.report && !has_samples)
        observer_note(&session->observer, NOTE_WARNING, "there is no report: %s", run->preview_error.message);
    if (given->output.report && has_samples)
        save_report(report, job, facts, session);
    else
        remove_report(job, session);
}
