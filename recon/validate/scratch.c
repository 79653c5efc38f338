#include "recon/validate/scratch.h"

#include "io/file.h"
#include "recon/job.h"
#include "recon/simulate.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

bool scratch_is_needless(const struct config *config)
{
    const struct file_set *set = &config->projections.files;
    bool exists = false;
    for (int entry = 0; !exists && entry < set->count; entry++) {
        const struct file_set one = {
            .base_folder = set->base_folder, .entries = set->entries + entry, .count = 1};
        struct text_list paths = {0};
        struct error none;
        exists =
            file_set_list_with_raw(&one, &paths, &none) && paths.count > 0 && path_exists(paths.items[0]);
        text_list_free(&paths);
    }
    return exists;
}

static bool check_config(const struct config *config, struct error *error)
{
    if (!config->simulation.detector[0])
        return REFUSE(error, "projections.files names no file that exists, and to simulate them "
                             "simulation.detector is missing; expected [columns, rows]");
    if (!config->projections.count && angles_are_even(&config->geometry.angles))
        return REFUSE(error, "projections.files names no file that exists, and to simulate them "
                             "projections.count is missing; expected the number of views");
    struct disk_space space;
    return job_check_output_path(config, &space, error);
}

static bool make_folder(const struct config *config, struct scratch *scratch, struct error *error)
{
    const char *wanted = config->validation.scratch_path;
    char *parent = wanted ? text_format("%s", wanted) : volume_existing_folder(config->output.path);
    char *folder = parent ? text_format("%s/fdkrecon-scratch-XXXXXX", parent) : NULL;
    const bool ok = (folder || OUT_OF_MEMORY(error, "a path")) &&
                    (mkdtemp(folder) || FILE_ERROR(error, errno, "create a scratch folder in", parent));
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
    return simulate_scan(&scratch->config, false, observer, &report, error);
}

void scratch_remove(struct scratch *scratch)
{
    DIR *folder = scratch->folder ? opendir(scratch->folder) : NULL;
    if (folder) {
        for (const struct dirent *entry; (entry = readdir(folder));)
            unlinkat(dirfd(folder), entry->d_name, 0);
        closedir(folder);
        rmdir(scratch->folder);
    }
    free(scratch->folder);
    scratch->folder = NULL;
}
