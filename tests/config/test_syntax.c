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
        {"{`a`: `C:\\temp\\new`}", "column 10: this backslash makes a control character"},
        {"{`a`: `raw\\u0000.tif`}", "makes a control character"},
        {"{`_note`: `x`, `a`: `raw\\new`}", "makes a control character"},
        {"{`a`: `slices\\`}", "column 14: this backslash hides the closing quote"},
        {"{`a`: `raw\\", "starts no valid escape"},
        {"{`a`: `raw\n}", "column 7: this string has no closing"},
        {"{`a`: `a\tb`}", "a tab or another control character"},
        {"{`a`: `\\ud800`}", "half a surrogate pair"},
        {"{`a`: 0,1}", "column 8: found a decimal comma"},
        {"{`a`: [0,5; 1,5]}", "column 9: found a decimal comma in a list"},
        {"{`geometry`: {`_`: [0,1],\n `pixel_mm`: [0,1]}}", "line 2, column 16: if this is a decimal comma"},
        {"{`volume`: {`voxel_mm`: [1,25, 1,25, 2]}}", "line 1, column 27: if this is a decimal comma"},
        {"{`filter`: {`cutoff`: `1,0`}}", "line 1, column 25: if this is a decimal comma"},
        {"{`a`: 1 % mm\n}", "column 9: JSON has no comments"},
        {"{`a`: `\\\\nas\\scans`}", "column 13: this backslash starts no valid escape"},
        {"{'a': 1}", "column 2: found a single quote"},
        {"{`a`: \u201cb\u201d}", "found a curly quote"},
        {"{`a`:\u00a01}", "no-break or invisible space"},
        {"{`a`: \u22121}", "typographic dash"},
        {"{`a`: NaN}", "no NaN or Infinity"},
        {"{`a`: -Infinity}", "no NaN or Infinity"},
        {"{`a`: 010}", "leading zeros"},
        {"{`a`: +1}", "cannot start with +"},
        {"{`a`: .5}", "digits on both sides"},
        {"{`a`: -.5}", "digits on both sides"},
        {"{`a`: 1.}", "digits on both sides"},
        {"{`a`: 1e}", "exponent has no digits"},
        {"{`a`: 200 mm}", "column 11: found text after a number"},
        {"{`a`: True}", "found True; expected a JSON value"},
        {"{`a`: info.txt}", "found info.txt; expected a JSON value"},
        {"{a: 1}", "found a; expected a key in double quotes"},
        {"{`a` = 1}", "expected a colon"},
        {"{`a`: 1\n `b`: 2}", "line 2, column 2: found `b`; expected a comma or }"},
        {"{`a`: [1 2]}", "expected a comma or ]"},
        {"{`a`: {}", "the text ends; expected a comma or }"},
        {"{`a`:1}},`b`:2}", "column 8: found }; expected nothing after the end"},
        {"", "empty"},
        {" \n", "job/scan.json: is empty"},
        {"[1]", "found [1]; expected an object at the top level"},
        {"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "column 33: lists and objects are nested too deeply"},
    };
    for (int i = 0; i < COUNT_OF(examples); i++)
        expect_refusal(examples[i].input, NULL, PURPOSE_RECONSTRUCT, examples[i].words);
}

static void the_commas_of_a_plain_list_are_not_suspected(void **state)
{
    (void)state;
    static const char *const configs[] = {"{`volume`: {`voxel_mm`: [1.0,20]}}",
                                          "{`volume`: {`size`: [0,8, 8]}}",
                                          "{`volume`: {`center_mm`: [0,0,0], `voxel_mm`: 0}}"};
    for (int i = 0; i < COUNT_OF(configs); i++) {
        struct config config;
        struct error error;
        assert_error(load(configs[i], NULL, PURPOSE_ALIGN, &config, &error), &error, ERROR_REFUSED,
                     "volume.");
        require(!strstr(error.message, "comma"), "%s", error.message);
        config_free(&config);
    }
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
        "`geometry`: {`_by`: 1, " DISTANCES ", `pixel_mm`: 1E-1, `angles_deg`: {`_`: 0, `step`: -2e+0}},\r\n"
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
        {"scan.LOG", "scan.LOG: not a scanner's file; expected a Nikon .xtekct"},
        {"scan.txt", "scan.txt: line 1"},
        {".", "holds neither a scanner's file nor images"},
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
        scratch_test(the_commas_of_a_plain_list_are_not_suspected),
        scratch_test(a_config_cut_anywhere_is_refused),
        scratch_test(a_nul_does_not_hide_the_rest),
        scratch_test(marks_line_ends_escapes_and_notes_are_fine),
        scratch_test(wrong_names_are_refused_with_the_right_one),
        scratch_test(other_files_are_named_for_what_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
