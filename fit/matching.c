/* The images are band-passed. Resampling removes noise and aliasing above the band, and a high-pass removes
 * flicker, scatter and truncation below it. The band reaches far down, since only the lowest frequencies
 * show a shift that changes slowly with the angle. */
#include "fit/matching.h"

#include "align/balls/elimination.h"
#include "fit/reproject.h"
#include "geometry/orbit_analysis.h"

#include <stdlib.h>
#include <string.h>

/* The Gaussians' widths: for resampling, in the stack's pixels; for the high-pass, as a share of its width.
 */
static const double RESAMPLING_SIGMA_PX = 0.8, HIGH_PASS_SIGMA = 0.11;

/* The residual's mean over the views holds ring artefacts and most cone artefacts, so only this share of it
 * is kept. It is all that shows the centre of rotation of a round sample. */
static const float MEAN_SHARE = 0.25F;

/* With more columns for each view of a turn, a reprojection shows mostly the streaks of its own view. */
static const double MOST_COLUMNS_PER_VIEW = 0.7;

enum {
    LEAST_COLUMNS = 20,
    LEAST_ROWS = 12,
    /* The volume fades at its top and bottom, which would look like an edge that never moves. So the first
     * and the last row are repeated this often. */
    PADDING_ROWS = 2,
    TRUNCATED_COLUMNS = 2, /* at a truncated side, these are not compared */
};

bool matcher_open(const struct fit_context *context, const struct coarse_stack *source,
                  const struct pose *scan_poses, int most_views, int most_columns, struct matcher *matcher,
                  struct error *error)
{
    const size_t count = (size_t)int_min(most_views, source->view_count);
    *matcher = (struct matcher){context,
                                source,
                                scan_poses,
                                *source,
                                .matches = calloc(count, sizeof *matcher->matches),
                                .poses = calloc(count, sizeof *matcher->poses)};
    struct coarse_stack *stack = &matcher->stack;
    stack->view_count = (int)count;
    stack->values = NULL;
    stack->views = calloc(count, sizeof *stack->views);
    if (!matcher->matches || !matcher->poses || !stack->views)
        return OUT_OF_MEMORY(error, "the drift");
    for (size_t image = 0; image < count; image++) {
        stack->views[image] = (int)(image * (size_t)source->view_count / count);
        matcher->poses[image] = coarse_pose(source, scan_poses[stack->views[image]]);
    }
    struct orbit orbit;
    if (!orbit_analyse(matcher->poses, (int)count, source->columns, source->rows, &orbit, error))
        return false;
    const double resolved = fmax(MOST_COLUMNS_PER_VIEW * 2 * M_PI / orbit.step_rad, LEAST_COLUMNS);
    orbit_free(&orbit);
    stack->columns = (int)fmin(resolved, int_min(most_columns, source->columns));
    matcher->bin[0] = (double)source->columns * source->spec.bin[0] / stack->columns;
    const int height_px = source->rows * source->spec.bin[1];
    const int rows =
        int_min(int_clamp((int)(height_px / matcher->bin[0]), LEAST_ROWS, most_columns / 2), source->rows);
    matcher->bin[1] = (double)height_px / rows;
    stack->rows = rows + 2 * PADDING_ROWS;
    matcher_set_frame(matcher, NULL);
    const size_t bytes = count * coarse_pixels(stack) * sizeof(float);
    stack->values = malloc(bytes);
    matcher->reprojected = malloc(bytes);
    matcher->residual = malloc(bytes);
    return (stack->values && matcher->reprojected && matcher->residual) || OUT_OF_MEMORY(error, "the drift");
}

void matcher_close(struct matcher *matcher)
{
    coarse_free(&matcher->stack);
    free(matcher->residual);
    free(matcher->matches);
    free(matcher->poses);
    free(matcher->reprojected);
}

