#include "io/slice_slots.h"

#include "io/deflate.h"
#include "io/file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

enum { SLOT_VERSION = 1, MOVE_BYTES = 512 << 10 };
_Static_assert((int)MOVE_BYTES <= (int)DEFLATE_MEMORY_BYTES, "moving takes the memory that deflating had");

/* At the start of each slot. */
struct slot_label {
    uint32_t version, checksum;
    uint64_t bytes;
};

static uint64_t slot_offset(const struct volume_target *target, int slice)
{
    const uint64_t slot_bytes =
        size_add(sizeof(struct slot_label), deflate_most_bytes(target_slice_bytes(target)));
    return size_add(SLOTS_OFFSET, size_times(slot_bytes, (uint64_t)slice));
}

uint64_t slots_file_bytes(const struct volume_target *target)
{
    return slot_offset(target, target->grid.size[2]);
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
        if (!deflate_to_file(output->descriptor, output->path, offset + sizeof label,
                             packing == PACKING_ZLIB_EACH ? DEFLATE_ZLIB : DEFLATE_PIECE, bytes, count,
                             &label.bytes, error) ||
            !output_write(output->descriptor, output->path, offset, &label, sizeof label, error))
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
    return read_back(draft, slot_offset(&draft->target, slice), label, sizeof *label, error) &&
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

/* Everything moves towards the start, so nothing is overwritten before it is read. */
bool slots_close_up(const struct volume_draft *draft, uint64_t offset, struct error *error)
{
    const struct shared_output *output = &draft->output;
    void *buffer = malloc(MOVE_BYTES);
    bool ok = buffer || OUT_OF_MEMORY(error, output->path);
    for (int slice = 0; ok && slice < draft->target.grid.size[2]; slice++) {
        struct slot_label label;
        ok = read_label(draft, slice, &label, error);
        const uint64_t start = slot_offset(&draft->target, slice) + sizeof label;
        for (uint64_t done = 0, count = 0; ok && done < label.bytes; done += count, offset += count) {
            count = size_min(label.bytes - done, MOVE_BYTES);
            ok = read_back(draft, start + done, buffer, count, error) &&
                 output_write(output->descriptor, output->path, offset, buffer, count, error);
        }
    }
    free(buffer);
    return ok && (ftruncate(output->descriptor, (off_t)offset) == 0 ||
                  FILE_ERROR(error, errno, "shorten", output->path));
}
