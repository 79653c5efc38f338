#include "core/size.h"
#include "io/file/file.h"
#include "io/file/file_set.h"
#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Lists of names are written as one string, with | between them. */
static struct text_list list_of(const char *names)
{
    struct text_list list = {0};
    struct error error;
    for (const char *name = names; *name; name += *name == '|') {
        assert_ok(text_list_take(&list, strndup(name, strcspn(name, "|")), &error), &error);
        name += strcspn(name, "|");
    }
    return list;
}

static void check_and_free(struct text_list *list, const char *names)
{
    char joined[1024] = "";
    for (int i = 0; i < list->count; i++)
        text_append(joined, sizeof joined, "%s%s", i ? "|" : "", list->items[i]);
    text_list_free(list);
    assert_string_equal(joined, names);
}

static void create(const char *names)
{
    struct text_list list = list_of(names);
    struct error error;
    for (int i = 0; i < list.count; i++) {
        assert_ok(path_create_parents(list.items[i], &error), &error);
        write_text(list.items[i], "");
    }
    text_list_free(&list);
}

/* Lists the set, or with a `count` invents it. `wanted` is the names, or "!" and words of the refusal. */
static void check_set(const char *base_folder, const char *entries, int count, const char *wanted)
{
    struct text_list given = list_of(entries), paths = {0};
    const struct file_set set = {base_folder, (const char **)given.items, given.count, given.count > 1};
    struct error error;
    const bool ok =
        count ? file_set_invent(&set, count, &paths, &error) : file_set_list(&set, &paths, &error);
    if (wanted[0] == '!') {
        assert_error(ok, &error, ERROR_REFUSED, wanted + 1);
        text_list_free(&paths);
    } else {
        assert_ok(ok, &error);
        check_and_free(&paths, wanted);
    }
    text_list_free(&given);
}

static void lists_patterns_folders_and_files(void **state)
{
    (void)state;
    create(
        "r/p10.tif|r/p2.TIF|r/p1.tiff|r/p3.png|r/._p1.tif|r/Thumbs.db|r/scan.log|r/p4.tif/inner.tif|e/a.txt");
    check_set(".", "r", 0, "r/p1.tiff|r/p2.TIF|r/p3.png|r/p10.tif");
    check_set("r/", "*", 0, "r/p1.tiff|r/p2.TIF|r/p3.png|r/p10.tif|r/scan.log");
    check_set(".", "r/p[23].???", 0, "r/p2.TIF|r/p3.png");
    check_set("r", "p10.tif|p1.tiff|p10.tif", 0, "r/p10.tif|r/p1.tiff|r/p10.tif");
    check_set(".", "r/q*.tif", 0, "!no file matches r/q*.tif");
    check_set(".", "raw/p*.tif", 0, "!there is no folder raw");
    check_set(".", "r\\p*.tif", 0, "!separated by /");
    check_set(".", "e", 0, "!holds no .tif");

    create("v10/i.tif|v9/i.tif|scan [1]/p[0].tif|scan [1]/p0.tif|scan 1/p7.tif");
    check_set(".", "v*/i.tif", 0, "v9/i.tif|v10/i.tif");
    check_set("scan [1]", "p?.tif", 0, "scan [1]/p0.tif");
    check_set(".", "scan [1]/p?.tif", 0, "scan [1]/p0.tif");
    check_set(".", "scan [1]/p[0].tif", 0, "scan [1]/p[0].tif");
    check_set("v*", "i.tif", 0, "!no file matches");
}

static void leaves_out_thumbnails_and_data_files(void **state)
{
    (void)state;
    create("t/p1_thumb.png|t/Preview.tif|t/ehthumbs.db|t/p1.tif|t/p2.tif|t/volume.raw");
    write_text("t/p1.tif", "larger");
    check_set(".", "t", 0, "t/p1.tif|t/p2.tif");
    check_set("t", "*.???", 0, "t/p1.tif|t/p2.tif|t/volume.raw");
    check_set("t", "Preview.tif", 0, "t/Preview.tif");
    write_text("t/Preview.tif", "no smaller");
    check_set("t", "*.tif", 0, "t/Preview.tif|t/p1.tif|t/p2.tif");

    create("s/thumb1.tif|s/thumb2.tif|s/white.tif");
    write_text("s/white.tif", "larger");
    check_set(".", "s", 0, "s/thumb1.tif|s/thumb2.tif|s/white.tif");

    create("m/p1.raw|m/other.zraw|m/p3.mha|m/p4.pfm|r/p1.raw|r/p2.bin|r/white.tif");
    write_text("m/p1.mhd", "NDims = 2\nDimSize = 1 1\nElementType = MET_UCHAR\nElementDataFile = p1.raw\n");
    write_text("m/p2.mhd",
               "NDims = 2\nDimSize = 1 1\nElementType = MET_UCHAR\nElementDataFile = ./other.zraw\n");
    check_set(".", "m", 0, "m/p1.mhd|m/p2.mhd|m/p3.mha|m/p4.pfm");
    check_set(".", "m/*", 0, "m/p1.mhd|m/p2.mhd|m/p3.mha|m/p4.pfm");
    check_set(".", "r", 0, "r/p1.raw|r/p2.bin|r/white.tif");
    write_text("m/p1.mhd", "NDims = 2\n");
    check_set(".", "m", 0, "!m/p1.mhd is not a complete MetaImage");
}

