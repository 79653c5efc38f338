/* Each key's value, default and limits. */
#include "tests/config/loading.h"

static void absent_keys_get_their_defaults(void **state)
{
    (void)state;
    struct config config = loaded(SMALLEST, NULL);
    const struct projections_config *projections = &config.projections;
    assert_string_equal(projections->files.base_folder, "job");
    assert_string_equal(projections->files.entries[0], "raw/p_*.tif");
    assert_true(projections->files.count == 1 && !projections->files.is_list);
    assert_true(projections->flats.kind == FIELD_AUTO && projections->values == VALUES_INTENSITY);
    assert_true(projections->darks.kind == FIELD_LEVEL && projections->darks.level == 0);
    assert_true(projections->bin == 1 && projections->every == 1 && projections->count == 0);
    assert_true(config.geometry.angles.kind == ANGLES_RANGE && config.geometry.angles.range_deg == 360);
    assert_true(config.geometry.scanner.pixel_mm[0] == 0.1 && config.geometry.scanner.pixel_mm[1] == 0.1);
    assert_true(config.geometry.axis_offset_origin == ORIGIN_AUTO &&
                config.geometry.axis_tilt_origin == ORIGIN_AUTO);
    assert_true(config.corrections.truncation.mode == CORRECTION_ON && config.volume.mask &&
                !config.output.overwrite);
    assert_true(config.filter.window == WINDOW_RAM_LAK && config.filter.cutoff == 1);
    assert_false(config.volume.has_voxel || config.volume.has_size || config.volume.has_center);
    assert_string_equal(config.output.path, "job/volume.tif");
    assert_true(config.compute.devices.count == 0 && config.compute.lanes == 4 && config.compute.slabs == 0);
    assert_true(config.simulation.phantom.kind == PHANTOM_SHEPP_LOGAN && config.simulation.photons == 0);
    config_free(&config);
}

static void projections_reach_their_members(void **state)
{
    (void)state;
    struct config config = loaded(
        SMALLEST,
        "projections={`files`: [`b.tif`, `a.tif`], `flats`: 6e4, `darks`: `dark/`, `allow_gaps`: true, "
        "`count`: 720.0, `rotate_deg`: 270, `flip_rows`: true, `crop`: [1, 2, 3, 4], `bin`: 2, `every`: 3}");
    const struct projections_config *projections = &config.projections;
    assert_true(projections->files.count == 2 && projections->files.is_list);
    assert_string_equal(projections->files.entries[1], "a.tif");
    assert_true(projections->flats.kind == FIELD_LEVEL && projections->flats.level == 60000);
    assert_int_equal(projections->darks.kind, FIELD_IMAGES);
    assert_string_equal(projections->darks.images.entries[0], "dark/");
    assert_true(projections->allow_gaps && projections->flip_rows && !projections->flip_columns);
    assert_true(projections->count == 720 && projections->rotate_deg == 270);
    assert_true(projections->bin == 2 && projections->every == 3);
    assert_memory_equal(projections->crop, ((int[]){1, 2, 3, 4}), sizeof projections->crop);
    config_free(&config);
}

static void geometry_reaches_its_members(void **state)
{
    (void)state;
    struct config config =
        loaded(SMALLEST, "geometry={" DISTANCES
                         ", `pixel_mm`: [0.1, 0.2], `angles_deg`: [0, -1.5], `direction`: `reversed`, "
                         "`axis_offset_px`: 1.5, `axis_tilt_deg`: `auto`, `row_offset_px`: -3, "
                         "`detector_yaw_deg`: 60, `detector_pitch_deg`: -5}");
    const struct geometry_config *geometry = &config.geometry;
    const struct scanner *scanner = &geometry->scanner;
    assert_true(scanner->source_to_axis_mm == 200 && scanner->source_to_detector_mm == 400);
    assert_true(scanner->pixel_mm[0] == 0.1 && scanner->pixel_mm[1] == 0.2);
    assert_true(geometry->axis_offset_origin == ORIGIN_GIVEN && scanner->axis_offset_px == 1.5);
    assert_true(geometry->axis_tilt_origin == ORIGIN_AUTO && scanner->axis_tilt_deg == 0);
    assert_true(scanner->row_offset_px == -3 && scanner->detector_yaw_deg == 60 &&
                scanner->detector_pitch_deg == -5);
    assert_int_equal(geometry->direction, DIRECTION_REVERSED);
    assert_true(geometry->angles.kind == ANGLES_LIST && geometry->angles.count == 2 &&
                geometry->angles.list_deg[1] == -1.5);
    config_free(&config);
}

