/* Reconstructs from files to files: the runs that it takes, on each MPI rank, with or without --watch. */
#include "api/companions.h"
#include "api/operations.h"
#include "api/result_json.h"
#include "api/summary.h"
#include "api/time_series.h"

#include <string.h>

static bool lead(struct run *run, struct session *session, cJSON **result, struct error *error)
{
    const struct config *config = run->given;
    const double prepare_seconds = session_seconds(session);
    if (run->is_done) {
        observer_note(&session->observer, NOTE_STATUS,
                      "%s is finished already, from the same inputs and settings", config->output.path);
        *result = result_json_of_done(run, prepare_seconds);
        return true;
    }
    struct report *html_report = config->output.report ? report_start(config, &run->job) : NULL;
    summary_tell(&run->job, session);
    if (run->cluster->size > 1)
        observer_note(&session->observer, NOTE_STATUS,
                      "ranks:   %d MPI ranks share the slices; the plan and the progress are those of rank 0",
                      run->cluster->size);
    observer_stage(&session->observer, "reconstructing");
    const bool ok = run_write(run, report_slice_observer(html_report), error);
    observer_stage(&session->observer, NULL);
    if (ok && !run->must_repeat) {
        const struct report_facts facts = {
            .stages = &run->report, .prepare_seconds = prepare_seconds, .run = run};
        companions_save(config, &run->job, run->fingerprint, html_report, facts, session);
        summary_tell_of_end(&run->job, &run->report, prepare_seconds, session);
        *result = result_json(run, prepare_seconds, session);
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
                        struct watch *watch, struct session *session, cJSON **result, struct error *error)
{
    struct config given = *config;
    double revised_range[2];
    const struct session_mark mark = session_mark(session);
    for (;;) {
        struct run run;
        const bool ok = run_prepare(&given, supplies, watch, session->options.resumes, cluster,
                                    &session->observer, &run, error) &&
                        (cluster->rank == 0 ? lead(&run, session, result, error) : follow(&run, error));
        /* A resumed run inherits the first run's --overwrite, and so must its repetition. */
        given.output.overwrite = run.job.config.output.overwrite;
        if (!ok)
            *result = summary_refusal_json(&run.job, session, error);
        run_close(&run);
        if (!ok || !run.must_repeat)
            return ok;
        memcpy(revised_range, run.revised_range, sizeof revised_range);
        supplies.revised_range = revised_range;
        session_forget_since(session, mark);
    }
}

/* With --watch, a run may have to start over. Its warnings are then dropped, so that the report shows only
 * those of the last run. */
static bool reconstruct_watching(const struct config *config, struct cluster *cluster,
                                 struct job_supplies supplies, struct session *session, cJSON **result,
                                 struct error *error)
{
    const char *wait_reason = cluster->size > 1          ? "a run on several ranks"
                              : session->options.resumes ? "--resume"
                                                         : NULL;
    /* With --resume, an existing volume may be this job's. That can be told only from the complete scan, so
     * do not refuse it yet. */
    struct config watched = *config;
    watched.output.overwrite |= session->options.resumes;
    struct watch *watch = NULL;
    bool ok = watch_create(&watched, wait_reason, &session->observer, &watch, error);
    if (!cluster_agree(cluster, ok, error) || !ok) {
        if (ok)
            watch_destroy(watch);
        return false;
    }
    do {
        const struct session_mark mark = session_mark(session);
        cJSON_Delete(*result);
        *result = NULL;
        ok = reconstruct(config, cluster, supplies, watch, session, result, error);
        if (!ok)
            session_forget_since(session, mark);
    } while (!ok && cluster->size == 1 && watch_wants_retry(watch, error));
    watch_destroy(watch);
    return ok;
}

bool reconstruct_files(const struct config *config, struct cluster *cluster, struct resource_lease *lease,
                       struct session *session, cJSON **result, struct error *error)
{
    if (config->projections.has_windows)
        return time_series_reconstruct(config, cluster, lease, session, result, error);
    const bool may_start = cluster->rank > 0 || companions_check(config, session, error);
    uint64_t bytes_read = 0;
    const struct job_supplies supplies = {.lease = lease, .bytes_read = &bytes_read};
    return cluster_agree(cluster, may_start, error) && may_start &&
           (session->options.watches ? reconstruct_watching(config, cluster, supplies, session, result, error)
                                     : reconstruct(config, cluster, supplies, NULL, session, result, error));
}