/* The wider the cone, the more of the outer rows cross voxels that only some views have seen. */
void matcher_set_frame(struct matcher *matcher, const struct motion *motion)
{
    const struct coarse_stack *stack = &matcher->stack;
    double most[2] = {0};
    for (int side = 0; motion && side < 2; side++)
        for (int view = 0; view < matcher->source->view_count; view++)
            most[side] = fmax(most[side], fabs(motion->shifts_px[side][view]) / matcher->bin[side]);
    const struct pose *pose = matcher->scan_poses;
    const double half_fan =
        stack->columns * matcher->bin[0] / 2 * vector_length(pose->column) / pose_detector_distance_mm(pose);
    const int rows = stack->rows - 2 * PADDING_ROWS;
    const int across = (int)fmin(most[0] + TRUNCATED_COLUMNS + 0.5, stack->columns / 4.0),
              down = PADDING_ROWS + (int)fmin(most[1] + rows * half_fan / 3 + 1.5, rows / 3.0);
    matcher->frame[0] =
        span_between(across * stack->is_truncated[0], stack->columns - across * stack->is_truncated[1]);
    matcher->frame[1] = span_between(down, stack->rows - down);
}

/* Where an image is sampled along one side: `count` Gaussian means, about first + i step. */
struct sampling {
    int count;
    double first, step, sigma;
};

/* Samples down `rows` rows of `width` values, and stores the result transposed. The outer rows are repeated.
 * `sums` has room for a row. */
static void sample_rows(const float *restrict from, int rows, int width, struct sampling sampling,
                        float *restrict sums, float *restrict to)
{
    for (int i = 0; i < sampling.count; i++) {
        const double place = sampling.first + i * sampling.step, reach = 3.5 * sampling.sigma;
        float total = 0;
        memset(sums, 0, (size_t)width * sizeof *sums);
        for (int row = (int)ceil(place - reach); row <= place + reach; row++) {
            /* This polynomial is close to a Gaussian, and falls to 0 smoothly, as a small shift needs. */
            const float distance = (float)((row - place) / reach), root = 1 - distance * distance;
            const float weight = root * root * root * root * root;
            const float *values = from + (size_t)int_clamp(row, 0, rows - 1) * (size_t)width;
            for (int column = 0; column < width; column++)
                sums[column] += weight * values[column];
            total += weight;
        }
        for (int column = 0; column < width; column++)
            to[(size_t)column * (size_t)sampling.count + (size_t)i] = sums[column] / total;
    }
}

/* One pass over the images of a matcher. */
struct pass {
    const struct matcher *matcher;
    void (*visit)(const struct pass *pass, int image, float *scratch);
    const float *measured;
    float *reprojected, *residual;
    const struct motion *motion;
    double (*normals)[9];
};

/* The scratch memory of a visit holds so many images of this size. */
enum { SCRATCH_IMAGES = 5 };

static size_t scratch_pixels(const struct matcher *matcher)
{
    return (size_t)matcher->source->columns * (size_t)(matcher->source->rows + 2 * PADDING_ROWS);
}

static bool visit_image(void *context, int image, int thread, struct error *error)
{
    (void)thread;
    const struct pass *pass = context;
    float *scratch = malloc(SCRATCH_IMAGES * scratch_pixels(pass->matcher) * sizeof *scratch);
    if (!scratch)
        return OUT_OF_MEMORY(error, "the drift");
    pass->visit(pass, image, scratch);
    free(scratch);
    return true;
}

static bool run_pass(struct pass *pass, void (*visit)(const struct pass *pass, int image, float *scratch),
                     struct error *error)
{
    pass->visit = visit;
    return pool_run(pass->matcher->context->pool, visit_image, pass, pass->matcher->stack.view_count, error);
}

/* Takes two scratch images. */
static void resample(const struct matcher *matcher, const float *from, int columns, int rows,
                     const struct sampling samplings[2], float *scratch, float *to)
{
    float *transposed = scratch + scratch_pixels(matcher);
    sample_rows(from, rows, columns, samplings[1], scratch, transposed);
    sample_rows(transposed, columns, samplings[1].count, samplings[0], scratch, to);
}

