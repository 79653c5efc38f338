/* The image formats, and what their readers share. Private to this layer. */
#ifndef FDK_IO_READERS_H
#define FDK_IO_READERS_H

#include "io/image.h"

extern const struct image_reader tiff_reader, png_reader;

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

/* How a refusal of colour ends. */
#define GREY_ADVICE "projections must be grey, so export them as 16-bit grey"

/* "a.tif", or "a.tif, page 3" beyond the first page. Returned by value, to stand in an argument list. */
struct page_name {
    char text[1024];
};

struct page_name page_name(const char *path, int index_in_file);

/* Refuses an empty or oversized image. */
bool image_check_size(const char *name, uint32_t columns, uint32_t rows, struct error *error);

/* Refuses a file that no longer holds what was indexed, since the caller's buffer may not fit it. */
bool image_check_unchanged(const struct image_page *page, const struct image_format *found,
                           struct error *error);

#endif
