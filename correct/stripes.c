#include "correct/stripes.h"

#include <math.h>
#include <stdbool.h>

/* How much the two sides may disagree: a share of the stripe's height, up to an attenuation and the noise. */
static const float MISMATCH_SHARE = 0.25F, MOST_MISMATCH = 0.012F;

/* The median of up to three steps, going away from `from`, so that another stripe nearby does little harm. */
static float slope_beyond(const float *from, int direction, int steps)
{
    const float a = from[direction] - from[0];
    if (steps < 3)
        return (float)direction * a;
    const float b = from[2 * direction] - from[direction], c = from[3 * direction] - from[2 * direction];
    return (float)direction * fmaxf(fminf(a, b), fminf(fmaxf(a, b), c));
}

/* The bend that the sample has on both sides, if they agree on its sign. */
static float bend_round(const float *profile, int count, int before, int after)
{
    if (before < 2 || after + 2 >= count)
        return 0;
    const float left = profile[before] - 2 * profile[before - 1] + profile[before - 2];
    const float right = profile[after] - 2 * profile[after + 1] + profile[after + 2];
    return left * right > 0 ? 2 * left * right / (left + right) : 0;
}

/* On the parabola from one end to the other. */
static float bridge_at(const float *before, int span, float bend, int place)
{
    return before[0] + (before[span] - before[0]) * (float)place / (float)span -
           bend * (float)(place * (span - place)) / 2;
}

static bool is_stripe(const float *profile, int count, int before, int span, float bend, float noise)
{
    const float *ends = profile + before;
    const float height = fminf(fabsf(ends[1] - bridge_at(ends, span, bend, 1)),
                               fabsf(ends[span - 1] - bridge_at(ends, span, bend, span - 1)));
    if (height < STRIPE_SIGMAS * noise + LEAST_STRIPE_ATTENUATION)
        return false;
    /* The slopes are those of one and a half columns farther out. */
    const float coming = slope_beyond(ends, -1, before),
                going = slope_beyond(ends + span, 1, count - 1 - before - span);
    const float turn = going - coming - bend * (float)(span + 3);
    const float tolerance = fminf(MISMATCH_SHARE * height, MOST_MISMATCH + 2 * noise);
    return fabsf(ends[span] - ends[0] - (float)span * (coming + going) / 2) < tolerance &&
           (float)span * fabsf(turn) / 2 < tolerance;
}

void stripes_bridge(float *profile, int count, int width, float noise)
{
    /* The second round finds those that a neighbour hid. */
    for (int round = 0; round < 2; round++)
        for (int span = 2; span <= width + 1; span++)
            for (int before = 1; before + span + 1 < count; before++) {
                /* Noise may fake a bend, so a straight bridge is tried as well. */
                const float bend = bend_round(profile, count, before, before + span);
                const bool is_bent = is_stripe(profile, count, before, span, bend, noise);
                if (!is_bent && !is_stripe(profile, count, before, span, 0, noise))
                    continue;
                for (int i = 1; i < span; i++)
                    profile[before + i] = bridge_at(profile + before, span, is_bent ? bend : 0, i);
            }
}
