/* Files from other projects' test suites, against sums that another reader worked out. */
#include "io/image/image.h"
#include "io/text/text_file.h"
#include "tests/support/support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

enum field { FILE_NAME, PAGES, COLUMNS, ROWS, TYPE, VERDICT, SUM, NOTES, FIELD_COUNT };

static bool sum_in_bands(const struct image_page *page, int band_rows, double *sum, struct error *error)
{
    void *samples = malloc((size_t)band_rows * image_row_bytes(&page->format));
    require(samples, "out of memory");
    bool ok = true;
    *sum = 0;
    for (int first = 0; ok && first < page->format.rows; first += band_rows) {
        const struct span rows = span_between(first, int_min(first + band_rows, page->format.rows));
        ok = image_read_rows(page, rows, samples, error);
        for (int i = 0; ok && i < rows.count * page->format.columns; i++)
            *sum += sample_at(samples, page->format.type, (size_t)i);
    }
    free(samples);
    return ok;
}

static void check_file(char *const fields[FIELD_COUNT])
{
    char relative[256];
    snprintf(relative, sizeof relative, "tiff/%s", fields[FILE_NAME]);
    const struct path path = path_under("FDK_SHARED_DIR", relative);
    require(path.text[0], "%s is missing", relative);

    struct page_list list = {0};
    struct error error;
    double sum = 0, banded_sum = 0;
    const bool ok = image_index(path.text, &list, &error) &&
                    sum_in_bands(list.pages, list.pages[0].format.rows, &sum, &error);
    if (TIFFLIB_VERSION < 20220520 && strstr(relative, "float64_predictor2")) { /* new in 4.4 */
        assert_error(ok, &error, ERROR_REFUSED, "not supported with 64-bit samples");
    } else if (strcmp(fields[VERDICT], "read") == 0) {
        assert_ok(ok && sum_in_bands(list.pages, 7, &banded_sum, &error), &error);
        const struct image_format *format = &list.pages[0].format;
        const double wanted = strtod(fields[SUM], NULL),
                     tolerance = format->type == SAMPLE_FLOAT32 ? 1e-7 * fabs(wanted) : 0;
        require(fabs(sum - wanted) <= tolerance && banded_sum == sum, "%s sums to %.12g, in bands %.12g",
                relative, sum, banded_sum);
        require(list.count == strtol(fields[PAGES], NULL, 10), "%s has %d pages", relative, list.count);
        assert_int_equal(format->columns, strtol(fields[COLUMNS], NULL, 10));
        assert_int_equal(format->rows, strtol(fields[ROWS], NULL, 10));
        assert_string_equal(format->stored_type, fields[TYPE]);
        assert_int_equal(list.pages[0].is_white_zero, strstr(fields[NOTES], "MINISWHITE") != NULL);
    } else if (!ok || strcmp(fields[VERDICT], "refuse") == 0) {
        assert_error(ok, &error, ERROR_REFUSED, fields[FILE_NAME]);
        require(strstr(error.message, "colour") || strstr(error.message, "8 bits"), "%s", error.message);
    }
    page_list_free(&list);
}

static void every_verdict_and_sum_holds(void **state)
{
    (void)state;
    char *text = NULL;
    struct error error;
    assert_ok(text_file_read(path_under("FDK_SHARED_DIR", "tiff/expected.tsv").text, &text, &error), &error);
    int count = 0;
    char *rest = text;
    strsep(&rest, "\n");
    for (char *line; (line = strsep(&rest, "\n")) && line[0]; count++) {
        char *fields[FIELD_COUNT];
        for (int i = 0; i < FIELD_COUNT; i++) {
            fields[i] = strsep(&line, "\t");
            require(fields[i], "a line of the table is short");
        }
        check_file(fields);
    }
    assert_true(count >= 50);
    free(text);
}

int main(void)
{
    if (!path_under("FDK_SHARED_DIR", "tiff/expected.tsv").text[0])
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_verdict_and_sum_holds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
