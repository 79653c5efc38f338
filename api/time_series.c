/* Each window is an ordinary run with its own projections.range, so it reads only its own projections, is
 * checked against its own volume, and has its own journal and saved config. */
#include "api/time_series.h"

#include "config/changes.h"
#include "os/path.h"

#include <stdlib.h>
#include <string.h>

static bool count_projections(const struct config *config, const struct observer *observer, int *count,
                              struct error *error)
{
    const struct observer silent = observer_silenced(observer);
    struct job job;
    const bool ok = job_start(config, (struct job_supplies){.skips_devices = true}, &silent, &job, error) &&
                    scan_open(config, (struct scan_inputs){0}, job.resources.pool, &silent, &job.scan, error);
    *count = job.scan.projections.count;
    job_free(&job);
    return ok;
}

static bool find_range(const struct config *config, const struct session *session, struct span *range,
                       struct error *error)
{
    const struct projections_config *projections = &config->projections;
    if (session->options.watches)
        return REFUSE(error, "projections.windows cannot be used with --watch; wait for the last projection");
    int count = 0;
    if (!count_projections(config, &session->observer, &count, error))
        return false;
    *range = projections->has_range ? span_between(projections->range[0], projections->range[1] + 1)
                                    : (struct span){0, count};
    return projections->windows.count <= range->count ||
           REFUSE(error, "projections.windows.count is %d, but there are only %d projections",
                  projections->windows.count, range->count);
}

/* The number goes before the extension, which has two parts in .nii.gz and .ome.zarr. */
static char *numbered_path(const char *path, int number)
{
    size_t end = strlen(path), name = (size_t)(path_name(path) - path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t place = end;
    for (size_t i = name + 1; i < end; i++)
        if (path[i] == '.' && (place == end || (strncmp(path + place, ".nii.", 5) != 0 &&
                                                strncmp(path + place, ".ome.", 5) != 0)))
            place = i;
    return text_format("%.*s_%04d%s", (int)place, path, number, path + place);
}

/* All windows take the first one's alignment. Otherwise its noise would look like motion of the sample. */
static bool share_alignment(const cJSON *first, struct cluster *cluster, struct config *config,
                            struct config_changes *changes, struct error *error)
{
    static const char *const keys[] = {"axis_offset_px", "axis_tilt_deg", "row_offset_px", "direction"};
    char *text = cluster->rank == 0 ? cJSON_PrintUnformatted(json_find(first, "geometry")) : NULL;
    bool ok =
        cluster_agree(cluster, cluster->rank > 0 || text || OUT_OF_MEMORY(error, "the time series"), error) &&
        cluster_broadcast_text(cluster, 0, &text, error);
    cJSON *geometry = ok ? cJSON_Parse(text) : NULL;
    ok = ok && (geometry || OUT_OF_MEMORY(error, "the time series"));
    for (int i = 0; ok && i < COUNT_OF(keys); i++)
        if (json_find(geometry, keys[i]))
            ok = config_change(config, changes, text_short("geometry.%s", keys[i]).text,
                               cJSON_Duplicate(json_find(geometry, keys[i]), true), error);
    cJSON_Delete(geometry);
    free(text);
    return ok;
}

/* A session of its own keeps the earlier windows' findings out of this one's report. */
static bool reconstruct_window(struct config config, int number, struct span window, struct cluster *cluster,
                               struct resource_lease *lease, struct session *series, cJSON **result,
                               struct error *error)
{
    config.projections.has_windows = false;
    config.projections.has_range = true;
    config.projections.range[0] = window.first;
    config.projections.range[1] = span_end(window) - 1;
    config.output.path = numbered_path(config.output.path, number);
    const struct short_text name =
        text_short("window %d, projections %d to %d", number, window.first, span_end(window) - 1);
    if (cluster->rank == 0)
        observer_note(&series->observer, NOTE_STATUS, "%s", name.text);
    struct session session;
    session_open(&session, series->observer, series->options);
    const bool ok =
        cluster_agree(cluster, config.output.path || OUT_OF_MEMORY(error, "the time series"), error) &&
        reconstruct_files(&config, cluster, lease, &session, result, error);
    session_close(&session);
    free(config.output.path);
    return ok || WITHIN(error, "%s", name.text);
}

bool time_series_reconstruct(const struct config *config, struct cluster *cluster,
                             struct resource_lease *lease, struct session *session, cJSON **result,
                             struct error *error)
{
    struct span range = {0};
    bool ok = cluster_agree(cluster, find_range(config, session, &range, error), error);
    const int length = config->projections.windows.count,
              step = config->projections.windows.step ? config->projections.windows.step : length,
              count = (range.count - length) / step + 1, left = (range.count - length) % step;
    if (ok && left > 0 && cluster->rank == 0)
        observer_note(&session->observer, NOTE_NOTICE,
                      "the last %d projections fill no window, and are not used", left);
    struct config shared = *config;
    struct config_changes changes = {0};
    cJSON *results = cJSON_CreateArray();
    for (int i = 0; ok && i < count; i++) {
        cJSON_Delete(*result);
        *result = NULL;
        /* A run ends its lease, so that a batch's next scan can start. That must wait for the last window. */
        ok = reconstruct_window(shared, i, (struct span){range.first + i * step, length}, cluster,
                                i == count - 1 ? lease : NULL, session, result, error) &&
             (i > 0 ||
              cluster_agree(cluster, share_alignment(*result, cluster, &shared, &changes, error), error));
        if (ok && *result)
            results = json_with(results, NULL, cJSON_Duplicate(*result, true));
    }
    if (*result)
        *result = json_with(*result, "windows", results);
    else
        cJSON_Delete(results);
    config_changes_free(&changes);
    return ok;
}
