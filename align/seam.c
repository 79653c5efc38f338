/* A polynomial in the angle plus a step is fitted through n views on each side of the seam. The step is their
 * divided difference of order 2n - 1, scaled so that each side's weights add up to 1. A feature that moves by
 * d from view to view, under a blur of width b, leaves an error of the order of d (d / b)^(2n - 2). In a fan
 * the two sides overlap on one side of the axis and draw apart on the other; the same formula serves both. */
#include "align/seam.h"

/* In steps. Rays at the same angle are moved this far apart, which leaves just their difference. */
static const double LEAST_SEPARATION = 1e-4;

/* The sum of the squared weights for four views a side and a gap of one step, and the most that is of use. */
static const double USUAL_NOISE_GAIN = 8.58, MOST_NOISE_GAIN = 150;

struct stencil {
    int first[2];           /* slot, of each half */
    double places[2][TAPS]; /* in steps from the middle of the seam */
    double weights[2][TAPS];
};

static double place_of(const struct slots *slots, int slot, int half, double lag_rad)
{
    const double beam_rad = slots->seam_angles_rad[slot] - (half ? M_PI - lag_rad : lag_rad);
    return (beam_rad - (slots->arc_rad - M_PI) / 2) / slots->step_rad;
}

static void choose_slots(const struct slots *slots, int half, double lag_rad, struct stencil *stencil)
{
    const int count = slots->seam_taps, end = (half + 1) * slots->count / 2;
    int first = half * slots->count / 2;
    while (first + count < end &&
           place_of(slots, first, half, lag_rad) + place_of(slots, first + count, half, lag_rad) < 0)
        first++;
    stencil->first[half] = first;
    for (int i = 0; i < count; i++)
        stencil->places[half][i] = place_of(slots, first + i, half, lag_rad);
}

static struct stencil stencil_at(const struct slots *slots, double lag_rad)
{
    const int count = slots->seam_taps;
    struct stencil stencil = {0};
    for (int half = 0; half < 2; half++)
        choose_slots(slots, half, lag_rad, &stencil);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count; j++)
            if (fabs(stencil.places[0][i] - stencil.places[1][j]) < LEAST_SEPARATION)
                stencil.places[0][i] = stencil.places[1][j] + LEAST_SEPARATION;
    for (int half = 0; half < 2; half++) {
        double total = 0;
        for (int i = 0; i < count; i++) {
            const double place = stencil.places[half][i];
            double product = 1;
            for (int j = 0; j < count; j++)
                product *=
                    (j == i ? 1 : place - stencil.places[half][j]) * (place - stencil.places[!half][j]);
            stencil.weights[half][i] = 1 / product;
            total += 1 / product;
        }
        for (int i = 0; i < count; i++)
            stencil.weights[half][i] /= total;
    }
    return stencil;
}

struct beam_taps seam_taps_at(const struct slots *slots, int half, double lag_rad)
{
    const struct stencil stencil = stencil_at(slots, half ? -lag_rad : lag_rad);
    const double *places = stencil.places[half];
    struct beam_taps taps = {.first = stencil.first[half]};
    for (int i = 0; i < slots->seam_taps; i++)
        taps.value[i] = (float)stencil.weights[half][i];
    /* The rate is that between the two views nearest to the seam. */
    int before = 0;
    while (before + 2 < slots->seam_taps && places[before] + places[before + 2] < 0)
        before++;
    if (slots->seam_taps > 1) {
        taps.rate[before + 1] = (float)(1 / (places[before + 1] - places[before]));
        taps.rate[before] = -taps.rate[before + 1];
    }
    return taps;
}

double seam_weight_at(const struct slots *slots, double lag_rad)
{
    const struct stencil stencil = stencil_at(slots, lag_rad);
    double gain = 0;
    for (int half = 0; half < 2; half++)
        for (int i = 0; i < slots->seam_taps; i++)
            gain += stencil.weights[half][i] * stencil.weights[half][i];
    return gain < MOST_NOISE_GAIN ? USUAL_NOISE_GAIN / fmax(gain, USUAL_NOISE_GAIN / 2) : 0;
}
