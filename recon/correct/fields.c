#include "recon/correct/fields.h"

#include <float.h>
#include <stdlib.h>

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

/* A running mean stays accurate in float for any number of images, where a sum of 16-bit counts would not. */
static float next_mean(float mean, int image, float value)
{
    return image ? mean + (value - mean) / (float)(image + 1) : value;
}

static void average_darks(void *context, int image, int row, const float *values)
{
    const struct calibration *calibration = context;
    struct pixel_gain *gains = calibration->gains + (size_t)row * (size_t)calibration->row.columns;
    for (int i = 0; i < calibration->row.columns; i++)
        gains[i].dark = next_mean(gains[i].dark, image, values[i]);
}

/* Leaves the mean in `inverse_flat`, not yet inverted. */
static void average_flats(void *context, int image, int row, const float *values)
{
    const struct calibration *calibration = context;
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

bool fields_measure(const struct projections_config *config, const struct workbench *bench,
                    struct calibration *calibration, struct error *error)
{
    const struct series *darks = &bench->scan->darks, *flats = &bench->scan->flats;
    const struct image_pass passes[] = {{darks, darks->list.count, NULL, average_darks, calibration},
                                        {flats, flats->list.count, NULL, average_flats, calibration}};
    return (darks->list.count + flats->list.count == 0 || fields_spread_gain(calibration, error)) &&
           image_pass_run(bench, &passes[0], error) && image_pass_run(bench, &passes[1], error) &&
           form_gains(config, calibration, error);
}

void fields_set_air_level(double air_level, struct calibration *calibration)
{
    struct pixel_gain *gains = calibration->gains ? calibration->gains : &calibration->row.uniform_gain;
    for (size_t i = 0; i < (calibration->gains ? pixel_count(calibration) : 1); i++)
        gains[i].inverse_flat *= (float)(1 / air_level);
}
