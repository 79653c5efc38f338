/* Judges how deep the saturation that the survey has found reaches into the sample.
 *
 * A detector that saturates at exp(-c) times the air level cuts the lowest c off every line integral. That c
 * is estimated in three ways, and the greatest of those that apply counts:
 * from a flat field that is brighter than the saturated level; from the rim of a rounded sample; and from the
 * sum of the line integrals of a sample that is not round. */
#include "correct/rim.h"
#include "correct/survey.h"

#include "core/statistics.h"
#include "kernels/pixel.h"

/* The noise of the air's attenuation at the top of a detector's range lies about between these. */
static const double LEAST_NOISE = 0.004, MOST_NOISE = 0.03;

/* Noise takes more than this share of the air's pixels below the saturated level only if the air is within
 * about two standard deviations of it. */
static const double LEAST_SPECK_SHARE = 0.02;

/* One view. Attenuations are counted from the saturated level. */
struct view_facts {
    double area, mass;  /* the number of unsaturated pixels, and the sum of their attenuations */
    double flat_excess; /* the mean attenuation that the gains give to the saturated pixels */
    double speck_share; /* of the saturated pixels: lone pixels among them that are just below the level */
    bool touches_side;  /* unsaturated pixels reach the first or the last column */
    float rim_losses[2];
};

struct search {
    const struct calibration *calibration;
    float level;
    struct view_facts views[SURVEY_VIEWS];
};

/* The attenuation beyond that of the saturated level: 0 for a saturated pixel, and NaN for a defective one.
 */
static float excess_at(const struct search *search, const void *samples, int column, int row)
{
    const struct row_parameters *parameters = &search->calibration->row;
    const size_t i = (size_t)row * (size_t)parameters->columns + (size_t)column;
    const struct pixel_gain gain = calibration_gain(search->calibration, i);
    const float sample = sample_at(samples, parameters->type, i);
    if (gain.inverse_flat == 0 || !isfinite(sample))
        return NAN;
    const float share = (sample - gain.dark) / (search->level - gain.dark);
    return share >= 1 ? 0 : -logf(fmaxf(share, LEAST_TRANSMISSION));
}

/* The longest run of unsaturated pixels in a row. */
static struct span longest_run(const struct search *search, const void *samples, int row)
{
    const struct row_parameters *parameters = &search->calibration->row;
    const size_t start = (size_t)row * (size_t)parameters->columns;
    struct span longest = {0};
    for (int first = 0, end = 0; first < parameters->columns; first = ++end) {
        while (end < parameters->columns &&
               sample_at(samples, parameters->type, start + (size_t)end) < search->level)
            end++;
        longest = end - first > longest.count ? span_between(first, end) : longest;
    }
    return longest;
}

static double slope_after(const struct rim_profile *profile, int strip)
{
    const int columns =
        rim_strip(profile->width_px, strip).count + rim_strip(profile->width_px, strip + 1).count;
    return 2 * (profile->values[strip + 1] - profile->values[strip]) / columns;
}

/* Averages one end of the runs that are nearly as long as the view's longest, and fits the sample's rim to
 * it. Returns NaN unless that fits far better than the straight ramp of a corner. */
