/* Judges how deep the saturation that the survey has found reaches into the sample.
 *
 * A detector that saturates at exp(-c) times the air level cuts the lowest c off every line integral. The
 * first of these that applies gives c: a flat field that is brighter than the saturated level; air that is
 * only partly saturated; the sum of the line integrals of a sample that is not round; the histogram of the
 * sample's rim. */
#include "correct/rim.h"
#include "correct/survey.h"

#include "core/statistics.h"
#include "kernels/pixel.h"

#include <stdlib.h>

enum { TILES_ACROSS = 32, TILES_DOWN = 8, TILES = TILES_ACROSS * TILES_DOWN, BINS = 1024 };

/* The histogram reaches to this attenuation. Anything denser counts as this. */
static const double MOST_EXCESS = 2;

/* A flat field is itself saturated unless it exceeds the saturated level by this. */
static const double LEAST_FLAT_EXCESS = 0.004;

/* A beam varies by up to this much across the detector, and a sample is clearly denser than that from here
 * on. */
static const double MOST_SHADING = 0.1, LEAST_CLEAR_SHADOW = 0.25;

static const double TOP_OF_RANGE_SHARE = 0.996;

struct tile {
    float all, saturated; /* counts of pixels */
    bool is_covered;      /* some pixel is darker than shading and noise can make air */
};

/* One view. A pixel's excess is its attenuation, counted from the saturated level. */
struct view_facts {
    double area, mass;  /* the number of unsaturated pixels, and the sum of their excesses */
    double flat_excess; /* the mean attenuation that the gains give to the saturated pixels */
    bool touches_side;  /* unsaturated pixels reach the first or the last column */
    struct tile tiles[TILES];
    float histogram[BINS]; /* of the excesses above 0 */
};

struct search {
    const struct calibration *calibration;
    float level;
    double noise; /* of an excess */
    int view_count;
    struct view_facts views[SURVEY_VIEWS];
};

static void measure_view(void *context, int view, const void *samples)
{
    struct search *search = context;
    const struct row_parameters *parameters = &search->calibration->row;
    const int columns = parameters->columns, rows = parameters->rows;
    struct view_facts *facts = &search->views[view];
    double saturated = 0, transmission = 0;
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++) {
            const size_t i = (size_t)row * (size_t)columns + (size_t)column;
            const struct pixel_gain gain = calibration_gain(search->calibration, i);
            const float share =
                (sample_at(samples, parameters->type, i) - gain.dark) / (search->level - gain.dark);
            if (gain.inverse_flat == 0 || !(share > 0))
                continue;
            const double excess = share < 1 ? -logf(share) : 0;
            struct tile *tile = &facts->tiles[row * int_clamp(rows / 4, 1, TILES_DOWN) / rows * TILES_ACROSS +
                                              column * TILES_ACROSS / columns];
            tile->all++;
            tile->is_covered |= excess > MOST_SHADING + 4 * search->noise;
            if (excess > 0) {
                facts->area++;
                facts->mass += excess;
                facts->touches_side |= excess > MOST_SHADING && (column == 0 || column == columns - 1);
                facts->histogram[(int)fmin(excess / MOST_EXCESS * BINS, BINS - 1)]++;
            } else {
                tile->saturated++;
                saturated++;
                transmission += (search->level - gain.dark) * gain.inverse_flat;
            }
        }
    facts->flat_excess = transmission > 0 ? -log(transmission / saturated) : 0;
}

/* The sum of the excesses between two limits, each to a power. */
static double moment_of(const struct search *search, int power, double least, double most)
{
    double sum = 0;
    for (int bin = 0; bin < BINS; bin++) {
        const double excess = (bin + 0.5) * MOST_EXCESS / BINS;
        for (int view = 0; excess > least && excess < most && view < search->view_count; view++)
            sum += search->views[view].histogram[bin] * pow(excess, power);
    }
    return sum;
}

static double loss_by_flats(const struct search *search)
{
    double excesses[SURVEY_VIEWS];
    for (int view = 0; view < search->view_count; view++)
        excesses[view] = search->views[view].flat_excess;
    const double loss = statistics_quantile(excesses, (size_t)search->view_count, 0.5);
    return loss > LEAST_FLAT_EXCESS ? loss : NAN;
}

/* If noise takes some pixels of even the brightest tile below the saturated level, their share tells by how
 * many standard deviations the air is above it: about logit(share) / 1.7. If it takes none, but tiles at the
 * sides show air, only the beam's brightest part is saturated. */
static double loss_by_air(const struct search *search, double shadow)
{
    double most_saturated = -1;
    int air_tiles = 0;
    for (int i = 0; i < TILES; i++) {
        float all = 0, saturated = 0;
        int clear_views = 0;
        for (int view = 0; view < search->view_count; view++) {
            const struct tile *tile = &search->views[view].tiles[i];
            clear_views += tile->all > 0 && !tile->is_covered;
            all += tile->is_covered ? 0 : tile->all;
            saturated += tile->is_covered ? 0 : tile->saturated;
        }
        most_saturated = all > 0 ? fmax(most_saturated, saturated / all) : most_saturated;
        air_tiles += (i + 1) % TILES_ACROSS < 2 && clear_views == search->view_count && saturated < 0.9 * all;
    }
    if (most_saturated >= 0 && most_saturated < 0.995)
        return search->noise * fmax(log(most_saturated / (1 - most_saturated)) / 1.7, 0);
    return air_tiles > 0 && shadow > LEAST_CLEAR_SHADOW && search->noise > 0 ? 3 * search->noise : NAN;
}

