/* A file without a name, for data that can be had again from elsewhere. It vanishes when the process ends,
 * however that happens. None of its failures is an error: the caller goes back to the data's origin. Any
 * number of threads may use it at once. */
#ifndef FDK_IO_FILE_SCRATCH_FILE_H
#define FDK_IO_FILE_SCRATCH_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct scratch_file;

/* NULL if the folder cannot hold such a file, or lies on a memory file system, where the file would evade
 * the limit on memory. Until scratch_file_reserve() is called, it leaves half of the free space alone. */
struct scratch_file *scratch_file_create(const char *folder);
void scratch_file_destroy(struct scratch_file *file);

/* From now on, it grows only while more than this stays free on its disk, with a margin. */
void scratch_file_reserve(struct scratch_file *file, uint64_t bytes);

/* False once an append has failed. */
bool scratch_file_has_room(const struct scratch_file *file);

bool scratch_file_append(struct scratch_file *file, const void *bytes, size_t count, uint64_t *offset);
bool scratch_file_read(struct scratch_file *file, uint64_t offset, void *bytes, size_t count);

uint64_t scratch_file_bytes_read(const struct scratch_file *file);

/* Gives its space back, and fails all later calls. Returns whether it held anything. */
bool scratch_file_discard(struct scratch_file *file);

#endif
