/* corrections.flux = "auto": scales the projections so that their air has no attenuation, but only if the
 * air is certain and shows a fault. Otherwise the scan keeps its bits.
 *
 * The air's level is measured in every view, and two questions are asked of it. If it varies, is the
 * source the cause, or a turning sample that covers the background? If it differs from the flat field, is
 * the background air under another exposure, or a sample that fills the detector? No sample is brighter
 * than air, so only a darker background needs the second test, which is in background.c. */
#include "core/statistics.h"
#include "correct/flux/background.h"
#include "correct/survey.h"
#include "scan/poses.h"

#include <math.h>
#include <stdlib.h>

/* An error of the air's level is negligible below this share of the sample's attenuation, kept within
 * these bounds. */
static const float NEGLIGIBLE_SHARE = 0.01F, LEAST_NEGLIGIBLE = 0.003F, MOST_NEGLIGIBLE = 0.01F;

/* A deviation counts from this many standard errors. Noise does not reach that in millions of views, even
 * though it is only an estimate. */
static const float LEAST_SIGMAS = 7;

/* A view whose air has this much more attenuation than usual was taken with the beam off. Scaling it would
 * only amplify its noise. */
static const float BLACK_ATTENUATION = 2;

/* Projections that exceed the flat field by this factor prove it grossly wrong. */
static const double BRIGHTEST_PLAUSIBLE_LEVEL = 1.25;

/* Without flat images, the heel effect shades the air by up to this much from one side to the other. */
static const float MOST_HEEL_ATTENUATION = 0.4F;

enum { LEAST_VIEWS_FOR_A_TREND = 24, OPPOSITE_PAIRS = 64 };

/* The air in a series of views. */
struct levels {
    const struct scan *scan;
    const struct calibration *calibration;
    const struct air *air;
    float negligible;
    int count;
    struct air_reading *readings;
    float *scratch; /* for each view */
    /* summarise() */
    int known_count;
    float least, most, mean, error; /* the last is that of one view */
};

static bool read_view(void *context, int view, struct error *error)
{
    const struct levels *levels = context;
    struct scan_reader reader;
    const struct scan *scan = scan_reader_open(levels->scan, &reader);
    struct air_cells cells;
    void *samples = malloc(scan_row_bytes(scan) * AIR_BAND_ROWS);
    bool ok = samples || OUT_OF_MEMORY(error, "a few rows");
    for (int band = 0; ok && band < AIR_BANDS; band++) {
        if (!levels->air->is_used[band])
            continue;
        ok = scan_read_rows(scan, view, air_band_rows(scan, band), samples, error);
        if (ok)
            air_measure_band(scan, levels->calibration, band, samples, &cells);
    }
    if (ok)
        levels->readings[view] = air_read(levels->air, &cells, 1);
    scan_reader_close(&reader);
    free(samples);
    return ok;
}

/* Computes the statistics of the levels. Those of black views are set to NaN. */
static void summarise(struct levels *levels)
{
    double sum = 0;
    levels->known_count = 0;
    levels->least = INFINITY;
    levels->most = -INFINITY;
    for (int view = 0; view < levels->count; view++) {
        struct air_reading *reading = &levels->readings[view];
        if (!(reading->level < levels->air->level + BLACK_ATTENUATION)) {
            reading->level = NAN;
            continue;
        }
        levels->scratch[levels->known_count++] = reading->error;
        levels->least = fminf(levels->least, reading->level);
        levels->most = fmaxf(levels->most, reading->level);
        sum += reading->level;
    }
    levels->mean = (float)(sum / int_max(levels->known_count, 1));
    levels->error = statistics_select(levels->scratch, (size_t)levels->known_count, 0.5);
}

/* Whether the mean level of some run of `length` views differs significantly from the mean of all. */
static bool has_deviating_run(const struct levels *levels, int length)
{
    for (int first = 0; first < levels->count; first += length) {
        float sum = 0, variance = 0, count = 0;
        for (int view = first; view < int_min(first + length, levels->count); view++) {
            const struct air_reading *reading = &levels->readings[view];
            if (isnan(reading->level))
                continue;
            sum += reading->level - levels->mean;
            variance += reading->error * reading->error;
            count++;
        }
        if (fabsf(sum) > count * levels->negligible + LEAST_SIGMAS * sqrtf(variance))
            return true;
    }
    return false;
}

