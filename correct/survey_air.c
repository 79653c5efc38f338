/* The level of air, from the brightest blocks. */
#include "correct/survey_steps.h"

#include "core/statistics.h"

#include <string.h>

static const double BLACK_VIEW_SHARE = 0.05;

size_t blocks_sort_numbers(double *values, size_t count)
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
double blocks_air_level(const double *sorted, size_t count)
{
    if (count == 0)
        return 0;
    const double bright = sorted[count - 1 - count / 50];
    size_t first = count - 1;
    while (first > 0 && sorted[first - 1] >= 0.95 * bright)
        first--;
    return sorted[(first + count) / 2];
}

/* One view that is too bright must not set the level for all, nor a black one pass for a dense sample. */
double blocks_agree_on_air_level(struct blocks *blocks)
{
    const size_t per_view = (size_t)blocks->down * (size_t)blocks->across;
    double levels[SURVEY_VIEWS] = {0}, sorted[SURVEY_VIEWS];
    for (int view = 0; view < blocks->view_count; view++) {
        memcpy(blocks->scratch, blocks->means + per_view * (size_t)view, per_view * sizeof(double));
        sorted[view] = levels[view] =
            blocks_air_level(blocks->scratch, blocks_sort_numbers(blocks->scratch, per_view));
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
