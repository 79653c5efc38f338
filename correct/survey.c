#include "correct/survey.h"

#include "core/statistics.h"
#include "correct/survey_steps.h"
#include "kernels/pixel.h"

#include <stdlib.h>

enum {
    MOST_BLOCKS = 48, /* along each side of a view */
    LEAST_BLOCK_PX = 6,
    EDGE_COLUMNS = 2,
};

/* A speck that is this many times as bright as most of a view, and as the pixels round it, is a zinger. */
static const float ZINGER_FACTOR = 2;

/* One view. A speck that exceeds `ceiling` after the gains is a zinger. */
struct image {
    const struct calibration *calibration;
    const void *samples;
    float ceiling;
    float least, most; /* of the samples that were averaged */
};

static float value_at(const struct image *image, int column, int row, bool *is_usable)
{
    const size_t i = (size_t)row * (size_t)image->calibration->row.columns + (size_t)column;
    const struct pixel_gain gain = calibration_gain(image->calibration, i);
    const float value =
        (sample_at(image->samples, image->calibration->row.type, i) - gain.dark) * gain.inverse_flat;
    *is_usable = fabsf(value) <= FLT_MAX && gain.inverse_flat != 0;
    return value;
}

/* A narrow strip of air beside a dense sample is far brighter than any block too, but it is no speck. */
static bool is_speck(const struct image *image, int column, int row, float value)
{
    const struct row_parameters *parameters = &image->calibration->row;
    for (int i = 0; i < 4; i++) {
        const int step = i & 1 ? SMALL_SPECK_PX : -SMALL_SPECK_PX;
        const int x = column + (i & 2 ? step : 0), y = row + (i & 2 ? 0 : step);
        bool is_usable = false;
        if (x >= 0 && x < parameters->columns && y >= 0 && y < parameters->rows &&
            ZINGER_FACTOR * value_at(image, x, y, &is_usable) > value && is_usable)
            return false;
    }
    return true;
}

/* The mean of the usable pixels after the gains, or NaN. */
static double block_mean(struct image *image, struct span columns, struct span rows)
{
    double sum = 0;
    float least = image->least, most = image->most;
    int count = 0;
    for (int row = rows.first; row < span_end(rows); row++)
        for (int column = columns.first; column < span_end(columns); column++) {
            bool is_usable = false;
            const float value = value_at(image, column, row, &is_usable);
            if (is_usable && (value <= image->ceiling || !is_speck(image, column, row, value))) {
                sum += value;
                least = value < least ? value : least;
                most = value > most ? value : most;
                count++;
            }
        }
    image->least = least;
    image->most = most;
    return count ? sum / count : NAN;
}

static double without_flux(const struct blocks *blocks, int view, double mean)
{
    const double flux =
        calibration_flux(blocks->calibration, spread_view(blocks->scan, blocks->view_count, view));
    return blocks->calibration->row.takes_logarithm ? mean * exp(flux) : mean - flux;
}

static void average_blocks(struct blocks *blocks, int view, struct image *image)
{
    const int columns = blocks->calibration->row.columns, rows = blocks->calibration->row.rows;
    image->least = image->most = 0;
    for (int j = 0; j < blocks->down; j++) {
        const struct span band = part_of(rows, blocks->down, j);
        const int line = view * blocks->down + j;
        for (int i = 0; i < blocks->across; i++)
            blocks->means[line * blocks->across + i] =
                without_flux(blocks, view, block_mean(image, part_of(columns, blocks->across, i), band));
        for (int side = 0; side < 2; side++) {
            const struct span edge = {side ? columns - EDGE_COLUMNS : 0, EDGE_COLUMNS};
            blocks->edges[side][line] = without_flux(blocks, view, block_mean(image, edge, band));
            blocks->rims[side][line] = blocks->means[line * blocks->across + side * (blocks->across - 1)];
        }
    }
    blocks->magnitudes[view] = fmaxf(image->most, -image->least);
}

/* A tenth of a view's blocks are brighter than this. Zingers raise it far less than they exceed it. */
static float bright_level(const struct blocks *blocks, int view)
{
    float values[MOST_BLOCKS * MOST_BLOCKS];
    const size_t per_view = (size_t)blocks->down * (size_t)blocks->across;
    size_t count = 0;
    for (size_t i = per_view * (size_t)view; i < per_view * (size_t)(view + 1); i++)
        if (!isnan(blocks->means[i]))
            values[count++] = (float)(blocks->means[i] / without_flux(blocks, view, 1));
    return statistics_select(values, count, 0.9);
}

