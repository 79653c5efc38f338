/* Files that are a header and then all voxels, plain or as one compressed stream: NRRD, MetaImage, NIfTI and
 * VGStudio's data. Private to this layer. */
#ifndef FDK_IO_VOLUME_VOXEL_ARRAY_H
#define FDK_IO_VOLUME_VOXEL_ARRAY_H

#include "io/image/pixel_array.h"
#include "io/volume/format.h"

enum array_stream {
    STREAM_NONE,
    STREAM_ZLIB,
    STREAM_GZIP,
    STREAM_GZIP_WITH_HEADER, /* the whole file is compressed */
};

struct array_style {
    enum array_stream stream; /* if the target is compressed */
    /* Adds to an empty header. `stream_bytes` is known only for the last call; without a stream it is 0. */
    void (*compose)(const struct volume_draft *draft, uint64_t stream_bytes, struct header *header);
    bool has_display_range; /* which must not change the header's length */
};

uint64_t array_needed_bytes(const struct volume_target *target);

bool array_write(struct volume_draft *draft, struct span slices, const void *voxels, struct error *error);

/* The header is written last, so that no program opens an abandoned file. */
bool array_complete(struct volume_draft *draft, struct error *error);

/* The members of a `struct volume_format` that is written by these three functions alone. */
#define WRITTEN_AS_ARRAY(style)                                                                              \
    .array = &(style), .needed_bytes = array_needed_bytes, .write = array_write, .complete = array_complete

/* Appends the slices of a volume whose size is in the facts. `layout` gives the type, the byte order, the
 * offsets and whether they are gzipped; `data_path` may be `path`. */
bool array_index(const char *path, const char *data_path, struct pixel_array layout,
                 const struct volume_facts *facts, struct page_list *slices, struct error *error);

/* The first bytes of a file, inflated if it is gzipped. */
bool array_read_start(const char *path, void *bytes, size_t count, bool *is_gzip, struct error *error);

#endif
