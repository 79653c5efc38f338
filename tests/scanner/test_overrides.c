/* A config's own keys over the scanner's. */
#include "config/draft.h"
#include "tests/scanner/made_up.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define PITCH "geometry.pixel_mm=0.5"

static const struct observer SILENT = {0};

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
    expect_refusal("jobs/j.json", "scanner=j.json", "not a scanner file");
}

static void the_callers_arrays_replace_the_scanners_flats_and_output(void **state)
{
    (void)state;
    write_scan(&NIKON, NULL, NULL);
    const struct config_request request = {
        .json = "{\"scanner\": \"a.xtekct\"}", .has_flats = true, .returns_arrays = true};
    struct config config;
    struct error error;
    assert_ok(config_read(&request, &config, &error), &error);
    assert_null(config.output.path);
    assert_int_equal(config.projections.flats.kind, FIELD_IMAGES);
    assert_near(config.projections.flats.level, 0, 0);
    expect_words(printed(&config, "geometry").text, "`source_to_detector_mm`:202,");
    config_free(&config);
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
                   "{`pixel_mm`:[0.25,0.25],`detector_shape`:`flat`,`beam`:`cone`,`matrices`:`m.txt`}");
    expect_section(NIKON.path, "projections.values=transmission", "projections",
                   "`flats`:`auto`,`darks`:0,`values`:`transmission`");

    write_scan(&RTK, ">0</GantryAngle>", ">1</GantryAngle><ProjectionOffsetY>0.4</ProjectionOffsetY>");
    expect_section(RTK.path, PITCH, "geometry", "`vectors`:[[50.5,");
    expect_section(RTK.path, PITCH ";geometry.source_to_axis_mm=50.5", "geometry", "`vectors`:[[50.5,");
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
    expect_words(remarks_of(config.import).text, "warning: the images in projections.files get the file's");
    config_free(&config);
    config = loaded(NIKON.path, "projections.allow_gaps=true");
    expect_words(remarks_of(config.import).text, "warning: only 7 of the 8 projections were found");
    config_free(&config);
}

static void images_binned_since_need_their_pitch(void **state)
{
    (void)state;
    write_scan(&NIKON, "X=6\nDetectorPixelsY=4", "X=12\nDetectorPixelsY=8");
    expect_refusal(NIKON.path, "geometry.pixel_mm=0.25", "If they were binned since");
    struct config config = loaded(NIKON.path, PITCH);
    assert_near(config.geometry.scanner.axis_offset_px, -0.5, 1e-9);
    config_free(&config);
}

static void the_files_direction_is_not_laid_on_other_angles(void **state)
{
    (void)state;
    write_scan(&SKYSCAN, NULL, NULL);
    for (int i = 0; i < 2; i++) {
        struct config config =
            loaded(SKYSCAN.path, i ? "geometry.angles_deg.step=-45" : "geometry.angles_deg.step=45");
        assert_int_equal(config.geometry.stated.direction, i ? DIRECTION_AUTO : DIRECTION_AS_GIVEN);
        config_free(&config);
    }
}

static void another_flip_mirrors_what_the_file_states(void **state)
{
    (void)state;
    write_scan(&NIKON, "Units=mm", "RegionStartX=1\nRegionPixelsX=5\nRegionPixelsY=3");
    for (int is_flipped = 0; is_flipped < 2; is_flipped++) {
        struct config config = loaded(NIKON.path, is_flipped ? NULL : "projections.flip_columns=false");
        const double sign = is_flipped ? -1 : 1;
        assert_near(config.geometry.scanner.axis_offset_px, sign, 1e-9);
        assert_near(config.geometry.scanner.axis_tilt_deg, sign * 1.1458, 1e-4);
        assert_int_equal(config.geometry.stated.direction,
                         is_flipped ? DIRECTION_AS_GIVEN : DIRECTION_REVERSED);
        expect_words(printed(&config, "projections").text,
                     is_flipped ? "`crop`:[0,0,1,1]" : "`crop`:[1,0,0,1]");
        config_free(&config);
    }
}

