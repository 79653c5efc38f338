/* Compressed slices in one file, stored in any order. Private to this layer.
 *
 * Each slice goes into a slot of its worst-case size, and the rest of the slot stays a hole. At the end the
 * slices are compacted, so the file is the same whatever the order was.
 *
 * Compacting survives a crash. Spare slots come first, so that no slice is copied onto itself; the slices'
 * lengths are listed after the slots; and a mark before that list counts those that are safely moved. */
#ifndef FDK_IO_VOLUME_SLICE_SLOTS_H
#define FDK_IO_VOLUME_SLICE_SLOTS_H

#include "io/file/deflate.h"
#include "io/volume/format.h"

/* The slots leave this much free at the file's start. */
enum { SLOTS_OFFSET = 4096, SLOTS_TRAILER_BYTES = 320 };

struct slots_summary {
    uint64_t bytes;    /* of all compressed slices */
    uint32_t checksum; /* for pieces, the stream's own over all voxels */
};

/* The file's greatest length while it has slots. */
uint64_t slots_file_bytes(const struct volume_target *target);

bool slots_write(struct volume_draft *draft, enum deflate_form form, struct span slices, const void *voxels,
                 struct error *error);

/* `slice_bytes`, unless it is NULL, gets each slice's compressed length. */
bool slots_summarise(const struct volume_draft *draft, enum deflate_form form, struct slots_summary *summary,
                     uint64_t *slice_bytes, struct error *error);

/* Whether slots_compact() has begun to write over the slots, so that none may be filled any more. */
bool slots_are_compacting(const struct volume_draft *draft, bool *are_compacting, struct error *error);

/* Lays the slices back to back from `offset`, which is at most SLOTS_OFFSET. After them come a few zeros
 * as padding, and room for SLOTS_TRAILER_BYTES for each slice. The file is left at its full length. */
bool slots_compact(struct volume_draft *draft, uint64_t offset, struct error *error);

#endif
