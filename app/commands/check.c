/* `fdkrecon check`: prepares a job without running it, and prints the memory, disk and time needed. */
#include "api/companions.h"
#include "api/summary.h"
#include "app/commands/commands.h"
#include "job/prepare.h"
#include "report/verdict.h"
#include "run/forecast.h"

static void print_plan(const struct job *job, const struct forecast *forecast, struct console *console)
{
    const struct plan *plan = &job->plan;
    const struct summary summary = summary_of(job, console->options->verbose);
    for (int i = 0; i < COUNT_OF(summary.lines); i++)
        console_print(console, "%s", summary.lines[i]);
    console_print(console, "verdict: %s",
                  verdict_of(&job->fit, &console->session.warnings, &console->session.notices).text);
    const struct capacity *capacity = &plan_largest_worker(plan)->capacity;
    console_print(console, "slabs:   up to %d slices and %d detector rows each", capacity->slices,
                  capacity->raw_rows);
    console_print(console, "memory:  %s on the host, of %s free", text_bytes(plan->memory.host_bytes).text,
                  text_bytes(job->resources.available_bytes).text);
    for (int i = 0; i < job->resources.devices.count; i++) {
        const struct worker_device *entry = &job->resources.devices.entries[i];
        const struct short_text bytes = text_bytes(plan->memory.device_bytes[i]);
        if (entry->backend->uses_host_memory)
            console_print(console, "         %s of that for worker %d (%s)", bytes.text, i + 1, entry->label);
        else
            console_print(console, "         %s for worker %d (%s), of %s free", bytes.text, i + 1,
                          entry->label, text_bytes(entry->info.free_bytes).text);
        if (plan->workers[i].capacity.slices < capacity->slices)
            console_print(console, "         its slabs have up to %d slices",
                          plan->workers[i].capacity.slices);
    }
    console_print(console, "disk:    %s for %s, of %s free", text_bytes(job->disk.needed_bytes).text,
                  job->config.output.path, text_bytes(job->disk.free_bytes).text);
    console_print(console, "time:    about %s; the bottleneck is %s",
                  text_duration(forecast->total_seconds).text, forecast->bottleneck);
    console_print(console, "         start %s; reading %s, copying %s, computing %s, writing %s",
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
    result = json_with_number(result, "disk_needed_bytes", (double)job->disk.needed_bytes);
    result = json_with_number(result, "disk_free_bytes", (double)job->disk.free_bytes);
    result = json_with(result, "expected_seconds", seconds);
    return json_with(result, "bottleneck", cJSON_CreateString(forecast->bottleneck));
}

bool command_check(const struct config *config, struct console *console, struct error *error)
{
    if (!companions_check(config, &console->session, error))
        return false;
    struct job job;
    struct forecast forecast;
    bool ok = job_prepare(config, &console->observer, &job, error) &&
              forecast_job(&job, session_seconds(&console->session), &forecast, error);
    if (ok) {
        print_plan(&job, &forecast, console);
        ok = console_print_json(console, plan_json(&job, &forecast, &console->session), error);
    } else {
        cJSON *refusal = summary_refusal_json(&job, &console->session, error);
        struct error ignored;
        if (refusal)
            console_print_json(console, refusal, &ignored);
    }
    job_free(&job);
    return ok;
}
