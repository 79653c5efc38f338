/* The display range of a volume: the stored numbers that a viewer should show as black and as white. Private
 * to this layer.
 *
 * It is measured on a fixed lattice of voxels, so it does not depend on which thread, rank or run wrote them.
 * The lattice is sampled as slices are written; those of other ranks and earlier runs are read back. */
#ifndef FDK_IO_VOLUME_DISPLAY_RANGE_H
#define FDK_IO_VOLUME_DISPLAY_RANGE_H

#include "io/volume/format.h"

enum { DISPLAY_RANGE_SAMPLES = 1 << 16, DISPLAY_RANGE_SLICES = 128 };

/* The stored numbers on the lattice. All zeros is the state with none taken. */
struct display_samples {
    float numbers[DISPLAY_RANGE_SAMPLES];
    bool is_taken[DISPLAY_RANGE_SLICES]; /* for each slice of the lattice */
};

/* Samples slices that are being written. Threads may call it at once for different slices. */
void display_range_sample(const struct volume_draft *draft, struct span slices, const void *voxels);

enum voxel_storage { STORAGE_PLAIN, STORAGE_ZLIB, STORAGE_DEFLATE /* bare blocks */ };

/* A rectangle of a slice, as it lies in a file. */
struct voxel_block {
    uint64_t offset;
    enum voxel_storage storage;
    struct span columns, rows;
    int row_voxels; /* with any padding */
};

static inline struct voxel_block voxel_block_of_slice(const struct grid *grid, uint64_t offset,
                                                      enum voxel_storage storage)
{
    return (struct voxel_block){offset, storage, {0, grid->size[0]}, {0, grid->size[1]}, grid->size[0]};
}

/* One slice's part of the lattice. */
struct slice_samples {
    const struct volume_target *target;
    int slice, columns, rows;
    float *numbers;
};

/* Fills in the samples that lie in the block. */
bool slice_samples_read_file(struct slice_samples *samples, const char *path, struct voxel_block block,
                             struct error *error);

/* Fills in all of a slice's samples. It is called from several threads at once. */
typedef bool (*slice_sampler)(const struct volume_draft *draft, const void *context,
                              struct slice_samples *samples, struct error *error);

/* Sets the draft's display_range, which is never empty. */
bool display_range_measure(struct volume_draft *draft, slice_sampler sample, const void *context,
                           struct error *error);

/* Likewise, for slices that lie back to back in the draft's output from `offset` on. `slice_bytes` has their
 * lengths if they are compressed, and is NULL if not. */
bool display_range_of_file(struct volume_draft *draft, uint64_t offset, enum voxel_storage storage,
                           const uint64_t *slice_bytes, struct error *error);

#endif
