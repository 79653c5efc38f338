#include "recon/batch/finished.h"

#include "config/resolved.h"
#include "io/file.h"
#include "io/result_companion.h"
#include "io/text_file.h"
#include "recon/resume/fingerprint.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* A new string: an input that has been written or put in place since `made`. NULL if there is none. */
static char *find_newer_input(const struct config *config, struct timespec made)
{
    const struct projections_config *projections = &config->projections;
    const struct geometry_config *geometry = &config->geometry;
    const struct file_set *sets[] = {&projections->files, &projections->flats.images,
                                     &projections->darks.images};
    const char *tables[] = {geometry->angles.path, geometry->vectors_path, geometry->matrices_path};
    struct text_list paths = {0};
    struct error ignored;
    for (int i = 0; i < COUNT_OF(sets); i++)
        (void)file_set_list_with_raw(sets[i], &paths, &ignored);
    char *newer = NULL;
    for (int i = 0; !newer && i < paths.count + COUNT_OF(tables); i++) {
        const char *path = i < paths.count ? paths.items[i] : tables[i - paths.count];
        struct stat status;
        if (path && stat(path, &status) == 0 && !is_later(made, status.st_ctim))
            newer = strdup(path);
    }
    text_list_free(&paths);
    return newer;
}

enum likeness { INPUTS_SAME, INPUTS_OTHER, INPUTS_UNKNOWN };

/* A change of owner makes a file newer too, so the fingerprint decides, if the result has one. */
static enum likeness compare_inputs(const struct config *config, const char *saved_path)
{
    struct error ignored;
    char *text = NULL;
    cJSON *saved = text_file_read(saved_path, &text, &ignored) ? cJSON_Parse(text) : NULL,
          *fingerprint = NULL;
    const cJSON *digest = json_find(saved, "_fingerprint");
    struct pool *pool = NULL;
    struct scan scan = {0};
    enum likeness likeness = INPUTS_UNKNOWN;
    if (digest && pool_create(1, &pool, &ignored) &&
        scan_open(config, pool, &(struct observer){0}, &scan, &ignored) &&
        fingerprint_take(config, &scan, &fingerprint, &ignored))
        likeness = json_is_word(digest, fingerprint_digest(fingerprint).text) ? INPUTS_SAME : INPUTS_OTHER;
    scan_free(&scan);
    pool_destroy(pool);
    cJSON_Delete(fingerprint);
    cJSON_Delete(saved);
    free(text);
    return likeness;
}

static bool note_entry(void *context, const char *name, bool is_plain, struct error *error)
{
    (void)name, (void)is_plain, (void)error;
    *(bool *)context = true;
    return false;
}

static bool holds_anything(const char *path)
{
    bool has_entry = false;
    struct error ignored;
    struct stat status;
    if (!path_is_folder(path))
        return stat(path, &status) == 0 && status.st_size > 0;
    (void)folder_visit(path, note_entry, &has_entry, &ignored);
    return has_entry;
}

bool finished_result_exists(const struct config *config, const struct observer *observer, bool *exists,
                            struct error *error)
{
    const char *output = config->output.path, *changed_key = NULL;
    char *saved_path = result_companion_path(output, ".config.json");
    if (!saved_path)
        return OUT_OF_MEMORY(error, "a path");
    /* Without a record it is anybody's file, and the run decides whether it may be replaced. */
    struct stat saved;
    struct error ignored;
    const bool has_record = holds_anything(output) && stat(saved_path, &saved) == 0 &&
                            resolved_config_compare(config, saved_path, &changed_key, &ignored);
    char *newer = has_record && !changed_key ? find_newer_input(config, saved.st_mtim) : NULL;
    const enum likeness inputs = newer ? compare_inputs(config, saved_path) : INPUTS_SAME;
    if (inputs == INPUTS_UNKNOWN)
        observer_note(observer, NOTE_WARNING,
                      "%s is newer than the finished %s; if it has changed, run this scan with --overwrite",
                      newer, output);
    const char *change = inputs == INPUTS_OTHER ? newer : changed_key;
    *exists = has_record && !change;
    const bool ok = !change || config->output.overwrite ||
                    REFUSE(error,
                           "%s exists, but %s has changed since it was made; --overwrite --resume replaces "
                           "only such results",
                           output, change);
    free(newer);
    free(saved_path);
    return ok;
}
