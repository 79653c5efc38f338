/* The image formats, and what their readers share. Private to this layer. */
#ifndef FDK_IO_IMAGE_READERS_H
#define FDK_IO_IMAGE_READERS_H

#include "io/file/file.h"
#include "io/image/image.h"

extern const struct image_reader tiff_reader, png_reader, pfm_reader, metaimage_reader, raw_reader;

/* Nothing in a raw file tells its layout, so its reader has this in place of `recognises` and `index`. */
bool raw_index(const char *path, const struct raw_layout *layout, struct page_list *list,
               struct error *error);

/* Gives the stamp to those pages from `first` on that have none. */
void page_list_stamp(struct page_list *list, int first, const struct file_stamp *stamp);

bool file_start_read(const struct input_file *file, struct file_start *start, struct error *error);

static inline size_t delivered_sample_bytes(const struct image_page *page)
{
    return page->wants_doubles ? sizeof(double) : sample_bytes(page->format.type);
}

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

bool image_check_page_count(const char *name, uint64_t pages, struct error *error);

/* Refuses a header that promises more bytes than its compression can make of those present. */
bool image_check_ratio(const char *name, const struct image_format *format, uint64_t promised_bytes,
                       uint64_t present_bytes, uint64_t best_ratio, struct error *error);

/* Refuses a file that no longer holds what was indexed, since the caller's buffer may not fit it. */
bool image_check_unchanged(const struct image_page *page, const struct image_format *found,
                           struct error *error);

#endif