static void angles_in_names_sort_by_value(void **state)
{
    (void)state;
    create("a_-10.tif|a_-5.tif|a_0.tif|a_5.tif|b0.5.tif|b0.25.tif|b1.tif|c-2.tif|c-1.tif|d1.1.tif|d1.10.tif|"
           "d1.2.tif|d2.1.tif");
    check_set(".", "a*", 0, "a_-10.tif|a_-5.tif|a_0.tif|a_5.tif");
    check_set(".", "b*", 0, "b0.25.tif|b0.5.tif|b1.tif");
    check_set(".", "c*", 0, "c-1.tif|c-2.tif");
    check_set(".", "d*", 0, "d1.1.tif|d1.2.tif|d1.10.tif|d2.1.tif");

    static const char *const rising[] = {
        "e0.tif|e0,25.tif|e0,5.tif|e1.tif", "f0.2.tif|f0.30000000000000004.tif|f0.4.tif|f1.0.tif",
        "g_-10_1.tif|g_-10_2.tif|g_-5_1.tif|g_0.25_1.tif|g_0.5_1.tif", "h1.tif|H2.tif|h3.tif"};
    static const char *const patterns[] = {"e*", "f*", "g*", "[Hh]*"};
    for (int i = 0; i < COUNT_OF(rising); i++) {
        create(rising[i]);
        check_set(".", patterns[i], 0, rising[i]);
    }
}

static void excludes_a_file_however_it_is_spelled(void **state)
{
    (void)state;
    create("r/dark.tif|r/flat.tif");
    assert_int_equal(link("r/flat.tif", "r/p1.tif") || symlink("r", "other"), 0);
    struct text_list paths = list_of("r/dark.tif|r/flat.tif|r/p1.tif"),
                     others = list_of("other/flat.tif|./r/../r//dark.tif");
    struct error error;
    assert_ok(file_set_exclude(&paths, &others, &error), &error);
    check_and_free(&paths, "r/p1.tif");
    text_list_free(&others);
}

static void finds_strays_and_breaks(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"only.tif", ""},
        {"p8.tif|p9.TIF|p10.tif|p11.tif", ""},
        {"p0000.png|p0004.png|p0008.png", ""},
        {"2024-05-01_s3_0099.tif|2024-05-01_s3_0100.tif|2024-05-01_s3_0101.tif", ""},
        {"a_-1.tif|a_-0.5.tif|a_0.tif|a_0.5.tif|a_1.tif", ""},
        {"a_0.00.tif|a_0.33.tif|a_0.67.tif|a_1.00.tif", ""},
        {"p1_-0.9deg.tif|p2_0deg.tif|p3_0.9deg.tif|p4_1.8deg.tif", ""},
        {"p1_115958.tif|p2_115959.tif|p3_120001.tif|p4_120002.tif", ""},
        {"115958_1.tif|115959_2.tif|120001_3.tif|120001_4.tif", ""},
        {"t1700000001013.tif|t1700000002005.tif|t1700000003140.tif|t1700000004021.tif", ""},
        {"p1_3fa9.tif|p2_c07e.tif|p3_bbd1.tif|p4_7e2a.tif", ""},
        {"s1/p0.tif|s1/p1.tif|s1/p2.tif|s2/p0.tif|s2/p1.tif|s2/p2.tif", ""},
        {"p75.tif|p76.tif|p78.tif|p79.tif", "number 77 is missing between p76.tif and p78.tif"},
        {"p0.tif|p4.tif|p8.tif|p20.tif", "numbers 12 to 16 are missing between p8.tif and p20.tif"},
        {"p1.tif|p3.tif|p4.tif|p5.tif|p7.tif",
         "number 2 is missing between p1.tif and p3.tif (the first of 2 breaks)"},
        {"a0.0.tif|a0.5.tif|a1.5.tif|a2.0.tif", "number 1.0 is missing between a0.5.tif and a1.5.tif"},
        {"a0|a0,25|a0,75|a1", "number 0.50 is missing between a0,25 and a0,75"},
        {"a0.9|a1.2000000000000002|a1.8|a2.1",
         "number 1.500000 is missing between a1.2000000000000002 and a1.8"},
        {"p0|p10|p20|p25|p30|p40|p50",
         "the numbering steps by 5 instead of 10 between p20 and p25 (the first of 2 breaks)"},
        {"p1_t907|p2_t915|p4_t931|p5_t940", "number 3 is missing between p2_t915 and p4_t931"},
        {"flat.tif|p1.tif|p2.tif", "!flat.tif does not belong to the series of p"},
        {"p179.tif|p180.tif|p180deg.tif|p181.tif", "!p180deg.tif does not belong"},
        {"p1.tif|p2 (copy).tif|p2.tif|p3.tif", "!p2 (copy).tif does not belong"},
        {"dark1.tif|flat1.tif|p1.tif|p2.tif", "!dark1.tif, flat1.tif do not belong"},
        {"proj.tif|proj1.tif|proj2.tif", "!proj.tif does not belong"},
        {"p1.tif|p2-1.tif|p2.tif|p3-1.tif|p3.tif", "!p2-1.tif, p3-1.tif do not belong"},
        {"p1.tif|P2.tif|p2.tif", "!P2.tif and p2.tif have the same number"},
        {"p01.tif|p1.tif|p2.tif", "!p01.tif and p1.tif have the same number"},
        {"p1_t907|p2_t915|p2_t922|p3_t940", "!p2_t915 and p2_t922 have the same number"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct text_list paths = list_of(cases[i][0]);
        char gap[256] = "unset";
        struct error error;
        const bool ok = numbering_check_series(&paths, gap, sizeof gap, &error);
        text_list_free(&paths);
        if (cases[i][1][0] == '!') {
            assert_error(ok, &error, ERROR_REFUSED, cases[i][1] + 1);
        } else {
            assert_ok(ok, &error);
            assert_string_equal(gap, cases[i][1]);
        }
    }
}

