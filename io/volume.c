#include "io/volume.h"

#include "core/text.h"
#include "io/deflate.h"
#include "io/file.h"
#include "io/result_place.h"
#include "io/volume_format.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/vfs.h>

/* The first ending that fits counts. */
static const struct {
    const char *ending;
    const struct volume_format *format;
} formats[] = {
    {".tif", &tiff_stack_format}, {".tiff", &tiff_stack_format}, {".nrrd", &nrrd_format},
    {".mha", &metaimage_format},  {".nii", &nifti_format},       {".nii.gz", &nifti_gzip_format},
    {".vgi", &vgi_format},        {".ome.zarr", &zarr_format},   {".ome.zarr/", &zarr_format},
    {"/", &tiff_slices_format},
};

/* A target that has been checked, with the places of its files. */
struct destination {
    const struct volume_format *format;
    struct volume_target target;
    struct result_place places[2]; /* the one that is named, and its data's if that is another */
    int place_count;
    uint64_t stale_bytes;
};

struct volume_writer {
    struct destination destination;
    struct volume_draft draft;
    atomic_int writing_threads, most_writing_threads;
    atomic_bool is_written[]; /* for each slice */
};

const struct volume_format *volume_format_of(const char *path)
{
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (text_ends_with(path, formats[i].ending))
            return formats[i].format;
    return NULL;
}

static bool check_size(const struct destination *destination, struct error *error)
{
    const int *size = destination->target.grid.size;
    return (size[0] > 0 && size[1] > 0 && size[2] > 0 &&
            destination->format->needed_bytes(&destination->target) <= INT64_MAX) ||
           REFUSE(error,
                  "no file can hold a volume of %d x %d x %d voxels; check volume.size and volume.voxel_mm",
                  size[0], size[1], size[2]);
}

static bool add_place(struct destination *destination, const char *path, struct error *error)
{
    struct result_place *place = &destination->places[destination->place_count++];
    return result_place_find(path, destination->format->owns_entry, destination->target.overwrite, place,
                             error);
}

/* Free it whether or not this succeeds. */
static bool destination_find(const struct volume_target *target, struct destination *destination,
                             struct error *error)
{
    const struct volume_format *format = volume_format_of(target->path);
    *destination = (struct destination){.format = format, .target = *target};
    if (!format)
        return REFUSE(
            error,
            "the ending of \"%s\" names no format; end it with .tif, .nrrd, .mha, .nii, .nii.gz, .vgi or "
            ".ome.zarr, or with / for a folder of slices",
            target->path);
    destination->target.compress |= format->is_always_compressed;
    if (!check_size(destination, error) || !add_place(destination, target->path, error))
        return false;
    destination->target.path = destination->places[0].name;
    bool ok = !format->check || format->check(&destination->target, error);
    if (ok && format->data_path) {
        char *path = format->data_path(destination->target.path);
        ok = (path || OUT_OF_MEMORY(error, "a path")) && add_place(destination, path, error);
        free(path);
    }
    for (int i = 0; ok && i < destination->place_count; i++) {
        uint64_t stale_bytes = 0;
        ok = result_place_check(&destination->places[i], &stale_bytes, error);
        destination->stale_bytes += stale_bytes;
    }
    return ok;
}

static struct result_place *data_place(struct destination *destination)
{
    return &destination->places[destination->place_count - 1];
}

