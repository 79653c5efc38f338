#include "io/image/series.h"
#include "tests/io/fixtures.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COLUMNS = 37, ROWS = 41 };

static struct page_list indexed(const char *path)
{
    struct page_list list = {0};
    struct error error;
    assert_ok(image_index(path, &list, &error), &error);
    return list;
}

/* The buffer is exactly as large as the band, so that a sanitiser sees any overrun. */
static void check_band(const struct image_page *page, struct span rows, int bits, bool is_signed)
{
    const int columns = page->format.columns;
    void *samples = malloc((size_t)rows.count * image_row_bytes(&page->format));
    require(samples, "out of memory");
    struct error error;
    assert_ok(image_read_rows(page, rows, samples, &error), &error);
    for (int i = 0; i < rows.count * columns; i++)
        require(sample_at(samples, page->format.type, (size_t)i) ==
                    (float)pattern_value(bits, is_signed, i % columns, rows.first + i / columns,
                                         page->index_in_file),
                "%s, page %d: sample %d from row %d is wrong", page->path, page->index_in_file, i,
                rows.first);
    free(samples);
}

static void check_bands(const struct image_page *page, int bits, bool is_signed)
{
    static const struct span bands[] = {{0, ROWS}, {0, 1}, {ROWS - 1, 1}, {7, 13}, {16, 16}, {15, 2}};
    assert_int_equal(page->format.columns, COLUMNS);
    assert_int_equal(page->format.rows, ROWS);
    for (int i = 0; i < COUNT_OF(bands); i++)
        check_band(page, bands[i], bits, is_signed);
}

static void check_refused(const char *path, const char *words)
{
    struct page_list list = {0};
    struct error error;
    float samples[COLUMNS * ROWS];
    assert_error(image_index(path, &list, &error) &&
                     image_read_rows(list.pages, (struct span){0, ROWS}, samples, &error),
                 &error, ERROR_REFUSED, words);
    assert_non_null(strstr(error.message, path));
    page_list_free(&list);
}

static void check_tiff(const char *path, struct tiff_parameters parameters, const char *stored_type,
                       bool is_plain)
{
    parameters.columns = COLUMNS;
    parameters.rows = ROWS;
    parameters.pages = 3;
    make_tiff(path, parameters);
    struct page_list list = indexed(path);
    assert_int_equal(list.count, parameters.pages);
    for (int page = list.count - 1; page >= 0; page--) {
        assert_string_equal(list.pages[page].format.stored_type, stored_type);
        assert_int_equal(list.pages[page].is_plain, is_plain);
        assert_int_equal(list.pages[page].scratch_bytes == 0, is_plain);
        check_bands(&list.pages[page], parameters.bits ? parameters.bits : 16,
                    parameters.number_format > SAMPLEFORMAT_UINT);
    }
    page_list_free(&list);
}

static void reads_every_type_in_every_layout(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int bits, number_format;
        bool can_be_plain;
    } types[] = {
        {"uint8", 8, SAMPLEFORMAT_UINT, true},      {"uint10", 10, SAMPLEFORMAT_UINT, false},
        {"uint12", 12, SAMPLEFORMAT_UINT, false},   {"uint14", 14, SAMPLEFORMAT_UINT, false},
        {"uint16", 16, SAMPLEFORMAT_UINT, true},    {"uint32", 32, SAMPLEFORMAT_UINT, false},
        {"int8", 8, SAMPLEFORMAT_INT, false},       {"int16", 16, SAMPLEFORMAT_INT, false},
        {"int32", 32, SAMPLEFORMAT_INT, false},     {"int64", 64, SAMPLEFORMAT_INT, false},
        {"float32", 32, SAMPLEFORMAT_IEEEFP, true}, {"float64", 64, SAMPLEFORMAT_IEEEFP, false},
    };
    static const struct {
        const char *path;
        bool is_plain;
        struct tiff_parameters parameters;
    } layouts[] = {
        {"one-strip.tif", true, {0}},
        {"strips.tif", true, {.rows_per_strip = 5}},
        {"big-endian.tif", true, {.mode = "wb", .rows_per_strip = 1}},
        {"bigtiff.tif", true, {.mode = "w8"}},
        {"thumbnails.tif", true, {.has_thumbnails = true}},
        {"scattered.tif", false, {.rows_per_strip = 4, .has_strips_reversed = true}},
        {"tiles.tif", false, {.mode = "w8b", .tile_side = 16}},
        {"deflate.tif", false, {.compression = COMPRESSION_ADOBE_DEFLATE}},
        {"lzw-tiles.tif", false, {.compression = COMPRESSION_LZW, .tile_side = 32}},
        {"packbits.tif", false, {.compression = COMPRESSION_PACKBITS, .rows_per_strip = 6}},
        {"grey-alpha.tif", false, {.channels = 2}},
        {"grey-rgb.tif", false, {.channels = 3, .rows_per_strip = 9}},
        {"grey-rgba-planes.tif", false, {.channels = 4, .is_planar = true, .tile_side = 16}},
        {"mirrored.tif", false, {.orientation = ORIENTATION_TOPRIGHT, .tile_side = 16}},
        {"turned.tif", false, {.orientation = ORIENTATION_BOTRIGHT}},
        {"upside-down.tif", false, {.orientation = ORIENTATION_BOTLEFT, .rows_per_strip = 4}},
    };
    for (int t = 0; t < COUNT_OF(types); t++)
        for (int l = 0; l < COUNT_OF(layouts); l++) {
            struct tiff_parameters parameters = layouts[l].parameters;
            parameters.bits = types[t].bits;
            parameters.number_format = types[t].number_format;
            check_tiff(layouts[l].path, parameters, types[t].name,
                       types[t].can_be_plain && layouts[l].is_plain);
        }
    check_tiff("predictor.tif",
               (struct tiff_parameters){.mode = "wb", .compression = COMPRESSION_LZW, .predictor = 2},
               "uint16", false);
    check_tiff("palette.tif", (struct tiff_parameters){.bits = 8, .has_inverse_palette = true}, "uint8",
               false);
}

