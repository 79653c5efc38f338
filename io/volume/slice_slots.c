#include "io/volume/slice_slots.h"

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

bool slots_write(struct volume_draft *draft, enum deflate_form form, struct span slices, const void *voxels,
                 struct error *error)
{
    struct shared_output *output = &draft->output;
    shared_output_expect(output, slots_file_bytes(&draft->target));
    const uint64_t count = target_slice_bytes(&draft->target);
    const unsigned char *bytes = voxels;
    for (int slice = slices.first; slice < span_end(slices); slice++, bytes += count) {
        struct deflated deflated;
        if (!deflate_to_file(output, slot_offset(&draft->target, slice), form, bytes, count, &deflated,
                             error))
            return false;
        const struct slot_label label = {SLOT_VERSION, deflated.checksum, deflated.bytes};
        if (!output_write(output->descriptor, output->path, label_offset(&draft->target, slice), &label,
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

bool slots_summarise(const struct volume_draft *draft, enum deflate_form form, struct slots_summary *summary,
                     uint64_t *slice_bytes, struct error *error)
{
    const z_off_t count = (z_off_t)target_slice_bytes(&draft->target);
    *summary = (struct slots_summary){.checksum = form == DEFLATE_ZLIB_PIECE};
    for (int slice = 0; slice < draft->target.grid.size[2]; slice++) {
        struct slot_label label;
        if (!read_label(draft, slice, &label, error))
            return false;
        summary->bytes += label.bytes;
        summary->checksum = form == DEFLATE_GZIP_PIECE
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

/* Slices that are moved at the same time. None is moved onto the slot of another. */
struct move_batch {
    struct volume_draft *draft;
    int first_slice;
    const uint64_t *offsets; /* the new one of each slice of the volume, and the end of the last */
};

static bool move_slice(const void *context, int item, struct error *error)
{
    const struct move_batch *batch = context;
    struct shared_output *output = &batch->draft->output;
    const int slice = batch->first_slice + item;
    const uint64_t from = slot_offset(&batch->draft->target, slice), to = batch->offsets[slice],
                   bytes = batch->offsets[slice + 1] - to;
    void *buffer = malloc(size_min(size_max(bytes, 1), MOVE_BYTES));
    bool ok = buffer || OUT_OF_MEMORY(error, output->path);
    for (uint64_t done = 0; ok && done < bytes; done += MOVE_BYTES) {
        const size_t count = size_min(bytes - done, MOVE_BYTES);
        ok = read_back(batch->draft, from + done, buffer, count, error) &&
             shared_output_write(output, to + done, buffer, count, error);
    }
    free(buffer);
    os_start_writeback(output->descriptor, to, bytes);
    return ok;
}

/* A slot is written over only once the mark on the disk says that its slice is no longer needed there. So a
 * batch ends before the slot of its own first slice. The spare slots leave room for one slice at least. */
static bool move_slices(struct volume_draft *draft, const uint64_t *offsets, int moved, struct error *error)
{
    const int slice_count = draft->target.grid.size[2];
    bool ok = true;
    while (ok && moved < slice_count) {
        int end = moved + 1;
        while (end < slice_count && offsets[end + 1] <= slot_offset(&draft->target, moved))
            end++;
        ok = draft_for_each(draft, end - moved, move_slice, &(struct move_batch){draft, moved, offsets},
                            error) &&
             mark_moved(draft, (uint64_t)end, error);
        moved = end;
    }
    return ok;
}

bool slots_compact(struct volume_draft *draft, uint64_t offset, struct error *error)
{
    static const char padding[TRAILER_PADDING_BYTES];
    const struct volume_target *target = &draft->target;
    const struct shared_output *output = &draft->output;
    const int slice_count = target->grid.size[2];
    uint64_t *offsets = malloc(((size_t)slice_count + 1) * sizeof *offsets);
    if (!offsets)
        return OUT_OF_MEMORY(error, "a list of slices");
    offsets[0] = offset;
    bool ok = true;
    for (int slice = 0; ok && slice < slice_count; slice++) {
        struct slot_label label = {0};
        ok = read_label(draft, slice, &label, error);
        offsets[slice + 1] = offsets[slice] + label.bytes;
    }
    /* A mark that a killed run left may not have reached the disk yet. */
    uint64_t mark = 0;
    ok = ok && read_back(draft, mark_offset(target), &mark, sizeof mark, error) &&
         (mark == 0 || output_sync(output->descriptor, output->path, error)) &&
         move_slices(draft, offsets, (int)size_min(mark, (uint64_t)slice_count), error) &&
         output_write(output->descriptor, output->path, offsets[slice_count], padding, sizeof padding, error);
    free(offsets);
    return ok;
}