static void move_back(const struct pass *pass, int image, float *scratch)
{
    const struct matcher *matcher = pass->matcher;
    const struct coarse_stack *source = matcher->source, *stack = &matcher->stack;
    const int view = stack->views[image], from[2] = {source->columns, source->rows},
              to[2] = {stack->columns, stack->rows};
    struct sampling samplings[2];
    for (int side = 0; side < 2; side++) {
        const double step = matcher->bin[side] / source->spec.bin[side],
                     shift = pass->motion ? pass->motion->shifts_px[side][view] / source->spec.bin[side] : 0;
        samplings[side] = (struct sampling){to[side], (from[side] - 1 - (to[side] - 1) * step) / 2 + shift,
                                            step, RESAMPLING_SIGMA_PX * step};
    }
    resample(matcher, coarse_image(source, view), from[0], from[1], samplings, scratch,
             stack->values + coarse_pixels(stack) * (size_t)image);
}

/* From an image of the stack to one of the frame. Takes three scratch images. */
static void high_pass(const struct matcher *matcher, const float *image, float *scratch, float *result)
{
    const struct span *frame = matcher->frame;
    const size_t columns = (size_t)frame[0].count;
    for (int row = 0; row < frame[1].count; row++)
        memcpy(result + columns * (size_t)row,
               image + (size_t)(frame[1].first + row) * (size_t)matcher->stack.columns + frame[0].first,
               columns * sizeof *result);
    const double sigma = HIGH_PASS_SIGMA * matcher->stack.columns;
    const struct sampling samplings[2] = {{frame[0].count, 0, 1, sigma}, {frame[1].count, 0, 1, sigma}};
    resample(matcher, result, frame[0].count, frame[1].count, samplings, scratch + scratch_pixels(matcher),
             scratch);
    for (size_t i = 0; i < matcher_frame_pixels(matcher); i++)
        result[i] -= scratch[i];
}

/* What a change adds to a pixel of an image of the stack, to first order; the edges are repeated. */
struct differences {
    float shift[2], sharpening[2];
};

static inline struct differences differences_at(const struct coarse_stack *stack, const float *image, int row,
                                                int column)
{
    const float *here = image + (size_t)row * (size_t)stack->columns + column;
    const float left = here[-(column > 0)], right = here[column + 1 < stack->columns];
    const float above = here[row > 0 ? -stack->columns : 0],
                below = here[row + 1 < stack->rows ? stack->columns : 0];
    return (struct differences){{(left - right) / 2, (above - below) / 2},
                                {2 * *here - left - right, 2 * *here - above - below}};
}

static void sum_sharpening(const struct pass *pass, int image, float *scratch)
{
    (void)scratch;
    const struct matcher *matcher = pass->matcher;
    const size_t first = coarse_pixels(&matcher->stack) * (size_t)image;
    for (int row = matcher->frame[1].first; row < span_end(matcher->frame[1]); row++)
        for (int column = matcher->frame[0].first; column < span_end(matcher->frame[0]); column++) {
            const size_t at = first + (size_t)row * (size_t)matcher->stack.columns + (size_t)column;
            const struct differences d =
                differences_at(&matcher->stack, pass->reprojected + first, row, column);
            const double equation[3] = {d.sharpening[0], d.sharpening[1],
                                        pass->measured[at] - pass->reprojected[at]};
            normal_add(3, pass->normals[image], equation, 1);
        }
}

/* Interpolation blurs the reprojection. Fits the multiples of its second differences that undo this. */
static bool fit_sharpening(struct matcher *matcher, struct pass *pass, struct error *error)
{
    const int count = matcher->stack.view_count;
    pass->normals = calloc((size_t)count, sizeof *pass->normals);
    const bool ok =
        (pass->normals || OUT_OF_MEMORY(error, "the drift")) && run_pass(pass, sum_sharpening, error);
    double normal[9] = {0}, factors[2] = {0};
    for (int i = 0; ok && i < 9 * count; i++)
        normal[i % 9] += pass->normals[i / 9][i % 9];
    normal[4] += 1e-3 * normal[0]; /* a single row has no differences down */
    const bool is_solved = normal_solve(3, normal, factors);
    for (int side = 0; side < 2; side++)
        matcher->sharpening[side] = is_solved ? fmin(fmax(factors[side], 0), 1) : 0;
    free(pass->normals);
    return ok;
}

