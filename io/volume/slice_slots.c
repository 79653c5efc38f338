#include "io/volume/slice_slots.h"

#include "io/file/deflate.h"
#include "io/file/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { SLOT_VERSION = 1, MOVE_BYTES = 512 << 10, SECTOR_BYTES = 512, TRAILER_PADDING_BYTES = 16 };
_Static_assert((int)MOVE_BYTES <= (int)DEFLATE_MEMORY_BYTES, "moving takes the memory that deflating had");

/* There is one spare slot for this many slices, so that even incompressible data is compacted with about that
 * many pairs of syncs. */
enum { SLICES_FOR_EACH_SPARE_SLOT = 32 };

struct slot_label {
    uint32_t version, checksum;
    uint64_t bytes;
};

static uint64_t slot_offset(const struct volume_target *target, int slice)
{
    const uint64_t spare_slots = (uint64_t)divide_up(target->grid.size[2], SLICES_FOR_EACH_SPARE_SLOT);
    return size_add(SLOTS_OFFSET, size_times(deflate_most_bytes(target_slice_bytes(target)),
                                             spare_slots + (uint64_t)slice));
}

/* The mark is the number of slices that have been moved. The labels follow it. */
static uint64_t mark_offset(const struct volume_target *target)
{
    const int slices = target->grid.size[2];
    const uint64_t end = size_add(slot_offset(target, slices), (uint64_t)slices * SLOTS_TRAILER_BYTES);
    return size_times(size_add(end, SECTOR_BYTES) / SECTOR_BYTES, SECTOR_BYTES);
}

static uint64_t label_offset(const struct volume_target *target, int slice)
{
    return size_add(mark_offset(target), ((uint64_t)slice + 1) * sizeof(struct slot_label));
}

uint64_t slots_file_bytes(const struct volume_target *target)
{
    return label_offset(target, target->grid.size[2]);
}

bool slots_write(const struct volume_draft *draft, enum packing packing, struct span slices,
                 const void *voxels, struct error *error)
{
    const struct shared_output *output = &draft->output;
    const uint64_t count = target_slice_bytes(&draft->target);
    const unsigned char *bytes = voxels;
    for (int slice = slices.first; slice < span_end(slices); slice++, bytes += count) {
        const uint64_t offset = slot_offset(&draft->target, slice);
        struct slot_label label = {.version = SLOT_VERSION};
        if (packing != PACKING_ZLIB_EACH)
            label.checksum =
                packing == PACKING_GZIP_PIECE ? crc32_z(0, bytes, count) : adler32_z(1, bytes, count);
        if (!deflate_to_file(output->descriptor, output->path, offset,
                             packing == PACKING_ZLIB_EACH ? DEFLATE_ZLIB : DEFLATE_PIECE, bytes, count,
                             &label.bytes, error) ||
            !output_write(output->descriptor, output->path, label_offset(&draft->target, slice), &label,
                          sizeof label, error))
            return false;
    }
    return true;
}

static bool read_back(const struct volume_draft *draft, uint64_t offset, void *bytes, size_t count,
                      struct error *error)
{
    const struct input_file file = {draft->output.path, draft->output.descriptor,
                                    slots_file_bytes(&draft->target)};
    return input_read(&file, offset, bytes, count, error);
}

static bool read_label(const struct volume_draft *draft, int slice, struct slot_label *label,
                       struct error *error)
{
    return read_back(draft, label_offset(&draft->target, slice), label, sizeof *label, error) &&
           ((label->version == SLOT_VERSION &&
             label->bytes <= deflate_most_bytes(target_slice_bytes(&draft->target))) ||
            FAIL(error, "slice %d of %s was changed by another program", slice, draft->output.path));
}

