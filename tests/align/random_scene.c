#include "tests/align/random_scene.h"

#include <math.h>
#include <stdio.h>

const char *const SCAN_KIND_NAMES[SCAN_KINDS] = {"full turn", "short scan", "half turn", "offset detector",
                                                 "tiny"};

static bool chance(uint64_t *seed, double share)
{
    return random_fraction(seed) < share;
}

static double random_scale(uint64_t *seed, double least, double most)
{
    return exp(random_between(seed, log(least), log(most)));
}

/* A few ellipsoids, rods and blobs, some of which may leave the field of view. */
static void draw_bodies(uint64_t *seed, struct random_scene *drawn)
{
    const int count = (int)random_scale(seed, 1, COUNT_OF(drawn->bodies));
    const double reach_mm = random_between(seed, 2, 13);
    for (struct body *body = drawn->bodies; body < drawn->bodies + count; body++) {
        const double size_mm = random_scale(seed, 0.5, body == drawn->bodies ? 20 : 5);
        for (int i = 0; i < 3; i++) {
            body->center_mm[i] = random_between(seed, -reach_mm, reach_mm) / (size_mm > 5 ? 4 : 1);
            body->radii_mm[i] = size_mm * random_between(seed, 0.6, 1);
        }
        body->radii_mm[2] = chance(seed, 0.25) ? 1e4 : body->radii_mm[2];
        body->turn_deg = random_between(seed, 0, 180);
        body->per_mm = random_scale(seed, 0.01, 0.06);
        body->is_blob = size_mm < 5 && chance(seed, 0.2);
    }
    drawn->sample = (struct sample){drawn->bodies, count};
    drawn->scene.sample = &drawn->sample;
}

static void draw_sample(uint64_t *seed, struct random_scene *drawn)
{
    const struct sample *const samples[] = {&SPHERES,      &BLOBS,          &HEAD,          &PEBBLES,
                                            &WIDE_ROD,     &CENTRED_SPHERE, &RAISED_SPHERE, &CENTRED_ROD,
                                            &CENTRED_TUBE, &WOBBLING_ROD,   &PINS,          &SLEEVE};
    drawn->scene.sample = samples[(int)(random_fraction(seed) * COUNT_OF(samples))];
    if (chance(seed, 0.5))
        draw_bodies(seed, drawn);
}

static void draw_scanner(enum scan_kind kind, uint64_t *seed, struct scene *scene)
{
    const bool is_tiny = kind == SCAN_TINY;
    scene->columns = (int)(is_tiny ? random_scale(seed, 8, 64) : random_scale(seed, 48, 200));
    scene->rows =
        (int)(is_tiny || chance(seed, 0.15) ? random_scale(seed, 1, 40) : random_scale(seed, 16, 80));
    scene->views = (int)(is_tiny ? random_scale(seed, 2, 90) : random_scale(seed, 45, 240));
    scene->source_to_axis_mm = random_scale(seed, 40, 600);
    scene->start_deg = random_between(seed, 0, 360);
    const double fan_deg = 2 * atan(16 / scene->source_to_axis_mm) * 180 / M_PI;
    double arc_deg = 360;
    if (kind == SCAN_SHORT || (is_tiny && chance(seed, 0.3)))
        arc_deg = 180 + fan_deg + random_scale(seed, 1, 90);
    if (kind == SCAN_HALF_TURN) {
        arc_deg = 180;
        if (chance(seed, 0.5))
            scene->source_to_axis_mm = random_scale(seed, 500, 1e6);
    }
    scene->step_deg = (chance(seed, 0.5) ? 1 : -1) * arc_deg / scene->views;
    scene->row_offset_px = chance(seed, 0.3) ? random_between(seed, -0.4, 0.4) * scene->rows : 0;
    scene->photons = chance(seed, 0.35) ? -1 : random_scale(seed, 500, 50000);
    if (scene->photons > 0) {
        scene->rings = chance(seed, 0.2) ? 0.005 : 0;
        scene->shading = chance(seed, 0.2) ? 0.1 : 0;
    }
}

static void draw_window(enum scan_kind kind, uint64_t *seed, struct random_scene *drawn)
{
    const struct scene *scene = &drawn->scene;
    int crop[4] = {0};
    for (int i = 0; i < 4 && chance(seed, 0.25); i++)
        crop[i] = (int)(random_between(seed, 0, 0.15) * (i % 2 ? scene->rows : scene->columns));
    if (kind == SCAN_OFFSET_DETECTOR) {
        const int overlap = (int)random_scale(seed, 3, scene->columns / 3.0);
        crop[chance(seed, 0.5) ? 0 : 2] = scene->columns / 2 - overlap;
    }
    snprintf(drawn->settings[0], sizeof drawn->settings[0], "projections.crop=[%d,%d,%d,%d]", crop[0],
             crop[1], crop[2], crop[3]);
    drawn->run.settings[0] = drawn->settings[0];
    if (scene->rows >= 8 && scene->columns >= 48 && chance(seed, 0.2))
        drawn->run.settings[1] = chance(seed, 0.7) ? "projections.bin=2" : "projections.bin=3";
}

void random_scene_draw(enum scan_kind kind, int seed, struct random_scene *drawn)
{
    uint64_t state = 1 + (uint64_t)seed * SCAN_KINDS + kind;
    for (int i = 0; i < 4; i++)
        random_fraction(&state);
    *drawn = (struct random_scene){.scene.seed = seed, .run.chooses = true};
    draw_sample(&state, drawn);
    draw_scanner(kind, &state, &drawn->scene);
    draw_window(kind, &state, drawn);
}
