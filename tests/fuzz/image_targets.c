/* Image files, read as projections and as volumes. */
#include "core/text.h"
#include "io/image/image.h"
#include "tests/fuzz/target.h"
#include "tests/io/fixtures.h"

#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { MOST_PIXELS = 1 << 16, MOST_PAGES = 3 };

/* A band of rows must equal those rows of the whole image, or a volume would depend on its slabs. */
static bool parse_page(const struct image_page *page, struct error *error)
{
    const struct image_format *format = &page->format;
    const size_t pixels = (size_t)format->columns * (size_t)format->rows, row_bytes = image_row_bytes(format);
    if (pixels > MOST_PIXELS)
        return true;
    const struct span all = {0, format->rows}, band = {format->rows / 2, divide_up(format->rows, 3)};
    char *whole = allocate_zeroed((size_t)all.count, row_bytes),
         *part = allocate_zeroed((size_t)band.count, row_bytes);
    double *values = allocate_zeroed((size_t)band.count * (size_t)format->columns, sizeof *values);
    double spacing_mm[3];
    bool ok = image_read_rows(page, all, whole, error);
    if (ok) {
        assert_ok(image_read_rows(page, band, part, error), error);
        require(memcmp(whole + (size_t)band.first * row_bytes, part, (size_t)band.count * row_bytes) == 0,
                "a band differs from the whole image");
    }
    ok =
        ok && image_read_exact_rows(page, band, values, error) && image_read_spacing(page, spacing_mm, error);
    free(values);
    free(part);
    free(whole);
    return ok;
}

static bool parse_pages(const char *path, const struct raw_layout *raw, struct error *error)
{
    struct page_list list = {0};
    bool ok = image_index_or_raw(path, raw, &list, error);
    require(!ok || list.count > 0, "a file without images was accepted");
    for (int i = 0; ok && i < int_min(list.count, MOST_PAGES); i++)
        ok = parse_page(&list.pages[i == MOST_PAGES - 1 ? list.count - 1 : i], error);
    page_list_free(&list);
    return ok;
}

static bool parse_image(const struct fuzz_target *target, struct error *error)
{
    return parse_pages(target->files[0], NULL, error) && parse_volume(target->files[0], error);
}

/* One directory ahead of all the images, as ImageJ writes past 4 GB. */
static void write_lone_directory(const char *description)
{
    enum {
        ENTRIES = 7,
        TEXT_AT = 8 + 2 + 12 * ENTRIES + 4,
        PIXELS_AT = TEXT_AT + 64,
        PAGE_BYTES = 2 * 2 * 2
    };
    const uint32_t entries[ENTRIES][4] = {{TIFFTAG_IMAGEWIDTH, TIFF_LONG, 1, 2},
                                          {TIFFTAG_IMAGELENGTH, TIFF_LONG, 1, 2},
                                          {TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, 1, 16},
                                          {TIFFTAG_PHOTOMETRIC, TIFF_SHORT, 1, PHOTOMETRIC_MINISBLACK},
                                          {TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, 64, TEXT_AT},
                                          {TIFFTAG_STRIPOFFSETS, TIFF_LONG, 1, PIXELS_AT},
                                          {TIFFTAG_STRIPBYTECOUNTS, TIFF_LONG, 1, PAGE_BYTES}};
    unsigned char bytes[PIXELS_AT + 3 * PAGE_BYTES] = {'I', 'I', 42, 0, 8, 0, 0, 0, ENTRIES},
                                        *at = bytes + 10;
    for (int i = 0; i < ENTRIES; i++)
        for (int field = 0; field < 4; field++)
            for (int byte = 0; byte < (field < 2 ? 2 : 4); byte++)
                *at++ = (unsigned char)(entries[i][field] >> 8 * byte);
    snprintf((char *)bytes + TEXT_AT, 64, "%s", description);
    write_bytes("a.tif", bytes, sizeof bytes);
}

static void seed_tiff(struct seeds *seeds)
{
    static const struct tiff_parameters PARAMETER_SETS[] = {
        {.pages = 2},
        {.mode = "w8", .bits = 32, .number_format = SAMPLEFORMAT_IEEEFP, .rows_per_strip = 2},
        {.mode = "wb", .bits = 16, .number_format = SAMPLEFORMAT_INT, .orientation = ORIENTATION_BOTRIGHT},
        {.compression = COMPRESSION_LZW, .predictor = 2, .rows_per_strip = 2},
        {.compression = COMPRESSION_ADOBE_DEFLATE, .tile_side = 16, .bits = 64},
        {.compression = COMPRESSION_PACKBITS, .bits = 8, .channels = 3, .is_planar = true},
        {.bits = 12, .channels = 4},
        {.bits = 8, .has_inverse_palette = true},
        {.pages = 2, .has_thumbnails = true, .rows_per_strip = 1, .has_strips_reversed = true}};
    for (int i = 0; i < COUNT_OF(PARAMETER_SETS); i++) {
        struct tiff_parameters parameters = PARAMETER_SETS[i];
        parameters.columns = 5;
        parameters.rows = 4;
        make_tiff("a.tif", parameters);
        seeds_keep(seeds);
    }
    write_lone_directory("ImageJ=1.54\nimages=3\nunit=um\nspacing=2\n");
    seeds_keep(seeds);
    write_lone_directory("{\"shape\": [3, 2, 2], \"truncated\": true}");
    seeds_keep(seeds);
    for (int variant = 0; variant < VOLUME_VARIANTS; variant++) {
        write_volume("a.tif", variant);
        seeds_keep(seeds);
    }
}

