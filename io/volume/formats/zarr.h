/* OME-Zarr 0.4: a folder with one Zarr 2 array for each level of a pyramid. Private to this layer. */
#ifndef FDK_IO_VOLUME_FORMATS_ZARR_H
#define FDK_IO_VOLUME_FORMATS_ZARR_H

#include "io/file/deflate.h"
#include "io/volume/format.h"

/* Indexed x, y, z, though the files list them the other way round. */
struct zarr_array {
    int size[3], chunk[3];
    size_t voxel_bytes;
};

static inline int zarr_chunk_count(const struct zarr_array *array, int axis)
{
    return (array->size[axis] - 1) / array->chunk[axis] + 1;
}

/* Chunks at the far edges have this size too, and are padded. */
static inline uint64_t zarr_chunk_bytes(const struct zarr_array *array)
{
    return size_times3((uint64_t)array->chunk[0] * (uint64_t)array->chunk[1], (uint64_t)array->chunk[2],
                       array->voxel_bytes);
}

/* The memory for reading a chunk, which is held both as its file and inflated. */
static inline uint64_t zarr_read_bytes(const struct zarr_array *array)
{
    return size_add(zarr_chunk_bytes(array), deflate_most_bytes(zarr_chunk_bytes(array)));
}

/* The voxels along an axis that the chunk with this index holds. */
static inline struct span zarr_chunk_span(const struct zarr_array *array, int axis, int index)
{
    const int first = index * array->chunk[axis];
    return (struct span){first, int_min(array->chunk[axis], array->size[axis] - first)};
}

/* Level 0 is the volume. Each further one has half the voxels along every axis, rounded up. */
int zarr_level_count(const struct volume_target *target);
struct zarr_array zarr_level(const struct volume_target *target, int level);

/* Writes the files that describe the group and its arrays. */
bool zarr_write_metadata(const struct volume_draft *draft, struct error *error);

/* Inflates the zlib stream that is a chunk's file, and refuses it unless it gives exactly `bytes`. */
bool zarr_read_chunk(const char *path, void *chunk, uint64_t bytes, struct error *error);

/* Whether the group's attributes bear fdkrecon's mark. */
bool zarr_is_ours(const char *path, bool *is_ours, struct error *error);

bool zarr_index(const char *path, struct volume_facts *facts, struct page_list *slices, struct error *error);

#endif
