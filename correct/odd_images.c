/* One image is chosen as the reference, and the others are held against it. Flats from before and after a
 * scan differ too, but only mildly, and in sets. So a gross difference makes an image odd, and a mild one
 * only if it stands alone. */
#include "correct/odd_images.h"

#include "core/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_PROBES_ACROSS = 16, MOST_CANDIDATES = 16 };

/* Gross differences between flats: in the logarithm of their level; in some block, as a share of the level,
 * from the first bound if the rest agrees closely up to the second; and in noise, likewise as a share. */
static const float GROSS_LEVEL = 0.36F, LEAST_GROSS_PATTERN = 0.04F, MOST_GROSS_PATTERN = 0.1F,
                   GROSS_NOISE = 0.05F;

/* A mild difference, as a share of a gross one. */
static const float MILD = 0.25F;

/* Darks of whole counts may always differ by this many. */
static const float LEAST_GROSS_DARK = 10;

/* The mean of a lattice of pixels. It is cut off at their upper quartile, so that zingers do not count. */
static float block_mean(const struct scan *scan, enum sample_type type, const void *samples,
                        struct span columns, struct span rows, float *noise, float *count)
{
    float values[BLOCK_PROBES_ACROSS * BLOCK_PROBES_ACROSS], steps[BLOCK_PROBES_ACROSS * BLOCK_PROBES_ACROSS];
    size_t found = 0;
    for (int row = rows.first; row < span_end(rows); row += divide_up(rows.count, BLOCK_PROBES_ACROSS))
        for (int column = columns.first; column < span_end(columns);
             column += divide_up(columns.count, BLOCK_PROBES_ACROSS)) {
            values[found] =
                sample_at(samples, type, (size_t)row * (size_t)scan->window.columns + (size_t)column);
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

void thumbnail_make(const struct scan *scan, const struct source *series, const void *samples,
                    struct thumbnail *thumbnail)
{
    const struct window *window = &scan->window;
    *thumbnail = (struct thumbnail){int_clamp(window->columns / 8, 1, THUMBNAIL_SIDE),
                                    .down = int_clamp(window->rows / 4, 1, THUMBNAIL_SIDE)};
    float means[THUMBNAIL_BLOCKS], noises[THUMBNAIL_BLOCKS], probes[THUMBNAIL_BLOCKS];
    size_t found = 0;
    for (int i = 0; i < thumbnail->across * thumbnail->down; i++) {
        means[found] = thumbnail->blocks[i] = block_mean(
            scan, window_sample_type(window, series), samples,
            part_of(window->columns, thumbnail->across, i % thumbnail->across),
            part_of(window->rows, thumbnail->down, i / thumbnail->across), &noises[found], &probes[found]);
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

/* Each is 1 for a gross difference. */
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

struct search {
    const struct scan *scan;
    const struct field_images *images;
    float least_dark_scale;
    struct thumbnail view;
};

static float distance_between(const struct search *search, int a, int b)
{
    const struct thumbnail *thumbnails = search->images->thumbnails;
    const struct difference difference =
        difference_of(search->images, search->least_dark_scale, &thumbnails[a], &thumbnails[b]);
    return fmaxf(difference.level, difference.pattern);
}

/* The images that agree with one; those that do so closely count a little more. */
static float support_of(const struct search *search, int image)
{
    float support = 0;
    for (int other = 0; other < search->images->count; other++) {
        const float distance = distance_between(search, image, other);
        support += distance <= MILD ? 1.1F : distance <= 1 ? 1.0F : 0;
    }
    return support;
}

/* A flat with the beam off is far darker than a view, and a dark with the beam on is no darker. */
static bool suits_view(const struct search *search, const struct thumbnail *image)
{
    const struct field_images *images = search->images;
    return images->is_dark ? image->level < 0.9F * search->view.level
                           : scale_of(images, image) > 0.1F * scale_of(images, &search->view);
}

/* The mean step between adjoining blocks, and the noise. A sample in view or missing rows add to the first.
 */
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

static bool is_better_reference(const struct search *search, int image, int rival)
{
    const struct field_images *images = search->images;
    const struct thumbnail *a = &images->thumbnails[image], *b = &images->thumbnails[rival];
    if (suits_view(search, a) != suits_view(search, b))
        return suits_view(search, a);
    const struct difference difference = difference_of(images, search->least_dark_scale, a, b);
    /* A saturated or empty frame is the most even of all. */
    const bool is_one_blank = (a->noise > 0) != (b->noise > 0);
    const bool is_more_even = unevenness_of(a) / scale_of(images, a) < unevenness_of(b) / scale_of(images, b);
    /* The sample may be in view in most of the flats. */
    if (!images->is_dark && difference.pattern > 1 && difference.level <= MILD && !is_one_blank)
        return is_more_even;
    const float lead = support_of(search, image) - support_of(search, rival);
    if (fabsf(lead) > 0.05F)
        return lead > 0;
    if (is_one_blank && search->view.noise > 0)
        return (a->noise > 0) ==
               (fmaxf(a->noise, b->noise) < 3 * fmaxf(search->view.noise, 0.01F * search->view.level));
    if (images->is_dark)
        return a->level < b->level;
    if (difference.pattern > 1)
        return is_more_even;
    return fabsf(logf(scale_of(images, a) / scale_of(images, &search->view))) <
           fabsf(logf(scale_of(images, b) / scale_of(images, &search->view)));
}

static void take_view(void *context, int image, const void *samples)
{
    (void)image;
    struct search *search = context;
    thumbnail_make(search->scan, &search->scan->projections, samples, &search->view);
}

static bool stands_alone(const struct search *search, int image)
{
    return (image == 0 || distance_between(search, image, image - 1) > MILD) &&
           (image + 1 == search->images->count || distance_between(search, image, image + 1) > MILD);
}

static bool mark_against(const struct search *search, int reference, struct field_images *images,
                         struct error *error)
{
    float *distances = calloc((size_t)images->count, sizeof *distances);
    if (!distances)
        return OUT_OF_MEMORY(error, "the flats and darks");
    size_t count = 0;
    for (int image = 0; image < images->count; image++)
        if (image != reference)
            distances[count++] = distance_between(search, image, reference);
    const float mild = images->is_dark ? 1 : fmaxf(MILD, 3 * statistics_select(distances, count, 0.3));
    free(distances);
    for (int image = 0; image < images->count; image++) {
        const float distance = distance_between(search, image, reference);
        images->thumbnails[image].is_odd = distance > 1 || (distance > mild && stands_alone(search, image));
        images->odd_count += images->thumbnails[image].is_odd;
    }
    images->usual_level = images->thumbnails[reference].level;
    return true;
}

bool odd_images_mark(const struct workbench *bench, struct field_images *images, struct error *error)
{
    const struct scan *scan = bench->scan;
    struct search search = {
        scan, images,
        .least_dark_scale =
            strstr(scan->darks.count ? scan->darks.stored_type : "", "int") ? LEAST_GROSS_DARK : 0};
    images->usual_level = images->thumbnails[0].level;
    int agreeing = 1;
    while (agreeing < images->count && distance_between(&search, 0, agreeing) <= (images->is_dark ? 1 : MILD))
        agreeing++;
    if (agreeing == images->count)
        return true;
    if (!image_pass_run(bench, &(struct image_pass){&scan->projections, 1, take_view, NULL, &search}, error))
        return false;
    const int candidates = int_min(images->count, MOST_CANDIDATES);
    int reference = 0;
    for (int i = 1; i < candidates; i++) {
        const int image = part_of(images->count, candidates, i).first;
        reference = is_better_reference(&search, image, reference) ? image : reference;
    }
    return mark_against(&search, reference, images, error);
}
