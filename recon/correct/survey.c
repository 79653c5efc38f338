#include "recon/correct/survey.h"

#include "core/statistics.h"
#include "kernels/pixel.h"
#include "recon/correct/survey_steps.h"

#include <stdlib.h>

enum {
    MOST_BLOCKS = 48, /* along each side of a view */
    LEAST_BLOCK_PX = 6,
    EDGE_COLUMNS = 2,
};

static struct span part_of(int size, int parts, int part)
{
    return span_between((int)((int64_t)size * part / parts), (int)((int64_t)size * (part + 1) / parts));
}

/* The mean of the usable pixels after the gains, or NaN. */
static double block_mean(const struct calibration *calibration, const void *samples, struct span columns,
                         struct span rows, double *magnitude)
{
    double sum = 0;
    float largest = 0;
    int count = 0;
    for (int row = rows.first; row < span_end(rows); row++)
        for (int column = columns.first; column < span_end(columns); column++) {
            const size_t i = (size_t)row * (size_t)calibration->row.columns + (size_t)column;
            const struct pixel_gain gain = calibration_gain(calibration, i);
            const float value =
                (sample_at(samples, calibration->row.type, i) - gain.dark) * gain.inverse_flat;
            if (fabsf(value) <= FLT_MAX && gain.inverse_flat != 0) {
                sum += value;
                largest = fabsf(value) > largest ? fabsf(value) : largest;
                count++;
            }
        }
    *magnitude = fmax(*magnitude, largest);
    return count ? sum / count : NAN;
}

static double without_flux(const struct blocks *blocks, int view, double mean)
{
    const double flux =
        calibration_flux(blocks->calibration, spread_view(blocks->scan, blocks->view_count, view));
    return blocks->calibration->row.takes_logarithm ? mean * exp(flux) : mean - flux;
}

static void reduce_view(void *context, int view, const void *samples)
{
    struct blocks *blocks = context;
    const struct calibration *calibration = blocks->calibration;
    const int columns = calibration->row.columns, rows = calibration->row.rows;
    blocks_find_top(blocks, view, samples);
    double *magnitude = &blocks->magnitudes[view];
    for (int j = 0; j < blocks->down; j++) {
        const struct span band = part_of(rows, blocks->down, j);
        const int line = view * blocks->down + j;
        for (int i = 0; i < blocks->across; i++)
            blocks->means[line * blocks->across + i] = without_flux(
                blocks, view,
                block_mean(calibration, samples, part_of(columns, blocks->across, i), band, magnitude));
        for (int side = 0; side < 2; side++) {
            const struct span edge = {side ? columns - EDGE_COLUMNS : 0, EDGE_COLUMNS};
            blocks->edges[side][line] =
                without_flux(blocks, view, block_mean(calibration, samples, edge, band, magnitude));
            blocks->rims[side][line] = blocks->means[line * blocks->across + side * (blocks->across - 1)];
        }
    }
}

static void conclude(struct blocks *blocks, struct survey *survey)
{
    const bool takes_logarithm = blocks->calibration->row.takes_logarithm;
    const int lines = blocks->view_count * blocks->down;
    const double brightest = takes_logarithm ? blocks_agree_on_air_level(blocks) : 0;
    const bool is_inverted = blocks_look_inverted(blocks);
    const size_t count = blocks_sort_numbers(blocks->means, (size_t)lines * (size_t)blocks->across);
    *survey = blocks->finds_air_level ? (struct survey){.air_level = brightest, .brightest_level = 1}
                                      : (struct survey){.air_level = 1, .brightest_level = brightest};
    survey->looks_inverted = is_inverted;
    blocks_find_saturation(blocks, survey);

    const double typical = statistics_quantile(blocks->magnitudes, (size_t)blocks->view_count, 0.5);
    const double largest = blocks->magnitudes[blocks->view_count - 1];
    survey->largest_magnitude = typical > 0 ? typical : largest > 0 ? largest : 1;
    if (count == 0 || !(survey->air_level > 0))
        return;

    const double densest = blocks->means[takes_logarithm ? count / 200 : count - 1 - count / 200];
    survey->densest = blocks_attenuation(blocks, survey, densest);
    blocks_judge_edges(blocks, survey);
    /* If there is any air, it is a strip narrower than a block. The two sides' edges lie back to back. */
    if (survey->lacks_air)
        survey->air_level =
            blocks_air_level(blocks->edges[0], blocks_sort_numbers(blocks->edges[0], 2 * (size_t)lines));
}

bool survey_views(const struct workbench *bench, const struct calibration *calibration, bool finds_air_level,
                  struct survey *survey, struct error *error)
{
    const struct scan *scan = bench->scan;
    struct blocks blocks = {scan,
                            calibration,
                            finds_air_level,
                            int_clamp(scan->view_count, 1, SURVEY_VIEWS),
                            int_clamp(scan->window.columns / LEAST_BLOCK_PX, 1, MOST_BLOCKS),
                            .down = int_clamp(scan->window.rows / LEAST_BLOCK_PX, 1, MOST_BLOCKS)};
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