/* Sharpens the reprojection in place, and high-passes what it leaves. */
static void subtract(const struct pass *pass, int image, float *scratch)
{
    const struct matcher *matcher = pass->matcher;
    const struct coarse_stack *stack = &matcher->stack;
    const size_t pixels = coarse_pixels(stack);
    const float factors[2] = {(float)matcher->sharpening[0], (float)matcher->sharpening[1]};
    const float *measured = pass->measured + pixels * (size_t)image;
    float *reprojected = pass->reprojected + pixels * (size_t)image, *left = scratch;
    for (int row = 0, i = 0; row < stack->rows; row++)
        for (int column = 0; column < stack->columns; column++, i++) {
            const struct differences d = differences_at(stack, reprojected, row, column);
            left[i] =
                measured[i] - reprojected[i] - factors[0] * d.sharpening[0] - factors[1] * d.sharpening[1];
        }
    for (size_t i = 0; i < pixels; i++)
        reprojected[i] = measured[i] - left[i];
    high_pass(matcher, left, scratch + scratch_pixels(matcher),
              pass->residual + matcher_frame_pixels(matcher) * (size_t)image);
}

static bool find_residual(struct pass *pass, struct error *error)
{
    const size_t pixels = matcher_frame_pixels(pass->matcher),
                 count = (size_t)pass->matcher->stack.view_count;
    float *sums = calloc(pixels, sizeof *sums);
    const bool ok = (sums || OUT_OF_MEMORY(error, "the drift")) && run_pass(pass, subtract, error);
    for (size_t image = 0; ok && image < count; image++)
        for (size_t i = 0; i < pixels; i++)
            sums[i] += pass->residual[image * pixels + i];
    for (size_t image = 0; ok && image < count; image++)
        for (size_t i = 0; i < pixels; i++)
            pass->residual[image * pixels + i] -= (1 - MEAN_SHARE) / (float)count * sums[i];
    free(sums);
    return ok;
}

static double half_width_px(const struct matcher *matcher)
{
    return matcher->stack.columns * matcher->bin[0] / 2;
}

/* What `amount` of a change adds to a reprojected image. That is used for having less noise than the
 * measured one. */
static void change_image(const struct matcher *matcher, int image, enum image_change change, double amount,
                         float *result)
{
    const struct coarse_stack *stack = &matcher->stack;
    const float *reprojected = matcher->reprojected + coarse_pixels(stack) * (size_t)image;
    const struct pose *pose = &matcher->poses[image];
    const double aspect = vector_length(pose->row) / vector_length(pose->column);
    double axis[2];
    pose_axis_point(pose, axis);
    for (int row = 0, i = 0; row < stack->rows; row++)
        for (int column = 0; column < stack->columns; column++, i++) {
            const struct differences d = differences_at(stack, reprojected, row, column);
            const double x = column - (stack->columns - 1) / 2.0 - axis[0],
                         y = row - (stack->rows - 1) / 2.0 - axis[1];
            result[i] = (float)(amount * (change == CHANGE_HARDENING ? reprojected[i] * reprojected[i]
                                          : change == CHANGE_TILT
                                              ? (x / aspect * d.shift[1] - y * aspect * d.shift[0]) /
                                                    half_width_px(matcher)
                                              : d.shift[change] / matcher->bin[change]));
        }
}

