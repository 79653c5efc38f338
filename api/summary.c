#include "api/summary.h"

struct summary summary_of(const struct job *job, bool is_verbose)
{
    struct summary summary = {{""}};
    const struct grid *grid = &job->parameters.grid;
    const double *voxel_mm = grid->voxel_mm;
    char kind[256], voxel[96] = "", workers[1024] = "";
    job_describe_scan(job, kind, sizeof kind);
    text_append(voxel, sizeof voxel, "%.6g", voxel_mm[0]);
    if (voxel_mm[1] != voxel_mm[0] || voxel_mm[2] != voxel_mm[0])
        text_append(voxel, sizeof voxel, " x %.6g x %.6g", voxel_mm[1], voxel_mm[2]);
    for (int i = 0; i < job->resources.devices.count; i++) {
        const struct worker_device *entry = &job->resources.devices.entries[i];
        text_append(workers, sizeof workers, "%s%s (%s)", i ? ", " : "", entry->label,
                    entry->ordinal == DEVICE_CPU ? entry->info.details : entry->info.name);
    }
    const int lanes = job->parameters.layout.lanes, slabs = job->plan.slab_count;
    text_append(summary.lines[0], sizeof summary.lines[0], "scan:    %d projections of %d x %d %s; %s",
                job->scan.view_count, job->scan.transform.columns, job->scan.transform.rows,
                job->scan.projections.stored_type, kind);
    text_append(summary.lines[1], sizeof summary.lines[1],
                "volume:  %d x %d x %d voxels of %s mm, centred at (%g, %g, %g)", grid->size[0],
                grid->size[1], grid->size[2], voxel, grid->center_mm[0], grid->center_mm[1],
                grid->center_mm[2]);
    const struct short_text packing = text_short(", %d lane%s,", lanes, lanes > 1 ? "s" : "");
    text_append(summary.lines[2], sizeof summary.lines[2], "plan:    %d slab%s%s on %s", slabs,
                slabs != 1 ? "s" : "", is_verbose ? packing.text : "", workers);
    return summary;
}

void summary_tell(const struct job *job, struct session *session)
{
    const struct summary summary = summary_of(job, session->options.is_verbose);
    for (int i = 0; i < COUNT_OF(summary.lines); i++)
        observer_note(&session->observer, NOTE_STATUS, "%s", summary.lines[i]);
}

void summary_tell_of_end(const struct job *job, const struct pipeline_report *stages, double prepare_seconds,
                         struct session *session)
{
    const double gups = pipeline_report_gups(stages);
    const struct short_text rate = text_short(" (%.*f GUPS)", gups < 10 ? 2 : 0, gups);
    observer_note(&session->observer, NOTE_STATUS,
                  "stages:  prepare %s; then in parallel: read %s, filter %s, backproject %s%s, write %s",
                  text_duration(prepare_seconds).text, text_duration(stages->read_seconds).text,
                  text_duration(stages->filter_seconds).text, text_duration(stages->backproject_seconds).text,
                  session->options.is_verbose ? rate.text : "", text_duration(stages->write_seconds).text);
    const char *path = job->config.output.path;
    observer_note(&session->observer, NOTE_STATUS, "wrote %s (%s) in %s", path ? path : "the volume's array",
                  text_bytes(job->disk.needed_bytes).text, text_duration(session_seconds(session)).text);
}

cJSON *summary_with_verdict(cJSON *result, const struct job *job, const struct session *session,
                            const char *refusal)
{
    cJSON *residual = fit_is_measured(&job->fit) ? json_number(text_rounded(job->fit.residual.plain, 4))
                                                 : cJSON_CreateNull();
    result = json_with(result, "findings", session_findings_json(session, refusal));
    return json_with(result, "fit", json_with(cJSON_CreateObject(), "residual", residual));
}

cJSON *summary_refusal_json(const struct job *job, const struct session *session, const struct error *error)
{
    if (error->kind != ERROR_REFUSED || !text_is_finding(error->message))
        return NULL;
    return summary_with_verdict(json_with(cJSON_CreateObject(), "error", cJSON_CreateString(error->message)),
                                job, session, error->message);
}

cJSON *summary_json(const struct job *job, const struct session *session)
{
    char kind[256];
    job_describe_scan(job, kind, sizeof kind);
    const struct scan *scan = &job->scan;
    cJSON *result =
        json_with(cJSON_CreateObject(), "geometry", config_section_to_json(&job->config, "geometry"));
    result = json_with(result, "volume", config_section_to_json(&job->config, "volume"));
    result =
        json_with(result, "projections",
                  summary_projections_json(scan->view_count, scan->transform.columns, scan->transform.rows));
    result = json_with(result, "scan", cJSON_CreateString(kind));
    result =
        json_with(result, "output",
                  job->config.output.path ? cJSON_CreateString(job->config.output.path) : cJSON_CreateNull());
    result = summary_with_verdict(result, job, session, NULL);
    result = json_with_number(result, "lanes", job->parameters.layout.lanes);
    return json_with_number(result, "slabs", job->plan.slab_count);
}

cJSON *summary_device_json(const struct worker_device *device)
{
    cJSON *name = device->ordinal == DEVICE_CPU ? cJSON_CreateString("cpu") : json_number(device->ordinal);
    return json_with(json_with(cJSON_CreateObject(), "device", name), "name",
                     cJSON_CreateString(device->info.name));
}

cJSON *summary_projections_json(int count, int columns, int rows)
{
    cJSON *projections = json_with_number(cJSON_CreateObject(), "count", count);
    return json_with_number(json_with_number(projections, "columns", columns), "rows", rows);
}
