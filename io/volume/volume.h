/* Writing a volume. It grows as NAME.partial and takes its name only when it is whole. */
#ifndef FDK_IO_VOLUME_VOLUME_H
#define FDK_IO_VOLUME_VOLUME_H

#include "core/observer.h"
#include "core/pool.h"
#include "io/result/journal.h"
#include "io/volume/target.h"

struct disk_space {
    uint64_t needed_bytes, free_bytes;
    bool is_memory; /* the file system keeps its files in host memory */
};

/* Checks all that can be checked in advance, and writes nothing. Too little disk space is ERROR_FAILED, like
 * a disk that fills later. */
bool volume_check(const struct volume_target *target, struct disk_space *space, struct error *error);

/* Whether the format's usual viewers show the stored numbers of this encoding, and not the values. */
bool volume_hides_scale(const char *path, const struct encoding *encoding);

/* Whether the ending names a format that is a folder of many files. */
bool volume_is_folder(const char *path);

/* Whether a result stands at this path, with its data's file if it has one. */
bool volume_exists(const char *path, bool *exists, struct error *error);

/* A new string: the nearest folder that exists already on the way to the output. */
char *volume_existing_folder(const char *path);

/* The most host memory that writing takes, with this many threads at it. */
uint64_t volume_memory_bytes(const struct volume_target *target, int threads);

struct volume_writer;

/* Creates missing parent folders, and starts from nothing. Refuses an output that another run is writing. */
bool volume_create(const struct volume_target *target, struct volume_writer **writer, struct error *error);

/* Any thread may store any slices, in any order, and may store them again once that call has ended. */
bool volume_write(struct volume_writer *writer, struct span slices, const void *voxels, struct error *error);

/* Syncs the result and gives it its name. Frees the writer in any case; on failure, as volume_discard(). It
 * uses no more of the pool's threads than ever wrote at once. The pool may be NULL. */
bool volume_finish(struct volume_writer *writer, struct pool *pool, struct error *error);

/* Removes what this run wrote, and leaves any earlier result as it was. Takes NULL. */
void volume_discard(struct volume_writer *writer);

/* The rest is for a volume that several runs or ranks write, each holding its journal. */

enum volume_access {
    VOLUME_FRESH,     /* as volume_create() */
    VOLUME_CONTINUED, /* what an earlier run left, or rank 0 opened, stays as it is */
};

/* Only rank 0 checks the target. */
bool volume_open(const struct volume_target *target, enum volume_access access, int rank,
                 struct volume_writer **writer, struct error *error);

/* Frees the writer, and keeps what it wrote. Takes NULL. */
void volume_leave(struct volume_writer *writer);

/* Syncs all slices whose volume_write() has returned. After one failure it fails for good, since the system
 * reports lost data only once. `file_bytes` gets the current length of a volume that is one file. */
bool volume_sync(struct volume_writer *writer, uint64_t *file_bytes, struct error *error);

/* Whether slices that were synced at that length still seem to be there. */
bool volume_holds(struct volume_writer *writer, struct span slices, uint64_t file_bytes, bool *holds,
                  struct error *error);

/* `takes` is false once volume_complete() has moved compressed slices, after which none may be written
 * again. */
bool volume_takes_slices(const struct volume_writer *writer, bool *takes, struct error *error);

/* Counts slices as written that another run or rank has synced. */
void volume_adopt(struct volume_writer *writer, struct span slices);

/* The first half of volume_finish(): writes the header and syncs. It may be stopped and repeated at any
 * point. It uses `threads`, or as many as ever wrote at once if those were more. */
bool volume_complete(struct volume_writer *writer, struct pool *pool, int threads,
                     const struct observer *observer, struct commit_record *commit, struct error *error);

/* The second half: gives the files their names. Once it has begun, only it may be repeated. Call
 * volume_leave() afterwards. */
bool volume_publish(struct volume_writer *writer, const struct commit_record *commit, struct error *error);

enum volume_remains { REMAINS_NONE, REMAINS_PARTIAL, REMAINS_PUBLISHED /* at least in part */ };

/* Finds what an earlier run left. `commit` is NULL if the volume was not completed. */
bool volume_find_remains(const char *path, const struct commit_record *commit, enum volume_remains *remains,
                         struct error *error);

/* Opens the remains of a completed volume, for volume_publish(). */
bool volume_open_committed(const struct volume_target *target, const struct commit_record *commit,
                           struct volume_writer **writer, struct error *error);

#endif
