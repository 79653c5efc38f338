#include "core/size.h"
#include "core/text.h"
#include "tests/support/support.h"

#include <string.h>

static void test_natural_order(void **state)
{
    (void)state;
    const char *const rising[] = {"",
                                  "p",
                                  "p.tif",
                                  "p0",
                                  "p01",
                                  "p1",
                                  "p1_2",
                                  "p1_10",
                                  "p1a",
                                  "p2",
                                  "p010",
                                  "p10",
                                  "p18446744073709551616",
                                  "p18446744073709551617",
                                  "pa",
                                  "p\xC3\xA9"};
    for (int i = 0; i < COUNT_OF(rising); i++)
        for (int j = 0; j < COUNT_OF(rising); j++) {
            const int order = text_compare_naturally(rising[i], rising[j]);
            require((order < 0) == (i < j) && (order > 0) == (i > j), "%s against %s gives %d", rising[i],
                    rising[j], order);
        }
}

static void test_edit_distance_and_endings(void **state)
{
    (void)state;
    assert_int_equal(text_edit_distance("kitten", "sitting"), 3);
    assert_int_equal(text_edit_distance("Sunday", "saturday"), 3);
    assert_int_equal(text_edit_distance("", "abc"), 3);
    char long_word[200] = "";
    memset(long_word, 'x', sizeof long_word - 1);
    assert_int_equal(text_edit_distance("x", long_word), 62);
    assert_true(text_ends_with("A.TIF", ".tif"));
    assert_false(text_ends_with("tif", ".tif") || text_ends_with("a.tiff", ".tif"));
}

static void test_only_broken_utf8_is_replaced(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"\xC2\xB5m \xE2\x82\xAC \xF0\x9F\xA6\xB4", "\xC2\xB5m \xE2\x82\xAC \xF0\x9F\xA6\xB4"},
        {"\xB5m", "?m"},              /* Latin-1 */
        {"x\xE2\x82", "x??"},         /* cut short */
        {"\xC0\xAF", "??"},           /* overlong */
        {"\xED\xA0\x80", "???"},      /* a surrogate */
        {"\xF4\x90\x80\x80", "????"}, /* beyond Unicode */
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[32] = "";
        text_append(text, sizeof text, "%s", cases[i][0]);
        text_repair_utf8(text);
        assert_string_equal(text, cases[i][1]);
    }
}

static void test_bytes_and_durations(void **state)
{
    (void)state;
    const struct {
        struct short_text found;
        const char *wanted;
    } cases[] = {
        {text_bytes(1023), "1023 bytes"},       {text_bytes(1536 * MIB), "1.50 GiB"},
        {text_bytes(25 * MIB / 2), "12.5 MiB"}, {text_bytes(UINT64_MAX), "16.0 EiB"},
        {text_duration(0.416), "0.42 s"},       {text_duration(42.26), "42.3 s"},
        {text_duration(185), "3 min 05 s"},     {text_duration(90300), "25 h 05 min"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(cases[i].found.text, cases[i].wanted);
}

static void test_long_text_is_cut(void **state)
{
    (void)state;
    char text[8] = "abc";
    text_append(text, sizeof text, "%d", 123456);
    text_append(text, sizeof text, "more");
    assert_string_equal(text, "abc1234");

    struct error error;
    error_set(&error, ERROR_REFUSED, "cause%2000s", "");
    assert_error(WITHIN(&error, "key %d", 2), &error, ERROR_REFUSED, "key 2: cause ");
    assert_int_equal(strlen(error.message), sizeof error.message - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_natural_order),
        cmocka_unit_test(test_edit_distance_and_endings),
        cmocka_unit_test(test_only_broken_utf8_is_replaced),
        cmocka_unit_test(test_bytes_and_durations),
        cmocka_unit_test(test_long_text_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