static void overwrite_with_ones(const char *path, long offset, int count)
{
    FILE *file = fopen(path, "r+b");
    require(file && fseek(file, offset, SEEK_SET) == 0, "cannot open %s", path);
    for (int i = 0; i < count; i++)
        fputc(0xFF, file);
    assert_int_equal(fclose(file), 0);
}

static void decodes_only_the_strips_it_needs(void **state)
{
    (void)state;
    make_tiff("a.tif", (struct tiff_parameters){.columns = COLUMNS,
                                                .rows = ROWS,
                                                .rows_per_strip = 8,
                                                .compression = COMPRESSION_ADOBE_DEFLATE});
    overwrite_with_ones("a.tif", 8, 40);
    struct page_list list = indexed("a.tif");
    assert_int_equal(list.pages[0].rows_per_decode, 8);
    check_band(list.pages, span_between(8, ROWS), 16, false);
    check_refused("a.tif", "damaged");
    page_list_free(&list);
}

static void reads_grey_png_of_every_kind(void **state)
{
    (void)state;
    static const int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGBA, PNG_COLOR_TYPE_PALETTE};
    for (int t = 0; t < COUNT_OF(types); t++)
        for (int bits = 8; bits <= (types[t] == PNG_COLOR_TYPE_PALETTE ? 8 : 16); bits += 8)
            for (int is_interlaced = 0; is_interlaced < 2; is_interlaced++) {
                make_png("named.tif",
                         (struct png_parameters){COLUMNS, ROWS, bits, types[t], is_interlaced, false});
                if (is_interlaced)
                    assert_int_equal(truncate("named.tif", (off_t)size_of_file("named.tif") + 100), 0);
                struct page_list list = indexed("named.tif");
                assert_int_equal(list.pages[0].format.type, bits == 8 ? SAMPLE_UINT8 : SAMPLE_UINT16);
                check_bands(list.pages, bits, false);
                page_list_free(&list);
            }
}

