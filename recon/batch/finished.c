#include "recon/batch/finished.h"

#include "config/resolved.h"
#include "io/file.h"
#include "io/result_companion.h"

#include <stdlib.h>
#include <sys/stat.h>

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* Copying gives files new times too, so this is no proof of a change. */
static void warn_of_newer_inputs(const struct config *config, struct timespec made,
                                 const struct observer *observer)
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
    for (int i = 0; i < paths.count + COUNT_OF(tables); i++) {
        const char *path = i < paths.count ? paths.items[i] : tables[i - paths.count];
        struct stat status;
        if (path && stat(path, &status) == 0 && is_later(status.st_mtim, made)) {
            observer_note(
                observer, NOTE_WARNING,
                "%s is newer than the finished %s; if it has changed, run this scan with --overwrite", path,
                config->output.path);
            break;
        }
    }
    text_list_free(&paths);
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
    free(saved_path);
    *exists = has_record && !changed_key;
    if (*exists)
        warn_of_newer_inputs(config, saved.st_mtim, observer);
    return !changed_key || config->output.overwrite ||
           REFUSE(error,
                  "%s exists, but %s has changed since it was made; --overwrite --resume replaces only such "
                  "results",
                  output, changed_key);
}
