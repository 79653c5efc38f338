/* The residuals are split into parts that suffer from different faults, and each part is weighted by its own
 * scatter. What changes from view to view is free of the detector's fixed pattern. What stays still is all
 * that a round, centred sample gives, but it holds that pattern; its mean down each column holds the rings.
 * Its mean along each row is left out, since uneven illumination cannot be told from a shift there. */
#include "align/evidence.h"

#include <stdlib.h>

enum part { PART_MOVING, PART_STILL, PART_COLUMNS, PART_COUNT };

enum { SCALE_ROUNDS = 3, BLEMISH_COLUMNS = 4 };

/* A still part with this many times the moving part's variance holds the detector's pattern. That is not
 * noise: it draws the axis to where it lines up with itself, so its weight is cut, by up to the second
 * factor. */
static const double PATTERN_RATIO = 6, MOST_DISTRUST = 50;

/* In standard deviations: how far what stays still may draw the axis from where the rest puts it. */
static const double MOST_DISSENT = 4;

/* A cell with this many times the usual squared residual has half the weight. */
static const double OUTLIER_RATIO = 12;

/* An outline's slope is this many times the noise, and at least so much attenuation a column. */
static const double CLEAR_SLOPE = 3, LEAST_SLOPE = 2e-4;

/* In attenuation for each column, of both rays together. */
static const double STEEPEST_SHADING = 0.02;

/* Likewise. A steeper edge, such as a metal pin's, makes the rest of the sample no fainter. */
static const double STEEPEST_COUNTED_SLOPE = 0.5;

/* A misfit in what moves is judged against this share of all structure at least. */
static const double LEAST_MOVING_SHARE = 0.02;

/* A seam is bridged no better than to this share of the mean energy, even without noise. */
static const double SEAM_FAINT_SHARE = 3e-3;

/* Of the squares of normal deviates. */
static const double MEAN_OVER_GEOMETRIC = 3.56;

/* Likeness beyond this says more about the noise than about the axis. */
static const double BEST_LIKENESS = 0.995;

/* In a part's cells, `count` is the number of values that are free to vary. */
struct table {
    struct cell *cells;
    int columns, rows;
    double alike; /* values that amount to one independent one */
    bool is_moving;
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

/* Returns the squared residual in the rows' means that is too much for uneven illumination. */
static double split(const struct mismatch *mismatch, const struct table parts[PART_COUNT])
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
        /* Of a single pair, only the rounding error would be left. */
        for (int product = 0; moving[i].count > 0 && product < PRODUCT_COUNT; product++)
            moving[i].products[product] =
                (cell->products[product] - still[i].products[product]) / cell->noise_gain;
    }
    double skew = 0;
    for (int row = 0; row < mismatch->rows; row++) {
        const struct cell mean = take_mean(still + row * columns, columns, 1);
        skew += mean.count * pow(fmax(fabs(mean.sums[TERM_RESIDUAL]) - STEEPEST_SHADING, 0), 2);
    }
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
    return skew;
}

static double trust_in(const struct cell *cell, double usual_variance)
{
    return 1 / (1 + variance_of(cell) / (OUTLIER_RATIO * usual_variance));
}

/* The mean squared residual, with less and less set cancel callback to outliers; at least `least`, which is
 * positive. */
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

static double likeness_of(double signal, double residual, double faint)
{
    return signal + residual + faint > 0 ? (signal - residual) / (signal + residual + faint) : 0;
}

/* A part's weighted sums. */
struct counters {
    double products[PRODUCT_COUNT];
    double expected[3]; /* the pull's covariance if the residuals are noise */
    double observed[3]; /* ... and as it is from block to block */
};

/* The share of a block's structure that both rays have, beyond chance. Without any, it adds only noise. */
static double worth_of(const struct cell *block, double alike)
{
    const double *products = block->products;
    const double slopes = likeness_of(products[SIGNAL_SQUARED], products[RESIDUAL_SQUARED], 0);
    const double bends = likeness_of(products[STIFFNESS], products[JITTER], 0);
    return fmax((slopes + bends) / 2 - CHANCE_LIKENESS * sqrt(alike / block->count), 0);
}

