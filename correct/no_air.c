/* Without flat fields, the brightest part of the projections is taken for air. This finds the scans in which
 * it is only the thinnest part of a sample that fills the detector, and judges what that costs.
 *
 * A beam is never brighter at both sides of the detector than further in, and does not change as the sample
 * turns. A background that does either is part of the sample. Air may be a strip of very few columns, so the
 * brightest ends of rows are averaged into one profile, and only its start is judged. */
#include "correct/rim.h"
#include "correct/survey.h"

#include "core/statistics.h"
#include "kernels/pixel.h"
#include "scan/poses.h"

#include <stdlib.h>

enum { MOST_BANDS = 24, MOST_BAND_ROWS = 8, PARTS = 16 };

/* A statistic counts if it is this many standard errors from 0. */
static const double LEAST_SIGMAS = 4;

/* If the brightest ends have more attenuation than this, the air level came from somewhere else. */
static const double MOST_END_ATTENUATION = 0.05;

/* What darkens true air inwards: the heel effect, by at most so much over half the detector; a detector's
 * glare, by this share of the mean attenuation; and what a flat-field correction has left. */
static const double MOST_HEEL = 0.25, MOST_GLARE = 0.05, LEAST_RISE = 0.003;

/* The gains of neighbouring columns differ by less than this, as a rule. */
static const double COLUMN_PATTERN = 0.03;

static const double NEGLIGIBLE_ERROR = 0.02;

/* One end of a band of rows in one view, as transmission. */
struct row_end {
    float strips[RIM_STRIPS];
    float mean;
};

struct search {
    const struct scan *scan;
    const struct calibration *calibration;
    int view_count, bands, band_rows;
    double noise; /* of the attenuation of one column of a band */
    struct row_end ends[2][SURVEY_VIEWS * MOST_BANDS];
    /* The attenuations of each view: of its brightest parts, and the mean above that. */
    double levels[SURVEY_VIEWS], means[SURVEY_VIEWS];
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
    float sum = 0, count = 0;
    for (int strip = 0; strip < RIM_STRIPS; strip++) {
        struct span span = rim_strip(columns, strip);
        span.first = is_last ? columns - span_end(span) : span.first;
        end.strips[strip] = mean_transmission(calibration, samples, span, rows);
        sum += isnan(end.strips[strip]) ? 0 : end.strips[strip];
        count += !isnan(end.strips[strip]);
    }
    end.mean = count ? sum / count : 0;
    return end;
}

static void measure_view(void *context, int view, const void *samples)
{
    struct search *search = context;
    const struct calibration *calibration = search->calibration;
    float parts[MOST_BANDS * PARTS];
    size_t count = 0;
    double sum = 0;
    for (int band = 0; band < search->bands; band++) {
        const struct span rows = {part_of(calibration->row.rows, search->bands, band).first,
                                  search->band_rows};
        for (int side = 0; side < 2; side++)
            search->ends[side][view * search->bands + band] = measure_end(calibration, samples, rows, side);
        for (int part = 0; part < PARTS; part++) {
            const float mean =
                mean_transmission(calibration, samples, part_of(calibration->row.columns, PARTS, part), rows);
            if (!isnan(mean))
                sum += parts[count++] = -logf(mean);
        }
    }
    search->levels[view] = statistics_select(parts, count, 0.1);
    search->means[view] = count ? sum / (double)count - search->levels[view] : 0;
}

/* The mean of the ends at one side that are as bright as any, within their noise. They are chosen by the mean
 * of all their strips; a choice by the outermost would turn noise into a slope. Sets the noise of a column in
 * it. */
static struct rim_profile brightest_profile(const struct search *search, int side, double *noise)
{
    const struct row_end *ends = search->ends[side];
    const int count = search->view_count * search->bands;
    float means[SURVEY_VIEWS * MOST_BANDS];
    for (int i = 0; i < count; i++)
        means[i] = ends[i].mean;
    const double least = statistics_select(means, (size_t)count, 0.97) * (1 - 1.5 * search->noise);
    struct rim_profile profile = {.width_px = search->calibration->row.columns};
    for (int strip = RIM_STRIPS - 1; strip >= 0; strip--) {
        double sum = 0, taken = 0;
        for (int i = 0; i < count; i++)
            if (ends[i].mean >= least && !isnan(ends[i].strips[strip])) {
                sum += ends[i].strips[strip];
                taken++;
            }
        profile.values[strip] = taken ? -log(sum / taken) : NAN;
        *noise = taken ? search->noise / sqrt(taken) : *noise;
    }
    return profile;
}

