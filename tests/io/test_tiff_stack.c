#include "io/image/image.h"
#include "io/image/tiff/stack.h"
#include "tests/io/fixtures.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* libtiff tells this only from 4.4 on. */
static bool is_big_tiff(TIFF *tiff)
{
    unsigned char header[4];
    require(pread(TIFFFileno(tiff), header, sizeof header, 0) == sizeof header, "no header");
    return header[2] + header[3] == TIFF_VERSION_BIG;
}

static void check_page(TIFF *tiff, const void *wanted, size_t bytes)
{
    void *found = read_tiff_page(tiff);
    assert_memory_equal(found, wanted, bytes);
    free(found);
}

static void libtiff_reads_pages_stored_in_any_order(void **state)
{
    (void)state;
    enum { COLUMNS = 5, ROWS = 3, PAGES = 131 };
    unsigned char samples[COLUMNS * ROWS * PAGES * sizeof(float)];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof samples; i++)
        samples[i] = (unsigned char)(256 * random_fraction(&seed));

    for (enum sample_type type = SAMPLE_UINT8; type <= SAMPLE_FLOAT32; type++) {
        const struct tiff_stack_shape shape = {
            .columns = COLUMNS, .rows = ROWS, .pages = PAGES, .type = type};
        const size_t page_bytes = sample_bytes(type) * COLUMNS * ROWS;
        struct tiff_stack *stack = NULL;
        struct error error;
        assert_ok(tiff_stack_create("a.tif", &shape, &stack, &error), &error);
        assert_ok(tiff_stack_write(stack, span_between(9, PAGES), samples + 9 * page_bytes, &error), &error);
        assert_ok(tiff_stack_write(stack, span_between(0, 9), samples, &error), &error);
        assert_error(tiff_stack_write(stack, (struct span){PAGES, 1}, samples, &error), &error, ERROR_FAILED,
                     "131 pages");
        assert_ok(tiff_stack_close(stack, &error), &error);
        assert_int_equal(size_of_file("a.tif"), tiff_stack_file_bytes(&shape, NULL));

        TIFF *tiff = TIFFOpen("a.tif", "r");
        require(tiff && !is_big_tiff(tiff), "not a classic TIFF");
        for (int page = 0; page < PAGES; page++) {
            uint16_t number_format = 0;
            float resolution = 0;
            assert_true(TIFFGetField(tiff, TIFFTAG_SAMPLEFORMAT, &number_format));
            assert_int_equal(number_format, type == SAMPLE_FLOAT32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
            assert_false(TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &resolution));
            assert_int_equal(TIFFCurrentDirOffset(tiff) % 2, 0);
            check_page(tiff, samples + (size_t)page * page_bytes, page_bytes);
            assert_int_equal(TIFFReadDirectory(tiff), page + 1 < PAGES);
        }
        TIFFClose(tiff);
    }
}

static void check_voxel_size(TIFF *tiff, const double voxel_mm[3])
{
    float x_per_cm = 0, y_per_cm = 0;
    uint16_t unit = 0;
    const char *description = NULL;
    require(TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &x_per_cm) &&
                TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &y_per_cm) &&
                TIFFGetField(tiff, TIFFTAG_RESOLUTIONUNIT, &unit) &&
                TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description),
            "a tag is missing");
    const char *spacing = strstr(description, "\nspacing=");
    require(spacing && strncmp(description, "ImageJ=", 7) == 0 && strstr(description, "\nunit=um\n") &&
                strstr(description, "\nvunit=1/mm\n"),
            "%s", description);
    assert_int_equal(unit, RESUNIT_CENTIMETER);
    assert_near(10 / (x_per_cm * voxel_mm[0]), 1, 2e-7);
    assert_near(10 / (y_per_cm * voxel_mm[1]), 1, 2e-7);
    assert_near(1e-3 * strtod(spacing + 9, NULL) / voxel_mm[2], 1, 1e-10);
}

static void records_voxels_from_nanometres_to_centimetres(void **state)
{
    (void)state;
    double size_mm = 1e-6;
    for (int i = 0; i < 20; i++, size_mm *= 2.7182818) {
        const struct tiff_stack_shape shape = {
            1, 1, 1, SAMPLE_FLOAT32, {size_mm, size_mm * 1.5, size_mm / 3}, .value_unit = "1/mm"};
        struct error error;
        assert_ok(tiff_stack_save("a.tif", &shape, (float[]){1}, &error), &error);
        TIFF *tiff = TIFFOpen("a.tif", "r");
        require(tiff, "cannot open the slice");
        check_voxel_size(tiff, shape.voxel_mm);
        TIFFClose(tiff);
    }
}

