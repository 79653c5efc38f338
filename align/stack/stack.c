/* Operations on a stack that has been read: validity of points, sums over angles, and downsampling. */
#include "align/stack/stack.h"

#include <stdlib.h>

enum { MIN_ROWS_WITH_MARGIN = 8 };

/* The cubic B-spline has a variance of 1/3. */
const double STACK_BLUR_PX2[2] = {STACK_SIGMA_ACROSS * STACK_SIGMA_ACROSS + 1.0 / 3,
                                  (STACK_SIGMA_DOWN * STACK_SIGMA_DOWN) + 1.0 / 3};

double stack_covariance_for(const struct stack *stack, double tilt_deg)
{
    const double aspect = stack->pixel_mm[1] / stack->pixel_mm[0];
    return -0.5 * sin(2 * to_radians(tilt_deg)) * (STACK_BLUR_PX2[1] * aspect - STACK_BLUR_PX2[0] / aspect);
}

void stack_free(struct stack *stack)
{
    angle_grid_free(&stack->grid);
    pages_free(&stack->values);
    free(stack->is_masked);
    stack->is_masked = NULL;
}

bool stack_is_valid(const struct stack *stack, double column, double row)
{
    /* A detector with few rows gets no vertical margin. It has none to spare, and the margin matters only for
     * the tilt, which few rows cannot determine anyway. */
    const double across = 2, down = stack->rows < MIN_ROWS_WITH_MARGIN ? -0.5 : 1.25;
    return column >= across && column <= stack->columns - 1 - across && row >= down &&
           row <= stack->rows - 1 - down &&
           !stack->is_masked[int_min((int)lround(fmax(row, 0)), stack->rows - 1) * stack->columns +
                             (int)lround(column)];
}

void stack_mask_around(const struct stack *stack, int column, int row, int columns, int rows)
{
    for (int y = int_max(row - rows, 0); y <= int_min(row + rows, stack->rows - 1); y++)
        for (int x = int_max(column - columns, 0); x <= int_min(column + columns, stack->columns - 1); x++)
            stack->is_masked[y * stack->columns + x] = true;
}

enum { PARTIAL_SUMS = 8 };

static double add_partial_sums(const float partial[PARTIAL_SUMS])
{
    return ((partial[0] + partial[4]) + (partial[1] + partial[5])) +
           ((partial[2] + partial[6]) + (partial[3] + partial[7]));
}

/* Independent partial sums let the compiler vectorise without reordering the additions. */
double series_dot(const float *a, const float *b, int count)
{
    float partial[PARTIAL_SUMS] = {0}, rest = 0;
    for (; count >= PARTIAL_SUMS; count -= PARTIAL_SUMS, a += PARTIAL_SUMS, b += PARTIAL_SUMS)
        for (int k = 0; k < PARTIAL_SUMS; k++)
            partial[k] += a[k] * b[k];
    for (int i = 0; i < count; i++)
        rest += a[i] * b[i];
    return add_partial_sums(partial) + rest;
}

double series_sum(const float *a, int count)
{
    float partial[PARTIAL_SUMS] = {0}, rest = 0;
    for (; count >= PARTIAL_SUMS; count -= PARTIAL_SUMS, a += PARTIAL_SUMS)
        for (int k = 0; k < PARTIAL_SUMS; k++)
            partial[k] += a[k];
    for (int i = 0; i < count; i++)
        rest += a[i];
    return add_partial_sums(partial) + rest;
}

static const double SIDEWAYS_RATIO = 2;

static double line_mean(const struct stack *stack, bool is_row, int line, int node)
{
    const int count = is_row ? stack->columns : stack->rows;
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += stack_series(stack, is_row ? i : line, is_row ? line : i)[node];
    return sum / count;
}

/* How much the row means, or the column means, change with the angle: the variance over lines of their change
 * since the first node, summed over up to 16 nodes. A change common to all lines is the source's flux, and
 * does not count. */