/* Single views show a flicker. Quarters of the scan show a drift that the noise of one view would hide. */
static bool levels_vary(const struct levels *levels)
{
    return has_deviating_run(levels, 1) || has_deviating_run(levels, divide_up(levels->count, 4));
}

/* The medians of inward_rise and band_excess, over the views whose levels lie in a range. */
static struct air_reading typical_reading(const struct levels *levels, float least, float most)
{
    float medians[2];
    for (int member = 0; member < 2; member++) {
        size_t count = 0;
        for (int view = 0; view < levels->count; view++) {
            const struct air_reading *reading = &levels->readings[view];
            if (reading->level >= least && reading->level <= most)
                levels->scratch[count++] = member ? reading->band_excess : reading->inward_rise;
        }
        medians[member] = statistics_select(levels->scratch, count, 0.5);
    }
    return (struct air_reading){.inward_rise = medians[0], .band_excess = medians[1]};
}

/* Lists the known levels in the scratch space, in the order of the views. */
static size_t list_levels(const struct levels *levels)
{
    size_t count = 0;
    for (int view = 0; view < levels->count; view++)
        if (!isnan(levels->readings[view].level))
            levels->scratch[count++] = levels->readings[view].level;
    return count;
}

/* The range of the levels, less what the noise adds to it. */
static float range_of(const struct levels *levels)
{
    return fmaxf(levels->most - levels->least - 4 * levels->error, levels->negligible);
}

/* Whether the level changes by half its range between two views, and hardly before and after them. */
static bool has_step(const struct levels *levels)
{
    for (int view = 3; view + 2 < levels->count; view++) {
        const struct air_reading *at = &levels->readings[view];
        const float step = fabsf(at[0].level - at[-1].level);
        if (step > range_of(levels) / 2 + LEAST_SIGMAS * levels->error &&
            fabsf(at[-1].level - at[-3].level) + fabsf(at[2].level - at[0].level) < step / 4)
            return true;
    }
    return false;
}

/* Whether the levels jump from view to view by more than noise or a smooth change would make them. */
static bool levels_flicker(const struct levels *levels)
{
    const size_t count = list_levels(levels);
    if (count < LEAST_VIEWS_FOR_A_TREND)
        return false;
    float *values = levels->scratch;
    for (size_t i = 0; i + 2 < count; i++)
        values[i] = (values[i] - 2 * values[i + 1] + values[i + 2]) / sqrtf(6);
    return statistics_scatter(values, count - 2) >= fmaxf(range_of(levels) / 10, 2 * levels->error);
}

/* Whether the levels could follow the sample's rotation, which changes them smoothly and brings them back.
 * A fade does not come back, and a step or a flicker is not smooth. */
static bool may_follow_rotation(const struct levels *levels)
{
    const size_t count = list_levels(levels);
    const float *values = levels->scratch;
    float least = INFINITY, most = -INFINITY, rise = 0, fall = 0;
    for (size_t i = 0; i < count; i++) {
        least = fminf(least, values[i]);
        most = fmaxf(most, values[i]);
        rise = fmaxf(rise, values[i] - least);
        fall = fmaxf(fall, most - values[i]);
    }
    return count < LEAST_VIEWS_FOR_A_TREND ||
           (fminf(rise, fall) >= fmaxf(rise, fall) / 3 && !has_step(levels) && !levels_flicker(levels));
}

/* The view whose source lies opposite, to within the mean step between views; or -1. */
static int opposite_view(const struct pose *poses, int count, int view)
{
    const struct vector source = poses[view].source;
    double least_mm = 2 * M_PI * pose_radius_mm(&poses[view]) / count;
    int opposite = -1;
    for (int other = 0; other < count && !pose_is_steep(&poses[view]); other++) {
        const struct vector place = poses[other].source;
        const double distance_mm = hypot(place.x + source.x, place.y + source.y);
        if (distance_mm < least_mm && fabs(place.z - source.z) < vector_length(poses[view].row)) {
            least_mm = distance_mm;
            opposite = other;
        }
    }
    return opposite;
}

