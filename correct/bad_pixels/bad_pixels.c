/* corrections.bad_pixels: finds the pixels that are defective in every projection, and gives them a gain
 * of 0, so that the kernels interpolate them. This file compares each pixel's flat and dark field with the
 * medians of the tiles round it. stuck_pixels.c then searches the projections. */
#include "core/statistics.h"
#include "correct/bad_pixels/search.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

enum { TILE_PX = 16, MOST_FILL_ROWS = 8 };

/* A pixel is defective if its response, flat - dark, is off by the first share; the flat field corrects
 * lesser errors. It is hot if its dark level is off by the second share of the response. Either must also
 * exceed the scatter of the other pixels by LEAST_SIGMAS. */
static const float RESPONSE_SHARE = 0.25F, DARK_SHARE = 0.1F, LEAST_SIGMAS = 7;

/* The median and the scatter of the usable pixels; the response is 0 if there are none. */
struct tile {
    float response, response_scatter, dark, dark_scatter;
};

struct tile_search {
    const struct calibration *calibration;
    int columns, rows, tiles_across, tiles_down;
    struct tile *tiles;
    float typical_response;
    bool *is_bad;
};

static float median_and_scatter(float *values, size_t count, float *scatter)
{
    const float median = statistics_select(values, count, 0.5);
    for (size_t i = 0; i < count; i++)
        values[i] -= median;
    *scatter = statistics_scatter(values, count);
    return median;
}

static bool measure_tiles(void *context, int tile_row, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct tile_search *search = context;
    for (int tile_column = 0; tile_column < search->tiles_across; tile_column++) {
        float responses[TILE_PX * TILE_PX], darks[TILE_PX * TILE_PX];
        size_t count = 0;
        /* Every other pixel is enough for the medians. */
        for (int row = tile_row * TILE_PX; row < int_min((tile_row + 1) * TILE_PX, search->rows); row++)
            for (int column = tile_column * TILE_PX + row % 2;
                 column < int_min((tile_column + 1) * TILE_PX, search->columns); column += 2) {
                const struct pixel_gain gain =
                    search->calibration->gains[(size_t)row * search->columns + column];
                if (gain.inverse_flat == 0)
                    continue;
                responses[count] = fminf(1 / gain.inverse_flat, FLT_MAX);
                darks[count++] = gain.dark;
            }
        struct tile *tile = &search->tiles[tile_row * search->tiles_across + tile_column];
        tile->response = median_and_scatter(responses, count, &tile->response_scatter);
        tile->dark = median_and_scatter(darks, count, &tile->dark_scatter);
    }
    return true;
}

struct tolerance {
    float least_response, most_response, most_dark;
};

/* The range that suits any of the nine nearest tiles. So the step at a collimator's edge, or between two
 * modules, is not taken for a defect. */
static struct tolerance tolerance_near(const struct tile_search *search, int tile_column, int tile_row)
{
    struct tolerance tolerance = {FLT_MAX, 0, -FLT_MAX};
    for (int j = int_max(tile_row - 1, 0); j <= int_min(tile_row + 1, search->tiles_down - 1); j++)
        for (int i = int_max(tile_column - 1, 0); i <= int_min(tile_column + 1, search->tiles_across - 1);
             i++) {
            const struct tile *tile = &search->tiles[j * search->tiles_across + i];
            if (tile->response == 0)
                continue;
            const float slack = fmaxf(RESPONSE_SHARE * tile->response, LEAST_SIGMAS * tile->response_scatter);
            const float dark_slack = fmaxf(DARK_SHARE * tile->response, LEAST_SIGMAS * tile->dark_scatter);
            tolerance = (struct tolerance){fminf(tolerance.least_response, tile->response - slack),
                                           fmaxf(tolerance.most_response, tile->response + slack),
                                           fmaxf(tolerance.most_dark, tile->dark + dark_slack)};
        }
    /* A dead patch may be larger than a tile. */
    tolerance.least_response = fmaxf(tolerance.least_response, 0.005F * search->typical_response);
    return tolerance;
}

