/* `fdkrecon batch`: reconstructs many scans. Two threads take scans alternately, so that one opens and
 * calibrates its scan, or syncs its volume and draws its report, while the other uses the devices. */
#include "api/operations.h"
#include "app/commands/batch_table.h"
#include "app/commands/commands.h"
#include "app/restart.h"
#include "engine/resource_cache.h"
#include "run/batch/finished.h"
#include "run/batch/scan_list.h"

#include <stdlib.h>
#include <string.h>

struct batch {
    const struct options *options;
    struct console *console;
    struct cluster *cluster;
    char **outputs; /* for each scan, its canonical path; NULL if its config does not load */
    bool is_capped; /* some scan limits host memory, so scans must not overlap */
    struct resource_cache *resource_cache;
    bool may_restart; /* false under MPI, which would treat the restart as a crash */

    struct mutex lock; /* guards progress.records and the members below */
    struct batch_progress progress;
    bool *has_record; /* for each scan */
    int next_scan;
    bool wants_restart;
};

/* Every array task and rank reads all configs, so that they agree on which scan fails if two have the same
 * output. */
static bool survey_configs(struct batch *batch, struct error *error)
{
    batch->outputs = calloc((size_t)batch->progress.paths.count, sizeof(char *));
    batch->has_record = calloc((size_t)batch->progress.paths.count, sizeof(bool));
    bool ok = (batch->outputs && batch->has_record) || OUT_OF_MEMORY(error, "a list of scans");
    for (int i = 0; ok && i < batch->progress.paths.count; i++) {
        struct config config;
        struct error ignored;
        if (config_load(batch->progress.paths.items[i], batch->options->settings,
                        batch->options->setting_count, PURPOSE_RECONSTRUCT, &config, &ignored)) {
            batch->outputs[i] = scan_list_canonical_path(config.output.path);
            batch->is_capped |= config.compute.host_memory_mb > 0;
            ok = batch->outputs[i] || OUT_OF_MEMORY(error, "a path");
        }
        config_free(&config);
        ok = ok && observer_may_continue(&batch->console->observer, error);
    }
    return ok;
}

static bool is_saved_config(const struct batch *batch, int scan)
{
    static const char ENDING[] = ".config.json";
    if (!batch->outputs[scan] || !text_ends_with(batch->progress.paths.items[scan], ENDING))
        return false;
    const char *name = path_name(batch->progress.paths.items[scan]),
               *output = path_name(batch->outputs[scan]);
    return strlen(name) == strlen(output) + strlen(ENDING) && strncmp(name, output, strlen(output)) == 0;
}

static bool is_saved_config_of_another(const struct batch *batch, int scan)
{
    const char *output = is_saved_config(batch, scan) ? batch->outputs[scan] : NULL;
    for (int other = 0; output && other < batch->progress.paths.count; other++)
        if (batch->outputs[other] && strcmp(batch->outputs[other], output) == 0 &&
            !is_saved_config(batch, other))
            return true;
    return false;
}

/* Once a scan is done, `*.json` also matches the config that was saved next to its volume. Drop those, or
 * array tasks that start late would number the scans differently from the others. */
static void drop_saved_configs(struct batch *batch, const struct observer *observer)
{
    struct text_list *paths = &batch->progress.paths;
    for (int i = 0; i < paths->count; i++)
        if (is_saved_config_of_another(batch, i)) {
            free(batch->outputs[i]);
            free(paths->items[i]);
            batch->outputs[i] = paths->items[i] = NULL;
        }
    int kept = 0;
    for (int i = 0; i < paths->count; i++)
        if (paths->items[i]) {
            batch->outputs[kept] = batch->outputs[i];
            paths->items[kept++] = paths->items[i];
        }
    if (kept < paths->count)
        observer_note(observer, NOTE_NOTICE,
                      "ignoring the configs that were saved next to these scans' volumes (%d of them)",
                      paths->count - kept);
    paths->count = kept;
}

