/* A reprojection is blurred by two interpolations, and at this size the blur would outweigh an error of
 * several degrees. So the measured slopes are fitted, by least squares, with the reprojected ones and their
 * second differences across and down; the misfit is what that fit leaves. */
#include "fit/misfit.h"

#include <stdlib.h>
#include <string.h>

/* The terms are the three regressors for the blur, one for a shift along the rows, and the measured slope. */
enum { BLUR_REGRESSORS = 3, REGRESSORS, TERMS };

/* Sums of products of the terms. */
struct products {
    double of[TERMS][TERMS];
};

static void add_products(struct products *restrict sums, const float *a, const float *b, size_t count,
                         double weight)
{
    for (size_t i = 0; i < count; i++, a += TERMS, b += TERMS)
        for (int j = 0; j < TERMS; j++)
            for (int k = 0; k < TERMS; k++)
                sums->of[j][k] += weight * a[j] * b[k];
}

/* The weights of the terms whose sum is the least-squares residual, by Gauss-Jordan elimination. A regressor
 * that the earlier ones span gets no weight. */
static void fit_weights(const struct products *sums, int regressors, double weights[TERMS])
{
    struct products work = *sums;
    bool is_used[REGRESSORS];
    for (int pivot = 0; pivot < REGRESSORS; pivot++) {
        is_used[pivot] = pivot < regressors && work.of[pivot][pivot] > 1e-9 * sums->of[0][0];
        for (int row = 0; is_used[pivot] && row < REGRESSORS; row++) {
            const double factor = row == pivot ? 0 : work.of[row][pivot] / work.of[pivot][pivot];
            for (int k = 0; k < TERMS; k++)
                work.of[row][k] -= factor * work.of[pivot][k];
        }
    }
    for (int k = 0; k < REGRESSORS; k++)
        weights[k] = is_used[k] ? -work.of[k][REGRESSORS] / work.of[k][k] : 0;
    weights[REGRESSORS] = 1;
}

static double weighted(const struct products *sums, const double weights[TERMS])
{
    double sum = 0;
    for (int j = 0; j < TERMS; j++)
        for (int k = 0; k < TERMS; k++)
            sum += weights[j] * weights[k] * sums->of[j][k];
    return sum;
}

static float slope_at(const float *pixel)
{
    return pixel[1] - pixel[-1];
}

/* Smooths an image down its columns with the weights 1 2 1. Where the central plane or the distances are
 * known only roughly, features climb through the rows otherwise than predicted, which would hide the angles'
 * errors. */
static void smooth_down(const struct coarse_stack *stack, const float *image, float *smoothed)
{
    for (int row = 0; row < stack->rows; row++) {
        const int up = row > 0 ? -stack->columns : 0, down = row + 1 < stack->rows ? stack->columns : 0;
        for (int i = row * stack->columns; i < (row + 1) * stack->columns; i++)
            smoothed[i] = image[i + up] + 2 * image[i] + image[i + down];
    }
}

/* Fills the terms of one image, for the columns that have two neighbours on each side. */
static void list_terms(const struct coarse_stack *stack, const float *measured, const float *predicted,
                       float *terms)
{
    const struct span rows = residual_rows(stack);
    for (int row = rows.first; row < span_end(rows); row++) {
        const ptrdiff_t up = row > 0 ? -stack->columns : 0, down = row + 1 < stack->rows ? stack->columns : 0;
        for (int i = row * stack->columns + 2; i < (row + 1) * stack->columns - 2; i++, terms += TERMS) {
            const float *pixel = predicted + i;
            terms[0] = slope_at(pixel);
            terms[1] = slope_at(pixel - 1) + slope_at(pixel + 1) - 2 * terms[0];
            terms[2] = slope_at(pixel + up) + slope_at(pixel + down) - 2 * terms[0];
            terms[3] = slope_at(pixel + 1) - slope_at(pixel - 1);
            terms[REGRESSORS] = slope_at(measured + i);
        }
    }
}

/* `terms` has room for `count` pixels of every image, for their means, which must be 0, and for two images.
 */
static struct misfit compare(const struct coarse_stack *stack, const float *reprojected, size_t count,
                             float *terms)
{
    const size_t views = (size_t)stack->view_count, stride = count * TERMS;
    float *means = terms + stride * views, *measured = means + stride,
          *predicted = measured + coarse_pixels(stack);
    for (size_t image = 0; image < views; image++) {
        smooth_down(stack, coarse_image(stack, (int)image), measured);
        smooth_down(stack, reprojected + coarse_pixels(stack) * image, predicted);
        list_terms(stack, measured, predicted, terms + stride * image);
        for (size_t i = 0; i < stride; i++)
            means[i] += terms[stride * image + i] / (float)views;
    }
    for (size_t image = 0; image < views; image++)
        for (size_t i = 0; i < stride; i++)
            terms[stride * image + i] -= means[i];
    struct products moving = {0}, lasting = {0};
    add_products(&moving, terms, terms, count * views, 1);
    add_products(&lasting, terms, terms + stride, count * (views - 1), 1);
    struct products whole = moving;
    add_products(&whole, means, means, count, (double)views);

    const double all = whole.of[REGRESSORS][REGRESSORS], changes = moving.of[REGRESSORS][REGRESSORS];
    struct misfit misfit = {0};
    double weights[TERMS];
    fit_weights(&whole, BLUR_REGRESSORS, weights);
    misfit.whole = all > 0 ? weighted(&whole, weights) / all : 0;
    /* Smaller changes are rounding, or the aliasing of a round sample's edge. */
    if (changes > 1e-5 * all) {
        fit_weights(&moving, REGRESSORS, weights);
        misfit.recentred = weighted(&moving, weights) / changes;
        fit_weights(&moving, BLUR_REGRESSORS, weights);
        misfit.changes = changes / all;
        misfit.moving = weighted(&moving, weights) / changes;
        misfit.lasting = fmax(weighted(&lasting, weights) / changes, 0);
        misfit.motion = fmax(lasting.of[REGRESSORS][REGRESSORS] / changes, 0);
    }
    return misfit;
}

