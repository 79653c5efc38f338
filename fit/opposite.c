/* The fan beam is rebinned to parallel rays. The ray of direction theta at the fan angle gamma is measured
 * from the source angle theta + gamma, and again from theta + 180 degrees - gamma in the mirrored column. */
#include "fit/opposite.h"

#include <string.h>

enum { BANDS = SINOGRAM_BANDS, MOST_COLUMNS = 64 };

/* Half a turn has opposite rays only a step beyond its ends. A longer step than GAP_STEPS is not bridged. */
static const double MOST_EXTRAPOLATED_STEPS = 1.2, GAP_STEPS = 3.5;

/* A pair's weight is 1 over its variance. Beside the noise, that has this share of the signal for the errors
 * of interpolation, and more for each square band width by which the cone makes features climb. */
static const float MODEL_SHARE = 0.02F, CONE_SHARE = 0.4F;

/* What never moves leaks into the changes: this share of its square by rounding, and about all of it for each
 * square pixel by which the detector's place varies. The leak is added to all three sums, so that it is no
 * evidence either way, and the pairs beside it are given so many times less weight than it would suggest. */
static const double ROUNDING_LEAK = 1e-4;
static const float LEAK_DISTRUST = 10;

/* One of the two ends from which the rays of a column are measured. */
struct ray_end {
    double angle_deg; /* in the sinogram, for the direction 0 */
    int view;         /* at or before the last angle that was looked up */
    /* A quadratic B-spline, whose blur does not depend on the fraction of a column. */
    int columns[3];
    float weights[3];
};

static struct ray_end ray_end_of(const struct sinogram *sinogram, double column, double angle_deg)
{
    const int nearest = (int)floor(column + 0.5), last = sinogram->columns - 1;
    const float f = (float)(column - nearest);
    return (struct ray_end){
        angle_deg,
        0,
        {int_clamp(nearest - 1, 0, last), int_clamp(nearest, 0, last), int_clamp(nearest + 1, 0, last)},
        {(0.5F - f) * (0.5F - f) / 2, 0.75F - f * f, (0.5F + f) * (0.5F + f) / 2}};
}

static inline void add_pixel(struct sinogram_pixel *restrict sum, float weight,
                             const struct sinogram_pixel *restrict pixel)
{
    for (int band = 0; band < BANDS; band++) {
        sum->values[band] += weight * pixel->values[band];
        sum->errors[band] += weight * pixel->errors[band];
    }
}

static inline void add_column(struct sinogram_pixel *restrict sum, float weight,
                              const struct sinogram_pixel *restrict view, const struct ray_end *end)
{
    for (int tap = 0; tap < 3; tap++)
        add_pixel(sum, weight * end->weights[tap], view + end->columns[tap]);
}

/* The mean of `merged` directions, a step apart, from `turned_deg` on. Returns false if one was not measured.
 * `turned_deg` must not fall from call to call. */
static bool look_up(const struct sinogram *sinogram, struct ray_end *end, double turned_deg, int merged,
                    struct sinogram_pixel *ray)
{
    const double *angles_deg = sinogram->angles_deg;
    struct sinogram_pixel sum = {0};
    for (int i = 0, view = end->view; i < merged; i++) {
        const double angle_deg = end->angle_deg + turned_deg + i * sinogram->step_deg;
        while (view + 2 < sinogram->view_count && angles_deg[view + 1] < angle_deg)
            view++;
        end->view = i ? end->view : view;
        const double step_deg = angles_deg[view + 1] - angles_deg[view],
                     share = (angle_deg - angles_deg[view]) / step_deg;
        if (step_deg > GAP_STEPS * sinogram->step_deg || fabs(share - 0.5) > 0.5 + MOST_EXTRAPOLATED_STEPS)
            return false;
        add_column(&sum, (float)(1 - share) / (float)merged, sinogram_view(sinogram, view), end);
        add_column(&sum, (float)share / (float)merged, sinogram_view(sinogram, view + 1), end);
    }
    *ray = sum;
    return true;
}

static inline struct sinogram_pixel slope_of(const struct sinogram_pixel *rays, int reach)
{
    struct sinogram_pixel slope = {0};
    for (int i = 0; i < reach; i++) {
        add_pixel(&slope, 1, &rays[reach + i]);
        add_pixel(&slope, -1, &rays[i]);
    }
    return slope;
}

/* The pairs of slopes at one distance from the axis. */
struct pairs {
    struct sinogram_pixel means[2]; /* of each end, over the whole scan */
    float leak[BANDS];
    /* Over the directions: the weights, and the weighted a, b, a^2 + b^2, (a - b)^2 and squared errors. */
    int count;
    float weight[BANDS], near[BANDS], far[BANDS], signal[BANDS], mismatch[BANDS], noise[BANDS];
};

