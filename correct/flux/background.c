/* Air is level across the detector. A round bath or tube that is n times as wide as the field of view is not:
 * its line integrals go as d (1 + k x^2), with x from -1 to 1 across the detector, and k = -1 / (2 n^2) for
 * the bath and +1 / (2 n^2) for the tube. Noise tells nothing more, since a shorter exposure and an absorber
 * leave the same number of photons.
 *
 * So this is an equivalence test on the curvature d k. It is not enough that the fit is compatible with 0,
 * which any noisy fit is: its whole confidence interval must exclude the containers that scaling would harm.
 * Where the noise is too strong for that, nothing is scaled, and the user is asked.
 */
#include "correct/flux/background.h"

#include "core/statistics.h"

#include <math.h>
#include <stdlib.h>

/* The half width of the confidence interval, in standard errors. */
static const double SIGMAS = 3;

/* Every bath up to this many fields of view must be excluded. Scaling takes a bath's attenuation coefficient,
 * d / n, from every voxel. Left alone, a level background is extended as a bath of about three fields, so air
 * then errs by as much as scaling that bath would. A tube adds nothing to the voxels inside it, so scaling
 * one only makes them more accurate. */
static const double BATH_FIELDS = 3;

/* Upright layers can make a truncated sample's outer columns level by chance, so they call for more. */
static const double LAYERED_BATH_FIELDS = 5;

/* In a zoom scan, the "bath" is most of the sample. So one with over this share of the attenuation
 * coefficient of what it holds must be excluded up to this width, the most that corrections.truncation can
 * extend. */
static const double BATH_SHARE = 0.4, MOST_BATH_FIELDS = 16;

/* The sample's line integral counts up to this, so that a metal core does not hide the plastic round it. */
static const double MOST_CONTRAST = 1.5;

/* A sample that nearly fills the field leaves only strips, about an eighth of each half of the detector or
 * less, over which x^2 has less than this standard deviation. They cannot exclude wide baths, and need only
 * exclude those of two fields. A bath is then compared with the sample's outer part. */
static const double STRIP_SPREAD = 0.07, STRIP_BATH_FIELDS = 2;

/* The detector's glare darkens the air beside a sample, which then curves like a bath. Up to these shares of
 * the sample's line integral and of the background's, such a curvature is put down to glare. As much the
 * other way may be scatter or a tube, and counts as undecided. */
static const double GLARE_OF_CONTRAST = 0.004, GLARE_OF_DEFICIT = 0.01;

/* Unscaled air with this share of the sample's line integral raises the values by about 10%. */
static const double GROSS_SHARE = 0.15;

/* Flat fields of another exposure are seldom over twice as bright as the projections' air. */
static const double MOST_PROBABLE_DEFICIT = 0.7;

/* From this many standard errors, a tube is likelier than air. */
static const double TUBE_SIGMAS = 2;

/* A sample has an outline if its outer part adds this share of its whole line integral. */
static const double OUTLINE_SHARE = 0.12;

/* The columns show the layers of a sample if their variance is this many times that of the noise. */
static const double LAYERS_VARIANCE_RATIO = 4;

/* The background is found in the means of groups of views. A large detector has enough pixels in few views.
 */
enum { GROUPS = 12, MOST_VIEWS_IN_GROUP = 10, ENOUGH_PIXELS_IN_GROUP = 1 << 22 };

struct view_cells {
    const struct calibration_context *context;
    int bands;
    struct air_cells *views;
};

static void measure_view(void *context, int view, const void *samples)
{
    const struct view_cells *cells = context;
    const struct scan *scan = cells->context->scan;
    for (int band = 0; band < cells->bands; band++) {
        const struct span rows = part_of(scan->transform.rows, cells->bands, band);
        air_measure_rows(scan, cells->context->calibration, rows,
                         (const char *)samples + scan_row_bytes(scan) * (size_t)rows.first,
                         cells->views[view].means[band]);
    }
}

