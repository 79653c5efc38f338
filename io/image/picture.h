/* An 8-bit grey picture for people to look at, with simple labels. */
#ifndef FDK_IO_IMAGE_PICTURE_H
#define FDK_IO_IMAGE_PICTURE_H

#include "core/error.h"

#include <stddef.h>

enum { PICTURE_GLYPH_ROWS = 7, PICTURE_SHADES = 256 };

struct picture {
    int columns, rows;
    unsigned char *pixels;
};

/* It starts black. Free it whether or not this succeeds. */
bool picture_create(int columns, int rows, struct picture *picture, struct error *error);
void picture_free(struct picture *picture);

/* What falls outside the picture is dropped. */
void picture_set(struct picture *picture, int column, int row, int grey);

/* Draws digits and "+-.px" in white, each dot `scale` pixels wide. Other characters leave a space. */
void picture_write_label(struct picture *picture, int left, int top, int scale, const char *text);

/* Creates missing folders, and replaces the file. */
bool picture_save_png(const struct picture *picture, const char *path, struct error *error);

/* Red, green and blue for each shade. */
struct palette {
    unsigned char colours[PICTURE_SHADES][3];
};

/* A PNG file in new memory, made for speed rather than size. Without a palette it is grey. */
bool picture_encode_png(const struct picture *picture, const struct palette *palette, unsigned char **bytes,
                        size_t *count, struct error *error);

#endif
