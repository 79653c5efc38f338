/* The part of the fixed pattern that differs from pixel to pixel. Single faulty pixels are removed first.
 * The rest is what an edge-preserving smoothing down the columns and along the rows takes away. */
#include "core/size.h"
#include "correct/rings/pattern.h"

#include <math.h>
#include <stdlib.h>

enum { TASK_LINES = 16 };

static const struct smoothing PIXEL_SMOOTHING = {50, 1.5, 0}, ROW_TREND = {2000, 0, 1};

/* Smoothing down the columns leaves at most this share of the scatter for the rows. */
static const double SCATTER_LEFT = 0.6;

struct work {
    struct pattern_search images;
    float scatter, strength;
    float scatter_down; /* larger where whole rows differ too */
};

/* The height of a pixel above the means of the four opposite pairs at a distance, in rising order. */
static void heights_over_pairs(const float *value, ptrdiff_t columns, int distance, float heights[4])
{
    const ptrdiff_t steps[] = {1, columns, columns + 1, columns - 1};
    for (int i = 0; i < 4; i++) {
        const float height = *value - (value[distance * steps[i]] + value[-distance * steps[i]]) / 2;
        int place = i;
        for (; place > 0 && heights[place - 1] > height; place--)
            heights[place] = heights[place - 1];
        heights[place] = height;
    }
}

/* The height of a faulty pixel, or 0. Such a pixel stands out by the same height in every direction, and
 * at distances of both 1 and 2. */
static float speck_at(const struct work *work, const float *value)
{
    const float least = STRIPE_SIGMAS * work->scatter + LEAST_STRIPE_ATTENUATION;
    if (fabsf(curvature_at(value)) < least)
        return 0;
    float near[4], far[4];
    heights_over_pairs(value, work->images.columns, 1, near);
    heights_over_pairs(value, work->images.columns, 2, far);
    const float height = (near[1] + near[2]) / 2, tolerance = 0.2F * fabsf(height) + work->scatter;
    const bool is_speck = fabsf(height) > least && fminf(near[0] / height, near[3] / height) > 0.55F &&
                          fabsf((far[1] + far[2]) / 2 - height) < tolerance && far[2] - far[1] < tolerance;
    return is_speck ? height : 0;
}

/* Moves one row's faulty pixels to the pattern, and stores the mean without them in `noise`. */
static bool remove_specks(void *context, int row, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct work *work = context;
    const struct pattern_search *images = &work->images;
    const size_t first = pattern_index(images, 0, row);
    const float *mean = images->mean + first;
    float *specks = images->noise + first;
    for (int column = 0; column < images->columns; column++) {
        const bool is_inner =
            row >= 2 && row + 2 < images->rows && column >= 2 && column + 2 < images->columns;
        const float speck = is_inner ? speck_at(work, mean + column) : 0;
        /* A zinger is no fixed pattern. It is in only one half of the views, so it shows in the noise as
         * well. */
        specks[column] = fabsf(images->noise[first + column]) < 0.5F * fabsf(speck) ? speck : 0;
    }
    layers_protect_stripes(mean, NULL, images->columns, axis_line_column(&images->axis, row), specks);
    for (int column = 0; column < images->columns; column++) {
        images->pattern[first + column] += specks[column];
        images->noise[first + column] = mean[column] - specks[column];
    }
    return true;
}

/* Smooths that image down its columns, into `mean`. */
static bool smooth_columns(void *context, int task, int thread, struct error *error)
{
    (void)thread;
    const struct work *work = context;
    const struct pattern_search *images = &work->images;
    struct lines lines;
    if (!lines_create(images->rows, &lines, error))
        return false;
    struct smoothing smoothing = PIXEL_SMOOTHING;
    smoothing.noise = fminf(fmaxf(work->scatter_down, work->scatter), 3 * work->scatter);
    for (int column = task * TASK_LINES; column < int_min((task + 1) * TASK_LINES, images->columns);
         column++) {
        for (int row = 0; row < images->rows; row++)
            lines.values[0][row] = images->noise[pattern_index(&work->images, column, row)];
        if (images->rows >= PATTERN_LEAST_PX)
            smoother_run(&smoothing, lines.values[0], images->rows, lines.scratch);
        for (int row = 0; row < images->rows; row++)
            images->mean[pattern_index(&work->images, column, row)] = lines.values[0][row];
    }
    free(lines.scratch);
    return true;
}

/* Smooths along the rows, and adds the residual to the pattern. A residual that is smooth along a row
 * makes no ring artefact and may be a thin horizontal layer of the sample, so it stays. */
static bool smooth_rows(void *context, int task, int thread, struct error *error)
{
    (void)thread;
    const struct work *work = context;
    const struct pattern_search *images = &work->images;
    struct lines lines;
    if (!lines_create(images->columns, &lines, error))
        return false;
    struct smoothing smoothing = PIXEL_SMOOTHING;
    smoothing.noise = SCATTER_LEFT * work->scatter;
    float *smooth = lines.values[0], *layer = lines.values[1];
    for (int row = task * TASK_LINES; row < int_min((task + 1) * TASK_LINES, images->rows); row++) {
        const size_t first = pattern_index(&work->images, 0, row);
        for (int column = 0; column < images->columns; column++) {
            smooth[column] = images->mean[first + column];
            layer[column] = images->noise[first + column] - smooth[column];
        }
        smoother_run(&smoothing, smooth, images->columns, lines.scratch);
        smoother_run(&ROW_TREND, layer, images->columns, lines.scratch);
        float *rough = smooth;
        for (int column = 0; column < images->columns; column++)
            rough[column] = images->noise[first + column] - smooth[column] - layer[column];
        layers_protect_by_pattern(rough, images->columns, axis_line_column(&images->axis, row), layer);
        for (int column = 0; column < images->columns; column++)
            images->pattern[first + column] += work->strength * rough[column];
    }
    free(lines.scratch);
    return true;
}

bool pattern_take_pixels(const struct pattern_search *search, struct pool *pool, struct error *error)
{
    struct work work = {.images = *search};
    float noise = 0;
    if (!scatter_of_rows(search->mean, search->columns, search->rows, &work.scatter, error) ||
        !scatter_of_columns(search->mean, search->columns, search->rows, &work.scatter_down, error) ||
        !scatter_of_rows(search->noise, search->columns, search->rows, &noise, error) ||
        !pool_run(pool, remove_specks, &work, search->rows, error))
        return false;
    /* Roughness along the rows that the columns lack comes from the sample's concentric layers. */
    if (search->rows >= PATTERN_LEAST_PX)
        work.scatter = fminf(work.scatter, 1.2F * work.scatter_down);
    work.strength = wiener_gain(work.scatter, noise);
    return work.strength == 0 ||
           (pool_run(pool, smooth_columns, &work, divide_up(search->columns, TASK_LINES), error) &&
            pool_run(pool, smooth_rows, &work, divide_up(search->rows, TASK_LINES), error));
}
