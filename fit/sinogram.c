#include "fit/sinogram.h"

#include "core/statistics.h"

#include <stdlib.h>

/* A little under 2, so that rounding does not decide about steps of 1 or 2 degrees. */
static const double MERGED_DEG = 1.999;

/* Lists the images by their angle from the first. Angles that never turn back are unwrapped, and keep their
 * order. Others are sorted round the circle, starting after the widest gap. Returns the sense of rotation. */
static int order_images(const struct pose *poses, int count, struct pose_angle *order, bool *is_monotonic)
{
    double least = 0, most = 0, turned = 0, widest = 0;
    int start = 0;
    for (int i = 0; i < count; i++) {
        const double gap =
            order[i].angle_rad - (i ? order[i - 1].angle_rad : order[count - 1].angle_rad - 2 * M_PI);
        start = gap > widest ? i : start;
        widest = fmax(widest, gap);
        const double step =
            i ? remainder(pose_angle_rad(&poses[i]) - pose_angle_rad(&poses[i - 1]), 2 * M_PI) : 0;
        least = fmin(least, step);
        most = fmax(most, step);
    }
    /* Long steps, such as the golden angle, sample the circle better than they sample the series. */
    *is_monotonic = fmin(-least, most) < 1e-9 && (most - least) < fmax(4 * widest, to_radians(15));
    const double start_rad = order[start].angle_rad;
    for (int i = 0; i < count; i++) {
        const double angle_rad = pose_angle_rad(&poses[i]);
        turned += i ? fabs(remainder(angle_rad - pose_angle_rad(&poses[i - 1]), 2 * M_PI)) : 0;
        order[i] =
            (struct pose_angle){*is_monotonic ? turned : fmod(angle_rad - start_rad + 2 * M_PI, 2 * M_PI), i};
    }
    return *is_monotonic && -least > most ? -1 : 1;
}

/* An upright detector that faces the axis, with the pixels of the mean pose. Its frame is that of angle 0. */
struct ideal_detector {
    double axis_px[2]; /* the column and the row of the central ray, from the first pixel */
    double pitch[2]; /* the tangent of the angle from one column to the next, and from one row to the next */
};

static struct pose at_angle_zero(const struct pose *pose)
{
    return pose_turned(*pose, -pose_angle_rad(pose));
}

static struct ideal_detector ideal_detector_of(const struct coarse_stack *stack, const struct pose *poses)
{
    struct pose mean = {0};
    for (int image = 0; image < stack->view_count; image++)
        mean = pose_blended(mean, at_angle_zero(&poses[image]), 1.0 / (image + 1));
    double place_px[2];
    pose_axis_point(&mean, place_px);
    const double distance_mm = pose_detector_distance_mm(&mean);
    return (struct ideal_detector){
        {place_px[0] + (stack->columns - 1) / 2.0, place_px[1] + (stack->rows - 1) / 2.0},
        {mean.column.x / distance_mm, mean.row.z / distance_mm}};
}

/* Bilinear interpolation. The outermost pixels are repeated beyond the image. */
static float pixel_at(const struct coarse_stack *stack, const float *image, double column, double row)
{
    const double x = fmin(fmax(column, 0), stack->columns - 1), y = fmin(fmax(row, 0), stack->rows - 1);
    const int right = (int)x + 1 < stack->columns, down = (int)y + 1 < stack->rows ? stack->columns : 0;
    const float *pixel = image + (int)y * stack->columns + (int)x;
    const float across = (float)(x - (int)x), top = pixel[0] + across * (pixel[right] - pixel[0]),
                bottom = pixel[down] + across * (pixel[down + right] - pixel[down]);
    return top + (float)(y - (int)y) * (bottom - top);
}

static double band_spacing(const struct coarse_stack *stack)
{
    return fmax((double)stack->rows / SINOGRAM_BANDS, 1);
}

static double band_middle(const struct coarse_stack *stack, int band)
{
    return (band + 0.5) * band_spacing(stack) - 0.5;
}

/* Resamples an image, whose pose is at angle 0, onto the ideal detector, and adds its rows to the bands with
 * triangular weights. */
static void add_bands(const struct coarse_stack *stack, const struct ideal_detector *ideal,
                      const float *image, const struct pose *pose, struct sinogram_pixel *view)
{
    const struct projector projector = pose_projector(pose);
    for (int row = 0; row < stack->rows; row++) {
        float weights[SINOGRAM_BANDS];
        for (int band = 0; band < SINOGRAM_BANDS; band++)
            weights[band] =
                band < stack->rows
                    ? (float)fmax(1.5 - fabs(row - band_middle(stack, band)) / band_spacing(stack), 0)
                    : 0;
        for (int column = 0; column < stack->columns; column++) {
            const struct vector ray = {(column - ideal->axis_px[0]) * ideal->pitch[0], 1,
                                       (row - ideal->axis_px[1]) * ideal->pitch[1]};
            const struct detector_point point = projector_map(&projector, vector_step(pose->source, 1, ray));
            const float value = pixel_at(stack, image, point.column_px + (stack->columns - 1) / 2.0,
                                         point.row_px + (stack->rows - 1) / 2.0);
            for (int band = 0; band < SINOGRAM_BANDS; band++)
                view[column].values[band] += weights[band] * value;
        }
    }
}

