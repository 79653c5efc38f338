#include "app/summary.h"

#include "config/resolved.h"
#include "core/clock.h"
#include "io/file.h"
#include "io/result_companion.h"
#include "recon/resume/fingerprint.h"

#include <stdlib.h>

static const char PROGRAM[] = "fdkrecon " FDK_VERSION " (" FDK_BUILD_KIND ")";
static const char REPORT_ENDING[] = ".report.html";

void summary_write(const struct job *job, struct console *console, line_writer write)
{
    const struct grid *grid = &job->recipe.grid;
    const double *voxel_mm = grid->voxel_mm;
    char kind[256], voxel[96] = "", workers[1024] = "";
    job_describe_scan(job, kind, sizeof kind);
    text_append(voxel, sizeof voxel, "%.6g", voxel_mm[0]);
    if (voxel_mm[1] != voxel_mm[0] || voxel_mm[2] != voxel_mm[0])
        text_append(voxel, sizeof voxel, " x %.6g x %.6g", voxel_mm[1], voxel_mm[2]);
    for (int i = 0; i < job->devices.count; i++) {
        const struct worker_device *entry = &job->devices.entries[i];
        text_append(workers, sizeof workers, "%s%s (%s)", i ? ", " : "", entry->label,
                    entry->ordinal == DEVICE_CPU ? entry->info.details : entry->info.name);
    }
    const int lanes = job->recipe.layout.lanes, slabs = job->plan.slab_count;
    write(console, "scan:    %d views of %d x %d %s; %s", job->scan.view_count, job->scan.window.columns,
          job->scan.window.rows, job->scan.projections.format.stored_type, kind);
    write(console, "volume:  %d x %d x %d voxels of %s mm, centred at (%g, %g, %g)", grid->size[0],
          grid->size[1], grid->size[2], voxel, grid->center_mm[0], grid->center_mm[1], grid->center_mm[2]);
    write(console, "plan:    %d slab%s, %d lane%s, on %s", slabs, slabs != 1 ? "s" : "", lanes,
          lanes > 1 ? "s" : "", workers);
}

cJSON *summary_json(const struct job *job)
{
    char kind[256];
    job_describe_scan(job, kind, sizeof kind);
    const struct scan *scan = &job->scan;
    cJSON *result =
        json_with(cJSON_CreateObject(), "geometry", config_section_to_json(&job->config, "geometry"));
    result = json_with(result, "volume", config_section_to_json(&job->config, "volume"));
    result = json_with(result, "projections",
                       summary_projections_json(scan->view_count, scan->window.columns, scan->window.rows));
    result = json_with(result, "scan", cJSON_CreateString(kind));
    result = json_with(result, "output", cJSON_CreateString(job->config.output.path));
    result = json_with_number(result, "lanes", job->recipe.layout.lanes);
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

void summary_save_config(const struct config *given, const struct job *job, const cJSON *fingerprint)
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

void summary_save_report(struct report *report, const char *output_path, struct report_facts facts,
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
        summary_remove_report(output_path, console);
    }
    html_free(&page);
    free(path);
    free(name);
}

void summary_remove_report(const char *output_path, struct console *console)
{
    struct error error;
    if (!result_companion_remove(output_path, REPORT_ENDING, &error))
        observer_note(&console->observer, NOTE_WARNING, "a report of an earlier result may be left: %s",
                      error.message);
}
