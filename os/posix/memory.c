#include "os/memory.h"

#include <stddef.h>
#include <sys/mman.h>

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
