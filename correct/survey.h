/* The survey: statistics of a few whole projections, spread evenly through the scan, on which the
 * corrections base their decisions. */
#ifndef FDK_CORRECT_SURVEY_H
#define FDK_CORRECT_SURVEY_H

#include "correct/flux/air.h"
#include "correct/outline.h"

#include <math.h>

enum { SURVEY_VIEWS = 12 };

/* Larger values are no line integrals, but attenuation in some other unit. */
static const double MOST_LINE_INTEGRAL = 20;

/* The least 2^n - 1 that no sample exceeds. Negatives are usually counts that were subtracted from it. */
static inline double values_top_of_range(double greatest_sample)
{
    return exp2(ceil(log2(fmax(greatest_sample, 1) + 1))) - 1;
}

struct survey {
    double air_level;         /* in counts above the dark field, if it was sought; otherwise 1 */
    double brightest_level;   /* of the projections, in units of the air level; 0 for attenuation images */
    bool lacks_air;           /* the air level that was found is probably the sample's thinnest part */
    double largest_magnitude; /* of a typical view's samples; positive */
    double densest;           /* the greatest attenuation, ignoring 0.5% of the blocks */
    bool is_truncated[2];     /* at the first column; at the last */
    double speck_height;      /* how far the least attenuation of any sample lies below 0 */
    double noise;             /* of a typical raw sample */
    double greatest_sample;
    double saturated_level, saturated_share;
    bool is_noisy;      /* the samples below the saturated level have noise */
    int first_lit_view; /* of those surveyed, the first that is not black */
    int view_count;
    struct air_cells cells[SURVEY_VIEWS];
    struct outline outlines[SURVEY_VIEWS];
};

/* Fills context->survey from the projections as the calibration corrects them so far. With `finds_air_level`,
 * the gains must only subtract the dark field. */
bool survey_measure(const struct calibration_context *context, bool finds_air_level, struct error *error);

/* Whether the air level stands in for a flat field. */
bool survey_finds_air_level(const struct config *config);

bool survey_is_saturated(const struct projections_config *config, const struct survey *survey);

/* Whether the values, read as the config says, give the sample less attenuation than the air. */
bool survey_shows_inverted_values(const struct calibration_context *context);

/* Whether the brightest parts of the projections can be trusted as a measure of the beam: they are not
 * saturated, and the values are of the kind that the config says. */
bool survey_shows_plain_values(const struct calibration_context *context);

#endif
