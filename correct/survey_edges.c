/* Whether the first and the last columns see air. */
#include "correct/survey_steps.h"

#include "core/statistics.h"
#include "kernels/pixel.h"

/* An edge is truncated where its attenuation exceeds this share of the sample's, and plain air's scatter. It
 * must be so in more than a stray block or two. */
static const double EDGE_SHARE = 0.08, LEAST_EDGE_ATTENUATION = 0.03, LEAST_TRUNCATED_BLOCKS = 0.02;
static const double FAINT_EDGE_SHARE = 0.3, LEAST_FAINT_ATTENUATION = 0.005;

/* Air is level. From the edge to the outermost block's middle, a sample that fills the view gains twice this
 * share of its contrast. */
static const double SLOPE_SHARE = 0.005, LEAST_SLOPE_ATTENUATION = 0.003;

/* Air is never noisier than this; a dense sample at the edge may be. */
static const double MOST_EDGE_NOISE = 0.08;

static const double MOST_CONTRAST = 1.5;

double blocks_attenuation(const struct blocks *blocks, const struct survey *survey, double mean)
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
            if (isnan(edge) || blocks_attenuation(blocks, survey, edge) > clear)
                continue;
            bright++;
            sloping += log(edge / rim) > fmax(SLOPE_SHARE * contrast, LEAST_SLOPE_ATTENUATION);
        }
    return sloping > 0.75 * bright;
}

/* From the steps between an edge's cells, one below the other. It takes the place of the blocks' means. */
static double edge_noise(const struct blocks *blocks, const struct survey *survey)
{
    size_t count = 0;
    for (int line = 1; line < blocks->view_count * blocks->down; line++) {
        const double *edge = blocks->edges[line % 2] + line;
        const double step =
            blocks_attenuation(blocks, survey, edge[0]) - blocks_attenuation(blocks, survey, edge[-1]);
        if (!isnan(edge[0] + edge[-1]) && line % blocks->down)
            blocks->means[count++] = fabs(step);
    }
    return 1.4826 / M_SQRT2 * statistics_quantile(blocks->means, count, 0.5);
}

void blocks_judge_edges(struct blocks *blocks, struct survey *survey)
{
    const bool takes_logarithm = blocks->calibration->row.takes_logarithm;
    const int lines = blocks->view_count * blocks->down;
    const double contrast = survey->densest;
    /* A speck of metal must not hide the plastic round it. Past MOST_LINE_INTEGRAL, the unit is not ours. */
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
                blocks_attenuation(blocks, survey, blocks->edges[side][line]) > fmax(least_edge, 3 * noise);
        survey->is_truncated[side] = covered > LEAST_TRUNCATED_BLOCKS * lines;
    }
}
