/* The test for air: whether a background that is darker than the flat field is air under flats of another
 * exposure, or a sample or container that is wider than the field of view. */
#ifndef FDK_CORRECT_FLUX_BACKGROUND_H
#define FDK_CORRECT_FLUX_BACKGROUND_H

#include "correct/flux/air.h"

/* The background that context->air holds. All members are line integrals. */
struct dark_background {
    float deficit;   /* its own, in the brightest views */
    float tolerance; /* of the deficit */
    float contrast;  /* what the sample adds to it */
    float rounding;  /* half a count, if there is no noise to average the rounding out; otherwise 0 */
};

/* `is_air` is true only if air is certain. If the projections fit both explanations, it warns or refuses. */
bool background_is_air(const struct calibration_context *context, const struct dark_background *dark,
                       bool *is_air, struct error *error);

/* corrections.flux = "auto", which applies the test. */
extern const struct correction auto_flux_correction;

#endif
