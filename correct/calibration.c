#include "correct/calibration.h"

#include "correct/bad_pixels.h"
#include "correct/fields.h"
#include "correct/flux.h"
#include "correct/flux_auto.h"
#include "correct/rings.h"
#include "correct/shading.h"
#include "correct/stuck_pixels.h"
#include "correct/survey.h"
#include "correct/zingers.h"
#include "kernels/pixel.h"

#include <stdlib.h>
#include <string.h>

/* Attenuation may exceed the surveyed views' by this factor before it is cut. Halves have room for it. */
static const double ATTENUATION_HEADROOM = 256;

/* A source drifts between the flats and the views, but not this far. */
static const double DIMMEST_PLAUSIBLE_LEVEL = 0.6, BRIGHTEST_PLAUSIBLE_LEVEL = 1.5;

/* A dead column or two may be stuck at the top of the range. */
static const double MOST_SATURATED_SHARE = 0.02;

/* Noise-free air at the top of the range is not saturated if the user says that this is the air's level. */
static bool is_saturated(const struct projections_config *config, const struct survey *survey)
{
    return survey->saturated_share > MOST_SATURATED_SHARE &&
           (survey->is_noisy || config->flats.kind != FIELD_LEVEL ||
            config->flats.level < survey->saturated_level);
}

static bool finds_air_level(const struct projections_config *config)
{
    return config->values == VALUES_INTENSITY && config->flats.kind == FIELD_AUTO;
}

static void warn_of_values(const struct projections_config *config, const struct survey *survey,
                           const struct observer *observer)
{
    const bool is_attenuation = config->values == VALUES_ATTENUATION;
    if (survey->looks_inverted)
        observer_note(
            observer, NOTE_WARNING,
            is_attenuation
                ? "the views are highest at their edges and lowest in the middle, like raw counts; is "
                  "projections.values really \"attenuation\"?"
                : "the views are dark at their edges and bright in the middle, so they look logged "
                  "already; if they are, set projections.values to \"attenuation\"");
    if (is_saturated(config, survey))
        observer_note(
            observer, NOTE_WARNING,
            "%.2g%% of the pixels are saturated, at %g; thin parts of the sample will be lost or too "
            "faint",
            100 * survey->saturated_share, survey->saturated_level);
    if (survey->lacks_air)
        observer_note(
            observer, NOTE_WARNING,
            "projections.flats is \"auto\", but the sample leaves little or no air, so the level was taken "
            "at the very edges; unless they see air, values will be too low. Give flats or the air level");
}

/* For views that were not scaled to their air. */
static void warn_of_air_level(const struct projections_config *config, const struct survey *survey,
                              const struct observer *observer)
{
    if (config->values != VALUES_ATTENUATION && !survey->looks_inverted &&
        survey->brightest_level < DIMMEST_PLAUSIBLE_LEVEL)
        observer_note(observer, NOTE_WARNING,
                      "the brightest parts of the views have only %.2g%% of the air level; unless the sample "
                      "fills them, values will be too high, and projections.flats does not suit this scan",
                      100 * survey->brightest_level);
    if (survey->brightest_level > BRIGHTEST_PLAUSIBLE_LEVEL)
        observer_note(
            observer, NOTE_WARNING,
            "much of each view is %.4g times as bright as air should be, so values will be wrong; %s",
            survey->brightest_level,
            config->values == VALUES_INTENSITY
                ? "was projections.flats taken with the same exposure and scale?"
                : "projections.values is \"transmission\", which runs from 0 to 1");
}

static bool adopt_air_level(const struct survey *survey, const struct observer *observer,
                            struct calibration *calibration, struct error *error)
{
    if (!(survey->air_level > 0))
        return REFUSE(error,
                      "projections.flats is \"auto\", but no part of the projections is brighter than the "
                      "darks; are they attenuation already (projections.values)?");
    fields_set_air_level(survey->air_level, calibration);
    observer_note(observer, NOTE_NOTICE,
                  "measured an air level of %.6g above the darks; give projections.flats to use another",
                  survey->air_level);
    return true;
}

