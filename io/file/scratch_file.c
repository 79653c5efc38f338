#include "io/file/scratch_file.h"

#include "core/size.h"
#include "io/file/file.h"
#include "os/process.h"

#include <stdatomic.h>
#include <stdlib.h>

/* The share of the free space that is always left to others. */
enum { MARGIN_DIVISOR = 8 };

struct scratch_file {
    int descriptor;
    uint64_t most_bytes, margin_bytes;
    _Atomic uint64_t bytes, reserved_bytes, bytes_read;
    atomic_bool is_full, is_discarded;
};

struct scratch_file *scratch_file_create(const char *folder)
{
    const int descriptor = os_open(folder, OPEN_UNNAMED | OPEN_READ | OPEN_WRITE);
    if (descriptor < 0)
        return NULL;
    struct disk_status disk;
    struct scratch_file *file =
        os_descriptor_disk_status(descriptor, &disk) && !disk.is_memory ? malloc(sizeof *file) : NULL;
    if (file)
        *file = (struct scratch_file){descriptor, process_most_file_bytes(), disk.free_bytes / MARGIN_DIVISOR,
                                      .reserved_bytes = disk.free_bytes / 2};
    else
        os_close(descriptor);
    return file;
}

void scratch_file_destroy(struct scratch_file *file)
{
    if (file)
        os_close(file->descriptor);
    free(file);
}

void scratch_file_reserve(struct scratch_file *file, uint64_t bytes)
{
    file->reserved_bytes = size_add(bytes, file->margin_bytes);
    file->is_full = file->is_discarded;
}

bool scratch_file_has_room(const struct scratch_file *file)
{
    return !file->is_full;
}

/* The disk is asked each time, because other ranks and other programs fill it too. */
bool scratch_file_append(struct scratch_file *file, const void *bytes, size_t count, uint64_t *offset)
{
    struct disk_status disk;
    if (file->is_full || !os_descriptor_disk_status(file->descriptor, &disk) ||
        disk.free_bytes < size_add(file->reserved_bytes, count) ||
        (*offset = atomic_fetch_add(&file->bytes, count)) + count > file->most_bytes) {
        file->is_full = true;
        return false;
    }
    struct error ignored;
    if (output_write(file->descriptor, "a scratch file", *offset, bytes, count, &ignored))
        return true;
    /* A quota may have been reached, which the free space does not show. The volume needs that room. */
    scratch_file_discard(file);
    return false;
}

/* Whether the file was discarded is checked last: a late append may have extended it again, with zeros where
 * the data was. */
bool scratch_file_read(struct scratch_file *file, uint64_t offset, void *bytes, size_t count)
{
    const struct input_file input = {"a scratch file", file->descriptor, file->bytes};
    struct error ignored;
    const uint64_t bytes_before = os_thread_bytes_read();
    const bool ok = input_read(&input, offset, bytes, count, &ignored) && !file->is_discarded;
    file->bytes_read += os_thread_bytes_read() - bytes_before;
    return ok;
}

uint64_t scratch_file_bytes_read(const struct scratch_file *file)
{
    return file->bytes_read;
}

bool scratch_file_discard(struct scratch_file *file)
{
    file->is_full = true;
    return !atomic_exchange(&file->is_discarded, true) && os_set_length(file->descriptor, 0) &&
           file->bytes > 0;
}
