/* Many scans. Two threads take them in turn, so that one opens and calibrates its scan, or syncs its volume
 * and draws its report, while the other has the devices. */
#include "app/batch_table.h"
#include "app/commands.h"
#include "app/job_config.h"
#include "core/clock.h"
#include "io/file.h"
#include "recon/batch/finished.h"
#include "recon/batch/kit.h"
#include "recon/batch/scan_list.h"
#include "recon/batch/share.h"

#include <stdlib.h>
#include <string.h>

struct batch {
    const struct options *options;
    struct console *console;
    struct cluster *cluster;
    struct text_list paths;
    char **outputs; /* for each scan, its canonical path; NULL if its config does not load */
    struct share share;
    bool is_capped; /* some scan has a cap on host memory, which leaves no room for another's buffers */
    struct kit *kit;

    pthread_mutex_t lock;
    int next_scan;
    cJSON *records;
};

/* Every task and rank reads all configs, so that all agree on which of two may have an output. */
static bool survey_configs(struct batch *batch, struct error *error)
{
    batch->outputs = calloc((size_t)batch->paths.count, sizeof(char *));
    bool ok = batch->outputs || OUT_OF_MEMORY(error, "a list of scans");
    for (int i = 0; ok && i < batch->paths.count; i++) {
        struct config config;
        struct error ignored;
        if (config_load(batch->paths.items[i], batch->options->settings, batch->options->setting_count,
                        PURPOSE_RECONSTRUCT, &config, &ignored)) {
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
    if (!batch->outputs[scan] || !text_ends_with(batch->paths.items[scan], ENDING))
        return false;
    const char *name = path_name(batch->paths.items[scan]), *output = path_name(batch->outputs[scan]);
    return strlen(name) == strlen(output) + strlen(ENDING) && strncmp(name, output, strlen(output)) == 0;
}

static bool is_saved_config_of_another(const struct batch *batch, int scan)
{
    const bool is_saved = is_saved_config(batch, scan);
    for (int other = 0; is_saved && other < batch->paths.count; other++)
        if (batch->outputs[other] && strcmp(batch->outputs[other], batch->outputs[scan]) == 0 &&
            !is_saved_config(batch, other))
            return true;
    return false;
}

/* Once a scan is done, `*.json` also matches the config that was saved beside its result. It must not count,
 * or the tasks of an array that start late would number the scans differently. */
static void drop_saved_configs(struct batch *batch, const struct observer *observer)
{
    struct text_list *paths = &batch->paths;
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
        observer_note(
            observer, NOTE_NOTICE,
            "configs that were saved beside these scans' results do not count as scans (%d of them)",
            paths->count - kept);
    paths->count = kept;
}

static bool find_share(struct batch *batch, struct error *error)
{
    int first = 0;
    while (first + 1 < batch->paths.count && !batch->outputs[first])
        first++;
    char *folder = path_parent(batch->outputs[first] ? batch->outputs[first] : ".");
    struct cluster *cluster = batch->cluster;
    const bool ok = cluster->rank > 0 || ((folder || OUT_OF_MEMORY(error, "a path")) &&
                                          share_of_array_task(folder, &batch->share, error));
    free(folder);
    return ok;
}

static bool prepare(struct batch *batch, struct error *error)
{
    const struct observer *observer =
        batch->cluster->rank ? &(struct observer){0} : &batch->console->observer;
    bool ok =
        scan_list_read(batch->options->words, batch->options->word_count, observer, &batch->paths, error) &&
        survey_configs(batch, error);
    if (ok)
        drop_saved_configs(batch, observer);
    ok = ok && find_share(batch, error) && kit_create(!batch->is_capped, &batch->kit, error);
    if (!cluster_agree(batch->cluster, ok, error) || !ok)
        return false;
    cluster_broadcast(batch->cluster, 0, &batch->share, sizeof batch->share);
    if (batch->share.count > 1)
        observer_note(observer, NOTE_NOTICE,
                      "as one of %d tasks of a Slurm array, this takes %d of the %d scans",
                      batch->share.count,
                      divide_up(int_max(batch->paths.count - batch->share.index, 0), batch->share.count),
                      batch->paths.count);
    batch->share = share_divide(batch->share, batch->cluster->rank, batch->cluster->size);
    batch->next_scan = batch->share.index;
    return true;
}

static bool check_output_is_own(const struct batch *batch, int scan, const char *path, struct error *error)
{
    for (int other = 0; batch->outputs[scan] && other < scan; other++)
        if (batch->outputs[other] && strcmp(batch->outputs[other], batch->outputs[scan]) == 0)
            return REFUSE(error, "%s is also the output of %s; give each scan its own output.path", path,
                          batch->paths.items[other]);
    return true;
}

static bool reconstruct_or_skip(struct batch *batch, struct kit_loan *loan, struct config *config,
                                struct console *console, struct scan_outcome *outcome, struct error *error)
{
    const struct options *options = batch->options;
    const int scan = outcome->number - 1;
    if (!observer_may_continue(&console->observer, error) ||
        !job_config_load(outcome->config, PURPOSE_RECONSTRUCT, console, config, error))
        return false;
    outcome->output = config->output.path;
    config->compute.node = batch->cluster->node;
    bool is_finished = false;
    if (!check_output_is_own(batch, scan, config->output.path, error) ||
        ((!options->overwrite || options->resume) &&
         !finished_result_exists(config, &console->observer, &is_finished, error)))
        return false;
    outcome->status = is_finished ? STATUS_SKIPPED : STATUS_DONE;
    if (is_finished) {
        console_tell(console, "skipped, since %s is finished", config->output.path);
        return true;
    }
    config_tell(config, &console->observer);
    return command_reconstruct(config, &CLUSTER_ALONE, loan, console, error);
}

static cJSON *run_scan(struct batch *batch, int scan, struct kit_loan *loan)
{
    struct scan_outcome outcome = {scan + 1, .config = batch->paths.items[scan]};
    struct console console;
    struct config config = {0};
    struct error error;
    console_open_for_scan(&console, batch->console, outcome.config);
    if (!reconstruct_or_skip(batch, loan, &config, &console, &outcome, &error)) {
        outcome.status = error.kind == ERROR_STOPPED ? STATUS_STOPPED : STATUS_FAILED;
        if (outcome.status == STATUS_FAILED) {
            outcome.error = error.message;
            console_report_error(&console, &error);
        }
    }
    outcome.seconds = clock_seconds() - console.start_seconds;
    cJSON *record = batch_record(&outcome, &console);
    console_close(&console);
    config_free(&config);
    return record;
}

static bool run_scans(void *context, int lane, int thread, struct error *error)
{
    (void)lane, (void)thread, (void)error;
    struct batch *batch = context;
    pthread_mutex_lock(&batch->lock);
    while (batch->next_scan < batch->paths.count) {
        const int scan = batch->next_scan;
        batch->next_scan += batch->share.count;
        struct kit_loan loan = kit_lend(batch->kit);
        pthread_mutex_unlock(&batch->lock);
        cJSON *record = run_scan(batch, scan, &loan);
        kit_end_loan(&loan);
        pthread_mutex_lock(&batch->lock);
        batch->records = json_with(batch->records, NULL, record);
    }
    pthread_mutex_unlock(&batch->lock);
    return true;
}

bool command_batch(struct cluster *cluster, struct console *console, struct error *error)
{
    struct batch batch = {console->options, console, cluster, .lock = PTHREAD_MUTEX_INITIALIZER};
    bool ok = prepare(&batch, error);
    if (ok) {
        batch.records = cJSON_CreateArray();
        /* A watched scan would time out while the one before it is still being taken. */
        if (batch.is_capped || batch.options->watch || !run_side_by_side(run_scans, &batch, 2, error))
            run_scans(&batch, 0, 0, error);
        ok = batch_table_print(batch.records, cluster, console, error);
    }
    kit_destroy(batch.kit);
    for (int i = 0; batch.outputs && i < batch.paths.count; i++)
        free(batch.outputs[i]);
    free(batch.outputs);
    text_list_free(&batch.paths);
    return ok;
}
