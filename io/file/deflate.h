/* Deflate (RFC 1951) on data that is in memory as a whole: ISA-L compresses, and libdeflate inflates. Streams
 * that are read a part at a time are in zlib_index.h. Private to this layer. */
#ifndef FDK_IO_FILE_DEFLATE_H
#define FDK_IO_FILE_DEFLATE_H

#include "io/file/shared_output.h"

/* The most that deflate_to_file() allocates. */
enum { DEFLATE_MEMORY_BYTES = 896 << 10 };

/* Reconstructions are noisy, and higher levels gain a percent or two. */
enum { DEFLATE_LEVEL = 1 };

/* A piece is a run of bare blocks that ends on a byte boundary, so that pieces can be joined into one stream.
 */
enum deflate_form {
    DEFLATE_ZLIB,        /* a whole zlib stream */
    DEFLATE_ZLIB_STORED, /* ... which holds the bytes uncompressed */
    DEFLATE_ZLIB_PIECE,
    DEFLATE_GZIP_PIECE,
};

struct deflated {
    uint64_t bytes;
    uint32_t checksum; /* of the input: CRC-32 for gzip, Adler-32 for zlib */
};

/* The longest output for `count` bytes. It sets the layout of NAME.partial, so it must not change. */
uint64_t deflate_most_bytes(uint64_t count);

/* The same bytes always give the same result. */
bool deflate_to_file(struct shared_output *output, uint64_t offset, enum deflate_form form, const void *bytes,
                     uint64_t count, struct deflated *deflated, struct error *error);

enum inflate_outcome {
    INFLATE_DONE,
    INFLATE_DAMAGED, /* invalid, cut short, or with a wrong checksum */
    INFLATE_TOO_SHORT,
    INFLATE_TOO_LONG,
    INFLATE_OUT_OF_MEMORY,
};

/* Inflates a zlib stream that must hold exactly `count` bytes. Anything after its checksum is ignored. */
enum inflate_outcome inflate_whole(const void *stream, size_t stream_bytes, void *bytes, size_t count);

#endif
