/* The interface that the volume formats implement. Private to this layer.
 *
 * To add a format, define `const struct volume_format NAME_format` in a file under formats/, and add NAME to
 * VOLUME_FORMATS in format.c. One that is a header followed by the voxels needs little more than an
 * `array_style` (see voxel_array.h). */
#ifndef FDK_IO_VOLUME_FORMAT_H
#define FDK_IO_VOLUME_FORMAT_H

#include "core/pool.h"
#include "io/file/shared_output.h"
#include "io/result/place.h"
#include "io/volume/facts.h"
#include "io/volume/target.h"

struct array_style;
struct display_samples;

/* The unfinished result. A format keeps no state in memory: all of it is on the disk, at offsets that depend
 * on the target alone, so that other ranks and resumed runs can carry on. */
struct volume_draft {
    const struct volume_format *format;
    struct volume_target target; /* with the path that the result will have */
    struct shared_output output; /* the file or folder for the voxels: open and locked */
    struct shared_output header; /* likewise, where the header is a file of its own */

    /* For a folder: volume_sync() syncs the whole file system, so files and subfolders need no syncs of their
     * own. */
    bool syncs_in_bulk;

    /* For complete(), which may use this many of the pool's threads. The pool may be NULL. */
    struct pool *pool;
    int threads;
    const struct observer *observer;

    /* From display_range_measure(): the stored numbers that a viewer should show as black and as white. */
    double display_range[2];
    struct display_samples *samples; /* what it is measured on */

    /* From complete(): the lengths that the files are to be cut to afterwards, or 0. */
    uint64_t final_output_bytes, final_header_bytes;
};

/* Only name, endings, needed_bytes and write are required. */
struct volume_format {
    const char *name;       /* for `info` */
    const char *endings[2]; /* the second may be NULL; refusals offer the first */
    bool is_always_compressed;
    bool carries_scale;                   /* its usual viewers turn stored integers into values */
    entry_test owns_entry;                /* for a format that is a folder */
    char *(*data_path)(const char *path); /* a new string, for a format with the voxels in a second file */
    const struct array_style *array;      /* for a format that uses array_write() */

    /* Refuses a target that the format cannot hold. */
    bool (*check)(const struct volume_target *target, struct error *error);
    uint64_t (*needed_bytes)(const struct volume_target *target); /* of disk, at the most */
    uint64_t (*thread_bytes)(const struct volume_target *target); /* of memory, beyond that for deflating */

    /* Any thread, rank or resumed run may write any slices, in any order. */
    bool (*write)(struct volume_draft *draft, struct span slices, const void *voxels, struct error *error);

    /* Writes what needs all slices, such as the header. It must be repeatable after a crash at any point. */
    bool (*complete)(struct volume_draft *draft, struct error *error);

    /* For a format that is a folder. Its files are closed with draft_close_file(), and sync() syncs the
     * subfolders that list them. */
    bool (*holds)(const struct volume_draft *draft, int slice, bool *is_there, struct error *error);
    bool (*sync)(const struct volume_draft *draft, struct error *error);

    /* Reads the header and appends a page for each slice. `path` outlives the pages. */
    bool (*index)(const char *path, struct volume_facts *facts, struct page_list *slices,
                  struct error *error);

    /* In place of index(), where the image format of the same name lists the slices: adds what the header
     * says of their position and scale. */
    bool (*read_image_facts)(const struct image_page *first, struct volume_facts *facts, struct error *error);
};

/* These give NULL if there is no such format. The first goes by the path's ending. */
const struct volume_format *volume_format_of(const char *path);
const struct volume_format *volume_format_named(const char *name);

/* Refuses a path with an unknown ending, and lists the known ones. */
bool volume_format_refuse(const char *path, struct error *error);

/* Closes a file in the draft's folder, in any case. If all was well so far, success means that its data will
 * be on the disk after the next volume_sync(). */
bool draft_close_file(const struct volume_draft *draft, int descriptor, const char *path, bool was_ok,
                      struct error *error);

/* For complete(): calls `work` for the items 0 to `count` - 1 on the draft's threads, until one fails. */
bool draft_for_each(const struct volume_draft *draft, int count,
                    bool (*work)(const void *context, int item, struct error *error), const void *context,
                    struct error *error);

/* What a file of this length takes of a disk. */
static inline uint64_t in_disk_blocks(uint64_t bytes)
{
    const uint64_t block_bytes = 4096;
    return size_times(size_add(bytes, block_bytes - 1) / block_bytes, block_bytes);
}

#endif
