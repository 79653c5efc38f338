/* From line integrals to the input of the ramp filter, one value at a time: averaging and resampling of rows,
 * FDK's cosine weight, and the redundancy weights of short scans and offset detectors. methods/fdk/fdk.c
 * has the whole formula. The CPU and the CUDA back end both compile this file. */
#ifndef FDK_KERNELS_ROW_H
#define FDK_KERNELS_ROW_H

#include "kernels/pixel.h"

/* Above and below the image the outermost row is repeated, since a long object continues there. */
PORTABLE float attenuation_or_nearest(const struct row_parameters *parameters, const struct raw_band *band,
                                      float flux, int column, int row, enum pixel_status *status)
{
    const int nearest = row < 0 ? 0 : row < parameters->rows ? row : parameters->rows - 1;
    const float attenuation = attenuation_at(parameters, band, flux, column, nearest, status);
    *status = row == nearest ? *status : PIXEL_KEPT;
    return attenuation;
}

PORTABLE float box_weight(const struct row_box *box, int offset)
{
    return offset == box->reach || offset == -box->reach ? box->end_weight : box->inner_weight;
}

/* The weighted mean over the rows that a thick slice covers. The status is that of the middle pixel. */
PORTABLE float attenuation_in_box(const struct row_parameters *parameters, const struct raw_band *band,
                                  float flux, int column, int row, enum pixel_status *status)
{
    if (parameters->box.reach == 0)
        return attenuation_or_nearest(parameters, band, flux, column, row, status);
    float sum = 0;
    *status = PIXEL_KEPT;
    NOT_UNROLLED
    for (int offset = -parameters->box.reach; offset <= parameters->box.reach; offset++) {
        enum pixel_status row_status;
        sum += box_weight(&parameters->box, offset) *
               attenuation_or_nearest(parameters, band, flux, column, row + offset, &row_status);
        *status = offset == 0 ? row_status : *status;
    }
    return sum;
}

/* The value of a filtered row before weighting, interpolated down the column if the detector is resampled.
 * The status is that of the nearest pixel, so that each pixel is counted once. */
PORTABLE float attenuation_in_row(const struct row_parameters *parameters, const struct taps *column_taps,
                                  const struct raw_band *band, float flux, int column, int filtered_row,
                                  enum pixel_status *status)
{
    if (!parameters->is_resampled)
        return attenuation_in_box(parameters, band, flux, column, filtered_row + parameters->row_reach.first,
                                  status);
    const struct taps *taps = &column_taps[column];
    float sum = 0;
    for (int tap = 0; tap < TAP_COUNT; tap++) {
        enum pixel_status tap_status;
        sum += taps->weights[tap] * attenuation_in_box(parameters, band, flux, column,
                                                       filtered_row + taps->first + tap, &tap_status);
        if (tap == OWN_TAP)
            *status = tap_status;
    }
    return sum;
}

#define HALF_PI 1.57079632679f

/* The sine of an angle of up to pi / 2. This and quick_angle() are series without branches, which vectorise
 * on the CPU and take few instructions on a GPU. Their errors are below 5e-7. */
PORTABLE float quick_sine(float angle_rad)
{
    const float s = angle_rad * angle_rad, tail = 1.0f / 362880 - s * (1.0f / 39916800);
    return angle_rad * (1 - s * (1.0f / 6 - s * (1.0f / 120 - s * (1.0f / 5040 - s * tail))));
}

/* atan2(y, x), for x > 0. */
PORTABLE float quick_angle(float y, float x)
{
    /* Halving the angle twice leaves a tangent of at most 0.42, for which the series is short. */
    const float x_of_half = x + sqrtf(x * x + y * y);
    const float t = y / (x_of_half + sqrtf(x_of_half * x_of_half + y * y)), s = t * t;
    const float tail = 1.0f / 9 - s * (1.0f / 11 - s * (1.0f / 13 - s * (1.0f / 15)));
    return 4 * t * (1 - s * (1.0f / 3 - s * (1.0f / 5 - s * (1.0f / 7 - s * tail))));
}

/* S(a, b) = sin^2(pi / 2 * a / b), which rises smoothly from 0 at a = 0 to 1 at a = b, and is constant
 * outside. */
PORTABLE float fade_in(float part, float whole)
{
    if (part >= whole)
        return 1;
    const float sine = part > 0 ? quick_sine(HALF_PI * part / whole) : 0;
    return sine * sine;
}

/* The transition of an offset detector's weights. A ray and its opposite are sampled at different places, so
 * the part of a weight's spectrum beyond the Nyquist frequency does not cancel, and leaves ring artefacts
 * about the axis. For a narrow overlap, 6 t^5 - 15 t^4 + 10 t^3 replaces sin^2, since its spectrum falls off
 * faster. */
PORTABLE float fade_in_overlap(const struct row_parameters *parameters, float part_rad, float feather_rad)
{
    const float t = clamp_float(part_rad / feather_rad, 0, 1);
    return parameters->is_overlap_narrow ? t * t * t * (10 + t * (6 * t - 15))
                                         : fade_in(part_rad, feather_rad);
}

