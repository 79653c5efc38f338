#include "os/memory.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* From Linux 5.14 and 6.1. Older kernels refuse them, and older C libraries lack the names. */
enum { ADVICE_POPULATE_WRITE = 23, ADVICE_COLLAPSE = 25 };

struct pages pages_allocate(uint64_t bytes)
{
    bytes = bytes ? bytes : 1;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return (struct pages){0};
    /* Huge pages are many times cheaper to touch, pin and give back. It is only a hint. */
    madvise(memory, bytes, MADV_HUGEPAGE);
    return (struct pages){memory, bytes};
}

void pages_free(struct pages *pages)
{
    if (pages->memory)
        munmap(pages->memory, pages->bytes);
    *pages = (struct pages){0};
}

/* A huge page must lie at a multiple of its size both in the file and in memory. So one more is reserved than
 * needed, the file is mapped at the first such address, and the rest is given back. */
struct pages pages_map_file(int descriptor, uint64_t bytes)
{
    const size_t spare = HUGE_PAGE_BYTES;
    char *room = mmap(NULL, bytes + spare, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return (struct pages){0};
    const size_t lead = -(uintptr_t)room % spare;
    if (mmap(room + lead, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) ==
        MAP_FAILED) {
        munmap(room, bytes + spare);
        return (struct pages){0};
    }
    if (lead)
        munmap(room, lead);
    munmap(room + lead + bytes, spare - lead);
    return (struct pages){room + lead, bytes};
}

/* A store to a page that the file system has no room for raises SIGBUS, so the pages are allocated first. */
bool pages_write_file(const struct pages *mapping, uint64_t offset, const void *bytes, size_t count,
                      atomic_bool *can_collapse)
{
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE), lead = offset % page_bytes;
    char *target = mapping->memory + offset, *huge_page = target - offset % HUGE_PAGE_BYTES;
    /* Collapsing needs one small page to start from. It may fail for now if another thread is writing here.
     */
    if (*can_collapse && madvise(target - lead, page_bytes, ADVICE_POPULATE_WRITE) == 0 &&
        madvise(huge_page, HUGE_PAGE_BYTES, ADVICE_COLLAPSE) != 0 && errno == ENOMEM)
        *can_collapse = false;
    const bool is_allocated = madvise(target - lead, lead + count, ADVICE_POPULATE_WRITE) == 0;
    if (is_allocated)
        memcpy(target, bytes, count);
    madvise(huge_page, HUGE_PAGE_BYTES, MADV_DONTNEED);
    return is_allocated;
}

/* glibc raises its mmap threshold as large blocks are freed, and then keeps such blocks in per-thread heaps.
 * Every thread that ever decoded an image would hold one. A fixed threshold turns that off, at the cost of
 * some page faults. */
void memory_return_freed_blocks(void)
{
#ifdef M_MMAP_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif
}