/* A profile without its empty strips. x is in half widths of the detector. */
struct points {
    int count, strips[RIM_STRIPS];
    double x[RIM_STRIPS], y[RIM_STRIPS];
};

static struct points points_of(const struct rim_profile *profile)
{
    struct points points = {0};
    for (int strip = 0; strip < RIM_STRIPS; strip++) {
        const struct span columns = rim_strip(profile->width_px, strip);
        if (isnan(profile->values[strip]))
            continue;
        points.strips[points.count] = strip;
        points.x[points.count] = (2.0 * columns.first + columns.count) / profile->width_px;
        points.y[points.count++] = profile->values[strip];
    }
    return points;
}

/* Whether the brightest place of a profile is only a gap between the layers of a sample: it is rough
 * throughout, and comes back to its least value after a hump. */
static bool is_layered(const struct points *points, double noise)
{
    const double *y = points->y, large = COLUMN_PATTERN + LEAST_SIGMAS * noise;
    double least = y[0], hump = 0;
    int large_steps = 0;
    bool comes_back = false;
    for (int i = 1; i < points->count; i++) {
        large_steps += fabs(y[i] - y[i - 1]) > large;
        hump = fmax(hump, y[i] - least);
        comes_back |= hump > 2 * large && y[i] < least + hump / 4;
        least = fmin(least, y[i]);
    }
    return comes_back && 2 * large_steps >= points->count && y[0] - least < 0.5;
}

/* How many points lie before the first rim, at which the profile steepens at once. */
static int count_before_rim(const struct points *points, double noise)
{
    const double *x = points->x, *y = points->y;
    double usual_step = 0;
    for (int i = 2; i < points->count; i++) {
        const double step = y[i] - y[i - 1], slope = fmax(y[i - 1] - y[0], 0) / (x[i - 1] - x[0]);
        usual_step += (fabs(y[i - 1] - y[i - 2]) - usual_step) / (i - 1);
        if (step > 2 * slope * (x[i] - x[i - 1]) + usual_step + LEAST_SIGMAS * M_SQRT2 * noise + LEAST_RISE)
            return i;
    }
    return points->count;
}

/* The attenuation of the level that was taken for air, by how the ends of the rows darken inwards. It is 0 if
 * they show air or prove nothing. */
static double lost_at_ends(const struct search *search, double mean_attenuation)
{
    double noises[2] = {0};
    const struct rim_profile sides[2] = {brightest_profile(search, 0, &noises[0]),
                                         brightest_profile(search, 1, &noises[1])};
    const struct points both[2] = {points_of(&sides[0]), points_of(&sides[1])};
    const int side = both[1].y[0] + both[1].y[1] < both[0].y[0] + both[0].y[1];
    if (is_layered(&both[0], noises[0]) || is_layered(&both[1], noises[1]))
        return INFINITY;
    /* The heel effect cancels in the mean of the sides. If one is darker, it may hold the sample, and is left
     * out. */
    struct rim_profile profile = sides[side];
    double noise = noises[side],
           heel = fmin(fabs(both[1].y[0] + both[1].y[1] - both[0].y[0] - both[0].y[1]) / 4, MOST_HEEL);
    if (heel < 0.005 + noise) {
        for (int strip = 0; strip < RIM_STRIPS; strip++)
            profile.values[strip] = (sides[0].values[strip] + sides[1].values[strip]) / 2;
        noise = hypot(noises[0], noises[1]) / 2;
        heel = 0;
    }
    const struct points points = points_of(&profile);
    const int count = count_before_rim(&points, noise);
    if (count < RIM_LEAST_STRIPS || points.y[0] > MOST_END_ATTENUATION + LEAST_SIGMAS * noise)
        return 0;
    const struct line_fit line = statistics_fit_line(points.x, points.y, (size_t)count);
    const double reach = points.x[count - 1] - points.x[0], rise = (line.slope - heel) * reach,
                 error = fmax(line.error * sqrt(count / (count - 2.0)), noise) * sqrt(12.0 / count);
    /* A sample that covers the edge rises most steeply there. A level start is air, before a faint rim. */
    int start_count = 3;
    while (points.x[start_count] < points.x[0] + reach / 3)
        start_count++;
    if (statistics_fit_line(points.x, points.y, (size_t)start_count).slope < 0.6 * line.slope)
        return 0;
    /* The mean blurs a rim that lies at another column on each side, so each side has its say too. */
    double lost = INFINITY;
    for (int i = 0; i < (heel > 0 ? 1 : 3); i++) {
        struct rim_profile start = i ? sides[i - 1] : profile;
        for (int strip = points.strips[count - 1] + 1; strip < RIM_STRIPS; strip++)
            start.values[strip] = NAN;
        lost = fmin(lost, rim_lost_attenuation(&start));
    }
    if (rise < fmax((LEAST_SIGMAS + 1) * error, LEAST_RISE + MOST_GLARE * mean_attenuation))
        return 0;
    return fmax(lost, 0);
}

