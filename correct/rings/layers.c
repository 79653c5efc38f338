/* Protects the sample's concentric layers and walls from the removal of ring artefacts, by their symmetry
 * about the rotation axis. */
#include "core/size.h"
#include "core/statistics.h"
#include "correct/rings/pattern.h"

#include <math.h>
#include <string.h>

enum {
    SEGMENT_COLUMNS = 48, /* over so many, faults correlate with their mirror image by 0 +- 0.15 */
    SEGMENT_STEP = 8,
    MOST_SHIFT_PX = 2,
};

/* The correlation of a segment with its mirror image is the share of its variance that belongs to the
 * sample. The pattern fades to 0 between these two values. */
static const float LEAST_LAYER_CORRELATION = 0.3F, SURE_LAYER_CORRELATION = 0.5F;

/* The pixels sample a thin layer differently on its two sides, so its mirror image may have only this
 * share of its height. */
static const float LEAST_MIRRORED_SHARE = 0.3F;

static const float MOST_DETAIL_SIGMAS = 2;

/* Subtracts the binomial mean of five values. */
static void high_pass(const float *values, int count, float *detail)
{
    for (int i = 0; i < count; i++)
        detail[i] =
            i < 2 || i + 2 >= count
                ? 0
                : (10 * values[i] - 4 * (values[i - 1] + values[i + 1]) - values[i - 2] - values[i + 2]) / 16;
}

/* Clips values at MOST_DETAIL_SIGMAS times their scatter, into another array. */
static void clip_outliers(const float *values, int count, float *result)
{
    const float most =
        MOST_DETAIL_SIGMAS *
        statistics_scatter(memcpy(result, values, (size_t)count * sizeof *values), (size_t)count);
    for (int i = 0; i < count; i++)
        result[i] = fmaxf(-most, fminf(values[i], most));
}

void layers_fine_detail(float *profile, int count, float *detail)
{
    /* The second pass takes out the curvature of a smooth sample, which is mirrored too. */
    high_pass(profile, count, detail);
    high_pass(detail, count, profile);
    clip_outliers(profile, count, detail);
}

/* The columns past the axis whose mirror images lie on the detector. The nearest would mirror themselves. */
static struct span mirrored_columns(int count, double axis)
{
    if (!(axis > 0 && axis < count))
        return (struct span){0, 0};
    const int first = (int)ceil(axis + 1);
    return (struct span){first, int_max(int_min(count, (int)floor(2 * axis) + 1) - first, 0)};
}

static float correlation_with_mirror(const float *detail, double axis, struct span columns)
{
    if (columns.count == 0)
        return 0;
    const int sum = (int)floor(2 * axis);
    const float part = (float)(2 * axis - sum);
    float shared = 0, own = 0, mirrored = 0;
    for (int column = columns.first; column < span_end(columns); column++) {
        const float other = (1 - part) * detail[sum - column] + part * detail[sum - column + 1];
        shared += other * detail[column];
        own += detail[column] * detail[column];
        mirrored += other * other;
    }
    return own > 0 && mirrored > 0 ? shared / sqrtf(own) / sqrtf(mirrored) : 0;
}

double layers_find_shift(const float *detail, int count, double axis)
{
    double shift = 0;
    float best = fmaxf(SURE_LAYER_CORRELATION,
                       correlation_with_mirror(detail, axis, mirrored_columns(count, axis)) + 0.2F);
    for (int eighths = -8 * MOST_SHIFT_PX; eighths <= 8 * MOST_SHIFT_PX; eighths++) {
        const double middle = axis + eighths / 8.0;
        const struct span columns = mirrored_columns(count, middle);
        const float correlation = correlation_with_mirror(detail, middle, columns);
        if (columns.count >= SEGMENT_COLUMNS / 2 && correlation > best) {
            best = correlation;
            shift = middle - axis;
        }
    }
    return shift;
}

/* The correlation of the segment round a column. Where an offset detector shows one side only, the nearest
 * segment that has both sides stands in. */
static float local_correlation(const float *detail, int count, double axis, int column)
{
    const struct span mirrored = mirrored_columns(count, axis);
    const int length = int_min(SEGMENT_COLUMNS, mirrored.count);
    if (length == 0)
        return 0;
    const int first = int_clamp((int)(axis + fabs(column - axis)) - length / 2, mirrored.first,
                                span_end(mirrored) - length);
    return correlation_with_mirror(detail, axis, (struct span){first, length});
}

void layers_protect_by_detail(const float *detail, int count, double axis, float *pattern)
{
    for (int first = 0; first < count; first += SEGMENT_STEP) {
        const float share =
            (SURE_LAYER_CORRELATION - local_correlation(detail, count, axis, first + SEGMENT_STEP / 2)) /
            (SURE_LAYER_CORRELATION - LEAST_LAYER_CORRELATION);
        for (int column = first; column < int_min(first + SEGMENT_STEP, count); column++)
            pattern[column] *= fmaxf(0, fminf(share, 1));
    }
}

void layers_protect_by_pattern(float *pattern, int count, double axis, float *scratch)
{
    clip_outliers(pattern, count, scratch);
    layers_protect_by_detail(scratch, count, axis, pattern);
}

/* How much of a stripe the profile has at the columns `sum` minus the stripe's: the least-squares factor on
 * the stripe, over the chord between the columns beside it. NaN if they are off the detector. */
static float mirrored_share(const float *profile, int count, const float *stripes, struct span run, int sum)
{
    const int before = sum - run.first + 1, after = sum - span_end(run);
    if (after < 0 || before >= count)
        return NAN;
    float shared = 0, own = 0;
    for (int i = 0; i < run.count; i++) {
        const float chord =
            profile[before] + (profile[after] - profile[before]) * (float)(i + 1) / (float)(run.count + 1);
        shared += stripes[run.first + i] * (profile[before - 1 - i] - chord);
        own += stripes[run.first + i] * stripes[run.first + i];
    }
    return shared / own;
}

static bool is_layer(const float *profile, const float *detail, int count, double axis, const float *stripes,
                     struct span run)
{
    /* The mirror image mostly falls between two columns. */
    for (int sum = (int)floor(2 * axis + 0.1); sum <= (int)ceil(2 * axis - 0.1); sum++) {
        const float share = mirrored_share(profile, count, stripes, run, sum);
        if (isnan(share)
                ? detail && local_correlation(detail, count, axis, run.first) > SURE_LAYER_CORRELATION
                : share > LEAST_MIRRORED_SHARE)
            return true;
    }
    return false;
}

void layers_protect_stripes(const float *profile, const float *detail, int count, double axis, float *stripes)
{
    if (mirrored_columns(count, axis).count == 0)
        return;
    for (int first = 0, end = 0; first < count; first = ++end) {
        while (end < count && stripes[end] != 0)
            end++;
        if (end > first && is_layer(profile, detail, count, axis, stripes, span_between(first, end)))
            memset(stripes + first, 0, (size_t)(end - first) * sizeof *stripes);
    }
}