static bool find_share(struct batch *batch, struct error *error)
{
    int first = 0;
    while (first + 1 < batch->progress.paths.count && !batch->outputs[first])
        first++;
    char *folder = path_parent(batch->outputs[first] ? batch->outputs[first] : ".");
    struct cluster *cluster = batch->cluster;
    const bool ok = cluster->rank > 0 || ((folder || OUT_OF_MEMORY(error, "a path")) &&
                                          share_of_array_task(folder, &batch->progress.share, error));
    free(folder);
    return ok;
}

static bool begin(struct batch *batch, struct error *error)
{
    struct batch_progress *progress = &batch->progress;
    const struct observer *observer =
        batch->cluster->rank ? &(struct observer){0} : &batch->console->observer;
    bool ok = scan_list_read(batch->options->words, batch->options->word_count, observer, &progress->paths,
                             error) &&
              survey_configs(batch, error);
    if (ok)
        drop_saved_configs(batch, observer);
    ok = ok && find_share(batch, error) &&
         resource_cache_create(!batch->is_capped, &batch->resource_cache, error);
    if (!cluster_agree(batch->cluster, ok, error) || !ok)
        return false;
    struct share *share = &progress->share;
    cluster_broadcast(batch->cluster, 0, share, sizeof *share);
    if (share->count > 1)
        observer_note(observer, NOTE_NOTICE,
                      "this is one of %d tasks of a Slurm array, and takes %d of the %d scans", share->count,
                      divide_up(int_max(progress->paths.count - share->index, 0), share->count),
                      progress->paths.count);
    *share = share_divide(*share, batch->cluster->rank, batch->cluster->size);
    progress->records = cJSON_CreateArray();
    return true;
}

static bool take_over(struct batch *batch, struct error *error)
{
    if (!restart_receive_progress(&batch->progress, batch->console, error) || !survey_configs(batch, error) ||
        !resource_cache_create(!batch->is_capped, &batch->resource_cache, error))
        return false;
    resource_cache_insist_on_gpu(batch->resource_cache);
    for (const cJSON *record = batch->progress.records->child; record; record = record->next)
        batch->has_record[(int)json_number_of(record, "number") - 1] = true;
    return true;
}

static bool check_output_is_own(const struct batch *batch, int scan, const char *path, struct error *error)
{
    for (int other = 0; batch->outputs[scan] && other < scan; other++)
        if (batch->outputs[other] && strcmp(batch->outputs[other], batch->outputs[scan]) == 0)
            return REFUSE(error, "%s is also the output of %s; give each scan its own output.path", path,
                          batch->progress.paths.items[other]);
    return true;
}

static bool reconstruct_or_skip(struct batch *batch, struct resource_lease *lease, struct config *config,
                                struct console *console, struct scan_outcome *outcome, struct error *error)
{
    const struct options *options = batch->options;
    const int scan = outcome->number - 1;
    if (!observer_may_continue(&console->observer, error) ||
        !session_read_config(&console->session, config, error))
        return false;
    outcome->output = config->output.path;
    config->compute.node = batch->cluster->node;
    /* A time series is skipped window by window, which is what resuming does. */
    const bool is_series = config->projections.has_windows;
    console->session.options.resumes |= is_series && !options->overwrite;
    bool is_finished = false;
    if (!check_output_is_own(batch, scan, config->output.path, error) ||
        (!is_series && (!options->overwrite || options->resume) &&
         !finished_result_exists(config, &console->observer, &is_finished, &outcome->findings, error)))
        return false;
    outcome->status = is_finished ? STATUS_SKIPPED : STATUS_DONE;
    if (is_finished) {
        console_tell(console, "skipped, since %s is finished", config->output.path);
        return true;
    }
    config_tell(config, &console->observer);
    cJSON *result = NULL;
    bool ok = reconstruct_files(config, &CLUSTER_ALONE, lease, &console->session, &result, error);
    const cJSON *findings = json_find(result, "findings");
    outcome->findings = cJSON_Duplicate(findings, true);
    ok = ok && (outcome->findings || !findings || OUT_OF_MEMORY(error, "the findings"));
    if (!ok)
        cJSON_Delete(result);
    return ok && console_print_json(console, result, error);
}

