/* Reconstructs from the caller's arrays, or into one. */
#include "api/companions.h"
#include "api/operations.h"
#include "api/result_json.h"
#include "api/summary.h"
#include "engine/array.h"
#include "job/execute.h"
#include "job/prepare.h"
#include "job/range.h"
#include "run/resume/fingerprint.h"
#include "run/resume/recovery.h"

/* The slices go to the caller's array, to the report's samples, or to both. */
struct outputs {
    const struct sink *array, *samples;
};

static bool write_to_outputs(void *context, struct span slices, const void *voxels, struct error *error)
{
    const struct outputs *outputs = context;
    return (!outputs->array || outputs->array->write(outputs->array->context, slices, voxels, error)) &&
           (!outputs->samples || outputs->samples->write(outputs->samples->context, slices, voxels, error));
}

static bool write_files(const struct config *given, const struct job *job, const struct sink *array,
                        struct session *session, struct pipeline_report *stages, struct error *error)
{
    const struct report_facts facts = {.stages = stages, .prepare_seconds = session_seconds(session)};
    struct report *report = given->output.report ? report_start(given, job) : NULL;
    struct outputs outputs = {array, report_sink(report)};
    cJSON *fingerprint = NULL;
    const bool ok =
        fingerprint_take(given, job->scan.files, &fingerprint, error) &&
        job_write_volume(job, &(struct sink){write_to_outputs, .context = &outputs}, stages, error);
    observer_stage(&session->observer, NULL);
    if (ok)
        companions_save(given, job, fingerprint, report, facts, session);
    cJSON_Delete(fingerprint);
    report_free(report);
    return ok;
}

static bool write_array(const struct job *job, const struct sink *array, struct pipeline_report *stages,
                        struct error *error)
{
    const bool ok = job_execute(job, array, stages, error);
    observer_stage(job->observer, NULL);
    if (ok)
        job_tell_of_counts(job, job->plan.raw_rows, &stages->counters);
    return ok;
}

static bool run_job(const struct config *given, struct job *job, const struct array_supplier *outputs,
                    struct session *session, cJSON **result, struct error *error)
{
    struct strided_array volume;
    if (!job_open_scan(job, error))
        return false;
    job_read_ahead(job);
    if (!job_prepare_opened(job, error) ||
        (outputs->supply && !array_supply_volume(outputs, &job->parameters.grid,
                                                 job->parameters.encoding.type, &volume, error)) ||
        !job_resolve_final_range(job, error))
        return false;
    const double prepare_seconds = session_seconds(session);
    const struct sink sink = array_sink(&volume);
    struct pipeline_report stages;
    summary_tell(job, session);
    observer_stage(&session->observer, "reconstructing");
    if (given->output.path ? !write_files(given, job, outputs->supply ? &sink : NULL, session, &stages, error)
                           : !write_array(job, &sink, &stages, error))
        return false;
    summary_tell_of_end(job, &stages, prepare_seconds, session);
    *result = result_json_of_job(job, &stages, prepare_seconds, session);
    return true;
}

bool reconstruct_arrays(const struct config *config, const struct operands *operands, struct session *session,
                        cJSON **result, struct error *error)
{
    if (config->projections.has_windows)
        return REFUSE(error, "projections.windows needs all data in files; with arrays, reconstruct each "
                             "window by itself, with projections.range");
    if (!companions_check(config, session, error) ||
        (config->output.path && !recovery_check_discardable(config->output.path, &session->observer, error)))
        return false;
    struct job job;
    const bool ok = job_start(config, operands->supplies, &session->observer, &job, error) &&
                    run_job(config, &job, &operands->outputs, session, result, error);
    if (!ok)
        *result = summary_refusal_json(&job, session, error);
    job_free(&job);
    return ok;
}
