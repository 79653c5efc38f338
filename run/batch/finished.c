#include "run/batch/finished.h"

#include "config/resolved.h"
#include "io/file/file.h"
#include "io/result/companion.h"
#include "io/result/journal.h"
#include "io/text/text_file.h"
#include "os/host.h"
#include "run/resume/fingerprint.h"
#include "run/resume/recovery.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 16 };

/* The path of an input that has been written or moved into place since `made_ns`, as a new string; NULL if
 * there is none. */
static char *find_newer_input(const struct config *config, int64_t made_ns)
{
    const struct projections_config *projections = &config->projections;
    const struct geometry_config *geometry = &config->geometry;
    const struct file_set *sets[] = {&projections->files, &projections->flats.images,
                                     &projections->darks.images};
    const char *tables[] = {geometry->angles.path, geometry->vectors.path, geometry->matrices.path};
    struct text_list paths = {0};
    struct error ignored;
    for (int i = 0; i < COUNT_OF(sets); i++)
        (void)file_set_list_with_raw(sets[i], &paths, &ignored);
    char *newer = NULL;
    for (int i = 0; !newer && i < paths.count + COUNT_OF(tables); i++) {
        const char *path = i < paths.count ? paths.items[i] : tables[i - paths.count];
        struct file_status status;
        if (path && os_status(path, &status) && status.changed_ns >= made_ns)
            newer = strdup(path);
    }
    text_list_free(&paths);
    return newer;
}

enum input_state { INPUTS_SAME, INPUTS_CHANGED, INPUTS_UNKNOWN };

/* Compares the inputs' fingerprint with the saved one. Timestamps alone would mislead: chown makes a file
 * look newer, while removing a flat field or renaming a folder does not. */
static enum input_state compare_inputs(const struct config *config, const cJSON *saved,
                                       const struct observer *observer)
{
    const struct observer silent = observer_silenced(observer);
    const int threads =
        config->compute.threads ? config->compute.threads : int_min(host_cores(""), MAX_THREADS);
    struct error ignored;
    cJSON *fingerprint = NULL;
    const char *digest = resolved_config_inputs(saved);
    struct pool *pool = NULL;
    struct scan scan = {0};
    enum input_state state = INPUTS_UNKNOWN;
    if (digest && pool_create(threads, &pool, &ignored) &&
        scan_open(config, (struct scan_inputs){0}, pool, &silent, &scan, &ignored) &&
        fingerprint_take(config, scan.files, &fingerprint, &ignored))
        state = strcmp(fingerprint_inputs(fingerprint), digest) == 0 ? INPUTS_SAME : INPUTS_CHANGED;
    scan_free(&scan);
    pool_destroy(pool);
    cJSON_Delete(fingerprint);
    return state;
}

/* Whether a run has committed a new result but not yet removed its journal. Until then the saved config may
 * still be that of the previous result. */
static bool is_being_replaced(const char *path)
{
    struct journal_contents journal;
    struct error ignored;
    const bool is_committed = journal_peek(path, &journal, &ignored) && journal.is_committed;
    journal_contents_free(&journal);
    return is_committed;
}

bool finished_result_exists(const struct config *config, const struct observer *observer, bool *exists,
                            struct cJSON **findings, struct error *error)
{
    const char *output = config->output.path, *changed_key = NULL;
    char *saved_path = result_companion_path(output, ".config.json");
    if (!saved_path)
        return OUT_OF_MEMORY(error, "a path");
    /* Without a saved config the file is not known to be ours, and the run itself decides whether it may be
     * replaced. */
    struct file_status status;
    struct error ignored;
    char *text = NULL;
    bool is_there = false;
    const bool has_record = volume_exists(output, &is_there, &ignored) && is_there &&
                            !is_being_replaced(output) && os_status(saved_path, &status) &&
                            resolved_config_compare(config, saved_path, &changed_key, &ignored) &&
                            text_file_read(saved_path, &text, &ignored);
    cJSON *saved = has_record ? cJSON_Parse(text) : NULL;
    const enum input_state inputs =
        saved && !changed_key ? compare_inputs(config, saved, observer) : INPUTS_SAME;
    char *newer = inputs == INPUTS_SAME ? NULL : find_newer_input(config, status.written_ns);
    if (inputs == INPUTS_UNKNOWN && newer)
        observer_note(observer, NOTE_WARNING,
                      "%s is newer than the finished %s; if it has changed, run this scan with --overwrite",
                      newer, output);
    const char *change = inputs != INPUTS_CHANGED ? changed_key : newer ? newer : "the set of input files";
    bool is_complete = true;
    const bool is_checked = !saved || change || recovery_check_complete(output, saved, &is_complete, error);
    change = is_complete ? change : "its own content";
    *exists = saved && !change;
    *findings = *exists ? cJSON_Duplicate(json_find(saved, "_verdict.findings"), true) : NULL;
    const bool ok = is_checked && observer_may_continue(observer, error) &&
                    (!change || config->output.overwrite ||
                     REFUSE(error,
                            "%s exists, but %s has changed since it was made; --overwrite --resume replaces "
                            "only such results",
                            output, change));
    cJSON_Delete(saved);
    free(text);
    free(newer);
    free(saved_path);
    return ok;
}