/* Each run of images in `order` that spans less than MERGED_DEG makes one view. */
struct merger {
    const struct coarse_stack *stack;
    const struct pose_angle *order;
    struct ideal_detector ideal;
    struct sinogram *sinogram;
    struct merged_view {
        struct span run;
        struct pose pose; /* the mean, at angle 0 */
    } * views;
};

static void list_runs(struct merger *merger, const struct pose *poses, int count)
{
    const struct coarse_stack *stack = merger->stack;
    const struct pose_angle *order = merger->order;
    struct sinogram *sinogram = merger->sinogram;
    for (int first = 0, end = 0; first < count; first = end) {
        struct pose pose = {0};
        double sum_deg = 0, place_px[2];
        for (; end < count && to_degrees(order[end].angle_rad - order[first].angle_rad) < MERGED_DEG; end++) {
            pose = pose_blended(pose, at_angle_zero(&poses[order[end].view]), 1.0 / (end - first + 1));
            sum_deg += to_degrees(order[end].angle_rad);
        }
        pose_axis_point(&pose, place_px);
        sinogram->wobble += (pow(place_px[0] + (stack->columns - 1) / 2.0 - merger->ideal.axis_px[0], 2) +
                             pow(place_px[1] + (stack->rows - 1) / 2.0 - merger->ideal.axis_px[1], 2)) *
                            (end - first) / count;
        merger->views[sinogram->view_count] = (struct merged_view){span_between(first, end), pose};
        sinogram->angles_deg[sinogram->view_count++] = sum_deg / (end - first);
    }
    for (int view = sinogram->view_count - 1; view >= 0; view--)
        sinogram->angles_deg[view] -= sinogram->angles_deg[0];
}

static bool merge_run(void *context, int view, int thread, struct error *error)
{
    (void)thread;
    const struct merger *merger = context;
    const struct coarse_stack *stack = merger->stack;
    const struct span run = merger->views[view].run;
    float *mean_image = calloc(coarse_pixels(stack), sizeof *mean_image);
    if (!mean_image)
        return OUT_OF_MEMORY(error, "the sinograms");
    for (int i = run.first; i < span_end(run); i++) {
        const float *image = coarse_image(stack, merger->order[i].view), share = 1 / (float)run.count;
        for (size_t pixel = 0; pixel < coarse_pixels(stack); pixel++)
            mean_image[pixel] += share * image[pixel];
    }
    add_bands(stack, &merger->ideal, mean_image, &merger->views[view].pose,
              merger->sinogram->pixels + (size_t)view * (size_t)stack->columns);
    free(mean_image);
    return true;
}

/* Fills in the errors, the noise and the mean. The first and the last view are extrapolated from, and nothing
 * beyond them bounds a sudden change. So they get twice their neighbour's errors, with the sign that adds up.
 */
static void estimate_errors(struct sinogram *sinogram)
{
    const int count = sinogram->view_count, columns = sinogram->columns;
    struct sinogram_pixel *mean = sinogram->pixels + (size_t)count * (size_t)columns;
    uint32_t random = 1;
    for (int view = 0; view < count; view++) {
        const int middle = int_clamp(view, 1, count - 2);
        const double *angle = sinogram->angles_deg + middle;
        const float later = (float)((angle[0] - angle[-1]) / (angle[1] - angle[-1])), earlier = 1 - later;
        random = view > 1 && view == middle ? random * 1664525 + 1013904223 : random;
        const float scale = (random >> 31 ? 1.0F : -1.0F) * (view == middle ? 1.0F : -2.0F) /
                            sqrtf(1 + earlier * earlier + later * later);
        const struct sinogram_pixel *at = sinogram_view(sinogram, middle);
        struct sinogram_pixel *own = sinogram->pixels + (size_t)view * (size_t)columns;
        double sum = 0;
        for (int column = 0; column < columns; column++)
            for (int band = 0; band < SINOGRAM_BANDS; band++) {
                const float value = own[column].values[band];
                own[column].errors[band] =
                    scale * (at[column].values[band] - earlier * at[column - columns].values[band] -
                             later * at[column + columns].values[band]);
                mean[column].values[band] += value / (float)count;
                const double slope = own[column].errors[band] - own[column - (column > 0)].errors[band];
                sum += slope * slope + 1e-6 * value * value;
            }
        sinogram->noise += fmax(sum / (columns * sinogram->band_count), 1e-20) / count;
    }
}