static struct cell sum_block(const struct table *table, struct span rows, int first_column, double variance)
{
    struct cell block = {0};
    for (int row = rows.first; row < span_end(rows); row++)
        for (int column = first_column; column < int_min(first_column + BLOCK_COLUMNS, table->columns);
             column++) {
            const struct cell *cell = &table->cells[row * table->columns + column];
            const double weight = trust_in(cell, variance) / (variance * table->alike);
            for (int i = 0; i < PRODUCT_COUNT; i++)
                block.products[i] += weight * cell->products[i];
            block.count += cell->count;
        }
    return block;
}

/* Rows far from the source's plane fit less well, so each band of rows has its own variance. */
static void count_band(const struct table *table, struct span rows, double least_variance,
                       struct counters *counters)
{
    const struct cell *cells = table->cells + rows.first * table->columns;
    const double variance = usual_variance(cells, rows.count * table->columns, least_variance);
    for (int first = 0; first < table->columns; first += BLOCK_COLUMNS) {
        const struct cell block = sum_block(table, rows, first, variance);
        if (block.count == 0)
            continue;
        const double worth = table->is_moving ? worth_of(&block, table->alike) : 1;
        for (int i = 0; i < PRODUCT_COUNT; i++)
            counters->products[i] += worth * block.products[i];
        for (int i = 0; i < 3; i++) {
            counters->expected[i] += worth * worth * block.products[STIFFNESS + i];
            counters->observed[i] +=
                worth * worth * block.products[PULL + i / 2] * block.products[PULL + (i + 1) / 2];
        }
    }
}

static struct counters count_part(const struct table *table, double least_variance)
{
    struct counters counters = {0};
    for (int row = 0; row < table->rows; row += BLOCK_ROWS)
        count_band(table, span_between(row, int_min(row + BLOCK_ROWS, table->rows)), least_variance,
                   &counters);
    return counters;
}

/* Adds a part to the fit with a weight of `set cancel callback`. Its scatter is the larger of the two, in
 * each direction. */
static void add_part(const struct counters *counters, double set_cancel_callback, struct evidence *evidence)
{
    const double *expected = counters->expected;
    const double ratios[2] = {expected[0] > 0 ? fmax(counters->observed[0] / expected[0], 1) : 1,
                              expected[2] > 0 ? fmax(counters->observed[2] / expected[2], 1) : 1};
    for (int i = 0; i < 2; i++)
        evidence->pull[i] += set_cancel_callback * counters->products[PULL + i];
    for (int i = 0; i < 3; i++) {
        evidence->stiffness[i] += set_cancel_callback * counters->products[STIFFNESS + i];
        evidence->firmness[i] +=
            set_cancel_callback * (counters->products[STIFFNESS + i] - counters->products[JITTER + i]);
        evidence->scatter[i] += set_cancel_callback * set_cancel_callback * expected[i] *
                                sqrt(ratios[i / 2] * ratios[(i + 1) / 2]);
    }
}

static double energy_up_to(const struct mismatch *mismatch, double steepest_slope)
{
    double sum = 0, count = 0;
    for (int i = 0; i < mismatch->columns * mismatch->rows; i++) {
        const struct cell *cell = &mismatch->cells[i];
        if (cell->count > 0) {
            const double squares = cell->products[SIGNAL_SQUARED] + cell->products[RESIDUAL_SQUARED];
            sum += fmin(squares, steepest_slope * steepest_slope * cell->count) / cell->noise_gain;
            count += cell->count / cell->noise_gain;
        }
    }
    return count > 0 ? sum / count : 0;
}

double evidence_energy(const struct mismatch *mismatch)
{
    return energy_up_to(mismatch, INFINITY);
}

/* Over how many columns the likeness is spread. A single feature matches by chance too easily. */
static double shared_width(const struct table *table)
{
    double sum = 0, squares = 0;
    for (int column = 0; column < table->columns; column++) {
        double shared = 0;
        for (int row = 0; row < table->rows; row++) {
            const struct cell *cell = &table->cells[row * table->columns + column];
            shared += cell->products[SIGNAL_SQUARED] - cell->products[RESIDUAL_SQUARED];
        }
        sum += sqrt(fmax(shared, 0));
        squares += fmax(shared, 0);
    }
    return squares > 0 ? sum * sum / squares : 0;
}

