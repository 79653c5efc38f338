/* A TIFF file opened through libtiff, and the layout of its current page. Private to this layer. */
#ifndef FDK_IO_IMAGE_TIFF_SOURCE_H
#define FDK_IO_IMAGE_TIFF_SOURCE_H

#include "io/file/file.h"
#include "io/image/stored_type.h"

#include <tiffio.h>

/* libtiff keeps a pointer to this, so it must stay in place while it is open. */
struct tiff_source {
    TIFF *tiff;
    struct input_file file;
    bool owns_file;
    uint64_t position, directory_offset;
    int page;                 /* the current one, for messages */
    int read_errno;           /* of a read that failed, or 0 */
    uint64_t wanted_end;      /* of the latest read that ran past the file's end, or 0 */
    char first_error[256];    /* libtiff's first error */
    struct tiff_source *next; /* among the open ones, with libtiff before 4.5 */
};

/* Leaves the first directory current. Only a source that opened needs closing. */
bool tiff_source_open(const char *path, struct tiff_source *source, struct error *error);

/* Likewise for a file that is open, and that the caller closes afterwards. It leaves current the directory at
 * `directory_offset`, or the first if that is 0. */
bool tiff_source_attach(const struct input_file *file, uint64_t directory_offset, struct tiff_source *source,
                        struct error *error);
void tiff_source_close(struct tiff_source *source);

/* Passes if a libtiff call succeeded and nothing was reported: it recovers from some damage by guessing. */
bool tiff_source_check(const struct tiff_source *source, bool call_succeeded, struct error *error);

/* A block is a strip or a tile. */
struct tiff_layout {
    struct image_format format;
    struct stored_type stored;
    int colours;     /* 3 for grey that was saved as RGB, else 1 */
    int interleaved; /* samples a pixel within one block */
    int planes;      /* sets of blocks to decode: 3 where RGB is stored a plane at a time, else 1 */
    int block_columns, block_rows;
    uint64_t block_row_bytes;
    uint32_t stated_block_rows; /* which for a lone strip may be more than the page has */
    int compression;
    int predictor; /* only of Deflate; libtiff undoes that of the other codecs */
    bool is_tiled, is_white_zero;
    bool is_mirrored, is_upside_down, is_bit_reversed, is_byte_swapped;
    bool has_palette; /* one that changes values */
    uint8_t palette[256];
};

/* Refuses a page that cannot be read as grey. */
bool tiff_source_layout(const struct tiff_source *source, struct tiff_layout *layout, struct error *error);

static inline bool tiff_is_deflated(const struct tiff_layout *layout)
{
    return layout->compression == COMPRESSION_DEFLATE || layout->compression == COMPRESSION_ADOBE_DEFLATE;
}

/* Inflates a whole block, and refuses it unless its stream is sound and holds just its `rows`. */
bool tiff_inflate_block(const struct tiff_source *source, const struct tiff_layout *layout, uint32_t index,
                        int rows, unsigned char *block, struct error *error);

/* Undoes the predictor and the byte order in one row of an inflated block. `spare` has room for a row. */
void tiff_restore_row(const struct tiff_layout *layout, unsigned char *row, unsigned char *spare);

bool tiff_decode_rows(const struct image_page *page, const struct input_file *file, struct span rows,
                      void *samples, struct error *error);

#endif
