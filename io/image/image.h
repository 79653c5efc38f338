/* Reads grey images in any of the formats. */
#ifndef FDK_IO_IMAGE_IMAGE_H
#define FDK_IO_IMAGE_IMAGE_H

#include "io/image/page.h"

/* Appends a file's pages, going by its content and not its name. Reads headers only, and refuses a file that
 * is shorter than they say. `path` must outlive the pages. */
bool image_index(const char *path, struct page_list *list, struct error *error);

/* Likewise, but a file in no known format is taken to have the layout `raw`, unless that is NULL. */
bool image_index_or_raw(const char *path, const struct raw_layout *raw, struct page_list *list,
                        struct error *error);

/* These go by the ending: that of a format with a header, and one that is usual for bare pixels. */
bool image_is_named_as_image(const char *path);
bool image_is_named_as_raw(const char *path);

/* All of those endings, for a message: ".tif, .tiff, ... or .bin". */
struct image_list_text {
    char text[256];
};

struct image_list_text image_endings(void);

/* A new string if `path` is a header whose pixels are in another file, such as a .mhd; else NULL. */
bool image_find_data_file(const char *path, char **data_path, struct error *error);

/* "TIFF", "PNG", "raw", ... */
const char *image_format_name(const struct image_page *page);
bool image_is_raw(const struct image_page *page);

/* Fills `samples` with whole rows, in the page's delivered type. Touches no more of the file than it must.
 * Refuses a file that has changed since it was indexed. */
bool image_read_rows(const struct image_page *page, struct span rows, void *samples, struct error *error);

/* A file that is one compressed stream can be checked only by decoding all of it. In a list that defers that,
 * this is true until the page's last row, or a later page, has been read. */
bool image_awaits_check(const struct image_page *page);

/* The file of the last read, which stays open for the next. Zero it to start. It serves one thread. */
struct image_handle {
    struct input_file file; /* its path is NULL if none is open */
};

/* Opens the file with the page's pixels, unless it is open. Reading does that by itself. */
bool image_handle_open(struct image_handle *handle, const struct image_page *page, struct error *error);
bool image_handle_read_rows(struct image_handle *handle, const struct image_page *page, struct span rows,
                            void *samples, struct error *error);
void image_handle_close(struct image_handle *handle);

/* Refuses a file that has changed since it was indexed. It opens the file only if its status has changed. */
bool image_check_file(const struct image_page *page, struct error *error);

/* As image_read_rows(), but as doubles, which keep the digits of wide types that floats drop. */
bool image_read_exact_rows(const struct image_page *page, struct span rows, double *values,
                           struct error *error);

/* From column to column, row to row and page to page; 0 where the file does not say. */
bool image_read_spacing(const struct image_page *page, double spacing_mm[3], struct error *error);

enum raw_mismatch { RAW_PLAUSIBLE, RAW_OTHER_BYTE_ORDER, RAW_WIDER_TYPE, RAW_SIDES_EXCHANGED };

/* Looks for a layout under which the middle of a raw file's first image is far smoother than under this one.
 */
bool raw_find_mismatch(const char *path, const struct raw_layout *layout, enum raw_mismatch *mismatch,
                       struct error *error);

#endif
