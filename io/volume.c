#include "io/volume.h"

#include "core/text.h"
#include "io/file.h"
#include "io/result_place.h"
#include "io/volume_format.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/vfs.h>

#define WORKING_ENDINGS "end it with .tif for one stack, or with / for a folder of slices"

/* The first ending that fits counts. Those without a format are known, but not written yet. */
static const struct {
    const char *ending;
    const struct volume_format *format;
} formats[] = {
    {".tif", &tiff_stack_format},
    {".tiff", &tiff_stack_format},
    {".nrrd", NULL},
    {".mha", NULL},
    {".nii", NULL},
    {".nii.gz", NULL},
    {".vgi", NULL},
    {".ome.zarr", NULL},
    {".ome.zarr/", NULL},
    {"/", &tiff_slices_format},
};

struct volume_writer {
    const struct volume_format *format;
    struct result_place place;
    struct volume_draft draft;
    bool has_begun;
    atomic_bool is_written[]; /* for each slice */
};

static bool find_format(const char *path, const struct volume_format **format, struct error *error)
{
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (text_ends_with(path, formats[i].ending)) {
            *format = formats[i].format;
            return *format ||
                   REFUSE(error, "%s: the %s format is not supported in this version; " WORKING_ENDINGS, path,
                          formats[i].ending);
        }
    return REFUSE(error, "the ending of \"%s\" names no format; " WORKING_ENDINGS, path);
}

static bool check_size(const struct volume_format *format, const struct grid *grid, struct error *error)
{
    const int *size = grid->size;
    return (size[0] > 0 && size[1] > 0 && size[2] > 0 && format->needed_bytes(grid) <= INT64_MAX) ||
           REFUSE(error,
                  "no file can hold a volume of %d x %d x %d voxels; check volume.size and volume.voxel_mm",
                  size[0], size[1], size[2]);
}

static bool check_room(const struct result_place *place, uint64_t stale_bytes, struct disk_space *space,
                       struct error *error)
{
    char *folder = nearest_existing_folder(place->name);
    struct statfs disk;
    bool ok = (folder || OUT_OF_MEMORY(error, "a path")) &&
              (statfs(folder, &disk) == 0 || FILE_ERROR(error, errno, "measure the free space in", folder));
    if (ok) {
        const uint64_t block_bytes = (uint64_t)(disk.f_frsize ? disk.f_frsize : disk.f_bsize);
        space->is_memory = path_is_in_memory(folder);
        /* A file system without a limit reports no blocks at all. */
        space->free_bytes =
            disk.f_blocks ? size_add(size_times(disk.f_bavail, block_bytes), stale_bytes) : INT64_MAX;
        ok = space->needed_bytes <= space->free_bytes ||
             FAIL(error,
                  "%s needs %s, but the disk that holds %s has only %s free%s; free some space, write "
                  "elsewhere, "
                  "or make the volume smaller",
                  place->name, text_bytes(space->needed_bytes).text, folder,
                  text_bytes(space->free_bytes).text,
                  place->overwrite && path_exists(place->name)
                      ? " (the old result stays until the new one is whole)"
                      : "");
    }
    free(folder);
    return ok;
}

bool volume_check(const struct volume_target *target, struct disk_space *space, struct error *error)
{
    *space = (struct disk_space){0};
    const struct volume_format *format = NULL;
    if (!find_format(target->path, &format, error) || !check_size(format, &target->grid, error))
        return false;
    space->needed_bytes = format->needed_bytes(&target->grid);

    struct result_place place;
    uint64_t stale_bytes = 0;
    const bool ok = result_place_find(target->path, format->owns_entry, target->overwrite, &place, error) &&
                    result_place_check(&place, &stale_bytes, error) &&
                    check_room(&place, stale_bytes, space, error);
    result_place_free(&place);
    return ok;
}

char *volume_existing_folder(const char *path)
{
    struct result_place place;
    struct error error;
    char *folder =
        result_place_find(path, NULL, false, &place, &error) ? nearest_existing_folder(place.name) : NULL;
    result_place_free(&place);
    return folder;
}

bool volume_create(const struct volume_target *target, struct volume_writer **writer, struct error *error)
{
    const struct volume_format *format = NULL;
    if (!find_format(target->path, &format, error) || !check_size(format, &target->grid, error))
        return false;
    struct volume_writer *made = calloc(1, sizeof *made + (size_t)target->grid.size[2] * sizeof(atomic_bool));
    if (!made)
        return OUT_OF_MEMORY(error, "a list of slices");
    made->format = format;

    uint64_t stale_bytes = 0;
    if (result_place_find(target->path, format->owns_entry, target->overwrite, &made->place, error) &&
        result_place_check(&made->place, &stale_bytes, error) && result_place_claim(&made->place, error)) {
        made->draft = (struct volume_draft){made->place.partial, made->place.descriptor, target->grid, NULL};
        made->has_begun = !format->begin || format->begin(&made->draft, error);
    }
    if (!made->has_begun) {
        volume_discard(made);
        return false;
    }
    *writer = made;
    return true;
}

bool volume_write(struct volume_writer *writer, struct span slices, const void *voxels, struct error *error)
{
    const int slice_count = writer->draft.grid.size[2];
    if (slices.first < 0 || slices.count < 0 || slices.count > slice_count - slices.first)
        return FAIL(error, "%s has %d slices, but %d from slice %d were given", writer->place.name,
                    slice_count, slices.count, slices.first);
    /* A failed write may have spoilt what an earlier one stored. */
    const bool ok = writer->format->write(&writer->draft, slices, voxels, error);
    for (int slice = slices.first; slice < span_end(slices); slice++)
        atomic_store(&writer->is_written[slice], ok);
    if (!ok)
        error->kind = ERROR_FAILED;
    return ok;
}

static bool check_whole(struct volume_writer *writer, struct error *error)
{
    for (int slice = 0; slice < writer->draft.grid.size[2]; slice++)
        if (!atomic_load(&writer->is_written[slice]))
            return FAIL(error, "slice %d of %s was never written", slice, writer->place.name);
    return true;
}

uint64_t volume_memory_bytes(const struct volume_target *target, int threads)
{
    (void)threads;
    return (uint64_t)target->grid.size[2] * sizeof(atomic_bool);
}

bool volume_finish(struct volume_writer *writer, struct pool *pool, struct error *error)
{
    (void)pool;
    bool ok = check_whole(writer, error);
    if (ok && writer->format->complete) {
        writer->has_begun = false;
        ok = writer->format->complete(&writer->draft, error);
    }
    ok = ok && result_place_publish(&writer->place, error);
    if (!ok)
        error->kind = ERROR_FAILED; /* whatever the cause, it is too late for a refusal */
    volume_discard(writer);
    return ok;
}

void volume_discard(struct volume_writer *writer)
{
    if (!writer)
        return;
    if (writer->has_begun && writer->format->abandon)
        writer->format->abandon(&writer->draft);
    result_place_free(&writer->place);
    free(writer);
}
