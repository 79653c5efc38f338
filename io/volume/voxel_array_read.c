/* A gzip stream is inflated as it is read, once if the slices rise, and afresh after each step back. */
#include "io/file/zlib_index.h"
#include "io/image/readers.h"
#include "io/volume/voxel_array.h"
#include "os/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { GZIP_BUFFER_BYTES = 128 << 10 };

struct array_source {
    struct array_location location;
    struct input_file file;
    gzFile stream; /* or NULL */
    void *stored;  /* one slice */
    char path[];
};

static bool open_stream(const struct input_file *file, uint64_t offset, gzFile *stream, struct error *error)
{
    const int descriptor = os_duplicate_at(file->descriptor, offset);
    if (descriptor < 0)
        return FILE_ERROR(error, errno, "open", file->path);
    *stream = gzdopen(descriptor, "rb");
    if (*stream) {
        gzbuffer(*stream, GZIP_BUFFER_BYTES);
        return true;
    }
    file_explain(error, errno, "read", file->path);
    os_close(descriptor);
    return false;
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

static bool inflate_slice(struct array_source *source, uint64_t offset, size_t count, bool is_last,
                          struct error *error)
{
    const bool is_read = gzseek(source->stream, (z_off_t)offset, SEEK_SET) >= 0 &&
                         gzfread(source->stored, 1, count, source->stream) == count;
    /* Asking for one byte too many makes zlib reach the checksum. */
    char beyond = 0;
    if (is_read && is_last)
        gzread(source->stream, &beyond, 1);
    return check_stream(source->stream, source->path, is_read, error);
}

static bool read_slice(struct volume_reader *reader, int slice, float *numbers, struct error *error)
{
    struct array_source *source = reader->state;
    const struct array_location *location = &source->location;
    const size_t count = grid_slice_voxels(&reader->facts.grid),
                 number_bytes = (size_t)location->type.bits / 8;
    const uint64_t offset = location->skipped_bytes + (uint64_t)slice * count * number_bytes;
    if (!source->stored)
        source->stored = malloc(count * number_bytes);
    if (!source->stored)
        return OUT_OF_MEMORY(error, source->path);
    if (source->stream ? !inflate_slice(source, offset, count * number_bytes,
                                        slice + 1 == reader->facts.grid.size[2], error)
                       : !input_read(&source->file, location->offset + offset, source->stored,
                                     count * number_bytes, error))
        return false;
    if (location->is_big_endian != HOST_IS_BIG_ENDIAN && number_bytes > 1)
        swap_bytes(source->stored, number_bytes, count);
    stored_to_floats(location->type, source->stored, count, numbers);
    return true;
}

static void destroy(void *state)
{
    struct array_source *source = state;
    if (source->stream)
        gzclose(source->stream);
    input_close(&source->file);
    free(source->stored);
    free(source);
}

bool array_open(const char *path, const struct array_location *location, struct volume_reader *reader,
                struct error *error)
{
    const size_t path_bytes = strlen(path) + 1;
    struct array_source *source = calloc(1, sizeof *source + path_bytes);
    if (!source)
        return OUT_OF_MEMORY(error, path);
    memcpy(source->path, path, path_bytes);
    if (!input_open(source->path, &source->file, error)) {
        free(source);
        return false;
    }
    source->location = *location;
    reader->state = source;
    reader->read_slice = read_slice;
    reader->destroy = destroy;

    const struct grid *grid = &reader->facts.grid;
    const uint64_t bytes =
        size_add(location->skipped_bytes, size_times3(grid_slice_voxels(grid), (uint64_t)grid->size[2],
                                                      (uint64_t)location->type.bits / 8));
    return input_holds(&source->file, location->offset,
                       location->is_gzip ? bytes / DEFLATE_BEST_RATIO : bytes, error) &&
           (!location->is_gzip || open_stream(&source->file, location->offset, &source->stream, error));
}

bool array_read_start(const char *path, void *bytes, size_t count, bool *is_gzip, struct error *error)
{
    struct input_file file;
    if (!input_open(path, &file, error))
        return false;
    gzFile stream = NULL;
    bool ok = open_stream(&file, 0, &stream, error);
    if (ok) {
        ok = check_stream(stream, path, gzfread(bytes, 1, count, stream) == count, error);
        *is_gzip = !gzdirect(stream);
        gzclose(stream);
    }
    input_close(&file);
    return ok;
}
