#include "tests/align/scene.h"

#include "io/image/tiff/stack.h"
#include "tests/support/support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { AIR_COUNTS = 40000, MOST_BODIES = 64 };

static const double DEGREE = M_PI / 180;

static struct scene with_defaults(struct scene scene)
{
    scene.columns = scene.columns ? scene.columns : 128;
    scene.rows = scene.rows ? scene.rows : scene.columns;
    scene.source_to_axis_mm = scene.source_to_axis_mm != 0 ? scene.source_to_axis_mm : 200;
    scene.pixel_mm[0] = scene.pixel_mm[0] != 0 ? scene.pixel_mm[0] : 64.0 / scene.columns;
    scene.pixel_mm[1] = scene.pixel_mm[1] != 0 ? scene.pixel_mm[1] : scene.pixel_mm[0];
    scene.views = scene.views ? scene.views : 180;
    scene.step_deg = scene.step_deg != 0 ? scene.step_deg : 360.0 / scene.views;
    scene.photons = scene.photons != 0 ? scene.photons : 20000;
    scene.fixture = scene.fixture ? scene.fixture : &AIR;
    return scene;
}

static double angle_deg_of(const struct scene *scene, int view)
{
    return scene->angles_deg ? scene->angles_deg[view] : scene->start_deg + view * scene->step_deg;
}

/* The source, the ray to the first pixel, and the steps to the next column and row. */
enum { SOURCE, CORNER, COLUMN, ROW, FRAME_VECTORS };

struct frame {
    double vectors[FRAME_VECTORS][3];
};

static void rotate(double a[3], double b[3], double angle_deg)
{
    for (int i = 0; i < 3; i++) {
        const double old = a[i];
        a[i] = cos(angle_deg * DEGREE) * old + sin(angle_deg * DEGREE) * b[i];
        b[i] = cos(angle_deg * DEGREE) * b[i] - sin(angle_deg * DEGREE) * old;
    }
}

static struct frame frame_at(const struct scene *scene, double angle_deg)
{
    const double sine = sin(angle_deg * DEGREE), cosine = cos(angle_deg * DEGREE),
                 beam[3] = {-sine, cosine, 0};
    double right[3] = {cosine, sine, 0}, down[3] = {0, 0, -1}, normal[3] = {-sine, cosine, 0};
    rotate(right, normal, scene->yaw_deg);
    rotate(down, normal, scene->pitch_deg);
    rotate(down, right, scene->tilt_deg);
    struct frame frame;
    for (int i = 0; i < 3; i++) {
        frame.vectors[SOURCE][i] = -scene->source_to_axis_mm * beam[i];
        frame.vectors[COLUMN][i] = scene->pixel_mm[0] * right[i];
        frame.vectors[ROW][i] = scene->pixel_mm[1] * down[i];
        frame.vectors[CORNER][i] =
            2 * scene->source_to_axis_mm * beam[i] -
            ((scene->columns - 1) / 2.0 + scene->offset_px) * frame.vectors[COLUMN][i] -
            ((scene->rows - 1) / 2.0 + scene->row_offset_px) * frame.vectors[ROW][i];
    }
    return frame;
}

/* The frame in coordinates where the body is a ball of radius 1 about the origin. */
static struct frame frame_in_body(struct frame frame, const struct body *body)
{
    const double sine = sin(body->turn_deg * DEGREE), cosine = cos(body->turn_deg * DEGREE);
    for (int i = 0; i < 3; i++)
        frame.vectors[SOURCE][i] -= body->center_mm[i];
    for (int vector = 0; vector < FRAME_VECTORS; vector++) {
        double *v = frame.vectors[vector];
        const double turned[3] = {cosine * v[0] + sine * v[1], cosine * v[1] - sine * v[0], v[2]};
        for (int i = 0; i < 3; i++)
            v[i] = turned[i] / body->radii_mm[body->is_blob ? 0 : i];
    }
    return frame;
}

static double dot(const double a[3], const double b[3])
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static void ray_to(const struct frame *frame, int column, int row, double ray[3])
{
    for (int i = 0; i < 3; i++)
        ray[i] =
            frame->vectors[CORNER][i] + column * frame->vectors[COLUMN][i] + row * frame->vectors[ROW][i];
}

static double line_integral(const struct sample *sample, const struct frame *world,
                            const struct frame *frames, int column, int row)
{
    double ray[3], sum = 0;
    for (int i = 0; i < sample->count; i++) {
        const double *source = frames[i].vectors[SOURCE];
        ray_to(&frames[i], column, row, ray);
        const double square = dot(ray, ray), along = dot(ray, source);
        const double miss = dot(source, source) - along * along / square;
        if (miss < (sample->bodies[i].is_blob ? 30 : 1))
            sum += sample->bodies[i].per_mm * (sample->bodies[i].is_blob
                                                   ? sqrt(2 * M_PI / square) * exp(-miss / 2)
                                                   : 2 * sqrt((1 - miss) / square));
    }
    ray_to(world, column, row, ray);
    return sum * sqrt(dot(ray, ray));
}

/* Nearly normal, with a variance of 1. */
static double random_deviate(uint64_t *seed)
{
    double sum = 0;
    for (int i = 0; i < 3; i++)
        sum += random_fraction(seed);
    return 2 * sum - 3;
}

