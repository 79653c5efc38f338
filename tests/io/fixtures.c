#include "tests/io/fixtures.h"

#include <png.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

int pattern_value(int bits, bool is_signed, int column, int row, int page)
{
    const int levels = 1 << (bits < 16 ? bits : 16);
    return (column * 1237 + row * 4099 + page * 31) % levels - (is_signed ? levels / 2 : 0);
}

static void put_sample(const struct tiff_recipe *recipe, void *row, int index, int value)
{
    const bool is_float = recipe->number_format == SAMPLEFORMAT_IEEEFP;
    if (recipe->bits == 64 && is_float)
        ((double *)row)[index] = value;
    else if (recipe->bits == 64)
        ((int64_t *)row)[index] = value;
    else if (recipe->bits == 32 && is_float)
        ((float *)row)[index] = (float)value;
    else if (recipe->bits == 32)
        ((int32_t *)row)[index] = value;
    else if (recipe->bits == 16)
        ((uint16_t *)row)[index] = (uint16_t)value;
    else
        for (int bit = 0, at = index * recipe->bits; bit < recipe->bits; bit++, at++)
            ((uint8_t *)row)[at / 8] |=
                (uint8_t)(((unsigned)value >> (recipe->bits - 1 - bit) & 1) << (7 - at % 8));
}

static void set_tags(TIFF *tiff, const struct tiff_recipe *recipe)
{
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, recipe->columns);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, recipe->rows);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, recipe->bits);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, recipe->channels);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, recipe->number_format);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, recipe->is_planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                 recipe->has_inverse_palette ? PHOTOMETRIC_PALETTE
                 : recipe->channels >= 3     ? PHOTOMETRIC_RGB
                                             : PHOTOMETRIC_MINISBLACK);
    if (recipe->channels % 2 == 0)
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, (uint16_t[]){EXTRASAMPLE_UNASSALPHA});
    if (recipe->has_inverse_palette) {
        uint16_t levels[256];
        for (int i = 0; i < 256; i++)
            levels[i] = (uint16_t)((255 - i) * 257);
        TIFFSetField(tiff, TIFFTAG_COLORMAP, levels, levels, levels);
    }
    if (recipe->compression)
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, recipe->compression);
    if (recipe->predictor)
        TIFFSetField(tiff, TIFFTAG_PREDICTOR, recipe->predictor);
    if (recipe->orientation)
        TIFFSetField(tiff, TIFFTAG_ORIENTATION, recipe->orientation);
    if (recipe->description)
        TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, recipe->description);
    if (recipe->tile_side) {
        TIFFSetField(tiff, TIFFTAG_TILEWIDTH, recipe->tile_side);
        TIFFSetField(tiff, TIFFTAG_TILELENGTH, recipe->tile_side);
    } else {
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, recipe->rows_per_strip);
    }
}

/* What a viewer is to show at the place where the file stores this pixel. */
static int stored_value(const struct tiff_recipe *recipe, int column, int row, int channel, int page)
{
    if (column >= recipe->columns || row >= recipe->rows || channel == 3 ||
        (recipe->channels == 2 && channel == 1))
        return 1;
    if (recipe->orientation == ORIENTATION_TOPRIGHT || recipe->orientation == ORIENTATION_BOTRIGHT)
        column = recipe->columns - 1 - column;
    if (recipe->orientation == ORIENTATION_BOTLEFT || recipe->orientation == ORIENTATION_BOTRIGHT)
        row = recipe->rows - 1 - row;
    const int value =
        pattern_value(recipe->bits, recipe->number_format != SAMPLEFORMAT_UINT, column, row, page);
    return recipe->has_inverse_palette ? 255 - value : value ^ (recipe->is_coloured && channel == 2);
}

