/* Sets the thresholds by which the kernels detect zingers; kernels/pixel.h has the detection itself.
 *
 * With corrections.zingers = true, a zinger is any speck that exceeds its surroundings by some multiple of
 * the noise. With "auto", it must be brighter than air by a margin that neither noise nor phase fringes
 * reach. That margin is measured on one projection, so a scan that is still being written gets the same
 * one as the whole. */
#include "core/statistics.h"
#include "correct/attenuation.h"
#include "correct/survey.h"
#include "kernels/pixel.h"
#include "os/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    NOISE_PROBES = 4096,
    LEAST_AIR_PROBES = 256,
    NOISE_LAG = 3, /* a scintillator spreads the noise over nearer pixels */
    TASK_ROWS = 16,
    HEIGHT_BINS = 64, /* four to a doubling */
    LEAST_FEATURE_PIXELS = 8,
    BIN_SEARCH_VIEWS = 12,
    BIN_SEARCH_ROWS = 64,
};

/* Noise does not reach this far above the air in any scan's 10^11 samples, even if it is underestimated a
 * little. */
static const float ABOVE_AIR_SIGMAS = 8;

/* The least margin above the air. Pixels may be this far off if their gain has drifted since the flat
 * fields were taken. */
static const float LEAST_ABOVE_AIR_MARGIN = 0.05F;

/* If more than this share of the pixels exceed half the margin, they are not noise, which would give a
 * thirtieth of it. */
static const double MOST_NOISE_SHARE = 0.001;

/* Pixels with less attenuation have about the noise of air. */
static const float NEARLY_AIR_ATTENUATION = 0.15F;

/* The noise of a line integral in air, from second differences along a few rows. Photon noise grows as
 * exp(p / 2), which is divided out. */
static bool measure_noise(const struct scan *scan, const struct calibration *calibration, float *noise,
                          struct error *error)
{
    enum { ROWS = 8 };
    const int columns = scan->transform.columns;
    float *values = calloc((size_t)columns * (ROWS + 1), sizeof *values),
          *row = values + (size_t)columns * ROWS;
    bool ok = values || OUT_OF_MEMORY(error, "a few rows");
    size_t count = 0;
    for (int i = 0; ok && i < ROWS; i++) {
        const struct span rows = {(2 * i + 1) * scan->transform.rows / (2 * ROWS), 1};
        ok = attenuation_read_rows(calibration, scan, spread_view(scan, ROWS, i), rows, row, error);
        for (int column = 1; ok && column + 1 < columns; column++) {
            const float difference = row[column - 1] - 2 * row[column] + row[column + 1];
            /* Saturated air has no noise, but that says nothing of the rest. */
            if (fabsf(difference) > 0)
                values[count++] = difference / sqrtf(6) * expf(-0.5F * clamp_float(row[column], 0, 8));
        }
    }
    *noise = ok ? statistics_scatter(values, count) : 0;
    free(values);
    return ok;
}

static bool set_margin_above_surroundings(const struct scan *scan, double sigmas,
                                          struct calibration *calibration, struct error *error)
{
    float noise = 0;
    if (!measure_noise(scan, calibration, &noise, error))
        return false;
    calibration->row.repair.removes_zingers = true;
    calibration->row.repair.zinger_margin = (float)sigmas * noise;
    return true;
}

/* One whole projection, with counts of its pixels that are brighter than air by half the margin: those in
 * specks, and a histogram by height of those in larger features. */
struct view {
    const struct row_parameters *parameters;
    struct raw_band band;
    float flux, margin;
    atomic_uint speck_counts[2]; /* within the margin; beyond it */
    atomic_uint feature_counts[HEIGHT_BINS];
};

/* Lists normalised second differences of the line integrals. With a variance of 1 for each count, a line
 * integral p has the variance inverse_flat exp(p); each difference is divided by the root of 6 times that.
 * With `needs_air`, only places near the air's level are used; other pixels decide that, so that the noise
 * does not select itself. */
static size_t list_noise(const struct view *view, bool needs_air, float *values, float *inverse_flats)
{
    static const int offsets[] = {-NOISE_LAG, 0, NOISE_LAG, -NOISE_LAG - 1, -1, 1, NOISE_LAG + 1};
    const struct row_parameters *parameters = view->parameters;
    const size_t pixels = (size_t)parameters->columns * (size_t)parameters->rows;
    size_t count = 0;
    for (size_t i = 0; i < pixels && count < NOISE_PROBES; i += (pixels / NOISE_PROBES + 1) | 1) {
        const int column = (int)(i % (size_t)parameters->columns),
                  row = (int)(i / (size_t)parameters->columns);
        float line[COUNT_OF(offsets)];
        bool is_good = true;
        for (size_t j = 0; j < COUNT_OF(offsets); j++) {
            const struct reading reading =
                reading_if_inside(parameters, &view->band, column + offsets[j], row);
            line[j] = reading.attenuation;
            is_good &= reading.kind == READING_GOOD;
        }
        const float level = (line[3] + line[4] + line[5] + line[6]) / 4;
        if (!is_good || (needs_air && level - view->flux > NEARLY_AIR_ATTENUATION))
            continue;
        inverse_flats[count] = gain_at(parameters, &view->band, column, row).inverse_flat;
        values[count] = (line[0] - 2 * line[1] + line[2]) /
                        sqrtf(6 * inverse_flats[count] * expf(clamp_float(level, -30, 30)));
        count += isfinite(values[count]) != 0;
    }
    return count;
}

