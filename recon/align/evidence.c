/* The residuals are split into parts that suffer from different faults, and each part is weighted by its own
 * scatter. What changes from view to view is free of the detector's fixed pattern. What stays still is all
 * that a round, centred sample gives, but it holds that pattern; its mean down each column holds the rings.
 * Its mean along each row is left out, since uneven illumination cannot be told from a shift there. */
#include "recon/align/evidence.h"

#include <stdlib.h>

enum part { PART_MOVING, PART_STILL, PART_COLUMNS, PART_COUNT };

enum { BLOCK_COLUMNS = 6, BLOCK_ROWS = 4, SCALE_ROUNDS = 3 };

/* How many neighbours share their noise after the blur: in beams, rows and columns. */
static const double ALIKE_BEAMS = 2, ALIKE_ROWS = 3.2, ALIKE_COLUMNS = 3;

/* A cell with this many times the usual squared residual has half the weight. */
static const double OUTLIER_RATIO = 12;

/* Likeness beyond this says more about the noise than about the axis. */
static const double BEST_LIKENESS = 0.995;

/* In a part's cells, `count` is the number of values that are free to vary. */
struct table {
    struct cell *cells;
    int columns, rows;
    double alike; /* values that amount to one independent one */
};

static double variance_of(const struct cell *cell)
{
    return cell->count > 0 ? fmax(cell->products[RESIDUAL_SQUARED], 0) / cell->count : 0;
}

static void set_products(struct cell *cell, double weight)
{
    for (int i = 0; i < PRODUCT_COUNT; i++)
        cell->products[i] = weight * cell->sums[PRODUCT_TERMS[i][0]] * cell->sums[PRODUCT_TERMS[i][1]];
}

/* Takes the mean out of a row or a column of cells, and returns it with the number of cells it is of. */
static struct cell take_mean(struct cell *cells, int count, int stride)
{
    struct cell mean = {0};
    for (int i = 0; i < count; i++) {
        mean.count += cells[i * stride].count;
        for (int term = 0; term < TERM_COUNT; term++)
            mean.sums[term] += cells[i * stride].count * cells[i * stride].sums[term];
    }
    for (int term = 0; term < TERM_COUNT && mean.count > 0; term++) {
        mean.sums[term] /= mean.count;
        for (int i = 0; i < count; i++)
            cells[i * stride].sums[term] -= mean.sums[term];
    }
    return mean;
}

static void split(const struct mismatch *mismatch, const struct table parts[PART_COUNT])
{
    const int columns = mismatch->columns, count = columns * mismatch->rows;
    struct cell *moving = parts[PART_MOVING].cells, *still = parts[PART_STILL].cells;
    for (int i = 0; i < count; i++) {
        const struct cell *cell = &mismatch->cells[i];
        if (cell->count == 0)
            continue;
        still[i].count = cell->count;
        for (int term = 0; term < TERM_COUNT; term++)
            still[i].sums[term] = cell->sums[term] / cell->count;
        set_products(&still[i], cell->count);
        moving[i].count = cell->count - 1;
        for (int product = 0; product < PRODUCT_COUNT; product++)
            moving[i].products[product] = cell->products[product] - still[i].products[product];
    }
    for (int row = 0; row < mismatch->rows; row++)
        take_mean(still + row * columns, columns, 1);
    for (int column = 0; column < columns; column++) {
        struct cell *mean = &parts[PART_COLUMNS].cells[column];
        *mean = take_mean(still + column, mismatch->rows, columns);
        set_products(mean, mean->count);
        mean->count = mean->count > 0;
    }
    for (int i = 0; i < count; i++) {
        set_products(&still[i], still[i].count);
        still[i].count = still[i].count > 0;
    }
}

static double trust_in(const struct cell *cell, double usual_variance)
{
    return 1 / (1 + variance_of(cell) / (OUTLIER_RATIO * usual_variance));
}

/* The mean squared residual, with less and less heed to outliers; at least `least`, which is positive. */
static double usual_variance(const struct cell *cells, int count, double least)
{
    double usual = INFINITY;
    for (int round = 0; round < SCALE_ROUNDS; round++) {
        double sum = 0, total = 0;
        for (int i = 0; i < count; i++) {
            const double weight = trust_in(&cells[i], usual) * cells[i].count;
            sum += weight * variance_of(&cells[i]);
            total += weight;
        }
        usual = fmax(total > 0 ? sum / total : 0, least);
    }
    return usual;
}

