/* A file system in memory lets one write() into a file at a time, though the whole cost is copying. Mappings
 * take no such lock, but threads that fault new pages into one file hold each other up as badly. So one
 * thread reserves the pages ahead, which is several times faster, and the others only copy. */
#include "io/shared_output.h"

#include "core/size.h"
#include "io/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void shared_output_expect(struct shared_output *output, uint64_t bytes)
{
    if (atomic_exchange(&output->is_prepared, true))
        return;
    output->bytes = bytes;
    output->can_map = path_is_in_memory(output->path) && ftruncate(output->descriptor, (off_t)bytes) == 0;
}

/* From the first write onwards, and then backwards from it. If there is no room, a write will say so. */
static void *reserve(void *argument)
{
    const uint64_t step = 4 * MIB;
    struct shared_output *output = argument;
    const uint64_t steps = (output->bytes + step - 1) / step, start = (output->first_offset - 1) / step;
    for (uint64_t i = 0; i < steps && output->is_reserving; i++) {
        const uint64_t offset = step * (start + i < steps ? start + i : steps - 1 - i);
        if (fallocate(output->descriptor, FALLOC_FL_KEEP_SIZE, (off_t)offset,
                      (off_t)size_min(step, output->bytes - offset)) != 0)
            break;
    }
    output->is_reserving = false;
    return NULL;
}

static void start_reserving(struct shared_output *output, uint64_t offset)
{
    uint64_t none = 0;
    if (!output->can_map || output->bytes < LEAST_RESERVED_BYTES ||
        !atomic_compare_exchange_strong(&output->first_offset, &none, offset + 1))
        return;
    output->is_reserving = true;
    output->has_reserver = pthread_create(&output->reserver, NULL, reserve, output) == 0;
    if (!output->has_reserver)
        output->is_reserving = false;
}

void shared_output_settle(struct shared_output *output)
{
    output->is_reserving = false;
    if (output->has_reserver)
        pthread_join(output->reserver, NULL);
    output->has_reserver = false;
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
    start_reserving(output, offset);
    while (count && output->can_map) {
        /* A mapping costs more for each byte, so a thread that need not wait for the lock writes. */
        if (!output->is_reserving && !atomic_exchange(&output->is_taken, true)) {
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