/* The same by how the background changes as the sample turns. One that is not round, and far wider than the
 * field, darkens it twice in a turn. A sample that shows air from one side and hides it from another cannot
 * do so by more than its mean attenuation from the first side, since the sum of a projection is the same from
 * all. */
static double lost_by_turning(const struct calibration_context *context, const struct search *search)
{
    struct pose *poses = NULL;
    struct error ignored;
    if (context->calibration->flux || search->view_count < SURVEY_VIEWS ||
        !geometry_poses_of_scan(&context->config->geometry, context->scan, &poses, &ignored))
        return 0;
    int brightest = 0;
    for (int view = 0; view < SURVEY_VIEWS; view++)
        brightest = search->levels[view] < search->levels[brightest] ? view : brightest;
    double x[SURVEY_VIEWS] = {0};
    const double spread = statistics_fit_line(x, search->levels, SURVEY_VIEWS).error;
    struct line_fit best = {.error = INFINITY};
    for (int phase_deg = 0; phase_deg < 180; phase_deg += 10) {
        for (int view = 0; view < SURVEY_VIEWS; view++)
            x[view] = cos(2 * pose_angle_rad(&poses[spread_view(search->scan, SURVEY_VIEWS, view)]) +
                          to_radians(phase_deg));
        const struct line_fit line = statistics_fit_line(x, search->levels, SURVEY_VIEWS);
        best = line.error < best.error ? line : best;
    }
    free(poses);
    const double change = 2 * M_SQRT2 * spread;
    return best.error < 0.6 * spread && change > 2 * LEAST_RISE + 2 * search->means[brightest] ? INFINITY : 0;
}

static bool report(const struct calibration_context *context, double lost, double mean_attenuation,
                   struct error *error)
{
    const double cost = lost > 0 ? 1 / (1 + fmax(mean_attenuation, 0) / lost) : 0;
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
    /* Laminography does not see a level board, so it hardly matters if that is taken for air. */
    if (!survey_shows_plain_values(context) || calibration->row.columns < RIM_LEAST_WIDTH_PX ||
        geometry_is_laminography(&context->config->geometry, context->scan))
        return true;
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return OUT_OF_MEMORY(error, "a search for air");
    search->scan = context->scan;
    search->calibration = calibration;
    search->view_count = survey->view_count;
    search->bands = int_clamp(calibration->row.rows / 4, 1, MOST_BANDS);
    search->band_rows = int_min(calibration->row.rows / search->bands, MOST_BAND_ROWS);
    search->noise = survey->noise / survey->air_level / sqrt(search->band_rows);
    const struct image_pass pass = {&context->scan->projections, survey->view_count, measure_view, NULL,
                                    search};
    bool ok = image_pass_run(context, &pass, error);
    if (ok) {
        const double by_turning = lost_by_turning(context, search);
        const double mean = statistics_quantile(search->means, (size_t)survey->view_count, 0.5);
        ok = report(context, fmax(by_turning, lost_at_ends(search, mean)), mean, error);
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
