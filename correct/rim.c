#include "correct/rim.h"

#include "core/statistics.h"

#include <math.h>

enum { LEAST_WINDOW_PX = 8, DEPTHS = 401, POINTS_PER_STRIP = 4 };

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

double rim_lost_attenuation(const struct rim_profile *profile)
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
    if (count < RIM_LEAST_STRIPS)
        return 0;
    /* For a given depth the fit is linear. Depths are tried from one window outside the rim to twice the
     * width inside it, most finely near the rim. */
    double errors[DEPTHS], losses[DEPTHS], least_error = INFINITY;
    for (int step = 0; step < DEPTHS; step++) {
        const double share = 2.0 * step / (DEPTHS - 1) - 1;
        const double depth_px = share * share * (share < 0 ? -window_px(width) : 2.0 * width);
        for (size_t i = 0; i < count; i++)
            x[i] = half_chord(width, depth_px, strips[i]);
        const struct line_fit line = statistics_fit_line(x, y, count);
        errors[step] = line.slope > 0 ? line.error + 1e-9 : INFINITY;
        losses[step] = -line.offset;
        least_error = fmin(least_error, errors[step]);
    }
    if (isinf(least_error))
        return 0;
    /* With unknown normal noise, the likelihood of a depth is its RMS error to the power of 2 - count. The
     * median under that is steadier than the best fit. */
    double below[DEPTHS], total = 0;
    for (int step = 0; step < DEPTHS; step++)
        below[step] = total += pow(least_error / errors[step], (double)count - 2);
    int median = 0;
    while (below[median] < total / 2)
        median++;
    return losses[median];
}
