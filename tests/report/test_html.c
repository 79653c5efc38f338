/* The parts of the page builder that a plain reconstruction does not reach. */
#include "core/size.h"
#include "report/plot.h"
#include "tests/support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool holds(const struct html *html, const char *words)
{
    return memmem(html->bytes, html->count, words, strlen(words)) != NULL;
}

static void test_base64_of_rfc_4648(void **state)
{
    (void)state;
    const char *const wanted[] = {"Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (int i = 0; i < COUNT_OF(wanted); i++) {
        struct html html = {0};
        html_base64(&html, (const unsigned char *)"foobar", (size_t)i + 1);
        assert_int_equal(html.count, strlen(wanted[i]));
        assert_true(holds(&html, wanted[i]));
        html_free(&html);
    }
}

static void test_all_text_is_escaped(void **state)
{
    (void)state;
    const char *text = "<evil a=\"1\">\x1b";
    struct html html = {0};
    html_heading(&html, "%s", text);
    html_paragraph(&html, "%s", text);
    html_begin_table(&html, &text, 1);
    html_row(&html, MARK_FAIL, &text, 1);
    html_fact(&html, text, "%s", text);
    const struct plot_series series = {.name = text};
    html_plot(&html, &(struct plot){text, text, text, text, &series, 1, {0, 0}});
    assert_true(holds(&html, "&#60;evil a=&#34;1&#34;&#62;?") && holds(&html, "FAIL"));
    assert_false(holds(&html, "<evil") || holds(&html, "a=\"1"));
    html_free(&html);
}

static void test_a_failed_part_fails_the_page(void **state)
{
    (void)state;
    struct html page = {0};
    struct error error;
    html_begin_page(&page, "title");
    html_append(&page, &(struct html){.has_failed = true});
    assert_error(html_end_page(&page, &error), &error, ERROR_FAILED, "memory");
    html_free(&page);
}

static void test_long_plots_keep_their_peaks_and_skip_gaps(void **state)
{
    (void)state;
    enum { COUNT = 200000 };
    double *values = allocate_zeroed(COUNT, sizeof *values);
    for (int i = 1000; i < 5000; i++)
        values[i] = i % 2 ? NAN : INFINITY;
    values[123457] = 1;
    struct html html = {0};
    const struct plot_series series = {.y = values, .count = COUNT};
    html_plot(&html, &(struct plot){.series = &series, .series_count = 1});
    assert_in_range(html.count, 1000, 30000);
    assert_true(holds(&html, " 18.0L")); /* a margin of 10 below the frame's top */
    assert_false(holds(&html, "nan") || holds(&html, "inf"));
    html_free(&html);
    free(values);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_base64_of_rfc_4648),
        cmocka_unit_test(test_all_text_is_escaped),
        cmocka_unit_test(test_a_failed_part_fails_the_page),
        cmocka_unit_test(test_long_plots_keep_their_peaks_and_skip_gaps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
