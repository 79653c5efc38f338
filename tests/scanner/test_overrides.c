/* A config's own keys over the scanner's. */
#include "tests/scanner/made_up.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define PITCH "geometry.pixel_mm=0.5"

static void expect_section(const char *path, const char *settings, const char *section, const char *words)
{
    struct config config = loaded(path, settings);
    expect_words(printed(&config, section).text, words);
    config_free(&config);
}

static void expect_last_image(const char *settings, const char *name)
{
    struct config config = loaded(NIKON.path, settings);
    const struct path names = names_of(&config.projections.files);
    require(text_ends_with(names.text, name), "%s gave %s", settings, names.text);
    config_free(&config);
}

static void written_keys_win_and_nulls_are_filled(void **state)
{
    (void)state;
    write_scan(&NIKON, NULL, NULL);
    assert_int_equal(mkdir("jobs", 0777), 0);
    write_text(
        "jobs/j.json",
        "{\"scanner\": \"../a.xtekct\", \"geometry\": {\"source_to_axis_mm\": 60, \"pixel_mm\": null}}");
    struct config config = loaded("jobs/j.json", "geometry.axis_offset_px=-2");
    expect_words(printed(&config, "geometry").text, ":60,`source_to_detector_mm`:202,`pixel_mm`:[0.25,");
    assert_near(config.geometry.scanner.axis_offset_px, -2, 0);
    assert_string_equal(config.output.path, "jobs/../a_volume.tif");
    config_free(&config);
    expect_section("jobs/j.json", "output.path=v.tif", "output", "`path`:`v.tif`");
    expect_refusal("jobs/j.json", "geometry.pixle_mm=1", "--set geometry.pixle_mm=1");
    expect_refusal("jobs/j.json", "geometry=3", "geometry: found 3");
    expect_refusal("jobs/j.json", "projections.files=[1]", "projections.files[0]: found 1");
    expect_refusal("jobs/j.json", "scanner=1", "scanner: found 1");
    expect_refusal("jobs/j.json", "scanner=j.json", "not a scanner's file");
}

static void a_latin_config_finds_its_paths_in_either_encoding(void **state)
{
    (void)state;
    static const char *const FOLDERS[] = {"caf\xC3\xA9", "caf\xE9"};
    write_text("j.json", "{\"scanner\": \"caf\xE9/a.xtekct\", \"output\": {\"path\": \"caf\xE9/v.tif\"}}");
    for (int i = 0; i < COUNT_OF(FOLDERS); i++) {
        write_series(replaced("@/a_", "@", FOLDERS[i]).text, 4, 1, 8);
        write_text(replaced("@/a.xtekct", "@", FOLDERS[i]).text, NIKON.text);
        struct config config = loaded("j.json", NULL);
        assert_string_equal(config.scanner_path, replaced("@/a.xtekct", "@", FOLDERS[i]).text);
        assert_string_equal(config.output.path, replaced("@/v.tif", "@", FOLDERS[i]).text);
        config_free(&config);
    }
}

static void keys_of_another_form_replace_the_scanners(void **state)
{
    (void)state;
    write_scan(&NIKON, NULL, NULL);
    expect_section(NIKON.path, "geometry.angles_deg.start=90", "geometry", "{`start`:90,`step`:45}");
    expect_section(NIKON.path, "geometry.angles_deg.range=-360", "geometry", "{`start`:10.5,`range`:-360,");
    expect_section(NIKON.path, "geometry.angles_deg=mine.txt", "geometry", "`angles_deg`:`mine.txt`");
    expect_section(NIKON.path, "geometry.matrices=m.txt", "geometry",
                   "{`pixel_mm`:[0.25,0.25],`matrices`:`m.txt`}");
    expect_section(NIKON.path, "projections.values=transmission", "projections",
                   "`flats`:`auto`,`darks`:0,`values`:`transmission`");

    write_scan(&RTK, ">0</GantryAngle>", ">1</GantryAngle><ProjectionOffsetY>0.4</ProjectionOffsetY>");
    expect_section(RTK.path, PITCH, "geometry", "{`vectors`:[[50.5,");
    expect_section(RTK.path, PITCH ";geometry.source_to_axis_mm=50.5", "geometry", "{`vectors`:[[50.5,");
    expect_section(RTK.path, PITCH ";geometry.angles_deg.start=100", "geometry",
                   "`angles_deg`:[100,55,11,-35,");
    expect_section(RTK.path, PITCH ";geometry.vectors=v.txt", "projections", "`flip_rows`:false");
    expect_section(RTK.path, PITCH ";projections.flats=900", "projections", "`values`:`intensity`");
    struct config config = loaded(RTK.path, PITCH ";geometry.angles_deg.range=360");
    expect_words(printed(&config, "geometry").text, "`source_to_axis_mm`:50.5,");
    expect_words(remarks_of(config.import).text, "warning: the keys in geometry describe a rigid scanner");
    config_free(&config);
}

