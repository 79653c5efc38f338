#include "recon/calibration.h"

#include "core/pages.h"
#include "kernels/row.h"
#include "recon/survey.h"

#include <stdlib.h>
#include <string.h>

/* Attenuation may exceed the surveyed views' by this factor before it is cut. Halves have room for it. */
static const double ATTENUATION_HEADROOM = 256;

/* A source drifts between the flats and the views, but not by this factor. */
static const double BRIGHTEST_PLAUSIBLE_LEVEL = 1.5;

static uint64_t pixel_count(const struct scan *scan)
{
    return (uint64_t)scan->window.columns * (uint64_t)scan->window.rows;
}

/* The memory that reading one whole image of a series takes. */
static uint64_t image_bytes(const struct scan *scan, const struct series *series)
{
    if (series->list.count == 0)
        return 0;
    const struct image_page *page = &series->list.pages[0];
    return pixel_count(scan) * sample_bytes(window_sample_type(&scan->window, page)) + page->scratch_bytes +
           window_scratch_bytes(&scan->window, &page->format, scan->window.rows);
}

static uint64_t gains_bytes(const struct scan *scan)
{
    return scan->flats.list.count || scan->darks.list.count ? pixel_count(scan) * sizeof(struct pixel_gain)
                                                            : 0;
}

uint64_t calibration_least_bytes(const struct scan *scan)
{
    return gains_bytes(scan) +
           size_max(image_bytes(scan, &scan->projections),
                    size_max(image_bytes(scan, &scan->flats), image_bytes(scan, &scan->darks)));
}

struct averaging {
    const struct scan *scan;
    const struct series *series;
    bool is_dark;
    struct pixel_gain *gains;
    char *images;
    uint64_t image_bytes;
    struct span pages; /* those in `images` */
};

static bool read_field_image(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct averaging *work = context;
    return window_read_rows(&work->scan->window, &work->series->list.pages[work->pages.first + index],
                            (struct span){0, work->scan->window.rows},
                            work->images + work->image_bytes * (uint64_t)index, error);
}

/* A running mean stays accurate in float for any number of images, where a sum of 16-bit counts would not. */
static bool average_row(void *context, int row, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct averaging *work = context;
    const enum sample_type type = window_sample_type(&work->scan->window, &work->series->list.pages[0]);
    const size_t first = (size_t)row * (size_t)work->scan->window.columns,
                 end = first + (size_t)work->scan->window.columns;
    for (int image = 0; image < work->pages.count; image++) {
        const char *samples = work->images + work->image_bytes * (uint64_t)image;
        const float weight = 1.0F / (float)(work->pages.first + image + 1);
        for (size_t i = first; i < end; i++) {
            float *mean = work->is_dark ? &work->gains[i].dark : &work->gains[i].inverse_flat;
            *mean += (sample_at(samples, type, i) - *mean) * weight;
        }
    }
    return true;
}

/* Leaves the mean of the flats in `inverse_flat`, not yet inverted. */
static bool average_field(struct averaging work, struct pool *pool, uint64_t memory_bytes,
                          struct error *error)
{
    const int count = work.series->list.count;
    if (count == 0)
        return true;
    const int at_once =
        size_count(memory_bytes, image_bytes(work.scan, work.series), 1, int_min(count, pool_threads(pool)));
    work.image_bytes = pixel_count(work.scan) *
                       sample_bytes(window_sample_type(&work.scan->window, work.series->list.pages));
    struct pages images = pages_allocate(work.image_bytes * (uint64_t)at_once);
    work.images = images.memory;
    bool ok = work.images || OUT_OF_MEMORY(error, "the flats and darks");
    for (int first = 0; ok && first < count; first += at_once) {
        work.pages = span_between(first, int_min(first + at_once, count));
        ok = pool_run(pool, read_field_image, &work, work.pages.count, error) &&
             pool_run(pool, average_row, &work, work.scan->window.rows, error);
    }
    pages_free(&images);
    return ok;
}

static struct pixel_gain gain_of(float dark, float flat)
{
    const float inverse = 1 / (flat - dark);
    return inverse > 0 && inverse <= FLT_MAX ? (struct pixel_gain){dark, inverse} : (struct pixel_gain){0, 0};
}

/* Turns the averaged images, or the levels that stand in for them, into gains. With "auto", the air level is
 * not known yet, and the gain is 1 for now. */
static bool form_gains(const struct projections_config *config, const struct scan *scan,
                       struct calibration *calibration, struct error *error)
{
    const struct field_config *flats = &config->flats, *darks = &config->darks;
    struct pixel_gain *gains = calibration->gains ? calibration->gains : &calibration->row.uniform_gain;
    const uint64_t count = calibration->gains ? pixel_count(scan) : 1;
    uint64_t blind = 0;
    for (uint64_t i = 0; i < count; i++) {
        const float dark = darks->kind == FIELD_IMAGES ? gains[i].dark : (float)darks->level;
        const float flat = flats->kind == FIELD_IMAGES ? gains[i].inverse_flat : (float)flats->level;
        gains[i] = flats->kind == FIELD_AUTO ? (struct pixel_gain){isfinite(dark) ? dark : 0, 1}
                                             : gain_of(dark, flat);
        blind += gains[i].inverse_flat == 0;
    }
    if (blind > count - count / 10 - 1)
        return REFUSE(
            error,
            "projections.flats is no brighter than projections.darks in %.0f%% of the pixels; are the "
            "two swapped, or was the source off?",
            100.0 * (double)blind / (double)count);
    return true;
}