static void set_gains(const struct scene *scene, uint64_t *seed, double *gains)
{
    for (int column = 0; column < scene->columns; column++) {
        const bool is_dead = (scene->bad_pixels && column == scene->columns * 3 / 7) ||
                             (scene->has_dead_band && abs(column - scene->columns * 3 / 5) <= 1);
        const double gain = is_dead ? 0 : 1 + scene->rings * random_deviate(seed);
        for (int row = 0; row < scene->rows; row++) {
            const double x = (double)column / scene->columns - 0.3, y = (double)row / scene->rows - 0.3;
            gains[row * scene->columns + column] = gain * (1 - scene->shading * (x * x + y * y));
        }
    }
    for (int i = 0; i < scene->bad_pixels; i++)
        gains[(int)(random_fraction(seed) * scene->columns * scene->rows)] = i % 2 ? 0 : 10;
}

static bool is_in_border(const struct scene *scene, int column, int row)
{
    const double x = fabs(column - (scene->columns - 1) / 2.0), y = fabs(row - (scene->rows - 1) / 2.0);
    return x > scene->columns / 2.0 - scene->border_px[0] || y > scene->rows / 2.0 - scene->border_px[1] ||
           (scene->field_px > 0 && hypot(x, y) > scene->field_px);
}

static void expose(const struct scene *scene, int view, const double *gains, uint64_t *seed, uint16_t *counts)
{
    const struct frame world = frame_at(scene, angle_deg_of(scene, scene->is_stuck ? 0 : view));
    struct frame frames[MOST_BODIES] = {0};
    for (int i = 0; i < scene->sample->count; i++)
        frames[i] = frame_in_body(world, &scene->sample->bodies[i]);
    const struct frame still = frame_at(scene, 0);
    struct frame fixed[MOST_BODIES] = {0};
    for (int i = 0; i < scene->fixture->count; i++)
        fixed[i] = frame_in_body(still, &scene->fixture->bodies[i]);
    const double flux = 1 - scene->flux_drift * view / scene->views;
    for (int row = 0; row < scene->rows; row++)
        for (int column = 0; column < scene->columns; column++) {
            double light = flux * exp(-line_integral(scene->sample, &world, frames, column, row) -
                                      line_integral(scene->fixture, &still, fixed, column, row));
            if (is_in_border(scene, column, row))
                light = scene->border_light * (scene->is_padded ? 1 : light);
            if (scene->photons > 0)
                light += sqrt(light / scene->photons) * random_deviate(seed);
            const double count = AIR_COUNTS * light * *gains++ + 0.5;
            counts[scene->is_transposed ? column * scene->rows + row : row * scene->columns + column] =
                count < 0            ? 0
                : count > UINT16_MAX ? UINT16_MAX
                                     : (uint16_t)count;
        }
}

static void write_config(const struct scene *scene)
{
    FILE *file = fopen("config.json", "w");
    require(file, "cannot write the config");
    fprintf(file,
            "{\"projections\": {\"files\": \"scan.tif\", \"flats\": %d},\n"
            " \"geometry\": {\"source_to_axis_mm\": %.17g, \"source_to_detector_mm\": %.17g,\n"
            "  \"pixel_mm\": [%.17g, %.17g], \"row_offset_px\": %.17g,\n"
            "  \"detector_yaw_deg\": %.17g, \"detector_pitch_deg\": %.17g,\n"
            "  \"axis_offset_px\": \"auto\", \"axis_tilt_deg\": \"auto\", \"direction\": \"auto\",\n"
            "  \"angles_deg\": [",
            AIR_COUNTS, scene->source_to_axis_mm, 2 * scene->source_to_axis_mm, scene->pixel_mm[0],
            scene->pixel_mm[1], scene->row_offset_px, scene->yaw_deg, scene->pitch_deg);
    for (int view = 0; view < scene->views; view++)
        fprintf(file, "%s%.17g", view ? ", " : "", (scene->is_reversed ? -1 : 1) * angle_deg_of(scene, view));
    fprintf(file, "]}}\n");
    require(fclose(file) == 0, "cannot write the config");
}

void scene_write(const struct scene *given)
{
    const struct scene scene = with_defaults(*given);
    const size_t pixels = (size_t)scene.columns * (size_t)scene.rows;
    double *gains = calloc(pixels, sizeof *gains);
    uint16_t *counts = calloc(pixels, sizeof *counts);
    require(gains && counts && scene.sample->count <= MOST_BODIES, "the scene is too large");
    uint64_t seed = 1 + (uint64_t)scene.seed;
    set_gains(&scene, &seed, gains);

    const struct tiff_stack_shape shape = {scene.columns, scene.rows, scene.views, .type = SAMPLE_UINT16};
    struct tiff_stack *stack;
    struct error error;
    assert_ok(tiff_stack_create("scan.tif", &shape, &stack, &error), &error);
    for (int view = 0; view < scene.views; view++) {
        expose(&scene, view, gains, &seed, counts);
        assert_ok(tiff_stack_write(stack, (struct span){view, 1}, counts, &error), &error);
    }
    assert_ok(tiff_stack_close(stack, &error), &error);
    write_config(&scene);
    free(gains);
    free(counts);
}