static void the_other_sections_reach_their_members(void **state)
{
    (void)state;
    struct config config = loaded(
        SMALLEST,
        "volume={`voxel_mm`: 0.5, `size`: [262144, 2, 4194304], `center_mm`: [1, 2, -3], `mask`: false};"
        "compute={`devices`: [1, `cpu`, 1], `device_memory_mb`: 10, `host_memory_mb`: 20, `threads`: 3, "
        "`lanes`: 1, `slabs`: 5};"
        "simulation={`detector`: [64, 32], `photons`: 1e4, `seed`: 7, `phantom`: [{`radii_mm`: 2, "
        "`attenuation_per_mm`: 0.02}, "
        "{`center_mm`: [1, 2, 3], `radii_mm`: [4, 5, 6], `turn_deg`: 30, `attenuation_per_mm`: -0.01}]};"
        "filter.cutoff=0.5;corrections.truncation=false;output.overwrite=true");
    const struct grid *grid = &config.volume.grid;
    assert_true(config.volume.has_voxel && config.volume.has_size && config.volume.has_center &&
                !config.volume.mask);
    assert_true(grid->voxel_mm[2] == 0.5 && grid->size[0] == 262144 && grid->size[2] == 4194304 &&
                grid->center_mm[2] == -3);
    const struct compute_config compute = {{3, {1, DEVICE_CPU, 1}}, 10, 20, 3, 1, .slabs = 5};
    assert_memory_equal(&config.compute, &compute, sizeof compute);
    const struct simulation_config *simulation = &config.simulation;
    assert_true(simulation->detector[0] == 64 && simulation->detector[1] == 32);
    assert_true(simulation->photons == 10000 && simulation->seed == 7);
    const struct shape shapes[] = {{{0, 0, 0}, {2, 2, 2}, 0, 0.02, SHAPE_ELLIPSOID, NULL},
                                   {{1, 2, 3}, {4, 5, 6}, 30, -0.01, SHAPE_ELLIPSOID, NULL}};
    assert_true(simulation->phantom.kind == PHANTOM_LIST && simulation->phantom.list.count == 2);
    for (int i = 0; i < COUNT_OF(shapes); i++)
        assert_memory_equal(&simulation->phantom.list.shapes[i], &shapes[i],
                            offsetof(struct shape, kind) + sizeof shapes[i].kind);
    assert_true(config.filter.cutoff == 0.5 && config.corrections.truncation.mode == CORRECTION_OFF &&
                config.output.overwrite);
    config_free(&config);
}

static void words_map_to_their_enums(void **state)
{
    (void)state;
    static const struct {
        const char *settings;
        enum ramp_window window;
        enum pixel_values values;
        enum direction direction;
    } rows[] = {
        {"filter.window=shepp-logan;projections.values=transmission", WINDOW_SHEPP_LOGAN, VALUES_TRANSMISSION,
         DIRECTION_AUTO},
        {"filter.window=cosine;projections.values=attenuation;geometry.direction=as-given", WINDOW_COSINE,
         VALUES_ATTENUATION, DIRECTION_AS_GIVEN},
        {"filter.window=hamming;geometry.direction=auto", WINDOW_HAMMING, VALUES_INTENSITY, DIRECTION_AUTO},
        {"filter.window=hann;geometry.direction=reversed", WINDOW_HANN, VALUES_INTENSITY, DIRECTION_REVERSED},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        struct config config = loaded(SMALLEST, rows[i].settings);
        assert_int_equal(config.filter.window, rows[i].window);
        assert_int_equal(config.projections.values, rows[i].values);
        assert_int_equal(config.geometry.direction, rows[i].direction);
        config_free(&config);
    }
}

