/* Memory that is mapped straight from the system: large buffers, and files. */
#ifndef FDK_OS_MEMORY_H
#define FDK_OS_MEMORY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed, page-aligned, and resident only once touched. */
struct pages {
    char *memory; /* NULL if the request failed */
    uint64_t bytes;
};

struct pages pages_allocate(uint64_t bytes);
void pages_free(struct pages *pages);

/* Has malloc() give large blocks back to the system as soon as they are freed, in the whole process from now
 * on. */
void memory_return_freed_blocks(void);

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* Maps the start of a file for writing, aligned so that it can be backed by huge pages. A system on which
 * that gains nothing may always fail. */
struct pages pages_map_file(int descriptor, uint64_t bytes);

/* Copies bytes into one huge page of such a mapping, and leaves nothing resident in this process. Returns
 * false, having copied nothing, if the file system has no room or the kernel is too old. `can_collapse`
 * starts true, and is cleared once the system has no more huge pages. */
bool pages_write_file(const struct pages *mapping, uint64_t offset, const void *bytes, size_t count,
                      atomic_bool *can_collapse);

#endif
