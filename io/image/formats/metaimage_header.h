/* The text at the start of a MetaImage (.mha), or all of its header file (.mhd). Private to this layer. */
#ifndef FDK_IO_IMAGE_FORMATS_METAIMAGE_HEADER_H
#define FDK_IO_IMAGE_FORMATS_METAIMAGE_HEADER_H

#include "io/image/page.h"

struct metaimage_header {
    uint32_t size[3]; /* columns, rows, pages */
    int channels;
    char element_type[32];
    bool is_text, is_big_endian, is_compressed;
    uint64_t compressed_bytes; /* 0 if it is not stated */
    int64_t skipped_bytes;     /* at the start of the data's file; -1 if the pixels are its last bytes */
    char data_name[1024];      /* empty if the pixels follow the header */
    uint64_t bytes;            /* of the header itself */
    struct image_placement placement;
};

/* Whether a file that starts with this text starts with a MetaImage's key. */
bool metaimage_starts_header(const char *text);

bool metaimage_read_header(const char *path, struct metaimage_header *header, struct error *error);

/* A new string: the path of the file that holds the pixels of the header at `path`. NULL if memory is out. */
char *metaimage_data_path(const char *path, const struct metaimage_header *header);

#endif