static bool mark_outlying_gains(void *context, int tile_row, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct tile_search *search = context;
    for (int tile_column = 0; tile_column < search->tiles_across; tile_column++) {
        const struct tolerance tolerance = tolerance_near(search, tile_column, tile_row);
        for (int row = tile_row * TILE_PX; row < int_min((tile_row + 1) * TILE_PX, search->rows); row++)
            for (int column = tile_column * TILE_PX;
                 column < int_min((tile_column + 1) * TILE_PX, search->columns); column++) {
                const size_t i = (size_t)row * search->columns + column;
                const struct pixel_gain gain = search->calibration->gains[i];
                search->is_bad[i] = gain.inverse_flat * tolerance.least_response > 1 ||
                                    gain.inverse_flat * tolerance.most_response < 1 ||
                                    gain.dark > tolerance.most_dark;
            }
    }
    return true;
}

static bool search_fields(struct tile_search *search, struct pool *pool, struct error *error)
{
    const size_t count = (size_t)search->tiles_across * (size_t)search->tiles_down;
    float *responses = calloc(count, sizeof *responses);
    search->tiles = calloc(count, sizeof *search->tiles);
    bool ok = ((responses && search->tiles) || OUT_OF_MEMORY(error, "a search for defective pixels")) &&
              pool_run(pool, measure_tiles, search, search->tiles_down, error);
    for (size_t i = 0; ok && i < count; i++)
        responses[i] = search->tiles[i].response;
    search->typical_response = ok ? statistics_select(responses, count, 0.5) : 0;
    ok = ok && pool_run(pool, mark_outlying_gains, search, search->tiles_down, error);
    free(responses);
    free(search->tiles);
    return ok;
}

/* How many rows up and down the interpolation must reach. Dead rows can only be filled from above and
 * below, so this is the tallest run of pixels that are defective along with their left and right
 * neighbours. */
static int rows_to_fill(const struct tile_search *search)
{
    int tallest = 1;
    for (int column = 1; column + 1 < search->columns; column++)
        for (int row = 0, height = 0; row < search->rows; row++) {
            const bool *pixel = &search->is_bad[(size_t)row * search->columns + column];
            height = pixel[-1] && pixel[0] && pixel[1] ? height + 1 : 0;
            tallest = int_max(tallest, height);
        }
    return int_min(tallest, MOST_FILL_ROWS);
}

static bool store_bad_pixels(const struct tile_search *search, const struct calibration_context *context,
                             struct calibration *calibration, struct error *error)
{
    const size_t pixels = scan_pixels(context->scan);
    uint64_t count = 0;
    for (size_t i = 0; i < pixels; i++)
        count += search->is_bad[i];
    if (count == pixels)
        return REFUSE(error, "no pixel of the projections that were examined is a finite number");
    if (count == 0)
        return true;
    if (!calibration_expand_gains(calibration, error))
        return false;
    for (size_t i = 0; i < pixels; i++)
        if (search->is_bad[i])
            calibration->gains[i] = (struct pixel_gain){0, 0};
    calibration->findings.bad_pixels = count;
    calibration->row.repair.fill_rows = rows_to_fill(search);
    finding_repair(context->observer, FINDING_BAD_PIXELS,
                   "the detector has %" PRIu64
                   " defective pixel%s (%.2g%%): dead, stuck, hot or not finite in the flats, the darks or "
                   "the projections. They are interpolated from their neighbours",
                   count, count > 1 ? "s" : "", 100 * (double)count / (double)pixels);
    return true;
}

static bool mark_bad_pixels(const struct calibration_context *context, struct error *error)
{
    struct calibration *calibration = context->calibration;
    const int columns = calibration->row.columns, rows = calibration->row.rows;
    struct tile_search search = {calibration,
                                 columns,
                                 rows,
                                 divide_up(columns, TILE_PX),
                                 divide_up(rows, TILE_PX),
                                 .is_bad = calloc(scan_pixels(context->scan), sizeof(bool))};
    const bool ok =
        (search.is_bad || OUT_OF_MEMORY(error, "a search for defective pixels")) &&
        (!calibration->gains || search_fields(&search, context->pool, error)) &&
        stuck_pixels_find(context, &context->config->geometry, calibration, search.is_bad, error) &&
        store_bad_pixels(&search, context, calibration, error);
    free(search.is_bad);
    return ok;
}

static bool is_on(const struct config *config)
{
    return config->corrections.bad_pixels;
}

static struct correction_needs needs(const struct config *config, const struct scan *scan)
{
    (void)config;
    return (struct correction_needs){.table_bytes =
                                         stuck_pixels_table_bytes(scan) + scan_pixels(scan) * sizeof(bool),
                                     .image_bytes = stuck_pixels_image_bytes(scan)};
}

const struct correction bad_pixels_correction = {is_on, needs, .measure = mark_bad_pixels};
