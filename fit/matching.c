/* Both images are band-passed, which removes noise and aliasing above, and flicker, scatter and truncation
 * below. Two more parts of the residual are removed before the shift is fitted: the reprojection's blur and
 * gain, for each view; and the mean over the views, which holds ring artefacts and most cone artefacts. */
#include "fit/matching.h"

#include <stdlib.h>
#include <string.h>

/* The band lies between Gaussians of these widths, in coarse pixels. */
static const double SIGMAS_PX[2] = {1, 4};

/* Added to the Hessian of the offset and the tilt, as a share of what it would be if the fixed pattern
 * counted. */
static const double SHARED_DAMPING = 0.05;

static const double MOST_SHARPENING = 2;

enum {
    MOST_REACH = 9,
    LEAST_STRIP_PX = 3,
    CHUNKS = 32, /* sums over the views are made in so many parts, whatever the number of threads */
    LANES = 8,
};

/* A thread's images. */
enum { RESIDUAL, PREDICTED, GAIN, BLUR_ACROSS, BLUR_DOWN, ACROSS, DOWN, TILT, SPARE, OTHER_SPARE, IMAGES };

struct chunk_sums {
    double squares, offset[2], tilt[2]; /* gradient, Hessian */
    double tilt_as_shifts;              /* the part of its Hessian that the views' shifts could mimic */
};

struct matcher {
    const struct coarse_stack *stack;
    const float *reprojected;
    struct span rows;
    int columns;
    size_t pixels;
    double axis_px[2], aspect; /* a pixel's height over its width */
    int reach[2];
    float weights[2][2 * MOST_REACH + 1];
    float *
        means; /* for each chunk, its share of the mean RESIDUAL and PREDICTED; then the whole in the first */
    struct chunk_sums sums[CHUNKS];
    struct match *match;
};

/* In several lanes, so that it vectorises without changing the order of the sums. */
static double dot(const float *a, const float *b, size_t count)
{
    float lanes[LANES] = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] += a[i + lane] * b[i + lane];
    double sum = 0;
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

