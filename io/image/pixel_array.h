/* Images that are one array of numbers, page after page, as in raw files, PFM, MetaImage, NRRD and NIfTI.
 * Private to this layer. */
#ifndef FDK_IO_IMAGE_PIXEL_ARRAY_H
#define FDK_IO_IMAGE_PIXEL_ARRAY_H

#include "io/file/file.h"
#include "io/image/stored_type.h"

struct pixel_array {
    int columns, rows;
    uint64_t pages;
    struct stored_type type;
    uint64_t offset; /* of the first pixel, or of the zlib stream */
    bool is_big_endian, is_bottom_up, is_compressed;
    bool may_have_trailer; /* other things may follow the pixels */

    /* For a compressed volume that one thread reads in order: it is not inflated beforehand to index it. */
    bool is_streamed;
    uint64_t skipped_bytes; /* inflated bytes that precede the first pixel */
};

static inline uint64_t pixel_array_page_bytes(const struct pixel_array *array)
{
    return size_times3((uint64_t)array->columns, (uint64_t)array->rows, (uint64_t)array->type.bits / 8);
}

/* Appends the pages that the file at `path` describes and `data` holds, which may be the same file. Refuses
 * data that is too short for them, or so long that the description must be wrong. */
bool pixel_array_index(const char *path, const struct input_file *data, const struct pixel_array *array,
                       struct page_list *list, struct error *error);

bool pixel_array_read_rows(const struct image_page *page, const struct input_file *data, struct span rows,
                           void *samples, struct error *error);

/* As image_awaits_check(). */
bool pixel_array_awaits_check(const struct image_page *page);

#endif