/* Sets the margin that the noise calls for, and returns above_air_variance; or NaN if the view shows no
 * noise. */
static float measure_variance(struct view *view)
{
    float values[NOISE_PROBES], inverse_flats[NOISE_PROBES], safety = 1;
    size_t count = list_noise(view, true, values, inverse_flats);
    if (count < LEAST_AIR_PROBES) {
        /* Behind the sample, the flats' own noise hardly shows. */
        safety = view->band.gains ? (float)M_SQRT2 : 1;
        count = list_noise(view, false, values, inverse_flats);
    }
    if (count == 0)
        return NAN;
    safety *= 1 + 3 / sqrtf((float)count);
    const float deviation = ABOVE_AIR_SIGMAS * safety * statistics_scatter(values, count);
    view->margin = fmaxf(LEAST_ABOVE_AIR_MARGIN,
                         deviation * sqrtf(statistics_select(inverse_flats, count, 0.5) * expf(view->flux)));
    return deviation * deviation;
}

static bool count_bright_pixels(void *context, int task, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct view *view = context;
    const struct row_parameters *parameters = view->parameters;
    const float half_margin = view->margin / 2, level = view->flux - half_margin;
    /* Comparing before the logarithm is quicker. */
    const float bound = parameters->takes_logarithm ? expf(-level) : level;
    for (int row = task * TASK_ROWS; row < int_min((task + 1) * TASK_ROWS, parameters->rows); row++)
        for (int column = 0; column < parameters->columns; column++) {
            const struct pixel_gain gain = gain_at(parameters, &view->band, column, row);
            const size_t i = (size_t)row * (size_t)parameters->columns + (size_t)column;
            const float value =
                (sample_at(view->band.samples, parameters->type, i) - gain.dark) * gain.inverse_flat;
            if (!(parameters->takes_logarithm ? value > bound : value < bound))
                continue;
            const float height = view->flux - reading_at(parameters, &view->band, column, row).attenuation;
            const int bin = (int)clamp_float(4 * log2f(fmaxf(height / half_margin, 1)), 0, HEIGHT_BINS - 1);
            const enum bright_shape shape =
                parameters->rows < LEAST_FEATURE_PIXELS
                    ? SHAPE_FEATURE
                    : bright_shape_at(parameters, &view->band, view->flux, view->margin, column, row);
            if (shape == SHAPE_FEATURE)
                view->feature_counts[bin]++;
            else if (shape == SHAPE_SPECK)
                view->speck_counts[height > view->margin]++;
        }
    return true;
}

/* Raises the margin if the projection has real features that are brighter than air, such as phase fringes
 * or uncorrected shading. Their peaks could pass for specks, so the margin becomes twice the height that
 * 95% of their pixels stay below. On a detector with few rows, any speck may be part of such a feature. */
static float margin_above_features(const struct view *view)
{
    unsigned total = 0, below = 0;
    for (int bin = 0; bin < HEIGHT_BINS; bin++)
        total += view->feature_counts[bin];
    if (total < (view->parameters->rows < LEAST_FEATURE_PIXELS ? 1 : LEAST_FEATURE_PIXELS) ||
        total < (view->speck_counts[0] + view->speck_counts[1]) / 3) {
        /* In a noisy scan, only the peaks of the fringes reach half the margin. They look like specks, but
         * are far more frequent than noise makes them. */
        const double pixels = (double)view->parameters->columns * view->parameters->rows;
        const bool has_peaks = view->speck_counts[0] > fmax(MOST_NOISE_SHARE * pixels, view->speck_counts[1]);
        return has_peaks ? 2 * view->margin : view->margin;
    }
    int end = 0;
    while (below < total - total / 20)
        below += view->feature_counts[end++];
    return view->margin * exp2f((float)end / 4);
}

/* Counts the bins that hold a sample far above the air, in a band of some views. */
struct bin_search {
    const struct scan *scan;
    const struct calibration *calibration;
    int view_count, rows;
    float margin;
    atomic_uint counts[2]; /* that are new in their view; that the view before has too */
};

static bool mark_bins(const struct bin_search *search, int view, struct span rows, float margin,
                      float *samples, bool *marks, struct error *error)
{
    struct bin_limit limit = calibration_bin_limit(search->calibration, view, margin);
    limit.is_exceeded = marks;
    return scan_read_filled_rows(search->scan, view, rows, &limit,
                                 (struct scan_gains){limit.gains, limit.uniform_gain}, samples, error);
}