/* In how many columns a still sample has a clear slope, the same on both sides, up to where it last thins
 * outwards. The detector's own pattern can be symmetric too, but a vignette darkens outwards, and a blemish
 * is narrow. With `must_end`, an outer or inner edge has to be in view, since its flat middle is too easily
 * outweighed by that pattern. */
static double outline_width(const struct mismatch *mismatch, const double variances[PART_COUNT],
                            bool must_end)
{
    const double noise = variances[PART_STILL] + variances[PART_COLUMNS] / mismatch->rows;
    int sloping_columns = 0, falling_columns = 0, columns_beyond = 0, width = 0;
    for (int column = 0; column < mismatch->columns; column++) {
        int compared = 0, sloping = 0, falling = 0;
        for (int row = 0; row < mismatch->rows; row++) {
            const struct cell *cell = &mismatch->cells[row * mismatch->columns + column];
            const double slope = cell->sums[TERM_SIGNAL],
                         doubt = fmax(sqrt(noise * cell->count), fabs(cell->sums[TERM_RESIDUAL]));
            const bool is_clear = fabs(slope) > fmax(LEAST_SLOPE * cell->count, CLEAR_SLOPE * doubt);
            compared += cell->count > 0;
            sloping += is_clear;
            falling += is_clear && slope < 0;
        }
        sloping_columns += sloping > compared / 8;
        columns_beyond = falling > compared / 8 ? 0 : columns_beyond + (compared > mismatch->rows / 4);
        /* A tube rises before it falls, but so does a pair of blemishes. */
        if (falling > compared / 8)
            width = int_max(++falling_columns - BLEMISH_COLUMNS, sloping_columns - 2 * BLEMISH_COLUMNS);
    }
    const bool shows_edge = columns_beyond > 0 || sloping_columns > falling_columns + 1;
    return must_end && !shows_edge ? 0 : int_max(width, 0);
}

/* Each part has the noise of the one before, and more. */
static void find_variances(const struct table parts[PART_COUNT], double least, double variances[PART_COUNT])
{
    for (enum part part = 0; part < PART_COUNT; part++)
        least = variances[part] =
            usual_variance(parts[part].cells, parts[part].columns * parts[part].rows, least);
}

/* Returns false unless the symmetric matrix is positive. */
static bool solve(const double matrix[3], const double vector[2], double solution[2])
{
    const double determinant = matrix[0] * matrix[2] - matrix[1] * matrix[1];
    if (!(matrix[0] > 0 && determinant > 0))
        return false;
    solution[0] = (matrix[2] * vector[0] - matrix[1] * vector[1]) / determinant;
    solution[1] = (matrix[0] * vector[1] - matrix[1] * vector[0]) / determinant;
    return true;
}

/* How hard, in standard deviations, the moving part would pull back from where all parts together lead. */
static double dissent_of(const struct counters *moving, const struct evidence *all)
{
    double step[2], pull[2], scaled[2];
    if (!solve(all->stiffness, all->pull, step))
        return 0;
    const double *stiffness = moving->products + STIFFNESS;
    for (int i = 0; i < 2; i++)
        pull[i] = moving->products[PULL + i] - stiffness[i] * step[0] - stiffness[i + 1] * step[1];
    return solve(moving->expected, pull, scaled) ? sqrt(fmax(pull[0] * scaled[0] + pull[1] * scaled[1], 0))
                                                 : 0;
}

/* What stays still may not belong to the sample, so it counts only as long as what moves agrees with it. */
static void add_parts(const struct table parts[PART_COUNT], const double variances[PART_COUNT],
                      struct evidence *evidence)
{
    /* Rings stay out of the still part only while the axis is upright, which must not count in its favour. */
    const double pattern = fmax(variances[PART_STILL], variances[PART_COLUMNS] / parts[PART_STILL].rows);
    const double set_cancel_callback =
        1 / fmin(fmax(pattern / (PATTERN_RATIO * variances[PART_MOVING]), 1), MOST_DISTRUST);
    const struct counters moving = count_part(&parts[PART_MOVING], variances[PART_MOVING] / 4),
                          still = count_part(&parts[PART_STILL], fmax(variances[PART_MOVING], pattern / 2)),
                          columns = count_part(&parts[PART_COLUMNS], variances[PART_COLUMNS]);
    add_part(&moving, 1, evidence);
    struct evidence all = *evidence;
    add_part(&still, set_cancel_callback, &all);
    add_part(&columns, set_cancel_callback, &all);
    if (evidence->moving_likeness < STILL_LIKENESS || dissent_of(&moving, &all) < MOST_DISSENT)
        *evidence = all;
}