/* A part's weighted sums. */
struct tally {
    double products[PRODUCT_COUNT];
    double expected[3],
        observed[3]; /* the pull's covariance: if the residuals are noise; from block to block */
    double weighted_count;
};

/* Rows far from the source's plane fit less well, so each band of rows has its own variance. */
static void tally_band(const struct table *table, struct span rows, double least_variance,
                       struct tally *tally)
{
    const struct cell *cells = table->cells + rows.first * table->columns;
    const double variance = usual_variance(cells, rows.count * table->columns, least_variance);
    for (int first = 0; first < table->columns; first += BLOCK_COLUMNS) {
        double pull[2] = {0, 0};
        for (int row = 0; row < rows.count; row++)
            for (int column = first; column < int_min(first + BLOCK_COLUMNS, table->columns); column++) {
                const struct cell *cell = &cells[row * table->columns + column];
                const double trust = trust_in(cell, variance), weight = trust / (variance * table->alike);
                for (int i = 0; i < PRODUCT_COUNT; i++)
                    tally->products[i] += weight * cell->products[i];
                for (int i = 0; i < 3; i++)
                    tally->expected[i] += weight * cell->products[STIFFNESS + i];
                for (int i = 0; i < 2; i++)
                    pull[i] += weight * cell->products[PULL + i];
                tally->weighted_count += weight * cell->count;
            }
        for (int i = 0; i < 3; i++)
            tally->observed[i] += pull[i / 2] * pull[(i + 1) / 2];
    }
}

static double likeness_of(double signal, double residual, double faint)
{
    return signal + residual + faint > 0 ? (signal - residual) / (signal + residual + faint) : 0;
}

/* Adds the larger of a tally's two covariances, in each direction. */
static void add_scatter(const struct tally *tally, double scatter[3])
{
    const double *expected = tally->expected;
    const double ratios[2] = {expected[0] > 0 ? fmax(tally->observed[0] / expected[0], 1) : 1,
                              expected[2] > 0 ? fmax(tally->observed[2] / expected[2], 1) : 1};
    for (int i = 0; i < 3; i++)
        scatter[i] += expected[i] * sqrt(ratios[i / 2] * ratios[(i + 1) / 2]);
}

static struct cell total_of(const struct mismatch *mismatch)
{
    struct cell total = {0};
    for (int i = 0; i < mismatch->columns * mismatch->rows; i++) {
        total.count += mismatch->cells[i].count;
        for (int product = 0; product < PRODUCT_COUNT; product++)
            total.products[product] += mismatch->cells[i].products[product];
    }
    return total;
}

static double width_of(const struct mismatch *mismatch)
{
    int cells = 0, rows = 0;
    for (int row = 0; row < mismatch->rows; row++) {
        const int before = cells;
        for (int column = 0; column < mismatch->columns; column++)
            cells += mismatch->cells[row * mismatch->columns + column].count > 0;
        rows += cells > before;
    }
    return rows ? (double)cells / rows : 0;
}

static void conclude(const struct table parts[PART_COUNT], double energy, struct evidence *evidence)
{
    double least_variance = 1e-2 * FAINT_SHARE * energy, signal[2] = {0, 0}, residual[2] = {0, 0};
    double faint[2] = {0, 0};
    for (enum part part = 0; part < PART_COUNT; part++) {
        const struct table *table = &parts[part];
        const int count = table->columns * table->rows;
        const double variance = usual_variance(table->cells, count, least_variance);
        struct tally tally = {0};
        for (int row = 0; row < table->rows; row += BLOCK_ROWS)
            tally_band(table, span_between(row, int_min(row + BLOCK_ROWS, table->rows)),
                       fmax(least_variance, variance / 4), &tally);
        for (int i = 0; i < 2; i++)
            evidence->pull[i] += tally.products[PULL + i];
        for (int i = 0; i < 3; i++) {
            evidence->stiffness[i] += tally.products[STIFFNESS + i];
            evidence->firmness[i] += tally.products[STIFFNESS + i] - tally.products[JITTER + i];
        }
        add_scatter(&tally, evidence->scatter);
        for (int i = 0; i < count; i++) {
            const double trust = trust_in(&table->cells[i], variance);
            signal[part != PART_MOVING] += trust * table->cells[i].products[SIGNAL_SQUARED];
            residual[part != PART_MOVING] += trust * table->cells[i].products[RESIDUAL_SQUARED];
            faint[0] += part == PART_MOVING ? FAINT_SHARE * energy * table->cells[i].count : 0;
        }
        /* Each part has the noise of the one before, and more. */
        least_variance = variance;
    }
    evidence->moving_likeness = likeness_of(signal[0], residual[0], faint[0]);
    evidence->still_likeness = likeness_of(signal[1], residual[1], faint[0]);
}

