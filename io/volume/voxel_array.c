/* Some readers stop after one gzip member, and MetaImage knows only one zlib stream. So the slices are
 * deflated apart, and joined into a single stream with a checksum that is combined from theirs. */
#include "io/volume/voxel_array.h"

#include "io/file/gzip_stream.h"
#include "io/volume/display_range.h"
#include "io/volume/slice_slots.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { GZIP_START_BYTES = 10, STORED_BLOCK_START_BYTES = 5 };
_Static_assert(sizeof(struct header) + GZIP_START_BYTES + STORED_BLOCK_START_BYTES <= SLOTS_OFFSET,
               "all that precedes the slices must fit before their slots");

struct bytes {
    unsigned char data[SLOTS_OFFSET];
    size_t count;
};

static void add_bytes(struct bytes *bytes, const void *data, size_t count)
{
    memcpy(bytes->data + bytes->count, data, count);
    bytes->count += count;
}

static void add_little_endian(struct bytes *bytes, uint64_t number, int count)
{
    for (int i = 0; i < count; i++)
        bytes->data[bytes->count++] = (unsigned char)(number >> 8 * i);
}

static enum deflate_form form_of(enum array_stream stream)
{
    return stream == STREAM_ZLIB ? DEFLATE_ZLIB_PIECE : DEFLATE_GZIP_PIECE;
}

uint64_t array_needed_bytes(const struct volume_target *target)
{
    return size_add(target->compress ? slots_file_bytes(target) : target_voxel_bytes(target),
                    sizeof(struct header));
}

static struct array_style style_of(const struct volume_draft *draft)
{
    struct array_style style = *draft->format->array;
    style.stream = draft->target.compress ? style.stream : STREAM_NONE;
    return style;
}

bool array_write(struct volume_draft *draft, struct span slices, const void *voxels, struct error *error)
{
    const struct array_style style = style_of(draft);
    if (style.stream != STREAM_NONE)
        return slots_write(draft, form_of(style.stream), slices, voxels, error);
    struct header header = {0};
    style.compose(draft, 0, &header);
    const uint64_t slice_bytes = target_slice_bytes(&draft->target);
    shared_output_expect(&draft->output, header.bytes + target_voxel_bytes(&draft->target));
    return shared_output_write(&draft->output, header.bytes + (uint64_t)slices.first * slice_bytes, voxels,
                               (size_t)slices.count * slice_bytes, error);
}

/* gzip's start has no name and no time. */
static void add_stream_start(struct bytes *bytes, enum array_stream stream)
{
    static const unsigned char zlib[] = {0x78, 0x01},
                               gzip[GZIP_START_BYTES] = {0x1F, 0x8B, Z_DEFLATED, [9] = 3};
    add_bytes(bytes, stream == STREAM_ZLIB ? zlib : gzip, stream == STREAM_ZLIB ? sizeof zlib : sizeof gzip);
}

static void add_stream_end(struct bytes *bytes, enum array_stream stream, uint32_t checksum,
                           uint64_t plain_bytes)
{
    static const unsigned char empty_last_block[] = {0x03, 0x00};
    add_bytes(bytes, empty_last_block, sizeof empty_last_block);
    add_little_endian(bytes, stream == STREAM_ZLIB ? __builtin_bswap32(checksum) : checksum, 4);
    if (stream != STREAM_ZLIB)
        add_little_endian(bytes, plain_bytes, 4);
}

static void add_stored_block(struct bytes *bytes, const struct header *header)
{
    add_little_endian(bytes, 0, 1);
    add_little_endian(bytes, header->bytes, 2);
    add_little_endian(bytes, ~header->bytes, 2);
    add_bytes(bytes, header->text, header->bytes);
}

/* What comes before and after the compressed slices. */
static void frame_stream(const struct volume_draft *draft, struct array_style style,
                         const struct slots_summary *slices, struct bytes *front, struct bytes *back)
{
    const uint64_t voxel_bytes = target_voxel_bytes(&draft->target);
    struct header header = {0};
    front->count = back->count = 0;
    if (style.stream == STREAM_GZIP_WITH_HEADER) {
        style.compose(draft, 0, &header);
        const uLong checksum = crc32_z(0, (const unsigned char *)header.text, header.bytes);
        add_stream_start(front, style.stream);
        add_stored_block(front, &header);
        add_stream_end(back, style.stream, crc32_combine(checksum, slices->checksum, (z_off_t)voxel_bytes),
                       header.bytes + voxel_bytes);
    } else {
        struct bytes start = {0};
        add_stream_start(&start, style.stream);
        add_stream_end(back, style.stream, slices->checksum, voxel_bytes);
        style.compose(draft, start.count + slices->bytes + back->count, &header);
        add_bytes(front, header.text, header.bytes);
        add_bytes(front, start.data, start.count);
    }
}

static bool complete_stream(struct volume_draft *draft, struct array_style style, struct error *error)
{
    uint64_t *slice_bytes = calloc((size_t)draft->target.grid.size[2], sizeof *slice_bytes);
    struct slots_summary slices;
    struct bytes front, back;
    bool ok = (slice_bytes || OUT_OF_MEMORY(error, "a list of slices")) &&
              slots_summarise(draft, form_of(style.stream), &slices, slice_bytes, error);
    if (ok) {
        frame_stream(draft, style, &slices, &front, &back);
        ok = slots_compact(draft, front.count, error) &&
             (!style.has_display_range ||
              display_range_of_file(draft, front.count, STORAGE_DEFLATE, slice_bytes, error));
    }
    free(slice_bytes);
    if (!ok)
        return false;
    frame_stream(draft, style, &slices, &front, &back); /* with the display range */
    const struct shared_output *output = &draft->output;
    draft->final_output_bytes = front.count + slices.bytes + back.count;
    return output_write(output->descriptor, output->path, front.count + slices.bytes, back.data, back.count,
                        error) &&
           output_write(output->descriptor, output->path, 0, front.data, front.count, error);
}

static struct header plain_header(const struct volume_draft *draft, struct array_style style)
{
    struct header header = {0};
    style.compose(draft, 0, &header);
    return header;
}

bool array_complete(struct volume_draft *draft, struct error *error)
{
    const struct array_style style = style_of(draft);
    if (style.stream != STREAM_NONE)
        return complete_stream(draft, style, error);
    if (style.has_display_range &&
        !display_range_of_file(draft, plain_header(draft, style).bytes, STORAGE_PLAIN, NULL, error))
        return false;
    const struct header header = plain_header(draft, style);
    return output_write(draft->output.descriptor, draft->output.path, 0, header.text, header.bytes, error);
}

bool array_index(const char *path, const char *data_path, struct pixel_array layout,
                 const struct volume_facts *facts, struct page_list *slices, struct error *error)
{
    layout.columns = facts->grid.size[0];
    layout.rows = facts->grid.size[1];
    layout.pages = (uint64_t)facts->grid.size[2];
    layout.is_streamed = layout.may_have_trailer = true;
    struct input_file data;
    if (!input_open(data_path, &data, error))
        return false;
    const bool ok = pixel_array_index(path, &data, &layout, slices, error);
    input_close(&data);
    return ok;
}

bool array_read_start(const char *path, void *bytes, size_t count, bool *is_gzip, struct error *error)
{
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;
    struct gzip_stream *stream = NULL;
    const bool ok = gzip_stream_open(&file, 0, &stream, error) &&
                    gzip_stream_read(stream, path, 0, bytes, count, false, error);
    *is_gzip = ok && gzip_stream_is_compressed(stream);
    gzip_stream_close(stream);
    input_close(&file);
    return ok;
}
