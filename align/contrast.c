#include "align/contrast.h"

#include "align/evidence.h"

/* A seam's block has too few values for the usual test of chance, so it needs just this likeness. */
static const double LEAST_SEAM_LIKENESS = 0.3;

/* Variances over the beams, summed over the cells that both tables have. */
struct block {
    double count, residual[2], signal;
};

static double moving_variance(const struct cell *cell, enum product square, enum term term)
{
    return fmax(cell->products[square] - cell->sums[term] * cell->sums[term] / cell->count, 0) /
           (cell->count - 1);
}

static struct block block_at(const struct mismatch *const tables[2], int first_column, int first_row)
{
    struct block block = {0};
    const int columns = tables[0]->columns;
    for (int row = first_row; row < int_min(first_row + BLOCK_ROWS, tables[0]->rows); row++)
        for (int column = first_column; column < int_min(first_column + BLOCK_COLUMNS, columns); column++) {
            const struct cell *cells[2] = {&tables[0]->cells[row * columns + column],
                                           &tables[1]->cells[row * columns + column]};
            const double pairs = fmin(cells[0]->count, cells[1]->count) - 1;
            for (int i = 0; i < 2 && pairs > 0; i++) {
                block.residual[i] += pairs * moving_variance(cells[i], RESIDUAL_SQUARED, TERM_RESIDUAL);
                block.signal += pairs * moving_variance(cells[i], SIGNAL_SQUARED, TERM_SIGNAL) / 2;
            }
            block.count += fmax(pairs, 0);
        }
    return block;
}

/* Across a seam each sense compares other rays, so a block counts only as far as both have something to
 * match. */
static struct block seam_block_at(const struct mismatch *const tables[2], int first_column, int first_row)
{
    struct block block = {0};
    double signals[2] = {0, 0};
    const int columns = tables[0]->columns;
    for (int row = first_row; row < int_min(first_row + BLOCK_ROWS, tables[0]->rows); row++)
        for (int column = first_column; column < int_min(first_column + BLOCK_COLUMNS, columns); column++) {
            const struct cell *cells[2] = {&tables[0]->cells[row * columns + column],
                                           &tables[1]->cells[row * columns + column]};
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

double contrast_between(const struct mismatch *first, const struct mismatch *second)
{
    const double faint = 1e-2 * FAINT_SHARE * evidence_energy(first),
                 alike = (first->is_seam ? 1 : ALIKE_BEAMS) * ALIKE_COLUMNS * fmin(ALIKE_ROWS, first->rows);
    double sum = 0, expected = 0, squares[2] = {0, 0};
    for (int row = 0; row < first->rows; row += BLOCK_ROWS)
        for (int column = 0; column < first->columns; column += BLOCK_COLUMNS) {
            const struct block block = (first->is_seam ? seam_block_at : block_at)(
                (const struct mismatch *[2]){first, second}, column, row);
            const double residual = (block.residual[0] + block.residual[1]) / 2 + faint * block.count;
            if (!(residual > 0))
                continue;
            const double root = sqrt(block.count / alike),
                         least = fmin(block.residual[0], block.residual[1]) + faint * block.count;
            const double chance = first->is_seam ? LEAST_SEAM_LIKENESS : CHANCE_LIKENESS / root;
            /* Blocks that show nothing would only water down those that do, as would those near the axis,
             * where the sense makes no difference. */
            const double weight = fmax((block.signal - least) / (block.signal + least) - chance, 0) *
                                  (column + BLOCK_COLUMNS / 2.0);
            const double gain = weight * root * (block.residual[1] - block.residual[0]) / (2 * residual);
            sum += gain;
            squares[gain < 0] += gain * gain;
            expected += weight * weight;
        }
    /* If neither is better, blocks fall evenly to both sides, so the losing side shows their scatter. */
    return expected > 0 ? sum / sqrt(fmax(expected, 2 * squares[sum > 0])) : 0;
}