/* The ray at source position b and fan angle g measures the same line as the ray at (b + pi - 2 g, -g). The
 * weights of the two add up to one. With S as in fade_in():
 *
 *     full turn:        w = 1 / 2
 *     short scan:       w = S(b, A - pi + 2 g) S(A - b, A - pi - 2 g), for an arc A
 *     offset detector:  w = 1 / 2 + (S(G + g, F) - S(G - g, F)) / 2, with g positive on the wide side
 *
 * The second is Parker's weight (Med. Phys. 9, 254, 1982), widened to the arc that was scanned. In the third,
 * G is the fan angle of the narrow side's edge, and F the width of the transition. For F = 2 G it is Wang's
 * weight (Med. Phys. 29, 1634, 2002); a smaller F keeps w = 1 / 2, which has the least noise, in the
 * middle. */
PORTABLE float redundancy_weight(const struct row_parameters *parameters, float position_rad, float along,
                                 float inwards, float up)
{
    if (parameters->redundancy == REDUNDANCY_EVEN)
        return 0.5f;
    const float fan_rad = quick_angle(along, inwards);
    if (parameters->redundancy == REDUNDANCY_SHORT) {
        const float spare_rad = parameters->arc_rad - 2 * HALF_PI;
        return fade_in(position_rad, spare_rad + 2 * fan_rad) *
               fade_in(parameters->arc_rad - position_rad, spare_rad - 2 * fan_rad);
    }
    const float outwards_rad = parameters->wide_side * fan_rad;
    const float *in_row = parameters->row_overlap_rad;
    const float narrowing =
        in_row[1] == 0
            ? 1
            : clamp_float((in_row[0] + in_row[1] * up / inwards) / parameters->overlap_rad, 0.5f, 1);
    const float overlap_rad = narrowing * parameters->overlap_rad,
                feather_rad = narrowing * parameters->feather_rad;
    return 0.5f + 0.5f * (fade_in_overlap(parameters, overlap_rad + outwards_rad, feather_rad) -
                          fade_in_overlap(parameters, overlap_rad - outwards_rad, feather_rad));
}

/* From the source to a pixel, in the frame of view_weights. */
struct view_ray {
    float along, inwards, up;
};

PORTABLE struct view_ray view_ray_at(const struct row_parameters *parameters, const struct view_weights *view,
                                     int column, int filtered_row)
{
    const float u = (float)column - 0.5f * (float)(parameters->columns - 1);
    const float v = (float)filtered_row + parameters->row_shift - 0.5f * (float)(parameters->rows - 1);
    const struct view_ray ray = {view->ray[0][0] * u + view->ray[0][1] * v + view->ray[0][2],
                                 view->ray[1][0] * u + view->ray[1][1] * v + view->ray[1][2],
                                 view->ray[2][0] * u + view->ray[2][1] * v + view->ray[2][2]};
    return ray;
}

/* The weight of a line integral before the ramp filter: FDK's cosine weight D / sqrt(D^2 + u^2 + v^2), which
 * is the cosine between the ray and the direction to the axis, times the redundancy weight and the view's
 * scale. */
PORTABLE float ray_weight(const struct row_parameters *parameters, const struct view_weights *view,
                          int column, int filtered_row)
{
    const struct view_ray ray = view_ray_at(parameters, view, column, filtered_row);
    const float length = sqrtf(ray.along * ray.along + ray.inwards * ray.inwards + ray.up * ray.up);
    if (parameters->is_adjoint)
        return length * view->scale;
    const float cosine = ray.inwards / length;
    /* The ramp filter's response is inversely proportional to the pixel pitch at the axis. On a pitched
     * detector each row has its own distance from the source, and so its own pitch there. */
    const float pitch_factor = 1 / clamp_float(1 - ray.up * view->lean, 0.001f, 10);
    return cosine * pitch_factor * view->scale *
           redundancy_weight(parameters, view->position_rad, ray.along, ray.inwards, ray.up);
}

/* One element of the zero-padded input of the ramp filter, before kernels/truncation.h extends it. */
PORTABLE float padded_row_value(const struct row_parameters *parameters, const struct taps *column_taps,
                                const struct view_weights *view, const struct raw_band *band, int index,
                                int filtered_row, enum pixel_status *status)
{
    *status = PIXEL_KEPT;
    if (index >= parameters->columns || view->scale == 0)
        return 0;
    return attenuation_in_row(parameters, column_taps, band, view->flux, index, filtered_row, status) *
           ray_weight(parameters, view, index, filtered_row);
}

/* The transform is circular, so the columns before the first are at the padded row's end. */
PORTABLE int padded_index_of_column(const struct row_parameters *parameters, int column)
{
    return column < 0 ? column + parameters->transform_length : column;
}

/* The transform is circular, so an index beyond either end goes round. */
PORTABLE int padded_index_beside(const struct row_parameters *parameters, int index, int offset)
{
    const int beside = index + offset, length = parameters->transform_length;
    return beside < 0 ? beside + length : beside >= length ? beside - length : beside;
}

/* The index in the padded row of a column of the filtered view. */
PORTABLE int padded_index(const struct row_parameters *parameters, int kept)
{
    return padded_index_of_column(parameters, parameters->kept_columns.first + kept);
}

#endif
