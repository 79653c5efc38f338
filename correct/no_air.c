/* Without flat fields, the brightest part of the projections is taken for air. This finds the scans in which
 * it is only the thinnest part of a sample that fills the detector, and judges what that costs.
 *
 * Air may be a strip of very few columns. So the brightest ends of rows are averaged into one profile, and a
 * fit of the sample's rim tells whether the rim lies on the detector or beyond it. */
#include "correct/rim.h"
#include "correct/survey.h"

#include "core/statistics.h"
#include "kernels/pixel.h"

#include <stdlib.h>

enum { MOST_BANDS = 24, MOST_BAND_ROWS = 8, MEAN_COLUMNS = 128 };

/* The share of the ends that is averaged. */
static const double BRIGHTEST_SHARE = 0.05;

/* If the brightest ends have more attenuation than this, the air level came from somewhere else. */
static const double MOST_END_ATTENUATION = 0.05;

/* The heel effect also darkens a row inwards from one end. Continued to the middle of the detector, that
 * slope gives about the projections' mean attenuation, and never more than the second of these; a wide
 * sample's gives five times that mean. */
static const double LEAST_RISE = 0.06, MOST_HEEL_RISE = 0.25;

/* The gains of neighbouring columns differ by less than this. */
static const double COLUMN_PATTERN = 0.01;

static const double NEGLIGIBLE_ERROR = 0.02;

/* One end of a band of rows in one view, as transmission. */
struct row_end {
    float strips[RIM_STRIPS];
    float mean;
};

struct search {
    const struct calibration *calibration;
    int bands;
    struct row_end ends[SURVEY_VIEWS][MOST_BANDS][2];
    double attenuations[SURVEY_VIEWS]; /* each view's mean */
    float scratch[SURVEY_VIEWS * MOST_BANDS * 2];
};

/* NaN if all the pixels are defective. */
static float mean_transmission(const struct calibration *calibration, const void *samples,
                               struct span columns, struct span rows)
{
    double sum = 0;
    int count = 0;
    for (int row = rows.first; row < span_end(rows); row++)
        for (int column = columns.first; column < span_end(columns); column++) {
            const size_t i = (size_t)row * (size_t)calibration->row.columns + (size_t)column;
            const struct pixel_gain gain = calibration_gain(calibration, i);
            const float value =
                (sample_at(samples, calibration->row.type, i) - gain.dark) * gain.inverse_flat;
            if (gain.inverse_flat != 0 && isfinite(value)) {
                sum += value;
                count++;
            }
        }
    return count ? fmaxf((float)(sum / count), LEAST_TRANSMISSION) : NAN;
}

static struct row_end measure_end(const struct calibration *calibration, const void *samples,
                                  struct span rows, bool is_last)
{
    const int columns = calibration->row.columns;
    struct row_end end = {0};
    for (int strip = 0; strip < RIM_STRIPS; strip++) {
        struct span span = rim_strip(columns, strip);
        span.first = is_last ? columns - span_end(span) : span.first;
        end.strips[strip] = mean_transmission(calibration, samples, span, rows);
        end.mean += isnan(end.strips[strip]) ? 0 : end.strips[strip] / RIM_STRIPS;
    }
    return end;
}

static void measure_view(void *context, int view, const void *samples)
{
    struct search *search = context;
    const struct calibration *calibration = search->calibration;
    const int columns = calibration->row.columns, parts = int_min(columns, MEAN_COLUMNS);
    for (int band = 0; band < search->bands; band++) {
        struct span rows = part_of(calibration->row.rows, search->bands, band);
        rows.count = int_min(rows.count, MOST_BAND_ROWS);
        for (int side = 0; side < 2; side++)
            search->ends[view][band][side] = measure_end(calibration, samples, rows, side);
        for (int part = 0; part < parts; part++) {
            const float mean = mean_transmission(calibration, samples, part_of(columns, parts, part), rows);
            search->attenuations[view] -= isnan(mean) ? 0 : logf(mean) / (float)(parts * search->bands);
        }
    }
}

/* Ends are chosen by the mean of all their strips. A choice by the outermost would turn noise into a slope.
 */
