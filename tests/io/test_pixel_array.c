/* PFM, MetaImage and raw files, put together here byte by byte. */
#include "core/pool.h"
#include "core/text.h"
#include "io/image/image.h"
#include "tests/io/fixtures.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { COLUMNS = 37, ROWS = 41, PAGES = 3 };

struct array_parameters {
    char kind; /* 'u', 'i' or 'f' */
    int bytes;
    bool is_big_endian, is_bottom_up, is_compressed;
    int columns, rows, pages;
};

static const struct array_parameters COUNTS = {'u', 2, .columns = COLUMNS, .rows = ROWS, .pages = PAGES};

static int value_at(struct array_parameters parameters, int column, int row, int page)
{
    return pattern_value(parameters.bytes == 1 ? 8 : 16, parameters.kind != 'u', column, row, page);
}

static uint64_t bits_of(struct array_parameters parameters, int value)
{
    const union {
        float number;
        uint32_t bits;
    } narrow = {(float)value};
    const union {
        double number;
        uint64_t bits;
    } wide = {value};
    return parameters.kind != 'f'  ? (uint64_t)(int64_t)value
           : parameters.bytes == 4 ? narrow.bits
                                   : wide.bits;
}

static void make_array(const char *path, const char *header, struct array_parameters parameters)
{
    const size_t count =
        size_times3((uint64_t)parameters.columns, (uint64_t)parameters.rows, (uint64_t)parameters.pages);
    uLongf length = count * (size_t)parameters.bytes;
    unsigned char *bytes = allocate_zeroed(length, 1), *at = bytes;
    for (int page = 0; page < parameters.pages; page++)
        for (int row = 0; row < parameters.rows; row++)
            for (int column = 0; column < parameters.columns; column++) {
                const uint64_t bits = bits_of(
                    parameters, value_at(parameters, column,
                                         parameters.is_bottom_up ? parameters.rows - 1 - row : row, page));
                for (int i = 0; i < parameters.bytes; i++)
                    *at++ = (unsigned char)(bits >>
                                            8 * (parameters.is_big_endian ? parameters.bytes - 1 - i : i));
            }
    if (parameters.is_compressed) {
        const uLong plain_length = length;
        length = compressBound(length);
        unsigned char *packed = allocate_zeroed(length, 1);
        assert_int_equal(compress2(packed, &length, bytes, plain_length, Z_BEST_SPEED), Z_OK);
        free(bytes);
        bytes = packed;
    }
    FILE *file = fopen(path, "wb");
    require(file, "cannot create %s", path);
    fputs(header, file);
    assert_int_equal(fwrite(bytes, 1, length, file), length);
    assert_int_equal(fclose(file), 0);
    free(bytes);
}

static bool band_matches(const struct image_page *page, struct array_parameters parameters, struct span rows,
                         struct error *error)
{
    const size_t count = (size_t)rows.count * (size_t)parameters.columns;
    void *samples = allocate_zeroed(count, sample_bytes(page->format.type));
    double *values = allocate_zeroed(count, sizeof *values);
    bool ok = image_read_rows(page, rows, samples, error) && image_read_exact_rows(page, rows, values, error);
    for (int i = 0; ok && i < (int)count; i++) {
        const int wanted = value_at(parameters, i % parameters.columns, rows.first + i / parameters.columns,
                                    page->index_in_file);
        ok = (sample_at(samples, page->format.type, (size_t)i) == (float)wanted && values[i] == wanted) ||
             FAIL(error, "%s, page %d: sample %d from row %d is wrong", page->path, page->index_in_file, i,
                  rows.first);
    }
    free(samples);
    free(values);
    return ok;
}

static void check_array(const char *path, const struct raw_layout *raw, struct array_parameters parameters)
{
    const struct span bands[] = {{0, parameters.rows}, {parameters.rows - 1, 1}, {0, 1}, {7, 13}};
    struct page_list list = {0};
    struct error error;
    assert_ok(image_index_or_raw(path, raw, &list, &error), &error);
    assert_int_equal(list.count, parameters.pages);
    for (int page = list.count - 1; page >= 0; page--) {
        assert_int_equal(list.pages[page].format.columns, parameters.columns);
        assert_int_equal(list.pages[page].format.rows, parameters.rows);
        for (int i = 0; i < COUNT_OF(bands); i++)
            assert_ok(band_matches(&list.pages[page], parameters, bands[i], &error), &error);
    }
    page_list_free(&list);
}

static void check_refused(const char *path, const struct raw_layout *raw, const char *words)
{
    struct page_list list = {0};
    struct error error;
    assert_error(image_index_or_raw(path, raw, &list, &error), &error, ERROR_REFUSED, words);
    assert_non_null(strstr(error.message, path));
    assert_int_equal(list.count, 0);
    page_list_free(&list);
}

