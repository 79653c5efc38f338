/* Fits the row offset. A feature outside the source's plane is magnified more when it is near the source, so
 * its projection rises and falls as it rotates, in proportion to its height. That is the cone term of the
 * residual (see residuals.c), which is linear in the row offset. The offset is found by iterated weighted
 * least squares over blocks of cells, and its uncertainty from the scatter of the blocks. */
#include "align/fit/fit.h"

#include "align/stack_specs.h"

enum { MAX_STEPS = 6 };

/* In stack rows: the step at which the fit has converged, and the floor of its uncertainty. */
static const double TOLERANCE = 0.02, MIN_ERROR = 0.03;

/* The cone term is slightly inaccurate where features move fast. The resulting error is this fraction of the
 * distance from the source's plane to the weighted mean row of the data. */
static const double LEVER_ARM_ERROR = 0.1;

/* The effective number of blocks, (sum h)^2 / sum h^2 over their weighted Hessians h, must exceed this for
 * their scatter to mean anything. */
static const double MIN_BLOCKS = 3;

struct regression {
    double gradient, hessian;
    double gradient_variance;
    double row_moment; /* the sum of each block's Hessian times its row */
    double hessian_squares;
};

static struct cell block_at(const struct residual_map *map, int first_column, int first_row)
{
    struct cell block = {0};
    for (int row = first_row; row < int_min(first_row + BLOCK_ROWS, map->rows); row++)
        for (int column = first_column; column < int_min(first_column + BLOCK_COLUMNS, map->columns);
             column++) {
            const struct cell *cell = &map->cells[row * map->columns + column];
            for (int i = 0; i < PRODUCT_COUNT; i++)
                block.products[i] += cell->products[i];
            block.count += cell->count;
        }
    return block;
}

static struct regression regress(const struct residual_map *map)
{
    const double energy_floor = ENERGY_FLOOR_FRACTION * residual_map_energy(map),
                 oversampling = CORRELATED_VIEWS * CORRELATED_COLUMNS * CORRELATED_ROWS;
    struct regression sums = {0};
    for (int row = 0; row < map->rows; row += BLOCK_ROWS)
        for (int column = 0; column < map->columns; column += BLOCK_COLUMNS) {
            const struct cell block = block_at(map, column, row);
            const double *products = block.products,
                         hessian = products[ROW_HESSIAN] - products[ROW_NOISE_HESSIAN];
            if (!(hessian > 0))
                continue;
            const double variance = products[RESIDUAL_SQUARED] / block.count + energy_floor;
            const double correlation = hessian / (products[ROW_HESSIAN] + products[ROW_NOISE_HESSIAN]);
            const double weight =
                fmax(correlation - CHANCE_CORRELATION * sqrt(oversampling / block.count), 0) / variance;
            sums.gradient += weight * products[ROW_GRADIENT];
            sums.hessian += weight * hessian;
            sums.gradient_variance +=
                weight * weight *
                fmax(oversampling * variance * products[ROW_HESSIAN], pow(products[ROW_GRADIENT], 2));
            sums.row_moment += weight * hessian * (row + (BLOCK_ROWS - 1) / 2.0);
            sums.hessian_squares += pow(weight * hessian, 2);
        }
    return sums;
}

static bool iterate(const struct stack *stack, struct scanner scanner, struct axis axis, struct pool *pool,
                    struct residual_map *map, struct estimate *found, struct error *error)
{
    const double columns_per_row = tan(to_radians(axis.tilt_deg)) * scanner.pixel_mm[1] / scanner.pixel_mm[0];
    for (int taken = 0; taken < MAX_STEPS; taken++) {
        if (!residual_map_compute(stack, &scanner, axis, pool, map, error))
            return false;
        const struct regression sums = regress(map);
        found->uncertainty = INFINITY;
        if (!(sums.hessian * sums.hessian > MIN_BLOCKS * sums.hessian_squares))
            break;
        const double step = -sums.gradient / sums.hessian;
        scanner.row_offset_px += step * stack->scale[1];
        axis.offset_px -= step * stack->scale[1] * columns_per_row;
        const double lever_arm =
            stack->middle_px[1] + scanner.row_offset_px / stack->scale[1] - sums.row_moment / sums.hessian;
        found->measured = scanner.row_offset_px;
        found->uncertainty =
            stack->scale[1] * sqrt(sums.gradient_variance / pow(sums.hessian, 2) +
                                   pow(LEVER_ARM_ERROR * lever_arm, 2) + MIN_ERROR * MIN_ERROR + step * step);
        if (fabs(step) < TOLERANCE)
            break;
    }
    return true;
}

bool row_offset_fit(const struct align_request *request, struct axis axis, struct pool *pool,
                    const struct observer *observer, struct estimate *row_offset_px, struct error *error)
{
    const struct scanner *scanner = &request->geometry->scanner;
    *row_offset_px = (struct estimate){scanner->row_offset_px, INFINITY, false, scanner->row_offset_px};
    const struct stack_spec spec = stack_spec_row_offset(request, axis);
    struct stack stack = {0};
    struct residual_map map = {0};
    bool ok = stack_load(request, &spec, false, pool, observer, &stack, error);
    if (ok && stack.grid.count > 0) {
        ok = residual_map_create(&stack, &map, error);
        map.finds_row_offset = true;
        ok = ok && iterate(&stack, *scanner, axis, pool, &map, row_offset_px, error);
    }
    residual_map_free(&map);
    stack_free(&stack);
    return ok;
}
