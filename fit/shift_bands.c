#include "fit/shift_bands.h"

#include <stdlib.h>

/* Added to a view's Hessian, as a share of the mean view's in both directions. It keeps the shift along a
 * rod, which nothing determines, near 0. */
static const double DAMPING = 0.01;

/* The bands part where the shifts are smoothed twice over this many views on each side, and over this share
 * of the scan. */
enum { FAST_REACH = 2, SLOW_REACH_DIVISOR = 24 };

/* What each strip adds to a view's shift. */
struct terms {
    double strips[MOST_STRIPS];
};

/* A running mean, over fewer views near the ends. `sums` has room for one view more. */
static void smooth(const struct terms *from, int count, int reach, struct terms *sums, struct terms *to)
{
    sums[0] = (struct terms){0};
    for (int view = 0; view < count; view++)
        for (int i = 0; i < MOST_STRIPS; i++)
            sums[view + 1].strips[i] = sums[view].strips[i] + from[view].strips[i];
    for (int view = 0; view < count; view++) {
        const int first = int_max(view - reach, 0), end = int_min(view + reach + 1, count);
        for (int i = 0; i < MOST_STRIPS; i++)
            to[view].strips[i] = (sums[end].strips[i] - sums[first].strips[i]) / (end - first);
    }
}

/* Fills each view's terms, and each strip's share of its Hessian. */
static void normalise(const struct match *match, int side, int bin, struct terms *terms, struct terms *shares)
{
    const int count = match->view_count;
    double least = 0, mean_px = 0;
    for (int i = 0; i < 2 * count; i++)
        least += DAMPING * match_total(&match->views[i / 2], i % 2).hessian / count;
    for (int view = 0; view < count; view++) {
        const double hessian = match_total(&match->views[view], side).hessian;
        for (int i = 0; hessian > 0 && i < MOST_STRIPS; i++) {
            const struct shift_sums strip = match->views[view].strips[side][i];
            terms[view].strips[i] = (double)bin * strip.gradient / (hessian + least);
            shares[view].strips[i] = strip.hessian / hessian;
            mean_px += terms[view].strips[i] / count;
        }
    }
    for (int view = 0; view < count; view++)
        for (int i = 0; i < MOST_STRIPS; i++)
            terms[view].strips[i] -= mean_px * shares[view].strips[i];
}

/* The variance of a view's shift comes from its strips' disagreement, as the cluster-robust estimate of a
 * regression does: sum (t - w shift)^2 / (1 - sum w^2), for terms t and shares w. */
static struct band_evidence weigh(const struct terms *terms, const struct terms *shares, int count,
                                  enum band band, double (*parts_px)[BANDS])
{
    double squares = 0, disagreement = 0, freedom = 0;
    for (int view = 0; view < count; view++) {
        double shift_px = 0;
        for (int i = 0; i < MOST_STRIPS; i++)
            shift_px += terms[view].strips[i];
        for (int i = 0; i < MOST_STRIPS; i++) {
            const double share = shares[view].strips[i], left_px = terms[view].strips[i] - share * shift_px;
            disagreement += left_px * left_px;
            freedom += share * (1 - share);
        }
        squares += shift_px * shift_px;
        if (parts_px)
            parts_px[view][band] = shift_px;
    }
    return (struct band_evidence){sqrt(squares / count),
                                  freedom > 0 ? sqrt(disagreement / freedom) : INFINITY};
}

bool shift_bands_split(const struct match *match, int side, int bin, struct band_evidence evidence[BANDS],
                       double (*parts_px)[BANDS], struct error *error)
{
    const int count = match->view_count;
    struct terms *rest = calloc(4 * (size_t)count + 1, sizeof *rest);
    if (!rest)
        return OUT_OF_MEMORY(error, "the drift");
    struct terms *band_terms = rest + count, *shares = band_terms + count, *sums = shares + count;
    normalise(match, side, bin, rest, shares);
    const int reaches[2] = {FAST_REACH, int_max(count / SLOW_REACH_DIVISOR, FAST_REACH)};
    for (enum band band = 0; band < BAND_SLOW; band++) {
        smooth(rest, count, reaches[band], sums, band_terms);
        smooth(band_terms, count, reaches[band], sums, band_terms);
        for (int view = 0; view < count; view++)
            for (int i = 0; i < MOST_STRIPS; i++) {
                const double smoothed = band_terms[view].strips[i];
                band_terms[view].strips[i] = rest[view].strips[i] - smoothed;
                rest[view].strips[i] = smoothed;
            }
        evidence[band] = weigh(band_terms, shares, count, band, parts_px);
    }
    evidence[BAND_SLOW] = weigh(rest, shares, count, BAND_SLOW, parts_px);
    free(rest);
    return true;
}