bool evidence_weigh(const struct mismatch *mismatch, struct evidence *evidence, struct error *error)
{
    *evidence = (struct evidence){0};
    const struct cell total = total_of(mismatch);
    const double energy = total.products[SIGNAL_SQUARED] + total.products[RESIDUAL_SQUARED];
    if (!(energy > 0 && isfinite(energy)))
        return true;
    const int columns = mismatch->columns, rows = mismatch->rows;
    const size_t count = (size_t)columns * (size_t)rows;
    struct cell *cells = calloc(2 * count + (size_t)columns, sizeof *cells);
    if (!cells)
        return OUT_OF_MEMORY(error, "the alignment");
    const double alike = ALIKE_COLUMNS * fmin(ALIKE_ROWS, rows);
    const struct table parts[PART_COUNT] = {{cells, columns, rows, alike * ALIKE_BEAMS},
                                            {cells + count, columns, rows, alike},
                                            {cells + 2 * count, columns, 1, ALIKE_COLUMNS}};
    split(mismatch, parts);
    conclude(parts, energy / total.count, evidence);
    evidence->width = width_of(mismatch);
    evidence->score = evidence_score(evidence->moving_likeness, evidence->still_likeness, evidence->width);
    free(cells);
    return true;
}

static double strength_of(double likeness)
{
    const double strength = atanh(fmin(fmax(likeness, 0), BEST_LIKENESS));
    return strength * strength;
}

double evidence_score(double moving_likeness, double still_likeness, double width)
{
    /* Still structure matches by chance far more easily: it has fewer values, and rings have fewer yet. */
    return sqrt(width * (4 * strength_of(moving_likeness) + strength_of(still_likeness)));
}

/* The two tables' mean squared residuals over the cells of a block that both have. Returns the cells' count.
 */
static double block_variances(const struct mismatch *const tables[2], int first_column, int first_row,
                              double variances[2])
{
    double count = 0;
    variances[0] = variances[1] = 0;
    for (int row = first_row; row < int_min(first_row + BLOCK_ROWS, tables[0]->rows); row++)
        for (int column = first_column; column < int_min(first_column + BLOCK_COLUMNS, tables[0]->columns);
             column++) {
            const int index = row * tables[0]->columns + column;
            const double pairs = fmin(tables[0]->cells[index].count, tables[1]->cells[index].count);
            for (int i = 0; i < 2; i++)
                variances[i] += pairs * variance_of(&tables[i]->cells[index]);
            count += pairs;
        }
    for (int i = 0; i < 2 && count > 0; i++)
        variances[i] /= count;
    return count;
}

double evidence_contrast(const struct mismatch *first, const struct mismatch *second)
{
    const struct cell total = total_of(first);
    const double faint = FAINT_SHARE * total.products[SIGNAL_SQUARED] / fmax(total.count, 1);
    const double alike = ALIKE_BEAMS * ALIKE_COLUMNS * fmin(ALIKE_ROWS, first->rows);
    double sum = 0, expected = 0, squares[2] = {0, 0};
    for (int row = 0; row < first->rows; row += BLOCK_ROWS)
        for (int column = 0; column < first->columns; column += BLOCK_COLUMNS) {
            double variances[2];
            const double count =
                block_variances((const struct mismatch *[2]){first, second}, column, row, variances);
            if (!(count > 0 && variances[0] + variances[1] > 0))
                continue;
            const double independent = count / alike;
            const double gain =
                sqrt(independent) * (variances[1] - variances[0]) / (variances[0] + variances[1] + faint);
            /* Blocks that show nothing would only water down those that do. */
            const double excess = fmax(fabs(gain) - 1, 0);
            sum += copysign(excess, gain);
            squares[gain < 0] += excess * excess;
            expected += 0.15;
        }
    /* If neither is better, blocks fall evenly to both sides, so the losing side shows their scatter. */
    return expected > 0 ? sum / sqrt(fmax(expected, 2 * squares[sum > 0]) + 1) : 0;
}
