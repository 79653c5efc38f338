#include "correct/survey.h"

#include "core/statistics.h"
#include "kernels/pixel.h"

#include <stdlib.h>
#include <string.h>

/* Each surveyed view is reduced to the means of blocks, which noise and defective pixels hardly change. A
 * "line" is one row of blocks in one view. */
struct blocks {
    const struct scan *scan;
    const struct calibration *calibration;
    bool finds_air_level, skips_zingers;
    int view_count, across, down;
    double *means;           /* view, block row, block column */
    double *edges[2];        /* for each line, the mean of the two outermost columns */
    double *outer_blocks[2]; /* for each line, the mean of the outermost block */
    double brightest_samples[SURVEY_VIEWS];
    double magnitudes[SURVEY_VIEWS];
    float tops[SURVEY_VIEWS]; /* the greatest raw sample, and how many pixels have it */
    size_t top_counts[SURVEY_VIEWS];
    float noises[SURVEY_VIEWS]; /* of the other raw samples */
    double *scratch;            /* for one view's blocks */
    struct air_cells *cells;    /* for each view */
    int first_lit;              /* among the views */
    struct outline *outlines;   /* for each view */
};

/* A view with under this share of the usual air level was taken with the beam off. */
static const double BLACK_VIEW_SHARE = 0.05;

/* Moves the values that are not NaN to the front, sorts them, and returns how many there are. */
static size_t sort_numbers(double *values, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            values[kept++] = values[i];
    statistics_sort(values, kept);
    return kept;
}

/* The air level of some sorted block means. Air is the brightest part of an image, but the very brightest
 * blocks are the tail of its noise. So this is the median of the blocks within 5% of the 98th percentile. */
static double air_level_of(const double *sorted, size_t count)
{
    if (count == 0)
        return 0;
    const double bright = sorted[count - 1 - count / 50];
    size_t first = count - 1;
    while (first > 0 && sorted[first - 1] >= 0.95 * bright)
        first--;
    return sorted[(first + count) / 2];
}

/* The 70th percentile of the views' air levels, so that one overexposed view cannot set it. Also sets
 * first_lit, and the blocks of black views to NaN, so that they do not pass for a dense sample. */
static double common_air_level(struct blocks *blocks)
{
    const size_t per_view = (size_t)blocks->down * (size_t)blocks->across;
    double levels[SURVEY_VIEWS] = {0}, sorted[SURVEY_VIEWS];
    for (int view = 0; view < blocks->view_count; view++) {
        memcpy(blocks->scratch, blocks->means + per_view * (size_t)view, per_view * sizeof(double));
        sorted[view] = levels[view] = air_level_of(blocks->scratch, sort_numbers(blocks->scratch, per_view));
    }
    const double level = statistics_quantile(sorted, (size_t)blocks->view_count, 0.7);
    while (level > 0 && levels[blocks->first_lit] <= BLACK_VIEW_SHARE * level)
        blocks->first_lit++;
    for (int line = 0; level > 0 && line < blocks->view_count * blocks->down; line++) {
        if (levels[line / blocks->down] > BLACK_VIEW_SHARE * level)
            continue;
        for (int i = 0; i < blocks->across; i++)
            blocks->means[line * blocks->across + i] = NAN;
        blocks->edges[0][line] = blocks->edges[1][line] = NAN;
    }
    return level;
}

/* A side of the detector is truncated if, in over 2% of the lines, its attenuation exceeds a share of the
 * sample's, a fixed minimum and three times the noise. */
static const double EDGE_SHARE = 0.08, LEAST_EDGE_ATTENUATION = 0.03, LEAST_TRUNCATED_BLOCKS = 0.02;
static const double FAINT_EDGE_SHARE = 0.3, LEAST_FAINT_ATTENUATION = 0.005;

/* Air is level, whereas a sample that fills the detector grows denser inwards. An edge counts as sloping
 * if its attenuation rises by this share of the sample's contrast on the way to the middle of the
 * outermost block. */
static const double SLOPE_SHARE = 0.005, LEAST_SLOPE_ATTENUATION = 0.003;

/* Air is never noisier than this; a dense sample at the edge may be. */
static const double MOST_EDGE_NOISE = 0.08;

static const double MOST_CONTRAST = 1.5;

static double attenuation_of(const struct blocks *blocks, const struct survey *survey, double mean)
{
    return blocks->calibration->row.takes_logarithm ? -log(fmax(mean / survey->air_level, LEAST_TRANSMISSION))
                                                    : mean;
}

