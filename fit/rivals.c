#include "fit/rivals.h"

/* A grid only has to find the right basin, so it looks at fewer directions. */
enum { ALL_DIRECTIONS = 64, GRID_DIRECTIONS = 12 };

static const double NEARBY_PX = 1.8;

/* A step of 4% in the range moves the opposite view by 7 degrees, which keeps most of the correlation. */
static const double GRID_FACTOR = 1.04, LEAST_ARC_DEG = 175, MOST_ARC_DEG = 800;

/* The best of the thousand geometries of a search reaches about half of this on pure noise. */
static const double LEAST_EVIDENCE = 12;

/* Shares of the signal above the noise. A wide cone leaves up to the first unexplained under the right
 * geometry, and aliasing the second. Unrelated rays leave all. */
static const double CONE_EXCESS = 0.35, ALIASING_EXCESS = 0.012, REFUTING_EXCESS = 0.7;

/* Opposite rays agree well if their misfit is under this. */
static const double CONFIRMING_MISFIT = 0.25;

/* A winner must divide the excess by this. */
static const double GAIN = 1.6;

/* Of the whole slopes' squares. A shift of a sixth of a coarse column leaves about this much. */
static const double FAR_OFF_SHARE = 0.02;

/* Likewise. A smaller mismatch does no harm, whatever its cause. */
static const double HARMLESS_SHARE = 0.004;

static struct rival measured(struct rival rival, struct geometry_change change, int directions)
{
    rival.change = change;
    rival.agreement = opposite_compare(rival.sinogram, change, rival.smoothing, directions);
    return rival;
}

struct rival rival_changed(const struct rival *rival, struct geometry_change change)
{
    return measured(*rival, change, ALL_DIRECTIONS);
}

double rival_misfit(const struct rival *rival)
{
    const struct agreement *sums = &rival->agreement;
    return sums->count > 0 ? fmin(fmax(sums->mismatch / sums->signal, 1e-3), 1.99) : 1;
}

double rival_evidence(const struct rival *rival)
{
    const double fitted = 3 * rival->sinogram->band_count * rival->sinogram->independence;
    return atanh(1 - rival_misfit(rival)) * sqrt(fmax(rival->agreement.count - fitted, 0));
}

struct rival rival_better(struct rival first, struct rival second)
{
    return rival_evidence(&second) > rival_evidence(&first) ? second : first;
}

/* Pattern search with halving steps, from half a column and 2% of the range. */
static struct rival refined(const struct rival *start, bool frees_range)
{
    struct rival best = rival_changed(start, start->change);
    for (int halvings = 0; halvings < 4; halvings++)
        for (int round = 0; round < 3; round++) {
            const double evidence = rival_evidence(&best);
            for (int move = 0; move < (frees_range ? 4 : 2); move++) {
                struct geometry_change change = best.change;
                const double step = ldexp(move % 2 ? 1 : -1, -halvings);
                change.shift_px += move < 2 ? 0.5 * step : 0;
                change.scale *= move < 2 ? 1 : 1 + 0.02 * step;
                if (frees_range || fabs(change.shift_px - start->change.shift_px) < NEARBY_PX)
                    best = rival_better(best, rival_changed(start, change));
            }
            if (rival_evidence(&best) == evidence)
                break;
        }
    return best;
}

struct rival rival_centred(const struct rival *start)
{
    return refined(start, false);
}

struct rival rival_with_any_axis(const struct rival *start)
{
    const struct sinogram *sinogram = start->sinogram;
    struct rival best = measured(*start, start->change, GRID_DIRECTIONS);
    for (int halves = 3; halves < 2 * sinogram->columns - 4; halves++)
        for (int sign = -1; sign <= 1; sign += 2)
            best = rival_better(
                best, measured(best, (struct geometry_change){sign, halves / 2.0 - sinogram->axis_px},
                               GRID_DIRECTIONS));
    return rival_better(*start, refined(&best, false));
}

/* An alignment under wrong angles may have put the axis anywhere, so the detector's middle is tried too. */
struct rival rival_with_any_range(const struct rival *start, double middle_shift_px)
{
    const double arc_deg = sinogram_arc_deg(start->sinogram), shifts_px[] = {0, -1.2, 1.2, middle_shift_px};
    const int scales = (int)ceil(log(fmax(MOST_ARC_DEG, 1.3 * arc_deg) / LEAST_ARC_DEG) / log(GRID_FACTOR));
    struct rival best = measured(*start, start->change, GRID_DIRECTIONS);
    for (int i = 0; i < scales; i++)
        for (int sign = -1; sign <= 1; sign += 2)
            for (int k = 0; k < 3 + (fabs(middle_shift_px) > NEARBY_PX); k++) {
                const struct geometry_change change = {sign * LEAST_ARC_DEG / arc_deg * pow(GRID_FACTOR, i),
                                                       shifts_px[k]};
                best = rival_better(best, measured(best, change, GRID_DIRECTIONS));
            }
    best = refined(&best, true);
    struct rival reversed = best;
    reversed.change.scale = -best.change.scale;
    return rival_better(rival_better(best, refined(&reversed, true)), refined(start, true));
}

/* The share of the signal above the noise that is left unexplained: 0 if the geometry is right, and 1 if the
 * rays are unrelated. */
static double excess(const struct rival *rival)
{
    const struct agreement *sums = &rival->agreement;
    return sums->mismatch > sums->noise
               ? (sums->mismatch - sums->noise) / (fmax(sums->signal, sums->mismatch) - sums->noise)
               : 0;
}