static void destination_free(struct destination *destination)
{
    for (int i = 0; i < destination->place_count; i++)
        result_place_free(&destination->places[i]);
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
    struct destination destination;
    bool ok = destination_find(target, &destination, error);
    if (ok) {
        space->needed_bytes = destination.format->needed_bytes(&destination.target);
        ok = check_room(data_place(&destination), destination.stale_bytes, space, error);
    }
    destination_free(&destination);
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

uint64_t volume_memory_bytes(const struct volume_target *target, int threads)
{
    const struct volume_format *format = volume_format_of(target->path);
    const uint64_t list_bytes = (uint64_t)target->grid.size[2] * sizeof(atomic_bool);
    if (!format)
        return list_bytes;
    uint64_t thread_bytes = format->thread_bytes ? format->thread_bytes(target) : 0;
    if (target->compress || format->is_always_compressed)
        thread_bytes += DEFLATE_MEMORY_BYTES;
    else if (!format->owns_entry && threads > 1)
        thread_bytes += SHARED_OUTPUT_WINDOW_BYTES;
    return list_bytes + thread_bytes * (uint64_t)int_max(threads, 1);
}

/* On SMB a lock bars writes through any other opening of the file, so the locked one is used. */
static void attach(struct shared_output *output, const struct result_place *place)
{
    output->path = place->partial;
    output->descriptor = place->descriptor;
}

bool volume_create(const struct volume_target *target, struct volume_writer **writer, struct error *error)
{
    struct destination destination;
    struct volume_writer *made = NULL;
    bool ok = destination_find(target, &destination, error);
    for (int i = 0; ok && i < destination.place_count; i++)
        ok = result_place_claim(&destination.places[i], error);
    if (ok)
        made = calloc(1, sizeof *made + (size_t)target->grid.size[2] * sizeof(atomic_bool));
    if (!ok || !made) {
        destination_free(&destination);
        return ok && OUT_OF_MEMORY(error, "a list of slices");
    }
    made->destination = destination;
    made->draft.target = destination.target;
    attach(&made->draft.header, &destination.places[0]);
    attach(&made->draft.output, data_place(&destination));
    *writer = made;
    return true;
}

static void count_thread(struct volume_writer *writer)
{
    const int threads = ++writer->writing_threads;
    int most = writer->most_writing_threads;
    while (most < threads && !atomic_compare_exchange_weak(&writer->most_writing_threads, &most, threads))
        continue;
}

bool volume_write(struct volume_writer *writer, struct span slices, const void *voxels, struct error *error)
{
    const struct volume_target *target = &writer->draft.target;
    const int slice_count = target->grid.size[2];
    if (slices.first < 0 || slices.count < 0 || slices.count > slice_count - slices.first)
        return FAIL(error, "%s has %d slices, but %d from slice %d were given", target->path, slice_count,
                    slices.count, slices.first);
    count_thread(writer);
    const bool ok = writer->destination.format->write(&writer->draft, slices, voxels, error);
    writer->writing_threads--;
    /* A failed write may have spoilt what an earlier one stored. */
    for (int slice = slices.first; slice < span_end(slices); slice++)
        atomic_store(&writer->is_written[slice], ok);
    if (!ok)
        error->kind = ERROR_FAILED;
    return ok;
}

static bool check_whole(struct volume_writer *writer, struct error *error)
{
    for (int slice = 0; slice < writer->draft.target.grid.size[2]; slice++)
        if (!atomic_load(&writer->is_written[slice]))
            return FAIL(error, "slice %d of %s was never written", slice, writer->draft.target.path);
    return true;
}

static bool publish(struct destination *destination, struct error *error)
{
    struct result_place *places = destination->places;
    return destination->place_count == 1 ? result_place_publish(places, error)
                                         : result_place_publish_pair(&places[0], &places[1], error);
}

bool volume_finish(struct volume_writer *writer, struct pool *pool, struct error *error)
{
    const struct volume_format *format = writer->destination.format;
    writer->draft.pool = pool;
    writer->draft.threads = pool ? int_clamp(writer->most_writing_threads, 1, pool_threads(pool)) : 1;
    const bool ok = check_whole(writer, error) &&
                    (!format->complete || format->complete(&writer->draft, error)) &&
                    publish(&writer->destination, error);
    if (!ok)
        error->kind = ERROR_FAILED; /* whatever the cause, it is too late for a refusal */
    volume_discard(writer);
    return ok;
}

void volume_discard(struct volume_writer *writer)
{
    if (writer)
        destination_free(&writer->destination);
    free(writer);
}
