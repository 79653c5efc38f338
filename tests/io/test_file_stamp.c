/* Files that change between indexing and reading. */
#include "core/text.h"
#include "io/image/image.h"
#include "tests/io/fixtures.h"

#include <fcntl.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { SIDE = 96, BYTES = 2 * SIDE * SIDE };

static const char *const KINDS[][2] = {{"plain.tif", "plain.tif"},
                                       {"packed.tif", "packed.tif"},
                                       {"a.png", "a.png"},
                                       {"a.mhd", "a.raw"},
                                       {"b.raw", "b.raw"}};

static void make_files(void)
{
    make_tiff("plain.tif", (struct tiff_parameters){.columns = SIDE, .rows = SIDE, .pages = 2});
    make_tiff("packed.tif",
              (struct tiff_parameters){.columns = SIDE, .rows = SIDE, .compression = COMPRESSION_LZW});
    make_png("a.png", (struct png_parameters){SIDE, SIDE, 16, PNG_COLOR_TYPE_GRAY, false, false});
    write_text("a.mhd", "NDims = 2\nDimSize = 96 96\nElementType = MET_USHORT\nElementDataFile = a.raw\n");
    char pixels[BYTES + 1] = "";
    memset(pixels, 'x', BYTES);
    write_text("a.raw", pixels);
    write_text("b.raw", pixels);
}

/* Until the clock that stamps files has ticked. */
static void await_tick(void)
{
    struct timespec start, now;
    clock_gettime(CLOCK_REALTIME, &start);
    do {
        usleep(500);
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
    } while (now.tv_sec == start.tv_sec ? now.tv_nsec <= start.tv_nsec : now.tv_sec < start.tv_sec);
}

/* Writes the file to `target` with one byte changed. */
static void rewrite(const char *path, const char *target, double place, bool keeps_time)
{
    static unsigned char bytes[4 * BYTES];
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    FILE *file = fopen(path, "rb");
    const size_t count = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    bytes[(size_t)(place * (double)count)] ^= 1;
    file = fopen(target, "wb");
    assert_int_equal(fwrite(bytes, 1, count, file), count);
    fclose(file);
    if (keeps_time)
        assert_int_equal(utimensat(AT_FDCWD, target, (struct timespec[]){status.st_atim, status.st_mtim}, 0),
                         0);
}

enum action {
    CHMOD,
    LINK,
    REWRITE,
    DELETE,
    REWRITE_KEEPING_TIME,
    REPLACE_KEEPING_TIME,
    REWRITE_AND_CHMOD,
    ACTIONS
};

static void act(enum action action, const char *path)
{
    if (action == REWRITE || action == REWRITE_KEEPING_TIME || action == REWRITE_AND_CHMOD)
        rewrite(path, path, action == REWRITE_AND_CHMOD ? 0.5 : 0.1, action != REWRITE);
    if (action == REPLACE_KEEPING_TIME) {
        rewrite(path, "other", 0.1, true);
        assert_int_equal(chmod("other", 0700) | rename("other", path), 0);
    }
    if (action == CHMOD || action == REWRITE_AND_CHMOD)
        assert_int_equal(chmod(path, 0700), 0);
    if (action == LINK)
        assert_int_equal(link(path, text_short("%s.link", path).text), 0);
    if (action == DELETE)
        assert_int_equal(unlink(path), 0);
}

static void a_read_fails_if_the_content_may_have_changed(void **state)
{
    (void)state;
    const struct raw_layout raw = {.size = {SIDE, SIDE}, .type = RAW_UINT16};
    for (enum action action = 0; action < ACTIONS; action++) {
        make_files();
        await_tick();
        for (int kind = 0; kind < COUNT_OF(KINDS); kind++) {
            struct page_list list = {0};
            struct error error = {0};
            uint16_t row[SIDE];
            const char *path = KINDS[kind][1];
            assert_ok(image_index_or_raw(KINDS[kind][0], &raw, &list, &error), &error);
            act(action, path);
            const struct image_page *page = &list.pages[list.count - 1];
            const bool ok = image_read_rows(page, (struct span){SIDE - 1, 1}, row, &error);
            require(action <= LINK ? ok
                                   : !ok && error.kind == ERROR_REFUSED && strstr(error.message, path) &&
                                         strstr(error.message, "changed during the run"),
                    "action %d on %s: %s", action, path, ok ? "read" : error.message);
            assert_int_equal(file_stamp_hides_change(path, &page->stamp), action >= REWRITE_KEEPING_TIME);
            page_list_free(&list);
            unlink(path);
        }
    }
}

/* As after FAT or a network file system has forgotten the file. */
static void a_new_inode_number_alone_is_no_change(void **state)
{
    (void)state;
    make_files();
    struct page_list list = {0};
    struct error error;
    uint16_t row[SIDE];
    assert_ok(image_index("plain.tif", &list, &error), &error);
    list.pages->stamp.inode++;
    assert_ok(image_read_rows(list.pages, (struct span){0, 1}, row, &error), &error);
    list.pages->stamp.sample++;
    assert_error(image_read_rows(list.pages, (struct span){0, 1}, row, &error), &error, ERROR_REFUSED,
                 "changed");
    page_list_free(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_read_fails_if_the_content_may_have_changed),
        scratch_test(a_new_inode_number_alone_is_no_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
