/* Flat-field correction: averages the flat and the dark fields, and forms each pixel's gain, 1 / (flat -
 * dark).
 *
 * An image that does not belong with the others is left out of the mean: one taken with the beam off or
 * on, with the sample in view or another exposure, or a garbled one. To find these, each image is reduced
 * to a thumbnail and compared with one reference image. Flat fields from before and after a scan differ
 * too, but only mildly, and in consecutive sets. So a gross difference makes an image odd, and a mild one
 * only if the images before and after it do not share it. */
#include "core/statistics.h"
#include "correct/survey.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { THUMBNAIL_SIDE = 12, THUMBNAIL_BLOCKS = THUMBNAIL_SIDE * THUMBNAIL_SIDE };

/* An image reduced to the means of blocks, in raw counts. */
struct thumbnail {
    int across, down;
    float blocks[THUMBNAIL_BLOCKS]; /* NaN where no pixel is finite */
    float level;                    /* of its bright parts */
    float noise;                    /* the standard deviation from pixel to pixel */
    float block_noise;              /* what that leaves in a block */
    bool is_odd;
};

struct field_images {
    struct thumbnail *thumbnails;
    int count;
    bool is_dark;
    float dark_level; /* for flats */
    /* find_odd_images() */
    int odd_count;
    float usual_level;
};

enum { BLOCK_PROBES_ACROSS = 16, MOST_CANDIDATES = 16 };

/* The thresholds of a gross difference between two flat fields. The level's is in its logarithm. The
 * pattern's is the difference in any one block, as a share of the level; it rises from the first value to
 * the second as the other blocks agree less closely. The noise's is a share of the level too. */
static const float GROSS_LEVEL = 0.36F, LEAST_GROSS_PATTERN = 0.04F, MOST_GROSS_PATTERN = 0.1F,
                   GROSS_NOISE = 0.05F;

/* A mild difference, as a share of a gross one. */
static const float MILD = 0.25F;

/* Dark fields of whole counts may always differ by this many counts. */
static const float LEAST_GROSS_DARK = 10;

/* The mean of a grid of pixels in a block. Values are clipped at their upper quartile, so that zingers do
 * not count. Also gives the pixels' noise and their number. */
static float block_mean(const struct scan *scan, enum sample_type type, const void *samples,
                        struct span columns, struct span rows, float *noise, float *count)
{
    float values[BLOCK_PROBES_ACROSS * BLOCK_PROBES_ACROSS], steps[BLOCK_PROBES_ACROSS * BLOCK_PROBES_ACROSS];
    size_t found = 0;
    for (int row = rows.first; row < span_end(rows); row += divide_up(rows.count, BLOCK_PROBES_ACROSS))
        for (int column = columns.first; column < span_end(columns);
             column += divide_up(columns.count, BLOCK_PROBES_ACROSS)) {
            values[found] =
                sample_at(samples, type, (size_t)row * (size_t)scan->transform.columns + (size_t)column);
            if (fabsf(values[found]) < 1e30F)
                found++;
        }
    for (size_t i = 1; i < found; i++)
        steps[i - 1] = (values[i] - values[i - 1]) / (float)M_SQRT2;
    *noise = statistics_scatter(steps, found ? found - 1 : 0);
    *count = (float)found;
    const float most = statistics_select(values, found, 0.75);
    float sum = 0;
    for (size_t i = 0; i < found; i++)
        sum += fminf(values[i], most);
    return found ? sum / (float)found : NAN;
}

static void thumbnail_make(const struct scan *scan, const struct source *series, const void *samples,
                           struct thumbnail *thumbnail)
{
    const struct image_transform *transform = &scan->transform;
    *thumbnail = (struct thumbnail){int_clamp(transform->columns / 8, 1, THUMBNAIL_SIDE),
                                    .down = int_clamp(transform->rows / 4, 1, THUMBNAIL_SIDE)};
    float means[THUMBNAIL_BLOCKS], noises[THUMBNAIL_BLOCKS], probes[THUMBNAIL_BLOCKS];
    size_t found = 0;
    for (int i = 0; i < thumbnail->across * thumbnail->down; i++) {
        means[found] = thumbnail->blocks[i] = block_mean(
            scan, transform_sample_type(transform, series), samples,
            part_of(transform->columns, thumbnail->across, i % thumbnail->across),
            part_of(transform->rows, thumbnail->down, i / thumbnail->across), &noises[found], &probes[found]);
        found += !isnan(means[found]);
    }
    thumbnail->level = statistics_select(means, found, 0.9);
    thumbnail->noise = statistics_select(noises, found, 0.75);
    thumbnail->block_noise = thumbnail->noise / sqrtf(fmaxf(statistics_select(probes, found, 0.5), 1));
}