static void reduce_view(void *context, int view, const void *samples)
{
    struct blocks *blocks = context;
    const struct scan *scan = blocks->scan;
    blocks_find_top(blocks, view, samples);
    for (int band = 0; band < air_band_count(scan); band++)
        air_measure_band(scan, blocks->calibration, band,
                         (const char *)samples +
                             scan_row_bytes(scan) * (size_t)air_band_rows(scan, band).first,
                         &blocks->cells[view]);
    struct image image = {blocks->calibration, samples, .ceiling = FLT_MAX};
    average_blocks(blocks, view, &image);
    blocks->brightest_samples[view] =
        without_flux(blocks, view, blocks->calibration->row.takes_logarithm ? image.most : image.least);
    if (!blocks->skips_zingers || !blocks->calibration->row.takes_logarithm)
        return;
    /* Zingers in a dim scan would raise the brightest blocks, and with them the air level. */
    image.ceiling = ZINGER_FACTOR * fmaxf(bright_level(blocks, view), blocks->finds_air_level ? 0 : 1);
    if (blocks->magnitudes[view] > image.ceiling)
        average_blocks(blocks, view, &image);
}

static void conclude(struct blocks *blocks, struct survey *survey)
{
    const bool takes_logarithm = blocks->calibration->row.takes_logarithm;
    const int lines = blocks->view_count * blocks->down;
    const double brightest = takes_logarithm ? blocks_agree_on_air_level(blocks) : 0;
    const bool is_inverted = blocks_look_inverted(blocks);
    const size_t count = blocks_sort_numbers(blocks->means, (size_t)lines * (size_t)blocks->across);
    survey->air_level = blocks->finds_air_level ? brightest : 1;
    survey->brightest_level = blocks->finds_air_level ? 1 : brightest;
    survey->first_lit_view = spread_view(blocks->scan, blocks->view_count, blocks->first_lit);
    survey->looks_inverted = is_inverted;
    blocks_find_saturation(blocks, survey);

    const double typical = statistics_quantile(blocks->magnitudes, (size_t)blocks->view_count, 0.5);
    const double largest = blocks->magnitudes[blocks->view_count - 1];
    survey->largest_magnitude = typical > 0 ? typical : largest > 0 ? largest : 1;
    if (count == 0 || !(survey->air_level > 0))
        return;

    const double densest = blocks->means[takes_logarithm ? count / 200 : count - 1 - count / 200];
    survey->densest = blocks_attenuation(blocks, survey, densest);
    for (int view = 0; view < blocks->view_count; view++)
        survey->speck_height =
            fmax(survey->speck_height, -blocks_attenuation(blocks, survey, blocks->brightest_samples[view]));
    blocks_judge_edges(blocks, survey);
    /* If there is any air, it is a strip narrower than a block. The two sides' edges lie back to back. */
    if (survey->lacks_air)
        survey->air_level =
            blocks_air_level(blocks->edges[0], blocks_sort_numbers(blocks->edges[0], 2 * (size_t)lines));
}

bool survey_views(const struct workbench *bench, const struct calibration *calibration,
                  struct survey_request request, struct survey *survey, struct error *error)
{
    const struct scan *scan = bench->scan;
    struct blocks blocks = {scan,
                            calibration,
                            request.finds_air_level,
                            request.skips_zingers,
                            int_clamp(scan->view_count, 1, SURVEY_VIEWS),
                            int_clamp(scan->window.columns / LEAST_BLOCK_PX, 1, MOST_BLOCKS),
                            .down = int_clamp(scan->window.rows / LEAST_BLOCK_PX, 1, MOST_BLOCKS),
                            .cells = survey->cells};
    *survey = (struct survey){.view_count = blocks.view_count};
    const size_t lines = (size_t)blocks.view_count * (size_t)blocks.down;
    blocks.means =
        calloc(lines * ((size_t)blocks.across + 4) + (size_t)MOST_BLOCKS * MOST_BLOCKS, sizeof *blocks.means);
    if (!blocks.means)
        return OUT_OF_MEMORY(error, "a look at the projections");
    for (int side = 0; side < 2; side++) {
        blocks.edges[side] = blocks.means + lines * (size_t)(blocks.across + side);
        blocks.rims[side] = blocks.edges[side] + 2 * lines;
    }
    blocks.scratch = blocks.means + lines * ((size_t)blocks.across + 4);
    const struct image_pass pass = {&scan->projections, blocks.view_count, reduce_view, NULL, &blocks};
    const bool ok = image_pass_run(bench, &pass, error);
    if (ok)
        conclude(&blocks, survey);
    free(blocks.means);
    return ok;
}
