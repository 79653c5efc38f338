/* Warns of flat fields that do not suit the projections. Nothing is repaired here. */
#include "correct/survey.h"

/* The source may drift between the flat fields and the projections, but not beyond these shares. */
static const double DIMMEST_PLAUSIBLE_LEVEL = 0.6, BRIGHTEST_PLAUSIBLE_LEVEL = 1.5;

/* Projections that were scaled to their air need no such check. */
static bool check_air_level(const struct calibration_context *context, struct error *error)
{
    (void)error;
    const struct projections_config *config = &context->config->projections;
    const struct survey *survey = context->survey;
    const struct observer *observer = context->observer;
    if (context->calibration->flux)
        return true;
    if (config->values != VALUES_ATTENUATION && !survey_shows_inverted_values(context) &&
        survey->brightest_level < DIMMEST_PLAUSIBLE_LEVEL)
        finding_warn(
            observer, FINDING_FLAT_MISMATCH,
            "the brightest parts of the projections have only %.2g%% of the air level; unless the sample "
            "fills them, values will be too high, and projections.flats does not suit this scan",
            100 * survey->brightest_level);
    if (survey->brightest_level > BRIGHTEST_PLAUSIBLE_LEVEL)
        finding_warn(
            observer, FINDING_FLAT_MISMATCH,
            "much of each projection is %.4g times as bright as air should be, so values will be wrong; %s",
            survey->brightest_level,
            config->values == VALUES_INTENSITY
                ? "was projections.flats taken with the same exposure and scale?"
                : "projections.values is \"transmission\", which runs from 0 to 1");
    return true;
}

const struct correction air_level_check_correction = {.measure = check_air_level};