struct comparison {
    const struct sinogram *sinogram;
    int reach, merged; /* the smoothing, in columns and in steps */
    int columns, slopes;
    struct ray_end ends[2][MOST_COLUMNS];
    struct pairs pairs[MOST_COLUMNS];
};

static int overlap_columns(const struct sinogram *sinogram, double shift_px)
{
    return int_min((int)floor(2 * opposite_overlap_px(sinogram, shift_px) + 1.5), MOST_COLUMNS);
}

static void measure_means(struct comparison *comparison)
{
    const struct sinogram *sinogram = comparison->sinogram;
    const int reach = comparison->reach;
    const float leak = (float)((ROUNDING_LEAK + sinogram->wobble) / (3 * reach * reach));
    for (int side = 0; side < 2; side++) {
        struct sinogram_pixel rays[MOST_COLUMNS] = {0};
        for (int column = 0; column < comparison->columns; column++)
            add_column(&rays[column], 1, sinogram_mean(sinogram), &comparison->ends[side][column]);
        for (int column = 0; column < comparison->slopes; column++) {
            const struct sinogram_pixel mean = comparison->pairs[column].means[side] =
                slope_of(&rays[column], reach);
            for (int band = 0; band < BANDS; band++) {
                const float above = mean.values[int_max(band - 1, 0)],
                            below = mean.values[int_min(band + 1, BANDS - 1)],
                            most = fmaxf(fmaxf(above * above, below * below),
                                         mean.values[band] * mean.values[band]);
                for (int i = column - 1; i <= column + 1; i++)
                    comparison->pairs[int_clamp(i, 0, comparison->slopes - 1)].leak[band] += leak * most;
            }
        }
    }
}

static void add_direction(struct comparison *comparison, double turned_deg)
{
    const struct sinogram *sinogram = comparison->sinogram;
    const int taps = 2 * comparison->reach;
    struct sinogram_pixel rays[2][MOST_COLUMNS], slopes[MOST_COLUMNS][2];
    int places[MOST_COLUMNS], count = 0;
    float variances[BANDS] = {0}, shares[BANDS];
    for (int band = 0; band < BANDS; band++)
        shares[band] = MODEL_SHARE + CONE_SHARE * sinogram->climbs[band] * sinogram->climbs[band];
    for (int column = 0, run = 0; column < comparison->columns; column++) {
        const bool is_measured =
            look_up(sinogram, &comparison->ends[0][column], turned_deg, comparison->merged,
                    &rays[0][column]) &&
            look_up(sinogram, &comparison->ends[1][column], turned_deg, comparison->merged, &rays[1][column]);
        run = is_measured ? run + 1 : 0;
        if (run < taps)
            continue;
        const int place = places[count] = column - taps + 1;
        for (int side = 0; side < 2; side++) {
            struct sinogram_pixel slope = slope_of(&rays[side][place], comparison->reach);
            add_pixel(&slope, -1, &comparison->pairs[place].means[side]);
            for (int band = 0; band < BANDS; band++)
                variances[band] += slope.errors[band] * slope.errors[band] +
                                   shares[band] * slope.values[band] * slope.values[band];
            slopes[count][side] = slope;
        }
        count++;
    }
    /* The scan's mean noise keeps a direction from getting a high weight by chance. */
    for (int band = 0; count && band < BANDS; band++)
        variances[band] = variances[band] / (float)count +
                          (float)(sinogram->noise * comparison->reach / comparison->merged);
    for (int i = 0; i < count; i++) {
        struct pairs *pairs = &comparison->pairs[places[i]];
        const struct sinogram_pixel near = slopes[i][0], far = slopes[i][1];
        pairs->count++;
        for (int band = 0; band < BANDS; band++) {
            const float a = near.values[band], b = far.values[band],
                        weight = 1 / (variances[band] + LEAK_DISTRUST * pairs->leak[band]);
            pairs->weight[band] += weight;
            pairs->near[band] += weight * a;
            pairs->far[band] += weight * b;
            pairs->signal[band] += weight * (a * a + b * b);
            pairs->mismatch[band] += weight * (a - b) * (a - b);
            pairs->noise[band] +=
                weight * (near.errors[band] * near.errors[band] + far.errors[band] * far.errors[band]);
        }
    }
}

/* Takes each column's mean over its n directions off. Half a turn has hardly more than that mean, so it is
 * put back with a weight of 1 / n^2. A detector's defect may spoil it, but no more than opposite signs would.
 */
