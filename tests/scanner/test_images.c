/* Finding a scan's images among the other files. */
#include "tests/scanner/made_up.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define EIGHT "a_0001.tif a_0002.tif a_0003.tif a_0004.tif a_0005.tif a_0006.tif a_0007.tif a_0008.tif "

static void expect_names(const char *path, const char *settings, const char *first, const char *last)
{
    struct config config = loaded(path, settings);
    const struct path names = names_of(&config.projections.files);
    require(strncmp(names.text, first, strlen(first)) == 0 && text_ends_with(names.text, last), "found %s",
            names.text);
    config_free(&config);
}

static void strays_and_the_repeated_view_are_left_out(void **state)
{
    (void)state;
    write_scan(&NIKON, NULL, NULL);
    write_scan(&PHOENIX, NULL, NULL);
    write_series("a_2_", 4, 1, 9);
    write_series("a_1", 4, 1, 9);
    write_series("c2", 5, 1, 9);
    write_image("a_flat.tif", 6, 4);
    write_image("a_7.tif", 3, 2);
    write_text("._a_0001.tif", "");
    struct config config = loaded(NIKON.path, NULL);
    assert_string_equal(names_of(&config.projections.files).text, EIGHT);
    assert_string_equal(config.output.path, "a_volume.tif");
    config_free(&config);
    expect_names(PHOENIX.path, NULL, "c00001.tif c00002", "c00007.tif c00008.tif ");
    assert_int_equal(remove("a_0009.tif"), 0);
    expect_names(NIKON.path, NULL, EIGHT, EIGHT);
}

static void the_last_image_of_a_part_turn_is_a_view(void **state)
{
    (void)state;
    write_scan(&PHOENIX, "Sector=360.0", "Sector=200.0");
    expect_names(PHOENIX.path, NULL, "c00001", "c00009.tif ");
    write_scan(&SKYSCAN, "=45.000", "=25.000");
    expect_names(SKYSCAN.path, NULL, "b_00000000", "b_00000008.tif ");
}

static void missing_and_surplus_images_are_named(void **state)
{
    (void)state;
    write_scan(&NIKON, NULL, NULL);
    write_series("a_", 4, 10, 1);
    expect_refusal(NIKON.path, NULL, "the file states 8 projections, but the images go on to");
    assert_int_equal(remove("a_0010.tif") | remove("a_0004.tif"), 0);
    expect_refusal(NIKON.path, NULL, "a_0003.tif is missing (8 are there)");
    struct config config = loaded(NIKON.path, "projections.allow_gaps=true");
    expect_words(printed(&config, "geometry").text, "`angles_deg`:[10.5,55.5,100.5,190.5,235.5,280.5,325.5]");
    assert_true(text_ends_with(names_of(&config.projections.files).text, "a_0008.tif "));
    config_free(&config);

    write_scan(&SKYSCAN, NULL, NULL);
    assert_int_equal(remove("b_00000000.tif"), 0);
    expect_refusal(SKYSCAN.path, NULL, "the image before");
    write_scan(&SKYSCAN, NULL, NULL);
    write_image("b_00000002.TIFF", 6, 4);
    expect_refusal(SKYSCAN.path, NULL, "claim the same place");
}

static void names_may_differ_in_case_encoding_and_folder(void **state)
{
    (void)state;
    assert_int_equal(mkdir("d [1] *?", 0777), 0);
    write_text("d [1] *?/s.XTEKCT", replaced(replaced(NIKON.text, "Name=a", "Name=\xC4 [x]*?").text,
                                             "FolderName=", "FolderName=D:\\old\\Raw\\")
                                        .text);
    write_series("d [1] *?/raw/\xC3\x84 [X]*?_", 4, 1, 8);
    write_series("d [1] *?/raw/\xC3\x84 X12_", 4, 1, 8);
    expect_names("d [1] *?/s.XTEKCT", NULL, "\xC3\x84 [X]*?_0001.tif \xC3\x84 [X]*?_0002",
                 " [X]*?_0008.tif ");
    struct config config = loaded("d [1] *?", NULL);
    assert_string_equal(config.output.path, "d [1] *?/s_volume.tif");
    assert_false(config.projections.files.is_list);
    config_free(&config);
}

static void renamed_images_serve_only_where_there_is_no_doubt(void **state)
{
    (void)state;
    write_text(NIKON.path, NIKON.text);
    write_series("slice", 4, 0, 8);
    expect_refusal(NIKON.path, NULL, "the images (a_0001.tif ...) are not in");
    write_series("x", 3, 0, 9);
    struct config config = loaded(NIKON.path, NULL);
    expect_words(remarks_of(config.import).text,
                 "warning: no images have the names that the file states; taking the series of x000.tif");
    config_free(&config);
    write_text("x.xtekct", replaced(NIKON.text, "Name=a", "Name=x").text);
    expect_refusal(NIKON.path, NULL, "are not in");
    expect_refusal(".", NULL, "holds more than one scan (a.xtekct, x.xtekct)");

    write_scan(&RTK, NULL, NULL);
    expect_refusal(RTK.path, NULL, "give geometry.pixel_mm");
    write_series("proj", 1, 0, 8);
    expect_refusal(RTK.path, "geometry.pixel_mm=1", "both proj0.tif and view0.tif would match");
}

