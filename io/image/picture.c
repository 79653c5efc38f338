#include "io/image/picture.h"

#include "io/file/file.h"
#include "io/result/companion.h"

#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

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

/* libpng's own handler would print. */
static void leave_quietly(png_structp png, png_const_charp message)
{
    (void)message;
    png_longjmp(png, 1);
}

static bool encode(png_structp png, png_infop info, const struct picture *picture,
                   const struct palette *palette)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_IHDR(png, info, (png_uint_32)picture->columns, (png_uint_32)picture->rows, 8,
                 palette ? PNG_COLOR_TYPE_PALETTE : PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (palette)
        png_set_PLTE(png, info, (png_const_colorp)palette->colours, PICTURE_SHADES);
    /* Noise has no repeats worth searching for, and what is flat becomes runs. */
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_UP);
    png_set_compression_strategy(png, Z_RLE);
    png_write_info(png, info);
    for (int row = 0; row < picture->rows; row++)
        png_write_row(png, picture->pixels + (size_t)row * (size_t)picture->columns);
    png_write_end(png, NULL);
    return true;
}

bool picture_encode_png(const struct picture *picture, const struct palette *palette, unsigned char **bytes,
                        size_t *count, struct error *error)
{
    char *encoded = NULL;
    FILE *stream = open_memstream(&encoded, count);
    png_structp png =
        stream ? png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, leave_quietly, NULL) : NULL;
    png_infop info = png_create_info_struct(png);
    png_init_io(png, stream);
    const bool is_encoded = info && encode(png, info, picture, palette);
    png_destroy_write_struct(&png, &info);
    if (!stream || fclose(stream) != 0 || !is_encoded || !encoded) {
        free(encoded);
        return OUT_OF_MEMORY(error, "a picture");
    }
    *bytes = (unsigned char *)encoded;
    return true;
}

/* The checksum of the whole file goes into a text chunk after the header, whose own CRC then follows from it.
 */
bool picture_save_png(const struct picture *picture, const char *path, struct error *error)
{
    static const char TEXT[] = "tEXtSoftware\0" COMPANION_CHECKSUM;
    enum {
        HEADER_BYTES = 33,
        WORD_BYTES = 4,
        TEXT_BYTES = sizeof TEXT - 1,
        CHUNK_BYTES = TEXT_BYTES + 2 * WORD_BYTES
    };
    unsigned char *plain = NULL;
    size_t count = 0;
    if (!picture_encode_png(picture, NULL, &plain, &count, error))
        return false;
    unsigned char *bytes = realloc(plain, count + CHUNK_BYTES);
    if (!bytes) {
        free(plain);
        return OUT_OF_MEMORY(error, "a picture");
    }
    unsigned char *chunk = bytes + HEADER_BYTES, *text = chunk + WORD_BYTES;
    memmove(chunk + CHUNK_BYTES, chunk, count - HEADER_BYTES);
    png_save_uint_32(chunk, TEXT_BYTES - WORD_BYTES);
    memcpy(text, TEXT, TEXT_BYTES);
    result_companion_sign(bytes, count + CHUNK_BYTES);
    png_save_uint_32(text + TEXT_BYTES, (png_uint_32)crc32_z(0, text, TEXT_BYTES));
    const bool ok =
        path_create_parents(path, error) && result_file_replace(path, bytes, count + CHUNK_BYTES, error);
    free(bytes);
    return ok;
}