static void add_scaled(float *restrict to, float factor, const float *restrict from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

/* Adds `sign` times the image, blurred with one of the two Gaussians. Its edges are repeated. `padded` has
 * room for a row and the reach on both sides. */
static void add_blurred(const struct matcher *matcher, int which, float sign, const float *image,
                        float *padded, float *sum)
{
    const int reach = matcher->reach[which], rows = matcher->rows.count;
    const size_t columns = (size_t)matcher->columns;
    const float *weights = matcher->weights[which];
    for (int row = 0; row < rows; row++, sum += columns) {
        memset(padded + reach, 0, columns * sizeof *padded);
        for (int tap = -reach; tap <= reach; tap++)
            add_scaled(padded + reach, weights[tap + reach],
                       image + columns * (size_t)int_clamp(row + tap, 0, rows - 1), columns);
        for (int i = 0; i < reach; i++) {
            padded[i] = padded[reach];
            padded[columns + (size_t)(reach + i)] = padded[columns + (size_t)reach - 1];
        }
        for (int tap = 0; tap <= 2 * reach; tap++)
            add_scaled(sum, sign * weights[tap], padded + tap, columns);
    }
}

static void band_pass(const struct matcher *matcher, const float *image, float *padded, float *result)
{
    memset(result, 0, matcher->pixels * sizeof *result);
    add_blurred(matcher, 0, 1, image, padded, result);
    add_blurred(matcher, 1, -1, image, padded, result);
}

/* From images[PREDICTED]: how it changes with each parameter. They are 0 on the image's border. */
static void differentiate(const struct matcher *matcher, float *const images[IMAGES])
{
    const int columns = matcher->columns, rows = matcher->rows.count;
    const float aspect = (float)matcher->aspect;
    const float left_px = (float)(-(columns - 1) / 2.0 - matcher->axis_px[0]);
    memset(images[GAIN], 0, (size_t)(SPARE - GAIN) * matcher->pixels * sizeof(float));
    for (int row = rows > 2; row < rows - (rows > 2); row++) {
        const size_t first = (size_t)row * (size_t)columns;
        const float *here = images[PREDICTED] + first, *above = rows > 2 ? here - columns : here,
                    *below = rows > 2 ? here + columns : here;
        const float down_px =
            (float)(matcher->rows.first + row - (matcher->stack->rows - 1) / 2.0 - matcher->axis_px[1]);
        for (int i = 1; i < columns - 1; i++) {
            const float across = (here[i - 1] - here[i + 1]) / 2, down = (above[i] - below[i]) / 2;
            const size_t at = first + (size_t)i;
            images[GAIN][at] = here[i];
            images[BLUR_ACROSS][at] = here[i - 1] - 2 * here[i] + here[i + 1];
            images[BLUR_DOWN][at] = above[i] - 2 * here[i] + below[i];
            images[ACROSS][at] = across;
            images[DOWN][at] = down;
            images[TILT][at] = (left_px + (float)i) / aspect * down - down_px * aspect * across;
        }
    }
}

/* The reprojection is more blurred than the measured image, and a central difference blurs again. Both make
 * the shift come out too long, which these factors on the gradients undo: 1 + (g, dr) / (g, g) for a gradient
 * g and a residual r, where (g, dr) = -(dg, r); and w / sin w, about 1 + w^2 / 6, at the mean frequency w. */
static void sharpen_gradients(const struct matcher *matcher, float *const images[IMAGES])
{
    const size_t pixels = matcher->pixels;
    for (int side = 0; side < 2; side++) {
        float *gradient = images[ACROSS + side];
        const float *curvature = images[BLUR_ACROSS + side];
        const double squares = dot(gradient, gradient, pixels);
        const double factor = (1 + fmax(-dot(curvature, images[RESIDUAL], pixels) / squares, 0)) *
                              (1 + dot(curvature, curvature, pixels) / squares / 6);
        const float bounded = (float)fmin(factor, MOST_SHARPENING);
        for (size_t i = 0; i < pixels; i++)
            gradient[i] *= bounded;
    }
}

/* Fills the images of one view. The gain and the blurs leave the residual by Gram-Schmidt. */
static void compare(const struct matcher *matcher, int view, float *const images[IMAGES])
{
    const size_t pixels = matcher->pixels, first = (size_t)matcher->rows.first * (size_t)matcher->columns;
    const float *predicted = matcher->reprojected + coarse_pixels(matcher->stack) * (size_t)view + first;
    memcpy(images[SPARE], coarse_image(matcher->stack, view) + first, pixels * sizeof(float));
    add_scaled(images[SPARE], -1, predicted, pixels);
    band_pass(matcher, images[SPARE], images[OTHER_SPARE], images[RESIDUAL]);
    band_pass(matcher, predicted, images[OTHER_SPARE], images[PREDICTED]);
    differentiate(matcher, images);
    sharpen_gradients(matcher, images);
    const double least = 1e-6 * dot(images[GAIN], images[GAIN], pixels);
    for (int i = GAIN; i <= BLUR_DOWN; i++) {
        const double squares = dot(images[i], images[i], pixels);
        for (int j = i + 1; squares > least && j <= BLUR_DOWN + 1; j++) {
            float *other = images[j <= BLUR_DOWN ? j : RESIDUAL];
            add_scaled(other, (float)(-dot(other, images[i], pixels) / squares), images[i], pixels);
        }
    }
}

static float *allocate_images(const struct matcher *matcher, float *images[IMAGES])
{
    float *memory = malloc((IMAGES * matcher->pixels + 2 * (size_t)MOST_REACH) * sizeof *memory);
    for (int i = 0; memory && i < IMAGES; i++)
        images[i] = memory + (size_t)i * matcher->pixels;
    return memory;
}

static struct span views_of_chunk(const struct matcher *matcher, int chunk)
{
    const int64_t count = matcher->stack->view_count;
    return span_between((int)(count * chunk / CHUNKS), (int)(count * (chunk + 1) / CHUNKS));
}

static bool average_chunk(void *context, int chunk, int thread, struct error *error)
{
    (void)thread;
    const struct matcher *matcher = context;
    float *images[IMAGES], *memory = allocate_images(matcher, images);
    if (!memory)
        return OUT_OF_MEMORY(error, "the drift");
    const struct span views = views_of_chunk(matcher, chunk);
    for (int view = views.first; view < span_end(views); view++) {
        compare(matcher, view, images);
        add_scaled(matcher->means + 2 * matcher->pixels * (size_t)chunk,
                   1 / (float)matcher->stack->view_count, memory, 2 * matcher->pixels);
    }
    free(memory);
    return true;
}

static void sum_strips(const struct matcher *matcher, float *const images[IMAGES], struct view_match *match)
{
    const int rows = matcher->rows.count;
    const size_t columns = (size_t)matcher->columns;
    const int strips[2] = {int_clamp(matcher->columns / LEAST_STRIP_PX, 2, MOST_STRIPS),
                           int_clamp(rows / LEAST_STRIP_PX, 2, MOST_STRIPS)};
    float *gradients = memset(images[SPARE], 0, columns * sizeof(float)),
          *hessians = memset(images[OTHER_SPARE], 0, columns * sizeof(float));
    for (int row = 0; row < rows; row++) {
        const size_t first = (size_t)row * columns;
        const float *residual = images[RESIDUAL] + first, *across = images[ACROSS] + first,
                    *down = images[DOWN] + first;
        for (size_t i = 0; i < columns; i++) {
            gradients[i] += residual[i] * across[i];
            hessians[i] += across[i] * across[i];
        }
        struct shift_sums *strip = &match->strips[1][row * strips[1] / rows];
        strip->gradient += (float)dot(residual, down, columns);
        strip->hessian += (float)dot(down, down, columns);
    }
    for (size_t i = 0; i < columns; i++) {
        struct shift_sums *strip = &match->strips[0][i * (size_t)strips[0] / columns];
        strip->gradient += gradients[i];
        strip->hessian += hessians[i];
    }
}

static bool match_chunk(void *context, int chunk, int thread, struct error *error)
{
    (void)thread;
    struct matcher *matcher = context;
    float *images[IMAGES], *memory = allocate_images(matcher, images);
    if (!memory)
        return OUT_OF_MEMORY(error, "the drift");
    const size_t pixels = matcher->pixels;
    const struct span views = views_of_chunk(matcher, chunk);
    struct chunk_sums *sums = &matcher->sums[chunk];
    for (int view = views.first; view < span_end(views); view++) {
        compare(matcher, view, images);
        add_scaled(images[RESIDUAL], -1, matcher->means, pixels);
        sum_strips(matcher, images, &matcher->match->views[view]);
        const struct shift_sums across = match_total(&matcher->match->views[view], 0);
        sums->squares += dot(images[RESIDUAL], images[RESIDUAL], pixels);
        sums->offset[0] += across.gradient;
        sums->offset[1] += across.hessian;
        sums->tilt[0] += dot(images[RESIDUAL], images[TILT], pixels);
        sums->tilt[1] += dot(images[TILT], images[TILT], pixels);
        for (int side = 0; side < 2; side++) {
            const struct shift_sums total = match_total(&matcher->match->views[view], side);
            const double product = dot(images[TILT], images[ACROSS + side], pixels),
                         shift = total.hessian > 0 ? product / total.hessian : 0;
            sums->tilt[0] -= shift * total.gradient;
            sums->tilt_as_shifts += shift * product;
        }
    }
    free(memory);
    return true;
}

/* `fixed` is the part of the Hessian that the mean image or the shifts account for. */
static double shared_step(const double sums[2], double fixed)
{
    return sums[1] > 0 ? sums[0] / (fmax(sums[1] - fixed, 0) + SHARED_DAMPING * sums[1]) : 0;
}

static bool sum_chunks(const struct matcher *matcher, struct error *error)
{
    float *images[IMAGES], *memory = allocate_images(matcher, images);
    if (!memory)
        return OUT_OF_MEMORY(error, "the drift");
    struct chunk_sums all = {0};
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        all.squares += matcher->sums[chunk].squares;
        all.tilt_as_shifts += matcher->sums[chunk].tilt_as_shifts;
        for (int i = 0; i < 2; i++) {
            all.offset[i] += matcher->sums[chunk].offset[i];
            all.tilt[i] += matcher->sums[chunk].tilt[i];
        }
    }
    const size_t pixels = matcher->pixels;
    struct match *match = matcher->match;
    memcpy(images[PREDICTED], matcher->means + pixels, pixels * sizeof(float));
    differentiate(matcher, images);
    match->squares = all.squares;
    match->offset_px =
        shared_step(all.offset, match->view_count * dot(images[ACROSS], images[ACROSS], pixels));
    match->tilt_rad = shared_step(
        all.tilt, fmax(match->view_count * dot(images[TILT], images[TILT], pixels), all.tilt_as_shifts));
    free(memory);
    return true;
}