/* What differences are measured against: a flat's response, or a dark's own level. */
static float scale_of(const struct field_images *images, const struct thumbnail *image)
{
    return fmaxf(images->is_dark ? fabsf(image->level) : image->level - images->dark_level, 1e-20F);
}

/* The difference between two images, in units of the thresholds: over 1 is gross. */
struct difference {
    float level, pattern;
};

static struct difference difference_of(const struct field_images *images, float least_dark_scale,
                                       const struct thumbnail *a, const struct thumbnail *b)
{
    float scales[2] = {scale_of(images, a), scale_of(images, b)};
    const float least_noise = fminf(a->noise, b->noise), most_noise = fmaxf(a->noise, b->noise);
    if (images->is_dark)
        scales[0] = scales[1] = fmaxf(fminf(scales[0], scales[1]), fmaxf(least_dark_scale, least_noise));
    float gaps[THUMBNAIL_BLOCKS], widest = 0;
    const size_t count = (size_t)a->across * (size_t)a->down;
    for (size_t i = 0; i < count; i++) {
        const float gap =
            fabsf((a->blocks[i] - a->level) / scales[0] - (b->blocks[i] - b->level) / scales[1]);
        gaps[i] = !isnan(gap) ? gap : isnan(a->blocks[i]) == isnan(b->blocks[i]) ? 0 : 1e30F;
        widest = fmaxf(widest, gaps[i]);
    }
    widest -= 8 * fminf(a->block_noise / scales[0], b->block_noise / scales[1]);
    const float noise = most_noise > 3 * least_noise ? most_noise / fmaxf(scales[0], scales[1]) : 0;
    if (images->is_dark)
        return (struct difference){fabsf(a->level - b->level) / scales[0], fmaxf(widest, noise)};
    const float gross =
        fminf(fmaxf(8 * statistics_select(gaps, count, 0.5), LEAST_GROSS_PATTERN), MOST_GROSS_PATTERN);
    return (struct difference){fabsf(logf(scales[0]) - logf(scales[1])) / GROSS_LEVEL,
                               fmaxf(widest / gross, noise / GROSS_NOISE)};
}

struct comparison {
    const struct scan *scan;
    const struct field_images *images;
    float least_dark_scale;
    struct thumbnail view;
};

static float distance_between(const struct comparison *comparison, int a, int b)
{
    const struct thumbnail *thumbnails = comparison->images->thumbnails;
    const struct difference difference =
        difference_of(comparison->images, comparison->least_dark_scale, &thumbnails[a], &thumbnails[b]);
    return fmaxf(difference.level, difference.pattern);
}

/* Counts the images that agree with one. Those that agree closely count 1.1. */
static float count_agreeing_images(const struct comparison *comparison, int image)
{
    float count = 0;
    for (int other = 0; other < comparison->images->count; other++) {
        const float distance = distance_between(comparison, image, other);
        count += distance <= MILD ? 1.1F : distance <= 1 ? 1.0F : 0;
    }
    return count;
}

/* Whether an image is plausible beside a projection. A flat field with the beam off is far darker than a
 * projection, and a dark field with the beam on is no darker. */
static bool suits_projection(const struct comparison *comparison, const struct thumbnail *image)
{
    const struct field_images *images = comparison->images;
    return images->is_dark ? image->level < 0.9F * comparison->view.level
                           : scale_of(images, image) > 0.1F * scale_of(images, &comparison->view);
}

/* The mean difference between adjoining blocks, plus the noise. A sample in view or missing rows raise it. */
static float unevenness_of(const struct thumbnail *image)
{
    float sum = 0;
    const int count = image->across * image->down;
    for (int i = 1; i < count; i++)
        sum += i % image->across ? fabsf(image->blocks[i] - image->blocks[i - 1]) : 0;
    for (int i = image->across; i < count; i++)
        sum += fabsf(image->blocks[i] - image->blocks[i - image->across]);
    return isnan(sum) ? INFINITY : sum / (float)count + image->noise;
}

/* Whether `image` is more likely a good flat or dark field than `other`. The criteria, in order: it suits
 * the projections; of two flat fields of one level, it is the more even; more images agree with it; its
 * noise is like the projections'; it is darker, for a dark field; its level is nearer to the projections'. */
