/* Lists of scans, and each array task's share of them. */
#include "run/batch/scan_list.h"
#include "run/batch/share.h"
#include "tests/support/support.h"

#include "core/size.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void assert_scans(const char *const *words, int word_count, const char *wanted)
{
    struct text_list paths = {0};
    struct error error;
    assert_ok(scan_list_read(words, word_count, &(struct observer){0}, &paths, &error), &error);
    char found[1024] = "";
    for (int i = 0; i < paths.count; i++)
        text_append(found, sizeof found, "%s|", paths.items[i]);
    assert_string_equal(found, wanted);
    text_list_free(&paths);
}

static void lists_may_have_comments_quotes_and_windows_paths(void **state)
{
    (void)state;
    mkdir("night", 0777);
    write_text("night/list.txt", "\xEF\xBB\xBF# Monday\r\n\r\n  a b.json\t\r\n\"c #2.json\"\r\n"
                                 "sub\\d.xtekct\xC2\xA0\r\n  # e.json\r\n/far/f.json");
    assert_scans((const char *[]){"first.json", "night/list.txt"}, 2,
                 "first.json|night/a b.json|night/c #2.json|night/sub/d.xtekct|/far/f.json|");
    write_bytes("wide.lst", "\xFF\xFEx\0.\0l\0o\0g\0\r\0\n\0", 16);
    assert_scans((const char *[]){"wide.lst"}, 1, "x.log|");
}

static void an_argument_that_is_not_a_list_is_one_scan(void **state)
{
    (void)state;
    mkdir("folder", 0777);
    write_text("config", " \n{\"projections\": {}}");
    write_text("broken.json", "a.json\n");
    assert_scans((const char *[]){"config", "broken.json", "folder", "absent.txt"}, 4,
                 "config|broken.json|folder|absent.txt|");

    write_text("empty.txt", "# nothing yet\n");
    struct text_list paths = {0};
    struct error error;
    assert_error(scan_list_read((const char *[]){"empty.txt"}, 1, &(struct observer){0}, &paths, &error),
                 &error, ERROR_REFUSED, "empty.txt names no scan");
}

static void a_scan_counts_once_however_it_is_spelled(void **state)
{
    (void)state;
    mkdir("real", 0777);
    mkdir("other", 0777);
    write_text("real/a.json", "{}");
    assert_int_equal(symlink("real", "link") | symlink("../real/a.json", "other/a.json"), 0);
    assert_scans((const char *[]){"real/a.json", "./real//a.json", "link/a.json", "other/a.json"}, 4,
                 "real/a.json|other/a.json|");

    char *plain = scan_list_canonical_path("real/new/slices"),
         *indirect = scan_list_canonical_path("link/new/./deeper/../slices/");
    assert_string_equal(plain, indirect);
    free(plain);
    free(indirect);
}

static void set_number(const char *variable, int number)
{
    struct short_text text = {""};
    text_append(text.text, sizeof text.text, "%d", number);
    setenv(variable, text.text, 1);
}

static struct share share_of(const int *tasks, int count, int task)
{
    set_number("SLURM_ARRAY_TASK_ID", task);
    set_number("SLURM_ARRAY_TASK_MIN", tasks[0]);
    set_number("SLURM_ARRAY_TASK_MAX", tasks[count - 1]);
    set_number("SLURM_ARRAY_TASK_COUNT", count);
    struct share share;
    struct error error;
    assert_ok(share_of_array_task("not/yet/there", &share, &error), &error);
    return share;
}

static void every_scan_is_assigned_to_exactly_one_rank(void **state)
{
    (void)state;
    enum { TASKS = 5, RANKS = 3, SCANS = 37 };
    static const int arrays[][TASKS] = {
        {1, 2, 3, 4, 5}, {0, 4, 8, 12, 16}, {1, 3, 5, 6, 9}, {2, 3, 70, 71, 900}};
    for (int array = 0; array < COUNT_OF(arrays); array++) {
        set_number("SLURM_ARRAY_JOB_ID", 100 + array);
        int owners[SCANS] = {0};
        for (int i = 0; i < TASKS; i++) {
            const int task = arrays[array][(3 * i + 2) % TASKS];
            const struct share share = share_of(arrays[array], TASKS, task);
            assert_int_equal(share_of(arrays[array], TASKS, task).index, share.index); /* requeued */
            for (int rank = 0; rank < RANKS; rank++) {
                const struct share part = share_divide(share, rank, RANKS);
                for (int scan = part.index; scan < SCANS; scan += part.count)
                    owners[scan]++;
            }
        }
        for (int scan = 0; scan < SCANS; scan++)
            assert_int_equal(owners[scan], 1);
        assert_int_equal(file_exists("not"), array > 0);
    }

    struct share share;
    struct error error;
    unsetenv("SLURM_ARRAY_TASK_COUNT");
    assert_error(share_of_array_task(".", &share, &error), &error, ERROR_REFUSED, "unset it");
    unsetenv("SLURM_ARRAY_TASK_ID");
    assert_ok(share_of_array_task(".", &share, &error), &error);
    assert_true(share.index == 0 && share.count == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(lists_may_have_comments_quotes_and_windows_paths),
                                       scratch_test(an_argument_that_is_not_a_list_is_one_scan),
                                       scratch_test(a_scan_counts_once_however_it_is_spelled),
                                       scratch_test(every_scan_is_assigned_to_exactly_one_rank)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
