#include "recon/correct/stripes.h"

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

static bool is_stripe(const float *profile, int count, int before, int after, float noise)
{
    const float span = (float)(after - before), rise = profile[after] - profile[before];
    const float height = fminf(fabsf(profile[before + 1] - profile[before] - rise / span),
                               fabsf(profile[after] - profile[after - 1] - rise / span));
    if (height < STRIPE_SIGMAS * noise + LEAST_STRIPE_ATTENUATION)
        return false;
    const float coming = slope_beyond(profile + before, -1, before);
    const float going = slope_beyond(profile + after, 1, count - 1 - after);
    const float tolerance = fminf(MISMATCH_SHARE * height, MOST_MISMATCH + 2 * noise);
    return fabsf(rise - span * (coming + going) / 2) < tolerance &&
           span * fabsf(coming - going) / 2 < tolerance;
}

void stripes_bridge(float *profile, int count, int width, float noise)
{
    /* The second round finds those that a neighbour hid. */
    for (int round = 0; round < 2; round++)
        for (int span = 2; span <= width + 1; span++)
            for (int before = 1, after = before + span; after + 1 < count; before++, after++) {
                if (!is_stripe(profile, count, before, after, noise))
                    continue;
                for (int i = 1; i < span; i++)
                    profile[before + i] =
                        profile[before] + (profile[after] - profile[before]) * (float)i / (float)span;
            }
}