static double variation_of_means(const struct stack *stack, bool is_row)
{
    const int count = is_row ? stack->rows : stack->columns;
    double total = 0;
    for (int node = 1; node < stack->grid.count; node += 1 + stack->grid.count / 16) {
        double sum = 0, squares = 0;
        for (int line = 0; line < count; line++) {
            const double change = line_mean(stack, is_row, line, node) - line_mean(stack, is_row, line, 0);
            sum += change;
            squares += change * change;
        }
        total += (squares - sum * sum / count) / count;
    }
    return total;
}

bool stack_looks_sideways(const struct stack *stack)
{
    return variation_of_means(stack, true) > SIDEWAYS_RATIO * variation_of_means(stack, false);
}

enum { MIN_ROWS_TO_HALVE = 20, REACH_COLUMNS = 8, REACH_ROWS = 4 };

struct halving {
    const struct stack *fine;
    struct stack coarse;
    int row_factor;
};

/* The Gaussian of variance 3 sigma^2, which widens a blur from sigma to 2 sigma. */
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
    float *restrict to = stack_series(&work->coarse, column, row);
    double total = 0;
    for (int y = rows.first; y < span_end(rows); y++)
        for (int x = 2 * column + 1 - REACH_COLUMNS; x <= 2 * column + REACH_COLUMNS; x++) {
            const float weight =
                (float)(extra_blur(y - middle[1], STACK_SIGMA_DOWN) *
                        extra_blur(x - middle[0] - shear * (y - middle[1]), STACK_SIGMA_ACROSS));
            /* Beyond the edge, extrapolate by point reflection, which preserves the slope. */
            const int inside = int_clamp(x, 0, fine->columns - 1),
                      inside_row = int_clamp(y, 0, fine->rows - 1);
            const float *edge = stack_series(fine, inside, inside_row),
                        *mirrored = stack_series(fine, 2 * inside - x, inside_row);
            for (int node = 0; node < fine->grid.count; node++)
                to[node] += weight * (2 * edge[node] - mirrored[node]);
            total += weight;
        }
    for (int node = 0; node < fine->grid.count; node++)
        to[node] /= (float)total;
}

static bool blur_row(void *context, int row, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct halving *work = context;
    for (int column = 0; column < work->coarse.columns; column++)
        blur_point(work, column, row);
    return true;
}

/* Copies the mask to the coarse stack, dilated because the blur is now wider. */
static void downsample_mask(const struct halving *work)
{
    const struct stack *fine = work->fine;
    for (int row = 0; row < fine->rows; row++)
        for (int column = 0; column < fine->columns; column++)
            if (fine->is_masked[row * fine->columns + column])
                stack_mask_around(&work->coarse, column / 2, row / work->row_factor, 2, work->row_factor - 1);
}

bool stack_halve(struct stack *stack, struct pool *pool, struct error *error)
{
    struct halving work = {stack, *stack, stack->rows < MIN_ROWS_TO_HALVE ? 1 : 2};
    struct stack *coarse = &work.coarse;
    const int factors[2] = {2, work.row_factor};
    coarse->columns /= factors[0];
    coarse->rows /= factors[1];
    coarse->covariance_px2 *= work.row_factor / 2.0;
    coarse->spec.across.bin *= factors[0];
    coarse->spec.down.bin *= factors[1];
    for (int i = 0; i < 2; i++) {
        coarse->scale[i] *= factors[i];
        coarse->pixel_mm[i] *= factors[i];
        coarse->middle_px[i] = (stack->middle_px[i] + 0.5) / factors[i] - 0.5;
    }
    coarse->values =
        pages_allocate(size_times3(coarse->rows, coarse->columns, stack->grid.count * sizeof(float)));
    coarse->is_masked = calloc((size_t)coarse->rows * (size_t)coarse->columns, sizeof *coarse->is_masked);
    const bool ok = ((coarse->values.memory && coarse->is_masked) || OUT_OF_MEMORY(error, "the alignment")) &&
                    pool_run(pool, blur_row, &work, coarse->rows, error);
    if (ok)
        downsample_mask(&work);
    free(stack->is_masked);
    pages_free(&stack->values);
    *stack = *coarse;
    return ok;
}
