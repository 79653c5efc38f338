#include "io/file/gzip_stream.h"

#include <errno.h>
#include <stdio.h>
#include <zlib.h>

enum { GZIP_BUFFER_BYTES = 128 << 10 };

bool gzip_stream_open(const struct input_file *file, uint64_t offset, struct gzip_stream **stream,
                      struct error *error)
{
    const int descriptor = os_duplicate_at(file->descriptor, offset);
    if (descriptor < 0)
        return FILE_ERROR(error, errno, "read", file->path);
    gzFile opened = gzdopen(descriptor, "rb");
    if (!opened) {
        os_close(descriptor);
        return OUT_OF_MEMORY(error, file->path);
    }
    gzbuffer(opened, GZIP_BUFFER_BYTES);
    *stream = (struct gzip_stream *)opened;
    return true;
}

void gzip_stream_close(struct gzip_stream *stream)
{
    if (stream)
        gzclose((gzFile)stream);
}

bool gzip_stream_is_compressed(struct gzip_stream *stream)
{
    return !gzdirect((gzFile)stream);
}

static bool check_stream(gzFile stream, const char *path, bool has_all_bytes, struct error *error)
{
    int code = Z_OK;
    gzerror(stream, &code);
    if (code == Z_ERRNO)
        return FILE_ERROR(error, errno, "read", path);
    if (code == Z_MEM_ERROR)
        return OUT_OF_MEMORY(error, path);
    if (code == Z_DATA_ERROR)
        return REFUSE(error, "%s is damaged (it cannot be inflated, or fails its checksum); copy it again",
                      path);
    return (code == Z_OK && has_all_bytes) ||
           REFUSE(error, "%s is cut short; copy it again, or wait until it is written", path);
}

bool gzip_stream_read(struct gzip_stream *stream, const char *path, uint64_t offset, void *bytes,
                      size_t count, bool is_last, struct error *error)
{
    gzFile file = (gzFile)stream;
    /* zlib does not record a failure to rewind among the stream's errors. */
    if (gztell(file) > (z_off_t)offset && gzrewind(file) != 0)
        return check_stream(file, path, true, error) && FILE_ERROR(error, errno, "read", path);
    const bool is_there = gztell(file) == (z_off_t)offset || gzseek(file, (z_off_t)offset, SEEK_SET) >= 0;
    const bool is_read = is_there && gzfread(bytes, 1, count, file) == count;
    /* Asking for one byte too many makes zlib reach the checksum. */
    char beyond = 0;
    if (is_read && is_last)
        gzread(file, &beyond, 1);
    return check_stream(file, path, is_read, error);
}