/* The sum of a projection's line integrals is the same from every side. Saturation takes c times the shadow's
 * area off it, so c is the slope of the sum against that area. Beam hardening, scatter and a changing
 * magnification raise the sum with the area. NaN if they prevail, or if the area hardly changes. */
static double loss_by_mass(const struct search *search)
{
    double areas[SURVEY_VIEWS], masses[SURVEY_VIEWS], least = INFINITY, most = 0, mass = 0;
    for (int view = 0; view < search->view_count; view++) {
        const struct view_facts *facts = &search->views[view];
        if (facts->touches_side)
            return NAN;
        areas[view] = facts->area;
        masses[view] = facts->mass;
        least = fmin(least, facts->area);
        most = fmax(most, facts->area);
        mass += facts->mass / search->view_count;
    }
    if (search->view_count < SURVEY_VIEWS || most <= 1.02 * least)
        return NAN;
    const struct line_fit line = statistics_fit_line(areas, masses, SURVEY_VIEWS);
    if (line.error < 0.15 * -line.slope * (most - least))
        return -line.slope;
    /* A sum that stays far steadier than the area shows that little is lost. */
    const double change = fabs(line.slope) * (most - least) + 2 * line.error;
    return change / mass < RIM_GROSS_ERROR * (most - least) / most ? 0 : NAN;
}

/* Near the rim of a rounded sample, line integrals grow as the square root of the depth, so the number of
 * pixels with a line integral p is proportional to p. After saturation it goes as e + c for an excess e, and
 * the mean excess in a window gives c. A blurred or angular rim, or none, proves no limit for c. */
static double loss_by_rim(const struct search *search, double shadow)
{
    const double start = 2 * search->noise, width = 0.5 * shadow;
    const double mean =
        (moment_of(search, 1, start, start + width) / moment_of(search, 0, start, start + width) - start) /
        width;
    if (!(mean > 0.5 && start < width))
        return INFINITY;
    /* Beam hardening about halves this estimate, and air that shows no noise is three standard deviations
     * above. */
    return fmax(2 * width * (1.0 / 3 - mean / 2) / (mean - 0.5) - start, 3 * search->noise);
}

/* The share of the line integrals that is lost; 1 if nothing limits it. */
static double cost_of(const struct search *search, const struct survey *survey)
{
    /* The mean excess in the sample's shadow. It is weighted with itself, so that unsaturated air adds
     * little. */
    const double shadow =
        0.9 * moment_of(search, 2, 0, INFINITY) / fmax(moment_of(search, 1, 0, INFINITY), 1e-9);
    double loss = loss_by_flats(search);
    loss = isnan(loss) ? loss_by_air(search, shadow) : loss;
    /* A detector clips at the top of its range, perhaps without the lowest bits. Any other level that all the
     * air shares is that of a simulation, whose fine detail passes for noise. */
    if (isnan(loss) && search->level >= TOP_OF_RANGE_SHARE * values_top_of_range(search->level)) {
        loss = loss_by_mass(search);
        const bool is_measured = search->noise > 2e-4 && survey->noise > 0.5;
        loss = isnan(loss) && (is_measured || survey->is_noisy || survey->noise == 0)
                   ? loss_by_rim(search, shadow)
                   : loss;
    }
    return loss > 0 ? 1 / (1 + shadow / loss) : 0;
}

static bool check_saturation(const struct calibration_context *context, struct error *error)
{
    const struct config *config = context->config;
    const struct survey *survey = context->survey;
    /* Every image has one greatest pixel, which is over 2% of a tiny one. */
    if (!survey_is_saturated(&config->projections, survey) ||
        survey->saturated_share * (double)scan_pixels(context->scan) < 2)
        return true;
    double cost = 0;
    if (context->calibration->row.takes_logarithm &&
        context->calibration->apparent_values == APPARENT_AS_STATED) {
        struct search *search = calloc(1, sizeof *search);
        if (!search)
            return OUT_OF_MEMORY(error, "a search for saturation");
        search->calibration = context->calibration;
        search->level = (float)survey->saturated_level;
        search->noise = survey->noise / search->level;
        search->view_count = survey->view_count;
        const struct image_pass pass = {&context->scan->projections, survey->view_count, measure_view, NULL,
                                        search};
        const bool ok = image_pass_run(context, &pass, error);
        cost = ok ? cost_of(search, survey) : 0;
        free(search);
        if (!ok)
            return false;
    }
    char facts[128] = "";
    text_append(facts, sizeof facts, "%.0f%% of the pixels are saturated, at %g",
                100 * survey->saturated_share, survey->saturated_level);
    if (cost > RIM_GROSS_ERROR)
        return finding_refuse(
            context->observer, config->accept, FINDING_SATURATION, error,
            "%s, %s. Thin parts would be lost, and values far too low. Scan again with a lower exposure",
            facts,
            cost < 1 ? text_short("which cuts about %.0f%% off the line integrals", 100 * cost).text
                     : "and that is all of the air, so its level is unknown");
    finding_warn(context->observer, FINDING_SATURATION,
                 "%s; thin parts of the sample will be lost or too faint", facts);
    return true;
}

const struct correction saturation_correction = {.measure = check_saturation};
