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

static void put_sample(const struct tiff_parameters *parameters, void *row, int index, int value)
{
    const bool is_float = parameters->number_format == SAMPLEFORMAT_IEEEFP;
    if (parameters->bits == 64 && is_float)
        ((double *)row)[index] = value;
    else if (parameters->bits == 64)
        ((int64_t *)row)[index] = value;
    else if (parameters->bits == 32 && is_float)
        ((float *)row)[index] = (float)value;
    else if (parameters->bits == 32)
        ((int32_t *)row)[index] = value;
    else if (parameters->bits == 16)
        ((uint16_t *)row)[index] = (uint16_t)value;
    else
        for (int bit = 0, at = index * parameters->bits; bit < parameters->bits; bit++, at++)
            ((uint8_t *)row)[at / 8] |=
                (uint8_t)(((unsigned)value >> (parameters->bits - 1 - bit) & 1) << (7 - at % 8));
}

static void set_tags(TIFF *tiff, const struct tiff_parameters *parameters)
{
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, parameters->columns);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, parameters->rows);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, parameters->bits);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, parameters->channels);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, parameters->number_format);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG,
                 parameters->is_planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                 parameters->has_inverse_palette ? PHOTOMETRIC_PALETTE
                 : parameters->channels >= 3     ? PHOTOMETRIC_RGB
                                                 : PHOTOMETRIC_MINISBLACK);
    if (parameters->channels % 2 == 0)
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, (uint16_t[]){EXTRASAMPLE_UNASSALPHA});
    if (parameters->has_inverse_palette) {
        uint16_t levels[256];
        for (int i = 0; i < 256; i++)
            levels[i] = (uint16_t)((255 - i) * 257);
        TIFFSetField(tiff, TIFFTAG_COLORMAP, levels, levels, levels);
    }
    if (parameters->compression)
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, parameters->compression);
    if (parameters->predictor)
        TIFFSetField(tiff, TIFFTAG_PREDICTOR, parameters->predictor);
    if (parameters->orientation)
        TIFFSetField(tiff, TIFFTAG_ORIENTATION, parameters->orientation);
    if (parameters->description)
        TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, parameters->description);
    if (parameters->tile_side) {
        TIFFSetField(tiff, TIFFTAG_TILEWIDTH, parameters->tile_side);
        TIFFSetField(tiff, TIFFTAG_TILELENGTH, parameters->tile_side);
    } else {
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, parameters->rows_per_strip);
    }
}

/* What a viewer is to show at the place where the file stores this pixel. */
static int stored_value(const struct tiff_parameters *parameters, int column, int row, int channel, int page)
{
    if (column >= parameters->columns || row >= parameters->rows || channel == 3 ||
        (parameters->channels == 2 && channel == 1))
        return 1;
    if (parameters->orientation == ORIENTATION_TOPRIGHT || parameters->orientation == ORIENTATION_BOTRIGHT)
        column = parameters->columns - 1 - column;
    if (parameters->orientation == ORIENTATION_BOTLEFT || parameters->orientation == ORIENTATION_BOTRIGHT)
        row = parameters->rows - 1 - row;
    const int value =
        pattern_value(parameters->bits, parameters->number_format != SAMPLEFORMAT_UINT, column, row, page);
    return parameters->has_inverse_palette ? 255 - value : value ^ (parameters->is_coloured && channel == 2);
}

static void write_page(TIFF *tiff, const struct tiff_parameters *parameters, int page)
{
    set_tags(tiff, parameters);
    const int width = parameters->tile_side ? parameters->tile_side : parameters->columns;
    const int height = parameters->tile_side ? parameters->tile_side : parameters->rows_per_strip;
    const int across = (parameters->columns + width - 1) / width,
              down = (parameters->rows + height - 1) / height;
    const int interleaved = parameters->is_planar ? 1 : parameters->channels;
    const int count = across * down * (parameters->channels / interleaved);
    const size_t row_bytes = (size_t)(width * interleaved * parameters->bits + 7) / 8;
    for (int turn = 0; turn < count; turn++) {
        const int block = parameters->has_strips_reversed ? count - 1 - turn : turn;
        const int left = block % across * width, top = block / across % down * height,
                  plane = block / across / down;
        const int rows =
            parameters->tile_side || top + height <= parameters->rows ? height : parameters->rows - top;
        unsigned char *bytes = calloc((size_t)rows, row_bytes);
        require(bytes, "out of memory");
        for (int y = 0; y < rows; y++)
            for (int i = 0; i < width * interleaved; i++)
                put_sample(
                    parameters, bytes + (size_t)y * row_bytes, i,
                    stored_value(parameters, left + i / interleaved, top + y, plane + i % interleaved, page));
        const tmsize_t size = (tmsize_t)((size_t)rows * row_bytes);
        const tmsize_t written = (parameters->tile_side ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(
            tiff, (uint32_t)block, bytes, size);
        free(bytes);
        assert_int_equal(written, size);
    }
    assert_true(TIFFWriteDirectory(tiff));
}

void make_tiff(const char *path, struct tiff_parameters parameters)
{
    parameters.bits = parameters.bits ? parameters.bits : 16;
    parameters.channels = parameters.channels ? parameters.channels : 1;
    parameters.number_format = parameters.number_format ? parameters.number_format : SAMPLEFORMAT_UINT;
    parameters.rows_per_strip = parameters.rows_per_strip ? parameters.rows_per_strip : parameters.rows;
    TIFF *tiff = TIFFOpen(path, parameters.mode ? parameters.mode : "w");
    require(tiff, "cannot create %s", path);
    for (int page = 0; page == 0 || page < parameters.pages; page++) {
        if (parameters.has_thumbnails) {
            struct tiff_parameters small = parameters;
            small.columns = small.rows = 2;
            TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, FILETYPE_REDUCEDIMAGE);
            write_page(tiff, &small, page);
        }
        write_page(tiff, &parameters, page);
    }
    TIFFClose(tiff);
}

static void fill_png_row(const struct png_parameters *parameters, int channels, int row, unsigned char *bytes)
{
    for (int i = 0; i < parameters->columns * channels; i++) {
        const int channel = i % channels;
        int value = pattern_value(parameters->bits, false, i / channels, row, 0) ^
                    (parameters->is_coloured && channel == 2);
        if (channels % 2 == 0 && channel == channels - 1)
            value = 1;
        if (parameters->bits == 16)
            *bytes++ = (unsigned char)(value >> 8);
        *bytes++ = (unsigned char)(parameters->colour_type == PNG_COLOR_TYPE_PALETTE ? 255 - value : value);
    }
}

/* Without a jump buffer libpng aborts on errors, which fails the test. */
void make_png(const char *path, struct png_parameters parameters)
{
    FILE *file = fopen(path, "wb");
    require(file, "cannot create %s", path);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, (png_uint_32)parameters.columns, (png_uint_32)parameters.rows, parameters.bits,
                 parameters.colour_type, parameters.is_interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (parameters.colour_type == PNG_COLOR_TYPE_PALETTE) {
        png_color palette[256];
        for (int i = 0; i < 256; i++)
            palette[255 - i] =
                (png_color){(png_byte)i, (png_byte)i, (png_byte)(parameters.is_coloured ? 0 : i)};
        png_set_PLTE(png, info, palette, 256);
    }
    png_write_info(png, info);
    unsigned char bytes[1024];
    require(parameters.columns * 8 <= (int)sizeof bytes, "the image is too wide");
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
        for (int row = 0; row < parameters.rows; row++) {
            fill_png_row(&parameters, png_get_channels(png, info), row, bytes);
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
