/* Decodes a TIFF's Deflate strips and tiles. libtiff stops inflating once its buffer is full, before the
 * Adler-32 checksum, so it takes damaged data for sound. Here it only fetches the compressed bytes. */
#include "io/file/deflate.h"
#include "io/file/zlib_index.h"
#include "io/image/page.h"
#include "io/image/tiff/source.h"

#include <stdlib.h>
#include <string.h>

/* Some writers pad the last strip to the length of the others. This keeps its first `bytes`. */
static enum inflate_outcome inflate_padded(const void *stream, size_t stream_bytes, unsigned char *block,
                                           size_t bytes, uint64_t padded_bytes)
{
    if (padded_bytes <= bytes || padded_bytes > size_times(stream_bytes, DEFLATE_BEST_RATIO))
        return INFLATE_TOO_LONG;
    void *padded = malloc(padded_bytes);
    const enum inflate_outcome outcome =
        padded ? inflate_whole(stream, stream_bytes, padded, padded_bytes) : INFLATE_OUT_OF_MEMORY;
    if (outcome == INFLATE_DONE)
        memcpy(block, padded, bytes);
    free(padded);
    return outcome == INFLATE_TOO_SHORT ? INFLATE_TOO_LONG : outcome;
}

static bool inflate_stream(const struct tiff_source *source, const struct tiff_layout *layout,
                           const void *stream, size_t stream_bytes, int rows, unsigned char *block,
                           struct error *error)
{
    const size_t bytes = (size_t)rows * layout->block_row_bytes;
    enum inflate_outcome outcome = inflate_whole(stream, stream_bytes, block, bytes);
    if (outcome == INFLATE_TOO_LONG)
        outcome = inflate_padded(stream, stream_bytes, block, bytes,
                                 size_times(layout->stated_block_rows, layout->block_row_bytes));
    if (outcome == INFLATE_OUT_OF_MEMORY)
        return OUT_OF_MEMORY(error, source->file.path);
    return outcome == INFLATE_DONE ||
           REFUSE(error, "%s is damaged or unfinished (Deflate: %s); copy or export it again",
                  page_name(source->file.path, source->page).text,
                  outcome == INFLATE_TOO_LONG    ? "more pixels than the header states"
                  : outcome == INFLATE_TOO_SHORT ? "fewer pixels than the header states"
                                                 : "the data is invalid, or fails its checksum");
}

bool tiff_inflate_block(const struct tiff_source *source, const struct tiff_layout *layout, uint32_t index,
                        int rows, unsigned char *block, struct error *error)
{
    const uint64_t offset = TIFFGetStrileOffset(source->tiff, index),
                   count = TIFFGetStrileByteCount(source->tiff, index);
    if (!tiff_source_check(source, count > 0, error) || !input_holds(&source->file, offset, count, error))
        return false;
    unsigned char *compressed = malloc(size_max(count, 1));
    bool ok = (compressed || OUT_OF_MEMORY(error, source->file.path)) &&
              input_read(&source->file, offset, compressed, count, error);
    if (ok && layout->is_bit_reversed)
        TIFFReverseBits(compressed, (tmsize_t)count);
    ok = ok && inflate_stream(source, layout, compressed, count, rows, block, error);
    free(compressed);
    return ok;
}

/* Predictor 2 stores each sample's difference from the one a pixel to its left, modulo its width. */
#define ADD_UP(type, row, count, stride)                                                                     \
    for (size_t channel = 0; channel < (stride); channel++) {                                                \
        type sum = 0;                                                                                        \
        for (size_t i = channel; i < (count); i += (stride))                                                 \
            ((type *)(row))[i] = sum = (type)(sum + ((type *)(row))[i]);                                     \
    }

static void add_up_differences(void *row, size_t count, size_t bytes, size_t stride)
{
    if (bytes == 1) {
        ADD_UP(uint8_t, row, count, stride)
    } else if (bytes == 2) {
        ADD_UP(uint16_t, row, count, stride)
    } else if (bytes == 4) {
        ADD_UP(uint32_t, row, count, stride)
    } else {
        ADD_UP(uint64_t, row, count, stride)
    }
}

/* Predictor 3 (TIFF Technical Note 3) stores the most significant bytes of all a row's samples, then the
 * next, and so on, and differences those bytes. The file's byte order plays no part. */
static void restore_floats(unsigned char *row, size_t count, size_t bytes, size_t stride,
                           unsigned char *spare)
{
    memcpy(spare, row, count * bytes);
    add_up_differences(spare, count * bytes, 1, stride);
    for (size_t plane = 0; plane < bytes; plane++) {
        unsigned char *to = row + (HOST_IS_BIG_ENDIAN ? plane : bytes - 1 - plane);
        for (size_t i = 0; i < count; i++)
            to[i * bytes] = spare[plane * count + i];
    }
}

void tiff_restore_row(const struct tiff_layout *layout, unsigned char *row, unsigned char *spare)
{
    if (layout->stored.bits % 8)
        return;
    const size_t bytes = (size_t)layout->stored.bits / 8, count = layout->block_row_bytes / bytes,
                 stride = (size_t)layout->interleaved;
    if (layout->predictor == PREDICTOR_FLOATINGPOINT)
        restore_floats(row, count, bytes, stride, spare);
    else if (layout->is_byte_swapped)
        swap_bytes(row, bytes, count);
    if (layout->predictor == PREDICTOR_HORIZONTAL)
        add_up_differences(row, count, bytes, stride);
}