static void refuses_what_is_not_a_grey_image(void **state)
{
    (void)state;
    static const struct {
        const char *words;
        struct tiff_parameters parameters;
    } cases[] = {
        {"colour", {.channels = 3, .is_coloured = true}},
        {"colour", {.channels = 3, .is_coloured = true, .is_planar = true}},
        {"colour", {.channels = 3, .is_coloured = true, .bits = 12}},
        {"4-bit", {.bits = 4}},
        {"uint24", {.bits = 24}},
        {"rotate_deg", {.orientation = ORIENTATION_RIGHTTOP}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct tiff_parameters parameters = cases[i].parameters;
        parameters.columns = COLUMNS;
        parameters.rows = ROWS;
        make_tiff("a.tif", parameters);
        check_refused("a.tif", cases[i].words);
    }
    make_tiff("wide.tif", (struct tiff_parameters){.columns = IMAGE_LONGEST_SIDE + 1, .rows = 1});
    check_refused("wide.tif", "262145 x 1");
    make_png("a.png", (struct png_parameters){COLUMNS, ROWS, 16, PNG_COLOR_TYPE_RGB, false, true});
    check_refused("a.png", "colour");
    make_png("a.png", (struct png_parameters){COLUMNS, ROWS, 8, PNG_COLOR_TYPE_PALETTE, false, true});
    check_refused("a.png", "colour palette");
    make_png("a.png", (struct png_parameters){COLUMNS, ROWS, 2, PNG_COLOR_TYPE_GRAY, false, false});
    check_refused("a.png", "2-bit");
    make_png("a.png", (struct png_parameters){COLUMNS, ROWS, 16, PNG_COLOR_TYPE_GRAY, false, false});
    overwrite_with_ones("a.png", 60, 8);
    check_refused("a.png", "damaged");

    write_text("notes.tif", "not an image at all");
    assert_int_equal(mkfifo("pipe.tif", 0600) || mkdir("folder.tif", 0700), 0);
    check_refused("notes.tif", "not a TIFF");
    check_refused("pipe.tif", "pipe");
    check_refused("folder.tif", "folder");
    check_refused("absent.tif", "No such file");
}

static void check_every_cut_is_refused(const char *path)
{
    for (off_t bytes = (off_t)size_of_file(path) - 1; bytes >= 0; bytes--) {
        assert_int_equal(truncate(path, bytes), 0);
        struct page_list list = {0};
        struct error error;
        assert_error(image_index(path, &list, &error), &error, ERROR_REFUSED, path);
        assert_int_equal(list.count, 0);
        page_list_free(&list);
    }
}

static void refuses_a_file_cut_anywhere(void **state)
{
    (void)state;
    make_tiff("pages.tif", (struct tiff_parameters){.columns = 6, .rows = 5, .pages = 3});
    make_tiff("big.tif", (struct tiff_parameters){.mode = "w8b", .columns = 6, .rows = 5, .pages = 2});
    make_tiff("lzw.tif",
              (struct tiff_parameters){
                  .columns = 6, .rows = 5, .pages = 2, .rows_per_strip = 1, .compression = COMPRESSION_LZW});
    make_png("a.png", (struct png_parameters){6, 5, 16, PNG_COLOR_TYPE_GRAY, false, false});
    check_every_cut_is_refused("pages.tif");
    check_every_cut_is_refused("big.tif");
    check_every_cut_is_refused("lzw.tif");
    check_every_cut_is_refused("a.png");
}

static void notices_a_file_that_changes_after_indexing(void **state)
{
    (void)state;
    struct tiff_parameters parameters = {.columns = COLUMNS, .rows = ROWS};
    uint16_t samples[COLUMNS * ROWS];
    struct error error;
    make_tiff("a.tif", parameters);
    struct page_list list = indexed("a.tif");
    assert_int_equal(truncate("a.tif", 1000), 0);
    assert_error(image_read_rows(list.pages, (struct span){0, ROWS}, samples, &error), &error, ERROR_REFUSED,
                 "a.tif changed during the run");
    page_list_free(&list);

    /* Even where changes are allowed, a larger image must not overrun the buffer. */
    make_png("a.png", (struct png_parameters){COLUMNS, ROWS, 16, PNG_COLOR_TYPE_GRAY, false, false});
    list = indexed("a.png");
    page_list_allow_changes(&list);
    make_png("a.png", (struct png_parameters){2 * COLUMNS, ROWS, 16, PNG_COLOR_TYPE_GRAY, false, false});
    assert_error(image_read_rows(list.pages, (struct span){0, ROWS}, samples, &error), &error, ERROR_REFUSED,
                 "a.png changed");
    page_list_free(&list);
}

static void put_big_endian(FILE *file, uint32_t value, int bytes)
{
    while (bytes--)
        fputc((int)(value >> 8 * bytes & 0xFF), file);
}

/* Header, one directory with a camera's odd tags, description, then every page. */
static void make_imagej_stack(const char *path, int pages)
{
    enum { DESCRIPTION_OFFSET = 200, PIXELS_OFFSET = 256 };
    char description[PIXELS_OFFSET - DESCRIPTION_OFFSET];
    const uint32_t length =
        (uint32_t)snprintf(description, sizeof description, "ImageJ=1.54f\nimages=%d\n", pages);
    const uint32_t entries[][4] = {
        {TIFFTAG_IMAGEWIDTH, TIFF_LONG, 1, COLUMNS},
        {TIFFTAG_IMAGELENGTH, TIFF_LONG, 1, ROWS},
        {TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, 1, 16 << 16},
        {TIFFTAG_FILLORDER, TIFF_SHORT, 1, 0},
        {TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, length + 1, DESCRIPTION_OFFSET},
        {TIFFTAG_STRIPOFFSETS, TIFF_LONG, 1, PIXELS_OFFSET},
        {TIFFTAG_ORIENTATION, TIFF_SHORT, 1, 0},
        {TIFFTAG_STRIPBYTECOUNTS, TIFF_LONG, 1, COLUMNS * ROWS * 2},
        {TIFFTAG_RESOLUTIONUNIT, TIFF_SHORT, 1, 0},
        {65001, TIFF_LONG, 1, 7},
        {65002, TIFF_NOTYPE, 1, 7},
    };
    FILE *file = fopen(path, "wb");
    require(file, "cannot create %s", path);
    put_big_endian(file, 0x4D4D002A, 4);
    put_big_endian(file, 8, 4);
    put_big_endian(file, COUNT_OF(entries), 2);
    for (int i = 0; i < 4 * COUNT_OF(entries); i++)
        put_big_endian(file, entries[i / 4][i % 4], i % 4 < 2 ? 2 : 4);
    fseek(file, DESCRIPTION_OFFSET, SEEK_SET);
    fputs(description, file);
    fseek(file, PIXELS_OFFSET, SEEK_SET);
    for (int i = 0; i < COLUMNS * ROWS * pages; i++)
        put_big_endian(
            file, (uint32_t)pattern_value(16, false, i % COLUMNS, i / COLUMNS % ROWS, i / COLUMNS / ROWS), 2);
    assert_int_equal(fclose(file), 0);
}

static void reads_imagej_stacks_with_one_directory(void **state)
{
    (void)state;
    make_imagej_stack("stack.tif", 4);
    struct page_list list = indexed("stack.tif");
    assert_int_equal(list.count, 4);
    for (int page = 0; page < list.count; page++)
        check_bands(&list.pages[page], 16, false);
    page_list_free(&list);
    assert_int_equal(truncate("stack.tif", (off_t)size_of_file("stack.tif") - 1), 0);
    check_refused("stack.tif", "cut short");

    make_tiff("split.tif", (struct tiff_parameters){
                               .columns = COLUMNS, .rows = ROWS, .description = "ImageJ=1.54f\nimages=4\n"});
    list = indexed("split.tif");
    assert_int_equal(list.count, 1);
    page_list_free(&list);
}

static bool open_three(const struct observer *observer, struct series *series, struct error *error)
{
    struct text_list paths = {0};
    struct pool *pool = NULL;
    for (int i = 0; i < 3; i++)
        assert_ok(text_list_take(&paths, text_format("p%d.tif", i), error), error);
    assert_ok(pool_create(2, &pool, error), error);
    const bool ok = series_open(&paths, NULL, false, pool, observer, series, error);
    pool_destroy(pool);
    assert_int_equal(paths.count, 0);
    return ok;
}

static void a_series_keeps_its_order_and_names_the_odd_file(void **state)
{
    (void)state;
    struct series series;
    struct error error;
    make_tiff("p0.tif", (struct tiff_parameters){.columns = 8, .rows = 4, .pages = 2});
    make_png("p1.tif", (struct png_parameters){8, 4, 16, PNG_COLOR_TYPE_GRAY, false, false});
    make_tiff("p2.tif", (struct tiff_parameters){.columns = 8, .rows = 4});
    assert_ok(open_three(NULL, &series, &error), &error);
    assert_int_equal(series.list.count, 4);
    assert_int_equal(series.format.columns, 8);
    assert_int_equal(series.list.pages[1].index_in_file, 1);
    assert_string_equal(series.list.pages[2].path, "p1.tif");
    series_free(&series);
    assert_error(open_three(&(struct observer){.wants_stop = always_wants_stop}, &series, &error), &error,
                 ERROR_STOPPED, "stopped");
    series_free(&series);

    make_tiff("p0.tif", (struct tiff_parameters){.columns = 9, .rows = 4});
    assert_error(open_three(NULL, &series, &error), &error, ERROR_REFUSED, "p0.tif is 9 x 4 uint16, but");
    series_free(&series);
    make_tiff("p0.tif", (struct tiff_parameters){.columns = 8, .rows = 4, .bits = 12});
    assert_error(open_three(NULL, &series, &error), &error, ERROR_REFUSED, "p0.tif is 8 x 4 uint12, but");
    series_free(&series);
    write_text("p1.tif", "");
    assert_error(open_three(NULL, &series, &error), &error, ERROR_REFUSED, "p1.tif is cut short");
    series_free(&series);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(reads_every_type_in_every_layout),
        scratch_test(decodes_only_the_strips_it_needs),
        scratch_test(reads_grey_png_of_every_kind),
        scratch_test(refuses_what_is_not_a_grey_image),
        scratch_test(refuses_a_file_cut_anywhere),
        scratch_test(notices_a_file_that_changes_after_indexing),
        scratch_test(reads_imagej_stacks_with_one_directory),
        scratch_test(a_series_keeps_its_order_and_names_the_odd_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