static void set_weights(struct matcher *matcher, int which)
{
    const int reach = matcher->reach[which] = (int)(2.25 * SIGMAS_PX[which]);
    double weights[2 * MOST_REACH + 1], total = 0;
    for (int tap = 0; tap <= 2 * reach; tap++)
        total += weights[tap] = exp(-0.5 * pow((tap - reach) / SIGMAS_PX[which], 2));
    for (int tap = 0; tap <= 2 * reach; tap++)
        matcher->weights[which][tap] = (float)(weights[tap] / total);
}

bool match_views(const struct fit_context *context, const struct coarse_stack *stack,
                 const float *reprojected, struct span rows, const struct pose *pose, struct match *match,
                 struct error *error)
{
    const size_t pixels = (size_t)rows.count * (size_t)stack->columns;
    *match =
        (struct match){stack->view_count, .views = calloc((size_t)stack->view_count, sizeof *match->views)};
    struct matcher matcher = {stack,
                              reprojected,
                              rows,
                              stack->columns,
                              pixels,
                              .aspect = vector_length(pose->row) / vector_length(pose->column),
                              .means = calloc(2 * pixels * CHUNKS, sizeof(float)),
                              .match = match};
    pose_axis_point(pose, matcher.axis_px);
    set_weights(&matcher, 0);
    set_weights(&matcher, 1);
    bool ok = ((match->views && matcher.means) || OUT_OF_MEMORY(error, "the drift")) &&
              pool_run(context->pool, average_chunk, &matcher, CHUNKS, error);
    for (size_t chunk = 1; ok && chunk < CHUNKS; chunk++)
        add_scaled(matcher.means, 1, matcher.means + 2 * pixels * chunk, 2 * pixels);
    ok = ok && pool_run(context->pool, match_chunk, &matcher, CHUNKS, error) && sum_chunks(&matcher, error);
    free(matcher.means);
    return ok;
}

void match_free(struct match *match)
{
    free(match->views);
    match->views = NULL;
}

struct shift_sums match_total(const struct view_match *view, int side)
{
    struct shift_sums total = {0};
    for (int i = 0; i < MOST_STRIPS; i++) {
        total.gradient += view->strips[side][i].gradient;
        total.hessian += view->strips[side][i].hessian;
    }
    return total;
}