static void seed_png(struct seeds *seeds)
{
    static const struct png_parameters PARAMETER_SETS[] = {{5, 4, 16, PNG_COLOR_TYPE_GRAY, false, false},
                                                           {9, 9, 8, PNG_COLOR_TYPE_GRAY_ALPHA, true, false},
                                                           {5, 4, 16, PNG_COLOR_TYPE_RGB_ALPHA, false, false},
                                                           {5, 4, 8, PNG_COLOR_TYPE_PALETTE, false, false}};
    for (int i = 0; i < COUNT_OF(PARAMETER_SETS); i++) {
        make_png("a.png", PARAMETER_SETS[i]);
        seeds_keep(seeds);
    }
}

/* The chunks' checksums are repaired first, or libpng would reject every mutation. */
static bool parse_png(const struct fuzz_target *target, struct error *error)
{
    enum { SIGNATURE_BYTES = 8, FRAME_BYTES = 12 };
    size_t bytes = 0;
    unsigned char *file = (unsigned char *)read_whole(target->files[0], &bytes);
    for (size_t at = SIGNATURE_BYTES; at + FRAME_BYTES <= bytes;) {
        const uint32_t length = png_get_uint_32(file + at);
        if (length > bytes - at - FRAME_BYTES)
            break;
        png_save_uint_32(file + at + 8 + length, (uint32_t)crc32(0, file + at + 4, 4 + length));
        at += FRAME_BYTES + length;
    }
    write_bytes(target->files[0], file, bytes);
    free(file);
    return parse_image(target, error);
}

static void seed_pfm(struct seeds *seeds)
{
    seeds_keep_text(seeds, "Pf\n2 2\n-1\n0123456789abcdef");
    seeds_keep_text(seeds, "Pf\r\n# made up\r\n1 3\r\n1.0 \r\n0123456789ab");
}

static void seed_metaimage(struct seeds *seeds)
{
    for (int variant = 0; variant < VOLUME_VARIANTS; variant++) {
        write_volume("a.mha", variant);
        seeds_keep(seeds);
    }
    write_text("a.raw", "head0123456789abcdef");
    seeds_keep_text(seeds, "NDims = 2\nDimSize = 2 2\nElementType = MET_INT\nElementByteOrderMSB = True\n"
                           "ElementNumberOfChannels = 1\nElementSize = 1 2\nHeaderSize = -1\n"
                           "ElementDataFile = a.raw\n");
}

static void seed_raw(struct seeds *seeds)
{
    for (int type = RAW_UINT8; type <= RAW_FLOAT64; type++) {
        unsigned char pixels[16 * 8 * 8];
        for (size_t i = 0; i < sizeof pixels; i++)
            pixels[i] = (unsigned char)(i % 2 ? i / 64 : i * 37);
        write_bytes("a.raw", pixels, sizeof pixels);
        write_bytes("layout", (unsigned char[]){15, 7, (unsigned char)type, type % 2, 0}, 5);
        seeds_keep(seeds);
    }
}

/* The second file stands for what the config would say. */
static bool parse_raw(const struct fuzz_target *target, struct error *error)
{
    size_t bytes = 0;
    unsigned char said[5] = {0};
    char *layout = read_whole(target->files[1], &bytes);
    if (layout)
        memcpy(said, layout, size_min(bytes, sizeof said));
    free(layout);
    const struct raw_layout raw = {
        {said[0] + 1, said[1] + 1}, said[2] % (RAW_FLOAT64 + 1), said[3] % 2, said[4]};
    enum raw_mismatch mismatch;
    return parse_pages(target->files[0], &raw, error) &&
           raw_find_mismatch(target->files[0], &raw, &mismatch, error);
}

const struct fuzz_target image_targets[] = {
    {"tiff", {"a.tif"}, seed_tiff, parse_image, false},
    {"png", {"a.png"}, seed_png, parse_png, false},
    {"pfm", {"a.pfm"}, seed_pfm, parse_image, false},
    {"metaimage", {"a.mha", "a.raw"}, seed_metaimage, parse_image, .may_name_files = true},
    {"raw", {"a.raw", "layout"}, seed_raw, parse_raw, false},
    {0}};
