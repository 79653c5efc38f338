/* The arithmetic from attenuation to the input of the ramp filter, one value at a time. Both back ends build
 * this same text, so they cannot drift apart; tests hold it to an independent reconstruction. */
#ifndef FDK_KERNELS_ROW_H
#define FDK_KERNELS_ROW_H

#include "kernels/pixel.h"

#define HALF_PI 1.57079632679f

/* The attenuation along a level line through a tilted image. Columns keep their places, so only rows are
 * interpolated, with Keys' cubic. Beyond the image the last row repeats, since a long sample goes on there.
 */
PORTABLE float levelled_attenuation(const struct row_recipe *recipe, const struct raw_band *band, float flux,
                                    int column, int filtered_row, enum pixel_fate *fate)
{
    const float drop = recipe->row_slope * ((float)column - 0.5f * (float)(recipe->columns - 1));
    const float whole = floorf(drop), t = drop - whole;
    const int row = filtered_row - recipe->extra_rows + (int)whole;
    const float weights[4] = {-0.5f * t * (1 - t) * (1 - t), 1 + t * t * (1.5f * t - 2.5f),
                              t * (0.5f + t * (2 - 1.5f * t)), -0.5f * t * t * (1 - t)};
    float sum = 0;
    for (int tap = 0; tap < 4; tap++) {
        const int wanted = row + tap - 1, nearest = wanted < 0              ? 0
                                                    : wanted < recipe->rows ? wanted
                                                                            : recipe->rows - 1;
        enum pixel_fate tap_fate;
        sum += weights[tap] * attenuation_at(recipe, band, flux, column, nearest, &tap_fate);
        if (tap == 1)
            *fate = wanted == nearest ? tap_fate : PIXEL_KEPT;
    }
    return sum;
}

/* Rises smoothly from 0 to 1 as `part` goes from 0 to `whole`. */
PORTABLE float fade_in(float part, float whole)
{
    if (part >= whole)
        return 1;
    const float sine = part > 0 ? sinf(HALF_PI * part / whole) : 0;
    return sine * sine;
}

/* The weights of rays that measure the same line add up to one. The ray at (position, fan) is measured again
 * at (position + pi - 2 fan, -fan). */
PORTABLE float redundancy_weight(const struct row_recipe *recipe, float position_rad, float along,
                                 float inwards)
{
    if (recipe->redundancy == REDUNDANCY_EVEN)
        return 0.5f;
    const float fan_rad = atan2f(along, inwards);
    if (recipe->redundancy == REDUNDANCY_SHORT) {
        const float spare_rad = recipe->arc_rad - 2 * HALF_PI;
        return fade_in(position_rad, spare_rad + 2 * fan_rad) *
               fade_in(recipe->arc_rad - position_rad, spare_rad - 2 * fan_rad);
    }
    /* The wide side gains what the narrow side gives up. Feathered over the whole overlap, this is Wang's. */
    const float outwards_rad = recipe->wide_side * fan_rad;
    return 0.5f + 0.5f * (fade_in(recipe->overlap_rad + outwards_rad, recipe->feather_rad) -
                          fade_in(recipe->overlap_rad - outwards_rad, recipe->feather_rad));
}

PORTABLE float weighted_attenuation(const struct row_recipe *recipe, const struct view_weights *view,
                                    const struct raw_band *band, int column, int filtered_row,
                                    enum pixel_fate *fate)
{
    const float attenuation = recipe->extra_rows
                                  ? levelled_attenuation(recipe, band, view->flux, column, filtered_row, fate)
                                  : attenuation_at(recipe, band, view->flux, column, filtered_row, fate);
    const float u = (float)column - 0.5f * (float)(recipe->columns - 1);
    const float v = (float)(filtered_row - recipe->extra_rows) - 0.5f * (float)(recipe->rows - 1);
    const float along = view->ray[0][0] * u + view->ray[0][1] * v + view->ray[0][2];
    const float inwards = view->ray[1][0] * u + view->ray[1][1] * v + view->ray[1][2];
    const float up = view->ray[2][0] * u + view->ray[2][1] * v + view->ray[2][2];
    const float cosine = inwards / sqrtf(along * along + inwards * inwards + up * up);
    /* The ramp answers in inverse proportion to a row's length, so a nearer row must weigh more. */
    const float nearness = 1 / clamp_float(1 - up * view->lean, 0.1f, 10);
    return attenuation * cosine * nearness * view->scale *
           redundancy_weight(recipe, view->position_rad, along, inwards);
}

/* Element `index` of a padded row. The transform is circular, so the columns before the first are at its end.
 * A truncated row goes on with its edge value, which fades to nothing. */
PORTABLE float padded_row_value(const struct row_recipe *recipe, const struct view_weights *view,
                                const struct raw_band *band, int index, int filtered_row,
                                enum pixel_fate *fate)
{
    int column = index;
    float fade = 1;
    *fate = PIXEL_KEPT;
    if (index >= recipe->columns) {
        const int after = index - recipe->columns + 1, before = recipe->transform_length - index;
        const bool is_after = after <= recipe->taper_columns[1];
        const int length = is_after ? recipe->taper_columns[1] : recipe->taper_columns[0];
        const int distance = is_after ? after : before;
        if (distance > length)
            return 0;
        column = is_after ? recipe->columns - 1 : 0;
        fade = fade_in((float)(length + 1 - distance), (float)(length + 1));
    }
    if (view->scale == 0)
        return 0;
    enum pixel_fate source_fate = PIXEL_KEPT;
    const float value = weighted_attenuation(recipe, view, band, column, filtered_row, &source_fate);
    *fate = column == index ? source_fate : PIXEL_KEPT;
    return fade * value;
}

/* Where a kept column lies in the padded row. */
PORTABLE int padded_index(const struct row_recipe *recipe, int kept)
{
    const int column = recipe->kept_columns.first + kept;
    return column < 0 ? column + recipe->transform_length : column;
}

#endif
