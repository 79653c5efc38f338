/* A file system in memory lets one write() into a file at a time, though the whole cost is copying. A mapping
 * takes no such lock, but threads that add small pages to one file hold each other up almost as badly. With
 * huge pages they do not, and one file is written as fast as many. */
#include "io/file/shared_output.h"

#include "core/size.h"
#include "io/file/file.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* From Linux 5.14 and 6.1. Older kernels refuse them, and older C libraries lack the names. */
enum { ADVICE_POPULATE_WRITE = 23, ADVICE_COLLAPSE = 25 };

/* A huge page must lie at a multiple of its size both in the file and in memory. */
static char *map_aligned(int descriptor, uint64_t bytes)
{
    const size_t spare = SHARED_OUTPUT_WINDOW_BYTES;
    char *room = mmap(NULL, bytes + spare, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    const size_t lead = -(uintptr_t)room % spare;
    if (mmap(room + lead, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) ==
        MAP_FAILED) {
        munmap(room, bytes + spare);
        return NULL;
    }
    if (lead)
        munmap(room, lead);
    munmap(room + lead + bytes, spare - lead);
    return room + lead;
}

void shared_output_expect(struct shared_output *output, uint64_t bytes)
{
    if (atomic_exchange(&output->is_prepared, true) || !path_is_in_memory(output->path) ||
        ftruncate(output->descriptor, (off_t)bytes) != 0)
        return;
    /* The last bytes, short of a whole window, are written plainly. */
    output->mapped_bytes = bytes - bytes % SHARED_OUTPUT_WINDOW_BYTES;
    output->mapping = output->mapped_bytes ? map_aligned(output->descriptor, output->mapped_bytes) : NULL;
    output->can_collapse = true;
    output->can_map = output->mapping != NULL;
}

void shared_output_settle(struct shared_output *output)
{
    output->can_map = false;
    if (output->mapping)
        munmap(output->mapping, output->mapped_bytes);
    output->mapping = NULL;
}

/* A store to a page that there is no room for would kill the process, so all are claimed before the first. */
static bool write_mapped(struct shared_output *output, uint64_t offset, const void *bytes, size_t count)
{
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE), lead = offset % page_bytes;
    char *target = output->mapping + offset, *window = target - offset % SHARED_OUTPUT_WINDOW_BYTES;
    /* Collapsing needs one page to start from. It may fail for now if another thread is in the window. */
    if (output->can_collapse && madvise(target - lead, page_bytes, ADVICE_POPULATE_WRITE) == 0 &&
        madvise(window, SHARED_OUTPUT_WINDOW_BYTES, ADVICE_COLLAPSE) != 0 && errno == ENOMEM)
        output->can_collapse = false;
    const bool is_claimed = madvise(target - lead, lead + count, ADVICE_POPULATE_WRITE) == 0;
    if (is_claimed)
        memcpy(target, bytes, count);
    /* The file keeps the pages; this process's resident memory should not. */
    madvise(window, SHARED_OUTPUT_WINDOW_BYTES, MADV_DONTNEED);
    return is_claimed;
}

bool shared_output_write(struct shared_output *output, uint64_t offset, const void *bytes, size_t count,
                         struct error *error)
{
    const char *next = bytes;
    while (count && output->can_map && offset < output->mapped_bytes) {
        const size_t part = size_min(count, SHARED_OUTPUT_WINDOW_BYTES - offset % SHARED_OUTPUT_WINDOW_BYTES);
        if (write_mapped(output, offset, next, part)) {
            offset += part;
            next += part;
            count -= part;
        } else {
            output->can_map = false; /* a plain write will succeed, or say what is wrong */
        }
    }
    return output_write(output->descriptor, output->path, offset, next, count, error);
}
