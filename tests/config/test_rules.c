/* Rules between keys, and --set. */
#include "tests/config/loading.h"

#include <stdlib.h>
#include <string.h>

#define VECTORS "geometry={`vectors`: `v.txt`}"
#define MATRICES "geometry={`matrices`: `m.txt`, `pixel_mm`: 1}"
#define DETECTOR "simulation.detector=[8, 8]"

static void keys_that_disagree_are_refused(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"geometry.angles_deg.step=1", "geometry.angles_deg: has both step and range"},
        {"geometry.angles_deg={`start`: 1}", "has neither step nor range"},
        {"geometry.angles_deg={`step`: 1, `includes_end`: true}", "has includes_end with step"},
        {"geometry.source_to_axis_mm=401",
         "found 400, less than geometry.source_to_axis_mm (401); the two are probably swapped"},
        {"geometry.vectors=v.txt", "geometry.source_to_axis_mm: cannot be used with geometry.vectors"},
        {VECTORS ";geometry.matrices=m.txt", "geometry.matrices: cannot be used with geometry.vectors"},
        {VECTORS ";geometry.direction=auto", "geometry.direction: cannot be used with"},
        {MATRICES ";geometry.axis_offset_px=0",
         "geometry.axis_offset_px: cannot be used with geometry.matrices"},
        {VECTORS ";geometry.shifts_px=[1]", "geometry.shifts_px: cannot be used with geometry.vectors"},
        {"geometry={`vectors`: [[1, 2, 3]]}", "geometry.vectors[0]: found [1,2,3]"},
        {"geometry.shift_factor=-1", "geometry.shift_factor: has no effect without geometry.shifts_px"},
        {"geometry={`matrices`: `m.txt`}", "geometry.pixel_mm: is missing, and matrices do not hold it"},
        {"projections.values=attenuation;projections.flats=flat.tif",
         "projections.flats: would be ignored, since projections.values is `attenuation`"},
        {"projections.values=transmission;projections.darks=3", "projections.darks: would be ignored"},
        {"projections.values=transmission;projections.darks=dark.tif", "projections.darks: would be ignored"},
        {"projections.flats=100;projections.darks=100",
         "found 100; expected a level above that of projections.darks (100)"},
    };
    for (int i = 0; i < COUNT_OF(examples); i++)
        expect_refusal(SMALLEST, examples[i].input, PURPOSE_RECONSTRUCT, examples[i].words);
}

static void each_purpose_has_its_needs(void **state)
{
    (void)state;
    static const struct {
        enum config_purpose purpose;
        const char *settings, *missing;
    } rows[] = {
        {PURPOSE_ALIGN, "projections=null", "projections.files: is missing"},
        {PURPOSE_ALIGN, "geometry=null", "geometry.source_to_axis_mm: is missing; expected a number above 0"},
        {PURPOSE_ALIGN, "geometry.source_to_detector_mm=null", "geometry.source_to_detector_mm: is missing"},
        {PURPOSE_ALIGN, "geometry.pixel_mm=null", "geometry.pixel_mm: is missing"},
        {PURPOSE_ALIGN, "geometry.angles_deg=null", "geometry.angles_deg: is missing"},
        {PURPOSE_ALIGN, "output=null", NULL},
        {PURPOSE_RECONSTRUCT, "output=null", "output.path: is missing"},
        {PURPOSE_RECONSTRUCT, "geometry.source_to_axis_mm=400", NULL},
        {PURPOSE_RECONSTRUCT, VECTORS ";geometry.pixel_mm=1;geometry.direction=as-given", NULL},
        {PURPOSE_RECONSTRUCT, "projections.values=attenuation;projections.flats=auto;projections.darks=0",
         NULL},
        {PURPOSE_SIMULATE, "projections.count=9",
         "simulation.detector: is missing, and a simulation needs it"},
        {PURPOSE_SIMULATE, DETECTOR, "projections.count: is missing"},
        {PURPOSE_SIMULATE, DETECTOR ";projections.count=9;output=null", NULL},
        {PURPOSE_SIMULATE, DETECTOR ";geometry.angles_deg=[0, 1]", NULL},
        {PURPOSE_SIMULATE, DETECTOR ";geometry.angles_deg=angles.txt", NULL},
        {PURPOSE_SIMULATE, DETECTOR ";" MATRICES, NULL},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].missing) {
            expect_refusal(SMALLEST, rows[i].settings, rows[i].purpose, rows[i].missing);
            continue;
        }
        struct config config;
        struct error error;
        assert_ok(load(SMALLEST, rows[i].settings, rows[i].purpose, &config, &error), &error);
        config_free(&config);
    }
}

static void settings_add_replace_and_remove(void **state)
{
    (void)state;
    struct config config = loaded(
        "{" PROJECTIONS ", `geometry`: {" DISTANCES
        ", `pixel_mm`: null, `angles_deg`: null}, `filter`: {`cutoff`: 0.5}}",
        "geometry.pixel_mm=2;geometry.pixel_mm=3;geometry.angles_deg.start=90;geometry.angles_deg.step=1;"
        "filter.cutoff=null;volume.size=null;output.path=a=b.tif;projections.files=[ab]*.tif;_why.not=x");
    assert_true(config.geometry.scanner.pixel_mm[1] == 3 && config.filter.cutoff == 1);
    assert_true(config.geometry.angles.kind == ANGLES_STEP && config.geometry.angles.start_deg == 90);
    assert_string_equal(config.output.path, "job/a=b.tif");
    assert_string_equal(config.projections.files.entries[0], "[ab]*.tif");
    config_free(&config);
}