/* The noise is overestimated where the steps are long, so a mismatch below it is no better than one at it. */
static double over_noise(const struct rival *rival)
{
    return rival->agreement.count > 0 ? fmax(rival->agreement.mismatch / rival->agreement.noise, 1) : 1;
}

/* The logarithm of a ratio of two variances, over its standard deviation for so many pairs. */
static double sigmas(double ratio, double count)
{
    return log(ratio) * sqrt(count) / 2;
}

bool rival_has_support(const struct rival *rival)
{
    return rival_evidence(rival) > LEAST_EVIDENCE;
}

bool rival_agrees(const struct rival *rival)
{
    return rival_misfit(rival) < CONFIRMING_MISFIT;
}

bool rival_is_close(const struct rival *rival)
{
    return rival_has_support(rival) && excess(rival) < CONE_EXCESS / 4;
}

bool rival_is_far_off(const struct rival *rival)
{
    return rival->agreement.share > FAR_OFF_SHARE;
}

/* The stated geometry; then a slightly other range, axis and direction; and the ranges at which the rays of a
 * symmetric sample match too. */
static const struct geometry_change PROBES[] = {{1, 0},  {0.99, 0}, {1.01, 0}, {1, -0.2}, {1, 0.2},
                                                {-1, 0}, {0.5, 0},  {-0.5, 0}, {2, 0},    {-2, 0}};

static bool run_probe(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct rival *rival = (struct rival *)context + index;
    *rival = rival_changed(rival, PROBES[index]);
    return true;
}

bool rival_confirm(struct pool *pool, const struct sinogram *sinogram, bool *is_confirmed,
                   struct error *error)
{
    struct rival rivals[COUNT_OF(PROBES)];
    for (int i = 0; i < COUNT_OF(PROBES); i++)
        rivals[i] = (struct rival){sinogram, .smoothing = {1, 0}};
    if (!pool_run(pool, run_probe, rivals, COUNT_OF(PROBES), error))
        return false;
    *is_confirmed = rival_is_certain(rivals);
    for (int i = 1; i < COUNT_OF(PROBES); i++)
        *is_confirmed &=
            rival_misfit(&rivals[i]) > 0.97 * rival_misfit(rivals) || !rival_has_support(&rivals[i]);
    return true;
}

bool rival_is_contradicted(const struct rival *rival)
{
    return excess(rival) > ALIASING_EXCESS && sigmas(over_noise(rival), rival->agreement.count) > 3;
}

bool rival_is_beatable(const struct rival *rival)
{
    return rival_misfit(rival) > 0.5 || rival_is_contradicted(rival);
}

bool rival_is_certain(const struct rival *rival)
{
    return rival_agrees(rival) && rival_evidence(rival) > 4 * LEAST_EVIDENCE;
}

bool rival_beats(const struct rival *found, const struct rival *stated)
{
    if (!rival_has_support(found))
        return false;
    const double counts[2] = {found->agreement.count, stated->agreement.count},
                 count = counts[0] * counts[1] / (counts[0] + counts[1]);
    const double gain_sigmas =
        (atanh(1 - rival_misfit(found)) - atanh(1 - fmin(rival_misfit(stated), 1))) * sqrt(count) / 2;
    /* A round sample that creeps looks much like one that turns by another angle, but not exactly. */
    if (excess(found) > (rival_is_far_off(stated) ? CONE_EXCESS : CONE_EXCESS / 4))
        return false;
    const bool is_contradicted = sigmas(over_noise(stated) / over_noise(found), count) > 3 &&
                                 excess(stated) > GAIN * excess(found) + ALIASING_EXCESS;
    /* With steps so long that all change passes for noise, or with few pairs, nothing can be contradicted.
     * A geometry then loses by finding much less correlation than one with at least as many pairs. */
    const bool is_unsupported =
        rival_misfit(stated) > 0.5 && counts[0] >= counts[1] && excess(found) < CONE_EXCESS / 2;
    return (is_contradicted && gain_sigmas > 2) || (is_unsupported && gain_sigmas > 4);
}

bool rival_outweighs(const struct rival *found, const struct rival *stated)
{
    return found->agreement.count > 4 * stated->agreement.count && excess(found) < CONE_EXCESS &&
           rival_evidence(found) > 2 * fmax(LEAST_EVIDENCE, rival_evidence(stated));
}

bool rival_beats_twin(const struct rival *found, const struct rival *stated, double strictness)
{
    const double misfit = rival_misfit(found), ratio = rival_misfit(stated) / misfit;
    /* If the winner leaves a mismatch above the noise, whatever causes that could have caused a small gain.
     */
    return rival_has_support(found) && stated->agreement.count > 0 && excess(found) < REFUTING_EXCESS &&
           (rival_agrees(found) || excess(stated) > CONE_EXCESS) &&
           sigmas(ratio, found->agreement.count) > 4.5 * strictness &&
           ratio - 1 > 0.4 * strictness * (1 - 1 / over_noise(found));
}

bool rival_is_refuted(const struct rival *rival)
{
    const struct agreement *sums = &rival->agreement;
    if (sums->share < HARMLESS_SHARE || excess(rival) < REFUTING_EXCESS)
        return false;
    const double ratio = fmin(sums->mismatch, sums->signal) / sums->noise;
    return ratio > 4 && sigmas(ratio, sums->count) > 6;
}
