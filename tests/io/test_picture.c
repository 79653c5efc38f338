#include "core/size.h"
#include "io/image/picture.h"
#include "tests/support/support.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

static void every_glyph_differs_from_the_others(void **state)
{
    (void)state;
    const char glyphs[] = " 0123456789+-.px";
    enum { COUNT = sizeof glyphs - 1, COLUMNS = 6 };
    struct picture column;
    struct error error;
    assert_ok(picture_create(COLUMNS, COUNT * PICTURE_GLYPH_ROWS, &column, &error), &error);
    const size_t bytes = (size_t)COLUMNS * PICTURE_GLYPH_ROWS;
    for (int i = 0; i < COUNT; i++) {
        picture_write_label(&column, 0, i * PICTURE_GLYPH_ROWS, 1, (char[]){glyphs[i], '\0'});
        for (int j = 0; j < i; j++)
            require(memcmp(column.pixels + i * bytes, column.pixels + j * bytes, bytes) != 0,
                    "'%c' looks like '%c'", glyphs[i], glyphs[j]);
    }
    picture_free(&column);
}

static void palettes_colour_pictures(void **state)
{
    (void)state;
    unsigned char pixels[] = {0, 255, 7, 0}, colours[4][3], *bytes;
    const struct palette palette = {{[0] = {1, 2, 3}, [7] = {40, 50, 60}, [255] = {200, 0, 100}}};
    size_t count;
    struct error error;
    assert_ok(picture_encode_png(&(struct picture){2, 2, pixels}, &palette, &bytes, &count, &error), &error);
    png_image image = {.version = PNG_IMAGE_VERSION};
    assert_true(png_image_begin_read_from_memory(&image, bytes, count));
    image.format = PNG_FORMAT_RGB;
    assert_true(png_image_finish_read(&image, NULL, colours, 0, NULL));
    for (int i = 0; i < COUNT_OF(pixels); i++)
        assert_memory_equal(colours[i], palette.colours[pixels[i]], 3);
    free(bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_glyph_differs_from_the_others),
                                       cmocka_unit_test(palettes_colour_pictures)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