static void paths_are_relative_to_the_config(void **state)
{
    (void)state;
    struct config config = loaded(SMALLEST, "output.path=slices/;geometry.angles_deg=/scans/angles.txt");
    assert_string_equal(config.output.path, "job/slices/");
    assert_int_equal(config.geometry.angles.kind, ANGLES_FILE);
    assert_string_equal(config.geometry.angles.path, "/scans/angles.txt");
    config_free(&config);

    struct error error;
    write_text("here.json", with_quotes(SMALLEST).text);
    assert_ok(config_load("here.json", NULL, 0, PURPOSE_RECONSTRUCT, &config, &error), &error);
    assert_string_equal(config.projections.files.base_folder, ".");
    assert_string_equal(config.output.path, "volume.tif");
    config_free(&config);
}

static void wrong_values_are_refused(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"filter=hann", "filter: found `hann`; expected an object"},
        {"filter.window=Hann",
         "found `Hann`; expected `ram-lak`, `shepp-logan`, `cosine`, `hamming` or `hann`"},
        {"filter.cutoff=0", "found 0; expected a number above 0 and at most 1"},
        {"filter.cutoff=1.01", "found 1.01; expected"},
        {"filter.cutoff=true", "found true; expected a number"},
        {"filter.cutoff=`0.5`", "a number takes no quotes"},
        {"filter.cutoff=.5", "0.5 and 5, not .5"},
        {"geometry.axis_offset_px=+2", "0.5 and 5, not .5"},
        {"filter.cutoff=0,5", "a decimal point, not a comma"},
        {"volume.mask=1", "found 1; expected true or false"},
        {"volume.mask=`true`", "true and false take no quotes"},
        {"volume.size=512",
         "found 512; expected [x, y, z], 3 whole numbers from 1 to 262144 (the last to 4194304)"},
        {"volume.size=[1, 2]", "volume.size: found [1,2]; expected"},
        {"volume.size=[1, 2, 3,]", "this is text, not a list"},
        {"volume.size=[1, 512.7, 1]", "volume.size[1]: found 512.7; expected"},
        {"volume.size=[1, 262145, 1]", "volume.size[1]: found 262145"},
        {"volume.size=[1, 1, 4194305]", "volume.size[2]: found 4194305"},
        {"volume.size=[1, 1, null]", "volume.size[2]: is null, so it is still to be filled in"},
        {"volume.voxel_mm=-1", "expected a number above 0, or [x, y, z]"},
        {"volume.voxel_mm=1e-300", "expected a magnitude from"},
        {"volume.center_mm=[0, 0, 1e300]", "expected a magnitude from"},
        {"geometry.row_offset_px=1e999", "found a number too large to hold"},
        {"geometry.pixel_mm=[0.1, 0]", "geometry.pixel_mm[1]: found 0"},
        {"geometry.source_to_axis_mm=0", "expected a number above 0"},
        {"geometry.axis_tilt_deg=46", "expected a number from -45 to 45, or `auto`"},
        {"geometry.detector_yaw_deg=-61", "from -60 to 60"},
        {"geometry.detector_pitch_deg=auto", "from -60 to 60"},
        {"geometry.angles_deg=360", "found 360; expected an object such as {`range`: 360}"},
        {"geometry.angles_deg=[]", "found []"},
        {"geometry.angles_deg=[0, `1`]", "geometry.angles_deg[1]: found `1`"},
        {"geometry.angles_deg={`step`: 0}",
         "geometry.angles_deg.step: found 0; expected a number other than 0"},
        {"geometry.angles_deg.range=0", "other than 0"},
        {"projections.count=3000000000", "expected a whole number from 1 to 4000000"},
        {"projections.bin=0", "found 0"},
        {"projections.crop=[0, 0, -1, 0]", "projections.crop[2]: found -1"},
        {"projections.rotate_deg=-90", "expected 0, 90, 180 or 270"},
        {"projections.rotate_deg=false", "expected 0, 90, 180 or 270"},
        {"projections.files=[]", "found []; expected a pattern"},
        {"projections.files=[`a.tif`, 2]", "projections.files[1]: found 2"},
        {"projections.flats=0", "expected `auto`, a number above 0, or a pattern"},
        {"projections.darks=auto", "found `auto`; expected a number, or a pattern"},
        {"output.path=", "found ``; expected a path"},
        {"output.path=a\tb.tif", "found a control character in the path"},
        {"compute.threads=1025", "from 1 to 1024"},
        {"compute.lanes=3", "expected 1, 2 or 4"},
        {"compute.devices=gpu", "expected `auto`, `cpu`, or a list"},
        {"compute.devices=[]", "found []"},
        {"compute.devices=[0, -1]", "compute.devices[1]: found -1"},
        {"simulation.detector=[262145, 1]", "simulation.detector[0]: found 262145"},
        {"simulation.phantom=[3]", "simulation.phantom[0]: found 3"},
        {"simulation.phantom=[{`radii_mm`: 1}]", "simulation.phantom[0].attenuation_per_mm: is missing"},
    };
    for (int i = 0; i < COUNT_OF(examples); i++)
        expect_refusal(SMALLEST, examples[i].input, PURPOSE_RECONSTRUCT, examples[i].words);
}

