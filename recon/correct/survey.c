#include "recon/correct/survey.h"

#include "core/statistics.h"
#include "kernels/pixel.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_BLOCKS = 48, /* along each side of a view */
    LEAST_BLOCK_PX = 6,
    EDGE_COLUMNS = 2,
};

/* An edge is truncated where its attenuation exceeds this share of the sample's, and plain air's scatter. It
 * must be so in more than a stray block or two. */
static const double EDGE_SHARE = 0.08, LEAST_EDGE_ATTENUATION = 0.03, LEAST_TRUNCATED_BLOCKS = 0.02;

/* Air is level. From the edge to the outermost block's middle, a sample that fills the view gains twice this
 * share of its contrast. */
static const double SLOPE_SHARE = 0.005, LEAST_SLOPE_ATTENUATION = 0.003;

/* Air is never noisier than this; a dense sample at the edge may be. */
static const double MOST_EDGE_NOISE = 0.08;

static const double MOST_CONTRAST = 1.5, MOST_LINE_INTEGRAL = 20, BLACK_VIEW_SHARE = 0.05;
static const float NOISY_SHARE = 1e-3F;

/* Views are reduced to the means of blocks, which noise and bad pixels hardly move. */
struct blocks {
    const struct scan *scan;
    const struct calibration *calibration;
    bool finds_air_level;
    int view_count, across, down;
    double *means;    /* view, block row, block column */
    double *edges[2]; /* view, block row */
    double *rims[2];  /* likewise, the outermost blocks */
    double magnitudes[SURVEY_VIEWS];
    float tops[SURVEY_VIEWS]; /* the greatest raw sample, and how many pixels have it */
    size_t top_counts[SURVEY_VIEWS];
    float noises[SURVEY_VIEWS]; /* of the other raw samples */
    double *scratch;            /* for one view's blocks */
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

static void find_top(struct blocks *blocks, int view, const void *samples)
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
    /* The lower quartile, since a sample without noise may be rough in many places, but not in nearly all. */
    blocks->noises[view] = statistics_select(differences, found, 0.25) / (0.3186F * sqrtf(70));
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
    find_top(blocks, view, samples);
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

/* Moves the numbers to the front, sorted, and returns how many there are. */
static size_t sort_numbers(double *values, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            values[kept++] = values[i];
    statistics_sort(values, kept);
    return kept;
}

/* Air is the brightest thing in the picture. The very brightest blocks are its noisy tail, so take the median
 * of all that come close to them. */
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

static double attenuation_of_mean(const struct blocks *blocks, const struct survey *survey, double mean)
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
            const double edge = blocks->edges[side][line], rim = blocks->rims[side][line];
            if (isnan(edge) || attenuation_of_mean(blocks, survey, edge) > clear)
                continue;
            bright++;
            sloping += log(edge / rim) > fmax(SLOPE_SHARE * contrast, LEAST_SLOPE_ATTENUATION);
        }
    return sloping > 0.75 * bright;
}

/* Whether nearly all lines with any contrast have less attenuation in the middle than towards both edges. A
 * collimator also darkens the rims, so the flanks must agree. */
static bool looks_inverted(const struct blocks *blocks)
{
    const double sign = blocks->calibration->row.takes_logarithm ? 1 : -1;
    const int last = blocks->across - 1, flank = blocks->across / 7;
    const struct span third = span_between(blocks->across / 3, blocks->across - blocks->across / 3);
    int inverted = 0, upright = 0;
    for (int line = 0; line < blocks->view_count * blocks->down; line++) {
        const double *means = blocks->means + (size_t)line * (size_t)blocks->across;
        const double outside = fmax(fmax(sign * means[0], sign * means[last]),
                                    fmax(sign * means[flank], sign * means[last - flank]));
        double middle = 0;
        for (int i = third.first; i < span_end(third); i++)
            middle += sign * means[i] / third.count;
        const double scale = fmax(fabs(middle), fabs(outside));
        if (!(scale > 0.1 * blocks->magnitudes[line / blocks->down]))
            continue;
        /* A pipe that is wider than the view is densest at the rims too. But logged air is level or next to
         * nothing, and unlogged air is 1 or a count. */
        const double rim = fmax(sign * means[0], sign * means[last]);
        const bool is_level =
            last > 3 && fabs(means[1] - means[0]) + fabs(means[last - 1] - means[last]) < 0.02 * scale;
        const bool is_air = sign > 0 ? rim < (is_level ? 0.7 : 0.1) * scale
                                     : -rim > MOST_LINE_INTEGRAL || fabs(rim + 1) < 0.03;
        inverted += middle - outside > 0.1 * scale && is_air;
        upright += outside - middle > 0.1 * scale;
    }
    return inverted > 4 * upright && inverted > blocks->view_count * blocks->down / 10;
}