static float loss_at_rim(const struct search *search, const void *samples, int widest_px, bool is_last)
{
    const struct row_parameters *parameters = &search->calibration->row;
    double sums[RIM_STRIPS] = {0}, counts[RIM_STRIPS] = {0};
    for (int row = 0; row < parameters->rows; row++) {
        const struct span run = longest_run(search, samples, row);
        if (run.count < 0.9 * widest_px || (is_last ? span_end(run) == parameters->columns : run.first == 0))
            continue;
        for (int strip = 0; strip < RIM_STRIPS; strip++) {
            const struct span span = rim_strip(widest_px, strip);
            for (int i = span.first; i < span_end(span); i++) {
                const float value =
                    excess_at(search, samples, is_last ? span_end(run) - 1 - i : run.first + i, row);
                sums[strip] += isnan(value) ? 0 : value;
                counts[strip] += !isnan(value);
            }
        }
    }
    struct rim_profile profile = {.width_px = widest_px};
    for (int strip = 0; strip < RIM_STRIPS; strip++)
        profile.values[strip] = counts[strip] ? sums[strip] / counts[strip] : NAN;
    /* A cut profile is steepest at its start. One that is not shows the rim itself, blurred by the detector.
     */
    if (slope_after(&profile, 0) < 0.8 * slope_after(&profile, 1))
        return 0;
    profile.values[0] = NAN; /* the rim may cover only a part of it */
    /* An inclusion or an inner wall spoils the inner strips, so they are dropped until the rest fit. */
    for (int strip = RIM_STRIPS - 1; strip > 0; strip--) {
        const struct rim_fit fit = rim_fit(&profile);
        if (4 * fit.error < fit.error_of_line)
            return (float)fit.lost;
        profile.values[strip] = NAN;
    }
    return NAN;
}

static void measure_view(void *context, int view, const void *samples)
{
    struct search *search = context;
    const struct row_parameters *parameters = &search->calibration->row;
    struct view_facts *facts = &search->views[view];
    double saturated = 0, transmission = 0, specks = 0;
    int widest_px = 0;
    for (int row = 0; row < parameters->rows; row++) {
        const struct span run = longest_run(search, samples, row);
        widest_px = int_max(widest_px, run.count);
        facts->touches_side |= run.count > 2 && (run.first == 0 || span_end(run) == parameters->columns);
        float before[2] = {NAN, NAN};
        for (int column = 0; column < parameters->columns; column++) {
            const float value = excess_at(search, samples, column, row);
            specks += value == 0 && before[0] == 0 && before[1] > 0 && before[1] < MOST_NOISE;
            before[0] = before[1];
            before[1] = value;
            if (value > 0) {
                facts->area++;
                facts->mass += value;
            } else if (value == 0) {
                const struct pixel_gain gain = calibration_gain(
                    search->calibration, (size_t)row * (size_t)parameters->columns + (size_t)column);
                transmission += (search->level - gain.dark) * gain.inverse_flat;
                saturated++;
            }
        }
    }
    facts->speck_share = specks / fmax(saturated, 1);
    facts->flat_excess = transmission > 0 ? -log(transmission / saturated) : 0;
    for (int side = 0; side < 2; side++)
        facts->rim_losses[side] =
            widest_px < RIM_LEAST_WIDTH_PX ? NAN : loss_at_rim(search, samples, widest_px, side);
}

/* The sum of a projection's line integrals is the same from every side. Saturation takes c times the shadow's
 * area off it, so c is the slope of the sum against that area. Beam hardening, scatter and a changing
 * magnification all raise the sum with the area, and so can only hide saturation. Returns NaN if the area
 * hardly changes, or if the sum changes in another way. */
static double loss_of_mass(const struct search *search, int view_count)
{
    double areas[SURVEY_VIEWS], masses[SURVEY_VIEWS], least = INFINITY, most = 0, mass = 0;
    for (int view = 0; view < view_count; view++) {
        const struct view_facts *facts = &search->views[view];
        areas[view] = facts->area;
        masses[view] = facts->mass;
        least = fmin(least, facts->area);
        most = fmax(most, facts->area);
        mass += facts->mass / view_count;
    }
    if (view_count < SURVEY_VIEWS || most <= 1.02 * least)
        return NAN;
    const struct line_fit line = statistics_fit_line(areas, masses, (size_t)view_count);
    if (line.error < 0.15 * -line.slope * (most - least))
        return -line.slope;
    /* A sum that stays far steadier than the area shows that little is lost. */
    const double change = fabs(line.slope) * (most - least) + 2 * line.error;
    return change / mass < RIM_GROSS_ERROR * (most - least) / most ? 0 : NAN;
}