static void nikons_box_follows_the_configs_keys(void **state)
{
    (void)state;
    /* A pixel is 0.0625 mm at the axis, and the file has OffsetX=4.5. */
    write_scan(&NIKON, "Units=mm",
               "VoxelsX=6\nVoxelsY=9\nVoxelsZ=4\nVoxelSizeX=0.0625\nVoxelSizeY=0.0625\nVoxelSizeZ=0.0625\n"
               "OffsetY=-1\nOffsetZ=0");
    static const char *const CASES[][2] = {
        {NULL, "[0.0625,0.0625,0.0625],`size`:[6,9,4],`center_mm`:[-4.5,1,0]"},
        {"projections.bin=2", "[0.125,0.125,0.125],`size`:[3,5,2],`center_mm`:[-4.5,1,0]"},
        {"volume.voxel_mm=0.03125;projections.bin=2", "`size`:[12,18,8],`center_mm`:[-4.5,1,0]"},
        {"volume.size=[7,7,1];projections.bin=2",
         "[0.125,0.125,0.125],`size`:[7,7,1],`center_mm`:[-4.5,1,0]"},
        {"volume.center_mm=[0,0,1]", "`size`:[6,9,4],`center_mm`:[0,0,1]"},
        {"projections.flip_columns=false", "`center_mm`:[4.5,1,0]"},
        {"geometry.matrices=m.txt", "{`rotate_deg`:[0,0,0],`mask`:true"}};
    for (int i = 0; i < COUNT_OF(CASES); i++)
        expect_section(NIKON.path, CASES[i][0], "volume", CASES[i][1]);
    expect_refusal(NIKON.path, "volume.voxel_mm=[1,-1,1]", "volume.voxel_mm[1]");
    for (int i = 1; i <= 9; i++)
        write_image(text_short("a_%04d.tif", i).text, 3, 2);
    expect_section(NIKON.path, PITCH, "volume", "[0.125,0.125,0.125],`size`:[3,5,2]");
}

static void nikons_polynomial_applies_unless_the_config_has_its_own(void **state)
{
    (void)state;
    write_scan(&NIKON, "Units=mm", "CoefX0=0\nCoefX1=1.0\nCoefX2=0.0\nScale=1.0\nBeamHardeningLUTFile=");
    expect_section(NIKON.path, NULL, "corrections", "`beam_hardening`:false");
    write_scan(&NIKON, "Units=mm", "CoefX1=0.5\nCoefX3=0.25\nScale=2");
    expect_section(NIKON.path, NULL, "corrections", "`beam_hardening`:[1,0,0.5]");
    expect_section(NIKON.path, "corrections.beam_hardening=false", "corrections", "`beam_hardening`:false");
}