/* A top that many pixels share is saturation if the others are noisy, or if it is where a detector's range
 * ends. Otherwise it is the air of a simulation. */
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

/* One view that is too bright must not set the level for all, nor a black one pass for a dense sample. */
static double agree_on_air_level(struct blocks *blocks)
{
    const size_t per_view = (size_t)blocks->down * (size_t)blocks->across;
    double levels[SURVEY_VIEWS] = {0}, sorted[SURVEY_VIEWS];
    for (int view = 0; view < blocks->view_count; view++) {
        memcpy(blocks->scratch, blocks->means + per_view * (size_t)view, per_view * sizeof(double));
        sorted[view] = levels[view] = air_level_of(blocks->scratch, sort_numbers(blocks->scratch, per_view));
    }
    const double level = statistics_quantile(sorted, (size_t)blocks->view_count, 0.7);
    for (int line = 0; level > 0 && line < blocks->view_count * blocks->down; line++) {
        if (levels[line / blocks->down] > BLACK_VIEW_SHARE * level)
            continue;
        for (int i = 0; i < blocks->across; i++)
            blocks->means[line * blocks->across + i] = NAN;
        blocks->edges[0][line] = blocks->edges[1][line] = NAN;
    }
    return level;
}

/* From the steps between an edge's cells, one below the other. It takes the place of the blocks' means. */
static double edge_noise(const struct blocks *blocks, const struct survey *survey)
{
    size_t count = 0;
    for (int line = 1; line < blocks->view_count * blocks->down; line++) {
        const double *edge = blocks->edges[line % 2] + line;
        const double step =
            attenuation_of_mean(blocks, survey, edge[0]) - attenuation_of_mean(blocks, survey, edge[-1]);
        if (!isnan(edge[0] + edge[-1]) && line % blocks->down)
            blocks->means[count++] = fabs(step);
    }
    return 1.4826 / M_SQRT2 * statistics_quantile(blocks->means, count, 0.5);
}

static void conclude(struct blocks *blocks, struct survey *survey)
{
    const bool takes_logarithm = blocks->calibration->row.takes_logarithm;
    const int lines = blocks->view_count * blocks->down;
    const double brightest = takes_logarithm ? agree_on_air_level(blocks) : 0;
    const bool is_inverted = looks_inverted(blocks);
    const size_t count = sort_numbers(blocks->means, (size_t)lines * (size_t)blocks->across);
    *survey = blocks->finds_air_level ? (struct survey){.air_level = brightest, .brightest_level = 1}
                                      : (struct survey){.air_level = 1, .brightest_level = brightest};
    survey->looks_inverted = is_inverted;
    find_saturation(blocks, survey);

    const double typical = statistics_quantile(blocks->magnitudes, (size_t)blocks->view_count, 0.5);
    const double largest = blocks->magnitudes[blocks->view_count - 1];
    survey->largest_magnitude = typical > 0 ? typical : largest > 0 ? largest : 1;
    if (count == 0 || !(survey->air_level > 0))
        return;

    const double densest = blocks->means[takes_logarithm ? count / 200 : count - 1 - count / 200];
    const double contrast = attenuation_of_mean(blocks, survey, densest);
    survey->densest = contrast;
    /* A speck of metal must not hide the plastic round it. Past MOST_LINE_INTEGRAL, the unit is not ours. */
    const double scale = contrast < MOST_LINE_INTEGRAL ? fmin(contrast, MOST_CONTRAST) : contrast;
    const double threshold = fmax(EDGE_SHARE * scale, takes_logarithm ? LEAST_EDGE_ATTENUATION : 0);
    const double noise = fmin(edge_noise(blocks, survey), MOST_EDGE_NOISE);
    survey->lacks_air = blocks->finds_air_level && edges_slope(blocks, survey, threshold, scale);
    for (int side = 0; side < 2; side++) {
        int covered = 0;
        for (int line = 0; line < lines; line++)
            covered +=
                !isnan(blocks->edges[side][line]) &&
                attenuation_of_mean(blocks, survey, blocks->edges[side][line]) > fmax(threshold, 3 * noise);
        survey->is_truncated[side] = covered > LEAST_TRUNCATED_BLOCKS * lines;
    }
    /* If there is any air, it is a strip narrower than a block. The two sides' edges lie back to back. */
    if (survey->lacks_air)
        survey->air_level = air_level_of(blocks->edges[0], sort_numbers(blocks->edges[0], 2 * (size_t)lines));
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