static bool has_mark_near(const bool *marks, int columns, int rows, int column, int row)
{
    for (int y = int_max(row - 1, 0); y <= int_min(row + 1, rows - 1); y++)
        for (int x = int_max(column - 1, 0); x <= int_min(column + 1, columns - 1); x++)
            if (marks[(size_t)y * (size_t)columns + (size_t)x])
                return true;
    return false;
}

static bool count_bright_bins(void *context, int index, struct error *error)
{
    struct bin_search *search = context;
    const struct image_transform *transform = &search->scan->transform;
    const int view = int_max(spread_view(search->scan, search->view_count, index), 1);
    const struct span rows = {(transform->rows - search->rows) * index / search->view_count, search->rows};
    const int count = transform->columns * rows.count;
    float *samples = malloc((size_t)count * sizeof *samples);
    bool *marks = calloc(2 * (size_t)count, sizeof *marks);
    bool ok = ((samples && marks) || OUT_OF_MEMORY(error, "a few rows")) &&
              mark_bins(search, view, rows, search->margin, samples, marks, error);
    if (ok && memchr(marks, true, (size_t)count))
        ok = mark_bins(search, view - 1, rows, search->margin / 2, samples, marks + count, error);
    for (int i = 0; ok && i < count; i++)
        if (marks[i])
            search->counts[has_mark_near(marks + count, transform->columns, rows.count,
                                         i % transform->columns, i / transform->columns)]++;
    free(samples);
    free(marks);
    return ok;
}

/* Binning dilutes a zinger, so in a binned scan they are also sought among the single samples, which have
 * up to `bin` times the noise of a bin. Phase fringes and hot pixels may be as bright, but are still there
 * in the next view. If most bright samples are not, all such samples are left out of their bins. */
static bool set_margin_in_bins(const struct calibration_context *context, float margin,
                               struct calibration *calibration, struct error *error)
{
    const struct scan *scan = context->scan;
    if (scan->transform.bin == 1 || scan->view_count < 2)
        return true;
    struct bin_search search = {scan, calibration, int_min(scan->view_count, BIN_SEARCH_VIEWS),
                                int_min(scan->transform.rows, BIN_SEARCH_ROWS),
                                .margin =
                                    fmaxf((float)scan->transform.bin * margin, LEAST_TRACK_ATTENUATION)};
    if (!band_pass_run(
            context, &(struct band_pass){search.view_count, search.rows, count_bright_bins, &search}, error))
        return false;
    if (search.counts[0] > 4 * search.counts[1]) {
        calibration->binned_zinger_margin = search.margin;
        finding_repair(context->observer, FINDING_ZINGERS,
                       "found zingers; samples %.0f%% or more above the air are left out before binning",
                       100 * expm1f(search.margin));
    }
    return true;
}

static bool set_margin_above_air(const struct calibration_context *context, int view_index,
                                 struct calibration *calibration, struct error *error)
{
    const struct scan *scan = context->scan;
    const struct span rows = {0, scan->transform.rows};
    struct pages image = pages_allocate(scan_row_bytes(scan) * (uint64_t)rows.count);
    struct view view = {&calibration->row,
                        {image.memory, calibration->gains, 0},
                        .flux = calibration_flux(calibration, view_index)};
    bool ok = (image.memory || OUT_OF_MEMORY(error, "a projection")) &&
              scan_read_rows(scan, view_index, rows, image.memory, error);
    const float variance = ok ? measure_variance(&view) : NAN;
    if (isfinite(variance)) {
        ok = pool_run(context->pool, count_bright_pixels, &view, divide_up(rows.count, TASK_ROWS), error);
        calibration->row.repair.above_air_margin = margin_above_features(&view);
        calibration->row.repair.above_air_variance = variance;
    }
    pages_free(&image);
    return ok && (!isfinite(variance) || set_margin_in_bins(context, view.margin, calibration, error));
}

static bool set_margins(const struct calibration_context *context, struct error *error)
{
    const struct config *config = context->config;
    const struct survey *survey = context->survey;
    if (config->corrections.zingers.mode == CORRECTION_ON)
        return set_margin_above_surroundings(context->scan, config->corrections.zingers.sigmas,
                                             context->calibration, error);
    /* Without flat fields or air, a gap in the sample may be brighter than what was taken for air. */
    const bool knows_air_level =
        (context->air->cell_count > 0 && !survey->lacks_air) ||
        (config->projections.values != VALUES_ATTENUATION && !survey_finds_air_level(config));
    return !knows_air_level || survey_shows_inverted_values(context) ||
           set_margin_above_air(context, survey->first_lit_view, context->calibration, error);
}

static bool is_on(const struct config *config)
{
    return config->corrections.zingers.mode != CORRECTION_OFF;
}

const struct correction zingers_correction = {is_on, .measure = set_margins};
