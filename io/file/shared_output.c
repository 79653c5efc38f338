/* On tmpfs the whole cost of writing is copying, yet the kernel lets only one write() into a file at a time.
 * A mapping takes no such lock, but threads that fault small pages into one file contend almost as badly.
 * With huge pages they do not, and one file is written as fast as many. Files on disks are written
 * plainly. */
#include "io/file/shared_output.h"

#include "core/size.h"
#include "io/file/file.h"

void shared_output_expect(struct shared_output *output, uint64_t bytes)
{
    if (atomic_exchange(&output->is_prepared, true) || !path_is_in_memory(output->path) ||
        !os_set_length(output->descriptor, bytes))
        return;
    /* The last bytes, short of a whole huge page, are written plainly. */
    if (bytes >= HUGE_PAGE_BYTES)
        output->mapping = pages_map_file(output->descriptor, bytes - bytes % HUGE_PAGE_BYTES);
    output->can_collapse = true;
    output->can_map = output->mapping.memory != NULL;
}

void shared_output_unmap(struct shared_output *output)
{
    output->can_map = false;
    pages_free(&output->mapping);
}

bool shared_output_write(struct shared_output *output, uint64_t offset, const void *bytes, size_t count,
                         struct error *error)
{
    const char *next = bytes;
    while (count && output->can_map && offset < output->mapping.bytes) {
        const size_t part = size_min(count, HUGE_PAGE_BYTES - offset % HUGE_PAGE_BYTES);
        if (pages_write_file(&output->mapping, offset, next, part, &output->can_collapse)) {
            offset += part;
            next += part;
            count -= part;
        } else {
            output->can_map = false; /* a plain write will succeed, or say what is wrong */
        }
    }
    return output_write(output->descriptor, output->path, offset, next, count, error);
}
