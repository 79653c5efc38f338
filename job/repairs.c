#include "job/repairs.h"

#include <string.h>

/* The first opening has given the notes, and a watched scan must still be confirmed at the end. */
static bool reopen_scan(struct job *job, struct error *error)
{
    const struct source_growth growth = job->scan.projections.growth;
    const uint64_t bytes_read = scan_bytes_read(&job->scan) + storage_bytes_read(&job->storage);
    const struct observer silent = observer_silenced(job->observer);
    storage_close(&job->storage);
    job->resources.held_bytes = 0;
    scan_free(&job->scan);
    if (!scan_open(&job->config, job->supplies.inputs, job->resources.pool, &silent, &job->scan, error))
        return false;
    job->scan.files->projections.bytes_read += bytes_read;
    job->scan.projections.growth = growth;
    if (growth.confirm)
        scan_files_allow_changes(job->scan.files);
    return job_open_storage(job, error);
}

static bool decides_pixels(const char *name)
{
    return strstr(name, "projections.") == name && strcmp(name, "projections.leave_out") != 0 &&
           strcmp(name, "projections.values") != 0;
}

bool job_change_key(struct job *job, const char *name, cJSON *value, struct error *error)
{
    const bool was_reading_ahead = storage_stop_reading_ahead(&job->storage);
    if (!config_change(&job->config, &job->changes, name, value, error) ||
        !(decides_pixels(name) ? reopen_scan(job, error) : scan_set_repairs(&job->config, &job->scan, error)))
        return false;
    if (was_reading_ahead)
        storage_start_filling(&job->storage);
    return true;
}

bool job_adopt_changes(struct job *job, const cJSON *values, struct error *error)
{
    job->is_settled = true;
    for (const cJSON *value = cJSON_IsObject(values) ? values->child : NULL; value; value = value->next)
        if (!job_change_key(job, value->string, cJSON_Duplicate(value, true), error))
            return WITHIN(error, "the repairs of the first run");
    return true;
}

/* The lines that the config lists, and then the fit's, in the whole image's pixels. A line that fails to an
 * end of the scan is listed to that end, also if the projections there are not used. */
static cJSON *with_failed_lines(const struct number_rows *listed, const struct fit *fit, bool is_row,
                                const struct scan *scan)
{
    const int origin = is_row ? scan->transform.top : scan->transform.left, bin = scan->transform.bin;
    cJSON *list = json_number_rows(listed->numbers, listed->count, 4);
    for (const struct failed_line *line = fit->lines; line < fit->lines + fit->line_count; line++) {
        const int end = span_end(line->views);
        if (line->is_row != is_row)
            continue;
        const double entry[4] = {origin + bin * line->lines.first, origin + bin * span_end(line->lines) - 1,
                                 line->views.first ? scan_image_of(scan, line->views.first) : 0,
                                 end < scan->view_count ? scan_image_of(scan, end - 1)
                                                        : scan->projections.count - 1};
        list = json_with(list, NULL, json_numbers(entry, 4));
    }
    return list;
}

static cJSON *with_bad_views(const struct number_rows *listed, const struct fit *fit, const struct scan *scan)
{
    cJSON *list = json_number_rows(listed->numbers, listed->count, 2);
    for (int view = 0; view < fit->view_count; view++) {
        if (fit->faults[view] == VIEW_GOOD)
            continue;
        const int first = view;
        while (view + 1 < fit->view_count && fit->faults[view + 1] != VIEW_GOOD)
            view++;
        const double entry[2] = {scan_image_of(scan, first), scan_image_of(scan, view)};
        list = json_with(list, NULL, json_numbers(entry, 2));
    }
    return list;
}

static bool extend_key(struct job *job, const char *name, int listed, cJSON *list, struct error *error)
{
    if (!list || cJSON_GetArraySize(list) > listed)
        return job_change_key(job, name, list, error);
    cJSON_Delete(list);
    return true;
}

bool job_repair_faults(struct job *job, const struct fit *fit, struct error *error)
{
    const struct number_rows *columns = &job->config.corrections.failed_columns,
                             *rows = &job->config.corrections.failed_rows,
                             *left_out = &job->config.projections.leave_out;
    const struct scan *scan = &job->scan;
    return extend_key(job, "corrections.failed_columns", columns->count,
                      with_failed_lines(columns, fit, false, scan), error) &&
           extend_key(job, "corrections.failed_rows", rows->count, with_failed_lines(rows, fit, true, scan),
                      error) &&
           extend_key(job, "projections.leave_out", left_out->count, with_bad_views(left_out, fit, scan),
                      error);
}
