/* A file system in memory lets one write() into a file at a time, though the whole cost is copying. A mapping
 * takes no such lock but costs more for each byte, so it is used only by threads that would have to wait. */
#include "io/shared_output.h"

#include "core/size.h"
#include "io/file.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void shared_output_expect(struct shared_output *output, uint64_t bytes)
{
    if (!atomic_exchange(&output->is_prepared, true))
        output->can_map = path_is_in_memory(output->path) && ftruncate(output->descriptor, (off_t)bytes) == 0;
}

/* A store to a page that there is no room for would kill the process, so all are claimed before the first. */
static bool write_mapped(int descriptor, uint64_t offset, const void *bytes, size_t count)
{
#ifdef MADV_POPULATE_WRITE
    const size_t lead = offset % (uint64_t)sysconf(_SC_PAGESIZE), length = lead + count;
    char *window = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, (off_t)(offset - lead));
    if (window == MAP_FAILED)
        return false;
    const bool is_claimed = madvise(window, length, MADV_POPULATE_WRITE) == 0;
    if (is_claimed)
        memcpy(window + lead, bytes, count);
    munmap(window, length);
    return is_claimed;
#else
    (void)descriptor, (void)offset, (void)bytes, (void)count;
    return false;
#endif
}

bool shared_output_write(struct shared_output *output, uint64_t offset, const void *bytes, size_t count,
                         struct error *error)
{
    const char *next = bytes;
    while (count && output->can_map) {
        if (!atomic_exchange(&output->is_taken, true)) {
            const bool ok = output_write(output->descriptor, output->path, offset, next, count, error);
            output->is_taken = false;
            return ok;
        }
        const size_t part = size_min(count, SHARED_OUTPUT_WINDOW_BYTES - offset % SHARED_OUTPUT_WINDOW_BYTES);
        if (write_mapped(output->descriptor, offset, next, part)) {
            offset += part;
            next += part;
            count -= part;
        } else {
            output->can_map = false; /* a plain write will succeed, or say what is wrong */
        }
    }
    return output_write(output->descriptor, output->path, offset, next, count, error);
}