static void the_repeated_view_stays_where_the_config_counts_it(void **state)
{
    (void)state;
    write_scan(&NIKON, NULL, NULL);
    write_text("nine.txt", "0\n45\n90\n135\n180\n225\n270\n315\n360\n");
    expect_last_image("geometry.angles_deg.range=360", "a_0008.tif ");
    expect_last_image("geometry.angles_deg={`range`: 360, `includes_end`: true}", "a_0009.tif ");
    expect_last_image("geometry.angles_deg=nine.txt", "a_0009.tif ");
    expect_last_image("projections.count=9", "a_0009.tif ");

    write_series("moved/p", 1, 0, 9);
    write_image("moved/pflat.tif", 6, 4);
    expect_last_image("projections.files=moved;projections.flats=moved/pflat.tif", "p7.tif ");
    expect_refusal(NIKON.path, "projections.files=moved;projections.darks=d",
                   "a.xtekct: projections.darks: no file");
    expect_refusal(NIKON.path, "projections.files=moved/p[0-3].tif", "there are 4 images");
    expect_last_image("projections.files=moved/p[0-3].tif;geometry.angles_deg.step=90", "p3.tif ");
}

static void named_files_with_a_gap_are_warned_of(void **state)
{
    (void)state;
    /* With the repeated view, enough are left for the count to be right. */
    write_scan(&NIKON, NULL, NULL);
    assert_int_equal(remove("a_0003.tif"), 0);
    expect_refusal(NIKON.path, "projections.files=a_*.tif", "set projections.allow_gaps");
    struct config config = loaded(NIKON.path, "projections.files=a_*.tif;projections.allow_gaps=true");
    expect_words(remarks_of(config.import).text, "warning: the files that projections.files names take its");
    config_free(&config);
    config = loaded(NIKON.path, "projections.allow_gaps=true");
    expect_words(remarks_of(config.import).text, "warning: only 7 of its 8 views are there");
    config_free(&config);
}

static void images_binned_since_need_their_pitch(void **state)
{
    (void)state;
    write_scan(&NIKON, "X=6\nDetectorPixelsY=4", "X=12\nDetectorPixelsY=8");
    expect_refusal(NIKON.path, "geometry.pixel_mm=0.25", "If they were binned since");
    struct config config = loaded(NIKON.path, PITCH);
    assert_near(config.geometry.scanner.axis_offset_px, 0.5, 1e-9);
    config_free(&config);
}

static void the_files_direction_is_not_laid_on_other_angles(void **state)
{
    (void)state;
    write_scan(&SKYSCAN, NULL, NULL);
    for (int i = 0; i < 2; i++) {
        struct config config =
            loaded(SKYSCAN.path, i ? "geometry.angles_deg.step=-45" : "geometry.angles_deg.step=45");
        assert_int_equal(config.geometry.stated.direction, i ? DIRECTION_AUTO : DIRECTION_REVERSED);
        config_free(&config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(written_keys_win_and_nulls_are_filled),
        scratch_test(a_latin_config_finds_its_paths_in_either_encoding),
        scratch_test(keys_of_another_form_replace_the_scanners),
        scratch_test(the_repeated_view_stays_where_the_config_counts_it),
        scratch_test(named_files_with_a_gap_are_warned_of),
        scratch_test(images_binned_since_need_their_pitch),
        scratch_test(the_files_direction_is_not_laid_on_other_angles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
