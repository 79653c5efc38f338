/* Removes the heel effect, or any other slope of the beam's intensity across the detector, from a scan
 * without flat images. A smooth surface is fitted to the air of the surveyed projections, and divided out
 * of the gains. The gain in the middle of the detector stays. */
#include "core/statistics.h"
#include "correct/survey.h"
#include "scan/poses.h"

#include <string.h>

/* The surface is a cubic in x plus a parabola in y, with x and y from -1 to 1 across the detector. */
enum { CONSTANT, SLOPE_X, SLOPE_Y, CURVATURE_X, CURVATURE_Y, CUBIC_X, TERMS };

/* A parabola through fewer bands could follow a step, such as the surface of a wide bath. */
enum { LEAST_BANDS = 4 };

/* A slope below this is harmless. The fit must also be this many standard errors from 0. */
static const double LEAST_SLOPE = 0.01, LEAST_SLOPE_SIGMAS = 7;

/* Beyond their noise, cells this close to the surface lie on it. */
static const float ON_SURFACE_ATTENUATION = 0.005F;

/* Priors: the standard deviation that each term is expected to have. They settle the terms that the air
 * leaves undetermined. */
static const double PLANE[TERMS] = {100, 1, 1, 1e-6, 1e-6, 1e-6},
                    FREE_CURVATURE[TERMS] = {100, 1, 1, 1, 0.02, 1e-6},
                    SLIGHT_CURVATURE[TERMS] = {100, 1, 1, 0.02, 0.02, 0.01};

struct surface {
    double terms[TERMS], errors[TERMS];
};

/* The cells of struct air_cells, band after band. */
struct shading {
    const struct survey *survey;
    int across, count;
    double basis[AIR_CELLS][TERMS];
    float medians[AIR_CELLS]; /* of each cell's attenuation over the surveyed views */
    float noise;              /* of those, from cell to cell */
    bool is_air[AIR_CELLS];
    struct surface surface;
};

/* A cell without a value counts as opaque. */
static float cell_attenuation(const struct shading *shading, int view, int cell)
{
    const float mean = shading->survey->cells[view].means[cell / shading->across][cell % shading->across];
    return -logf(fmaxf(mean / (float)shading->survey->air_level, 1e-6F));
}

static double place_of(double middle_px, int size_px)
{
    return 2 * middle_px / size_px - 1;
}

/* Each view is counted from its own brightest cells, so that a change of the source does not disturb the
 * median. */
static void measure_cells(const struct scan *scan, struct shading *shading)
{
    const int views = shading->survey->view_count;
    float brightest[SURVEY_VIEWS], values[AIR_CELLS];
    for (int view = 0; view < views; view++) {
        for (int cell = 0; cell < shading->count; cell++)
            values[cell] = cell_attenuation(shading, view, cell);
        brightest[view] = statistics_select(values, (size_t)shading->count, 0.03);
    }
    const float level =
        statistics_select(memcpy(values, brightest, (size_t)views * sizeof *values), (size_t)views, 0.5);
    for (int cell = 0; cell < shading->count; cell++) {
        for (int view = 0; view < views; view++)
            values[view] = cell_attenuation(shading, view, cell) - brightest[view];
        shading->medians[cell] = level + statistics_select(values, (size_t)views, 0.49);
        const struct span rows = air_band_rows(scan, cell / shading->across);
        const double x = place_of(cell % shading->across + 0.5, shading->across),
                     y = air_band_count(scan) < LEAST_BANDS
                             ? 0
                             : place_of(rows.first + rows.count / 2.0, scan->transform.rows);
        memcpy(shading->basis[cell], (double[TERMS]){1, x, y, x * x, y * y, x * x * x},
               sizeof shading->basis[cell]);
        shading->is_air[cell] = true;
    }
}

static float surface_at(const struct shading *shading, int cell)
{
    double sum = 0;
    for (int term = 0; term < TERMS; term++)
        sum += shading->surface.terms[term] * shading->basis[cell][term];
    return (float)sum;
}

/* From the second differences of the air's cells along the bands. */
static float noise_of_air(const struct shading *shading)
{
    float differences[AIR_CELLS];
    size_t count = 0;
    for (int cell = 1; cell + 1 < shading->count; cell++) {
        const float *median = &shading->medians[cell];
        if (shading->is_air[cell - 1] && shading->is_air[cell + 1])
            differences[count++] = (median[-1] - 2 * median[0] + median[1]) / sqrtf(6);
    }
    return fmaxf(statistics_scatter(differences, count), 1e-4F);
}