/* Whether the brightest parts of the views read what reached them, in units that we know. */
static bool shows_plain_values(const struct projections_config *config, const struct survey *survey)
{
    return !survey->looks_inverted && survey->densest < MOST_LINE_INTEGRAL &&
           (config->values == VALUES_ATTENUATION || !survey->is_noisy || !is_saturated(config, survey));
}

/* The first look at the views, which settles the air level and the bad pixels. */
static bool take_stock(const struct config *config, const struct workbench *bench,
                       struct calibration *calibration, struct survey *survey, struct error *error)
{
    const struct projections_config *projections = &config->projections;
    const struct survey_request request = {finds_air_level(projections),
                                           config->corrections.zingers.mode == CORRECTION_AUTO};
    const bool may_be_shaded = config->corrections.flux.mode == CORRECTION_AUTO &&
                               projections->values == VALUES_INTENSITY && bench->scan->flats.count == 0;
    const bool ok =
        survey_views(bench, calibration, request, survey, error) &&
        (!may_be_shaded || !shows_plain_values(projections, survey) ||
         shading_remove(bench, &config->geometry, survey, calibration, error)) &&
        (calibration->findings.shading == 0 || survey_views(bench, calibration, request, survey, error)) &&
        (!request.finds_air_level || adopt_air_level(survey, bench->observer, calibration, error)) &&
        (!config->corrections.bad_pixels || bad_pixels_mark(bench, &config->geometry, calibration, error));
    if (ok)
        warn_of_values(projections, survey, bench->observer);
    return ok;
}

/* Leaves air->cell_count 0 where the brightest level cells are the outer part of a sample that fills the
 * view: they grow darker inwards by a tenth of the sample's contrast. */
static bool find_air(const struct config *config, const struct workbench *bench, const struct survey *survey,
                     const struct calibration *calibration, struct air *air, struct error *error)
{
    if (!shows_plain_values(&config->projections, survey))
        return true;
    if (!air_find(bench->scan, calibration, survey->cells, survey->view_count, survey->air_level, air, error))
        return false;
    if (-air->curvature > 3 * air->curvature_error + 0.1 * fmax(survey->densest - air->level, 0.1))
        air->cell_count = 0;
    return true;
}

static bool set_zinger_margins(const struct config *config, const struct workbench *bench,
                               const struct survey *survey, const struct air *air,
                               struct calibration *calibration, struct error *error)
{
    const struct projections_config *projections = &config->projections;
    if (config->corrections.zingers.mode == CORRECTION_ON)
        return zingers_set_margin(bench->scan, config->corrections.zingers.sigmas, calibration, error);
    /* Without flats or air, a gap in the sample may be brighter than what was taken for air. */
    const bool knows_air_level = (air->cell_count > 0 && !survey->lacks_air) ||
                                 (projections->values != VALUES_ATTENUATION && !finds_air_level(projections));
    return config->corrections.zingers.mode == CORRECTION_OFF || !knows_air_level || survey->looks_inverted ||
           zingers_set_margin_above_air(bench, survey->first_lit_view, calibration, error);
}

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
    /* Logarithms are bounded, though the flux may shift them a little. */
    const double most = 1 - logf(LEAST_TRANSMISSION);
    const double limit = row->takes_logarithm
                             ? fmin(bound_of(hardening, most),
                                    ATTENUATION_HEADROOM * bound_of(hardening, fmax(survey->densest, 1)))
                             : ATTENUATION_HEADROOM * bound_of(hardening, survey->largest_magnitude);
    row->attenuation_limit = (float)fmax(fmin(limit, 1e30), 1e-30);
}

/* The tables that a step holds beside the images that it reads. */
static uint64_t table_bytes(const struct config *config, const struct scan *scan, bool has_gains)
{
    const struct corrections_config *corrections = &config->corrections;
    const uint64_t search_bytes =
        corrections->bad_pixels ? stuck_pixels_table_bytes(scan) + scan_pixels(scan) : 0;
    return size_max(search_bytes,
                    corrections->rings.mode == CORRECTION_ON ? scan_pixels(scan) * RING_PIXEL_BYTES : 0) +
           (has_gains ? scan_pixels(scan) * sizeof(struct pixel_gain) : 0);
}

