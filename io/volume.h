/* Writing a volume. It grows as NAME.partial and takes its name only when it is whole. */
#ifndef FDK_IO_VOLUME_H
#define FDK_IO_VOLUME_H

#include "core/encoding.h"
#include "core/pool.h"

struct volume_target {
    const char *path; /* its ending picks the format */
    struct grid grid;
    bool overwrite;
    struct encoding encoding; /* of the voxels that the writer is given */
    bool compress;
};

struct disk_space {
    uint64_t needed_bytes, free_bytes;
    bool is_memory; /* the file system keeps its files in host memory */
};

/* Makes every refusal that can be foreseen, and writes nothing. Too little room is ERROR_FAILED, like a disk
 * that fills later. */
bool volume_check(const struct volume_target *target, struct disk_space *space, struct error *error);

/* A new string: the nearest folder that exists already on the way to the output. */
char *volume_existing_folder(const char *path);

/* The most host memory that writing takes, with this many threads at it. */
uint64_t volume_memory_bytes(const struct volume_target *target, int threads);

struct volume_writer;

/* Creates missing parent folders. Refuses if another run is writing the same output. */
bool volume_create(const struct volume_target *target, struct volume_writer **writer, struct error *error);

/* Any thread may store any slices, in any order, and may store them again once that call has ended. */
bool volume_write(struct volume_writer *writer, struct span slices, const void *voxels, struct error *error);

/* Syncs the result and gives it its name. Frees the writer in any case; on failure, as volume_discard(). It
 * uses no more of the pool's threads than ever wrote at once. The pool may be NULL. */
bool volume_finish(struct volume_writer *writer, struct pool *pool, struct error *error);

/* Removes what this run wrote, and leaves any earlier result as it was. Takes NULL. */
void volume_discard(struct volume_writer *writer);

#endif
