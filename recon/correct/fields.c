#include "recon/correct/fields.h"

#include "core/statistics.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

static size_t pixel_count(const struct calibration *calibration)
{
    return (size_t)calibration->row.columns * (size_t)calibration->row.rows;
}

bool fields_spread_gain(struct calibration *calibration, struct error *error)
{
    if (calibration->gains)
        return true;
    calibration->gains = malloc(pixel_count(calibration) * sizeof *calibration->gains);
    if (!calibration->gains)
        return OUT_OF_MEMORY(error, "the pixels' gains");
    for (size_t i = 0; i < pixel_count(calibration); i++)
        calibration->gains[i] = calibration->row.uniform_gain;
    return true;
}

struct averaging {
    const struct scan *scan;
    const struct series *series;
    struct calibration *calibration;
    float *levels; /* of each image */
};

static void note_level(void *context, int image, const void *samples)
{
    enum { PROBES = 1024 };
    const struct averaging *work = context;
    const enum sample_type type = window_sample_type(&work->scan->window, work->series->list.pages);
    const size_t pixels = scan_pixels(work->scan);
    float values[PROBES];
    size_t count = 0;
    for (size_t i = 0; i < pixels && count < PROBES; i += (pixels / PROBES + 1) | 1)
        if (isfinite(sample_at(samples, type, i)))
            values[count++] = sample_at(samples, type, i);
    work->levels[image] = statistics_select(values, count, 0.5);
}

/* A running mean stays accurate in float for any number of images, where a sum of 16-bit counts would not. */
static float next_mean(float mean, int image, float value)
{
    return image ? mean + (value - mean) / (float)(image + 1) : value;
}

static void average_darks(void *context, int image, int row, const float *values)
{
    const struct calibration *calibration = ((const struct averaging *)context)->calibration;
    struct pixel_gain *gains = calibration->gains + (size_t)row * (size_t)calibration->row.columns;
    for (int i = 0; i < calibration->row.columns; i++)
        gains[i].dark = next_mean(gains[i].dark, image, values[i]);
}

/* Leaves the mean in `inverse_flat`, not yet inverted. */
static void average_flats(void *context, int image, int row, const float *values)
{
    const struct calibration *calibration = ((const struct averaging *)context)->calibration;
    struct pixel_gain *gains = calibration->gains + (size_t)row * (size_t)calibration->row.columns;
    for (int i = 0; i < calibration->row.columns; i++)
        gains[i].inverse_flat = next_mean(gains[i].inverse_flat, image, values[i]);
}

static struct pixel_gain gain_of(float dark, float flat)
{
    const float inverse = 1 / (flat - dark);
    return inverse > 0 && inverse <= FLT_MAX ? (struct pixel_gain){dark, inverse} : (struct pixel_gain){0, 0};
}

/* Turns the averaged images, or the levels that stand in for them, into gains. */
static bool form_gains(const struct projections_config *config, struct calibration *calibration,
                       struct error *error)
{
    const struct field_config *flats = &config->flats, *darks = &config->darks;
    struct pixel_gain *gains = calibration->gains ? calibration->gains : &calibration->row.uniform_gain;
    const size_t count = calibration->gains ? pixel_count(calibration) : 1;
    size_t blind = 0;
    for (size_t i = 0; i < count; i++) {
        const float dark = darks->kind == FIELD_IMAGES ? gains[i].dark : (float)darks->level;
        const float flat = flats->kind == FIELD_IMAGES ? gains[i].inverse_flat : (float)flats->level;
        gains[i] =
            flats->kind == FIELD_AUTO && isfinite(dark) ? (struct pixel_gain){dark, 1} : gain_of(dark, flat);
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

/* Flats from before and after a scan differ by some percent, and darks by less than their own level. */
static bool average_field(const struct workbench *bench, bool is_dark, struct calibration *calibration,
                          struct error *error)
{
    const struct series *series = is_dark ? &bench->scan->darks : &bench->scan->flats;
    const int count = series->list.count;
    if (count == 0)
        return true;
    struct averaging work = {bench->scan, series, calibration, calloc(2 * (size_t)count, sizeof(float))};
    const struct image_pass pass = {series, count, note_level, is_dark ? average_darks : average_flats,
                                    &work};
    const bool ok = (work.levels || OUT_OF_MEMORY(error, "the flats and darks")) &&
                    fields_spread_gain(calibration, error) && image_pass_run(bench, &pass, error);
    const float usual =
        ok ? statistics_select(memcpy(work.levels + count, work.levels, (size_t)count * sizeof(float)),
                               (size_t)count, is_dark ? 0.49 : 0.5)
           : 0;
    int odd = 0;
    while (ok && odd < count &&
           fabsf(work.levels[odd] - usual) <= (is_dark ? fmaxf(fabsf(usual), 10) : 0.25F * fabsf(usual)))
        odd++;
    if (ok && odd < count)
        observer_note(
            bench->observer, NOTE_WARNING,
            "image %d of projections.%s, in %s, has a level of %g where the others have %g; it is averaged "
            "with them, so values will be wrong unless it is left out",
            odd + 1, is_dark ? "darks" : "flats", series->list.pages[odd].path, work.levels[odd], usual);
    free(work.levels);
    return ok;
}

bool fields_measure(const struct projections_config *config, const struct workbench *bench,
                    struct calibration *calibration, struct error *error)
{
    return average_field(bench, true, calibration, error) &&
           average_field(bench, false, calibration, error) && form_gains(config, calibration, error);
}

void fields_set_air_level(double air_level, struct calibration *calibration)
{
    struct pixel_gain *gains = calibration->gains ? calibration->gains : &calibration->row.uniform_gain;
    for (size_t i = 0; i < (calibration->gains ? pixel_count(calibration) : 1); i++)
        gains[i].inverse_flat *= (float)(1 / air_level);
}
