/* The configs that `init` drafts. */
#include "config/draft.h"
#include "tests/scanner/made_up.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const struct observer SILENT = {0};

/* On one line, with the scratch folder left out of its paths. It is also saved as elsewhere/job.json. */
static struct path drafted(const char *path)
{
    cJSON *document = NULL;
    struct error error;
    assert_ok(draft_config(path, NULL, 0, &SILENT, &document, &error), &error);
    struct path text = shown(document), here;
    cJSON_Delete(document);
    mkdir("elsewhere", 0777);
    write_text("elsewhere/job.json", text.text);
    require(realpath(".", here.text), "no working folder");
    return strstr(text.text, here.text) ? replaced(text.text, here.text, "") : text;
}

static void flats_and_darks_go_by_their_usual_names(void **state)
{
    (void)state;
    static const struct {
        const char *views, *flats, *darks;
    } LAYOUTS[] = {{"1/proj_", "1/flat_", "1/dark_"},
                   {"2/scan_", "2/io", "2/di"},
                   {"3/raw/img", "3/Flats/img", "3/Darks/img"},
                   {"4/white_oak_", "4/white_oak_FlatField", "4/white_oak_DF"},
                   {"5/repair", "5/repair_bright", "5/offset"},
                   {"6/dark_roast_", "6/ob_", "6/dc_"}};
    for (int i = 0; i < COUNT_OF(LAYOUTS); i++) {
        write_series(LAYOUTS[i].views, 3, 0, 12);
        write_series(LAYOUTS[i].flats, 3, 0, 4);
        write_series(LAYOUTS[i].darks, 3, 0, 2);
        struct path wanted = {""};
        text_append(wanted.text, sizeof wanted.text,
                    "{`files`:`/%s[0-9]*.tif`,`flats`:`/%s[0-9]*.tif`,`darks`:`/%s[0-9]*.tif`}",
                    LAYOUTS[i].views, LAYOUTS[i].flats, LAYOUTS[i].darks);
        expect_words(drafted((char[]){LAYOUTS[i].views[0], '\0'}).text, wanted.text);
    }
}

static void a_folders_draft_runs_once_its_nulls_are_filled(void **state)
{
    (void)state;
    write_series("s/img_", 1, 1, 12);
    write_series("s/rec/slice", 3, 0, 40);
    write_image("s/img_preview.tif", 6, 4);
    write_image("s/flat_small.tif", 3, 2);
    expect_words(drafted("s").text,
                 "{`files`:`/s/img_[0-9]*.tif`,`flats`:`auto`},`geometry`:{`source_to_axis_mm`:null,");
    expect_refusal("elsewhere/job.json", NULL, "geometry.source_to_axis_mm: is null");
    write_image("s/flat_before.tif", 6, 4);
    write_series("s/flat_after", 1, 0, 2);
    expect_words(drafted("s").text, "`flats`:[`/s/flat_after[0-9]*.tif`,`/s/flat_before.tif`]");
    struct config config =
        loaded("elsewhere/job.json", "geometry.source_to_axis_mm=1;geometry.source_to_detector_mm=2;"
                                     "geometry.pixel_mm=1;geometry.angles_deg.range=360");
    assert_true(text_ends_with(names_of(&config.projections.files).text, "img_11.tif img_12.tif "));
    expect_words(printed(&config, "geometry").text,
                 "`direction`:`auto`,`axis_offset_px`:`auto`,`axis_tilt_deg`:`auto`");
    config_free(&config);

    write_series("s/other_", 1, 0, 10);
    expect_words(drafted("s").text, "{`files`:null,");
}

static void a_scanners_draft_reads_like_the_file(void **state)
{
    const struct vendor *const vendors[] = {&NIKON, &SKYSCAN, &PHOENIX, &RX_SOLUTIONS, &RTK};
    for (int i = 0; i < COUNT_OF(vendors); i++) {
        const char *settings = vendors[i] == &RTK ? "geometry.pixel_mm=0.5" : NULL;
        write_text(vendors[i]->path, vendors[i]->text);
        if (vendors[i] == &RX_SOLUTIONS)
            write_rx_table(8, NULL, NULL);
        /* First without the images, which may come later. */
        for (int round = 0; round < 2; round++) {
            expect_words(drafted(".").text, "`source_to_axis_mm`:50.5,");
            write_scan(vendors[i], NULL, NULL);
            struct config direct = loaded(vendors[i]->path, settings),
                          draft = loaded("elsewhere/job.json", settings);
            assert_string_equal(printed(&draft, "geometry").text, printed(&direct, "geometry").text);
            assert_string_equal(names_of(&draft.projections.files).text,
                                names_of(&direct.projections.files).text);
            assert_string_equal(strstr(printed(&draft, "projections").text, "\"flats\""),
                                strstr(printed(&direct, "projections").text, "\"flats\""));
            assert_near(draft.geometry.scanner.axis_offset_px, direct.geometry.scanner.axis_offset_px, 0);
            assert_int_equal(draft.geometry.stated.direction, direct.geometry.stated.direction);
            config_free(&direct);
            config_free(&draft);
        }
        assert_int_equal(leave_scratch_folder(state) | enter_scratch_folder(state), 0);
    }
}

static void nothing_is_drafted_for_what_cannot_run(void **state)
{
    (void)state;
    cJSON *document = NULL;
    struct error error;
    assert_error(draft_config(".", NULL, 0, &SILENT, &document, &error), &error, ERROR_REFUSED,
                 "neither a scanner file nor images");
    write_scan(&SKYSCAN, "Positions=1", "Positions=2");
    assert_error(draft_config(".", NULL, 0, &SILENT, &document, &error), &error, ERROR_REFUSED, "not joined");
    assert_error(draft_config("b_00000000.tif", NULL, 0, &SILENT, &document, &error), &error, ERROR_REFUSED,
                 "give its folder");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(flats_and_darks_go_by_their_usual_names),
        scratch_test(a_folders_draft_runs_once_its_nulls_are_filled),
        scratch_test(a_scanners_draft_reads_like_the_file),
        scratch_test(nothing_is_drafted_for_what_cannot_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