/* The slope along the row, over two columns on each side, of the values or the errors. */
static double wide_slope(const float *value)
{
    const ptrdiff_t next = sizeof(struct sinogram_pixel) / sizeof *value;
    return value[2 * next] + value[next] - value[0] - value[-next];
}

/* Jitter moves a whole view, so its errors are one random number and not one for each pixel. If a shift of
 * the view across and down explains a share f of the errors' squares, their sum over n pixels scatters as if
 * it had 1 / (f^2 + 2 / n) terms, against n / 2 for smoothed noise. */
static double independence_of(const struct sinogram *sinogram)
{
    const int last = sinogram->band_count - 1;
    double all = 1e-30, shifts = 0;
    for (int view = 0; view < sinogram->view_count; view++) {
        const struct sinogram_pixel *row = sinogram_view(sinogram, view);
        double products[2] = {0}, squares[2] = {1e-30, 1e-30};
        for (const struct sinogram_pixel *at = row + 2; at + 3 < row + sinogram->columns; at++)
            for (int band = 0; band <= last; band++) {
                const double error = wide_slope(&at->errors[band]);
                const double gradient[2] = {wide_slope(&at[1].values[band]) -
                                                wide_slope(&at[-1].values[band]),
                                            wide_slope(&at->values[int_min(band + 1, last)]) -
                                                wide_slope(&at->values[int_max(band - 1, 0)])};
                all += error * error;
                for (int k = 0; k < 2; k++) {
                    products[k] += error * gradient[k];
                    squares[k] += gradient[k] * gradient[k];
                }
            }
        shifts += products[0] * products[0] / squares[0] + products[1] * products[1] / squares[1];
    }
    return 1 / (1 + pow(shifts / all, 2) * sinogram->columns * sinogram->band_count / 2);
}

static double median_step_deg(const struct sinogram *sinogram, double *steps_deg)
{
    for (int view = 1; view < sinogram->view_count; view++)
        steps_deg[view - 1] = sinogram->angles_deg[view] - sinogram->angles_deg[view - 1];
    return statistics_quantile(steps_deg, (size_t)sinogram->view_count - 1, 0.5);
}

bool sinogram_create(struct pool *pool, const struct coarse_stack *stack, const struct pose *poses,
                     const bool *is_left_out, struct sinogram *sinogram, struct error *error)
{
    const size_t images = (size_t)stack->view_count;
    const struct ideal_detector ideal = ideal_detector_of(stack, poses);
    *sinogram =
        (struct sinogram){stack->columns, .band_count = int_min(stack->rows, SINOGRAM_BANDS),
                          .angles_deg = calloc(2 * images, sizeof(double)), .axis_px = ideal.axis_px[0]};
    struct pose_angle *order = poses_by_angle(poses, stack->view_count);
    struct merger merger = {stack, order, ideal, sinogram, NULL};
    int count = 0;
    if (order) {
        sinogram->pitch =
            order_images(poses, stack->view_count, order, &sinogram->is_monotonic) * ideal.pitch[0];
        pose_angles_sort(order, (int)images);
        const size_t most_views =
            size_min(images, (size_t)(to_degrees(order[images - 1].angle_rad) / MERGED_DEG) + 1);
        sinogram->pixels = calloc((most_views + 1) * (size_t)stack->columns, sizeof *sinogram->pixels);
        merger.views = calloc(most_views, sizeof *merger.views);
        for (size_t i = 0; i < images; i++)
            if (!is_left_out || !is_left_out[order[i].view])
                order[count++] = order[i];
    }
    bool ok =
        (sinogram->pixels && sinogram->angles_deg && merger.views) || OUT_OF_MEMORY(error, "the sinograms");
    if (ok)
        list_runs(&merger, poses, count);
    ok = ok && pool_run(pool, merge_run, &merger, sinogram->view_count, error);
    free(order);
    free(merger.views);
    if (!ok || sinogram->view_count < SINOGRAM_LEAST_VIEWS)
        return ok;
    estimate_errors(sinogram);
    sinogram->independence = independence_of(sinogram);
    sinogram->step_deg = median_step_deg(sinogram, sinogram->angles_deg + images);
    const double reach = fabs(ideal.pitch[0]) * fmax(ideal.axis_px[0], stack->columns - 1 - ideal.axis_px[0]);
    for (int band = 0; band < SINOGRAM_BANDS; band++)
        sinogram->climbs[band] =
            (float)(reach * fabs(band_middle(stack, band) - ideal.axis_px[1]) / band_spacing(stack));
    return true;
}

void sinogram_free(struct sinogram *sinogram)
{
    free(sinogram->pixels);
    free(sinogram->angles_deg);
    *sinogram = (struct sinogram){0};
}
