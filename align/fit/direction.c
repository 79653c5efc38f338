/* Decides the direction of rotation by a paired test. In a fan beam, the conjugate of a ray lies at beta + pi
 * + 2 gamma for one direction and at beta + pi - 2 gamma for the other. The residual variances of the two are
 * compared block by block, and the weighted sum of their relative differences is divided by its standard
 * deviation. */
#include "align/fit/fit.h"

/* A wrap-around block has too few values for the usual significance test, so it needs this fixed correlation
 * instead. */
static const double MIN_WRAPAROUND_CORRELATION = 0.3;

/* Variances over the angles, summed over the cells that both maps have. */
struct block {
    double count, residual[2], signal;
};

static double moving_variance(const struct cell *cell, enum product square, enum term term)
{
    return fmax(cell->products[square] - cell->sums[term] * cell->sums[term] / cell->count, 0) /
           (cell->count - 1);
}

static struct block block_at(const struct residual_map *const maps[2], int first_column, int first_row)
{
    struct block block = {0};
    const int columns = maps[0]->columns;
    for (int row = first_row; row < int_min(first_row + BLOCK_ROWS, maps[0]->rows); row++)
        for (int column = first_column; column < int_min(first_column + BLOCK_COLUMNS, columns); column++) {
            const struct cell *cells[2] = {&maps[0]->cells[row * columns + column],
                                           &maps[1]->cells[row * columns + column]};
            const double pairs = fmin(cells[0]->count, cells[1]->count) - 1;
            for (int i = 0; i < 2 && pairs > 0; i++) {
                block.residual[i] += pairs * moving_variance(cells[i], RESIDUAL_SQUARED, TERM_RESIDUAL);
                block.signal += pairs * moving_variance(cells[i], SIGNAL_SQUARED, TERM_SIGNAL) / 2;
            }
            block.count += fmax(pairs, 0);
        }
    return block;
}

/* At the wrap-around each direction compares different rays, so a block's signal is the smaller of the
 * two. */
static struct block wraparound_block_at(const struct residual_map *const maps[2], int first_column,
                                        int first_row)
{
    struct block block = {0};
    double signals[2] = {0, 0};
    const int columns = maps[0]->columns;
    for (int row = first_row; row < int_min(first_row + BLOCK_ROWS, maps[0]->rows); row++)
        for (int column = first_column; column < int_min(first_column + BLOCK_COLUMNS, columns); column++) {
            const struct cell *cells[2] = {&maps[0]->cells[row * columns + column],
                                           &maps[1]->cells[row * columns + column]};
            if (cells[0]->count == 0 || cells[1]->count == 0)
                continue;
            for (int i = 0; i < 2; i++) {
                block.residual[i] += cells[i]->products[RESIDUAL_SQUARED];
                signals[i] += cells[i]->products[SIGNAL_SQUARED];
            }
            block.count++;
        }
    block.signal = fmin(signals[0], signals[1]);
    return block;
}

double direction_z_score(const struct residual_map *first, const struct residual_map *second)
{
    const double energy_floor = 1e-2 * ENERGY_FLOOR_FRACTION * residual_map_energy(first),
                 oversampling = (first->is_wraparound ? 1 : CORRELATED_VIEWS) * CORRELATED_COLUMNS *
                                fmin(CORRELATED_ROWS, first->rows);
    double sum = 0, expected = 0, squares[2] = {0, 0};
    for (int row = 0; row < first->rows; row += BLOCK_ROWS)
        for (int column = 0; column < first->columns; column += BLOCK_COLUMNS) {
            const struct block block = (first->is_wraparound ? wraparound_block_at : block_at)(
                (const struct residual_map *[2]){first, second}, column, row);
            const double residual = (block.residual[0] + block.residual[1]) / 2 + energy_floor * block.count;
            if (!(residual > 0))
                continue;
            const double root = sqrt(block.count / oversampling),
                         smaller = fmin(block.residual[0], block.residual[1]) + energy_floor * block.count;
            const double chance =
                first->is_wraparound ? MIN_WRAPAROUND_CORRELATION : CHANCE_CORRELATION / root;
            /* Weight by the correlation and by the distance from the axis. Blocks without structure would
             * only dilute the test, as would those near the axis, where the direction makes no difference. */
            const double weight = fmax((block.signal - smaller) / (block.signal + smaller) - chance, 0) *
                                  (column + BLOCK_COLUMNS / 2.0);
            const double difference =
                weight * root * (block.residual[1] - block.residual[0]) / (2 * residual);
            sum += difference;
            squares[difference < 0] += difference * difference;
            expected += weight * weight;
        }
    /* If neither direction is better, the blocks' differences are symmetric about zero. So those that favour
     * the losing direction estimate the variance. */
    return expected > 0 ? sum / sqrt(fmax(expected, 2 * squares[sum > 0])) : 0;
}