/* Whether nearly all the edges that pass for air grow darker inwards. */
static bool edges_slope(const struct blocks *blocks, const struct survey *survey, double clear,
                        double contrast)
{
    int bright = 0, sloping = 0;
    for (int side = 0; side < 2; side++)
        for (int line = 0; line < blocks->view_count * blocks->down; line++) {
            const double edge = blocks->edges[side][line], rim = blocks->outer_blocks[side][line];
            if (isnan(edge) || attenuation_of(blocks, survey, edge) > clear)
                continue;
            bright++;
            sloping += log(edge / rim) > fmax(SLOPE_SHARE * contrast, LEAST_SLOPE_ATTENUATION);
        }
    return sloping > 0.75 * bright;
}

/* The noise of the edges' attenuation, from the median difference between neighbouring lines. It
 * overwrites the blocks' means. */
static double edge_noise(const struct blocks *blocks, const struct survey *survey)
{
    size_t count = 0;
    for (int line = 1; line < blocks->view_count * blocks->down; line++) {
        const double *edge = blocks->edges[line % 2] + line;
        const double step =
            attenuation_of(blocks, survey, edge[0]) - attenuation_of(blocks, survey, edge[-1]);
        if (!isnan(edge[0] + edge[-1]) && line % blocks->down)
            blocks->means[count++] = fabs(step);
    }
    return 1.4826 / M_SQRT2 * statistics_quantile(blocks->means, count, 0.5);
}

/* Sets is_truncated and lacks_air, once the air level and the densest attenuation are known. It overwrites
 * the blocks' means. */
static void find_truncation(struct blocks *blocks, struct survey *survey)
{
    const bool takes_logarithm = blocks->calibration->row.takes_logarithm;
    const int lines = blocks->view_count * blocks->down;
    const double contrast = survey->densest;
    /* The contrast is capped, so that a metal insert does not hide truncated plastic round it. Values in
     * another unit cannot be capped. */
    const double scale = contrast < MOST_LINE_INTEGRAL ? fmin(contrast, MOST_CONTRAST) : contrast;
    const double threshold = fmax(EDGE_SHARE * scale, takes_logarithm ? LEAST_EDGE_ATTENUATION : 0);
    /* A faint sample, such as foam, is truncated where its edges are not much fainter than its middle. */
    const double least_edge = fmin(threshold, fmax(FAINT_EDGE_SHARE * scale, LEAST_FAINT_ATTENUATION));
    const double noise = fmin(edge_noise(blocks, survey), MOST_EDGE_NOISE);
    survey->lacks_air = blocks->finds_air_level && edges_slope(blocks, survey, threshold, scale);
    for (int side = 0; side < 2; side++) {
        int covered = 0;
        for (int line = 0; line < lines; line++)
            covered +=
                !isnan(blocks->edges[side][line]) &&
                attenuation_of(blocks, survey, blocks->edges[side][line]) > fmax(least_edge, 3 * noise);
        survey->is_truncated[side] = covered > LEAST_TRUNCATED_BLOCKS * lines;
    }
}

/* An image has noise if that exceeds one count and this share of its greatest sample. */
static const float NOISY_SHARE = 1e-3F;

/* Finds a view's greatest raw sample and how many pixels have it. It also estimates the noise of the other
 * samples from fourth differences, whose variance is 70 times the noise's. */
static void measure_top_and_noise(struct blocks *blocks, int view, const void *samples)
{
    float top = 0;
    size_t count = 0;
    for (size_t i = 0; i < scan_pixels(blocks->scan); i++) {
        const float sample = sample_at(samples, blocks->scan->type, i);
        count = sample > top ? 1 : count + (sample == top);
        top = sample > top ? sample : top;
    }
    blocks->tops[view] = top;
    blocks->top_counts[view] = count;

    enum { PROBES = 2048 };
    float differences[PROBES];
    const size_t pixels = scan_pixels(blocks->scan);
    size_t found = 0;
    for (size_t first = 0; first + 5 <= pixels && found < PROBES; first += pixels / PROBES + 5) {
        float run[5];
        bool is_clear = true;
        for (size_t i = 0; i < 5; i++)
            is_clear &= (run[i] = sample_at(samples, blocks->scan->type, first + i)) < top && run[i] > 0;
        if (is_clear)
            differences[found++] = run[0] + run[4] - 4 * (run[1] + run[3]) + 6 * run[2];
    }
    for (size_t i = 0; i < found; i++)
        differences[i] = fabsf(differences[i]);
    /* A noise-free sample may be rough in many places, but not in nearly all, so the lower quartile is used.
     * That of |normal noise| is 0.3186 standard deviations. */
    blocks->noises[view] = statistics_select(differences, found, 0.25) / (0.3186F * sqrtf(70));
}