static void sum_strips(const struct pass *pass, int image, float *scratch)
{
    const struct matcher *matcher = pass->matcher;
    const size_t pixels = matcher_frame_pixels(matcher), columns = (size_t)matcher->frame[0].count;
    const float *residual = matcher->residual + pixels * (size_t)image;
    float *changed = scratch, *slopes = changed + scratch_pixels(matcher);
    struct image_match match = {0};
    for (int side = 0; side < 2; side++) {
        change_image(matcher, image, (enum image_change)side, 1, changed);
        high_pass(matcher, changed, slopes + scratch_pixels(matcher), slopes);
        for (int strip = 0; strip < STRIPS; strip++) {
            struct span part[2] = {{0, matcher->frame[0].count}, {0, matcher->frame[1].count}};
            part[side] = matcher_strip(matcher, side, strip);
            for (int row = part[1].first; row < span_end(part[1]); row++)
                for (int column = part[0].first; column < span_end(part[0]); column++) {
                    const size_t i = (size_t)row * columns + (size_t)column;
                    match.gradients[side][strip] += (double)slopes[i] * residual[i];
                    match.hessians[side][strip] += (double)slopes[i] * slopes[i];
                }
        }
    }
    for (size_t i = 0; i < pixels; i++)
        match.squares += (double)residual[i] * residual[i];
    matcher->matches[image] = match;
}

/* Turns the detector in its plane about the axis point, as geometry.axis_tilt_deg does. */
static struct pose tilted(struct pose pose, double tilt_rad)
{
    double axis_px[2];
    pose_axis_point(&pose, axis_px);
    pose = pose_cropped(pose, axis_px, 1);
    const double aspect = vector_length(pose.row) / vector_length(pose.column);
    const struct vector column = pose.column;
    pose.column = vector_step(vector_scale(column, cos(tilt_rad)), -sin(tilt_rad) / aspect, pose.row);
    pose.row = vector_step(vector_scale(pose.row, cos(tilt_rad)), sin(tilt_rad) * aspect, column);
    return pose_cropped(pose, (double[2]){-axis_px[0], -axis_px[1]}, 1);
}

bool matcher_compare(struct matcher *matcher, const struct motion *motion, struct error *error)
{
    const struct coarse_stack *stack = &matcher->stack, *source = matcher->source;
    const double tilt_rad = motion ? motion->tilt_px / half_width_px(matcher) : 0;
    for (int image = 0; image < stack->view_count; image++) {
        struct pose *pose = &matcher->poses[image];
        *pose = coarse_pose(source, tilted(matcher->scan_poses[stack->views[image]], tilt_rad));
        pose->column = vector_scale(pose->column, matcher->bin[0] / source->spec.bin[0]);
        pose->row = vector_scale(pose->row, matcher->bin[1] / source->spec.bin[1]);
    }
    struct pass pass = {matcher,         NULL, stack->values, matcher->reprojected, matcher->residual,
                        .motion = motion};
    const bool ok = run_pass(&pass, move_back, error) &&
                    reproject(matcher->context, stack, matcher->poses, NULL, matcher->reprojected, error) &&
                    fit_sharpening(matcher, &pass, error) && find_residual(&pass, error) &&
                    run_pass(&pass, sum_strips, error);
    matcher->squares = 0;
    for (int image = 0; ok && image < stack->view_count; image++)
        matcher->squares += matcher->matches[image].squares;
    return ok;
}

bool matcher_respond(const struct matcher *matcher, enum image_change change, const double *amounts,
                     float *response, struct error *error)
{
    struct coarse_stack changed = matcher->stack;
    const size_t pixels = coarse_pixels(&changed), all = pixels * (size_t)changed.view_count;
    changed.values = malloc(2 * all * sizeof *changed.values);
    if (!changed.values)
        return OUT_OF_MEMORY(error, "the drift");
    for (int image = 0; image < changed.view_count; image++)
        change_image(matcher, image, change, amounts ? amounts[changed.views[image]] : 1,
                     changed.values + pixels * (size_t)image);
    struct pass pass = {matcher, NULL, changed.values, changed.values + all, .residual = response};
    const bool ok = reproject(matcher->context, &changed, matcher->poses, NULL, pass.reprojected, error) &&
                    find_residual(&pass, error);
    free(changed.values);
    return ok;
}
