#include "report/levels.h"

#include "core/statistics.h"

#include <math.h>

enum { MOST_PICKED = 8192 };

static const double OUTLIER_SHARE = 0.003, MARGIN_SHARE = 0.03;

struct levels levels_measure(const float *values, size_t count)
{
    float least = INFINITY, greatest = -INFINITY;
    size_t finite_count = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i])) {
            least = values[i] < least ? values[i] : least;
            greatest = values[i] > greatest ? values[i] : greatest;
            finite_count++;
        }
    if (finite_count == 0)
        return (struct levels){0};

    /* Subsample in golden-ratio steps, which cannot alias with the length of an image's rows. */
    float picked[MOST_PICKED];
    size_t picked_count = 0;
    double place = 0;
    for (size_t i = 0; i < count && i < MOST_PICKED; i++) {
        const float value = values[count <= MOST_PICKED ? i : (size_t)(place * (double)count)];
        if (isfinite(value))
            picked[picked_count++] = value;
        place += 0.6180339887498949;
        place -= place >= 1;
    }
    const float low = statistics_select(picked, picked_count, OUTLIER_SHARE),
                high = statistics_select(picked, picked_count, 1 - OUTLIER_SHARE);
    return (struct levels){{least, greatest}, {low, high}, finite_count};
}

void levels_window(const struct levels *levels, double window[2])
{
    const double *range =
        levels->percentiles[0] < levels->percentiles[1] ? levels->percentiles : levels->extremes;
    const double margin = range[0] < range[1] ? MARGIN_SHARE * (range[1] - range[0])
                          : range[0] != 0     ? 0.1 * fabs(range[0])
                                              : 1;
    window[0] = range[0] - margin;
    window[1] = range[1] + margin;
}