static void find_likenesses(const struct table parts[PART_COUNT], const double variances[PART_COUNT],
                            double energy, double skew, struct evidence *evidence)
{
    double signal[2] = {0, 0}, residual[2] = {0, 0}, faint = 0;
    for (enum part part = 0; part < PART_COUNT; part++)
        for (int i = 0; i < parts[part].columns * parts[part].rows; i++) {
            const struct cell *cell = &parts[part].cells[i];
            const double trust = trust_in(cell, variances[part]);
            signal[part != PART_MOVING] += trust * cell->products[SIGNAL_SQUARED];
            residual[part != PART_MOVING] += trust * cell->products[RESIDUAL_SQUARED];
            faint += part == PART_MOVING ? FAINT_SHARE * energy * cell->count : 0;
        }
    /* The sample's edge, as it wobbles, is much like its own mirror image but for its slope. */
    evidence->moving_likeness = likeness_of(signal[0], residual[0], faint + skew);
    evidence->still_likeness = likeness_of(signal[1], residual[1], faint);
}

/* Noise does not last from view to view, so a residual that does is structure without an opposite. */
static double moving_misfit(const struct mismatch *mismatch, const struct table *moving, double energy)
{
    double residual = 0, total = 0;
    for (int i = 0; i < mismatch->columns * mismatch->rows; i++) {
        const struct cell *cell = &moving->cells[i];
        if (cell->count == 0)
            continue;
        residual += mismatch->cells[i].lasting / mismatch->cells[i].noise_gain;
        total += cell->products[SIGNAL_SQUARED] + cell->products[RESIDUAL_SQUARED] +
                 LEAST_MOVING_SHARE * energy * cell->count;
    }
    return total > 0 ? residual / total : 0;
}

/* The variance of the normal residuals with the same geometric mean, which outliers hardly raise. */
static double quiet_variance(const struct table *table, double least)
{
    double sum = 0, count = 0;
    for (int i = 0; i < table->columns * table->rows; i++)
        if (table->cells[i].count > 0) {
            sum += log(fmax(variance_of(&table->cells[i]), least / 100));
            count++;
        }
    return fmax(count > 0 ? MEAN_OVER_GEOMETRIC * exp(sum / count) : 0, least);
}

/* Noise and the detector's pattern are spread evenly, so only residuals that stand out count. */
static double still_misfit(const struct table parts[PART_COUNT], double variance)
{
    double residual = 0, total = 0;
    for (enum part part = PART_STILL; part < PART_COUNT; part++) {
        variance = quiet_variance(&parts[part], variance);
        for (int i = 0; i < parts[part].columns * parts[part].rows; i++) {
            const double *products = parts[part].cells[i].products;
            residual += fmax(products[RESIDUAL_SQUARED] - OUTLIER_RATIO * variance, 0);
            total += products[SIGNAL_SQUARED] + products[RESIDUAL_SQUARED];
        }
    }
    return total > 0 ? residual / total : 0;
}

/* Copies a row of a seam's cells without the residual's and the signal's means along it, which uneven
 * illumination would bring. Each cell then counts as one value. */
static void center_seam_row(const struct cell *from, int count, struct cell *to)
{
    double means[TERM_COUNT] = {0}, total = 0;
    for (int i = 0; i < count; i++) {
        total += from[i].count;
        for (int term = 0; term < TERM_COUNT; term++)
            means[term] += from[i].sums[term];
    }
    for (int i = 0; i < count; i++) {
        if (from[i].count == 0)
            continue;
        to[i].count = 1;
        for (int product = 0; product < PRODUCT_COUNT; product++) {
            const enum term a = PRODUCT_TERMS[product][0], b = PRODUCT_TERMS[product][1];
            const double of_means = (means[a] * from[i].sums[b] + means[b] * from[i].sums[a] -
                                     from[i].count * means[a] * means[b] / total) /
                                    total;
            to[i].products[product] = (from[i].products[product] - of_means) / from[i].noise_gain;
        }
    }
}

