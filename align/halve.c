#include "align/halve.h"

#include <stdlib.h>

enum { LEAST_ROWS_TO_HALVE = 20, REACH_COLUMNS = 8, REACH_ROWS = 4 };

struct halving {
    const struct stack *fine;
    struct stack coarse;
    int row_factor;
};

/* Twice a blur's width takes three times its variance more. */
static double extra_blur(double distance, double sigma)
{
    return exp(-distance * distance / (6 * sigma * sigma));
}

static void blur_point(const struct halving *work, int column, int row)
{
    const struct stack *fine = work->fine;
    const double shear = stack_shear(fine),
                 middle[2] = {2 * column + 0.5, (row + 0.5) * work->row_factor - 0.5};
    const struct span rows = work->row_factor == 1 ? (struct span){row, 1}
                                                   : (struct span){2 * row + 1 - REACH_ROWS, 2 * REACH_ROWS};
    float *restrict to = stack_line(&work->coarse, column, row);
    double total = 0;
    for (int y = rows.first; y < span_end(rows); y++)
        for (int x = 2 * column + 1 - REACH_COLUMNS; x <= 2 * column + REACH_COLUMNS; x++) {
            const float weight =
                (float)(extra_blur(y - middle[1], STACK_SIGMA_DOWN) *
                        extra_blur(x - middle[0] - shear * (y - middle[1]), STACK_SIGMA_ACROSS));
            /* Beyond the edge, the slope is carried on. */
            const int inside = int_clamp(x, 0, fine->columns - 1),
                      inside_row = int_clamp(y, 0, fine->rows - 1);
            const float *edge = stack_line(fine, inside, inside_row),
                        *mirrored = stack_line(fine, 2 * inside - x, inside_row);
            for (int slot = 0; slot < fine->slots.count; slot++)
                to[slot] += weight * (2 * edge[slot] - mirrored[slot]);
            total += weight;
        }
    for (int slot = 0; slot < fine->slots.count; slot++)
        to[slot] /= (float)total;
}

static bool blur_row(void *context, int row, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct halving *work = context;
    for (int column = 0; column < work->coarse.columns; column++)
        blur_point(work, column, row);
    return true;
}

/* The wider blur spreads them. */
static void carry_shadows(const struct halving *work)
{
    const struct stack *fine = work->fine;
    for (int row = 0; row < fine->rows; row++)
        for (int column = 0; column < fine->columns; column++)
            if (fine->is_shadowed[row * fine->columns + column])
                stack_shadow_round(&work->coarse, column / 2, row / work->row_factor, 2,
                                   work->row_factor - 1);
}

bool stack_halve(struct stack *stack, struct pool *pool, struct error *error)
{
    struct halving work = {stack, *stack, stack->rows < LEAST_ROWS_TO_HALVE ? 1 : 2};
    struct stack *coarse = &work.coarse;
    const int factors[2] = {2, work.row_factor};
    coarse->columns /= factors[0];
    coarse->rows /= factors[1];
    coarse->covariance_px2 *= work.row_factor / 2.0;
    coarse->plan.across.bin *= factors[0];
    coarse->plan.down.bin *= factors[1];
    for (int i = 0; i < 2; i++) {
        coarse->scale[i] *= factors[i];
        coarse->pixel_mm[i] *= factors[i];
        coarse->middle_px[i] = (stack->middle_px[i] + 0.5) / factors[i] - 0.5;
    }
    coarse->values =
        pages_allocate(size_times3(coarse->rows, coarse->columns, stack->slots.count * sizeof(float)));
    coarse->is_shadowed = calloc((size_t)coarse->rows * (size_t)coarse->columns, sizeof *coarse->is_shadowed);
    const bool ok =
        ((coarse->values.memory && coarse->is_shadowed) || OUT_OF_MEMORY(error, "the alignment")) &&
        pool_run(pool, blur_row, &work, coarse->rows, error);
    if (ok)
        carry_shadows(&work);
    free(stack->is_shadowed);
    pages_free(&stack->values);
    *stack = *coarse;
    return ok;
}
