/* Reads a gzip stream without an index. It is inflated once if the reads move forward, and from its start
 * again after each step back. Private to this layer. */
#ifndef FDK_IO_FILE_GZIP_STREAM_H
#define FDK_IO_FILE_GZIP_STREAM_H

#include "io/file/file.h"

struct gzip_stream;

/* The stream starts at `offset`, and stays open when `file` is closed. Bytes that are not gzip are read as
 * they are. */
bool gzip_stream_open(const struct input_file *file, uint64_t offset, struct gzip_stream **stream,
                      struct error *error);

/* Takes NULL. */
void gzip_stream_close(struct gzip_stream *stream);

bool gzip_stream_is_compressed(struct gzip_stream *stream);

/* `offset` counts inflated bytes. With `is_last`, the checksum that follows them is verified too. One thread
 * at a time may read. */
bool gzip_stream_read(struct gzip_stream *stream, const char *path, uint64_t offset, void *bytes,
                      size_t count, bool is_last, struct error *error);

#endif