/* Sets `differ` if the levels of opposite views differ. Those look along nearly the same lines, so a
 * sample that spans the detector darkens them alike, and only the source can make them differ. */
static bool compare_opposite_views(const struct geometry_config *geometry, const struct levels *levels,
                                   bool *differ, struct error *error)
{
    struct pose *poses = NULL;
    if (!geometry_poses_of_scan(geometry, levels->scan, &poses, error))
        return false;
    int pairs = 0, unlike = 0;
    for (int view = 1; view + 1 < levels->count; view += divide_up(levels->count, OPPOSITE_PAIRS)) {
        const int opposite = opposite_view(poses, levels->count, view);
        if (opposite < 0)
            continue;
        /* The views need not be exactly opposite, so the change to the next ones is allowed for. */
        const struct air_reading *at = &levels->readings[view];
        pairs++;
        unlike += fabsf(at->level - levels->readings[opposite].level) >
                  range_of(levels) / 5 + fabsf(at[1].level - at[-1].level) + LEAST_SIGMAS * levels->error;
    }
    free(poses);
    *differ = unlike > 2 + pairs / 8;
    return true;
}

/* The source dims every pixel alike, so the bands as a whole follow the air. This is true if they vary by
 * under half as much, as when something that turns with the sample passes over the air's cells. */
static bool bands_stay_steady(const struct levels *levels)
{
    double level_squares = 0, band_sum = 0, band_squares = 0;
    for (const struct air_reading *at = levels->readings; at < levels->readings + levels->count; at++) {
        if (isnan(at->level))
            continue;
        const double level = at->level - levels->mean, band = level + at->band_excess;
        level_squares += level * level - at->error * at->error;
        band_sum += band;
        band_squares += band * band;
    }
    return band_squares - band_sum * band_sum / levels->known_count < level_squares / 4;
}

/* Whether the levels vary in a way that is typical of a sample. One that reaches out over the air's cells
 * darkens the inner cells more than the outer. A wide plate darkens them evenly; but they are brightest
 * when it is seen edge on, and then its attenuation shows elsewhere in the band. */
static bool sample_explains_levels(const struct levels *levels)
{
    const float range = range_of(levels), middle = (levels->least + levels->most) / 2;
    const struct air_reading dark = typical_reading(levels, middle, INFINITY),
                             bright = typical_reading(levels, -INFINITY, middle);
    const struct air_reading brightest =
        typical_reading(levels, -INFINITY, statistics_select(levels->scratch, list_levels(levels), 0.05));
    return dark.inward_rise - bright.inward_rise > range / 8 ||
           brightest.band_excess - dark.band_excess > fmaxf(range / 3, brightest.band_excess / 2);
}

/* Half a count, as a share of the flat field; 0 unless the projections hold whole counts. */
static float half_count_of(const struct calibration *calibration)
{
    const size_t middle = (size_t)(calibration->row.rows / 2) * (size_t)calibration->row.columns +
                          (size_t)calibration->row.columns / 2;
    return calibration->row.least_signal * fminf(calibration_gain(calibration, middle).inverse_flat, 0.02F);
}

/* By how much the brightest air may exceed a flat field that is right on average. Under a heel effect that
 * is left uncorrected, only a small part of the image has that brightness. */
static float shading_of(const struct levels *levels)
{
    const struct air *air = levels->air;
    const bool may_have_heel = levels->scan->flats.count == 0 && air->share < 0.25F;
    return air_shading(air, may_have_heel ? MOST_HEEL_ATTENUATION : AIR_NEAR_ATTENUATION);
}

/* How far the mean level may be from 0 although the flat field is right. The terms: what is negligible;
 * the bias of the logarithm of a noisy ratio, up to a pixel's variance; the standard error; and the
 * rounding to whole counts. */
