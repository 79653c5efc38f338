/* Prepares a job without running it, and tells the memory, disk and time needed. */
#include "api/companions.h"
#include "api/operations.h"
#include "api/summary.h"
#include "job/prepare.h"
#include "report/verdict.h"
#include "run/forecast.h"

static void print_plan(const struct job *job, const struct forecast *forecast, struct session *session)
{
    const struct plan *plan = &job->plan;
    const struct summary summary = summary_of(job, session->options.is_verbose);
    for (int i = 0; i < COUNT_OF(summary.lines); i++)
        SESSION_PRINT(session, "%s", summary.lines[i]);
    SESSION_PRINT(session, "verdict: %s", verdict_of(&job->fit, &session->warnings, &session->notices).text);
    const struct capacity *capacity = &plan_largest_worker(plan)->capacity;
    SESSION_PRINT(session, "slabs:   up to %d slices and %d detector rows each", capacity->slices,
                  capacity->raw_rows);
    SESSION_PRINT(session, "memory:  %s on the host, of %s free", text_bytes(plan->memory.host_bytes).text,
                  text_bytes(job->resources.available_bytes).text);
    for (int i = 0; i < job->resources.devices.count; i++) {
        const struct worker_device *entry = &job->resources.devices.entries[i];
        const struct short_text bytes = text_bytes(plan->memory.device_bytes[i]);
        if (entry->backend->uses_host_memory)
            SESSION_PRINT(session, "         %s of that for worker %d (%s)", bytes.text, i + 1, entry->label);
        else
            SESSION_PRINT(session, "         %s for worker %d (%s), of %s free", bytes.text, i + 1,
                          entry->label, text_bytes(entry->info.free_bytes).text);
        if (plan->workers[i].capacity.slices < capacity->slices)
            SESSION_PRINT(session, "         its slabs have up to %d slices",
                          plan->workers[i].capacity.slices);
    }
    if (job->config.output.path)
        SESSION_PRINT(session, "disk:    %s for %s, of %s free", text_bytes(job->disk.needed_bytes).text,
                      job->config.output.path, text_bytes(job->disk.free_bytes).text);
    SESSION_PRINT(session, "time:    about %s; the bottleneck is %s",
                  text_duration(forecast->total_seconds).text, forecast->bottleneck);
    SESSION_PRINT(session, "         start %s; reading %s, copying %s, computing %s, writing %s",
                  text_duration(forecast->start_seconds).text, text_duration(forecast->read_seconds).text,
                  text_duration(forecast->link_seconds).text, text_duration(forecast->compute_seconds).text,
                  text_duration(forecast->write_seconds).text);
}

static cJSON *plan_json(const struct job *job, const struct forecast *forecast, const struct session *session)
{
    cJSON *workers = cJSON_CreateArray();
    for (int i = 0; i < job->resources.devices.count; i++)
        workers = json_with(workers, NULL,
                            json_with_number(summary_device_json(&job->resources.devices.entries[i]),
                                             "memory_bytes", (double)job->plan.memory.device_bytes[i]));
    cJSON *seconds = json_with_number(cJSON_CreateObject(), "total", forecast->total_seconds);
    seconds = json_with_number(seconds, "start", forecast->start_seconds);
    seconds = json_with_number(seconds, "read", forecast->read_seconds);
    seconds = json_with_number(seconds, "copy", forecast->link_seconds);
    seconds = json_with_number(seconds, "compute", forecast->compute_seconds);
    seconds = json_with_number(seconds, "write", forecast->write_seconds);

    cJSON *result = json_with(summary_json(job, session), "workers", workers);
    result = json_with_number(result, "host_memory_bytes", (double)job->plan.memory.host_bytes);
    result = json_with_number(result, "disk_needed_bytes",
                              job->config.output.path ? (double)job->disk.needed_bytes : 0);
    result = json_with_number(result, "disk_free_bytes", (double)job->disk.free_bytes);
    result = json_with(result, "expected_seconds", seconds);
    return json_with(result, "bottleneck", cJSON_CreateString(forecast->bottleneck));
}

bool operation_check(const struct config *config, const struct operands *operands, struct session *session,
                     cJSON **result, struct error *error)
{
    if (!companions_check(config, session, error))
        return false;
    struct job job;
    struct forecast forecast;
    const bool ok = job_start(config, operands->supplies, &session->observer, &job, error) &&
                    job_open_scan(&job, error) && job_prepare_opened(&job, error) &&
                    forecast_job(&job, session_seconds(session), &forecast, error);
    if (ok)
        print_plan(&job, &forecast, session);
    *result = ok ? plan_json(&job, &forecast, session) : summary_refusal_json(&job, session, error);
    job_free(&job);
    return ok;
}