/* Only the last page is stored, so the file is sparse. */
static void becomes_a_bigtiff_past_4_gib(void **state)
{
    (void)state;
    enum { SIDE = 256, PAGES = 16400 };
    const struct tiff_stack_shape shape = {
        SIDE, SIDE, PAGES, SAMPLE_FLOAT32, {0.2, 0.3, 0.5}, .value_unit = "1/mm"};
    static float samples[SIDE * SIDE], found[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        samples[i] = (float)i;
    struct tiff_stack *stack = NULL;
    struct error error;
    assert_ok(tiff_stack_create("a.tif", &shape, &stack, &error), &error);
    assert_ok(tiff_stack_write(stack, (struct span){PAGES - 1, 1}, samples, &error), &error);
    assert_ok(tiff_stack_close(stack, &error), &error);
    assert_int_equal(size_of_file("a.tif"), tiff_stack_file_bytes(&shape, NULL));

    TIFF *tiff = TIFFOpen("a.tif", "rm");
    require(tiff && is_big_tiff(tiff), "not a BigTIFF");
    check_voxel_size(tiff, shape.voxel_mm);
    assert_true(TIFFSetDirectory(tiff, PAGES - 1) && TIFFLastDirectory(tiff));
    check_page(tiff, samples, sizeof samples);
    TIFFClose(tiff);

    struct page_list list = {0};
    assert_ok(image_index("a.tif", &list, &error), &error);
    assert_int_equal(list.count, PAGES);
    assert_ok(image_read_rows(&list.pages[PAGES - 1], (struct span){0, SIDE}, found, &error), &error);
    assert_memory_equal(found, samples, sizeof samples);
    page_list_free(&list);
}

/* The pages are holes: only their stated lengths matter. */
static void deflated_pages_make_a_bigtiff_only_if_they_need_one(void **state)
{
    (void)state;
    const struct tiff_stack_shape shape = {40000, 40000, 3, .type = SAMPLE_UINT16};
    for (int is_big = 0; is_big < 2; is_big++) {
        const uint64_t page_bytes[] = {2000000001, is_big ? 3000000000 : 2000000000, 7};
        const int descriptor = open("a.tif", O_WRONLY | O_CREAT | O_TRUNC, 0600);
        struct error error;
        assert_ok(tiff_stack_frame(descriptor, "a.tif", &shape, page_bytes, &error), &error);
        close(descriptor);
        TIFF *tiff = TIFFOpen("a.tif", "rm");
        require(tiff && TIFFSetDirectory(tiff, 2), "the last page is missing");
        assert_int_equal(is_big_tiff(tiff), is_big);
        assert_int_equal(TIFFGetStrileOffset(tiff, 0), TIFF_STACK_HEAD_BYTES + page_bytes[0] + page_bytes[1]);
        assert_int_equal(TIFFGetStrileByteCount(tiff, 0), 7);
        TIFFClose(tiff);
    }
}

static void holds_more_than_65535_pages(void **state)
{
    (void)state;
    if (TIFFLIB_VERSION < 20221213) /* before 4.5, libtiff counts pages in 16 bits */
        skip();
    enum { PAGES = 70000 };
    static float samples[PAGES];
    for (int i = 0; i < PAGES; i++)
        samples[i] = (float)i;
    const struct tiff_stack_shape shape = {.columns = 1, .rows = 1, .pages = PAGES, .type = SAMPLE_FLOAT32};
    struct page_list list = {0};
    struct error error;
    assert_ok(tiff_stack_save("a.tif", &shape, samples, &error) && image_index("a.tif", &list, &error),
              &error);
    assert_int_equal(list.count, PAGES);
    for (int page = PAGES - 1; page >= 0; page -= 97) {
        float plain = -1, decoded = -1;
        assert_ok(image_read_rows(&list.pages[page], (struct span){0, 1}, &plain, &error), &error);
        struct image_page through_libtiff = list.pages[page];
        through_libtiff.is_plain = false;
        assert_ok(image_read_rows(&through_libtiff, (struct span){0, 1}, &decoded, &error), &error);
        assert_true(plain == (float)page && decoded == plain);
    }
    page_list_free(&list);
}

static void a_full_disk_fails_and_leaves_nothing_readable(void **state)
{
    (void)state;
    static const float samples[16 * 16 * 4];
    const struct tiff_stack_shape shape = {.columns = 16, .rows = 16, .pages = 4, .type = SAMPLE_FLOAT32};
    const uint64_t limits[] = {2000, tiff_stack_file_bytes(&shape, NULL) -
                                         1}; /* in the pixels; in the directories */
    for (int i = 0; i < COUNT_OF(limits); i++) {
        struct error error;
        limit_file_size(limits[i]);
        const bool ok = tiff_stack_save("a.tif", &shape, samples, &error);
        limit_file_size(0);
        assert_error(ok, &error, ERROR_FAILED, "cannot write a.tif: the limit");
        struct page_list list = {0};
        assert_error(image_index("a.tif", &list, &error), &error, ERROR_REFUSED, "not a TIFF");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(libtiff_reads_pages_stored_in_any_order),
        scratch_test(records_voxels_from_nanometres_to_centimetres),
        scratch_test(becomes_a_bigtiff_past_4_gib),
        scratch_test(deflated_pages_make_a_bigtiff_only_if_they_need_one),
        scratch_test(holds_more_than_65535_pages),
        scratch_test(a_full_disk_fails_and_leaves_nothing_readable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