static float level_tolerance(const struct levels *levels)
{
    const struct air *air = levels->air;
    const float scatter = fmaxf(air->scatter, air->noise);
    return levels->negligible + 1.5F * scatter * scatter * air->pixels_per_cell +
           LEAST_SIGMAS * hypotf(air->scatter / sqrtf((float)air->cell_count),
                                 levels->error / sqrtf((float)levels->known_count)) +
           half_count_of(levels->calibration);
}

/* Views without a level are interpolated linearly between the nearest that have one. */
static void interpolate_levels(const struct levels *levels, float *flux)
{
    for (int before = -1, after = 0; before < levels->count; before = after++) {
        while (after < levels->count && isnan(levels->readings[after].level))
            after++;
        const float from = levels->readings[before >= 0 ? before : after].level;
        const float to = after < levels->count ? levels->readings[after].level : from;
        for (int view = before + 1; view <= after && view < levels->count; view++)
            flux[view] = to + (from - to) * (float)(after - view) / (float)(after - before);
        if (after >= levels->count)
            break;
    }
}

static bool store_flux(const struct calibration_context *context, const struct levels *levels, bool varies,
                       struct calibration *calibration, struct error *error)
{
    /* A scan that is still growing needs an entry for the views to come too. */
    const int views = divide_up(context->scan->projections.count, context->scan->every);
    calibration->flux = malloc((size_t)views * sizeof *calibration->flux);
    if (!calibration->flux)
        return OUT_OF_MEMORY(error, "the flux of the projections");
    for (int view = 0; view < views; view++)
        calibration->flux[view] = levels->mean;
    if (varies)
        interpolate_levels(levels, calibration->flux);
    air_report_flux(context);
    return true;
}

static const char *name_of_flats(const struct projections_config *config)
{
    return config->values == VALUES_INTENSITY ? "projections.flats"
                                              : "the flat field that the projections were divided by";
}

static bool read_levels(const struct calibration_context *context, struct levels *levels, struct error *error)
{
    levels->count = context->scan->view_count;
    if (!band_pass_run(context, &(struct band_pass){levels->count, AIR_BAND_ROWS, read_view, levels}, error))
        return false;
    summarise(levels);
    return true;
}

/* Decides whether the source causes the variation of the levels. If they could follow the rotation, one of
 * three further proofs is needed: wide air that reaches the flat field's brightness; wide air and a sample
 * that is far denser than the variation; or opposite views that differ. */
static bool test_variation(const struct geometry_config *geometry, const struct levels *levels,
                           bool has_flats, float contrast, bool *is_source, struct error *error)
{
    const bool is_wide = 3 * levels->air->curvature_error < 0.1F,
               has_many_views = levels->known_count >= LEAST_VIEWS_FOR_A_TREND;
    *is_source = false;
    if (bands_stay_steady(levels) || sample_explains_levels(levels))
        return true;
    *is_source =
        !may_follow_rotation(levels) || (is_wide && ((has_flats && levels->least <= levels->negligible) ||
                                                     (3 * range_of(levels) < contrast && has_many_views)));
    return *is_source || !has_many_views || !levels->air->has_both_sides ||
           compare_opposite_views(geometry, levels, is_source, error);
}

/* The level under a source that fades or steps, while it has the flat field's brightness. Flat fields are
 * taken before or after the scan. A few brighter views in between have lost the sample rather than gained
 * flux. */
static float undimmed_level(const struct levels *levels)
{
    const size_t count = list_levels(levels);
    const float at_ends = fminf(levels->scratch[0], levels->scratch[count - 1]),
                usual = fminf(at_ends, statistics_select(levels->scratch, count, 0.5));
    return usual - levels->least > fmaxf(range_of(levels) / 2, LEAST_SIGMAS * levels->error) ? usual
                                                                                             : levels->least;
}