static struct agreement add_up(const struct comparison *comparison)
{
    struct agreement sums = {0};
    double whole = 0;
    for (const struct pairs *pairs = comparison->pairs; pairs < comparison->pairs + comparison->slopes;
         pairs++)
        for (int band = 0; pairs->count && band < comparison->sinogram->band_count; band++) {
            const double n = pairs->count, weight = pairs->weight[band], kept = weight / (n * n),
                         freedom = (n - 1 + 1 / (n * n)) / n;
            const double a = pairs->near[band] / weight, b = pairs->far[band] / weight,
                         mean_a = pairs->means[0].values[band], mean_b = pairs->means[1].values[band];
            const double apart = a + mean_a - b - mean_b, leak = pairs->leak[band] * weight * freedom,
                         noise = pairs->noise[band] * freedom;
            const double mismatch = fmax(pairs->mismatch[band] - weight * (a - b) * (a - b), 0) +
                                    kept * fmin(apart * apart, 2 * (a * a + b * b));
            sums.count += n;
            sums.mismatch += mismatch + leak;
            sums.signal += fmax(pairs->signal[band] - (weight - kept) * (a * a + b * b), 0) + leak;
            sums.noise += noise + leak;
            sums.share += (mismatch - noise) / weight;
            whole += pairs->signal[band] / weight + mean_a * mean_a + mean_b * mean_b;
        }
    sums.share = whole > 0 ? sums.share / whole : 0;
    return sums.signal > 0 && sums.noise > 0 ? sums : (struct agreement){0};
}

struct agreement opposite_compare(const struct sinogram *sinogram, struct geometry_change change,
                                  struct smoothing smoothing, int most_directions)
{
    const double axis_px = sinogram->axis_px + change.shift_px, half_turn_deg = 180 / fabs(change.scale),
                 step_deg = sinogram->step_deg;
    const int columns = overlap_columns(sinogram, change.shift_px);
    if (columns < 2 * smoothing.columns)
        return (struct agreement){0};
    struct comparison comparison = {sinogram, smoothing.columns, .columns = columns,
                                    .slopes = columns - 2 * smoothing.columns + 1};
    for (int column = 0; column < columns; column++) {
        const double place_px = column - (columns - 1) / 2.0,
                     gamma_deg = to_degrees(atan(place_px * sinogram->pitch)) / change.scale;
        comparison.ends[0][column] = ray_end_of(sinogram, axis_px + place_px, gamma_deg);
        comparison.ends[1][column] = ray_end_of(sinogram, axis_px - place_px, half_turn_deg - gamma_deg);
    }
    measure_means(&comparison);

    /* The directions that have any pair lie evenly about the middle of the arc that is left after half a
     * turn. */
    const double spare_deg = sinogram_arc_deg(sinogram) - half_turn_deg,
                 fan_deg = 2 * fabs(comparison.ends[0][0].angle_deg);
    const int steps = int_max((int)ceil((spare_deg + fan_deg) / step_deg + 1), 1);
    const int merged = comparison.merged =
        int_clamp((int)lround(smoothing.angle_deg / fabs(change.scale) / step_deg), 1, divide_up(steps, 3));
    const int directions = int_min(divide_up(steps, merged), most_directions);
    const double apart_deg = step_deg * (steps - merged) / int_max(directions - 1, 1);
    for (int i = 0; i < directions; i++)
        add_direction(&comparison, spare_deg / 2 + (i - (directions - 1) / 2.0) * apart_deg -
                                       (merged - 1) / 2.0 * step_deg);
    struct agreement agreement = add_up(&comparison);
    agreement.count *= sinogram->independence * fmax((double)steps / merged / directions, 1);
    return agreement;
}

struct asymmetry opposite_asymmetry(const struct sinogram *sinogram, double shift_px)
{
    const int columns = overlap_columns(sinogram, shift_px);
    struct asymmetry sums = {0};
    for (int column = 0; column < columns; column++) {
        struct sinogram_pixel rays[2] = {0};
        for (int side = 0; side < 2; side++) {
            const struct ray_end end = ray_end_of(
                sinogram, sinogram->axis_px + shift_px + (1 - 2 * side) * (column - (columns - 1) / 2.0), 0);
            add_column(&rays[side], 1, sinogram_mean(sinogram), &end);
        }
        for (int band = 0; band < BANDS; band++) {
            const double a = rays[0].values[band], b = rays[1].values[band];
            sums.mismatch += (a - b) * (a - b);
            sums.signal += a * a + b * b;
        }
    }
    return sums;
}
