/* Image files made and read by libtiff and libpng alone, as the truth for the product's own code. */
#ifndef FDK_TESTS_IO_FIXTURES_H
#define FDK_TESTS_IO_FIXTURES_H

#include "tests/support/support.h"

#include <tiffio.h>

/* Zero stands for the usual: one page of 16-bit unsigned grey, uncompressed, in one strip. */
struct tiff_parameters {
    const char *mode, *description;
    int columns, rows, pages;
    int bits, number_format, compression, predictor, orientation;
    int rows_per_strip, tile_side;
    int channels;
    bool is_planar, is_coloured, has_inverse_palette, has_thumbnails, has_strips_reversed;
};

struct png_parameters {
    int columns, rows, bits, colour_type;
    bool is_interlaced, is_coloured;
};

/* What the files hold: whole numbers that use all of `bits` up to 16, negative ones too where `is_signed`. */
int pattern_value(int bits, bool is_signed, int column, int row, int page);

void make_tiff(const char *path, struct tiff_parameters parameters);

/* A palette runs from white to black. */
void make_png(const char *path, struct png_parameters parameters);

/* A new array with the current page's bytes. */
void *read_tiff_page(TIFF *tiff);

uint64_t size_of_file(const char *path);

/* Makes writes fail past this many bytes of a file, as on a full disk. 0 lifts the limit. */
void limit_file_size(uint64_t bytes);

#endif
