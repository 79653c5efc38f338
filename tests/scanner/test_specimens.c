/* Real scanners' files, against the values that were read from them separately. */
#include "io/text/text_file.h"
#include "tests/scanner/made_up.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check_specimen(char *row)
{
    char name[256];
    snprintf(name, sizeof name, "scanner-files/%s", strsep(&row, "\t"));
    struct import import;
    struct error error;
    assert_ok(import_read(path_under("FDK_SHARED_DIR", name).text, &import, &error), &error);
    const struct scanner *scanner = &import.scanner;
    const double found[] = {scanner->source_to_axis_mm,
                            scanner->source_to_detector_mm,
                            scanner->pixel_mm[0],
                            import.columns,
                            import.rows,
                            import.view_count,
                            import.angles_deg[0],
                            import.step_deg,
                            import.air_level};
    for (int i = 0; i < COUNT_OF(found); i++) {
        const char *cell = strsep(&row, "\t");
        require(cell, "%s lacks column %d", name, i);
        /* The table holds what each file says alone, and the first angle is in RX Solutions' other file. */
        const bool is_first_angle = i == 6, is_borrowed = is_first_angle && strstr(name, "unireconstruction");
        /* It gives the camera's nominal pitch, which this model's calibrated 51.423 um at the axis overrules.
         */
        const double wanted = i == 2 && strstr(name, "1278") ? 0.051423 * 286 / 200 : strtod(cell, NULL);
        const double tolerance = is_first_angle ? 1e-4 : 2e-6 * fabs(wanted);
        require(!cell[0] || is_borrowed || fabs(found[i] - wanted) <= tolerance,
                "%s, column %d: %.9g, not %s", name, i, found[i], cell);
    }
    assert_string_equal(import.refusal, "");
    assert_string_equal(import.unused, "");
    assert_int_equal(import.required_key_count, 0);
    import_free(&import);
}

static void every_specimen_gives_its_values(void **state)
{
    (void)state;
    char *table = NULL;
    struct error error;
    assert_ok(text_file_read(path_under("FDK_SHARED_DIR", "scanner-files/expected.tsv").text, &table, &error),
              &error);
    int count = 0;
    for (char *rest = strchr(table, '\n') + 1; rest && *rest; count++)
        check_specimen(strsep(&rest, "\n"));
    assert_true(count >= 15);
    free(table);
}

static void both_phoenix_tables_give_the_same_views(void **state)
{
    (void)state;
    static const char *const ENDINGS[] = {"pca", "pcp", "pcj"};
    struct import imports[2];
    struct error error;
    for (int i = 0; i < COUNT_OF(ENDINGS); i++) {
        char name[64], *text = NULL;
        snprintf(name, sizeof name, "scanner-files/phoenix/detector-shift.%s", ENDINGS[i]);
        assert_ok(text_file_read(path_under("FDK_SHARED_DIR", name).text, &text, &error), &error);
        write_text(strrchr(name, '/') + 1, text);
        free(text);
        if (i > 0)
            assert_ok(import_read("detector-shift.pca", &imports[i - 1], &error), &error);
    }
    for (int i = 0; i < 2; i++) {
        assert_int_equal(imports[i].entry_count, 1201);
        assert_near(imports[i].shifts_px[0], -5, 1e-9);
        assert_near(imports[i].stated.shift_factor, 0, 0);
    }
    for (int view = 0; view < 1201; view++) {
        assert_near(imports[0].shifts_px[view], imports[1].shifts_px[view], 1e-9);
        assert_near(imports[0].angles_deg[view], imports[1].angles_deg[view], 1e-3);
    }
    import_free(&imports[0]);
    import_free(&imports[1]);
}

static void two_files_of_one_nikon_scan_are_one_scan(void **state)
{
    (void)state;
    const struct path folder = path_under(
        "FDK_SHARED_DIR", "formats/nikon-lego-metadata/Lego_alignment test_1 [2023-10-18 11.22.08]");
    if (!folder.text[0])
        skip();
    char *path = NULL;
    struct error error;
    assert_ok(import_find_in_folder(folder.text, &path, &error), &error);
    assert_true(text_ends_with(path, "/Lego_alignment test_1.xtekct"));
    free(path);
}

int main(void)
{
    if (!path_under("FDK_SHARED_DIR", "scanner-files/expected.tsv").text[0])
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_specimen_gives_its_values),
                                       cmocka_unit_test(two_files_of_one_nikon_scan_are_one_scan),
                                       scratch_test(both_phoenix_tables_give_the_same_views)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