static void apply_air_level(const struct scan *scan, double air_level, struct calibration *calibration)
{
    struct pixel_gain *gains = calibration->gains ? calibration->gains : &calibration->row.uniform_gain;
    for (uint64_t i = 0; i < (calibration->gains ? pixel_count(scan) : 1); i++)
        gains[i].inverse_flat = (float)(1 / air_level);
}

static void warn_of_levels(const struct survey *survey, bool is_intensity, const struct observer *observer)
{
    if (survey->lacks_air)
        observer_note(
            observer, NOTE_WARNING,
            "projections.flats is \"auto\", but the sample leaves little or no air, so the level was taken "
            "at the very edges; unless they see air, values will be too low. Give flats or the air level");
    if (survey->brightest_level <= BRIGHTEST_PLAUSIBLE_LEVEL)
        return;
    observer_note(observer, NOTE_WARNING,
                  "much of each view is %.4g times as bright as air should be, so values will be wrong; %s",
                  survey->brightest_level,
                  is_intensity ? "was projections.flats taken with the same exposure and scale?"
                               : "projections.values is \"transmission\", which runs from 0 to 1");
}

bool calibration_measure(const struct projections_config *config, const struct scan *scan, struct pool *pool,
                         uint64_t memory_bytes, const struct observer *observer,
                         struct calibration *calibration, struct error *error)
{
    const bool is_intensity = config->values == VALUES_INTENSITY;
    const bool counts_photons = is_intensity && strstr(scan->projections.format.stored_type, "int");
    *calibration = (struct calibration){
        .row = {.columns = scan->window.columns,
                .rows = scan->window.rows,
                .type = scan->type,
                .takes_logarithm = config->values != VALUES_ATTENUATION,
                .uniform_gain = {0, 1},
                /* A count of zero means less than one, not nothing. */
                .least_signal = counts_photons ? 0.5F / (float)scan->window.bin / (float)scan->window.bin : 0,
                .attenuation_limit = -logf(LEAST_TRANSMISSION)}};
    memory_bytes = size_less(memory_bytes, gains_bytes(scan));
    if (gains_bytes(scan)) {
        calibration->gains = calloc(pixel_count(scan), sizeof *calibration->gains);
        if (!calibration->gains)
            return OUT_OF_MEMORY(error, "the flats and darks");
    }
    const struct averaging darks = {scan, &scan->darks, true, .gains = calibration->gains};
    const struct averaging flats = {scan, &scan->flats, false, .gains = calibration->gains};
    if (is_intensity &&
        !(average_field(darks, pool, memory_bytes, error) &&
          average_field(flats, pool, memory_bytes, error) && form_gains(config, scan, calibration, error)))
        return false;

    const struct survey_request request = {
        scan, calibration, is_intensity && config->flats.kind == FIELD_AUTO,
        size_count(memory_bytes, image_bytes(scan, &scan->projections), 1, pool_threads(pool))};
    struct survey survey;
    if (!survey_views(&request, pool, &survey, error))
        return false;
    if (request.finds_air_level) {
        if (!(survey.air_level > 0))
            return REFUSE(
                error, "projections.flats is \"auto\", but no part of the projections is brighter than the "
                       "darks; are they attenuation already (projections.values)?");
        apply_air_level(scan, survey.air_level, calibration);
        observer_note(observer, NOTE_NOTICE,
                      "measured an air level of %.6g above the darks; give projections.flats to use another",
                      survey.air_level);
    }
    warn_of_levels(&survey, is_intensity, observer);
    if (!calibration->row.takes_logarithm)
        calibration->row.attenuation_limit =
            (float)fmin(ATTENUATION_HEADROOM * survey.largest_magnitude, 1e30);
    memcpy(calibration->is_truncated, survey.is_truncated, sizeof survey.is_truncated);
    return true;
}

void calibration_free(struct calibration *calibration)
{
    free(calibration->gains);
    calibration->gains = NULL;
}

bool calibration_read_attenuation(const struct calibration *calibration, const struct scan *scan, int view,
                                  struct span rows, float *attenuation, struct error *error)
{
    void *samples = malloc(scan_row_bytes(scan) * (uint64_t)rows.count);
    const bool ok =
        (samples || OUT_OF_MEMORY(error, "a projection")) && scan_read_rows(scan, view, rows, samples, error);
    const struct raw_band band = {samples, calibration->gains, rows.first};
    for (int row = rows.first; ok && row < span_end(rows); row++)
        for (int column = 0; column < scan->window.columns; column++) {
            bool is_bad;
            *attenuation++ = attenuation_at(&calibration->row, &band, column, row, &is_bad);
        }
    free(samples);
    return ok;
}