static bool is_better_reference(const struct comparison *comparison, int image, int other)
{
    const struct field_images *images = comparison->images;
    const struct thumbnail *a = &images->thumbnails[image], *b = &images->thumbnails[other];
    if (suits_projection(comparison, a) != suits_projection(comparison, b))
        return suits_projection(comparison, a);
    const struct difference difference = difference_of(images, comparison->least_dark_scale, a, b);
    /* A saturated or empty frame is the most even of all. */
    const bool is_one_blank = (a->noise > 0) != (b->noise > 0);
    const bool is_more_even = unevenness_of(a) / scale_of(images, a) < unevenness_of(b) / scale_of(images, b);
    /* The sample may be in view in most of the flats. */
    if (!images->is_dark && difference.pattern > 1 && difference.level <= MILD && !is_one_blank)
        return is_more_even;
    const float advantage =
        count_agreeing_images(comparison, image) - count_agreeing_images(comparison, other);
    if (fabsf(advantage) > 0.05F)
        return advantage > 0;
    if (is_one_blank && comparison->view.noise > 0)
        return (a->noise > 0) == (fmaxf(a->noise, b->noise) <
                                  3 * fmaxf(comparison->view.noise, 0.01F * comparison->view.level));
    if (images->is_dark)
        return a->level < b->level;
    if (difference.pattern > 1)
        return is_more_even;
    return fabsf(logf(scale_of(images, a) / scale_of(images, &comparison->view))) <
           fabsf(logf(scale_of(images, b) / scale_of(images, &comparison->view)));
}

static void store_projection_thumbnail(void *context, int image, const void *samples)
{
    (void)image;
    struct comparison *comparison = context;
    thumbnail_make(comparison->scan, &comparison->scan->projections, samples, &comparison->view);
}

static bool differs_from_neighbours(const struct comparison *comparison, int image)
{
    return (image == 0 || distance_between(comparison, image, image - 1) > MILD) &&
           (image + 1 == comparison->images->count || distance_between(comparison, image, image + 1) > MILD);
}

/* Marks the images that differ from the reference. What counts as a mild difference grows with the
 * differences that most images have. */
static bool mark_odd_images(const struct comparison *comparison, int reference, struct field_images *images,
                            struct error *error)
{
    float *distances = calloc((size_t)images->count, sizeof *distances);
    if (!distances)
        return OUT_OF_MEMORY(error, "the flats and darks");
    size_t count = 0;
    for (int image = 0; image < images->count; image++)
        if (image != reference)
            distances[count++] = distance_between(comparison, image, reference);
    const float mild = images->is_dark ? 1 : fmaxf(MILD, 3 * statistics_select(distances, count, 0.3));
    free(distances);
    for (int image = 0; image < images->count; image++) {
        const float distance = distance_between(comparison, image, reference);
        images->thumbnails[image].is_odd =
            distance > 1 || (distance > mild && differs_from_neighbours(comparison, image));
        images->odd_count += images->thumbnails[image].is_odd;
    }
    images->usual_level = images->thumbnails[reference].level;
    return true;
}

/* Sets is_odd, odd_count and usual_level. It never marks all images. Where they disagree, it reads the
 * first projection to tell which ones suit the scan. */
static bool find_odd_images(const struct calibration_context *context, struct field_images *images,
                            struct error *error)
{
    const struct scan *scan = context->scan;
    struct comparison comparison = {
        scan, images,
        .least_dark_scale =
            strstr(scan->darks.count ? scan->darks.stored_type : "", "int") ? LEAST_GROSS_DARK : 0};
    images->usual_level = images->thumbnails[0].level;
    int agreeing = 1;
    while (agreeing < images->count &&
           distance_between(&comparison, 0, agreeing) <= (images->is_dark ? 1 : MILD))
        agreeing++;
    if (agreeing == images->count)
        return true;
    if (!image_pass_run(
            context,
            &(struct image_pass){&scan->projections, 1, store_projection_thumbnail, NULL, &comparison},
            error))
        return false;
    const int candidates = int_min(images->count, MOST_CANDIDATES);
    int reference = 0;
    for (int i = 1; i < candidates; i++) {
        const int image = part_of(images->count, candidates, i).first;
        reference = is_better_reference(&comparison, image, reference) ? image : reference;
    }
    return mark_odd_images(&comparison, reference, images, error);
}

