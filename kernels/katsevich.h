/* The steps of Katsevich's filter that act on single values; methods/fdk/katsevich.c has the formula. The CPU
 * and the CUDA back end both compile this file, and take a view through four steps:
 *
 * 1. the row filter with katsevich_weighting_row(), which gives a weighted image;
 * 2. derivative_on_line(), from that image and the previous view's;
 * 3. the row filter with katsevich_convolving_row(), along those lines;
 * 4. value_from_lines(), which gives the filtered view. */
#ifndef FDK_KERNELS_KATSEVICH_H
#define FDK_KERNELS_KATSEVICH_H

#include "kernels/row.h"

#include <float.h>

/* Below the greatest half float. */
#define MOST_FILTERED_VALUE 60000.0f

static inline struct row_parameters katsevich_weighting_row(const struct parameters *parameters)
{
    struct row_parameters row = parameters->row;
    row.kept_columns = parameters->lines.columns;
    row.skips_ramp = true;
    return row;
}

/* Element i of a line lies between the weighted image's columns i and i + 1. The last is 0. */
static inline struct row_parameters katsevich_convolving_row(const struct parameters *parameters)
{
    struct row_parameters row = {
        .columns = parameters->lines.columns.count, .rows = parameters->lines.count, .type = SAMPLE_FLOAT32};
    row.uniform_gain.inverse_flat = 1;
    row.attenuation_limit = FLT_MAX;
    row.filtered_rows = row.rows;
    row.row_reach.count = 1;
    row.transform_length = parameters->row.transform_length;
    row.kept_columns.count = row.columns;
    return row;
}

/* psi cot psi, within 1% up to 2.2, and its slope. */
PORTABLE float kappa_slope(float psi, float *derivative)
{
    const float square = psi * psi, zero = 1 - 0.40528473f * square, rest = 1 - 0.0294f * square,
                per_pole = 1 / (1 - 0.10132118f * square), value = zero * rest * per_pole;
    *derivative = 2 * psi * (0.10132118f * value - 0.40528473f * rest - 0.0294f * zero) * per_pole;
    return value;
}

/* A view, with what its filter needs to know. */
struct katsevich_view {
    const struct row_parameters *row;
    const struct kappa_lines *lines;
    const struct view_weights *weights;
    const struct helix_view *helix;
};

/* The previous view's weighted image, on this view's detector. */
PORTABLE float previous_at(const struct katsevich_view *view, const float *image, int index, int row)
{
    const struct span columns = view->lines->columns;
    if (view->helix->is_rigid)
        return image[(size_t)row * columns.count + index];
    const float middles[2] = {0.5f * (float)(view->row->columns - 1) - (float)columns.first,
                              0.5f * (float)(view->row->filtered_rows - 1)};
    float mapped[3];
    for (int i = 0; i < 3; i++) {
        const float *line = view->helix->to_previous[i];
        mapped[i] = line[0] * ((float)index - middles[0]) + line[1] * ((float)row - middles[1]) + line[2];
    }
    const struct interval across = interval_at(mapped[0] / mapped[2] + middles[0], columns.count),
                          down = interval_at(mapped[1] / mapped[2] + middles[1], view->row->filtered_rows);
    const float *above = image + (size_t)down.first * columns.count,
                *below = image + (size_t)down.second * columns.count;
    return between(between(above[across.first], above[across.second], across.share),
                   between(below[across.first], below[across.second], across.share), down.share);
}

/* The derivative along the source's path at a fixed direction, by the chain rule, from the eight samples
 * round a point of a kappa line. */