static struct rim_profile brightest_profile(struct search *search, int view_count)
{
    size_t count = 0;
    for (int view = 0; view < view_count; view++)
        for (int end = 0; end < 2 * search->bands; end++)
            search->scratch[count++] = search->ends[view][end / 2][end % 2].mean;
    const float least = statistics_select(search->scratch, count, 1 - BRIGHTEST_SHARE);
    struct rim_profile profile = {.width_px = search->calibration->row.columns};
    for (int strip = 0; strip < RIM_STRIPS; strip++) {
        double sum = 0, ends = 0;
        for (int view = 0; view < view_count; view++)
            for (int i = 0; i < 2 * search->bands; i++) {
                const struct row_end *end = &search->ends[view][i / 2][i % 2];
                if (end->mean >= least && !isnan(end->strips[strip])) {
                    sum += end->strips[strip];
                    ends++;
                }
            }
        profile.values[strip] = ends ? -log(sum / ends) : NAN;
    }
    return profile;
}

/* The attenuation of the level that was taken for air; 0 if the profile shows air or proves nothing. */
static double lost_attenuation(const struct rim_profile *profile, double mean_attenuation)
{
    double values[RIM_STRIPS];
    int count = 0, reach_px = 0;
    for (int strip = 0; strip < RIM_STRIPS; strip++)
        if (!isnan(profile->values[strip])) {
            values[count++] = profile->values[strip];
            reach_px = span_end(rim_strip(profile->width_px, strip));
        }
    if (count < 2 || values[0] > MOST_END_ATTENUATION)
        return 0;
    const double rise = (values[count - 1] - values[0]) * profile->width_px / 2 / reach_px;
    const struct rim_fit fit = rim_fit(profile);
    const bool starts_level = fit.first_step > COLUMN_PATTERN && values[1] - values[0] < 0.4 * fit.first_step;
    return rise < fmax(LEAST_RISE, fmin(2 * mean_attenuation, MOST_HEEL_RISE)) || starts_level
               ? 0
               : fmax(fit.lost, 0);
}

static bool report(const struct calibration_context *context, double lost, double mean_attenuation,
                   struct error *error)
{
    const double cost = lost > 0 ? lost / (fmax(mean_attenuation, 0) + lost) : 0;
    if (cost > RIM_GROSS_ERROR)
        return finding_refuse(
            context->observer, context->config->accept, FINDING_NO_AIR, error,
            "the sample fills every projection and projections.flats is \"auto\", so the air "
            "level cannot be measured, and values would be far too low. Set projections.flats "
            "to flat fields, or to the air level");
    if (cost > NEGLIGIBLE_ERROR)
        finding_warn(
            context->observer, FINDING_NO_AIR,
            "projections.flats is \"auto\", but the sample leaves little or no air, so the level was "
            "taken at the very edges, and values may be about %.0f%% too low. Give flat fields or the "
            "air level",
            100 * cost);
    return true;
}

static bool check_for_air(const struct calibration_context *context, struct error *error)
{
    const struct survey *survey = context->survey;
    const struct calibration *calibration = context->calibration;
    /* Air is level, so this pass is needed only if the brightest parts grow darker inwards. */
    const struct air *air = context->air;
    const bool is_level = !survey->lacks_air && air->cell_count > 0 && air->curvature > -COLUMN_PATTERN;
    if (is_level || !survey_shows_plain_values(context) || calibration->row.columns < RIM_LEAST_WIDTH_PX)
        return true;
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return OUT_OF_MEMORY(error, "a search for air");
    search->calibration = calibration;
    search->bands = int_clamp(calibration->row.rows / 4, 1, MOST_BANDS);
    const struct image_pass pass = {&context->scan->projections, survey->view_count, measure_view, NULL,
                                    search};
    bool ok = image_pass_run(context, &pass, error);
    if (ok) {
        const struct rim_profile profile = brightest_profile(search, survey->view_count);
        const double mean = statistics_quantile(search->attenuations, (size_t)survey->view_count, 0.5);
        ok = report(context, lost_attenuation(&profile, mean), mean, error);
    }
    free(search);
    return ok;
}

/* A user who names a patch of air has said where the air is. */
static bool is_on(const struct config *config)
{
    return survey_finds_air_level(config) && !config->corrections.flux.has_air;
}

const struct correction no_air_correction = {is_on, .measure = check_for_air};
