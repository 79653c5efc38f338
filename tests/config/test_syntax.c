/* The JSON text, and the names of keys. */
#include "tests/config/loading.h"

#include <string.h>

static void mistakes_are_located_and_explained(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"{\n  `a`: 1,\n}", "job/scan.json: line 2, column 9: found a trailing comma"},
        {"{\r\n  `a`: [1, 2, ]\r\n}", "line 2, column 13: found a trailing comma"},
        {"{`\u00e4\u00f6`: 1,}", "line 1, column 9: found a trailing comma"},
        {"{\n// lens\n}", "line 2, column 1: JSON has no comments"},
        {"{`a`: 1 /* lens */}", "column 9: JSON has no comments"},
        {"# lens\n{}", "JSON has no comments"},
        {"{`a`: `C:\\data`}", "column 10: this backslash starts no valid escape; if this is a Windows path"},
        {"{`a`: `C:\\users\\ben`}", "column 10: this backslash starts no valid escape"},
        {"{`a`: `\\\\nas\\scans`}", "column 13: this backslash starts no valid escape"},
        {"{`a`: `raw\\u0000.tif`}", "column 11: this backslash starts no valid escape"},
        {"{`output`: {`path`: `C:\\temp\\new`}}", "output.path: found a control character in the path"},
        {"{`output`: {`path`: `C:\\temp`}}", "if this is a Windows path"},
        {"{`output`: {`path`: `a\tb`}}", "found a control character"},
        {"{`a`: `slices\\`}", "or a backslash hides it"},
        {"{`a`: `raw\\", "has no closing double quote"},
        {"{`a`: `raw\n}", "line 1, column 11: the string has no closing"},
        {"{`a`: `\\ud800`}", "column 8: not valid JSON"},
        {"{`a`: 0,1}", "column 9: not valid JSON"},
        {"{`a`: [0,5; 1,5]}", "or a decimal comma"},
        {"{`volume`: {`center_mm`: [1,05, 2]}}", "column 29: a number cannot have leading zeros"},
        {"{`volume`: {`voxel_mm`: [1,25, 1,25, 2]}}", "volume.voxel_mm: found [1,25,1,25,2]; expected"},
        {"{`filter`: {`cutoff`: `1,0`}}", "a number takes a decimal point, not a comma"},
        {"{'a': 1}", "column 2: found a single or curly quote"},
        {"{`a`: \u201cb\u201d}", "column 7: found a single or curly quote"},
        {"{`a`:\u00a01}", "no-break or invisible space"},
        {"{`a`: \u22121}", "typographic dash"},
        {"{`a`: -010}", "leading zeros"},
        {"{`a`: NaN}", "column 7: not valid JSON at 'NaN}'"},
        {"{`a`: -Infinity}", "column 7: not valid JSON"},
        {"{`a`: +1}", "column 7: not valid JSON"},
        {"{`a`: .5}", "column 7: not valid JSON"},
        {"{`a`: 1e}", "column 7: not valid JSON"},
        {"{`a`: 0x10}", "column 7: not valid JSON"},
        {"{`a`: 200 mm}", "column 11: not valid JSON at 'mm}'"},
        {"{`a`: True}", "column 7: not valid JSON at 'True}'"},
        {"{a: 1}", "column 2: not valid JSON at 'a: 1}'"},
        {"{`a` = 1}", "column 6: not valid JSON"},
        {"{`a`: 1\n `b`: 2}", "line 2, column 2: not valid JSON at '`b`: 2}'; look for a missing comma"},
        {"{`a`: [1 2]}", "column 10: not valid JSON"},
        {"{`a`: {}", "the text ends too early"},
        {"{`a`:1}},`b`:2}", "column 8: not valid JSON"},
        {"", "empty"},
        {" \n", "job/scan.json: is empty"},
        {"[1]", "found [1]; expected an object at the top level"},
        {"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "column 33: lists and objects are nested too deeply"},
    };
    for (int i = 0; i < COUNT_OF(examples); i++)
        expect_refusal(examples[i].input, NULL, PURPOSE_RECONSTRUCT, examples[i].words);
}

static void a_config_cut_anywhere_is_refused(void **state)
{
    (void)state;
    char text[] = SMALLEST;
    for (size_t length = strlen(text) - 1; length > 0; length--) {
        text[length] = '\0';
        expect_refusal(text, NULL, PURPOSE_RECONSTRUCT, "job/scan.json: line 1, column");
    }
}

static void a_nul_does_not_hide_the_rest(void **state)
{
    (void)state;
    static const char text[] = "{\"filter\": {}}\0{\"output\": {}}";
    write_bytes("scan.json", text, sizeof text - 1);
    struct config config;
    struct error error;
    assert_error(config_load("scan.json", NULL, 0, PURPOSE_ALIGN, &config, &error), &error, ERROR_REFUSED,
                 "scan.json");
    assert_null(config.document);
    config_free(&config);
}

