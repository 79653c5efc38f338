#include "correct/fields.h"

#include "correct/odd_images.h"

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

struct averaging {
    const struct scan *scan;
    const struct source *series;
    struct calibration *calibration;
    struct thumbnail *thumbnails; /* of each image */
    int *ranks;                   /* of each image among those that are averaged; -1 for the others */
};

static void make_thumbnail(void *context, int image, const void *samples)
{
    const struct averaging *work = context;
    thumbnail_make(work->scan, work->series, samples, &work->thumbnails[image]);
}

/* A running mean stays accurate in float for any number of images, where a sum of 16-bit counts would not. */
static float next_mean(float mean, int image, float value)
{
    return image ? mean + (value - mean) / (float)(image + 1) : value;
}

static void average_darks(void *context, int image, int row, const float *values)
{
    const struct averaging *work = context;
    const struct calibration *calibration = work->calibration;
    const int rank = work->ranks[image];
    struct pixel_gain *gains = calibration->gains + (size_t)row * (size_t)calibration->row.columns;
    for (int i = 0; rank >= 0 && i < calibration->row.columns; i++)
        gains[i].dark = next_mean(gains[i].dark, rank, values[i]);
}

/* Leaves the mean in `inverse_flat`, not yet inverted. */
static void average_flats(void *context, int image, int row, const float *values)
{
    const struct averaging *work = context;
    const struct calibration *calibration = work->calibration;
    const int rank = work->ranks[image];
    struct pixel_gain *gains = calibration->gains + (size_t)row * (size_t)calibration->row.columns;
    for (int i = 0; rank >= 0 && i < calibration->row.columns; i++)
        gains[i].inverse_flat = next_mean(gains[i].inverse_flat, rank, values[i]);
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

static void note_odd_images(const struct workbench *bench, const struct source *series,
                            const struct field_images *images)
{
    enum { MOST_NAMED = 5 };
    char names[768] = "";
    for (int image = 0, named = 0; image < images->count && named < MOST_NAMED; image++)
        if (images->thumbnails[image].is_odd)
            text_append(names, sizeof names, "%simage %d, in %s (level %.5g)", named++ ? "; " : "", image + 1,
                        series->name(series, image), images->thumbnails[image].level);
    observer_note(
        bench->observer, NOTE_NOTICE,
        "left %d of the %d images of projections.%s out of their mean, as unlike the others (level %.5g) "
        "in level or pattern: %s%s",
        images->odd_count, images->count, images->is_dark ? "darks" : "flats", images->usual_level, names,
        images->odd_count > MOST_NAMED ? "; ..." : "");
}

/* Odd images are rare, so all are averaged as they are first read, and the others again if some prove odd. */
static bool average_field(const struct workbench *bench, struct field_images *images,
                          struct calibration *calibration, struct error *error)
{
    const struct source *series = images->is_dark ? &bench->scan->darks : &bench->scan->flats;
    const int count = images->count = series->count;
    if (count == 0)
        return true;
    images->thumbnails = calloc((size_t)count, sizeof *images->thumbnails);
    struct averaging work = {bench->scan, series, calibration, images->thumbnails,
                             calloc((size_t)count, sizeof(int))};
    struct image_pass pass = {series, count, make_thumbnail, images->is_dark ? average_darks : average_flats,
                              &work};
    bool ok = (work.thumbnails && work.ranks) || OUT_OF_MEMORY(error, "the flats and darks");
    for (int image = 0; ok && image < count; image++)
        work.ranks[image] = image;
    ok = ok && fields_spread_gain(calibration, error) && image_pass_run(bench, &pass, error) &&
         odd_images_mark(bench, images, error);
    if (ok && images->odd_count) {
        note_odd_images(bench, series, images);
        for (int image = 0, rank = 0; image < count; image++)
            work.ranks[image] = work.thumbnails[image].is_odd ? -1 : rank++;
        pass.take_image = NULL;
        ok = image_pass_run(bench, &pass, error);
    }
    free(work.thumbnails);
    free(work.ranks);
    return ok;
}

bool fields_measure(const struct projections_config *config, const struct workbench *bench,
                    struct calibration *calibration, struct error *error)
{
    struct field_images darks = {.is_dark = true, .usual_level = (float)config->darks.level};
    if (!average_field(bench, &darks, calibration, error))
        return false;
    struct field_images flats = {.dark_level = darks.usual_level};
    if (!average_field(bench, &flats, calibration, error))
        return false;
    calibration->findings.odd_darks = darks.odd_count;
    calibration->findings.odd_flats = flats.odd_count;
    return form_gains(config, calibration, error);
}

void fields_set_air_level(double air_level, struct calibration *calibration)
{
    struct pixel_gain *gains = calibration->gains ? calibration->gains : &calibration->row.uniform_gain;
    for (size_t i = 0; i < (calibration->gains ? pixel_count(calibration) : 1); i++)
        gains[i].inverse_flat *= (float)(1 / air_level);
}