static uint64_t least_bytes_of(const struct config *config, const struct scan *scan, bool has_gains)
{
    return table_bytes(config, scan, has_gains) +
           size_max(size_max(image_pass_bytes(scan, &scan->projections),
                             config->corrections.bad_pixels ? stuck_pixels_image_bytes(scan) : 0),
                    size_max(image_pass_bytes(scan, &scan->flats), image_pass_bytes(scan, &scan->darks)));
}

struct calibration calibration_blank(const struct config *config, const struct scan *scan)
{
    const bool counts_photons =
        config->projections.values == VALUES_INTENSITY && strstr(scan->projections.stored_type, "int");
    return (struct calibration){
        .row = {.columns = scan->window.columns,
                .rows = scan->window.rows,
                .type = scan->type,
                .takes_logarithm = config->projections.values != VALUES_ATTENUATION,
                .uniform_gain = {0, 1},
                /* A count of zero means less than one, not nothing. */
                .least_signal = counts_photons ? 0.5F / (float)scan->window.bin / (float)scan->window.bin : 0,
                .attenuation_limit = FLT_MAX,
                .repair = {.fills_bad_pixels = config->corrections.bad_pixels, .fill_rows = 1}},
        .least_bytes = least_bytes_of(config, scan, scan->flats.count || scan->darks.count)};
}

bool calibration_measure(const struct config *config, const struct scan *scan, struct pool *pool,
                         uint64_t memory_bytes, const struct observer *observer,
                         struct calibration *calibration, struct error *error)
{
    const struct corrections_config *corrections = &config->corrections;
    const bool is_intensity = config->projections.values == VALUES_INTENSITY;
    *calibration = calibration_blank(config, scan);
    const struct workbench bench = {scan, pool, size_less(memory_bytes, table_bytes(config, scan, true)),
                                    observer};
    struct survey survey;
    if ((is_intensity && !fields_measure(&config->projections, &bench, calibration, error)) ||
        !take_stock(config, &bench, calibration, &survey, error))
        return false;
    set_hardening_and_limit(&(struct polynomial){0}, &survey, &calibration->row);

    struct air air = {0};
    if (!find_air(config, &bench, &survey, calibration, &air, error) ||
        (corrections->flux.mode == CORRECTION_AUTO && shows_plain_values(&config->projections, &survey) &&
         !flux_auto_measure(&bench, config, &survey, &air, calibration, error)) ||
        (corrections->rings.mode == CORRECTION_ON &&
         !rings_remove(&bench, &config->geometry, corrections->rings.width_px, calibration, error)) ||
        (corrections->flux.mode == CORRECTION_ON &&
         !flux_measure(&bench, corrections->flux.has_air ? corrections->flux.air_px : NULL, calibration,
                       error)) ||
        !set_zinger_margins(config, &bench, &survey, &air, calibration, error))
        return false;
    if (!calibration->flux)
        warn_of_air_level(&config->projections, &survey, observer);
    /* A dead column at the edge, or a dim source, would pass for a sample that reaches past it. */
    const struct survey_request again = {.skips_zingers = corrections->zingers.mode == CORRECTION_AUTO};
    if ((calibration->findings.bad_pixels || calibration->flux) &&
        !survey_views(&bench, calibration, again, &survey, error))
        return false;
    const float margin = calibration->row.repair.above_air_margin;
    calibration->findings.has_specks = margin > 0 && survey.speck_height > margin;
    memcpy(calibration->is_truncated, survey.is_truncated, sizeof survey.is_truncated);
    set_hardening_and_limit(&corrections->beam_hardening, &survey, &calibration->row);
    calibration->least_bytes = least_bytes_of(config, scan, calibration->gains);
    return true;
}