static void marks_line_ends_escapes_and_notes_are_fine(void **state)
{
    (void)state;
    struct config config = loaded(
        "\ufeff{\r\n\t`$schema`: `s.json`, `_`: `two\\nlines`, `_`: {`a`: [null, `\\t`]},\r\n" PROJECTIONS
        ",\r\n"
        "`geometry`: {`_by`: 1, " DISTANCES ", `pixel_mm`: 1E-01, `angles_deg`: {`_`: 0, `step`: -2e+0}},\r\n"
        "`output`: {`$schema`: 0, `path`: `a\\/\\u00b5 \u00e4.tif`}}\r\n",
        NULL);
    assert_string_equal(config.output.path, "job/a/\u00b5 \u00e4.tif");
    assert_true(config.geometry.scanner.pixel_mm[0] == 0.1 && config.geometry.angles.step_deg == -2);
    config_free(&config);
}

static void wrong_names_are_refused_with_the_right_one(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"{`geometri`: {}}", "job/scan.json: geometri: unknown key; did you mean geometry?"},
        {"{`Geometry`: {}}", "did you mean geometry?"},
        {"{`geometry`: {`pixel_nm`: 1}}", "geometry.pixel_nm: unknown key; did you mean geometry.pixel_mm?"},
        {"{`geometry`: {`pixel_size_mm`: 1}}", "did you mean geometry.pixel_mm?"},
        {"{`geometry`: {`angles`: 1}}", "did you mean geometry.angles_deg?"},
        {"{`geometry`: {`axis_offset`: 1}}", "did you mean geometry.axis_offset_px?"},
        {"{`volume`: {`centre_mm`: 1}}", "did you mean volume.center_mm?"},
        {"{`output`: {`window`: 1}}",
         "output.window: unknown key in this place; did you mean filter.window?"},
        {"{`pixel_mm`: 1}", "did you mean geometry.pixel_mm?"},
        {"{`geometry`: {`step`: 1}}", "did you mean geometry.angles_deg.step?"},
        {"{`geometry`: {`angles_deg`: {`stepp`: 1}}}", "did you mean geometry.angles_deg.step?"},
        {"{`geometry`: {`angles_deg`: {`stop`: 1}}}", "The keys here are start, step, range, includes_end"},
        {"{`simulation`: {`phantom`: [{`radius_mm`: 1}]}}",
         "simulation.phantom[0].radius_mm: unknown key; did you mean simulation.phantom.radii_mm?"},
        {"{`filter`: {`sharpness`: 1}}", "filter.sharpness: unknown key. The keys here are window, cutoff, "},
        {"{`filter`: {`x`: 1}}", "filter.x: unknown key. The keys here are"},
        {"{`operator`: 1}", "; a note's name starts with _"},
        {"{`filter.window`: `hann`}", "nest objects in place of dots: {`filter`: {...}}"},
        {"{``: 1}", "``: unknown key"},
        {"{`filter`: {`cutoff`: 1, `cutoff`: 0.5}}", "filter.cutoff: repeated key, first 1 and then 0.5"},
        {"{`filter`: {}, `filter`: {}}", "filter: repeated key"},
        {"{`geometry`: {`angles_deg`: {`step`: 1, `step`: 2}}}", "geometry.angles_deg.step: repeated key"},
    };
    for (int i = 0; i < COUNT_OF(examples); i++)
        expect_refusal(examples[i].input, NULL, PURPOSE_RECONSTRUCT, examples[i].words);
}

static void other_files_are_named_for_what_they_are(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"scan.LOG", "scan.LOG: not a scanner file of a known kind: Nikon .xtekct"},
        {"scan.txt", "scan.txt: line 1"},
        {".", "holds neither a scanner file nor images"},
        {"absent.json", "absent.json"},
    };
    write_text("scan.LOG", "started\n");
    write_text("scan.txt", "started\n");
    for (int i = 0; i < COUNT_OF(examples); i++) {
        struct config config;
        struct error error;
        assert_error(config_load(examples[i].input, NULL, 0, PURPOSE_ALIGN, &config, &error), &error,
                     ERROR_REFUSED, examples[i].words);
        config_free(&config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(mistakes_are_located_and_explained),
        scratch_test(a_config_cut_anywhere_is_refused),
        scratch_test(a_nul_does_not_hide_the_rest),
        scratch_test(marks_line_ends_escapes_and_notes_are_fine),
        scratch_test(wrong_names_are_refused_with_the_right_one),
        scratch_test(other_files_are_named_for_what_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