/* Least squares over the air's cells, with `expected` as a Gaussian prior. Gauss-Jordan elimination inverts
 * the normal matrix, which is positive definite; the inverse's diagonal holds the terms' variances. */
static void fit_surface(struct shading *shading, const double expected[TERMS])
{
    enum { RIGHT_SIDE = 2 * TERMS };
    double rows[TERMS][RIGHT_SIDE + 1] = {{0}};
    for (int i = 0; i < TERMS; i++) {
        rows[i][i] = pow(shading->noise / expected[i], 2);
        rows[i][TERMS + i] = 1;
        for (int cell = 0; cell < shading->count; cell++) {
            const double weight = shading->is_air[cell] ? shading->basis[cell][i] : 0;
            for (int j = 0; j < TERMS; j++)
                rows[i][j] += weight * shading->basis[cell][j];
            rows[i][RIGHT_SIDE] += weight * shading->medians[cell];
        }
    }
    for (int pivot = 0; pivot < TERMS; pivot++)
        for (int i = 0; i < TERMS; i++) {
            const double factor = i == pivot ? 0 : rows[i][pivot] / rows[pivot][pivot];
            for (int j = 0; j <= RIGHT_SIDE; j++)
                rows[i][j] -= factor * rows[pivot][j];
        }
    for (int i = 0; i < TERMS; i++) {
        shading->surface.terms[i] = rows[i][RIGHT_SIDE] / rows[i][i];
        shading->surface.errors[i] = shading->noise * sqrt(rows[i][TERMS + i] / rows[i][i]);
    }
}

/* The sample only adds attenuation. So the surface sinks onto the air if it is fitted again and again without
 * the cells that lie above it by more than a tolerance, which shrinks from `first_tolerance` to the noise. */
static void fit_lower_envelope(struct shading *shading, const double expected[TERMS], float first_tolerance)
{
    enum { MOST_ROUNDS = 30 };
    bool has_changed = true;
    for (int round = 0; round < MOST_ROUNDS && has_changed; round++) {
        shading->noise = noise_of_air(shading);
        fit_surface(shading, expected);
        const float least = fmaxf(ON_SURFACE_ATTENUATION, 2.5F * shading->noise),
                    tolerance = fmaxf(least, first_tolerance * powf(0.7F, (float)round));
        has_changed = tolerance > least;
        for (int cell = 0; cell < shading->count; cell++) {
            const bool is_air = shading->medians[cell] - surface_at(shading, cell) <= tolerance;
            has_changed |= is_air != shading->is_air[cell];
            shading->is_air[cell] = is_air;
        }
    }
}

/* Whether the outer quarter of one side has air, which by itself slopes the way of `slope_x` unless that is
 * 0. Two level stretches of different brightness, such as air and the middle of a sample, also lie on a
 * sloping surface. */
static bool side_confirms(const struct shading *shading, int side, double slope_x)
{
    const double *terms = shading->surface.terms;
    double count = 0, x = 0, y = 0, xx = 0, xy = 0;
    for (int cell = 0; cell < shading->count; cell++) {
        const double *basis = shading->basis[cell], place = basis[SLOPE_X];
        if (!shading->is_air[cell] || side * place < 0.5)
            continue;
        const double value = shading->medians[cell] - terms[SLOPE_Y] * basis[SLOPE_Y] -
                             terms[CURVATURE_Y] * basis[CURVATURE_Y];
        count++, x += place, y += value, xx += place * place, xy += place * value;
    }
    const double spread = count >= 3 ? xx - x * x / count : 0;
    return spread > 1e-9 && (slope_x == 0 || copysign(1, slope_x) * (xy - x * y / count) / spread >
                                                 2 * shading->noise / sqrt(spread));
}

static int count_bands_with_air(const struct shading *shading)
{
    int bands = 0;
    for (int first = 0; first < shading->count; first += shading->across) {
        int cells = 0;
        for (int cell = first; cell < first + shading->across; cell++)
            cells += shading->is_air[cell];
        bands += cells >= 3;
    }
    return bands;
}

/* The slope of a wide sample that stands off the axis turns with it, and that of the beam does not. */
static bool is_same_in_all_views(const struct shading *shading, double slope)
{
    int unlike = 0;
    for (int view = 0; view < shading->survey->view_count; view++) {
        float residuals[2][AIR_CELLS];
        size_t counts[2] = {0, 0};
        for (int cell = 0; cell < shading->count; cell++) {
            const bool side = shading->basis[cell][SLOPE_X] > 0;
            if (shading->is_air[cell])
                residuals[side][counts[side]++] =
                    cell_attenuation(shading, view, cell) - surface_at(shading, cell);
        }
        unlike += fabsf(statistics_select(residuals[0], counts[0], 0.3) -
                        statistics_select(residuals[1], counts[1], 0.3)) > slope / 2;
    }
    return 4 * unlike <= shading->survey->view_count;
}

