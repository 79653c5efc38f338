/* The arithmetic from attenuation to the input of the ramp filter, one value at a time. Both back ends build
 * this same text, so they cannot drift apart; tests hold it to an independent reconstruction. */
#ifndef FDK_KERNELS_ROW_H
#define FDK_KERNELS_ROW_H

#include "kernels/pixel.h"

/* Beyond the image the last row repeats, since a long sample goes on there. */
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

/* The status is that of the middle pixel. */
PORTABLE float attenuation_in_box(const struct row_parameters *parameters, const struct raw_band *band,
                                  float flux, int column, int row, enum pixel_status *status)
{
    if (parameters->box.reach == 0)
        return attenuation_or_nearest(parameters, band, flux, column, row, status);
    float sum = 0;
    *status = PIXEL_KEPT;
    for (int offset = -parameters->box.reach; offset <= parameters->box.reach; offset++) {
        enum pixel_status row_status;
        sum += box_weight(&parameters->box, offset) *
               attenuation_or_nearest(parameters, band, flux, column, row + offset, &row_status);
        *status = offset == 0 ? row_status : *status;
    }
    return sum;
}

/* With `taps` if the parameters resamples. The status is that of one pixel, so that each is counted once. */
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

/* Rises smoothly from 0 to 1 as `part` goes from 0 to `whole`. */
PORTABLE float fade_in(float part, float whole)
{
    if (part >= whole)
        return 1;
    const float sine = part > 0 ? quick_sine(HALF_PI * part / whole) : 0;
    return sine * sine;
}

/* Rays and their opposites are sampled at different places, so what a fade has beyond the Nyquist frequency
 * does not cancel, and makes rings about the axis. That of 6 t^5 - 15 t^4 + 10 t^3 falls off faster. */
PORTABLE float fade_in_overlap(const struct row_parameters *parameters, float part_rad)
{
    const float t = clamp_float(part_rad / parameters->feather_rad, 0, 1);
    return parameters->is_overlap_narrow ? t * t * t * (10 + t * (6 * t - 15))
                                         : fade_in(part_rad, parameters->feather_rad);
}

/* The weights of rays that measure the same line add up to one. The ray at (position, fan) is measured again
 * at (position + pi - 2 fan, -fan). */
PORTABLE float redundancy_weight(const struct row_parameters *parameters, float position_rad, float along,
                                 float inwards)
{
    if (parameters->redundancy == REDUNDANCY_EVEN)
        return 0.5f;
    const float fan_rad = quick_angle(along, inwards);
    if (parameters->redundancy == REDUNDANCY_SHORT) {
        const float spare_rad = parameters->arc_rad - 2 * HALF_PI;
        return fade_in(position_rad, spare_rad + 2 * fan_rad) *
               fade_in(parameters->arc_rad - position_rad, spare_rad - 2 * fan_rad);
    }
    /* The wide side gains what the narrow side gives up. Feathered over the whole overlap, this is Wang's. */
    const float outwards_rad = parameters->wide_side * fan_rad;
    return 0.5f + 0.5f * (fade_in_overlap(parameters, parameters->overlap_rad + outwards_rad) -
                          fade_in_overlap(parameters, parameters->overlap_rad - outwards_rad));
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

/* What an attenuation is multiplied by before the ramp. */
PORTABLE float ray_weight(const struct row_parameters *parameters, const struct view_weights *view,
                          int column, int filtered_row)
{
    const struct view_ray ray = view_ray_at(parameters, view, column, filtered_row);
    const float cosine =
        ray.inwards / sqrtf(ray.along * ray.along + ray.inwards * ray.inwards + ray.up * ray.up);
    /* The ramp answers in inverse proportion to a row's length, so a nearer row must weigh more. */
    const float nearness = 1 / clamp_float(1 - ray.up * view->lean, 0.1f, 10);
    return cosine * nearness * view->scale *
           redundancy_weight(parameters, view->position_rad, ray.along, ray.inwards);
}

/* An element of the padded row, before kernels/truncation.h extends that. */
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

/* Where a kept column lies in the padded row, unless that is stretched. */
PORTABLE int padded_index(const struct row_parameters *parameters, int kept)
{
    return padded_index_of_column(parameters, parameters->kept_columns.first + kept);
}

/* The image's column at which a stretched row's kept column lies. */
PORTABLE float stretched_position(const struct row_parameters *parameters, int filtered_row, int kept)
{
    const float middle = 0.5f * (float)(parameters->columns - 1);
    return ((float)(parameters->kept_columns.first + kept) - middle) * (1 / STRETCH) + middle +
           parameters->column_slope * ((float)filtered_row - 0.5f * (float)(parameters->filtered_rows - 1));
}

PORTABLE float linear_weight(float distance)
{
    return clamp_float(1 - fabsf(distance), 0, 1);
}

enum { STRETCH_TAPS = 4 };

struct stretch {
    int indices[STRETCH_TAPS]; /* in the padded row */
    float weights[STRETCH_TAPS];
};

/* Linear interpolation passes some detail beyond the Nyquist frequency, and the volume is the sharper for it.
 * No shift at the same pitch can keep that, however many taps it has. So the line through the samples is
 * sampled more densely, and sharpened by as much as backprojection will blur it again. */
PORTABLE struct stretch stretch_at(const struct row_parameters *parameters, int filtered_row, int kept)
{
    const float sharpening = 0.14f, position = stretched_position(parameters, filtered_row, kept);
    const float whole = floorf(position);
    struct stretch stretch;
    for (int tap = 0; tap < STRETCH_TAPS; tap++) {
        const float distance = position - whole - (float)(tap - 1);
        const float beside = linear_weight(distance - 1 / STRETCH) + linear_weight(distance + 1 / STRETCH);
        stretch.indices[tap] = padded_index_of_column(parameters, (int)whole + tap - 1);
        stretch.weights[tap] = (1 + 2 * sharpening) * linear_weight(distance) - sharpening * beside;
    }
    return stretch;
}

#endif