/* `lines` come last, so they override what the parameters gives. */
static struct path header_of(struct array_parameters parameters, const char *lines, const char *data_name)
{
    struct path header;
    snprintf(header.text, sizeof header.text,
             "ObjectType = Image\nNDims = 3\nBinaryDataByteOrderMSB = %s\nCompressedData = %s\nDimSize = %d "
             "%d %d\n"
             "ElementType = MET_USHORT\n%s\nElementDataFile = %s\n",
             parameters.is_big_endian ? "True" : "False", parameters.is_compressed ? "True" : "False",
             parameters.columns, parameters.rows, parameters.pages, lines, data_name);
    return header;
}

static void reads_pfm_from_the_bottom_up(void **state)
{
    (void)state;
    static const char *const headers[] = {"Pf\n37 41\n-1\n", "Pf\r\n37 41\r\n-1.000000\r\n",
                                          "Pf\n# a note\n37\n41\n-0.5 \n", "Pf 37 41 -1 "};
    struct array_parameters parameters = {'f',          4,         .is_bottom_up = true, .columns = COLUMNS,
                                          .rows = ROWS, .pages = 1};
    for (int i = 0; i < COUNT_OF(headers); i++) {
        make_array("a.pfm", headers[i], parameters);
        check_array("a.pfm", NULL, parameters);
    }
    parameters.is_big_endian = true;
    parameters.columns = 4000; /* so that a page is read in several pieces */
    make_array("a.pfm", "Pf\n4000 41\n1.0\n", parameters);
    check_array("a.pfm", NULL, parameters);

    static const char *const refusals[][2] = {
        {"PF\n4000 41\n1\n", "colour"},
        {"Pf\n4000 40\n1\n", "the header's 4000 x 40 x 1 float32 make 640000"},
        {"Pf\n262144 4096\n1\n", "cut short"},
        {"Pf\n4000 99999999999\n1\n", "each side"},
        {"Pf\n4000 41\n0\n", "not a PFM"}};
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        make_array("a.pfm", refusals[i][0], parameters);
        check_refused("a.pfm", NULL, refusals[i][1]);
    }
}

static void reads_metaimage_of_every_type_and_storage(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        char kind;
        int bytes;
    } types[] = {{"UCHAR", 'u', 1},      {"CHAR", 'i', 1},      {"USHORT", 'u', 2}, {"SHORT", 'i', 2},
                 {"UINT", 'u', 4},       {"INT", 'i', 4},       {"ULONG", 'u', 4},  {"LONG", 'i', 4},
                 {"ULONG_LONG", 'u', 8}, {"LONG_LONG", 'i', 8}, {"FLOAT", 'f', 4},  {"DOUBLE", 'f', 8}};
    assert_int_equal(mkdir("in", 0700), 0);
    for (int i = 0; i < COUNT_OF(types); i++)
        for (int form = 0; form < 4; form++) {
            const struct array_parameters parameters = {types[i].kind, types[i].bytes, form & 1, false,
                                                        form & 2,      COLUMNS,        ROWS,     PAGES};
            char line[64];
            snprintf(line, sizeof line, "ElementType = MET_%s", types[i].name);
            make_array("a.mha", header_of(parameters, line, "LOCAL").text, parameters);
            check_array("a.mha", NULL, parameters);
            write_text("in/a.mhd", header_of(parameters, line, "the data.raw").text);
            make_array("in/the data.raw", "", parameters);
            check_array("in/a.mhd", NULL, parameters);
        }
}

static void reads_metaimage_headers_as_people_write_them(void **state)
{
    (void)state;
    make_array("a.raw", "12345", COUNTS);
    static const char *const headers[] = {
        "\xEF\xBB\xBFNDims=3\r\nDimSize=37 41 "
        "3\r\nHeaderSize=5\r\nElementType=MET_USHORT\r\nElementDataFile=a.raw",
        "Maker = us\nElementType = MET_USHORT\nDimSize = 37 41 3 1\nNDims = 4\nHeaderSize = "
        "-1\nElementDataFile = a.raw \n"};
    for (int i = 0; i < COUNT_OF(headers); i++) {
        write_text("a.mhd", headers[i]);
        check_array("a.mhd", NULL, COUNTS);
    }
    struct array_parameters single = COUNTS;
    single.pages = 1;
    single.is_big_endian = true;
    char *header = text_format("NDims = 2\nDimSize = 37 41\nNote = %9000d\nElementByteOrderMSB = True\n"
                               "ElementType = MET_USHORT\nElementDataFile = LOCAL\r\n",
                               0);
    make_array("named.otherwise", header, single);
    free(header);
    check_array("named.otherwise", NULL, single);
}

