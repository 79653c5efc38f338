#include "run/validate/scratch.h"

#include "io/file/file.h"
#include "job/job.h"
#include "run/simulate/simulate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool scratch_is_needed(const struct config *config, bool *is_needed, struct error *error)
{
    const struct file_set *set = &config->projections.files;
    struct path_facts first = {0};
    bool ok = true;
    for (int entry = 0; ok && !first.exists && entry < set->count; entry++) {
        const struct file_set one = {
            .base_folder = set->base_folder, .entries = set->entries + entry, .count = 1};
        struct text_list paths = {0};
        /* An I/O error must not be mistaken for a scan that does not exist. */
        ok = file_set_list_with_raw(&one, &paths, error)
                 ? paths.count == 0 || path_examine(paths.items[0], &first, error)
                 : error->kind == ERROR_REFUSED;
        text_list_free(&paths);
    }
    *is_needed = !first.exists;
    return ok;
}

static bool check_config(const struct config *config, struct error *error)
{
    if (!config->simulation.detector[0])
        return REFUSE(error, "projections.files names no file that exists, and to simulate them "
                             "simulation.detector is missing; expected [columns, rows]");
    if (!config->projections.count && angles_are_even(&config->geometry.angles))
        return REFUSE(error, "projections.files names no file that exists, and to simulate them "
                             "projections.count is missing; expected the number of projections");
    struct disk_space space;
    return job_check_output_path(config, &space, error);
}

static bool make_folder(const struct config *config, struct scratch *scratch, struct error *error)
{
    const char *wanted = config->validation.scratch_path;
    char *parent = wanted ? text_format("%s", wanted) : volume_existing_folder(config->output.path);
    char *folder = parent ? text_format("%s/fdkrecon-scratch-XXXXXX", parent) : NULL;
    const bool ok =
        (folder || OUT_OF_MEMORY(error, "a path")) &&
        (os_create_unique_folder(folder) || FILE_ERROR(error, errno, "create a scratch folder in", parent));
    if (ok)
        scratch->folder = folder;
    else
        free(folder);
    free(parent);
    return ok;
}

bool scratch_simulate(const struct config *config, const struct observer *observer, struct scratch *scratch,
                      struct error *error)
{
    static const char *names[] = {"view_*.tif", "flats.tif", "darks.tif"};
    *scratch = (struct scratch){.config = *config};
    if (!check_config(config, error) || !make_folder(config, scratch, error))
        return false;
    struct projections_config *projections = &scratch->config.projections;
    struct file_set *sets[] = {&projections->files, &projections->flats.images, &projections->darks.images};
    for (int i = 0; i < COUNT_OF(sets); i++)
        if (sets[i]->count > 0)
            *sets[i] = (struct file_set){.base_folder = scratch->folder, .entries = &names[i], .count = 1};
    projections->has_raw = false;
    scratch->config.simulation.truth_path = NULL;
    struct simulation_report report;
    return simulate_scan(&scratch->config, &(struct simulation_outputs){0}, observer, &report, error);
}

static bool remove_entry(void *folder, const char *name, bool is_plain, struct error *error)
{
    (void)is_plain;
    char *path = path_within(folder, name);
    const bool ok = (path || OUT_OF_MEMORY(error, "a path")) &&
                    (os_remove(path) || FILE_ERROR(error, errno, "remove", path));
    free(path);
    return ok;
}

void scratch_remove(struct scratch *scratch, const struct observer *observer)
{
    char *folder = scratch->folder;
    struct error error;
    if (folder && !(folder_visit(folder, remove_entry, folder, &error) &&
                    (os_remove_folder(folder) || FILE_ERROR(&error, errno, "remove", folder))))
        observer_note(observer, NOTE_WARNING, "the simulated scan is left in %s: %s", folder, error.message);
    free(folder);
    scratch->folder = NULL;
}
