#include "core/size.h"
#include "io/text/text_file.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void check_text(const char *bytes, size_t count, const char *wanted)
{
    char *text = NULL;
    struct error error;
    write_bytes("a.txt", bytes, count);
    assert_ok(text_file_read("a.txt", &text, &error), &error);
    assert_string_equal(text, wanted);
    free(text);
}

#define CHECK_TEXT(bytes, wanted) check_text(bytes, sizeof(bytes) - 1, wanted)

static void text_arrives_as_utf8_with_plain_line_ends(void **state)
{
    (void)state;
    CHECK_TEXT("", "");
    CHECK_TEXT("\xEF\xBB\xBFx\r\ny\rz\r\r\n\xB0\x1A", "x\ny\nz\n\xB0");
    CHECK_TEXT("\xFF\xFEx\0\r\0\n\0\xB0\0\x3D\xD8\x00\xDE", "x\n\xC2\xB0\xF0\x9F\x98\x80");
    CHECK_TEXT("\xFE\xFF\0x\x22\x12\xD8\x3D", "x\xE2\x88\x92\xEF\xBF\xBD");
    CHECK_TEXT("x\0y\0", "xy");

    char *text = NULL;
    struct error error;
    write_bytes("a.bin", "IJ*\0\1\2\3", 7);
    assert_error(text_file_read("a.bin", &text, &error), &error, ERROR_REFUSED, "a.bin is not a text file");
    assert_int_equal(truncate("a.bin", 100 * MIB) || mkfifo("pipe", 0600), 0);
    assert_error(text_file_read("a.bin", &text, &error), &error, ERROR_REFUSED, "100 MiB");
    assert_error(text_file_read("pipe", &text, &error), &error, ERROR_REFUSED, "pipe");
}

static void names_that_are_not_utf8_are_read_as_latin1(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {{"", ""},
                                           {"5 \xC2\xB5m", "5 \xC2\xB5m"},
                                           {"5 \xB5m \xFF", "5 \xC2\xB5m \xC3\xBF"},
                                           {"\xC2", "\xC3\x82"}};
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        char *text = text_decode(pairs[i][0]);
        assert_string_equal(text, pairs[i][1]);
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(text_arrives_as_utf8_with_plain_line_ends),
                                       cmocka_unit_test(names_that_are_not_utf8_are_read_as_latin1)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