/* At a seam nothing tells what moves from what stays still, so all is one part, which counts as still. */
static void weigh_seam(const struct mismatch *mismatch, const struct table *table, double energy,
                       struct evidence *evidence)
{
    const int count = table->columns * table->rows;
    for (int first = 0; first < count; first += table->columns)
        center_seam_row(mismatch->cells + first, table->columns, table->cells + first);
    const double variance = usual_variance(table->cells, count, SEAM_FAINT_SHARE * energy);
    const struct counters counters = count_part(table, variance);
    add_part(&counters, 1, evidence);
    double signal = 0, residual = 0, faint = 0;
    for (const struct cell *cell = table->cells; cell < table->cells + count; cell++) {
        signal += cell->products[SIGNAL_SQUARED];
        residual += cell->products[RESIDUAL_SQUARED];
        faint += FAINT_SHARE * energy * cell->count;
    }
    evidence->still_likeness = likeness_of(signal, residual, faint);
    evidence->outline_width = shared_width(table);
    evidence->score = evidence_score(0, 0, evidence->still_likeness, evidence->outline_width);
}

/* What is left of a likeness after the part that chance could give to so few values (Fisher's z). */
static double beyond_chance(const struct table *table, double likeness)
{
    double count = 0;
    for (int i = 0; i < table->columns * table->rows; i++)
        count += table->cells[i].count;
    return count > 0 ? tanh(atanh(likeness) - CHANCE_LIKENESS * sqrt(table->alike / count)) : 0;
}

static void weigh_parts(const struct mismatch *mismatch, const struct table parts[PART_COUNT], double energy,
                        struct evidence *evidence)
{
    const double skew = split(mismatch, parts);
    double variances[PART_COUNT];
    find_variances(parts, 1e-2 * FAINT_SHARE * energy, variances);
    find_likenesses(parts, variances, energy_up_to(mismatch, STEEPEST_COUNTED_SLOPE), skew, evidence);
    add_parts(parts, variances, evidence);
    evidence->moving_misfit = moving_misfit(mismatch, &parts[PART_MOVING], energy);
    evidence->still_misfit = still_misfit(parts, variances[PART_MOVING]);
    evidence->outline_width = outline_width(mismatch, variances, evidence->moving_likeness < STILL_LIKENESS);
    const double moving_width = shared_width(&parts[PART_MOVING]);
    const double moving_likeness = beyond_chance(&parts[PART_MOVING], evidence->moving_likeness);
    evidence->moving_score = evidence_score(moving_likeness, moving_width, 0, 0);
    evidence->score =
        evidence_score(moving_likeness, moving_width, evidence->still_likeness, evidence->outline_width);
}

bool evidence_weigh(const struct mismatch *mismatch, struct evidence *evidence, struct error *error)
{
    *evidence = (struct evidence){0};
    const double energy = evidence_energy(mismatch);
    if (!(energy > 0 && isfinite(energy)))
        return true;
    const int columns = mismatch->columns, rows = mismatch->rows;
    const size_t count = (size_t)columns * (size_t)rows;
    struct cell *cells = calloc(2 * count + (size_t)columns, sizeof *cells);
    if (!cells)
        return OUT_OF_MEMORY(error, "the alignment");
    const double alike = ALIKE_COLUMNS * fmin(ALIKE_ROWS, rows);
    const struct table parts[PART_COUNT] = {{cells, columns, rows, alike * ALIKE_BEAMS, true},
                                            {cells + count, columns, rows, alike, false},
                                            {cells + 2 * count, columns, 1, ALIKE_COLUMNS, false}};
    if (mismatch->is_seam)
        weigh_seam(mismatch, &parts[PART_STILL], energy, evidence);
    else
        weigh_parts(mismatch, parts, energy, evidence);
    free(cells);
    return true;
}

static double strength_of(double likeness)
{
    const double strength = atanh(fmin(fmax(likeness, 0), BEST_LIKENESS));
    return strength * strength;
}

double evidence_score(double moving_likeness, double moving_width, double still_likeness, double still_width)
{
    /* Still structure matches by chance far more easily: it has fewer values, and rings have fewer yet. What
     * moves matches all but perfectly only about the true axis, though a periodic sample comes close about
     * others. */
    const double moving = strength_of(moving_likeness);
    return sqrt(4 * (moving_width + ALIKE_COLUMNS) * moving * fmax(moving, 1) +
                still_width * strength_of(still_likeness));
}
