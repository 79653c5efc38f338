/* Properties that must hold for any geometry and settings, tested on random ones from fixed seeds. */
#include "config/resolved.h"
#include "io/text/text_file.h"
#include "tests/engine/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUNDS (skips_slow_tests() ? 12 : 36)
enum scan_kind { SCAN_FULL, SCAN_SHORT, SCAN_OFFSET, SCAN_KINDS };

struct scene {
    struct path settings;
    size_t samples;
};

#define ADD(scene, ...) text_append((scene)->settings.text, sizeof(scene)->settings.text, __VA_ARGS__)
#define PICK(seed, ...)                                                                                      \
    ((const char *[]){__VA_ARGS__})[random_whole(seed, 0, COUNT_OF(((const char *[]){__VA_ARGS__})) - 1)]

/* One draw a statement, since C leaves the order of a call's arguments open. */
static void add_number(struct scene *scene, uint64_t *seed, const char *before, double low, double high)
{
    ADD(scene, "%s%.17g", before, random_between(seed, low, high));
}

/* The rounds combine every kind of scan with both symmetries, and with an untilted and a tilted detector. */
static struct scene random_scene(int round, uint64_t *seed)
{
    const enum scan_kind kind = round % SCAN_KINDS;
    const bool is_near = round / SCAN_KINDS % 2, is_tilted = round / (2 * SCAN_KINDS) % 3;
    const int columns = random_whole(seed, 33, 56), rows = random_whole(seed, 17, 32),
              views = 4 * random_whole(seed, 8, 14) + (round % 5 == 4), width = random_whole(seed, 12, 21);
    struct scene scene = {.samples = (size_t)columns * (size_t)rows * (size_t)views};
    ADD(&scene, "compute={\"devices\":\"cpu\",\"threads\":2,\"symmetry\":\"%s\"}",
        is_near ? "near" : "exact");
    ADD(&scene,
        " projections={\"files\":\"views.raw\",\"values\":\"attenuation\",\"raw\":{\"size\":[%d,%d],"
        "\"type\":\"float32\"}}",
        columns, rows);
    ADD(&scene, " projections.rotate_deg=%s", PICK(seed, "0", "180"));
    add_number(&scene, seed, " geometry.source_to_axis_mm=", 120, 250);
    add_number(&scene, seed, " geometry.source_to_detector_mm=", 300, 500);
    add_number(&scene, seed, " geometry.pixel_mm=[", 0.8, 1.2);
    add_number(&scene, seed, ",", 0.8, 1.2);
    add_number(&scene, seed, "] geometry.angles_deg.start=", -180, 180);
    if (kind == SCAN_SHORT)
        add_number(&scene, seed, " geometry.angles_deg.range=", 205, 300);
    ADD(&scene, " geometry.direction=%s", PICK(seed, "as-given", "reversed"));
    const double side = random_whole(seed, 0, 1) ? columns : -columns;
    add_number(&scene, seed, " geometry.axis_offset_px=", kind == SCAN_OFFSET ? 0.25 * side : 0,
               (kind == SCAN_OFFSET ? 0.35 : 0.02) * side);
    if (is_tilted) {
        add_number(&scene, seed, " geometry.axis_tilt_deg=", -4, 4);
        add_number(&scene, seed, " geometry.row_offset_px=", -2, 2);
    }
    if (is_tilted && round % 4 == 0) {
        add_number(&scene, seed, " geometry.detector_yaw_deg=", -3, 3);
        add_number(&scene, seed, " geometry.detector_pitch_deg=", -3, 3);
    }
    ADD(&scene, " filter.window=%s", PICK(seed, "ram-lak", "shepp-logan", "cosine", "hamming", "hann"));
    add_number(&scene, seed, " filter.cutoff=", 0.5, 1);
    ADD(&scene, " volume.size=[%d,%d,%d]", width, width + (round % 7 == 6), random_whole(seed, 4, 9));
    add_number(&scene, seed, " volume.voxel_mm=", 0.3, 0.5);
    return scene;
}

static void write_config(void)
{
    write_text("config.json",
               "{\"geometry\": {\"angles_deg\": {\"range\": 360}}, \"output\": {\"path\": \"volume.tif\"}}");
}

/* Noise about 0. With an offset it would be a level background darker than air, which is refused. */
static float *random_views(const struct scene *scene, uint64_t *seed)
{
    float *views = allocate_zeroed(scene->samples, sizeof *views);
    for (size_t i = 0; i < scene->samples; i++)
        views[i] = (float)random_between(seed, -0.5, 0.5);
    return views;
}

static struct trial *reconstruct(const struct scene *scene, const float *views)
{
    write_bytes("views.raw", views, scene->samples * sizeof *views);
    return trial_run(trial_prepare("%s", scene->settings.text));
}

