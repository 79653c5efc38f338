#include "fit/symmetry.h"

#include "core/statistics.h"

#include <stdlib.h>

/* An asymmetry counts if it exceeds this share of the image's range, or a least line integral if that is
 * more, plus so many times the lower quartile of the image's second differences. That is 7 standard
 * deviations of a fixed pattern, and it covers the aliasing of thin layers. */
static const float RANGE_SHARE = 0.035F, PATTERN_FACTOR = 9;

/* Without flat images, the gains of a panel's tiles differ by a few percent. */
static const float LEAST_ASYMMETRY = 0.004F, LEAST_WITHOUT_FLATS = 0.03F;

/* The axes that are tried: up to an eighth of the width away, and leaning by up to four of these steps. */
static const double SHIFT_STEP_PX = 0.25, TILT_STEP_DEG = 1.5;

enum { TILT_STEPS = 4, LEAST_COLUMNS = 16 };

struct mean_image {
    const struct coarse_stack *stack; /* the check's, of which it has the size */
    float *values, *asymmetries, *scratch;
    double ignored_share; /* of the pixels */
};

struct axis {
    double column; /* at the middle row */
    double tilt_rad;
};

/* How far a pixel's value lies above (positive) or below that at its mirror image, beyond the error of
 * interpolating there; 0 if that is off the image. */
static float asymmetry_at(const struct mean_image *image, int x, int y, struct axis axis)
{
    const struct coarse_stack *stack = image->stack;
    const double aspect = (double)stack->spec.bin[1] / stack->spec.bin[0];
    const double distance = x - axis.column - axis.tilt_rad * aspect * (y - (stack->rows - 1) / 2.0);
    const int left = (int)floor(x - 2 * distance);
    const double row = fmax(0, fmin(y + 2 * distance * axis.tilt_rad / aspect, stack->rows - 1));
    if (x < 1 || x > stack->columns - 2 || left < 1 || left > stack->columns - 3)
        return 0;
    float low = INFINITY, high = -INFINITY;
    for (int i = 0; i < 2; i++) {
        const float *other = image->values + (ptrdiff_t)(i ? ceil(row) : floor(row)) * stack->columns + left;
        const float slope = other[1] - other[0], value = other[0] + (float)(x - 2 * distance - left) * slope;
        const float bend = fmaxf(fabsf(other[0] - other[-1] - slope), fabsf(other[2] - other[1] - slope));
        const float error = 0.3F * bend + 0.15F * fabsf(slope);
        low = fminf(low, value - error);
        high = fmaxf(high, value + error);
    }
    const float value = image->values[y * stack->columns + x];
    return value > high ? value - high : value < low ? value - low : 0;
}

/* The asymmetry that a few pixels exceed. Shading is taken off as the median slope across the image. The
 * pixel above or below must differ half as much, which rules out defective pixels. */
static float asymmetry_about(const struct mean_image *image, struct axis axis)
{
    const int columns = image->stack->columns, count = (int)coarse_pixels(image->stack);
    float *values = image->asymmetries, *scratch = image->scratch;
    for (int i = 0; i < count; i++) {
        const double distance = i % columns - axis.column;
        values[i] = asymmetry_at(image, i % columns, i / columns, axis);
        scratch[i] = values[i] / (float)(distance + copysign(0.5, distance));
    }
    const float slope = statistics_select(scratch, (size_t)count, 0.5);
    for (int i = 0; i < count; i++)
        values[i] = fminf(fabsf(values[i]), fabsf(values[i] - slope * (float)(i % columns - axis.column)));
    for (int i = 0; i < count; i++) {
        const float beside =
            fmaxf(i < columns ? 0 : values[i - columns], i + columns < count ? values[i + columns] : 0);
        scratch[i] = count == columns ? values[i] : fminf(values[i], 2 * beside);
    }
    return statistics_select(scratch, (size_t)count, 1 - fmax(image->ignored_share, 3.0 / count));
}

static float limit_of(const struct mean_image *image, bool has_flats)
{
    const size_t count = coarse_pixels(image->stack);
    const float *values = image->values;
    float low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        low = fminf(low, values[i]);
        high = fmaxf(high, values[i]);
        image->scratch[i] = i < 2 ? 0 : fabsf(values[i] - 2 * values[i - 1] + values[i - 2]);
    }
    return fmaxf(RANGE_SHARE * (high - low), has_flats ? LEAST_ASYMMETRY : LEAST_WITHOUT_FLATS) +
           PATTERN_FACTOR * statistics_select(image->scratch, count, 0.25);
}

/* 0, -1, 1, -2, 2, ... */
static int alternating(int index)
{
    return (index % 2 ? -1 : 1) * ((index + 1) / 2);
}

bool symmetry_measure(const struct view_series *series, bool *is_symmetric, struct error *error)
{
    const struct coarse_stack *stack = &series->checked->stack;
    const size_t count = coarse_pixels(stack);
    float *values = calloc(3 * count, sizeof *values);
    if (!values)
        return OUT_OF_MEMORY(error, "the check");
    for (int place = 0; place < series->count; place++)
        for (size_t i = 0; i < count; i++)
            values[i] += coarse_image(stack, series->views[place])[i] / (float)series->count;
    /* Dead pixels in images of line integrals have not been filled. */
    const struct mean_image image = {stack, values, values + count, values + 2 * count,
                                     series->checked->scan->takes_logarithm ? 0.007 : 0.025};
    const float limit =
        limit_of(&image, series->checked->scan->flats.count > 0 || !series->checked->scan->takes_logarithm);
    const double column = series_axis_share(series, 0) * stack->columns + (stack->columns - 1) / 2.0;
    *is_symmetric = stack->columns < LEAST_COLUMNS;
    for (int tilt = 0; tilt <= 2 * TILT_STEPS; tilt++)
        for (int shift = 0; !*is_symmetric && shift * SHIFT_STEP_PX <= stack->columns / 4.0; shift++)
            *is_symmetric =
                asymmetry_about(&image, (struct axis){column + SHIFT_STEP_PX * alternating(shift),
                                                      to_radians(TILT_STEP_DEG * alternating(tilt))}) <=
                limit;
    free(values);
    return true;
}