static void gives_the_placement_of_a_metaimage(void **state)
{
    (void)state;
    struct image_placement placement;
    struct error error;
    write_text(
        "a.mhd",
        header_of(COUNTS,
                  "ElementSpacing = 0.5 0.25 2\nOffset = -9 -5e0 1\nTransformMatrix = 0 1 0 -1 0 0 0 0 1",
                  "absent.raw")
            .text);
    assert_ok(image_read_placement("a.mhd", &placement, &error), &error);
    const struct image_placement turned = {{0.5, 0.25, 2}, {-9, -5, 1}, {{0, 1, 0}, {-1, 0, 0}, {0, 0, 1}}};
    assert_memory_equal(&placement, &turned, sizeof turned);

    write_text("a.mhd",
               header_of(COUNTS, "NDims = 2\nElementSize = 3 4\nOrientation = 1 0 0 -1", "absent.raw").text);
    assert_ok(image_read_placement("a.mhd", &placement, &error), &error);
    const struct image_placement flat = {{3, 4, 1}, {0, 0, 0}, {{1, 0, 0}, {0, -1, 0}, {0, 0, 1}}};
    assert_memory_equal(&placement, &flat, sizeof flat);
}

static void refuses_metaimage_headers_that_do_not_fit(void **state)
{
    (void)state;
    static const struct {
        const char *lines, *plain_words, *compressed_words;
    } cases[] = {
        {"DimSize = 37 41 4", "cut short", "fewer than the 12136 bytes"},
        {"DimSize = 37 41 2", "holds 9102 bytes of pixels", "more than the 6068 bytes"},
        {"ElementType = MET_UCHAR", "uint8 make 4551", "more than the 4551 bytes"},
        {"DimSize = 262144 4096 2000", "cut short", "cannot hold"},
        {"DimSize = 262144 4096 2147483647", "cut short", "at most 4194304"},
        {"DimSize = 300000 1 1", .plain_words = "each side"},
        {"DimSize = 37 41", .plain_words = "3 numbers"},
        {"DimSize = 37 -41 3", .plain_words = "whole"},
        {"NDims = 4\nDimSize = 37 41 1 3", .plain_words = "one stack"},
        {"ElementSpacing = 0,5 0,5 1", .plain_words = "ElementSpacing = 0,5"},
        {"ElementType = MET_STRING", .plain_words = "MET_STRING"},
        {"ElementNumberOfChannels = 3", .plain_words = "colour"},
        {"BinaryData = False", .plain_words = "as text"},
        {"CompressedData = perhaps", .plain_words = "True or False"},
        {"ObjectType = Tube", .plain_words = "must be Image"},
        {"ElementDataFile = LIST", .plain_words = "several files"},
        {"ElementDataFile = p%03d.raw 1 3 1", .plain_words = "several files"},
        {"ElementDataFile = absent.raw", .plain_words = "cannot open absent.raw"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct array_parameters parameters = COUNTS;
        make_array("a.mha", header_of(parameters, cases[i].lines, "LOCAL").text, parameters);
        check_refused("a.mha", NULL, cases[i].plain_words);
        parameters.is_compressed = true;
        make_array("a.mha", header_of(parameters, cases[i].lines, "LOCAL").text, parameters);
        check_refused("a.mha", NULL,
                      cases[i].compressed_words ? cases[i].compressed_words : cases[i].plain_words);
    }
    make_array("a.mha", header_of(COUNTS, "CompressedData = True", "LOCAL").text, COUNTS);
    check_refused("a.mha", NULL, "damaged");
}

static void refuses_a_file_cut_anywhere(void **state)
{
    (void)state;
    struct array_parameters parameters = {'u', 2, .columns = 6, .rows = 5, .pages = 2};
    make_array("plain.mha", header_of(parameters, "", "LOCAL").text, parameters);
    parameters.is_compressed = true;
    make_array("packed.mha", header_of(parameters, "", "LOCAL").text, parameters);
    make_array("a.pfm", "Pf\r\n6 5\r\n-1\r\n",
               (struct array_parameters){'f', 4, .columns = 6, .rows = 5, .pages = 1});
    static const char *const paths[] = {"plain.mha", "packed.mha", "a.pfm"};
    for (int i = 0; i < COUNT_OF(paths); i++)
        for (off_t bytes = (off_t)size_of_file(paths[i]) - 1; bytes >= 0; bytes--) {
            assert_int_equal(truncate(paths[i], bytes), 0);
            check_refused(paths[i], NULL, "");
        }
}

struct reading {
    const struct page_list *list;
    struct array_parameters parameters;
    int stride;
};

static bool read_one_band(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct reading *reading = context;
    const struct image_page *page = &reading->list->pages[index * reading->stride % reading->list->count];
    return band_matches(page, reading->parameters, (struct span){index % 50, 9}, error);
}

/* The stack is long enough for the reader to keep several ways into it. */
static void reads_a_compressed_stack_in_any_order_from_many_threads(void **state)
{
    (void)state;
    const struct array_parameters parameters = {
        'u', 2, .is_compressed = true, .columns = 300, .rows = 200, .pages = 101};
    make_array("a.mha", header_of(parameters, "", "LOCAL").text, parameters);
    struct page_list list = {0};
    struct pool *pool = NULL;
    struct error error;
    assert_ok(image_index("a.mha", &list, &error) && pool_create(4, &pool, &error), &error);
    assert_in_range(list.held_bytes, 1, MIB);
    static const int strides[] = {1, 37};
    for (int i = 0; i < COUNT_OF(strides); i++)
        assert_ok(pool_run(pool, read_one_band, &(struct reading){&list, parameters, strides[i]}, list.count,
                           &error),
                  &error);

    assert_int_equal(truncate("a.mha", (off_t)size_of_file("a.mha") / 2), 0);
    assert_error(band_matches(&list.pages[100], parameters, (struct span){0, 1}, &error), &error,
                 ERROR_REFUSED, "a.mha changed during the run");
    /* Checking it is stopped before the cut is reached. */
    list.observer = &(struct observer){.wants_stop = always_wants_stop};
    assert_error(image_index("a.mha", &list, &error), &error, ERROR_STOPPED, "stopped");
    pool_destroy(pool);
    page_list_free(&list);
}

static void reads_raw_files_by_their_layout(void **state)
{
    (void)state;
    static const struct {
        enum raw_type type;
        char kind;
        int bytes;
    } types[] = {{RAW_UINT8, 'u', 1}, {RAW_UINT16, 'u', 2},  {RAW_INT16, 'i', 2},  {RAW_UINT32, 'u', 4},
                 {RAW_INT32, 'i', 4}, {RAW_FLOAT32, 'f', 4}, {RAW_FLOAT64, 'f', 8}};
    for (int i = 0; i < COUNT_OF(types); i++)
        for (int is_big_endian = 0; is_big_endian < 2; is_big_endian++) {
            const struct array_parameters parameters = {types[i].kind, types[i].bytes, is_big_endian, false,
                                                        false,         COLUMNS,        ROWS,          PAGES};
            make_array("a.dat", "odd", parameters);
            check_array("a.dat", &(struct raw_layout){{COLUMNS, ROWS}, types[i].type, is_big_endian, 3},
                        parameters);
        }
}

static void tells_raw_files_from_those_with_a_header(void **state)
{
    (void)state;
    const struct raw_layout layout = {{COLUMNS, ROWS}, RAW_UINT16, .header_bytes = 4};
    make_tiff("tiff.raw", (struct tiff_parameters){.columns = COLUMNS, .rows = ROWS, .pages = PAGES});
    check_array("tiff.raw", &layout, COUNTS);
    make_array("a.dat", "Pf\n1", COUNTS);
    check_array("a.dat", &layout, COUNTS);
    make_array("a.raw", "II* ", COUNTS);
    FILE *file = fopen("a.raw", "r+b");
    require(file, "cannot open a.raw");
    assert_int_equal(fwrite("II*", 1, 4, file), 4);
    assert_int_equal(fclose(file), 0);
    check_array("a.raw", &layout, COUNTS);

    make_array("a.tif", "lost", COUNTS);
    check_refused("a.tif", &layout, "not a TIFF");
    make_array("a.raw", "", COUNTS);
    check_refused("a.raw", NULL, "projections.raw");
    check_refused("a.raw", &layout,
                  "9102 bytes: a header of 4, 2 images of 37 x 41 x 2 = 3034, and 3030 left over");
    check_refused("a.raw", &(struct raw_layout){{COLUMNS, ROWS}, RAW_UINT16, false, 9102}, "0 images");
    assert_int_equal(truncate("a.raw", (off_t)1 << 33), 0);
    check_refused("a.raw", &(struct raw_layout){{2, 2}, RAW_UINT8, false, 0}, "at most 4194304");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(reads_pfm_from_the_bottom_up),
        scratch_test(reads_metaimage_of_every_type_and_storage),
        scratch_test(reads_metaimage_headers_as_people_write_them),
        scratch_test(gives_the_placement_of_a_metaimage),
        scratch_test(refuses_metaimage_headers_that_do_not_fit),
        scratch_test(refuses_a_file_cut_anywhere),
        scratch_test(reads_a_compressed_stack_in_any_order_from_many_threads),
        scratch_test(reads_raw_files_by_their_layout),
        scratch_test(tells_raw_files_from_those_with_a_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