PORTABLE float derivative_on_line(const struct katsevich_view *view, const float *own, const float *previous,
                                  int line, int index)
{
    const struct kappa_lines *lines = view->lines;
    const struct helix_view *helix = view->helix;
    if (helix->scale == 0 || index + 1 >= lines->columns.count)
        return 0;
    const float(*ray)[3] = view->weights->ray;
    const float psi = ((float)line - 0.5f * (float)(lines->count - 1)) * lines->step_rad;
    float unused, plane[3];
    const float slope = kappa_slope(psi, &unused);
    for (int i = 0; i < 3; i++)
        plane[i] = ray[2][i] - helix->climb * (psi * ray[1][i] + slope * ray[0][i]);
    const float u = (float)(lines->columns.first + index) + 1 - 0.5f * (float)view->row->columns,
                v = -(plane[0] * u + plane[2]) / plane[1];
    const struct interval down =
        interval_at(v + 0.5f * (float)(view->row->filtered_rows - 1), view->row->filtered_rows);

    float means[2], by_column[2], by_view[2];
    for (int i = 0; i < 2; i++) {
        const int row = i ? down.second : down.first;
        const float *pair = own + (size_t)row * lines->columns.count + index;
        const float left = previous_at(view, previous, index, row),
                    right = previous_at(view, previous, index + 1, row);
        means[i] = 0.25f * ((pair[0] + pair[1]) + (left + right));
        by_column[i] = 0.5f * ((pair[1] - pair[0]) + (right - left));
        by_view[i] = 0.5f * ((pair[0] - left) + (pair[1] - right));
    }
    const float along = ray[0][0] * u + ray[0][1] * v + ray[0][2],
                inwards = fmaxf(ray[1][0] * u + ray[1][1] * v + ray[1][2], 0.01f);
    float moves[3];
    for (int i = 0; i < 3; i++)
        moves[i] = helix->to_pixel[i][0] * inwards - helix->to_pixel[i][1] * along;
    const float by_turning = (moves[0] - u * moves[2]) * between(by_column[0], by_column[1], down.share) +
                             (moves[1] - v * moves[2]) * (means[1] - means[0]) +
                             along / inwards * between(means[0], means[1], down.share);
    return helix->scale * (between(by_view[0], by_view[1], down.share) + helix->step_rad * by_turning) /
           inwards;
}

PORTABLE float window_edge(float inside)
{
    const float t = clamp_float(inside + 0.5f, 0, 1);
    return t * t * (3 - 2 * t);
}

/* A filtered pixel: the difference of the convolved line through it, times the Tam-Danielsson window.
 * Newton's method finds that line. */
PORTABLE float value_from_lines(const struct katsevich_view *view, const float *convolved, int kept,
                                int filtered_row)
{
    const struct kappa_lines *lines = view->lines;
    const struct helix_view *helix = view->helix;
    const int column = view->row->kept_columns.first + kept;
    const struct view_ray ray = view_ray_at(view->row, view->weights, column, filtered_row);
    if (helix->scale == 0 || !(ray.inwards > 0))
        return 0;
    const float tangent = ray.along / ray.inwards, height = ray.up / (ray.inwards * helix->climb),
                fan_rad = quick_angle(ray.along, ray.inwards);
    float window = 1;
    for (int side = 0; side < 2; side++) {
        const float *terms = helix->chords[side];
        const float edge =
            0.5f * (1 + tangent * tangent) * (terms[0] + fan_rad * (terms[1] + fan_rad * terms[2]));
        window *= window_edge((side ? edge - height : height - edge) / helix->feather);
    }
    if (window == 0)
        return 0;
    const float most_psi = 0.5f * (float)(lines->count - 1) * lines->step_rad;
    float psi = clamp_float(height - tangent, -most_psi, most_psi);
    for (int step = 0; step < 3; step++) {
        float derivative;
        const float miss = psi + tangent * kappa_slope(psi, &derivative) - height;
        psi = clamp_float(psi - miss / fmaxf(1 + tangent * derivative, 0.2f), -most_psi, most_psi);
    }
    const struct interval down = interval_at((psi + most_psi) / lines->step_rad, lines->count);
    const int index = column - lines->columns.first;
    const float *above = convolved + (size_t)down.first * lines->columns.count + index,
                *below = convolved + (size_t)down.second * lines->columns.count + index;
    return clamp_float(window * between(above[0] - above[-1], below[0] - below[-1], down.share),
                       -MOST_FILTERED_VALUE, MOST_FILTERED_VALUE);
}

#endif
