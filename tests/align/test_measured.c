/* Scans from real scanners. Their configs' values were fitted independently, to about 0.2 px. */
#include "tests/align/aligner.h"

struct variant {
    const char *settings[3];
    double offset_px, tilt_deg;
    enum direction direction;
};

static struct alignment assert_variant(const char *config, const struct variant *variant, double tolerance_px)
{
    const struct run run = {.settings = {"geometry.axis_offset_px=auto", "geometry.axis_tilt_deg=auto",
                                         "geometry.direction=auto", variant->settings[0],
                                         variant->settings[1], variant->settings[2]}};
    struct alignment found;
    struct error error;
    assert_ok(try_aligning(path_under("FDK_SHARED_DIR", config).text, &run, &found, &error), &error);
    assert_true(found.axis_offset_px.is_confident && found.is_direction_confident);
    assert_near(found.axis_offset_px.value, variant->offset_px, tolerance_px);
    assert_int_equal(found.direction, variant->direction);
    return found;
}

static void a_full_turn_with_noise_and_rings(void **state)
{
    (void)state;
    const struct variant variants[] = {
        {{NULL}, 1.03, -0.83, DIRECTION_AS_GIVEN},
        {{"geometry.angles_deg={\"step\":2}"}, 1.03, -0.83, DIRECTION_REVERSED},
        {{"projections.flip_columns=true"}, -1.03, 0.83, DIRECTION_REVERSED},
        {{"projections.flip_rows=true", "projections.bin=2", "projections.every=2"},
         1.03,
         0.83,
         DIRECTION_AS_GIVEN},
        /* An offset detector. */
        {{"projections.crop=[65,0,0,0]"}, 1.03, -0.83, DIRECTION_AS_GIVEN},
    };
    for (int i = 0; i < COUNT_OF(variants); i++)
        assert_near(assert_variant("scans/cylinder/config.json", &variants[i], 0.25).axis_tilt_deg.value,
                    variants[i].tilt_deg, 0.2);
}

static void a_short_scan_of_eight_bits(void **state)
{
    (void)state;
    const struct variant variants[] = {
        {{NULL}, 0.6, 0, DIRECTION_AS_GIVEN},
        {{"geometry.angles_deg={\"step\":-0.8}"}, 0.6, 0, DIRECTION_REVERSED},
        {{"projections.flip_columns=true"}, -0.6, 0, DIRECTION_REVERSED},
        {{"projections.flip_rows=true", "projections.crop=[40,20,15,45]"}, 0.6, 0, DIRECTION_AS_GIVEN},
    };
    for (int i = 0; i < COUNT_OF(variants); i++)
        assert_variant("scans/molar/config.json", &variants[i], 0.3);
}

int main(void)
{
    if (!path_under("FDK_SHARED_DIR", "scans").text[0])
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_turn_with_noise_and_rings),
        cmocka_unit_test(a_short_scan_of_eight_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
