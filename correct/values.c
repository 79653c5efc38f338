/* Tells counts from negatives and from line integrals. A change of sign leaves every residual as it is, and
 * the logarithm of a weak absorber is nearly linear, so a reprojection cannot do that. Two other things can:
 *
 * - Attenuation is never negative. So along a row, a sample is a valley in the counts, and a hill in
 * negatives and in line integrals.
 * - The noise of counts grows with their value, and that of negatives falls.
 *
 * A truncated tube, vignetting and collimator blades make hills in true counts too. The first two have no
 * level foot, and blades leave a flat top. */
#include "correct/survey.h"

#include "core/statistics.h"
#include "kernels/pixel.h"

#include <stdlib.h>
#include <string.h>

enum { NOISE_PROBES = 4096 };

/* A statistic counts if it is this many standard errors from 0. */
static const double LEAST_SIGMAS = 5;

/* With hills this many times as large as the valleys, no sample shows as a shadow. */
static const double CLEAR_RATIO = 8;

/* The hills of the outlines. */
struct hills {
    double ratio;            /* of their squared heights to the squared depths of the valleys, in all rows */
    double rms;              /* of the heights, over all cells */
    double open_share;       /* of the rows: those whose ends are both near the top, as they are in air */
    double end_variances[2]; /* of the first cell over all rows; of the last */
    int cells;
    float mean[OUTLINE_CELLS];    /* of all rows */
    float highest[OUTLINE_CELLS]; /* the mean over the views of the band with the largest hills */
    double foot, top, height; /* of `mean`: its least value, its greatest, and that above the higher end */
};

/* The sum of the squared depths of the water that a row would hold; with sign -1, upside down. */
static double water_of(const float *row, int count, float sign)
{
    float rims[OUTLINE_CELLS] = {0}, rim = -INFINITY;
    for (int i = 0; i < count; i++)
        rims[i] = rim = fmaxf(rim, sign * row[i]);
    double sum = 0;
    rim = -INFINITY;
    for (int i = count - 1; i >= 0; i--) {
        rim = fmaxf(rim, sign * row[i]);
        const double depth = (double)fminf(rim, rims[i]) - sign * row[i];
        sum += depth * depth;
    }
    return sum;
}

/* Copies a band, times `sign`. A defective cell repeats the nearest one. An offset detector sees one flank of
 * the sample only, so with an `axis_cell` of 0 or more the wide side is mirrored. False if all cells are
 * defective. */
static bool copy_row(const struct outline *outline, int band, float sign, int axis_cell, float *row)
{
    const int last = outline->cells - 1;
    for (int i = 0; i <= last; i++) {
        const int inwards = 2 * int_min(i, last - i);
        const int cell = axis_cell < 0          ? i
                         : 2 * axis_cell > last ? inwards * axis_cell / last
                                                : last - inwards * (last - axis_cell) / last;
        row[i] = i > 0 && isnan(outline->means[band][cell]) ? row[i - 1] : sign * outline->means[band][cell];
    }
    for (int i = last; i > 0; i--)
        row[i - 1] = isnan(row[i - 1]) ? row[i] : row[i - 1];
    return !isnan(row[0]);
}

static struct hills hills_of(const struct survey *survey, float sign, int axis_cell)
{
    const int bands = survey->outlines[0].bands, cells = survey->outlines[0].cells;
    struct hills hills = {.cells = cells, .foot = INFINITY, .top = -INFINITY};
    float ends[SURVEY_VIEWS * OUTLINE_BANDS], row[OUTLINE_CELLS] = {0};
    int rows = 0;
    double heights = 0, depths = 0, largest = -1, top = -INFINITY;
    for (int band = 0; band < bands; band++) {
        float sums[OUTLINE_CELLS] = {0};
        for (int view = 0; view < survey->view_count; view++) {
            if (!copy_row(&survey->outlines[view], band, sign, axis_cell, row))
                continue;
            heights += water_of(row, cells, -1);
            depths += water_of(row, cells, 1);
            ends[rows++] = fminf(row[0], row[cells - 1]);
            hills.end_variances[0] += (double)row[0] * row[0];
            hills.end_variances[1] += (double)row[cells - 1] * row[cells - 1];
            for (int i = 0; i < cells; i++) {
                sums[i] += row[i];
                hills.mean[i] += row[i];
                top = fmax(top, row[i]);
            }
        }
        if (water_of(sums, cells, -1) > largest) {
            largest = water_of(sums, cells, -1);
            memcpy(hills.highest, sums, sizeof sums);
        }
    }
    for (int i = 0; i < cells; i++) {
        hills.mean[i] /= (float)int_max(rows, 1);
        hills.foot = fmin(hills.foot, hills.mean[i]);
        hills.top = fmax(hills.top, hills.mean[i]);
    }
    for (int side = 0; side < 2; side++)
        hills.end_variances[side] =
            hills.end_variances[side] / int_max(rows, 1) - pow(hills.mean[side ? cells - 1 : 0], 2);
    hills.height = hills.top - fmaxf(hills.mean[0], hills.mean[cells - 1]);
    hills.rms = sqrt(heights / int_max(rows * cells, 1));
    hills.ratio = heights > 0 ? heights / depths : 0;
    for (int i = 0; i < rows; i++)
        hills.open_share += (ends[i] > top - 0.1 * (top - hills.foot)) / (double)rows;
    return hills;
}

