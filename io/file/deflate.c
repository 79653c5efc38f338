#include "io/file/deflate.h"

#include "core/size.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* The input is compressed and written in parts that fit a core's cache. */
enum { PART_BYTES = 512 << 10, STORED_BLOCK_BYTES = 0xFFFF, STORED_HEAD_BYTES = 5, FRAME_BYTES = 128 };

/* Without any history, ISA-L 2.30 enters a hash of its state's address into its table of matches, and the
 * output of one call in a few thousand then varies from run to run. So the first bytes are stored, and each
 * part gets the bytes before it as a dictionary. */
enum { HISTORY_BYTES = 8 };

struct compressor {
    struct isal_zstream stream;
    _Alignas(8) unsigned char tables[ISAL_DEF_LVL1_LARGE];
    unsigned char output[PART_BYTES + FRAME_BYTES];
};
_Static_assert(sizeof(struct compressor) <= DEFLATE_MEMORY_BYTES, "the plan counts on this");

/* zlib's bound, 0.03% above the input, is more than the stored blocks that incompressible data is kept in. */
uint64_t deflate_most_bytes(uint64_t count)
{
    const uint64_t block = MIB, spare_bytes = 64;
    return size_add(size_times(count / block, compressBound(block)),
                    compressBound(count % block) + spare_bytes);
}

/* These append to `to`, and return its new end. */
static unsigned char *append(unsigned char *to, const void *bytes, size_t count)
{
    memcpy(to, bytes, count);
    return to + count;
}

static unsigned char *append_stored(unsigned char *to, const unsigned char *bytes, size_t count)
{
    for (size_t done = 0; done < count; done += STORED_BLOCK_BYTES) {
        const size_t length = size_min(count - done, STORED_BLOCK_BYTES);
        const unsigned char head[STORED_HEAD_BYTES] = {0, length & 0xFF, length >> 8 & 0xFF, ~length & 0xFF,
                                                       ~length >> 8 & 0xFF};
        to = append(append(to, head, sizeof head), bytes + done, length);
    }
    return to;
}

/* HISTORY_BYTES of the same input precede `bytes`. A part that does not shrink is stored. */
static unsigned char *append_compressed(struct compressor *compressor, unsigned char *to,
                                        const unsigned char *bytes, size_t count)
{
    struct isal_zstream *stream = &compressor->stream;
    isal_deflate_init(stream);
    stream->level = DEFLATE_LEVEL;
    stream->level_buf = compressor->tables;
    stream->level_buf_size = sizeof compressor->tables;
    stream->flush = SYNC_FLUSH;
    stream->next_in = (unsigned char *)bytes;
    stream->next_out = to;
    stream->avail_in = stream->avail_out = (uint32_t)count;
    const bool has_shrunk =
        isal_deflate_set_dict(stream, stream->next_in - HISTORY_BYTES, HISTORY_BYTES) == COMP_OK &&
        isal_deflate(stream) == COMP_OK && stream->avail_in == 0 && stream->avail_out > 0 &&
        stream->internal_state.state == ZSTATE_NEW_HDR;
    return has_shrunk ? stream->next_out : append_stored(to, bytes, count);
}

static unsigned char *append_zlib_end(unsigned char *to, uint32_t checksum)
{
    const unsigned char empty_last_block[] = {0x03, 0x00},
                        big_endian[] = {checksum >> 24, checksum >> 16 & 0xFF, checksum >> 8 & 0xFF,
                                        checksum & 0xFF};
    return append(append(to, empty_last_block, sizeof empty_last_block), big_endian, sizeof big_endian);
}

bool deflate_to_file(struct shared_output *output, uint64_t offset, enum deflate_form form, const void *bytes,
                     uint64_t count, struct deflated *deflated, struct error *error)
{
    static const unsigned char zlib_start[] = {0x78, 0x01};
    const bool is_whole = form == DEFLATE_ZLIB || form == DEFLATE_ZLIB_STORED;
    *deflated = (struct deflated){.checksum = form == DEFLATE_GZIP_PIECE ? 0 : 1};
    struct compressor *compressor = calloc(1, sizeof *compressor);
    bool ok = compressor || OUT_OF_MEMORY(error, "compression");
    for (uint64_t done = 0; ok && done < count; done += PART_BYTES) {
        const unsigned char *part = (const unsigned char *)bytes + done;
        const size_t part_bytes = size_min(count - done, PART_BYTES),
                     stored_bytes = form == DEFLATE_ZLIB_STORED ? part_bytes
                                    : done == 0                 ? size_min(part_bytes, HISTORY_BYTES)
                                                                : 0;
        deflated->checksum = form == DEFLATE_GZIP_PIECE
                                 ? crc32_gzip_refl(deflated->checksum, part, part_bytes)
                                 : isal_adler32(deflated->checksum, part, part_bytes);
        unsigned char *end = compressor->output;
        if (is_whole && done == 0)
            end = append(end, zlib_start, sizeof zlib_start);
        end = append_stored(end, part, stored_bytes);
        if (stored_bytes < part_bytes)
            end = append_compressed(compressor, end, part + stored_bytes, part_bytes - stored_bytes);
        if (is_whole && done + part_bytes == count)
            end = append_zlib_end(end, deflated->checksum);
        const size_t made = (size_t)(end - compressor->output);
        ok = shared_output_write(output, offset + deflated->bytes, compressor->output, made, error);
        deflated->bytes += made;
    }
    free(compressor);
    return ok;
}

enum inflate_outcome inflate_whole(const void *stream, size_t stream_bytes, void *bytes, size_t count)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        return INFLATE_OUT_OF_MEMORY;
    const enum libdeflate_result result =
        libdeflate_zlib_decompress(decompressor, stream, stream_bytes, bytes, count, NULL);
    libdeflate_free_decompressor(decompressor);
    return result == LIBDEFLATE_SUCCESS              ? INFLATE_DONE
           : result == LIBDEFLATE_SHORT_OUTPUT       ? INFLATE_TOO_SHORT
           : result == LIBDEFLATE_INSUFFICIENT_SPACE ? INFLATE_TOO_LONG
                                                     : INFLATE_DAMAGED;
}