static bool decide_on_scaling(const struct calibration_context *context, const struct config *config,
                              struct levels *levels, float contrast, struct calibration *calibration,
                              struct error *error)
{
    const struct projections_config *projections = &config->projections;
    if (3 * levels->known_count < levels->count)
        return true;
    const bool has_flats = projections->values != VALUES_INTENSITY || projections->flats.kind != FIELD_AUTO;
    const float tolerance = level_tolerance(levels);
    bool varies = levels_vary(levels);
    if (varies) {
        if (!test_variation(&config->geometry, levels, has_flats, contrast, &varies, error))
            return false;
        /* If the sample is the cause, the brightest views may still show that the flats are too dim. */
        if (!varies)
            levels->mean = statistics_select(levels->scratch, list_levels(levels), 0.1);
        if (!varies && levels->mean > -tolerance - LEAST_SIGMAS * levels->error)
            return true;
    }
    /* By how much the background falls short of the flat field while the source has its usual brightness.
     * If it flickers, that is the mean. An air level that was measured in the projections suits them by
     * definition. */
    const bool fades = varies && !levels_flicker(levels);
    const float deficit = !has_flats ? 0 : fades ? undimmed_level(levels) : levels->mean;
    bool is_air = true;
    if (deficit > tolerance) {
        /* A diameter is given for a sample that is wider than the field, which explains any darkness. So does
         * the board in laminography. */
        if (config->corrections.truncation.diameter_mm > 0 ||
            geometry_is_laminography(&config->geometry, context->scan))
            return true;
        /* A source that varies by far more than the deficit explains it. */
        const bool is_explained = fades && deficit <= AIR_NEAR_ATTENUATION && range_of(levels) > 2 * deficit;
        const float rounding = levels->air->noise > 0 ? 0 : half_count_of(calibration) * expf(deficit);
        const struct dark_background dark = {deficit, tolerance, contrast, rounding};
        if (!is_explained && !background_is_air(context, &dark, &is_air, error))
            return false;
    }
    calibration->findings.has_air = is_air;
    const bool is_off = varies || deficit > tolerance || -deficit > tolerance + shading_of(levels);
    return !is_air || !is_off || store_flux(context, levels, varies, calibration, error);
}

/* Sets calibration->flux if the source drifts or the flat fields had another exposure. Refuses flat fields
 * that are far off if the projections cannot show by how much. */
static bool measure_flux(const struct calibration_context *context, struct error *error)
{
    struct calibration *calibration = context->calibration;
    const struct config *config = context->config;
    const struct survey *survey = context->survey;
    const struct air *air = context->air;
    if (!survey_shows_plain_values(context))
        return true;
    const float contrast = (float)survey->densest - air->level;
    struct levels levels = {context->scan, calibration, air,
                            .negligible =
                                fminf(fmaxf(NEGLIGIBLE_SHARE * contrast, LEAST_NEGLIGIBLE), MOST_NEGLIGIBLE)};
    bool ok = true;
    if (air->cell_count > 0) {
        levels.readings = calloc((size_t)context->scan->view_count, sizeof *levels.readings);
        levels.scratch = calloc((size_t)context->scan->view_count, sizeof *levels.scratch);
        ok = ((levels.readings && levels.scratch) || OUT_OF_MEMORY(error, "the flux of the projections")) &&
             read_levels(context, &levels, error) &&
             decide_on_scaling(context, config, &levels, contrast, calibration, error);
        free(levels.readings);
        free(levels.scratch);
    }
    if (ok && !calibration->flux && survey->brightest_level > BRIGHTEST_PLAUSIBLE_LEVEL)
        return finding_refuse(
            context->observer, config->accept, FINDING_FLAT_MISMATCH, error,
            "parts of the projections are %.3g times as bright as %s, and no part is certainly air to "
            "scale them by. Give flats of the projections' exposure, or name a patch of air in "
            "corrections.flux.air_px",
            survey->brightest_level, name_of_flats(&config->projections));
    return ok;
}

static bool is_on(const struct config *config)
{
    return config->corrections.flux.mode == CORRECTION_AUTO;
}

static struct correction_needs needs(const struct config *config, const struct scan *scan)
{
    (void)config, (void)scan;
    return (struct correction_needs){.reads_all_views = true};
}

const struct correction auto_flux_correction = {is_on, needs, .measure = measure_flux};