static void keep_note(void *text, enum note_level level, const char *note)
{
    assert_int_equal(level, NOTE_WARNING);
    snprintf(text, sizeof(struct path), "%s", note);
}

/* Of 200 names, each made of index / `cycle` and index % `cycle`. `wanted` is in the warning, or NULL for
 * none.
 */
static void check_long_series(const char *before, const char *between, int cycle, const char *wanted)
{
    struct text_list paths = {0};
    struct error error;
    for (int i = 0; i < 200; i++)
        assert_ok(
            text_list_take(&paths, text_format("%s%d%s%d", before, i / cycle, between, i % cycle), &error),
            &error);
    char gap[256];
    assert_ok(numbering_check_series(&paths, gap, sizeof gap, &error), &error);
    assert_string_equal(gap, "");
    struct path note = {""};
    assert_ok(numbering_warn_of_restart(&paths, &(struct observer){.note = keep_note, .context = note.text},
                                        &error),
              &error);
    text_list_free(&paths);
    require(wanted ? strstr(note.text, wanted) != NULL : !note.text[0], "%s0%s0: \"%s\"", before, between,
            note.text);
}

static void finds_a_second_scan_and_views_taken_twice(void **state)
{
    (void)state;
    check_long_series("raw/scan", "_", 100, "starts afresh between raw/scan0_99 and raw/scan1_0");
    check_long_series("part", "/p", 100, NULL);
    check_long_series("12-", "-", 60, NULL);

    struct text_list paths = {0};
    struct error error;
    for (int i = 0; i < 100; i++)
        assert_ok(text_list_take(&paths, text_format("p%d_t%d", i - (i > 20) - (i > 70), 7 * i), &error),
                  &error);
    char gap[256];
    assert_error(numbering_check_series(&paths, gap, sizeof gap, &error), &error, ERROR_REFUSED,
                 "p20_t140 and p20_t147 have the same number");
    text_list_free(&paths);
}

static void invents_names_and_creates_nothing(void **state)
{
    (void)state;
    create("old [1]/a.txt");
    check_set("s*", "raw/proj_*.tif", 2, "s*/raw/proj_00000.tif|s*/raw/proj_00001.tif");
    check_set(".", "p???.tif*", 2, "p000.tif|p001.tif");
    check_set(".", "v[0-9][0-9]/i.tif", 2, "v00/i.tif|v01/i.tif");
    check_set(".", "raw/", 1, "raw/proj_00000.tif");
    check_set(".", "old [1]", 1, "old [1]/proj_00000.tif");
    check_set(".", "old [1]/stack.tif", 9, "old [1]/stack.tif");
    check_set(".", "b.tif|a.tif", 2, "b.tif|a.tif");
    check_set(".", "b.tif|a.tif", 3, "!2 files are listed for 3");
    check_set(".", "b*.tif|a.tif", 2, "!a folder or a pattern");
    check_set(".", "p??.tif", 101, "!too few digits");
    check_set(".", "p[ab].tif", 2, "!use one *");
    assert_false(file_exists("raw"));

    struct error error;
    assert_error(path_create_parents("old [1]/a.txt/b/c.tif", &error), &error, ERROR_REFUSED,
                 "a.txt: Not a directory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(lists_patterns_folders_and_files),
        scratch_test(leaves_out_thumbnails_and_data_files),
        scratch_test(angles_in_names_sort_by_value),
        scratch_test(excludes_a_file_however_it_is_spelled),
        cmocka_unit_test(finds_strays_and_breaks),
        scratch_test(invents_names_and_creates_nothing),
        cmocka_unit_test(finds_a_second_scan_and_views_taken_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
