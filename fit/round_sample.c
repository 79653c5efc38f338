/* Each image's difference from the mean image is fitted by the mean's two gradients. The changes and the
 * fitted shifts are summed as squares, which shows jitter; and as products with those of the image before, in
 * which noise drops out and drift remains. */
#include "fit/round_sample.h"

#include <stdlib.h>

/* The gradients of binned images miss a part of a sharp rim's shift. */
static const double LEAST_SHIFTED_SHARE = 0.7;

/* The shifts' RMS may be so many of the scan's pixels, or so many of the stack's if that is more. */
static const double MOST_SHIFT_PX = 0.5, MOST_SHIFT_BINS = 0.05;

enum { SQUARES, PRODUCTS };

struct sums {
    double changes[2], shifted[2]; /* of the pixels; of the part of that which shifts explain */
    double across;                 /* the squares of the shifts across the axis, in the stack's pixels */
};

/* `changes` and `shifts` hold those of the image before, and get this one's. The changes' mean, which is
 * flicker, is taken off. */
static void add_image(const struct coarse_stack *stack, int image, const float *mean, float *changes,
                      double shifts[2], struct sums *sums)
{
    const size_t pixels = coarse_pixels(stack), columns = (size_t)stack->columns;
    const float *values = coarse_image(stack, image);
    double level = 0, numerators[2] = {0}, hessians[2] = {1e-30, 1e-30};
    for (size_t i = 0; i < pixels; i++)
        level += (values[i] - mean[i]) / (double)pixels;
    for (size_t i = 0; i < pixels; i++) {
        if (i % columns == 0 || i % columns == columns - 1)
            continue;
        const bool is_inner_row = i >= columns && i + columns < pixels;
        const double change = values[i] - mean[i] - level;
        const double gradients[2] = {(mean[i + 1] - mean[i - 1]) / 2,
                                     is_inner_row ? (mean[i + columns] - mean[i - columns]) / 2 : 0};
        sums->changes[SQUARES] += change * change;
        sums->changes[PRODUCTS] += change * changes[i];
        changes[i] = (float)change;
        for (int side = 0; side < 2; side++) {
            numerators[side] += change * gradients[side];
            hessians[side] += gradients[side] * gradients[side];
        }
    }
    for (int side = 0; side < 2; side++) {
        const double shift = numerators[side] / hessians[side];
        sums->shifted[SQUARES] += shift * shift * hessians[side];
        sums->shifted[PRODUCTS] += shift * shifts[side] * hessians[side];
        shifts[side] = shift;
    }
    sums->across += shifts[0] * shifts[0];
}

bool round_sample_only_drifts(const struct fit_scan *checked, bool *only_drifts, struct error *error)
{
    const struct coarse_stack *stack = &checked->stack;
    const size_t pixels = coarse_pixels(stack);
    float *mean = calloc(2 * pixels, sizeof *mean);
    if (!mean)
        return OUT_OF_MEMORY(error, "the mean projection");
    int count = 0;
    for (int image = 0; image < stack->view_count; image++)
        count += !checked->is_left_out[image];
    for (int image = 0; image < stack->view_count; image++)
        for (size_t i = 0; !checked->is_left_out[image] && i < pixels; i++)
            mean[i] += coarse_image(stack, image)[i] / (float)count;
    struct sums sums = {0};
    double shifts[2] = {0};
    for (int image = 0; image < stack->view_count; image++)
        if (!checked->is_left_out[image])
            add_image(stack, image, mean, mean + pixels, shifts, &sums);
    free(mean);
    *only_drifts = false;
    for (int kind = SQUARES; kind <= PRODUCTS; kind++)
        *only_drifts |=
            sums.changes[kind] > 0 && sums.shifted[kind] > LEAST_SHIFTED_SHARE * sums.changes[kind];
    *only_drifts &= sums.across < count * pow(fmax(MOST_SHIFT_PX / stack->spec.bin[0], MOST_SHIFT_BINS), 2);
    return true;
}
