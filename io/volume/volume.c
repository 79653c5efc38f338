/* Finds a volume's format and files, and checks them before anything is written. */
#include "io/volume/volume.h"

#include "core/text.h"
#include "io/file/deflate.h"
#include "io/file/file.h"
#include "io/result/journal.h"
#include "io/volume/destination.h"
#include "io/volume/display_range.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

static bool hides_scale(const struct volume_format *format, const struct encoding *encoding)
{
    return !format->carries_scale && encoding_is_scaled(encoding) &&
           !(encoding_slope(encoding) == 1 && encoding_intercept(encoding) == 0);
}

bool volume_hides_scale(const char *path, const struct encoding *encoding)
{
    const struct volume_format *format = volume_format_of(path);
    return format && hides_scale(format, encoding);
}

/* Unscaled grey levels are usual in CT, but users take Hounsfield units at face value, so those need a format
 * whose viewers apply the scale. */
static bool check_encoding(const struct destination *destination, struct error *error)
{
    const struct volume_target *target = &destination->target;
    return !(target->encoding.water_per_mm > 0 && hides_scale(destination->format, &target->encoding)) ||
           REFUSE(error,
                  "%s: viewers apply no scale to this format, so they would misread Hounsfield units in an "
                  "unsigned type; set output.type to \"int16\", or write .nii or .tif",
                  target->path);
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

bool destination_find(const struct volume_target *target, struct destination *destination,
                      struct error *error)
{
    const struct volume_format *format = volume_format_of(target->path);
    *destination = (struct destination){.format = format, .target = *target};
    if (!format)
        return volume_format_refuse(target->path, error);
    destination->target.encoding = encoding_settled(target->encoding);
    destination->target.compress |= format->is_always_compressed;
    if (!add_place(destination, target->path, error))
        return false;
    destination->target.path = destination->places[0].name;
    if (!format->data_path)
        return true;
    char *path = format->data_path(destination->target.path);
    const bool ok = (path || OUT_OF_MEMORY(error, "a path")) && add_place(destination, path, error);
    free(path);
    return ok;
}

bool destination_check(struct destination *destination, struct error *error)
{
    const struct volume_format *format = destination->format;
    bool has_journal = false;
    bool ok = journal_exists(destination->target.path, &has_journal, error) &&
              check_size(destination, error) && check_encoding(destination, error) &&
              (!format->check || format->check(&destination->target, error));
    for (int i = 0; ok && i < destination->place_count; i++) {
        uint64_t stale_bytes = 0;
        ok = result_place_check(&destination->places[i], has_journal, &stale_bytes, error);
        destination->stale_bytes += stale_bytes;
    }
    return ok;
}

void destination_free(struct destination *destination)
{
    for (int i = 0; i < destination->place_count; i++)
        result_place_free(&destination->places[i]);
}

static bool check_room(const struct result_place *place, uint64_t stale_bytes, struct disk_space *space,
                       struct error *error)
{
    char *folder = nearest_existing_folder(place->name);
    struct disk_status disk;
    bool ok =
        (folder || OUT_OF_MEMORY(error, "a path")) &&
        (os_disk_status(folder, &disk) || FILE_ERROR(error, errno, "measure the free space in", folder));
    if (ok) {
        space->is_memory = disk.is_memory;
        space->free_bytes = size_min(size_add(disk.free_bytes, stale_bytes), INT64_MAX);
        ok = space->needed_bytes <= space->free_bytes ||
             FAIL(error,
                  "%s needs %s, but the disk that holds %s has only %s free%s; free some space, write "
                  "elsewhere, or make the volume smaller",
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
    bool ok = destination_find(target, &destination, error) && destination_check(&destination, error);
    if (ok) {
        space->needed_bytes = destination.format->needed_bytes(&destination.target);
        ok = check_room(data_place(&destination), destination.stale_bytes, space, error);
    }
    destination_free(&destination);
    return ok;
}

bool volume_is_folder(const char *path)
{
    const struct volume_format *format = volume_format_of(path);
    return format && format->owns_entry;
}

bool volume_exists(const char *path, bool *exists, struct error *error)
{
    struct destination destination;
    bool ok = *exists = destination_find(&(struct volume_target){.path = path}, &destination, error);
    for (int i = 0; ok && *exists && i < destination.place_count; i++)
        ok = result_place_is_filled(&destination.places[i], exists, error);
    destination_free(&destination);
    return ok || error->kind == ERROR_REFUSED;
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
    /* A flag, a compressed length and an offset for each slice. */
    const uint64_t list_bytes = (uint64_t)target->grid.size[2] * (sizeof(atomic_bool) + 2 * sizeof(uint64_t));
    if (!format)
        return list_bytes;
    uint64_t thread_bytes = format->thread_bytes ? format->thread_bytes(target) : 0;
    if (target->compress || format->is_always_compressed)
        thread_bytes += DEFLATE_MEMORY_BYTES;
    if (!format->owns_entry && threads > 1)
        thread_bytes += HUGE_PAGE_BYTES;
    return list_bytes + sizeof(struct display_samples) + thread_bytes * (uint64_t)int_max(threads, 1);
}