/* Each is refused by its name, until the config says what to do in its place. */
static const struct open_field {
    const struct vendor *vendor;
    const char *from, *to, *words, *setting;
} OPEN_FIELDS[] = {
    {&NIKON, "Units=mm", "CoefX0=0.1", "CoefX0 is 0.1", "corrections.beam_hardening=false"},
    {&NIKON, "Units=mm", "BeamHardeningLUTFile=steel.lut", "BeamHardeningLUTFile",
     "corrections.beam_hardening=[1]"},
    {&NIKON, "Units=mm", "Scattering=900", "Scattering is 900", "projections.darks=0"},
    {&NIKON, "Units=mm", "ObjectOffsetY=2", "ObjectOffsetY", "geometry.source_to_axis_mm=52.5"},
    {&SKYSCAN, "=ROUND", "=ROUND\nTS modified according to=D:\\b__TS.csv", "thermal shifts",
     "geometry.shift_factor=0"},
    {&SKYSCAN, "=ROUND", "=ROUND\nScaled Image Pixel Size (um)=6.5", "Scaled Image",
     "geometry.pixel_mm=0.026"},
    {&SKYSCAN, "=ROUND", "=ROUND\nHigh Aspect Ratio=YES", "High Aspect Ratio", "geometry.angles_deg.step=45"},
    {&PHOENIX, "DetectorRot=0.0", "DetectorRot=0.2", "DetectorRot is 0.2", "geometry.axis_tilt_deg=auto"},
    {&PHOENIX, "FreeRay", "Rotation=1\nFreeRay", "Rotation is 1", "projections.rotate_deg=0"},
    {&PHOENIX, "Enable=0", "Enable=1", "[DetectorShift]", "geometry.shift_factor=0"},
    {&RX_SOLUTIONS, "tiltZ='0'", "tiltZ='0.1'", "tiltZ in <correction>", "geometry.axis_tilt_deg=auto"},
    {&RX_SOLUTIONS, "tiltZ='0'", "offsetY='2'", "offsetY in <correction>", "geometry.row_offset_px=2"},
    {&RX_SOLUTIONS, "</conebeam>", "<beam spectrum='0.9 0.1 0'/></conebeam>", "spectrum",
     "corrections.beam_hardening=false"},
    {&RX_SOLUTIONS, "</conebeam>", "<beam black_level='80'/></conebeam>", "black_level",
     "projections.darks=80"},
    {&RX_SOLUTIONS, "</conebeam>", "<spot vertical='0 1.5 3'/></conebeam>", "<spot>",
     "geometry.shift_factor=0"},
};

static void a_field_that_cannot_be_applied_needs_a_key(void **state)
{
    (void)state;
    for (const struct open_field *field = OPEN_FIELDS; field < OPEN_FIELDS + COUNT_OF(OPEN_FIELDS); field++) {
        write_scan(field->vendor, field->from, field->to);
        expect_refusal(field->vendor->path, NULL, field->words);
        struct config config = loaded(field->vendor->path, field->setting);
        config_free(&config);

        /* A draft must not answer for the user. */
        cJSON *draft = NULL;
        struct error error;
        assert_ok(draft_config(field->vendor->path, NULL, 0, &SILENT, &draft, &error), &error);
        write_text("draft.json", shown(draft).text);
        cJSON_Delete(draft);
        expect_refusal("draft.json", NULL, field->words);
    }
}

static void thermal_shifts_are_refused_only_where_they_would_blur(void **state)
{
    (void)state;
    write_scan(&SKYSCAN, "=ROUND", "=ROUND\nMaximum vertical TS=5.0");
    expect_section(SKYSCAN.path, NULL, "geometry", "`step`:45");
    write_text("b__TS.csv", "Shifts of 9 projections\nname, x, y\nb_0, 0.10, 3.0\nb_1, -0.20, 3.1\n");
    expect_section(SKYSCAN.path, NULL, "geometry", "`step`:45");
    write_text("b__TS.csv", "Shifts of 9 projections\nname, x, y\nb_0, 0.10, 0.0\nb_1, -0.20, 3.1\n");
    expect_refusal(SKYSCAN.path, NULL, "thermal shifts (b__TS.csv)");
    expect_section(SKYSCAN.path, "geometry.shifts_px=[0,1,0,1,0,1,0,1]", "geometry", "`shift_factor`:1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(written_keys_win_and_nulls_are_filled),
        scratch_test(the_callers_arrays_replace_the_scanners_flats_and_output),
        scratch_test(a_latin_config_finds_its_paths_in_either_encoding),
        scratch_test(keys_of_another_form_replace_the_scanners),
        scratch_test(the_repeated_view_stays_where_the_config_counts_it),
        scratch_test(named_files_with_a_gap_are_warned_of),
        scratch_test(images_binned_since_need_their_pitch),
        scratch_test(the_files_direction_is_not_laid_on_other_angles),
        scratch_test(another_flip_mirrors_what_the_file_states),
        scratch_test(nikons_box_follows_the_configs_keys),
        scratch_test(nikons_polynomial_applies_unless_the_config_has_its_own),
        scratch_test(a_field_that_cannot_be_applied_needs_a_key),
        scratch_test(thermal_shifts_are_refused_only_where_they_would_blur),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