static size_t pixel_count(const struct calibration *calibration)
{
    return (size_t)calibration->row.columns * (size_t)calibration->row.rows;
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

static void note_odd_images(const struct calibration_context *context, const struct source *series,
                            const struct field_images *images)
{
    enum { MOST_NAMED = 5 };
    char names[768] = "";
    for (int image = 0, named = 0; image < images->count && named < MOST_NAMED; image++)
        if (images->thumbnails[image].is_odd)
            text_append(names, sizeof names, "%simage %d, in %s (level %.5g)", named++ ? "; " : "", image + 1,
                        series->name(series, image), images->thumbnails[image].level);
    finding_repair(context->observer, FINDING_ODD_FIELDS,
                   "left %d of the %d images of projections.%s out of their mean, because they differ from "
                   "the others (level %.5g) in level or pattern: %s%s",
                   images->odd_count, images->count, images->is_dark ? "darks" : "flats", images->usual_level,
                   names, images->odd_count > MOST_NAMED ? "; ..." : "");
}

/* Odd images are rare. So all images are averaged while their thumbnails are made, and only if some prove
 * odd are the others read and averaged again. */
static bool average_field(const struct calibration_context *context, struct field_images *images,
                          struct calibration *calibration, struct error *error)
{
    const struct source *series = images->is_dark ? &context->scan->darks : &context->scan->flats;
    const int count = images->count = series->count;
    if (count == 0)
        return true;
    images->thumbnails = calloc((size_t)count, sizeof *images->thumbnails);
    struct averaging work = {context->scan, series, calibration, images->thumbnails,
                             calloc((size_t)count, sizeof(int))};
    struct image_pass pass = {series, count, make_thumbnail, images->is_dark ? average_darks : average_flats,
                              &work};
    bool ok = (work.thumbnails && work.ranks) || OUT_OF_MEMORY(error, "the flats and darks");
    for (int image = 0; ok && image < count; image++)
        work.ranks[image] = image;
    ok = ok && calibration_expand_gains(calibration, error) && image_pass_run(context, &pass, error) &&
         find_odd_images(context, images, error);
    if (ok && images->odd_count) {
        note_odd_images(context, series, images);
        for (int image = 0, rank = 0; image < count; image++)
            work.ranks[image] = work.thumbnails[image].is_odd ? -1 : rank++;
        pass.take_image = NULL;
        ok = image_pass_run(context, &pass, error);
    }
    free(work.thumbnails);
    free(work.ranks);
    return ok;
}

/* With projections.flats = "auto", the gains only subtract the dark field until apply_air_level(). */
static bool measure_gains(const struct calibration_context *context, struct error *error)
{
    struct calibration *calibration = context->calibration;
    const struct projections_config *config = &context->config->projections;
    struct field_images darks = {.is_dark = true, .usual_level = (float)config->darks.level};
    if (!average_field(context, &darks, calibration, error))
        return false;
    struct field_images flats = {.dark_level = darks.usual_level};
    if (!average_field(context, &flats, calibration, error))
        return false;
    calibration->findings.odd_darks = darks.odd_count;
    calibration->findings.odd_flats = flats.odd_count;
    return form_gains(config, calibration, error);
}

/* The air level that the survey has found stands in for a flat field. */
static bool apply_air_level(const struct calibration_context *context, struct error *error)
{
    struct calibration *calibration = context->calibration;
    const struct survey *survey = context->survey;
    if (!(survey->air_level > 0))
        return REFUSE(error,
                      "projections.flats is \"auto\", but no part of the projections is brighter than the "
                      "darks; are they attenuation already (projections.values)?");
    struct pixel_gain *gains = calibration->gains ? calibration->gains : &calibration->row.uniform_gain;
    for (size_t i = 0; i < (calibration->gains ? pixel_count(calibration) : 1); i++)
        gains[i].inverse_flat *= (float)(1 / survey->air_level);
    observer_note(context->observer, NOTE_NOTICE,
                  "measured an air level of %.6g above the darks; give projections.flats to use another",
                  survey->air_level);
    return true;
}

static bool has_intensities(const struct config *config)
{
    return config->projections.values == VALUES_INTENSITY;
}

static struct correction_needs needs(const struct config *config, const struct scan *scan)
{
    (void)config;
    return (struct correction_needs){
        .image_bytes = size_max(image_pass_bytes(scan, &scan->flats), image_pass_bytes(scan, &scan->darks))};
}

const struct correction flat_field_correction = {has_intensities, needs, .measure = measure_gains};
const struct correction air_level_correction = {survey_finds_air_level, .measure = apply_air_level};