/* The projections are pure noise, so any data-dependent step would break the linearity. */
static void reconstruction_is_linear(void **state)
{
    (void)state;
    write_config();
    int kinds_of_lanes = 0, resampled = 0;
    double worst = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t seed = 1000 + (uint64_t)round * 7919;
        struct scene scene = random_scene(round, &seed);
        ADD(&scene, " corrections={\"truncation\":false,\"bad_pixels\":false,\"zingers\":false,\"flux\":"
                    "false,\"cone\":false}");
        const double a = random_between(&seed, 0.3, 3), b = random_between(&seed, -2, 2);
        float *p = random_views(&scene, &seed), *q = random_views(&scene, &seed);
        struct trial *of_p = reconstruct(&scene, p), *of_q = reconstruct(&scene, q);
        for (size_t i = 0; i < scene.samples; i++)
            p[i] = (float)(a * p[i] + b * q[i]);
        struct trial *of_sum = reconstruct(&scene, p);

        const struct parameters *parameters = &of_sum->job.parameters;
        double largest = 0, largest_error = 0;
        for (size_t i = 0; i < grid_slice_voxels(&parameters->grid) * (size_t)parameters->grid.size[2]; i++) {
            const double error = fabs(of_sum->voxels[i] - a * of_p->voxels[i] - b * of_q->voxels[i]);
            require(isfinite(error), "%s: a voxel is not finite", scene.settings.text);
            largest = fmax(largest, fabs(a * of_p->voxels[i]) + fabs(b * of_q->voxels[i]));
            largest_error = fmax(largest_error, error);
        }
        require(largest > 0.01 && largest_error < 1e-5 * largest, "%s: off by %g of %g", scene.settings.text,
                largest_error, largest);
        worst = fmax(worst, largest_error / largest);
        kinds_of_lanes |= parameters->layout.lanes;
        resampled += parameters->row.is_resampled;
        trial_free(of_p), trial_free(of_q), trial_free(of_sum);
        free(p), free(q);
    }
    print_message("at worst %.2g of the largest voxel; %d rounds resample their rows\n", worst, resampled);
    assert_int_equal(kinds_of_lanes, 1 | 4);
    assert_in_range(resampled, 1, ROUNDS - 1);
}

/* Each option is omitted half of the time, and some are "auto". */
static void add_random_options(struct scene *scene, uint64_t *seed)
{
    static const char *const options[] = {"volume.size=null",
                                          "volume.voxel_mm=null",
                                          "volume.mask=false",
                                          "volume.center_mm=[0.1,-0.7,0.30000000000000004]",
                                          "projections.crop=[1,2,2,0]",
                                          "projections.flip_rows=true",
                                          "corrections.truncation=false",
                                          "corrections.beam_hardening=[1,0.07,1e-3]",
                                          "corrections.rings={\"width_px\":3}",
                                          "corrections.zingers={\"sigmas\":7.5}",
                                          "output.water_per_mm=0.0193",
                                          "compute.lanes=2",
                                          "compute.slabs=3"};
    for (int i = 0; i < COUNT_OF(options); i++)
        if (random_whole(seed, 0, 1))
            ADD(scene, " %s", options[i]);
    ADD(scene, " %s",
        PICK(seed, "compute.symmetry=auto", "geometry.axis_offset_px=auto", "geometry.direction=auto",
             "projections.bin=2", "output.report=false"));
}

/* The saved config, without the record of what was requested, which differs once every "auto" is resolved,
 * and so without the checksum. */
static char *save(const struct trial *trial)
{
    struct error error;
    char *text = NULL;
    assert_ok(
        resolved_config_save(&trial->job.config, &trial->config, "", "", NULL, NULL, "config.json", &error) &&
            text_file_read("config.json", &text, &error),
        &error);
    char *note = strstr(text, "\"_asked\"");
    require(note, "no note in %s", text);
    *note = '\0';
    char *checksum = strstr(text, "crc32:");
    require(checksum, "no checksum in %s", text);
    memset(checksum + strlen("crc32:"), '0', 8);
    return text;
}

static void the_resolved_config_reads_back_unchanged(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t seed = 2000 + (uint64_t)round * 7919;
        struct scene scene = random_scene(round, &seed);
        add_random_options(&scene, &seed);
        write_config();
        float *views = random_views(&scene, &seed);
        struct trial *first = reconstruct(&scene, views);
        char *text = save(first);

        const char *changed_key = NULL;
        struct error error;
        assert_ok(resolved_config_compare(&first->config, "config.json", &changed_key, &error), &error);
        require(!changed_key, "%s: %s seems changed", scene.settings.text, changed_key);

        /* Equal text alone would miss a key that is never written. */
        struct trial *second = trial_run(trial_prepare("%s", ""));
        assert_same_bits(second, first, scene.settings.text);
        char *again = save(second);
        assert_string_equal(again, text);
        trial_free(first), trial_free(second);
        free(text), free(again), free(views);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(reconstruction_is_linear),
        scratch_test(the_resolved_config_reads_back_unchanged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