bool misfit_compare(const struct coarse_stack *stack, const float *reprojected, struct misfit *misfit,
                    struct error *error)
{
    const size_t count = (size_t)residual_rows(stack).count * (size_t)(stack->columns - 4);
    float *terms =
        calloc(((size_t)stack->view_count + 1) * count * TERMS + 2 * coarse_pixels(stack), sizeof *terms);
    if (!terms)
        return OUT_OF_MEMORY(error, "the residual");
    *misfit = compare(stack, reprojected, count, terms);
    free(terms);
    return true;
}

bool misfit_measure(const struct fit_context *context, const struct coarse_stack *stack,
                    const struct pose *poses, struct misfit *misfit, struct error *error)
{
    float *reprojected = malloc(coarse_pixels(stack) * (size_t)stack->view_count * sizeof *reprojected);
    *misfit = MISFIT_TOTAL;
    const bool ok = (reprojected || OUT_OF_MEMORY(error, "the coarse projections")) &&
                    reproject(context, stack, poses, NULL, reprojected, error) &&
                    misfit_compare(stack, reprojected, misfit, error);
    free(reprojected);
    return ok || error->kind == ERROR_REFUSED;
}

static const double MOST_MEAN_DEG = 2;

static bool is_near(const struct pose *poses, const bool *is_left_out, int image, int other)
{
    return !(is_left_out && is_left_out[other]) &&
           fabs(remainder(pose_angle_rad(&poses[other]) - pose_angle_rad(&poses[image]), 2 * M_PI)) <
               to_radians(MOST_MEAN_DEG);
}

bool misfit_stack(const struct coarse_stack *from, const struct pose *poses, const bool *is_left_out,
                  struct coarse_stack *stack, struct error *error)
{
    /* Rows stay as they are: thicker ones alias as a feature climbs through them, which hides small errors.
     */
    const int bin[2] = {int_max((from->columns + MISFIT_COLUMNS / 4) / MISFIT_COLUMNS, 1), 1};
    struct coarse_stack all = {0};
    bool ok = coarse_reduce(from, bin, MISFIT_VIEWS, is_left_out, stack, error);
    /* No view is used twice, which would make its noise last. The mean is symmetric, to keep the angle. */
    const int most_reach = poses && ok ? (from->view_count / int_max(stack->view_count, 1) - 1) / 2 : 0;
    ok = ok && (!most_reach || coarse_reduce(from, bin, from->view_count, NULL, &all, error));
    for (int image = 0, middle = 0; ok && most_reach && image < stack->view_count; image++) {
        float *values = stack->values + coarse_pixels(stack) * (size_t)image;
        while (from->views[middle] != stack->views[image])
            middle++;
        int reach = 0;
        while (reach < most_reach && middle - reach > 0 && middle + reach + 1 < from->view_count &&
               is_near(poses, is_left_out, middle, middle - reach - 1) &&
               is_near(poses, is_left_out, middle, middle + reach + 1))
            reach++;
        memset(values, 0, coarse_pixels(stack) * sizeof *values);
        for (int other = middle - reach; other <= middle + reach; other++)
            for (size_t i = 0; i < coarse_pixels(stack); i++)
                values[i] += coarse_image(&all, other)[i] / (float)(2 * reach + 1);
    }
    coarse_free(&all);
    return ok;
}

bool misfit_of_check(const struct fit_scan *checked, struct misfit *misfit, struct error *error)
{
    *misfit = (struct misfit){0};
    if (!checked->reprojected || checked->stack.columns < MISFIT_LEAST_COLUMNS)
        return true;
    struct coarse_stack reprojected = checked->stack, small[2] = {0};
    reprojected.values = checked->reprojected;
    const bool ok = misfit_stack(&checked->stack, checked->poses, checked->is_left_out, &small[0], error) &&
                    misfit_stack(&reprojected, checked->poses, checked->is_left_out, &small[1], error) &&
                    (small[0].view_count < MISFIT_LEAST_VIEWS ||
                     misfit_compare(&small[0], small[1].values, misfit, error));
    coarse_free(&small[0]);
    coarse_free(&small[1]);
    return ok;
}