/* Whether the hills are the main feature of the rows, and not the pores of a sample or the gaps between its
 * parts. Noise makes as many hills as valleys, but far fewer of either in the mean row. */
static bool are_prominent(const struct hills *hills)
{
    const bool is_mean_a_hill =
        water_of(hills->mean, hills->cells, -1) > 10 * water_of(hills->mean, hills->cells, 1);
    return hills->ratio > (is_mean_a_hill ? 1.1 : 2.5) && hills->height > 0.3 * (hills->top - hills->foot) &&
           hills->open_share < 0.1;
}

/* Whether the mean row starts at its least value, and significantly more level than a parabola of its height,
 * which is what vignetting gives. The scatter of its second differences includes the columns' differing
 * gains. */
static bool have_level_foot(const struct hills *hills)
{
    const float *row = hills->mean;
    const int last = hills->cells - 1;
    const double least = hills->foot, top = hills->top;
    float bends[OUTLINE_CELLS];
    for (int i = 1; i < last; i++)
        bends[i - 1] = row[i - 1] - 2 * row[i] + row[i + 1];
    const double error = statistics_scatter(bends, (size_t)last - 1) / sqrt(3);
    for (int side = 0; side < 2; side++) {
        const double end = row[side ? last : 0];
        for (int i = 1; i <= last / 6 && end < least + 0.2 * (top - least); i++)
            if (row[side ? last - i : i] - end + 2 * error <
                0.6 * 4 * i * (last - i) / last / last * (top - least))
                return true;
    }
    return false;
}

/* The cells of a row that exceed a share of its height above the higher end. */
static struct span span_above(const float *row, int cells, float share)
{
    const float base = fmaxf(row[0], row[cells - 1]);
    float top = base;
    for (int i = 0; i < cells; i++)
        top = fmaxf(top, row[i]);
    int first = 0, end = cells;
    while (first < end && row[first] <= base + share * (top - base))
        first++;
    while (end > first && row[end - 1] <= base + share * (top - base))
        end--;
    return span_between(first, end);
}

static bool are_wide(const struct hills *hills)
{
    return 5 * span_above(hills->highest, hills->cells, 0.5F).count > hills->cells;
}

/* Blades leave a wide, dark border and a beam with steep sides. At 85% of its height, a round sample has just
 * over half the width that it has at 15%. */
static bool may_be_blades(const struct hills *hills)
{
    return are_wide(hills) && hills->foot < 0.3 * hills->top &&
           span_above(hills->highest, hills->cells, 0.85F).count >
               0.75 * span_above(hills->highest, hills->cells, 0.15F).count;
}

/* Whether there is little but hills, and they move or differ between the bands, which shading does not. */
static bool are_moving(const struct hills *hills)
{
    return hills->ratio > CLEAR_RATIO &&
           hills->rms * hills->rms * hills->cells > 1.5 * water_of(hills->mean, hills->cells, -1);
}

/* Air is level, so where there is much of it, the cells crowd at one end of their range. That also holds for
 * a few separate parts, between which a row has as many hills as valleys. */
struct plateaus {
    bool is_air_bright; /* they crowd at the top, and so do many ends of rows */
    bool is_air_dark; /* they crowd at the bottom, as nearly all ends do, and brighter parts move across them
                       */
    double bottom, top;
};

