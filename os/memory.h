/* Large buffers taken straight from the kernel: zeroed, page-aligned, and resident only once touched. */
#ifndef FDK_OS_MEMORY_H
#define FDK_OS_MEMORY_H

#include <stdint.h>

struct pages {
    char *memory; /* NULL if the request failed */
    uint64_t bytes;
};

struct pages pages_allocate(uint64_t bytes);
void pages_free(struct pages *pages);

#endif