bool slots_summarise(const struct volume_draft *draft, enum packing packing, struct slots_summary *summary,
                     uint64_t *slice_bytes, struct error *error)
{
    const z_off_t count = (z_off_t)target_slice_bytes(&draft->target);
    *summary = (struct slots_summary){.checksum = packing == PACKING_ZLIB_PIECE};
    for (int slice = 0; slice < draft->target.grid.size[2]; slice++) {
        struct slot_label label;
        if (!read_label(draft, slice, &label, error))
            return false;
        summary->bytes += label.bytes;
        summary->checksum = packing == PACKING_GZIP_PIECE
                                ? crc32_combine(summary->checksum, label.checksum, count)
                                : adler32_combine(summary->checksum, label.checksum, count);
        if (slice_bytes)
            slice_bytes[slice] = label.bytes;
    }
    return true;
}

bool slots_are_compacting(const struct volume_draft *draft, bool *are_compacting, struct error *error)
{
    struct file_status status;
    if (!os_descriptor_status(draft->output.descriptor, &status))
        return FILE_ERROR(error, errno, "examine", draft->output.path);
    uint64_t mark = 0;
    const uint64_t offset = mark_offset(&draft->target);
    const bool ok =
        status.bytes < offset + sizeof mark || read_back(draft, offset, &mark, sizeof mark, error);
    *are_compacting = mark > 0;
    return ok;
}

static bool mark_moved(const struct volume_draft *draft, uint64_t slices, struct error *error)
{
    const struct shared_output *output = &draft->output;
    return output_sync(output->descriptor, output->path, error) &&
           output_write(output->descriptor, output->path, mark_offset(&draft->target), &slices, sizeof slices,
                        error) &&
           output_sync(output->descriptor, output->path, error);
}

static bool move_slice(const struct volume_draft *draft, int slice, uint64_t bytes, uint64_t offset,
                       void *buffer, struct error *error)
{
    bool ok = observer_may_continue(draft->observer, error);
    for (uint64_t done = 0; ok && done < bytes; done += MOVE_BYTES) {
        const size_t count = size_min(bytes - done, MOVE_BYTES);
        ok = read_back(draft, slot_offset(&draft->target, slice) + done, buffer, count, error) &&
             output_write(draft->output.descriptor, draft->output.path, offset + done, buffer, count, error);
    }
    return ok;
}

static bool clear_trailer(const struct volume_draft *draft, uint64_t offset, void *buffer,
                          struct error *error)
{
    memset(buffer, 0, TRAILER_PADDING_BYTES);
    return output_write(draft->output.descriptor, draft->output.path, offset, buffer, TRAILER_PADDING_BYTES,
                        error);
}

/* A slot is written over only once the mark on the disk says that its slice is no longer needed there. */
bool slots_compact(const struct volume_draft *draft, uint64_t offset, struct error *error)
{
    const struct volume_target *target = &draft->target;
    const int slice_count = target->grid.size[2];
    void *buffer = malloc(MOVE_BYTES);
    uint64_t mark = 0, unsynced_bytes = 0;
    /* A mark that a killed run left may not have reached the disk yet. */
    bool ok = (buffer || OUT_OF_MEMORY(error, draft->output.path)) &&
              read_back(draft, mark_offset(target), &mark, sizeof mark, error) &&
              (mark == 0 || output_sync(draft->output.descriptor, draft->output.path, error));
    int moved = (int)size_min(mark, (uint64_t)slice_count);
    for (int slice = 0; ok && slice < slice_count; slice++) {
        struct slot_label label = {0};
        ok = read_label(draft, slice, &label, error);
        if (ok && slice >= moved) {
            if (offset + label.bytes > slot_offset(target, moved) || unsynced_bytes >= MOST_UNSYNCED_BYTES) {
                moved = slice;
                unsynced_bytes = 0;
                ok = mark_moved(draft, (uint64_t)moved, error);
            }
            ok = ok && move_slice(draft, slice, label.bytes, offset, buffer, error);
            unsynced_bytes += label.bytes;
        }
        offset += label.bytes;
    }
    ok = ok && mark_moved(draft, (uint64_t)slice_count, error) && clear_trailer(draft, offset, buffer, error);
    free(buffer);
    return ok;
}
