/* Compresses memory into a file. Private to this layer. */
#ifndef FDK_IO_FILE_DEFLATE_H
#define FDK_IO_FILE_DEFLATE_H

#include "core/error.h"

#include <stdint.h>

/* The most that one call allocates. */
enum { DEFLATE_MEMORY_BYTES = 576 << 10 };

/* Reconstructions are noisy, and higher levels gain a percent or two. */
enum { DEFLATE_LEVEL = 1 };

enum deflate_form {
    DEFLATE_ZLIB,        /* a whole zlib stream */
    DEFLATE_ZLIB_STORED, /* ... which holds the bytes as they are */
    DEFLATE_PIECE,       /* bare blocks that end on a byte, so that pieces can be joined into one stream */
};

uint64_t deflate_most_bytes(uint64_t count);

/* The same bytes always give the same result. */
bool deflate_to_file(int descriptor, const char *path, uint64_t offset, enum deflate_form form,
                     const void *bytes, uint64_t count, uint64_t *written_bytes, struct error *error);

#endif