/* Returns false, and no record, if the GPU is lost and the scan must wait for the restart. */
static bool run_scan(struct batch *batch, int scan, struct resource_lease *lease, cJSON **record)
{
    struct scan_outcome outcome = {scan + 1, .config = batch->progress.paths.items[scan]};
    struct console console;
    struct config config = {0};
    struct error error;
    console_open_for_scan(&console, batch->console, outcome.config);
    const bool ok = reconstruct_or_skip(batch, lease, &config, &console, &outcome, &error);
    const bool has_ended = ok || !batch->may_restart || !lease->finds_gpu_lost;
    if (!ok && has_ended) {
        outcome.status = error.kind == ERROR_STOPPED ? STATUS_STOPPED : STATUS_FAILED;
        if (outcome.status == STATUS_FAILED) {
            outcome.error = error.message;
            console_report_error(&console, &error);
        }
    }
    outcome.seconds = session_seconds(&console.session);
    *record = has_ended ? batch_record(&outcome, &console) : NULL;
    cJSON_Delete(outcome.findings);
    console_close(&console);
    config_free(&config);
    return has_ended;
}

static bool run_scans(void *context, int index, int thread, struct error *error)
{
    (void)index, (void)thread, (void)error;
    struct batch *batch = context;
    struct batch_progress *progress = &batch->progress;
    mutex_lock(&batch->lock);
    while (batch->next_scan < progress->paths.count && !batch->wants_restart) {
        const int scan = batch->next_scan;
        batch->next_scan += progress->share.count;
        if (batch->has_record[scan])
            continue;
        struct resource_lease lease = resource_cache_lease(batch->resource_cache);
        mutex_unlock(&batch->lock);
        cJSON *record;
        const bool has_ended = run_scan(batch, scan, &lease, &record);
        resource_lease_end(&lease);
        mutex_lock(&batch->lock);
        if (has_ended)
            progress->records = json_with(progress->records, NULL, record);
        batch->has_record[scan] = has_ended;
        batch->wants_restart |= !has_ended;
    }
    mutex_unlock(&batch->lock);
    return true;
}

static void run_share(struct batch *batch, bool may_restart)
{
    struct error ignored;
    batch->next_scan = batch->progress.share.index;
    batch->may_restart = may_restart;
    batch->wants_restart = false;
    /* Watched scans run one at a time: the next would time out while the scanner is still busy with this one.
     */
    if (batch->is_capped || batch->options->watch || !run_side_by_side(run_scans, batch, 2, &ignored))
        run_scans(batch, 0, 0, &ignored);
}

/* If the restart fails, the remaining scans are run anyway, so that each gets its row in the table. */
static void restart(struct batch *batch)
{
    const struct observer *observer = &batch->console->observer;
    struct error error;
    observer_note(observer, NOTE_NOTICE,
                  "this process can no longer use the GPU, so it restarts for the remaining scans");
    restart_process(&batch->progress, batch->console, &error);
    if (error.kind != ERROR_STOPPED)
        observer_note(observer, NOTE_WARNING, "cannot restart: %s", error.message);
    run_share(batch, false);
}

static bool run_batch(struct cluster *cluster, struct console *console, struct error *error)
{
    struct batch batch = {console->options, console, cluster, .lock = {{0}}};
    bool ok = restart_is_waiting() ? take_over(&batch, error) : begin(&batch, error);
    if (ok) {
        run_share(&batch, cluster->size == 1);
        if (batch.wants_restart)
            restart(&batch);
        ok = batch_table_print(batch.progress.records, cluster, console, error);
    }
    cJSON_Delete(batch.progress.records);
    resource_cache_destroy(batch.resource_cache);
    for (int i = 0; batch.outputs && i < batch.progress.paths.count; i++)
        free(batch.outputs[i]);
    free(batch.outputs);
    free(batch.has_record);
    text_list_free(&batch.progress.paths);
    return ok;
}

bool command_batch(struct console *console, struct error *error)
{
    struct cluster cluster;
    const bool has_joined = cluster_join(&console->observer, &cluster, error);
    /* Once MPI has started, all ranks get the same error, so only rank 0 reports it. Before that every rank
     * reports its own, because the launcher may kill the others as soon as one exits. */
    const bool ok = console_finish(console, has_joined && run_batch(&cluster, console, error),
                                   !has_joined || cluster.rank == 0, error);
    cluster_leave(&cluster);
    return ok;
}
