/* Whether views look like the other kind of values: logged for intensities, or the reverse. */
#include "correct/survey_steps.h"

#include <math.h>

/* Whether nearly all lines with any contrast have less attenuation in the middle than towards both edges. A
 * collimator also darkens the rims, so the flanks must agree. */
bool blocks_look_inverted(const struct blocks *blocks)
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
