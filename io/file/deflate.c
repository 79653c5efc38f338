#include "io/file/deflate.h"

#include "core/size.h"
#include "io/file/file.h"

#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum { BUFFER_BYTES = 128 << 10, MEMORY_LEVEL = 8, LARGEST_INPUT_BYTES = 1 << 30 };

/* zlib-ng, which some systems install as zlib, may spend nine bits on a byte at the lowest level. */
uint64_t deflate_most_bytes(uint64_t count)
{
    const uint64_t block = MIB, spare_bytes = 64;
    return size_add(size_times(count / block, compressBound(block)),
                    compressBound(count % block) + spare_bytes);
}

/* Chooses between zlib's run-length strategy and its default. Noise has no matches, and not searching for
 * them is up to three times as fast. But Z_RLE finds only runs of one byte, so the default is kept where more
 * than 1 in 16 probes hits a run of a wider number, as in the masked part of a 16-bit volume. */
static int choose_strategy(const unsigned char *bytes, uint64_t count)
{
    const uint64_t stride_words = 61, probes_per_run = 16;
    uint64_t probes = 0, long_runs = 0;
    for (uint64_t at = 0; at + 2 * sizeof(uint32_t) <= count;
         at += stride_words * sizeof(uint32_t), probes++) {
        uint32_t words[2];
        memcpy(words, bytes + at, sizeof words);
        long_runs += words[0] == words[1] && words[0] != (words[0] & 0xFF) * 0x01010101;
    }
    return long_runs * probes_per_run > probes ? Z_DEFAULT_STRATEGY : Z_RLE;
}

bool deflate_to_file(int descriptor, const char *path, uint64_t offset, enum deflate_form form,
                     const void *bytes, uint64_t count, uint64_t *written_bytes, struct error *error)
{
    z_stream stream = {.next_in = bytes};
    unsigned char *buffer = malloc(BUFFER_BYTES);
    if (!buffer || deflateInit2(&stream, form == DEFLATE_ZLIB_STORED ? 0 : DEFLATE_LEVEL, Z_DEFLATED,
                                form == DEFLATE_PIECE ? -MAX_WBITS : MAX_WBITS, MEMORY_LEVEL,
                                form == DEFLATE_ZLIB_STORED ? Z_DEFAULT_STRATEGY
                                                            : choose_strategy(bytes, count)) != Z_OK) {
        free(buffer);
        return OUT_OF_MEMORY(error, "compression");
    }
    const uint64_t most_bytes = deflate_most_bytes(count);
    const int ending = form == DEFLATE_PIECE ? Z_SYNC_FLUSH : Z_FINISH;
    *written_bytes = 0;
    bool ok = true;
    for (bool is_done = false; ok && !is_done;) {
        if (stream.avail_in == 0) {
            stream.avail_in = (uInt)size_min(count, LARGEST_INPUT_BYTES);
            count -= stream.avail_in;
        }
        stream.next_out = buffer;
        stream.avail_out = BUFFER_BYTES;
        const int status = deflate(&stream, count ? Z_NO_FLUSH : ending);
        const size_t made = BUFFER_BYTES - stream.avail_out;
        is_done =
            ending == Z_FINISH ? status == Z_STREAM_END : !count && !stream.avail_in && stream.avail_out;
        ok = ((status != Z_STREAM_ERROR && *written_bytes + made <= most_bytes) ||
              FAIL(error, "zlib failed to compress %s; turn output.compress off", path)) &&
             output_write(descriptor, path, offset + *written_bytes, buffer, made, error);
        *written_bytes += made;
    }
    deflateEnd(&stream);
    free(buffer);
    return ok;
}
