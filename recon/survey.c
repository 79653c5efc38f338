#include "recon/survey.h"

#include "core/pages.h"
#include "core/statistics.h"
#include "kernels/row.h"

#include <stdlib.h>

enum {
    SURVEY_VIEWS = 12,
    MOST_BLOCKS = 48, /* along each side of a view */
    LEAST_BLOCK_PX = 6,
    EDGE_COLUMNS = 2,
};

/* An edge is truncated where its attenuation exceeds this share of the sample's, and plain air's scatter. It
 * must be so in more than a stray block or two. */
static const double EDGE_SHARE = 0.08, LEAST_EDGE_ATTENUATION = 0.03, LEAST_TRUNCATED_BLOCKS = 0.02;

/* Air is level. From the edge to the outermost block's middle, a sample that fills the view gains twice this
 * share of its contrast. */
static const double SLOPE_SHARE = 0.02, LEAST_SLOPE_ATTENUATION = 0.003;

/* Views are reduced to the means of blocks, which noise and bad pixels hardly move. */
struct blocks {
    const struct survey_request *request;
    int view_count, across, down;
    int first_view; /* of those being read */
    char *images;
    double *means;    /* view, block row, block column */
    double *edges[2]; /* view, block row */
    double *rims[2];  /* likewise, the outermost blocks */
    double magnitudes[SURVEY_VIEWS];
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
            const struct pixel_gain gain =
                calibration->gains ? calibration->gains[i] : calibration->row.uniform_gain;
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

static bool reduce_view(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct blocks *blocks = context;
    const struct scan *scan = blocks->request->scan;
    const struct calibration *calibration = blocks->request->calibration;
    const int columns = scan->window.columns, rows = scan->window.rows, view = blocks->first_view + index;
    char *samples = blocks->images + scan_row_bytes(scan) * (uint64_t)rows * (uint64_t)index;
    if (!scan_read_rows(scan, part_of(scan->view_count, blocks->view_count, view).first,
                        (struct span){0, rows}, samples, error))
        return false;
    double *magnitude = &blocks->magnitudes[view];
    for (int j = 0; j < blocks->down; j++) {
        const struct span band = part_of(rows, blocks->down, j);
        const int line = view * blocks->down + j;
        for (int i = 0; i < blocks->across; i++)
            blocks->means[line * blocks->across + i] =
                block_mean(calibration, samples, part_of(columns, blocks->across, i), band, magnitude);
        for (int side = 0; side < 2; side++) {
            blocks->edges[side][line] =
                block_mean(calibration, samples,
                           (struct span){side ? columns - EDGE_COLUMNS : 0, EDGE_COLUMNS}, band, magnitude);
            blocks->rims[side][line] = blocks->means[line * blocks->across + side * (blocks->across - 1)];
        }
    }
    return true;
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
    return blocks->request->calibration->row.takes_logarithm
               ? -log(fmax(mean / survey->air_level, LEAST_TRANSMISSION))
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
            if (attenuation_of_mean(blocks, survey, edge) > clear)
                continue;
            bright++;
            sloping += log(edge / rim) > fmax(SLOPE_SHARE * contrast, LEAST_SLOPE_ATTENUATION);
        }
    return sloping > 0.75 * bright;
}

static void conclude(struct blocks *blocks, struct survey *survey)
{
    const bool takes_logarithm = blocks->request->calibration->row.takes_logarithm;
    const int lines = blocks->view_count * blocks->down;
    const size_t count = sort_numbers(blocks->means, (size_t)lines * (size_t)blocks->across);
    const double brightest = takes_logarithm ? air_level_of(blocks->means, count) : 0;
    *survey = blocks->request->finds_air_level
                  ? (struct survey){.air_level = brightest, .brightest_level = 1}
                  : (struct survey){.air_level = 1, .brightest_level = brightest};

    const double typical = statistics_quantile(blocks->magnitudes, (size_t)blocks->view_count, 0.5);
    const double largest = blocks->magnitudes[blocks->view_count - 1];
    survey->largest_magnitude = typical > 0 ? typical : largest > 0 ? largest : 1;
    if (count == 0 || !(survey->air_level > 0))
        return;

    const double densest = blocks->means[takes_logarithm ? count / 200 : count - 1 - count / 200];
    const double contrast = attenuation_of_mean(blocks, survey, densest);
    const double threshold = fmax(EDGE_SHARE * contrast, takes_logarithm ? LEAST_EDGE_ATTENUATION : 0);
    survey->lacks_air = blocks->request->finds_air_level && edges_slope(blocks, survey, threshold, contrast);
    for (int side = 0; side < 2; side++) {
        int covered = 0;
        for (int line = 0; line < lines; line++)
            covered += !isnan(blocks->edges[side][line]) &&
                       attenuation_of_mean(blocks, survey, blocks->edges[side][line]) > threshold;
        survey->is_truncated[side] = covered > LEAST_TRUNCATED_BLOCKS * lines;
    }
    /* If there is any air, it is a strip narrower than a block. The two sides' edges lie back to back. */
    if (survey->lacks_air)
        survey->air_level = air_level_of(blocks->edges[0], sort_numbers(blocks->edges[0], 2 * (size_t)lines));
}

bool survey_views(const struct survey_request *request, struct pool *pool, struct survey *survey,
                  struct error *error)
{
    const struct scan *scan = request->scan;
    struct blocks blocks = {request, int_clamp(scan->view_count, 1, SURVEY_VIEWS),
                            int_clamp(scan->window.columns / LEAST_BLOCK_PX, 1, MOST_BLOCKS),
                            .down = int_clamp(scan->window.rows / LEAST_BLOCK_PX, 1, MOST_BLOCKS)};
    const int at_once = int_min(request->images_at_once, blocks.view_count);
    const size_t lines = (size_t)blocks.view_count * (size_t)blocks.down;
    struct pages images = pages_allocate(size_times3(scan_row_bytes(scan), scan->window.rows, at_once));
    blocks.images = images.memory;
    blocks.means = calloc(lines * ((size_t)blocks.across + 4), sizeof *blocks.means);
    bool ok = (blocks.images && blocks.means) || OUT_OF_MEMORY(error, "a look at the projections");
    for (int side = 0; ok && side < 2; side++) {
        blocks.edges[side] = blocks.means + lines * (size_t)(blocks.across + side);
        blocks.rims[side] = blocks.edges[side] + 2 * lines;
    }
    for (; ok && blocks.first_view < blocks.view_count; blocks.first_view += at_once)
        ok = pool_run(pool, reduce_view, &blocks, int_min(at_once, blocks.view_count - blocks.first_view),
                      error);
    if (ok)
        conclude(&blocks, survey);
    free(blocks.means);
    pages_free(&images);
    return ok;
}