static void write_page(TIFF *tiff, const struct tiff_recipe *recipe, int page)
{
    set_tags(tiff, recipe);
    const int width = recipe->tile_side ? recipe->tile_side : recipe->columns;
    const int height = recipe->tile_side ? recipe->tile_side : recipe->rows_per_strip;
    const int across = (recipe->columns + width - 1) / width, down = (recipe->rows + height - 1) / height;
    const int interleaved = recipe->is_planar ? 1 : recipe->channels;
    const int count = across * down * (recipe->channels / interleaved);
    const size_t row_bytes = (size_t)(width * interleaved * recipe->bits + 7) / 8;
    for (int turn = 0; turn < count; turn++) {
        const int block = recipe->has_strips_reversed ? count - 1 - turn : turn;
        const int left = block % across * width, top = block / across % down * height,
                  plane = block / across / down;
        const int rows = recipe->tile_side || top + height <= recipe->rows ? height : recipe->rows - top;
        unsigned char *bytes = calloc((size_t)rows, row_bytes);
        require(bytes, "out of memory");
        for (int y = 0; y < rows; y++)
            for (int i = 0; i < width * interleaved; i++)
                put_sample(
                    recipe, bytes + (size_t)y * row_bytes, i,
                    stored_value(recipe, left + i / interleaved, top + y, plane + i % interleaved, page));
        const tmsize_t size = (tmsize_t)((size_t)rows * row_bytes);
        const tmsize_t written = (recipe->tile_side ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(
            tiff, (uint32_t)block, bytes, size);
        free(bytes);
        assert_int_equal(written, size);
    }
    assert_true(TIFFWriteDirectory(tiff));
}

void make_tiff(const char *path, struct tiff_recipe recipe)
{
    recipe.bits = recipe.bits ? recipe.bits : 16;
    recipe.channels = recipe.channels ? recipe.channels : 1;
    recipe.number_format = recipe.number_format ? recipe.number_format : SAMPLEFORMAT_UINT;
    recipe.rows_per_strip = recipe.rows_per_strip ? recipe.rows_per_strip : recipe.rows;
    TIFF *tiff = TIFFOpen(path, recipe.mode ? recipe.mode : "w");
    require(tiff, "cannot create %s", path);
    for (int page = 0; page == 0 || page < recipe.pages; page++) {
        if (recipe.has_thumbnails) {
            struct tiff_recipe small = recipe;
            small.columns = small.rows = 2;
            TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, FILETYPE_REDUCEDIMAGE);
            write_page(tiff, &small, page);
        }
        write_page(tiff, &recipe, page);
    }
    TIFFClose(tiff);
}

static void fill_png_row(const struct png_recipe *recipe, int channels, int row, unsigned char *bytes)
{
    for (int i = 0; i < recipe->columns * channels; i++) {
        const int channel = i % channels;
        int value =
            pattern_value(recipe->bits, false, i / channels, row, 0) ^ (recipe->is_coloured && channel == 2);
        if (channels % 2 == 0 && channel == channels - 1)
            value = 1;
        if (recipe->bits == 16)
            *bytes++ = (unsigned char)(value >> 8);
        *bytes++ = (unsigned char)(recipe->colour_type == PNG_COLOR_TYPE_PALETTE ? 255 - value : value);
    }
}

/* Without a jump buffer libpng aborts on errors, which fails the test. */
void make_png(const char *path, struct png_recipe recipe)
{
    FILE *file = fopen(path, "wb");
    require(file, "cannot create %s", path);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, (png_uint_32)recipe.columns, (png_uint_32)recipe.rows, recipe.bits,
                 recipe.colour_type, recipe.is_interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (recipe.colour_type == PNG_COLOR_TYPE_PALETTE) {
        png_color palette[256];
        for (int i = 0; i < 256; i++)
            palette[255 - i] = (png_color){(png_byte)i, (png_byte)i, (png_byte)(recipe.is_coloured ? 0 : i)};
        png_set_PLTE(png, info, palette, 256);
    }
    png_write_info(png, info);
    unsigned char bytes[1024];
    require(recipe.columns * 8 <= (int)sizeof bytes, "the image is too wide");
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
        for (int row = 0; row < recipe.rows; row++) {
            fill_png_row(&recipe, png_get_channels(png, info), row, bytes);
            png_write_row(png, bytes);
        }
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
    assert_int_equal(fclose(file), 0);
}

void *read_tiff_page(TIFF *tiff)
{
    uint32_t rows = 0;
    assert_true(TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &rows));
    const size_t row_bytes = (size_t)TIFFScanlineSize(tiff);
    unsigned char *bytes = malloc(row_bytes * rows);
    require(bytes, "out of memory");
    for (uint32_t row = 0; row < rows; row++)
        assert_int_equal(TIFFReadScanline(tiff, bytes + row * row_bytes, row, 0), 1);
    return bytes;
}

uint64_t size_of_file(const char *path)
{
    struct stat status;
    require(stat(path, &status) == 0, "there is no %s", path);
    return (uint64_t)status.st_size;
}

void limit_file_size(uint64_t bytes)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes ? bytes : limit.rlim_max;
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}
