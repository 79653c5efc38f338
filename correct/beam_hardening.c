/* The beam-hardening polynomial, and the limit on line integrals that depends on it. The kernels store
 * filtered rows as half-precision floats, and scale them by that limit. */
#include "correct/survey.h"
#include "kernels/pixel.h"

/* Line integrals may exceed those of the surveyed projections by this factor before they are clipped.
 * Half-precision floats have the range for it. */
static const double ATTENUATION_HEADROOM = 256;

/* An upper bound of |polynomial(p)| for |p| <= x. No polynomial counts as the identity. */
static double bound_of(const struct polynomial *polynomial, double x)
{
    double sum = 0;
    for (int term = polynomial->count - 1; term >= 0; term--)
        sum = (sum + fabs(polynomial->coefficients[term])) * x;
    return polynomial->count ? sum : x;
}

static void set_hardening_and_limit(const struct polynomial *hardening, const struct survey *survey,
                                    struct row_parameters *row)
{
    row->repair.corrects_hardening = hardening->count > 0;
    for (int term = 0; term < hardening->count; term++)
        row->repair.hardening[term] = (float)hardening->coefficients[term];
    /* The logarithm of a clamped transmission is bounded. The flux may shift it a little. */
    const double most = 1 - logf(LEAST_TRANSMISSION);
    const double limit = row->takes_logarithm
                             ? fmin(bound_of(hardening, most),
                                    ATTENUATION_HEADROOM * bound_of(hardening, fmax(survey->densest, 1)))
                             : ATTENUATION_HEADROOM * bound_of(hardening, survey->largest_magnitude);
    row->attenuation_limit = (float)fmax(fmin(limit, 1e30), 1e-30);
}

static bool set_plain_limit(const struct calibration_context *context, struct error *error)
{
    (void)error;
    set_hardening_and_limit(&(struct polynomial){0}, context->survey, &context->calibration->row);
    return true;
}

static bool set_polynomial(const struct calibration_context *context, struct error *error)
{
    (void)error;
    set_hardening_and_limit(&context->config->corrections.beam_hardening, context->survey,
                            &context->calibration->row);
    return true;
}

/* The other corrections measure line integrals without the polynomial, so it is set last. */
const struct correction attenuation_limit_correction = {.measure = set_plain_limit};
const struct correction beam_hardening_correction = {.measure = set_polynomial};