static void malformed_settings_are_refused(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"filter.window", "--set filter.window: expected section.key=value"},
        {"=1", "expected section.key=value"},
        {"filter..window=1", "expected section.key=value"},
        {"filter.=1", "expected section.key=value"},
        {"geometry.pixel_mm.x=1", "pixel_mm is 0.1, which holds no keys"},
        {"geometry.angles_deg={range:360}", "the value is not valid JSON: line 1, column 2"},
        {"filter.windw=hann",
         "--set filter.windw=hann: filter.windw: unknown key; did you mean filter.window?"},
        {"filter.windw=null", "did you mean filter.window?"},
        {"filtr.window=null", "filtr: unknown key; did you mean filter?"},
        {"filter.window.x=null", "filter.window holds no keys"},
    };
    for (int i = 0; i < COUNT_OF(examples); i++)
        expect_refusal(SMALLEST, examples[i].input, PURPOSE_RECONSTRUCT, examples[i].words);
}

static void a_refusal_starts_with_its_source(void **state)
{
    (void)state;
    static const struct {
        const char *json, *settings, *start;
    } rows[] = {
        {SMALLEST, "filter.cutoff=3;filter.cutoff=2;volume.mask=true",
         "--set filter.cutoff=2: filter.cutoff: "},
        {SMALLEST, "volume.size=[0,1,1]", "--set volume.size=[0,1,1]: volume.size[0]: "},
        {"{`filter`: {`cutoff`: 2}}", "filter.window=hann", "job/scan.json: filter.cutoff: "},
        {SMALLEST, "geometry.angles_deg.step=1", "job/scan.json with --set geometry.angles_deg.step=1: "},
        {SMALLEST, "geometry.source_to_axis_mm=500",
         "job/scan.json with --set geometry.source_to_axis_mm=500: "},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        struct config config;
        struct error error;
        assert_false(load(rows[i].json, rows[i].settings, PURPOSE_RECONSTRUCT, &config, &error));
        require(strncmp(error.message, rows[i].start, strlen(rows[i].start)) == 0, "%s", error.message);
        config_free(&config);
    }
}

static bool read_text(const char *json, struct config_request request, struct config *config,
                      struct error *error)
{
    const struct path text = with_quotes(json);
    request.json = text.text;
    return config_read(&request, config, error);
}

static void text_takes_its_paths_from_the_folder(void **state)
{
    (void)state;
    struct config config;
    struct error error;
    assert_ok(read_text(SMALLEST, (struct config_request){.folder = "job"}, &config, &error), &error);
    assert_string_equal(config.output.path, "job/volume.tif");
    assert_string_equal(config.projections.files.base_folder, "job");
    config_free(&config);
    assert_ok(read_text(SMALLEST, (struct config_request){0}, &config, &error), &error);
    assert_string_equal(config.output.path, "volume.tif");
    config_free(&config);
    assert_error(read_text(SMALLEST, (struct config_request){.path = "a.json"}, &config, &error), &error,
                 ERROR_REFUSED, "either as a path or as JSON text");
    config_free(&config);
}

static void arrays_replace_the_keys_of_files(void **state)
{
    (void)state;
    struct config_request request = {
        .has_projections = true, .has_flats = true, .has_darks = true, .returns_arrays = true};
    struct config config;
    struct error error;
    assert_ok(read_text("{" GEOMETRY "}", request, &config, &error), &error);
    assert_null(config.output.path);
    assert_int_equal(config.projections.values, VALUES_INTENSITY);
    assert_int_equal(config.projections.flats.kind, FIELD_IMAGES);
    assert_int_equal(config.projections.darks.kind, FIELD_IMAGES);
    assert_int_equal(config.projections.files.count + config.projections.flats.images.count, 0);

    /* What is printed reads back with the arrays, and asks for the files without them. */
    char *again = text_format("{" GEOMETRY ", `projections`: %s}", printed(&config, "projections").text);
    config_free(&config);
    assert_ok(read_text(again, request, &config, &error), &error);
    config_free(&config);
    assert_error(read_text(again, (struct config_request){.has_projections = true}, &config, &error), &error,
                 ERROR_REFUSED, "projections.flats: is null");
    config_free(&config);
    free(again);

    static const struct example refused[] = {
        {"scanner=a.xtekct", "scanner: would be ignored, since the projections are given as an array"},
        {"projections.files=a.tif", "projections.files: would be ignored"},
        {"projections.raw.size=[4,4]", "projections.raw: would be ignored"},
        {"projections.allow_gaps=true", "projections.allow_gaps: would be ignored"},
        {"projections.flats=100", "projections.flats: would be ignored, since the flat fields"},
        {"projections.darks=0", "projections.darks: would be ignored, since the dark fields"},
        {"projections.values=attenuation", "projections.flats: would be ignored, since projections.values"},
    };
    request.setting_count = 1;
    for (int i = 0; i < COUNT_OF(refused); i++) {
        request.settings = &refused[i].input;
        assert_error(read_text("{" GEOMETRY "}", request, &config, &error), &error, ERROR_REFUSED,
                     refused[i].words);
        config_free(&config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(keys_that_disagree_are_refused),   scratch_test(each_purpose_has_its_needs),
        scratch_test(settings_add_replace_and_remove),  scratch_test(malformed_settings_are_refused),
        scratch_test(a_refusal_starts_with_its_source), scratch_test(text_takes_its_paths_from_the_folder),
        scratch_test(arrays_replace_the_keys_of_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