/* Replaces the first views by the means of the groups. */
static void average_groups(const struct view_cells *cells, int groups, int views_in_group)
{
    for (int group = 0; group < groups; group++)
        for (int band = 0; band < cells->bands; band++)
            for (int i = 0; i < AIR_CELLS_ACROSS; i++) {
                float sum = 0;
                for (int view = group * views_in_group; view < (group + 1) * views_in_group; view++)
                    sum += cells->views[view].means[band][i];
                cells->views[group].means[band][i] = sum / (float)views_in_group;
            }
}

/* Finds the background again, in all rows: more views would not average out the noise of the flat field. */
static bool find_in_whole_images(const struct calibration_context *context, struct air *air,
                                 struct error *error)
{
    const struct scan *scan = context->scan;
    const int groups = int_min(scan->view_count, GROUPS);
    const int views_in_group = size_count(ENOUGH_PIXELS_IN_GROUP, scan_pixels(scan), 1,
                                          int_min(scan->view_count / groups, MOST_VIEWS_IN_GROUP));
    const int views = groups * views_in_group;
    struct view_cells cells = {context, int_clamp(scan->transform.rows / AIR_BAND_ROWS, 1, AIR_MOST_BANDS),
                               calloc((size_t)views, sizeof *cells.views)};
    const struct image_pass pass = {&scan->projections, views, measure_view, NULL, &cells};
    bool ok =
        (cells.views || OUT_OF_MEMORY(error, "a search for air")) && image_pass_run(context, &pass, error);
    if (ok) {
        average_groups(&cells, groups, views_in_group);
        ok = air_find(scan, context->calibration, cells.views, groups, cells.bands, 1, air, error);
    }
    free(cells.views);
    return ok;
}

/* How well the parabola of struct air fits. */
struct fit {
    double error;      /* of the curvature */
    double spread;     /* the standard deviation of x^2 over the cells */
    bool reaches_edge; /* of the image, left or right; the clear middle of a wide tube does not */
    bool has_layers;
};

/* A one-way analysis of variance of the residuals, by columns. Upright layers are the same in all bands, and
 * so do not average out over them. The curvature's error therefore comes from the variance between the
 * columns wherever that exceeds the variance of the cells. */
static struct fit assess_fit(const struct air *air)
{
    struct fit fit = {0};
    double columns = 0, cells = 0, x = 0, xx = 0, sum = 0, squares = 0, column_squares = 0;
    for (int i = 0; i < air->across; i++) {
        const double place = air_squared_place(air, i);
        double count = 0, column_sum = 0;
        for (int band = 0; band < air->bands; band++)
            if (air_is_fitted(air, band, i)) {
                const double residual = air->offsets[band][i] - air->curvature * place;
                count++, column_sum += residual, squares += residual * residual;
            }
        if (count == 0)
            continue;
        fit.reaches_edge |= place > 0.9;
        columns++, cells += count, x += count * place, xx += count * place * place;
        sum += column_sum, column_squares += column_sum * column_sum / count;
    }
    if (columns < 3)
        return (struct fit){0};
    const double all = (squares - sum * sum / cells) / (cells - 2),
                 between = (column_squares - sum * sum / cells) / (columns - 2);
    fit.spread = sqrt(fmax(xx - x * x / cells, 1e-12) / cells);
    fit.error = sqrt(fmax(fmax(all, between), 0) / cells) / fit.spread;
    fit.has_layers = between * (cells - columns) > LAYERS_VARIANCE_RATIO * fmax(squares - column_squares, 0);
    return fit;
}

/* The lower quartile of what the sample adds to the line integral, over the cells that it covers. The outer
 * columns of a truncated, layered sample may be level by chance, but then the parts next to them are hardly
 * denser, whatever the core is. An outline against air rises steeply. */