static struct plateaus plateaus_of(const struct survey *survey)
{
    static const float PLATEAU_SHARE = 0.3F, LEVEL = 0.08F, OUTLIERS = 0.003F;
    const int bands = survey->outlines[0].bands, cells = survey->outlines[0].cells;
    float values[SURVEY_VIEWS * OUTLINE_BANDS * OUTLINE_CELLS];
    size_t count = 0;
    for (int i = 0; i < survey->view_count * bands * cells; i++) {
        values[count] = survey->outlines[i / cells / bands].means[i / cells % bands][i % cells];
        count += !isnan(values[count]);
    }
    const float bottom = statistics_select(values, count, OUTLIERS),
                top = statistics_select(values, count, 1 - OUTLIERS), near = LEVEL * (top - bottom);
    int dark_ends = 0, bright_ends = 0, moving = 0;
    for (int i = 0; i < bands * cells; i++) {
        float least = INFINITY, most = -INFINITY;
        for (int view = 0; view < survey->view_count; view++) {
            const float value = survey->outlines[view].means[i / cells][i % cells];
            least = fminf(least, value);
            most = fmaxf(most, value);
            dark_ends += (i + 1) % cells < 2 && value < bottom + near;
            bright_ends += (i + 1) % cells < 2 && value > top - near;
        }
        moving += least < bottom + near && most > bottom + 4 * near;
    }
    const int ends = 2 * bands * survey->view_count;
    const bool has_top = statistics_select(values, count, 1 - PLATEAU_SHARE) > top - near,
               has_bottom = statistics_select(values, count, PLATEAU_SHARE) < bottom + near;
    return (struct plateaus){
        has_top && !has_bottom && bright_ends > 0.25 * ends,
        has_bottom && !has_top && dark_ends > 0.9 * ends && moving > 0.02 * bands * cells, bottom, top};
}

/* The value at a pixel, and its roughness over one and two pixels. */
struct probe {
    float level, roughness[2];
};

struct noise_search {
    const struct scan *scan;
    int counts[SURVEY_VIEWS];
    struct probe probes[SURVEY_VIEWS * NOISE_PROBES];
    float scratch[SURVEY_VIEWS * NOISE_PROBES];
};

/* Roughness is the second difference across of the second differences down, which cancels upright edges. The
 * level is the median of the same pixels, and a probe with a dead one is dropped. */
static void probe_view(void *context, int view, const void *samples)
{
    static const float WEIGHTS[3] = {1, -2, 1};
    struct noise_search *search = context;
    const int columns = search->scan->transform.columns, rows = search->scan->transform.rows,
              down = rows >= 5;
    const int64_t places = (int64_t)(columns - 4) * (rows - 4 * down);
    for (int64_t place = 0; place < places; place += 1 + places / NOISE_PROBES) {
        const int64_t middle =
            (place / (columns - 4) + 2 * (int64_t)down) * columns + place % (columns - 4) + 2;
        struct probe probe = {0};
        float near[9];
        size_t count = 0;
        for (int lag = 1; lag <= 2; lag++)
            for (int y = -down; y <= down; y++)
                for (int x = -1; x <= 1; x++) {
                    const float value = sample_at(samples, search->scan->type,
                                                  (size_t)(middle + (int64_t)lag * (y * columns + x)));
                    if (lag == 1)
                        near[count++] = value;
                    probe.roughness[lag - 1] += WEIGHTS[x + 1] * WEIGHTS[y + 1] * value;
                }
        if (!isfinite(probe.roughness[0] + probe.roughness[1]))
            continue;
        probe.level = statistics_select(near, count, 0.5);
        if (statistics_select(near, count, 0) > 0.1F * probe.level)
            search->probes[view * NOISE_PROBES + search->counts[view]++] = probe;
    }
}

static int compare_levels(const void *a, const void *b)
{
    const struct probe *first = a, *second = b;
    return first->level != second->level ? (first->level > second->level ? 1 : -1)
                                         : memcmp(a, b, sizeof *first);
}

/* The mean level and the mean absolute roughness, which is capped at three times its median against edges. */
static struct probe typical_probe(const struct probe *probes, size_t count, float *scratch)
{
    double sums[3] = {0};
    for (int lag = 0; lag < 2; lag++) {
        for (size_t i = 0; i < count; i++)
            scratch[i] = fabsf(probes[i].roughness[lag]);
        const float cap = 3 * statistics_select(scratch, count, 0.5);
        for (size_t i = 0; i < count; i++)
            sums[lag] += fminf(scratch[i], cap) / (double)count;
    }
    for (size_t i = 0; i < count; i++)
        sums[2] += probes[i].level / (double)count;
    return (struct probe){(float)sums[2], {(float)sums[0], (float)sums[1]}};
}