static double significant_term(const struct surface *surface, int term)
{
    const double value = surface->terms[term];
    return fabs(value) > fmax(LEAST_SLOPE, LEAST_SLOPE_SIGMAS * surface->errors[term]) ? value : 0;
}

/* Returns the slope of the air, or 0 if a sample that fills the detector could explain it. The wall of a tube
 * round the axis, which lies at x = `axis_place`, gives kx (x - axis_place)^2 and so a slope of 2 kx
 * axis_place. A solid sample has kx < 0, and may stand farther off the axis. */
static double find_shading(struct shading *shading, double axis_place)
{
    fit_lower_envelope(shading, PLANE, 0);
    /* Where the shading curves, part of the air lies above the plane, and is taken back in. */
    fit_lower_envelope(shading, SLIGHT_CURVATURE,
                       0.5F * (float)hypot(shading->surface.terms[SLOPE_X], shading->surface.terms[SLOPE_Y]));
    fit_surface(shading, FREE_CURVATURE);
    const struct surface *surface = &shading->surface;
    const double slope_x = significant_term(surface, SLOPE_X), slope_y = significant_term(surface, SLOPE_Y),
                 slope = hypot(slope_x, slope_y);
    const double brightest = surface->terms[CONSTANT] - fabs(slope_x) - fabs(slope_y);
    const double curvature = surface->terms[CURVATURE_X], margin = 2 * surface->errors[CURVATURE_X];
    const double sample_slope =
        fmax((2 * fabs(axis_place) + 1) * (curvature + margin), 3 * (margin - curvature));
    fit_surface(shading, SLIGHT_CURVATURE);
    const bool is_shading = slope > sample_slope && brightest < AIR_NEAR_ATTENUATION &&
                            side_confirms(shading, -1, slope_x) && side_confirms(shading, 1, slope_x) &&
                            (slope_y == 0 || count_bands_with_air(shading) >= LEAST_BANDS) &&
                            is_same_in_all_views(shading, slope);
    return is_shading ? slope : 0;
}

/* The part of the surface that depends on one coordinate, as a factor on the gain. */
static float gain_factor(double slope, double curvature, double cubic, int index, int size_px)
{
    const double place = place_of(index + 0.5, size_px);
    return expf((float)(place * (slope + place * (curvature + place * cubic))));
}

static bool remove_shading(const struct calibration_context *context, struct error *error)
{
    /* A board darkens the image more where the rays cross it at a flatter angle. */
    if (geometry_is_laminography(&context->config->geometry, context->scan))
        return true;
    struct calibration *calibration = context->calibration;
    const struct survey *survey = context->survey;
    if (context->scan->flats.count > 0 || !survey_shows_plain_values(context) || !(survey->air_level > 0))
        return true;
    struct axis_line axis;
    if (!axis_line_find(&context->config->geometry, context->scan, &axis, error))
        return false;
    const int columns = calibration->row.columns, rows = calibration->row.rows;
    struct shading shading = {survey, .across = int_min(columns, AIR_CELLS_ACROSS)};
    shading.count = shading.across * air_band_count(context->scan);
    measure_cells(context->scan, &shading);
    calibration->findings.shading =
        find_shading(&shading, place_of(axis_line_column(&axis, rows / 2.0) + 0.5, columns));
    if (calibration->findings.shading == 0)
        return true;
    if (!calibration_expand_gains(calibration, error))
        return false;
    const double *terms = shading.surface.terms;
    for (int row = 0; row < rows; row++) {
        const float row_factor = gain_factor(terms[SLOPE_Y], terms[CURVATURE_Y], 0, row, rows);
        for (int column = 0; column < columns; column++)
            calibration->gains[(size_t)row * (size_t)columns + (size_t)column].inverse_flat *=
                row_factor * gain_factor(terms[SLOPE_X], terms[CURVATURE_X], terms[CUBIC_X], column, columns);
    }
    finding_repair(
        context->observer, FINDING_SHADING,
        "evened out a shading of the beam: the air was %.2g%% brighter at one side of the detector than at "
        "the other",
        100 * expm1(2 * calibration->findings.shading));
    return survey_measure(context, survey_finds_air_level(context->config), error);
}

static bool is_on(const struct config *config)
{
    return config->corrections.flux.mode == CORRECTION_AUTO && config->projections.values == VALUES_INTENSITY;
}

const struct correction shading_correction = {is_on, .measure = remove_shading};
