/* Reading grey images. Each file format fills one `struct image_reader`. */
#ifndef FDK_IO_IMAGE_IMAGE_H
#define FDK_IO_IMAGE_IMAGE_H

#include "core/observer.h"
#include "core/sample.h"
#include "core/size.h"
#include "io/file/file_stamp.h"
#include "io/image/raw_layout.h"

#include <string.h>

/* Larger images and longer series are refused, so that a header that lies cannot exhaust memory. */
enum { IMAGE_LONGEST_SIDE = 1 << 18, IMAGE_MOST_PIXELS = 1 << 30, IMAGE_MOST_PAGES = 1 << 22 };

struct image_format {
    int columns, rows;
    enum sample_type type; /* as delivered: stored types that have no sample_type are widened to one */
    char stored_type[12];  /* as in the file: "uint12", "int16", "float64", ... */
};

struct image_reader;

/* What a reader keeps for all pages of one file. Their list owns it. */
struct page_store {
    struct page_store *next;
    void (*destroy)(struct page_store *store);
};

/* One image in a file. It holds no open handle, so any number of threads can read it at once. */
struct image_page {
    const char *path;      /* not owned */
    const char *data_path; /* of the pixels, if they are in another file than the header; else NULL */
    const struct image_reader *reader;
    const struct page_store *store; /* NULL if the reader needs none */
    struct image_format format;
    int index_in_file;
    uint64_t locator;     /* the reader's own way back to this page */
    bool is_plain;        /* rows lie back to back from plain_offset, in the delivered type */
    bool is_byte_swapped; /* ... though in the other byte order */
    bool is_white_zero;   /* tagged as a negative; the stored values are delivered all the same */
    bool wants_doubles;   /* set only by image_read_exact_rows(), on a copy */
    bool is_stamped;      /* reads fail once the file no longer matches `stamp` */
    uint64_t plain_offset;
    int rows_per_decode;     /* reading one row costs as much as reading this many; 1 if plain */
    uint64_t scratch_bytes;  /* the most that one image_read_rows() call allocates */
    struct file_stamp stamp; /* of the file that holds the pixels, from before its header was read */
};

static inline const char *image_pixels_path(const struct image_page *page)
{
    return page->data_path ? page->data_path : page->path;
}

/* A growing list. Zero it to start. */
struct page_list {
    struct image_page *pages;
    int count, capacity;
    struct page_store *stores;
    uint64_t held_bytes;             /* the most that the stores hold to find their way in compressed files */
    const struct observer *observer; /* may stop the indexing, which takes long for some files; or NULL */
};

/* A file's first bytes. Zeros follow them. */
struct file_start {
    char text[256];
};

struct image_reader {
    const char *name, *endings[2]; /* the second ending may be NULL */
    bool (*recognises)(const struct file_start *start);
    bool (*index)(const struct input_file *file, struct page_list *list, struct error *error);
    /* `file` is the one that holds the pixels. */
    bool (*read_rows)(const struct image_page *page, const struct input_file *file, struct span rows,
                      void *samples, struct error *error);
    bool (*read_spacing)(const char *path, double spacing_mm[3], struct error *error); /* may be NULL */
};

bool page_list_add(struct page_list *list, const struct image_page *page, struct error *error);

/* Moves every page of `other` to the end of `list`. `other` is left empty in any case. */
bool page_list_take(struct page_list *list, struct page_list *other, struct error *error);
void page_list_free(struct page_list *list);

/* For files that are still being written, and whose changes the caller follows itself. */
void page_list_allow_changes(struct page_list *list);

/* Appends a file's pages, going by its content and not its name. Reads headers only, and refuses a file that
 * is shorter than they say. `path` must outlive the pages. */
bool image_index(const char *path, struct page_list *list, struct error *error);

/* Likewise, but a file in no known format is taken to have the layout `raw`, unless that is NULL. */
bool image_index_or_raw(const char *path, const struct raw_layout *raw, struct page_list *list,
                        struct error *error);

/* These go by the ending: that of a format with a header, and one that is usual for bare pixels. */
bool image_is_named_as_image(const char *path);
bool image_is_named_as_raw(const char *path);

/* "TIFF", "PNG", "PFM", "MetaImage" or "raw". */
const char *image_format_name(const struct image_page *page);
bool image_is_raw(const struct image_page *page);

/* Fills `samples` with whole rows, in the page's delivered type. Touches no more of the file than it must.
 * Refuses a file that has changed since it was indexed. */
bool image_read_rows(const struct image_page *page, struct span rows, void *samples, struct error *error);

/* Likewise, but as doubles, which keep the digits of wide types that floats drop. */
bool image_read_exact_rows(const struct image_page *page, struct span rows, double *values,
                           struct error *error);

/* From column to column, row to row and page to page; 0 where the file does not say. */
bool image_read_spacing(const struct image_page *page, double spacing_mm[3], struct error *error);

/* Pixel (column, row, page) lies at origin + column * spacing[0] * direction[0] + row * spacing[1] *
 * direction[1] + page * spacing[2] * direction[2]. */
struct image_placement {
    double spacing_mm[3], origin_mm[3];
    double direction[3][3];
};

/* Reads a MetaImage's header alone, and refuses any other file. What it leaves out is as ITK assumes: a
 * spacing of 1, an origin of 0 and the identity. */
bool image_read_placement(const char *path, struct image_placement *placement, struct error *error);

static inline bool image_formats_agree(const struct image_format *a, const struct image_format *b)
{
    return a->columns == b->columns && a->rows == b->rows && strcmp(a->stored_type, b->stored_type) == 0;
}

static inline uint64_t image_row_bytes(const struct image_format *format)
{
    return (uint64_t)format->columns * sample_bytes(format->type);
}

#endif
