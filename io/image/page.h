/* A page is one grey image in a file: a projection, a flat or dark field, or a slice of a volume. This is the
 * interface that the image formats implement, and what their readers share.
 *
 * To add a format, define `const struct image_reader NAME_reader` in a file under formats/, and add NAME to
 * IMAGE_FORMATS in image.c. */
#ifndef FDK_IO_IMAGE_PAGE_H
#define FDK_IO_IMAGE_PAGE_H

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

/* State that a reader keeps for all pages of one file. The page list owns it. */
struct page_store {
    struct page_store *next;
    void (*destroy)(struct page_store *store);
};

/* One image in a file. It holds no open handle, so any number of threads can read it at once. */
struct image_page {
    const char *path;      /* not owned */
    const char *data_path; /* of the pixels, if they are in another file than the header; else NULL */
    const struct image_reader *reader; /* image_index() fills it in */
    const struct page_store *store;    /* NULL if the reader needs none */
    struct image_format format;
    int index_in_file;
    uint64_t locator;     /* for the reader to find this page again, such as a file offset */
    bool is_plain;        /* rows lie back to back from plain_offset, in the delivered type */
    bool is_byte_swapped; /* ... though in the other byte order */
    bool is_white_zero;   /* tagged as a negative; the stored values are delivered all the same */
    bool wants_doubles;   /* set only by image_read_exact_rows(), on a copy */
    bool is_streamed;     /* one thread at a time may read it, and a step back inflates its file anew */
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
    uint64_t held_bytes; /* the most memory that the stores hold for indexes of compressed files */
    const struct observer *observer; /* may stop the indexing, which takes long for some files; or NULL */
    bool defers_checks;              /* the caller will see to image_awaits_check() */
};

static inline bool image_formats_agree(const struct image_format *a, const struct image_format *b)
{
    return a->columns == b->columns && a->rows == b->rows && strcmp(a->stored_type, b->stored_type) == 0;
}

static inline uint64_t image_row_bytes(const struct image_format *format)
{
    return (uint64_t)format->columns * sample_bytes(format->type);
}

bool page_list_add(struct page_list *list, const struct image_page *page, struct error *error);

/* Moves every page of `other` to the end of `list`. `other` is left empty in any case. */
bool page_list_take(struct page_list *list, struct page_list *other, struct error *error);
void page_list_free(struct page_list *list);

/* For files that are still being written, and whose changes the caller follows itself. */
void page_list_allow_changes(struct page_list *list);

/* Pixel (column, row, page) lies at origin + column * spacing[0] * direction[0] + row * spacing[1] *
 * direction[1] + page * spacing[2] * direction[2]. */
struct image_placement {
    double spacing_mm[3], origin_mm[3];
    double direction[3][3];
};

/* Reads a MetaImage's header alone, and refuses any other file. What it leaves out is as ITK assumes: a
 * spacing of 1, an origin of 0 and the identity. */
bool image_read_placement(const char *path, struct image_placement *placement, struct error *error);

/* A file's first bytes, padded with zeros. */
struct file_start {
    char text[256];
};

struct image_reader {
    const char *name;       /* for messages and `info` */
    const char *endings[2]; /* by which a folder's images are picked; the second may be NULL */

    /* Whether a file with this start is of the format. */
    bool (*recognises)(const struct file_start *start);
    bool trusts_ending; /* it also takes a file that no format recognises, if that has its ending */

    /* Appends the file's pages, after checking the header against the file's length. */
    bool (*index)(const struct input_file *file, struct page_list *list, struct error *error);

    /* As image_read_rows(). `file` is the one that holds the pixels. It is not called for plain pages. */
    bool (*read_rows)(const struct image_page *page, const struct input_file *file, struct span rows,
                      void *samples, struct error *error);

    /* Optional: as image_awaits_check(). */
    bool (*awaits_check)(const struct image_page *page);

    /* Optional: as image_read_spacing(). */
    bool (*read_spacing)(const char *path, double spacing_mm[3], struct error *error);

    /* Optional: sets `data_path` to a new string if `path` is a header whose pixels are in another file. */
    bool (*find_data_file)(const char *path, char **data_path, struct error *error);
};

/* Raw files have no header, so they are not in the table of formats: the caller states their layout. */
extern const struct image_reader raw_reader;
bool raw_index(const char *path, const struct raw_layout *layout, struct page_list *list,
               struct error *error);

/* The rest is for the readers. */

/* Gives the stamp to those pages from `first` on that have none. */
void page_list_stamp(struct page_list *list, int first, const struct file_stamp *stamp);

bool file_start_read(const struct input_file *file, struct file_start *start, struct error *error);

static inline size_t delivered_sample_bytes(const struct image_page *page)
{
    return page->wants_doubles ? sizeof(double) : sample_bytes(page->format.type);
}

/* The advice that ends the refusal of a colour image. */
#define GREY_ADVICE "projections must be grey, so export them as 16-bit grey"

/* "a.tif", or "a.tif, page 3" beyond the first page. Returned by value, to stand in an argument list. */
struct page_name {
    char text[1024];
};

struct page_name page_name(const char *path, int index_in_file);

/* Refuses an empty or oversized image. */
bool image_check_size(const char *name, uint32_t columns, uint32_t rows, struct error *error);

bool image_check_page_count(const char *name, uint64_t pages, struct error *error);

/* Refuses a header that claims more bytes than the compressed data can hold at the codec's best ratio. */
bool image_check_ratio(const char *name, const struct image_format *format, uint64_t promised_bytes,
                       uint64_t present_bytes, uint64_t best_ratio, struct error *error);

/* Refuses a file that no longer holds what was indexed, since the caller's buffer may not fit it. */
bool image_check_unchanged(const struct image_page *page, const struct image_format *found,
                           struct error *error);

#endif
