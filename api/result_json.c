#include "api/result_json.h"

#include "api/summary.h"
#include "run/watch/watch.h"

static cJSON *corrections_json(const struct correction_findings *findings,
                               const struct slab_counters *counters)
{
    cJSON *result = json_with_number(cJSON_CreateObject(), "bad_pixels", (double)findings->bad_pixels);
    result = json_with_number(result, "filled_samples", (double)counters->counts[PIXEL_FILLED]);
    result = json_with_number(result, "clamped_samples", (double)counters->counts[PIXEL_CLAMPED]);
    result = json_with_number(result, "zingers", (double)counters->counts[PIXEL_ZINGER]);
    result = json_with_number(result, "ring_strength", findings->ring_strength);
    result = json_with_number(result, "flux_drift", findings->flux_drift);
    result =
        json_with(result, "air_levels",
                  findings->air_levels[1] > 0 ? json_numbers(findings->air_levels, 2) : cJSON_CreateNull());
    result = json_with_number(result, "odd_flats", findings->odd_flats);
    return json_with_number(result, "odd_darks", findings->odd_darks);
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

static cJSON *seconds_json(const struct pipeline_report *report, double prepare_seconds, double total_seconds)
{
    cJSON *seconds = json_with_number(cJSON_CreateObject(), "total", total_seconds);
    seconds = json_with_number(seconds, "prepare", prepare_seconds);
    seconds = json_with_number(seconds, "read", report->read_seconds);
    seconds = json_with_number(seconds, "filter", report->filter_seconds);
    seconds = json_with_number(seconds, "backproject", report->backproject_seconds);
    seconds = json_with_number(seconds, "write", report->write_seconds);
    return json_with_number(seconds, "longest_launch", report->longest_launch_seconds);
}

static cJSON *with_workers(cJSON *list, const struct rank_report *report, int rank)
{
    for (int i = 0; i < report->worker_count; i++) {
        struct worker_device device = {.ordinal = report->workers[i].ordinal};
        text_append(device.info.name, sizeof device.info.name, "%s", report->workers[i].name);
        cJSON *worker =
            json_with_number(summary_device_json(&device), "slices", report->run.worker_slices[i]);
        list = json_with(list, NULL, json_with_number(worker, "rank", rank));
    }
    return list;
}

static cJSON *with_ranks(cJSON *result, const struct run *run)
{
    cJSON *ranks = cJSON_CreateArray(), *workers = cJSON_CreateArray();
    for (int i = 0; run->ranks && i < run->cluster->size; i++) {
        const struct rank_report *report = &run->ranks[i];
        cJSON *rank = json_with(json_with_number(cJSON_CreateObject(), "rank", i), "host",
                                cJSON_CreateString(report->host));
        rank = json_with_number(rank, "threads", report->threads);
        rank = json_with_number(rank, "slabs", report->run.slab_count);
        rank = json_with_number(rank, "bytes_read", (double)report->run.bytes_read);
        ranks =
            json_with(ranks, NULL, json_with(rank, "workers", with_workers(cJSON_CreateArray(), report, i)));
        workers = with_workers(workers, report, i);
    }
    result = json_with_number(result, "earlier_slices", run->resumed_slices);
    return json_with(json_with(result, "workers", workers), "ranks", ranks);
}

cJSON *result_json_of_done(const struct run *run, double total_seconds)
{
    const struct scan *scan = &run->job.scan;
    cJSON *result = cJSON_CreateObject();
    static const char *const sections[] = {"geometry", "volume"};
    for (int i = 0; i < COUNT_OF(sections); i++) {
        const cJSON *saved = json_find(run->saved_config, sections[i]);
        result = json_with(result, sections[i], saved ? cJSON_Duplicate(saved, true) : cJSON_CreateNull());
    }
    const cJSON *verdict = json_find(run->saved_config, "_verdict");
    for (const cJSON *member = cJSON_IsObject(verdict) ? verdict->child : NULL; member; member = member->next)
        result = json_with(result, member->string, cJSON_Duplicate(member, true));
    result =
        json_with(result, "projections",
                  summary_projections_json(scan->view_count, scan->transform.columns, scan->transform.rows));
    result = json_with(result, "output", cJSON_CreateString(run->job.config.output.path));
    result = json_with(result, "seconds", seconds_json(&run->report, total_seconds, total_seconds));
    result = json_with_number(json_with_number(result, "slabs", 0), "gups", 0);
    return with_ranks(json_with_number(result, "bytes_read", 0), run);
}

cJSON *result_json_of_job(const struct job *job, const struct pipeline_report *report, double prepare_seconds,
                          const struct session *session)
{
    cJSON *result = summary_json(job, session);
    cJSON_DeleteItemFromObjectCaseSensitive(result, "slabs");
    result = json_with_number(result, "slabs", report->slab_count);
    result = json_with(result, "seconds", seconds_json(report, prepare_seconds, session_seconds(session)));
    result = json_with_number(result, "gups", pipeline_report_gups(report));
    result = json_with_number(result, "bytes_read", (double)report->bytes_read);
    result = json_with_number(result, "clipped_voxels",
                              (double)(report->counters.clipped[0] + report->counters.clipped[1]));
    result = json_with(result, "encoding", encoding_json(&job->config.output.encoding));
    return json_with(result, "corrections", corrections_json(&job->calibration.findings, &report->counters));
}

cJSON *result_json(const struct run *run, double prepare_seconds, const struct session *session)
{
    cJSON *result = result_json_of_job(&run->job, &run->report, prepare_seconds, session);
    if (run->watch)
        result = json_with(result, "watch", watch_json(watch_report(run->watch)));
    return with_ranks(result, run);
}