void calibration_free(struct calibration *calibration)
{
    free(calibration->gains);
    free(calibration->flux);
    calibration->gains = NULL;
    calibration->flux = NULL;
}

/* Of the steps that take a few views, the survey takes the most, and so comes nearest to the end. */
int calibration_views_needed(const struct config *config, const struct scan *scan)
{
    if (config->corrections.rings.mode == CORRECTION_ON || config->corrections.flux.mode != CORRECTION_OFF)
        return scan->view_count;
    return spread_view(scan, SURVEY_VIEWS, SURVEY_VIEWS - 1) + 1;
}

static bool is_same_gain(struct pixel_gain a, struct pixel_gain b)
{
    return a.dark == b.dark && a.inverse_flat == b.inverse_flat;
}

const char *calibration_difference(const struct calibration *a, const struct calibration *b,
                                   const struct scan *scan)
{
    if (a->is_truncated[0] != b->is_truncated[0] || a->is_truncated[1] != b->is_truncated[1])
        return "whether the sample reaches past the detector";
    if (a->findings.bad_pixels != b->findings.bad_pixels ||
        a->row.repair.fill_rows != b->row.repair.fill_rows ||
        a->row.repair.keeps_black_lines != b->row.repair.keeps_black_lines)
        return "their bad pixels";
    if (a->row.attenuation_limit != b->row.attenuation_limit)
        return "the range of their values";
    for (int view = 0; view < scan->view_count; view++)
        if (calibration_flux(a, view) != calibration_flux(b, view))
            return "their flux";
    if (a->row.repair.zinger_margin != b->row.repair.zinger_margin ||
        a->row.repair.above_air_margin != b->row.repair.above_air_margin ||
        a->row.repair.above_air_variance != b->row.repair.above_air_variance)
        return "their noise";
    if (a->binned_zinger_margin != b->binned_zinger_margin)
        return "their zingers";
    for (size_t pixel = 0; pixel < (a->gains || b->gains ? scan_pixels(scan) : 1); pixel++)
        if (!is_same_gain(calibration_gain(a, pixel), calibration_gain(b, pixel)))
            return "their pixels' gains";
    return NULL;
}

struct bin_limit calibration_bin_limit(const struct calibration *calibration, int view, float margin)
{
    const float height = margin - calibration_flux(calibration, view);
    const bool takes_logarithm = calibration->row.takes_logarithm;
    return (struct bin_limit){calibration->gains, calibration->row.uniform_gain, takes_logarithm ? 1 : -1,
                              .most = takes_logarithm ? expf(height) : height};
}

bool calibration_read_rows(const struct calibration *calibration, const struct scan *scan, int view,
                           struct span rows, void *samples, struct error *error)
{
    const float margin = calibration->binned_zinger_margin;
    const struct bin_limit limit = calibration_bin_limit(calibration, view, margin);
    return window_read_limited_rows(&scan->window, &scan->projections, scan_image_of(scan, view), rows,
                                    margin > 0 ? &limit : NULL, samples, error);
}

bool calibration_read_attenuation(const struct calibration *calibration, const struct scan *scan, int view,
                                  struct span rows, float *attenuation, struct error *error)
{
    void *samples = malloc(scan_row_bytes(scan) * (uint64_t)rows.count);
    const bool ok =
        (samples || OUT_OF_MEMORY(error, "a projection")) && scan_read_rows(scan, view, rows, samples, error);
    struct row_parameters parameters = calibration->row;
    parameters.repair.fill_rows = 0;
    parameters.repair.removes_zingers = false;
    parameters.repair.above_air_margin = 0;
    const struct raw_band band = {samples, calibration->gains, rows.first};
    const float flux = calibration_flux(calibration, view);
    enum pixel_status status;
    for (int row = rows.first; ok && row < span_end(rows); row++)
        for (int column = 0; column < scan->window.columns; column++)
            *attenuation++ = attenuation_at(&parameters, &band, flux, column, row, &status);
    free(samples);
    return ok;
}