/* The last two are significant, and of the size that their law gives. */
enum noise_trend { NOISE_UNKNOWN, NOISE_MAY_GROW, NOISE_OF_COUNTS, NOISE_OF_NEGATIVES };

/* Compares the noise of the darkest quarter of the pixels with that of the brightest. It goes as sqrt(value)
 * for counts, and as sqrt(top of the range - value) for negatives. A sample's texture is coarser than noise.
 */
static enum noise_trend trend_of(struct noise_search *search, double top)
{
    size_t count = 0;
    for (int view = 0; view < SURVEY_VIEWS; view++)
        for (int i = 0; i < search->counts[view]; i++)
            search->probes[count++] = search->probes[view * NOISE_PROBES + i];
    qsort(search->probes, count, sizeof *search->probes, compare_levels);
    const size_t quarter = count / 4;
    const struct probe low = typical_probe(search->probes, quarter, search->scratch),
                       high = typical_probe(search->probes + count - quarter, quarter, search->scratch);
    if (!(low.roughness[0] > 0 && high.roughness[0] > 0 && low.level > 0 && high.level < top))
        return NOISE_UNKNOWN;
    /* Neighbouring probes share pixels, which raises the error from 0.85 to 1.3 over the root of their count.
     */
    const double growth = log((double)high.roughness[0] / low.roughness[0]),
                 least = LEAST_SIGMAS * 1.3 * sqrt(2.0 / (double)quarter),
                 of_counts = log((double)high.level / low.level) / 2,
                 of_negatives = log((top - high.level) / (top - low.level)) / 2;
    const double coarser = log((double)high.roughness[1] / low.roughness[1]) - growth;
    const bool is_texture = (growth > 0 ? coarser : -coarser) > 0.25;
    if (growth > fmax(least, 0.7 * of_counts) && growth < 2 * of_counts && !is_texture)
        return NOISE_OF_COUNTS;
    if (growth < fmin(-least, 0.5 * of_negatives) && growth > 3 * of_negatives - least / 2 && !is_texture)
        return NOISE_OF_NEGATIVES;
    return growth > 0 ? NOISE_MAY_GROW : NOISE_UNKNOWN;
}

static bool measure_noise(const struct calibration_context *context, enum noise_trend *trend,
                          struct error *error)
{
    struct noise_search *search = calloc(1, sizeof *search);
    if (!search)
        return OUT_OF_MEMORY(error, "the noise of the projections");
    search->scan = context->scan;
    const struct image_pass pass = {&context->scan->projections, context->survey->view_count, probe_view,
                                    NULL, search};
    const bool ok = image_pass_run(context, &pass, error);
    *trend = ok ? trend_of(search, values_top_of_range(context->survey->greatest_sample)) : NOISE_UNKNOWN;
    free(search);
    return ok;
}

/* For images that are said to hold line integrals. Those are 0 in the air, whatever their unit. */
static enum apparent_values judge_attenuation(const struct survey *survey, const struct hills *hills,
                                              const struct hills *valleys)
{
    if (are_prominent(valleys) && -valleys->foot > MOST_LINE_INTEGRAL)
        return APPARENT_COUNTS;
    if (are_prominent(valleys) && have_level_foot(valleys) && fabs(valleys->foot + 1) < 0.05 &&
        survey->greatest_sample < 2)
        return APPARENT_TRANSMISSIONS;
    return are_prominent(hills) && have_level_foot(hills) &&
                   hills->foot > fmax(MOST_LINE_INTEGRAL, 0.1 * hills->top) && are_wide(hills)
               ? APPARENT_NEGATIVES
               : APPARENT_AS_STATED;
}

static enum apparent_values as_stated_or_counts(const struct calibration_context *context)
{
    return context->config->projections.values == VALUES_TRANSMISSION &&
                   context->survey->brightest_level > MOST_LINE_INTEGRAL
               ? APPARENT_COUNTS
               : APPARENT_AS_STATED;
}