static double outer_contrast(const struct air *air)
{
    float offsets[AIR_MOST_BANDS * AIR_CELLS_ACROSS];
    size_t count = 0;
    for (int band = 0; band < air->bands; band++)
        for (int i = 0; i < air->across; i++)
            if (!air->is_air[band][i])
                offsets[count++] = air->offsets[band][i];
    return statistics_select(offsets, count, 0.25);
}

/* The widest bath that must be excluded, in fields of view. A bath of n fields has d / (n c) of the
 * attenuation coefficient of a sample that fills the field and adds c to the line integral. */
static double fields_to_exclude(const struct dark_background *dark, const struct air *air,
                                const struct fit *fit)
{
    const bool is_strip = fit->spread < STRIP_SPREAD;
    const double contrast =
        fmin(fmax(is_strip || fit->has_layers ? outer_contrast(air) : dark->contrast, 1e-6), MOST_CONTRAST);
    const double least = fit->has_layers ? LAYERED_BATH_FIELDS : is_strip ? STRIP_BATH_FIELDS : BATH_FIELDS;
    return fmax(least, fmin(dark->deficit / (BATH_SHARE * contrast), MOST_BATH_FIELDS));
}

/* Whether a level background, which fails the test only because of noise, looks more like air than like the
 * sample's own material. That has layers, or scattered inclusions and no outline. One band of rows cannot
 * tell layers from noise. */
static bool is_probably_air(const struct dark_background *dark, const struct air *air, const struct fit *fit)
{
    return fit->reaches_edge && air->bands > 1 && air->curvature <= TUBE_SIGMAS * fit->error &&
           dark->deficit <= MOST_PROBABLE_DEFICIT && outer_contrast(air) > OUTLINE_SHARE * dark->contrast;
}

/* The projections fit both explanations, so the flat field stands, unless that is probably grossly wrong. */
static bool report_both_causes(const struct calibration_context *context, const struct dark_background *dark,
                               bool is_refused, struct error *error)
{
    return finding_refuse(
        context->observer, is_refused ? context->config->accept : FINDINGS_ALL, FINDING_FLAT_MISMATCH, error,
        "the background of the projections has %.0f%% of the flat field's brightness, and is too noisy to "
        "show why. It may be air under flats of another exposure, which makes the values too high: then set "
        "corrections.flux to true. Or it is a sample, bath or tube that is wider than the field of view: "
        "then give corrections.truncation.diameter_mm",
        100 * expf(-dark->deficit));
}

bool background_is_air(const struct calibration_context *context, const struct dark_background *dark,
                       bool *is_air, struct error *error)
{
    *is_air = false;
    /* The survey already shows the curvature of most wide samples. */
    if (fabsf(context->air->curvature) > 4 * context->air->curvature_error + GLARE_OF_DEFICIT * dark->deficit)
        return true;
    struct air air;
    if (!find_in_whole_images(context, &air, error))
        return false;
    /* Nothing is brighter than air, not even between the survey's bands. */
    if (air.cell_count == 0 || air.level < dark->deficit - dark->tolerance)
        return true;
    const struct fit fit = assess_fit(&air);
    const double curvature = fabsf(air.curvature), margin = SIGMAS * (fit.error + dark->rounding / 2);
    const double glare = fmin(GLARE_OF_CONTRAST * dark->contrast, GLARE_OF_DEFICIT * dark->deficit);
    if (curvature > margin + glare)
        return true;
    const double fields = fields_to_exclude(dark, &air, &fit);
    const bool excludes_baths =
        air.curvature <= margin && margin - air.curvature <= dark->deficit / (2 * fields * fields);
    const bool is_probable = !fit.has_layers && is_probably_air(dark, &air, &fit);
    /* By setting corrections.flux to true, the user says that the projections show air. */
    *is_air = (fit.reaches_edge && excludes_baths) ||
              (is_probable && context->config->corrections.flux.mode == CORRECTION_ON);
    return *is_air || fit.has_layers ||
           report_both_causes(context, dark, is_probable && dark->deficit > GROSS_SHARE * dark->contrast,
                              error);
}