/* A greatest value that many pixels share is saturation if the other pixels are noisy, or if it is 2^n -
 * 1, the end of a detector's range. Otherwise it is the air of a simulation. */
static void find_saturation(const struct blocks *blocks, struct survey *survey)
{
    for (int view = 0; view < blocks->view_count; view++) {
        const float top = blocks->tops[view];
        int exponent = 0;
        const bool is_noisy = blocks->noises[view] > fmaxf(1, NOISY_SHARE * top);
        if (!is_noisy && (top < UINT8_MAX || frexpf(top + 1, &exponent) != 0.5F))
            continue;
        survey->is_noisy |= is_noisy;
        survey->saturated_level = fmax(survey->saturated_level, top);
        survey->saturated_share +=
            (double)blocks->top_counts[view] / (double)scan_pixels(blocks->scan) / blocks->view_count;
    }
}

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

/* Whether a bright pixel is a zinger. A narrow strip of air beside a dense sample is far brighter than any
 * block too, but has equally bright pixels nearby. */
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
            blocks->outer_blocks[side][line] =
                blocks->means[line * blocks->across + side * (blocks->across - 1)];
        }
    }
    blocks->magnitudes[view] = fmaxf(image->most, -image->least);
}

/* The 90th percentile of a view's blocks, which zingers hardly raise. */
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
    measure_top_and_noise(blocks, view, samples);
    outline_measure(blocks->calibration, samples, &blocks->outlines[view]);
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

static void summarise(struct blocks *blocks, struct survey *survey)
{
    const bool takes_logarithm = blocks->calibration->row.takes_logarithm;
    const int lines = blocks->view_count * blocks->down;
    const double brightest = takes_logarithm ? common_air_level(blocks) : 0;
    survey->brightest_level = blocks->finds_air_level ? 1 : brightest;
    for (int view = 0; view < blocks->view_count; view++)
        survey->greatest_sample = fmax(survey->greatest_sample, blocks->tops[view]);
    const size_t count = sort_numbers(blocks->means, (size_t)lines * (size_t)blocks->across);
    survey->air_level = blocks->finds_air_level ? brightest : 1;
    survey->first_lit_view = spread_view(blocks->scan, blocks->view_count, blocks->first_lit);
    find_saturation(blocks, survey);
    survey->noise = statistics_select(blocks->noises, (size_t)blocks->view_count, 0.5);

    const double typical = statistics_quantile(blocks->magnitudes, (size_t)blocks->view_count, 0.5);
    const double largest = blocks->magnitudes[blocks->view_count - 1];
    survey->largest_magnitude = typical > 0 ? typical : largest > 0 ? largest : 1;
    if (count == 0 || !(survey->air_level > 0))
        return;

    const double densest = blocks->means[takes_logarithm ? count / 200 : count - 1 - count / 200];
    survey->densest = attenuation_of(blocks, survey, densest);
    for (int view = 0; view < blocks->view_count; view++)
        survey->speck_height =
            fmax(survey->speck_height, -attenuation_of(blocks, survey, blocks->brightest_samples[view]));
    find_truncation(blocks, survey);
    /* Any air is then a strip narrower than a block, so its level is taken from the edges. The arrays of the
     * two sides adjoin in memory. */
    if (survey->lacks_air)
        survey->air_level = air_level_of(blocks->edges[0], sort_numbers(blocks->edges[0], 2 * (size_t)lines));
}