/* For images that are said to hold counts or transmissions. */
static enum apparent_values judge_intensities(const struct calibration_context *context,
                                              const struct hills *hills, enum noise_trend trend)
{
    const struct survey *survey = context->survey;
    const bool is_small = survey->greatest_sample <= MOST_LINE_INTEGRAL, has_foot = have_level_foot(hills),
               starts_at_zero = has_foot && fabs(hills->foot) < 0.05 * hills->top,
               is_hill = are_prominent(hills) && !may_be_blades(hills);
    const struct plateaus plateaus = plateaus_of(survey);
    if (plateaus.is_air_bright)
        return as_stated_or_counts(context);
    if (trend == NOISE_OF_NEGATIVES)
        return APPARENT_NEGATIVES;
    if (plateaus.is_air_dark && survey_finds_air_level(context->config))
        return fabs(plateaus.bottom) < 0.03 * plateaus.top ? APPARENT_LINE_INTEGRALS
               : is_small                                  ? APPARENT_LIKE_LINE_INTEGRALS
                                                           : APPARENT_NEGATIVES;
    /* No count is that small, and blades leave a transmission of 1. A hollow sample's line integrals have
     * valleys too, but even a blade lets some light through. */
    const bool may_be_transmission = fabs(survey->greatest_sample - 1.1) < 0.2 && !is_hill;
    if (is_small && starts_at_zero && hills->open_share < 0.1 &&
        (is_hill || (hills->foot < 0.003 * hills->top && hills->ratio > 0.5 && !may_be_transmission)))
        return APPARENT_LINE_INTEGRALS;
    /* Without flats, the brightest part must be air, which no hill is unless it is slight vignetting. With
     * them, a narrow hill below the air level may be a pore in a wide sample, and a wide one a light sample
     * in a bath. */
    const bool is_no_shading = has_foot || are_moving(hills),
               is_high = hills->rms > (hills->ratio > CLEAR_RATIO ? 0.04 : 0.1) * hills->top;
    const bool is_foreign =
        survey_finds_air_level(context->config)
            ? is_no_shading || (is_high && (trend == NOISE_UNKNOWN ||
                                            (trend == NOISE_MAY_GROW && hills->height > 0.3 * hills->top)))
            : is_no_shading && trend != NOISE_OF_COUNTS && (hills->top > 1.1 || (is_high && are_wide(hills)));
    if (is_hill && is_foreign)
        return is_small         ? APPARENT_LIKE_LINE_INTEGRALS
               : starts_at_zero ? APPARENT_LINE_INTEGRALS
                                : APPARENT_NEGATIVES;
    return as_stated_or_counts(context);
}

/* The cell of the rotation axis, if the detector is offset; otherwise -1. */
static int offset_axis_cell(const struct calibration_context *context)
{
    const struct image_transform *transform = &context->scan->transform;
    struct axis_line axis;
    struct error ignored;
    if (!axis_line_find(&context->config->geometry, context->scan, &axis, &ignored))
        return -1;
    const double place = (axis_line_column(&axis, transform->rows / 2.0) + 0.5) / transform->columns;
    return fabs(place - 0.5) > 0.15 && place > 0 && place < 1
               ? (int)(place * context->survey->outlines[0].cells)
               : -1;
}

static bool check_values(const struct calibration_context *context, struct error *error)
{
    const struct survey *survey = context->survey;
    struct calibration *calibration = context->calibration;
    const bool is_attenuation = context->config->projections.values == VALUES_ATTENUATION;
    if (calibration->row.columns < OUTLINE_LEAST_CELLS)
        return true;
    struct hills hills = hills_of(survey, 1, -1);
    /* An offset with the wrong sign would turn a valley into a hill. So the rows as they are must have hills
     * too, or the wide side's end must be the steadier one, as air is. */
    const int axis_cell = offset_axis_cell(context), wide_side = 2 * axis_cell < hills.cells;
    if (axis_cell >= 0 &&
        (hills.ratio > 1 || 2 * hills.end_variances[wide_side] < hills.end_variances[!wide_side]))
        hills = hills_of(survey, 1, axis_cell);
    enum noise_trend trend = NOISE_UNKNOWN;
    if (!is_attenuation && hills.ratio > 0.5 && survey->greatest_sample > MOST_LINE_INTEGRAL &&
        !measure_noise(context, &trend, error))
        return false;
    const struct hills valleys = hills_of(survey, -1, -1);
    calibration->greatest_sample = survey->greatest_sample;
    calibration->apparent_values = is_attenuation ? judge_attenuation(survey, &hills, &valleys)
                                                  : judge_intensities(context, &hills, trend);
    /* The corrections would mistake such values for other faults. */
    return calibration->apparent_values == APPARENT_AS_STATED ||
           finding_set_has(context->config->accept, FINDING_WRONG_VALUES) ||
           REFUSE(error, "the pixels are not of the kind that projections.values names");
}

const struct correction value_check_correction = {.measure = check_values};
