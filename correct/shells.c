#include "correct/shells.h"

#include "core/size.h"
#include "core/statistics.h"

#include <math.h>
#include <string.h>

enum {
    STRETCH_COLUMNS = 48, /* over so many, faults correlate with their mirror image by 0 +- 0.15 */
    STRETCH_STEP = 8,
    MOST_SHIFT_PX = 2,
};

/* The correlation of a stretch with its mirror image is the share of its variance that is the sample's. The
 * pattern fades out between these. */
static const float LEAST_SHELL_CORRELATION = 0.3F, SURE_SHELL_CORRELATION = 0.5F;

/* The pixels may sample a thin shell so differently on its two sides. */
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

/* Into another array. */
static void cut_off_outliers(const float *values, int count, float *result)
{
    const float most =
        MOST_DETAIL_SIGMAS *
        statistics_scatter(memcpy(result, values, (size_t)count * sizeof *values), (size_t)count);
    for (int i = 0; i < count; i++)
        result[i] = fmaxf(-most, fminf(values[i], most));
}

void shells_take_detail(float *profile, int count, float *detail)
{
    /* The second pass takes out the curvature of a smooth sample, which is mirrored too. */
    high_pass(profile, count, detail);
    high_pass(detail, count, profile);
    cut_off_outliers(profile, count, detail);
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

double shells_find_shift(const float *detail, int count, double axis)
{
    double shift = 0;
    float best = fmaxf(SURE_SHELL_CORRELATION,
                       correlation_with_mirror(detail, axis, mirrored_columns(count, axis)) + 0.2F);
    for (int eighths = -8 * MOST_SHIFT_PX; eighths <= 8 * MOST_SHIFT_PX; eighths++) {
        const double middle = axis + eighths / 8.0;
        const struct span columns = mirrored_columns(count, middle);
        const float correlation = correlation_with_mirror(detail, middle, columns);
        if (columns.count >= STRETCH_COLUMNS / 2 && correlation > best) {
            best = correlation;
            shift = middle - axis;
        }
    }
    return shift;
}

/* Of the stretch round a column. Where an offset detector shows one side only, the nearest stretch with two
 * sides stands in. */
static float correlation_round(const float *detail, int count, double axis, int column)
{
    const struct span mirrored = mirrored_columns(count, axis);
    const int length = int_min(STRETCH_COLUMNS, mirrored.count);
    if (length == 0)
        return 0;
    const int first = int_clamp((int)(axis + fabs(column - axis)) - length / 2, mirrored.first,
                                span_end(mirrored) - length);
    return correlation_with_mirror(detail, axis, (struct span){first, length});
}

void shells_spare_stretches(const float *detail, int count, double axis, float *pattern)
{
    for (int first = 0; first < count; first += STRETCH_STEP) {
        const float share =
            (SURE_SHELL_CORRELATION - correlation_round(detail, count, axis, first + STRETCH_STEP / 2)) /
            (SURE_SHELL_CORRELATION - LEAST_SHELL_CORRELATION);
        for (int column = first; column < int_min(first + STRETCH_STEP, count); column++)
            pattern[column] *= fmaxf(0, fminf(share, 1));
    }
}

void shells_spare_pattern(float *pattern, int count, double axis, float *scratch)
{
    cut_off_outliers(pattern, count, scratch);
    shells_spare_stretches(scratch, count, axis, pattern);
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

static bool is_shell(const float *profile, const float *detail, int count, double axis, const float *stripes,
                     struct span run)
{
    /* The mirror image mostly falls between two columns. */
    for (int sum = (int)floor(2 * axis + 0.1); sum <= (int)ceil(2 * axis - 0.1); sum++) {
        const float share = mirrored_share(profile, count, stripes, run, sum);
        if (isnan(share)
                ? detail && correlation_round(detail, count, axis, run.first) > SURE_SHELL_CORRELATION
                : share > LEAST_MIRRORED_SHARE)
            return true;
    }
    return false;
}

void shells_spare_stripes(const float *profile, const float *detail, int count, double axis, float *stripes)
{
    if (mirrored_columns(count, axis).count == 0)
        return;
    for (int first = 0, end = 0; first < count; first = ++end) {
        while (end < count && stripes[end] != 0)
            end++;
        if (end > first && is_shell(profile, detail, count, axis, stripes, span_between(first, end)))
            memset(stripes + first, 0, (size_t)(end - first) * sizeof *stripes);
    }
}