bool survey_measure(const struct calibration_context *context, bool finds_air_level, struct error *error)
{
    struct survey *survey = context->survey;
    const struct scan *scan = context->scan;
    struct blocks blocks = {scan,
                            context->calibration,
                            finds_air_level,
                            context->config->corrections.zingers.mode == CORRECTION_AUTO,
                            int_clamp(scan->view_count, 1, SURVEY_VIEWS),
                            int_clamp(scan->transform.columns / LEAST_BLOCK_PX, 1, MOST_BLOCKS),
                            .down = int_clamp(scan->transform.rows / LEAST_BLOCK_PX, 1, MOST_BLOCKS),
                            .cells = survey->cells,
                            .outlines = survey->outlines};
    *survey = (struct survey){.view_count = blocks.view_count};
    const size_t lines = (size_t)blocks.view_count * (size_t)blocks.down;
    blocks.means =
        calloc(lines * ((size_t)blocks.across + 4) + (size_t)MOST_BLOCKS * MOST_BLOCKS, sizeof *blocks.means);
    if (!blocks.means)
        return OUT_OF_MEMORY(error, "the survey of the projections");
    for (int side = 0; side < 2; side++) {
        blocks.edges[side] = blocks.means + lines * (size_t)(blocks.across + side);
        blocks.outer_blocks[side] = blocks.edges[side] + 2 * lines;
    }
    blocks.scratch = blocks.means + lines * ((size_t)blocks.across + 4);
    const struct image_pass pass = {&scan->projections, blocks.view_count, reduce_view, NULL, &blocks};
    const bool ok = image_pass_run(context, &pass, error);
    if (ok)
        summarise(&blocks, survey);
    free(blocks.means);
    return ok;
}

/* A defective column or two may be stuck at the top of the range without any saturation. */
static const double MOST_SATURATED_SHARE = 0.02;

/* Noise-free air at the top of the range is not saturated if the user says that this is the air's level. */
bool survey_is_saturated(const struct projections_config *config, const struct survey *survey)
{
    return survey->saturated_share > MOST_SATURATED_SHARE &&
           (survey->is_noisy || config->flats.kind != FIELD_LEVEL ||
            config->flats.level < survey->saturated_level);
}

bool survey_shows_inverted_values(const struct calibration_context *context)
{
    const enum apparent_values apparent = context->calibration->apparent_values;
    return apparent != APPARENT_AS_STATED &&
           (apparent != APPARENT_COUNTS || context->config->projections.values != VALUES_TRANSMISSION);
}

bool survey_shows_plain_values(const struct calibration_context *context)
{
    const struct projections_config *config = &context->config->projections;
    const struct survey *survey = context->survey;
    return !survey_shows_inverted_values(context) && survey->densest < MOST_LINE_INTEGRAL &&
           (config->values == VALUES_ATTENUATION || !survey->is_noisy ||
            !survey_is_saturated(config, survey));
}

bool survey_finds_air_level(const struct config *config)
{
    return config->projections.values == VALUES_INTENSITY && config->projections.flats.kind == FIELD_AUTO;
}

static struct correction_needs needs(const struct config *config, const struct scan *scan)
{
    (void)config;
    return (struct correction_needs){.image_bytes = image_pass_bytes(scan, &scan->projections)};
}

static bool survey_raw_views(const struct calibration_context *context, struct error *error)
{
    return survey_measure(context, survey_finds_air_level(context->config), error);
}

/* Leaves air->cell_count 0 if the brightest level cells are only the outer part of a sample that fills the
 * detector. That shows in their curvature: they grow darker inwards by a tenth of the sample's contrast. */
static bool search_for_air(const struct calibration_context *context, struct error *error)
{
    const struct survey *survey = context->survey;
    struct air *air = context->air;
    if (!survey_shows_plain_values(context))
        return true;
    if (!air_find(context->scan, context->calibration, survey->cells, survey->view_count,
                  air_band_count(context->scan), survey->air_level, air, error))
        return false;
    if (-air->curvature > 3 * air->curvature_error + 0.1 * fmax(survey->densest - air->level, 0.1))
        air->cell_count = 0;
    return true;
}

/* A dead column at the edge, or a dim source, would pass for a truncated sample. So the survey is repeated if
 * either has been corrected since the first. */
static bool survey_corrected_views(const struct calibration_context *context, struct error *error)
{
    struct calibration *calibration = context->calibration;
    const struct survey *survey = context->survey;
    if ((calibration->findings.bad_pixels || calibration->flux) && !survey_measure(context, false, error))
        return false;
    const float margin = calibration->row.repair.above_air_margin;
    calibration->findings.has_specks = margin > 0 && survey->speck_height > margin;
    memcpy(calibration->is_truncated, survey->is_truncated, sizeof survey->is_truncated);
    return true;
}

const struct correction first_survey_correction = {.needs = needs, .measure = survey_raw_views};
const struct correction second_survey_correction = {.needs = needs, .measure = survey_corrected_views};
const struct correction air_search_correction = {.measure = search_for_air};