struct loss {
    double attenuation; /* c; NaN if nothing shows it */
    double shadow;      /* the mean line integral that is left in the sample's shadow */
};

static struct loss estimate_loss(const struct search *search, const struct survey *survey)
{
    float rims[2 * SURVEY_VIEWS], flats[SURVEY_VIEWS], means[SURVEY_VIEWS], specks[SURVEY_VIEWS];
    const size_t count = (size_t)survey->view_count;
    size_t rim_count = 0;
    bool is_in_air = true;
    for (size_t view = 0; view < count; view++) {
        const struct view_facts *facts = &search->views[view];
        for (int side = 0; side < 2; side++)
            if (!isnan(facts->rim_losses[side]))
                rims[rim_count++] = facts->rim_losses[side];
        is_in_air &= !facts->touches_side;
        flats[view] = (float)facts->flat_excess;
        means[view] = (float)(facts->mass / fmax(facts->area, 1));
        specks[view] = (float)facts->speck_share;
    }
    struct loss loss = {0, statistics_select(means, count, 0.5)};
    if (statistics_select(specks, count, 0.5) > LEAST_SPECK_SHARE)
        return loss;
    /* fmax() ignores a NaN. A corner passes for a rounded rim from a few sides, but not from half of them. */
    const double by_flats = statistics_select(flats, count, 0.5);
    loss.attenuation = fmax(by_flats > LEAST_NOISE ? by_flats : NAN,
                            rim_count >= count ? statistics_select(rims, rim_count, 0.4) : NAN);
    if (is_in_air)
        loss.attenuation = fmax(loss.attenuation, loss_of_mass(search, survey->view_count));
    /* Air without specks lies well above the level. That alone is too much for a faint sample, or for the
     * little that is left of any. */
    const bool has_noise = survey->is_noisy || survey->saturated_share > 0.99;
    if (has_noise && is_in_air && 3 * LEAST_NOISE > RIM_GROSS_ERROR * loss.shadow)
        loss.attenuation = fmax(loss.attenuation, 3 * LEAST_NOISE);
    return loss;
}

static bool check_saturation(const struct calibration_context *context, struct error *error)
{
    const struct config *config = context->config;
    const struct survey *survey = context->survey;
    if (!survey_is_saturated(&config->projections, survey))
        return true;
    struct loss loss = {0};
    if (context->calibration->row.takes_logarithm && !survey->looks_inverted) {
        struct search search = {context->calibration, .level = (float)survey->saturated_level};
        const struct image_pass pass = {&context->scan->projections, survey->view_count, measure_view, NULL,
                                        &search};
        if (!image_pass_run(context, &pass, error))
            return false;
        loss = estimate_loss(&search, survey);
    }
    char facts[128] = "";
    text_append(facts, sizeof facts, "%.0f%% of the pixels are saturated, at %g",
                100 * survey->saturated_share, survey->saturated_level);
    const double cost = loss.attenuation > 0 ? loss.attenuation / (loss.shadow + loss.attenuation) : 0;
    if (cost > RIM_GROSS_ERROR)
        return finding_refuse(
            context->observer, config->accept, FINDING_SATURATION, error,
            "%s, which cuts about %.0f%% or more off the line integrals. Thin parts would be "
            "lost, and values far too low. Scan again with a lower exposure",
            facts, 100 * cost);
    /* A real beam varies by several per cent across the detector, and so do the pixels' gains. If all the air
     * is saturated nonetheless, most of it is far above the level. */
    if (isnan(loss.attenuation) && survey->is_noisy && survey_finds_air_level(config))
        return finding_refuse(
            context->observer, config->accept, FINDING_SATURATION, error,
            "%s, and that is all of the air, so its level cannot be measured. Thin parts would "
            "be lost, and values probably far too low. Scan again with a lower exposure",
            facts);
    finding_warn(context->observer, FINDING_SATURATION,
                 "%s; thin parts of the sample will be lost or too faint", facts);
    return true;
}

const struct correction saturation_correction = {.measure = check_saturation};
