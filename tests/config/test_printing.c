/* Sections as JSON, and the reference of the keys. */
#include "config/reference/reference.h"
#include "io/text/text_file.h"
#include "tests/config/loading.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void sections_are_printed_in_full_and_read_back(void **state)
{
    (void)state;
    static const struct {
        const char *section, *settings, *words;
    } rows[] = {
        {"geometry", NULL,
         "{`source_to_axis_mm`:200,`source_to_detector_mm`:400,`pixel_mm`:[0.1,0.1],"
         "`angles_deg`:{`start`:0,`range`:360,`includes_end`:false},`direction`:`auto`,"
         "`axis_offset_px`:`auto`,`axis_tilt_deg`:`auto`,`row_offset_px`:0,`detector_yaw_deg`:0,`detector_"
         "pitch_deg`:0,`feed_mm_per_turn`:0,`laminography_deg`:0,`detector_shape`:`flat`,`beam`:`cone`}"},
        {"geometry", "geometry.angles_deg={`step`: -1}", "`angles_deg`:{`start`:0,`step`:-1},"},
        {"geometry", "geometry.angles_deg=[0.1, 0.30000000000000004]",
         "`angles_deg`:[0.1,0.30000000000000004],"},
        {"geometry", "geometry.angles_deg=a.txt", "`angles_deg`:`a.txt`,"},
        {"geometry", "geometry.axis_offset_px=0", "`axis_offset_px`:0,`axis_tilt_deg`:`auto`,"},
        {"geometry", "geometry={`vectors`: `v.txt`}",
         "{`detector_shape`:`flat`,`beam`:`cone`,`vectors`:`v.txt`}"},
        {"geometry", "geometry={`matrices`: `m.txt`, `pixel_mm`: 2}",
         "{`pixel_mm`:[2,2],`detector_shape`:`flat`,`beam`:`cone`,`matrices`:`m.txt`}"},
        {"geometry", "geometry={`vectors`: [[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0.5]]}",
         ",`vectors`:[[1,2,3,4,5,6,7,8,9,10,11,0.5]]}"},
        {"geometry", "geometry.shifts_px=[1, -0.5]", "`shifts_px`:[1,-0.5],`shift_factor`:1}"},
        {"volume", NULL, "{`rotate_deg`:[0,0,0],`mask`:true}"},
        {"volume", "volume={`voxel_mm`: 1, `size`: [2, 3, 4], `center_mm`: [0, 0, 0]}",
         "{`voxel_mm`:[1,1,1],`size`:[2,3,4],`center_mm`:[0,0,0],`rotate_deg`:[0,0,0],`mask`:true}"},
        {"projections", NULL,
         "{`files`:`raw/"
         "p_*.tif`,`flats`:`auto`,`darks`:0,`values`:`intensity`,`negative_of`:0,`order`:`views`,`allow_gaps`"
         ":false,`rotate_deg`:0,"
         "`flip_columns`:false,`flip_rows`:false,`crop`:[0,0,0,0],`bin`:1,`every`:1}"},
        {"projections", "projections.flats=[`f.tif`]", "`flats`:[`f.tif`],"},
        {"filter", NULL, "{`window`:`ram-lak`,`cutoff`:1,`antialias`:true}"},
        {"output", NULL,
         "{`path`:`volume.tif`,`overwrite`:false,`type`:`float32`,`range`:`auto`,`compress`:false,`report`:"
         "true}"},
        {"compute", NULL, "{`devices`:`auto`,`lanes`:4,`symmetry`:`auto`}"},
        {"compute", "compute.devices=cpu;compute.threads=2",
         "{`devices`:[`cpu`],`threads`:2,`lanes`:4,`symmetry`:`auto`}"},
        {"simulation", NULL, "{`seed`:0,`phantom`:`shepp-logan`}"},
        {"simulation", "simulation.phantom=[{`radii_mm`: 1, `attenuation_per_mm`: 0}]",
         "`phantom`:[{`shape`:`ellipsoid`,`center_mm`:[0,0,0],`radii_mm`:[1,1,1],`turn_deg`:0,`attenuation_"
         "per_mm`:0}]"},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        struct config config = loaded(SMALLEST, rows[i].settings);
        const struct path json = printed(&config, rows[i].section);
        config_free(&config);
        require(strstr(json.text, with_quotes(rows[i].words).text), "%s lacks %s", json.text, rows[i].words);

        char setting[1024] = "";
        text_append(setting, sizeof setting, "%s=%s", rows[i].section, json.text);
        config = loaded(SMALLEST, setting);
        assert_string_equal(printed(&config, rows[i].section).text, json.text);
        config_free(&config);
    }
}

static void resolved_values_come_back_exactly(void **state)
{
    (void)state;
    struct config config = loaded(SMALLEST, "geometry.axis_offset_px=auto");
    uint64_t seed = 1;
    for (int i = 0; i < 200; i++) {
        struct config resolved = config;
        resolved.geometry.axis_offset_origin = ORIGIN_GIVEN;
        resolved.geometry.scanner.axis_offset_px = (random_fraction(&seed) - 0.5) / 3 * pow(10, i % 20 - 10);
        char setting[1024] = "";
        text_append(setting, sizeof setting, "geometry=%s", printed(&resolved, "geometry").text);
        struct config again = loaded(SMALLEST, setting);
        assert_true(again.geometry.scanner.axis_offset_px == resolved.geometry.scanner.axis_offset_px);
        config_free(&again);
    }
    config_free(&config);
}

static void the_manual_holds_the_reference(void **state)
{
    (void)state;
    const struct path path = path_under("FDK_SOURCE_DIR", "docs/config.md");
    require(path.text[0], "set FDK_SOURCE_DIR to the folder that holds docs/config.md");
    char *page = NULL, *reference = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&reference, &length);
    assert_non_null(stream);
    config_describe_keys(stream);
    assert_int_equal(fclose(stream), 0);
    struct error error;
    assert_ok(text_file_read(path.text, &page, &error), &error);
    require(reference && strstr(reference, "| `filter.cutoff` | a number above 0 and at most 1 | `1` |"),
            "the reference lacks a key");
    require(strstr(page, reference),
            "docs/config.md is out of date; paste in what fdkrecon --help config prints");
    free(page);
    free(reference);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(sections_are_printed_in_full_and_read_back),
        scratch_test(resolved_values_come_back_exactly),
        cmocka_unit_test(the_manual_holds_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
