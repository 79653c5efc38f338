/* A volume that is to be written. */
#ifndef FDK_IO_VOLUME_TARGET_H
#define FDK_IO_VOLUME_TARGET_H

#include "core/encoding.h"

struct volume_target {
    const char *path; /* its ending picks the format */
    struct grid grid;
    bool overwrite;
    struct encoding encoding; /* of the voxels that the writer is given */
    bool compress;
};

static inline uint64_t target_slice_bytes(const struct volume_target *target)
{
    return encoding_slice_bytes(&target->encoding, &target->grid);
}

static inline uint64_t target_voxel_bytes(const struct volume_target *target)
{
    return size_times(target_slice_bytes(target), (uint64_t)target->grid.size[2]);
}

#endif
