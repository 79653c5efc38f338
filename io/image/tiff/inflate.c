/* Decodes a TIFF's Deflate strips and tiles. libtiff stops inflating once its buffer is full, before the
 * Adler-32 checksum, so it takes damaged data for sound. Here it only fetches the compressed bytes. */
#include "io/image/page.h"
#include "io/image/tiff/source.h"

#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#ifdef FDK_LIBDEFLATE
#include <libdeflate.h>
#endif

struct stream {
    const unsigned char *bytes;
    size_t count;
};

/* libdeflate is over twice as fast as zlib. It does not say why it rejects a stream, so zlib is then tried
 * too. */
static bool inflates_quickly(struct stream stream, unsigned char *block, size_t bytes)
{
#ifdef FDK_LIBDEFLATE
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    const bool ok = decompressor && libdeflate_zlib_decompress(decompressor, stream.bytes, stream.count,
                                                               block, bytes, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decompressor);
    return ok;
#else
    (void)stream, (void)block, (void)bytes;
    return false;
#endif
}

/* Fills `block` with the stream's first `bytes`. The whole stream must have that many, or `padded_bytes`. */
static bool inflate_with_zlib(const struct tiff_source *source, struct stream stream, unsigned char *block,
                              size_t bytes, uint64_t padded_bytes, struct error *error)
{
    unsigned char padding[4096];
    z_stream z = {.next_in = stream.bytes};
    int status = inflateInit(&z);
    while (status == Z_OK && z.total_out <= padded_bytes) {
        const bool is_full = z.total_out >= bytes;
        z.avail_in = (uInt)size_min(stream.count - z.total_in, INT32_MAX);
        z.next_out = is_full ? padding : block + z.total_out;
        z.avail_out = (uInt)(is_full ? sizeof padding : size_min(bytes - z.total_out, INT32_MAX));
        status = inflate(&z, Z_NO_FLUSH);
    }
    const bool ok = status == Z_STREAM_END && (z.total_out == bytes || z.total_out == padded_bytes);
    const char *fault = z.msg                    ? z.msg
                        : status == Z_BUF_ERROR  ? "the stream is cut short"
                        : z.total_out > bytes    ? "more pixels than the header states"
                        : status == Z_STREAM_END ? "fewer pixels than the header states"
                                                 : "not a zlib stream";
    inflateEnd(&z);
    if (status == Z_MEM_ERROR)
        return OUT_OF_MEMORY(error, source->file.path);
    return ok || REFUSE(error, "%s is damaged or unfinished (Deflate: %s); copy or export it again",
                        page_name(source->file.path, source->page).text, fault);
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

    /* Some writers pad the last strip to the length of the others. */
    const struct stream stream = {compressed, count};
    const size_t bytes = (size_t)rows * layout->block_row_bytes;
    const uint64_t padded_bytes = size_times(layout->stated_block_rows, layout->block_row_bytes);
    ok = ok && (inflates_quickly(stream, block, bytes) ||
                inflate_with_zlib(source, stream, block, bytes, padded_bytes, error));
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