static void the_workers_are_limited(void **state)
{
    (void)state;
    char list[256] = "compute.devices=[0";
    for (int i = 0; i < MOST_WORKERS; i++)
        text_append(list, sizeof list, ",0");
    text_append(list, sizeof list, "]");
    expect_refusal(SMALLEST, list, PURPOSE_RECONSTRUCT, "found 65 workers; expected at most 64");
}

static void null_is_still_to_be_filled_in(void **state)
{
    (void)state;
    expect_refusal(
        "{`geometry`: {`pixel_mm`: null}}", NULL, PURPOSE_RECONSTRUCT,
        "job/scan.json: geometry.pixel_mm: is null, so it is still to be filled in; expected a number");
    expect_refusal("{`volume`: null}", NULL, PURPOSE_RECONSTRUCT, "volume: is null");
}

static void the_output_takes_an_encoding(void **state)
{
    (void)state;
    struct config config =
        loaded(SMALLEST, "output.type=uint8;output.range=[-1000, 3000];output.water_per_mm=0.02");
    const struct encoding *encoding = &config.output.encoding;
    assert_true(encoding->type == VOXEL_UINT8 && encoding->water_per_mm == 0.02);
    assert_true(encoding->range[0] == -1000 && encoding->range[1] == 3000);
    assert_true(config.output.report && !config.output.compress);
    config_free(&config);
    static const char *const wrong[] = {"output.range=[1, 1]", "output.range=[2, 1]", "output.range=[0, `1`]",
                                        "output.range=[0, 1, 2]", "output.range=1"};
    for (int i = 0; i < COUNT_OF(wrong); i++)
        expect_refusal(SMALLEST, wrong[i], PURPOSE_RECONSTRUCT, "low below high");
}

static void corrections_take_a_switch_or_settings(void **state)
{
    (void)state;
    struct config config = loaded(SMALLEST, "corrections={`zingers`: true, `rings`: {`width_px`: 9}, "
                                            "`beam_hardening`: [1, 0.25]}");
    assert_string_equal(printed(&config, "corrections").text,
                        with_quotes("{`truncation`:true,`bad_pixels`:true,`zingers`:{`sigmas`:6},"
                                    "`rings`:{`width_px`:9},`flux`:`auto`,`drift`:`auto`,"
                                    "`stack`:true,`cone`:true,`beam_hardening`:[1,0.25]}")
                            .text);
    config_free(&config);
    expect_refusal(SMALLEST, "corrections.rings={`width`: 9}", PURPOSE_RECONSTRUCT, "width_px");
    expect_refusal(SMALLEST, "corrections.flux=1", PURPOSE_RECONSTRUCT, "true, false, or an object");
    expect_refusal(SMALLEST, "corrections.beam_hardening=[0, 0]", PURPOSE_RECONSTRUCT, "all zeros");
    expect_refusal(SMALLEST, "corrections.beam_hardening=[1, `a`]", PURPOSE_RECONSTRUCT, "beam_hardening[1]");
    expect_refusal(SMALLEST, "projections.raw={}", PURPOSE_RECONSTRUCT, "projections.raw.size: is missing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(absent_keys_get_their_defaults),
        scratch_test(projections_reach_their_members),
        scratch_test(geometry_reaches_its_members),
        scratch_test(the_other_sections_reach_their_members),
        scratch_test(words_map_to_their_enums),
        scratch_test(paths_are_relative_to_the_config),
        scratch_test(wrong_values_are_refused),
        scratch_test(the_workers_are_limited),
        scratch_test(null_is_still_to_be_filled_in),
        scratch_test(the_output_takes_an_encoding),
        scratch_test(corrections_take_a_switch_or_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
