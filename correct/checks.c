/* Warnings about projections whose values do not suit the config. Nothing is repaired here. */
#include "correct/survey.h"

/* The source may drift between the flat fields and the projections, but not beyond these shares. */
static const double DIMMEST_PLAUSIBLE_LEVEL = 0.6, BRIGHTEST_PLAUSIBLE_LEVEL = 1.5;

static bool check_values(const struct calibration_context *context, struct error *error)
{
    (void)error;
    const struct projections_config *config = &context->config->projections;
    const struct survey *survey = context->survey;
    const struct observer *observer = context->observer;
    const bool is_attenuation = config->values == VALUES_ATTENUATION;
    if (survey->looks_inverted && survey->apparent_values == APPARENT_AS_STATED)
        finding_warn(
            observer, FINDING_WRONG_VALUES,
            is_attenuation
                ? "the projections are highest at their edges and lowest in the middle, like raw counts; is "
                  "projections.values really \"attenuation\"?"
                : "the projections are dark at their edges and bright in the middle, so they look like line "
                  "integrals already; if they are, set projections.values to \"attenuation\"");
    return true;
}

/* Projections that were scaled to their air need no such check. */
static bool check_air_level(const struct calibration_context *context, struct error *error)
{
    (void)error;
    const struct projections_config *config = &context->config->projections;
    const struct survey *survey = context->survey;
    const struct observer *observer = context->observer;
    if (context->calibration->flux)
        return true;
    if (config->values != VALUES_ATTENUATION && !survey->looks_inverted &&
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

const struct correction value_check_correction = {.measure = check_values};
const struct correction air_level_check_correction = {.measure = check_air_level};
