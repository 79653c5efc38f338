#include "io/picture.h"

#include "io/file_set.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { GLYPH_COLUMNS = 5 };

static const char GLYPH_NAMES[] = "0123456789+-.px";

/* The glyphs side by side, in the order of their names. */
static const char *const GLYPH_ROWS[PICTURE_GLYPH_ROWS] = {
    " ###    #    ###  ####     #  #####  ###  #####  ###   ###                                ",
    "#   #  ##   #   #     #   ##  #     #         # #   # #   #   #                           ",
    "#   #   #       #     #  # #  ####  #        #  #   # #   #   #               ####  #   # ",
    "#   #   #     ##   ###  #  #      # ####     #   ###   #### ##### #####       #   #  # #  ",
    "#   #   #    #        # #####     # #   #   #   #   #     #   #               ####    #   ",
    "#   #   #   #         #    #  #   # #   #   #   #   #     #   #          ##   #      # #  ",
    " ###   ###  ##### ####     #   ###   ###    #    ###   ###               ##   #     #   # ",
};

bool picture_create(int columns, int rows, struct picture *picture, struct error *error)
{
    *picture = (struct picture){columns, rows, calloc((size_t)columns, (size_t)rows)};
    return picture->pixels || OUT_OF_MEMORY(error, "a picture");
}

void picture_free(struct picture *picture)
{
    free(picture->pixels);
    picture->pixels = NULL;
}

void picture_set(struct picture *picture, int column, int row, int grey)
{
    if (column >= 0 && column < picture->columns && row >= 0 && row < picture->rows)
        picture->pixels[(size_t)row * (size_t)picture->columns + (size_t)column] = (unsigned char)grey;
}

void picture_write_label(struct picture *picture, int left, int top, int scale, const char *text)
{
    for (; *text; text++, left += (GLYPH_COLUMNS + 1) * scale) {
        const char *name = strchr(GLYPH_NAMES, *text);
        for (int y = 0; name && y < PICTURE_GLYPH_ROWS * scale; y++)
            for (int x = 0; x < GLYPH_COLUMNS * scale; x++)
                if (GLYPH_ROWS[y / scale][(name - GLYPH_NAMES) * (GLYPH_COLUMNS + 1) + x / scale] == '#')
                    picture_set(picture, left + x, top + y, 255);
    }
}

bool picture_save_png(const struct picture *picture, const char *path, struct error *error)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)picture->columns,
                       .height = (png_uint_32)picture->rows,
                       .format = PNG_FORMAT_GRAY};
    return path_create_parents(path, error) &&
           (png_image_write_to_file(&image, path, 0, picture->pixels, 0, NULL) ||
            FAIL(error, "cannot write %s: %s", path, image.message));
}
