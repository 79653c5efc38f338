/* A feature away from the source's plane is magnified more when it is near the source, so it rises and falls
 * as it turns, in proportion to its height. That is the cone term of the residual (see mismatch.c), which is
 * linear in the row offset. The offset is found by weighted least squares over blocks of cells, and its
 * uncertainty from the blocks' scatter. */
#include "align/row_offset.h"

#include "align/evidence.h"
#include "align/plans.h"

enum { MOST_STEPS = 6 };

/* In the stack's rows. */
static const double TOLERANCE = 0.02, LEAST_ERROR = 0.03;

/* The cone term is a little out where features move fast. That errs by this share of the distance from the
 * source's plane to the rows that tell of it. */
static const double LEVER_ERROR = 0.1;

/* So many blocks must share the weight, for their scatter to mean anything. */
static const double LEAST_BLOCKS = 3;

struct regression {
    double pull, firmness;
    double scatter;    /* the variance of the pull */
    double row_moment; /* the firmness times the row */
    double firmness_squares;
};

static struct cell block_at(const struct mismatch *mismatch, int first_column, int first_row)
{
    struct cell block = {0};
    for (int row = first_row; row < int_min(first_row + BLOCK_ROWS, mismatch->rows); row++)
        for (int column = first_column; column < int_min(first_column + BLOCK_COLUMNS, mismatch->columns);
             column++) {
            const struct cell *cell = &mismatch->cells[row * mismatch->columns + column];
            for (int i = 0; i < PRODUCT_COUNT; i++)
                block.products[i] += cell->products[i];
            block.count += cell->count;
        }
    return block;
}

static struct regression regress(const struct mismatch *mismatch)
{
    const double faint = FAINT_SHARE * evidence_energy(mismatch),
                 alike = ALIKE_BEAMS * ALIKE_COLUMNS * ALIKE_ROWS;
    struct regression sums = {0};
    for (int row = 0; row < mismatch->rows; row += BLOCK_ROWS)
        for (int column = 0; column < mismatch->columns; column += BLOCK_COLUMNS) {
            const struct cell block = block_at(mismatch, column, row);
            const double *products = block.products,
                         firmness = products[ROW_STIFFNESS] - products[ROW_JITTER];
            if (!(firmness > 0))
                continue;
            const double variance = products[RESIDUAL_SQUARED] / block.count + faint;
            const double likeness = firmness / (products[ROW_STIFFNESS] + products[ROW_JITTER]);
            const double weight = fmax(likeness - CHANCE_LIKENESS * sqrt(alike / block.count), 0) / variance;
            sums.pull += weight * products[ROW_PULL];
            sums.firmness += weight * firmness;
            sums.scatter += weight * weight *
                            fmax(alike * variance * products[ROW_STIFFNESS], pow(products[ROW_PULL], 2));
            sums.row_moment += weight * firmness * (row + (BLOCK_ROWS - 1) / 2.0);
            sums.firmness_squares += pow(weight * firmness, 2);
        }
    return sums;
}

static bool iterate(const struct stack *stack, struct scanner scanner, struct axis axis, struct pool *pool,
                    struct mismatch *mismatch, struct estimate *found, struct error *error)
{
    const double columns_per_row = tan(to_radians(axis.tilt_deg)) * scanner.pixel_mm[1] / scanner.pixel_mm[0];
    for (int taken = 0; taken < MOST_STEPS; taken++) {
        if (!mismatch_measure(stack, &scanner, axis, pool, mismatch, error))
            return false;
        const struct regression sums = regress(mismatch);
        found->uncertainty = INFINITY;
        if (!(sums.firmness * sums.firmness > LEAST_BLOCKS * sums.firmness_squares))
            break;
        const double step = -sums.pull / sums.firmness;
        scanner.row_offset_px += step * stack->scale[1];
        axis.offset_px -= step * stack->scale[1] * columns_per_row;
        const double lever =
            stack->middle_px[1] + scanner.row_offset_px / stack->scale[1] - sums.row_moment / sums.firmness;
        found->guess = scanner.row_offset_px;
        found->uncertainty =
            stack->scale[1] * sqrt(sums.scatter / pow(sums.firmness, 2) + pow(LEVER_ERROR * lever, 2) +
                                   LEAST_ERROR * LEAST_ERROR + step * step);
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
    const struct stack_plan plan = plans_for_row_offset(request, axis);
    struct stack stack = {0};
    struct mismatch mismatch = {0};
    bool ok = stack_load(request, &plan, false, pool, observer, &stack, error);
    if (ok && stack.slots.count > 0) {
        ok = mismatch_create(&stack, &mismatch, error);
        mismatch.seeks_row_offset = true;
        ok = ok && iterate(&stack, *scanner, axis, pool, &mismatch, row_offset_px, error);
    }
    mismatch_free(&mismatch);
    stack_free(&stack);
    return ok;
}
