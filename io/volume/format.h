/* Each volume format fills one `struct volume_format`. Private to this layer. */
#ifndef FDK_IO_VOLUME_FORMAT_H
#define FDK_IO_VOLUME_FORMAT_H

#include "io/file/shared_output.h"
#include "io/result/place.h"
#include "io/volume/volume.h"

struct volume_reader;

/* The unfinished result. All that a format knows of the slices so far is on the disk, at places that depend
 * on the target alone. */
struct volume_draft {
    struct volume_target target; /* with the path that the result will have */
    struct shared_output output; /* the file or folder for the voxels: open and locked */
    struct shared_output header; /* likewise, where the header is a file of its own */

    /* For complete(), which may use this many of the pool's threads. The pool may be NULL. */
    struct pool *pool;
    int threads;
    const struct observer *observer;

    /* From display_range_measure(): the stored numbers that a viewer should show as black and as white. */
    double display_range[2];

    /* From complete(): the lengths that the files are to be cut to afterwards, or 0. */
    uint64_t final_output_bytes, final_header_bytes;
};

/* No more than this waits to be synced in one file, so that a stop does not have to wait long. */
enum { MOST_UNSYNCED_BYTES = 128 << 20 };

/* Only needed_bytes and write must be there. */
struct volume_format {
    bool is_always_compressed;
    bool carries_scale;                   /* its usual readers turn stored integers into values */
    entry_test owns_entry;                /* for a format that is a folder */
    char *(*data_path)(const char *path); /* a new string, for one with the voxels in a second file */

    bool (*check)(const struct volume_target *target, struct error *error);
    uint64_t (*needed_bytes)(const struct volume_target *target);
    uint64_t (*thread_bytes)(const struct volume_target *target); /* of memory, beyond that for deflating */

    bool (*write)(struct volume_draft *draft, struct span slices, const void *voxels, struct error *error);
    /* It destroys nothing that it would need to run again after a crash at any point. */
    bool (*complete)(struct volume_draft *draft, struct error *error);

    /* For a format of folders. write() syncs each file, and sync() the folders within that list them. */
    bool (*holds)(const struct volume_draft *draft, int slice, bool *is_there, struct error *error);
    bool (*sync)(const struct volume_draft *draft, struct error *error);

    bool (*open)(const char *path, struct volume_reader *reader,
                 struct error *error); /* else read as images */
};

extern const struct volume_format tiff_slices_format, tiff_stack_format, nrrd_format, metaimage_format,
    nifti_format, nifti_gzip_format, vgi_format, zarr_format;

/* Goes by the ending, and gives NULL for an unknown one. */
const struct volume_format *volume_format_of(const char *path);

/* For complete(): calls `work` for the items 0 to `count` - 1 on the draft's threads, until one fails. */
bool draft_for_each(const struct volume_draft *draft, int count,
                    bool (*work)(const void *context, int item, struct error *error), const void *context,
                    struct error *error);

static inline uint64_t target_slice_bytes(const struct volume_target *target)
{
    return encoding_slice_bytes(&target->encoding, &target->grid);
}

static inline uint64_t target_voxel_bytes(const struct volume_target *target)
{
    return size_times(target_slice_bytes(target), (uint64_t)target->grid.size[2]);
}

/* What a file of this length takes of a disk. */
static inline uint64_t in_disk_blocks(uint64_t bytes)
{
    const uint64_t block_bytes = 4096;
    return size_times(size_add(bytes, block_bytes - 1) / block_bytes, block_bytes);
}

#endif