static void expect_choice(const char *name)
{
    struct config config = loaded(".", NULL);
    assert_string_equal(config.import->name, name);
    config_free(&config);
}

static void of_one_scans_nikon_files_the_last_change_counts(void **state)
{
    (void)state;
    write_scan(&NIKON, NULL, NULL);
    write_text("a_01.xtekct", replaced(NIKON.text, "Units=mm", "OutputName=a_01").text);
    expect_choice("a.xtekct");
    write_text("a_02.xtekct", replaced(NIKON.text, "Units=mm", "CoefX2=0.1").text);
    expect_choice("a_02.xtekct");
    write_text("a_10.xtekct", replaced(replaced(NIKON.text, "=0.26", "=0").text, "=0.24", "=0").text);
    expect_choice("a_02.xtekct");
    write_text("a_recon.xtekct", replaced(NIKON.text, "=0.26", "=0.3").text);
    expect_choice("a_recon.xtekct");

    static const char *const OTHER_SCANS[][2] = {{"Name=a", "Name=a_03"},
                                                 {"FolderName=", "FolderName=again"},
                                                 {"=50.5", "=70"},
                                                 {"Projections=8", "Projections=9"}};
    for (int i = 0; i < COUNT_OF(OTHER_SCANS); i++) {
        write_text("a_03.xtekct", replaced(NIKON.text, OTHER_SCANS[i][0], OTHER_SCANS[i][1]).text);
        expect_refusal(".", NULL, "more than one scan (a.xtekct, a_03.xtekct)");
    }
    assert_int_equal(remove("a_03.xtekct"), 0);
    write_text(PHOENIX.path, PHOENIX.text);
    expect_refusal(".", NULL, "more than one scan (a.xtekct, c.pca)");
}

static void skyscan_parts_and_joined_positions(void **state)
{
    (void)state;
    write_text(SKYSCAN.path, SKYSCAN.text);
    write_text("b_~01.log", replaced(SKYSCAN.text, "Prefix=b_\n", "Prefix=b_~01\n").text);
    write_series("b_~00", 8, 0, 9);
    write_series("b_~01", 8, 0, 9);
    expect_names("b_~01.log", NULL, "b_~0100000000", "b_~0100000007.tif ");
    expect_names(SKYSCAN.path, NULL, "b_~0000000000", "b_~0000000007.tif ");

    write_text(SKYSCAN.path, replaced(SKYSCAN.text, "=ROUND", "=ROUND\nNumber of connected scans=2").text);
    expect_refusal(SKYSCAN.path, NULL, "a stack of 2 connected scans");
    write_text("b_~00.log",
               replaced(SKYSCAN.text, "Prefix=b_\n", "Prefix=b_~00\nNumber of connected scans=2\n").text);
    expect_names("b_~00.log", NULL, "b_~0000000000", "b_~0000000007.tif ");

    assert_int_equal(mkdir("Rec", 0777), 0);
    write_text("Rec/b_~01_rec.log", SKYSCAN.text);
    expect_names("Rec/b_~01_rec.log", NULL, "b_~0100000000", "b_~0100000007.tif ");

    write_series(SKYSCAN.images, 8, 0, 9);
    write_text(SKYSCAN.path, replaced(replaced(SKYSCAN.text, "Positions=1", "Positions=2").text,
                                      "Columns=    6", "Columns=11\nIntermediate Dat File Width=6")
                                 .text);
    expect_refusal(SKYSCAN.path, NULL, "not joined: 2 positions, of 6 columns each");

    /* One log states the joined width, and the other one camera's. */
    write_scan(&SKYSCAN, "Positions=1", "Positions=2\nIntermediate Dat File Width=4");
    expect_names(SKYSCAN.path, NULL, "b_00000000", "b_00000007.tif ");
    write_text(SKYSCAN.path, replaced(replaced(SKYSCAN.text, "Positions=1", "Positions=2").text,
                                      "Columns=    6", "Columns=4")
                                 .text);
    expect_names(SKYSCAN.path, NULL, "b_00000000", "b_00000007.tif ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(strays_and_the_repeated_view_are_left_out),
        scratch_test(the_last_image_of_a_part_turn_is_a_view),
        scratch_test(missing_and_surplus_images_are_named),
        scratch_test(names_may_differ_in_case_encoding_and_folder),
        scratch_test(renamed_images_serve_only_where_there_is_no_doubt),
        scratch_test(of_one_scans_nikon_files_the_last_change_counts),
        scratch_test(skyscan_parts_and_joined_positions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
