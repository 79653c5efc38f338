#include "correct/rim.h"

#include "core/statistics.h"

#include <math.h>

enum { LEAST_WINDOW_PX = 8, LEAST_STRIPS = 5, DEPTH_STEPS = 200, POINTS_PER_STRIP = 4 };

static int window_px(int width_px)
{
    return int_max(width_px / 5, LEAST_WINDOW_PX);
}

static int strip_start(int window, int strip)
{
    return int_min(int_max(strip, window * strip * strip / (RIM_STRIPS * RIM_STRIPS)), window);
}

struct span rim_strip(int width_px, int strip)
{
    const int window = window_px(width_px);
    return span_between(strip_start(window, strip), strip_start(window, strip + 1));
}

/* The mean over a strip of half the chord through a disc whose rim lies `depth_px` before the profile. */
static double half_chord(int width_px, double depth_px, int strip)
{
    const struct span columns = rim_strip(width_px, strip);
    const int points = int_min(columns.count, POINTS_PER_STRIP);
    double sum = 0;
    for (int i = 0; i < points; i++) {
        const double x = columns.first + columns.count * (i + 0.5) / points;
        sum += sqrt(fmax((x + depth_px) * (width_px + depth_px - x), 0));
    }
    return sum / points;
}

struct rim_fit rim_fit(const struct rim_profile *profile)
{
    const int width = profile->width_px;
    int strips[RIM_STRIPS];
    double x[RIM_STRIPS], y[RIM_STRIPS];
    size_t count = 0;
    for (int strip = 0; strip < RIM_STRIPS; strip++) {
        const struct span columns = rim_strip(width, strip);
        if (columns.count == 0 || !isfinite(profile->values[strip]))
            continue;
        strips[count] = strip;
        x[count] = columns.first + columns.count / 2.0;
        y[count++] = profile->values[strip];
    }
    struct rim_fit best = {0};
    if (count < LEAST_STRIPS)
        return best;
    const double error_of_line = statistics_fit_line(x, y, count).error;
    /* For a given depth the fit is linear. Depths are tried from one window outside the rim to twice the
     * width inside it, most finely near the rim. */
    for (int step = -DEPTH_STEPS; step <= DEPTH_STEPS; step++) {
        const double share = (double)step / DEPTH_STEPS;
        const double depth_px = share * share * (step < 0 ? -window_px(width) : 2.0 * width);
        for (size_t i = 0; i < count; i++)
            x[i] = half_chord(width, depth_px, strips[i]);
        const struct line_fit line = statistics_fit_line(x, y, count);
        if (line.slope > 0 && (best.error_of_line == 0 || line.error < best.error))
            best = (struct rim_fit){-line.offset, depth_px, line.error, error_of_line,
                                    line.slope * (x[1] - x[0])};
    }
    return best;
}
