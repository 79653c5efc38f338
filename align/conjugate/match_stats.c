/* The residuals are split, as in an analysis of variance, into parts that suffer from different artefacts.
 * Each part is weighted by the inverse of its own variance.
 *
 *   moving   the deviation from the mean over the angles; free of the detector's fixed pattern
 *   static   that mean; it holds the fixed pattern, but is all that a centred, round sample gives
 *   columns  the static part's mean down each column, which holds the stripes that cause ring artefacts
 *
 * The static part's mean along each row is discarded, because there uneven illumination cannot be
 * distinguished from a shift of the axis. */
#include "align/conjugate/match_stats.h"

#include <stdlib.h>

enum part { PART_MOVING, PART_STATIC, PART_COLUMNS, PART_COUNT };

enum { REWEIGHTING_ROUNDS = 3, BLEMISH_COLUMNS = 4 };

/* If the static part has over this many times the moving part's variance, it contains the detector's fixed
 * pattern. Unlike noise, that biases the axis to where the pattern matches itself, so the part's weight is
 * reduced, by at most the second factor. */
static const double PATTERN_RATIO = 6, MAX_WEIGHT_REDUCTION = 50;

/* In standard deviations: how far the static parts may shift the axis from the moving part's best fit. */
static const double MAX_DISAGREEMENT_SIGMAS = 4;

/* A cell whose squared residual is this many times the typical one gets half the weight. */
static const double OUTLIER_RATIO = 12;

/* A slope belongs to a sample's outline if it is this many times the noise, and at least this much line
 * integral per column. */
static const double CLEAR_SLOPE = 3, MIN_SLOPE = 2e-4;

/* The largest residual that uneven illumination can explain, in line integral per column for both rays
 * together. */
static const double MAX_SHADING_SLOPE = 0.02;

/* In the same unit. Slopes are clipped to this in the correlations' energy floor, so that a metal pin's edge
 * does not make the rest of the sample count as faint. */
static const double MAX_ENERGY_SLOPE = 0.5;

/* The moving part's misfit is taken relative to its own energy plus this fraction of the total. */
static const double MIN_MOVING_FRACTION = 0.02;

/* The interpolation error at the wrap-around, even without noise, as a fraction of the mean energy. */
static const double WRAPAROUND_ERROR_FRACTION = 3e-3;

/* The arithmetic over the geometric mean of squared normal deviates: 2 exp(Euler's constant). */
static const double MEAN_OVER_GEOMETRIC = 3.56;

/* Correlations are clipped to this. Higher ones say more about the noise level than about the axis. */
static const double MAX_CORRELATION = 0.995;

/* One part of the residual map. In its cells, `count` is the number of degrees of freedom. */
struct part_map {
    struct cell *cells;
    int columns, rows;
    double oversampling; /* how many values amount to one independent value */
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

/* Subtracts the weighted mean from a row or a column of cells. Returns that mean, with the total weight in
 * `count`. */
static struct cell subtract_mean(struct cell *cells, int count, int stride)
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

/* Splits the map into its parts. Returns the squared residual in the discarded row means that is too large to
 * come from uneven illumination. */
static double split_into_parts(const struct residual_map *map, const struct part_map parts[PART_COUNT])
{
    const int columns = map->columns, count = columns * map->rows;
    struct cell *moving = parts[PART_MOVING].cells, *stationary = parts[PART_STATIC].cells;
    for (int i = 0; i < count; i++) {
        const struct cell *cell = &map->cells[i];
        if (cell->count == 0)
            continue;
        stationary[i].count = cell->count;
        for (int term = 0; term < TERM_COUNT; term++)
            stationary[i].sums[term] = cell->sums[term] / cell->count;
        set_products(&stationary[i], cell->count);
        moving[i].count = cell->count - 1;
        /* A single pair has no moving part; the difference would be only rounding error. */
        for (int product = 0; moving[i].count > 0 && product < PRODUCT_COUNT; product++)
            moving[i].products[product] =
                (cell->products[product] - stationary[i].products[product]) / cell->noise_gain;
    }
    double row_mean_excess = 0;
    for (int row = 0; row < map->rows; row++) {
        const struct cell mean = subtract_mean(stationary + row * columns, columns, 1);
        row_mean_excess += mean.count * pow(fmax(fabs(mean.sums[TERM_RESIDUAL]) - MAX_SHADING_SLOPE, 0), 2);
    }
    for (int column = 0; column < columns; column++) {
        struct cell *mean = &parts[PART_COLUMNS].cells[column];
        *mean = subtract_mean(stationary + column, map->rows, columns);
        set_products(mean, mean->count);
        mean->count = mean->count > 0;
    }
    for (int i = 0; i < count; i++) {
        set_products(&stationary[i], stationary[i].count);
        stationary[i].count = stationary[i].count > 0;
    }
    return row_mean_excess;
}

/* The Cauchy weight of a robust fit. */
static double cauchy_weight(const struct cell *cell, double typical_variance)
{
    return 1 / (1 + variance_of(cell) / (OUTLIER_RATIO * typical_variance));
}

/* A robust mean squared residual, by iterative reweighting. It is at least `minimum`, which must be
 * positive. */
static double robust_variance(const struct cell *cells, int count, double minimum)
{
    double variance = INFINITY;
    for (int round = 0; round < REWEIGHTING_ROUNDS; round++) {
        double sum = 0, total = 0;
        for (int i = 0; i < count; i++) {
            const double weight = cauchy_weight(&cells[i], variance) * cells[i].count;
            sum += weight * variance_of(&cells[i]);
            total += weight;
        }
        variance = fmax(total > 0 ? sum / total : 0, minimum);
    }
    return variance;
}

static double correlation_of(double signal, double residual, double energy_floor)
{
    return signal + residual + energy_floor > 0 ? (signal - residual) / (signal + residual + energy_floor)
                                                : 0;
}

/* A part's weighted sums. */
struct part_sums {
    double products[PRODUCT_COUNT];
    double expected[3]; /* the gradient's covariance if the residuals are only noise */
    double observed[3]; /* its empirical covariance, from the blocks' gradients */
};

/* A block's weight: the correlation of conjugate rays beyond what chance gives, averaged over their first and
 * second derivatives. A block without common structure would add only noise. */
static double block_weight(const struct cell *block, double oversampling)
{
    const double *products = block->products;
    const double slopes = correlation_of(products[SIGNAL_SQUARED], products[RESIDUAL_SQUARED], 0);
    const double curvatures = correlation_of(products[HESSIAN], products[NOISE_HESSIAN], 0);
    return fmax((slopes + curvatures) / 2 - CHANCE_CORRELATION * sqrt(oversampling / block->count), 0);
}

static struct cell sum_block(const struct part_map *part_map, struct span rows, int first_column,
                             double variance)
{
    struct cell block = {0};
    for (int row = rows.first; row < span_end(rows); row++)
        for (int column = first_column; column < int_min(first_column + BLOCK_COLUMNS, part_map->columns);
             column++) {
            const struct cell *cell = &part_map->cells[row * part_map->columns + column];
            const double weight = cauchy_weight(cell, variance) / (variance * part_map->oversampling);
            for (int i = 0; i < PRODUCT_COUNT; i++)
                block.products[i] += weight * cell->products[i];
            block.count += cell->count;
        }
    return block;
}

/* Adds a band of rows to the sums. Rows far from the source's plane fit less well, so each band has its own
 * variance. */
static void sum_band(const struct part_map *part_map, struct span rows, double min_variance,
                     struct part_sums *sums)
{
    const struct cell *cells = part_map->cells + rows.first * part_map->columns;
    const double variance = robust_variance(cells, rows.count * part_map->columns, min_variance);
    for (int first = 0; first < part_map->columns; first += BLOCK_COLUMNS) {
        const struct cell block = sum_block(part_map, rows, first, variance);
        if (block.count == 0)
            continue;
        const double weight = part_map->is_moving ? block_weight(&block, part_map->oversampling) : 1;
        for (int i = 0; i < PRODUCT_COUNT; i++)
            sums->products[i] += weight * block.products[i];
        for (int i = 0; i < 3; i++) {
            sums->expected[i] += weight * weight * block.products[HESSIAN + i];
            sums->observed[i] +=
                weight * weight * block.products[GRADIENT + i / 2] * block.products[GRADIENT + (i + 1) / 2];
        }
    }
}

static struct part_sums sum_part(const struct part_map *part_map, double min_variance)
{
    struct part_sums sums = {0};
    for (int row = 0; row < part_map->rows; row += BLOCK_ROWS)
        sum_band(part_map, span_between(row, int_min(row + BLOCK_ROWS, part_map->rows)), min_variance, &sums);
    return sums;
}

/* Adds a part to the normal equations. For each parameter, the gradient's variance is the larger of the
 * expected and the observed one. */
static void add_part(const struct part_sums *sums, double weight, struct match_stats *stats)
{
    const double *expected = sums->expected;
    const double ratios[2] = {expected[0] > 0 ? fmax(sums->observed[0] / expected[0], 1) : 1,
                              expected[2] > 0 ? fmax(sums->observed[2] / expected[2], 1) : 1};
    for (int i = 0; i < 2; i++)
        stats->gradient[i] += weight * sums->products[GRADIENT + i];
    for (int i = 0; i < 3; i++) {
        stats->hessian[i] += weight * sums->products[HESSIAN + i];
        stats->net_hessian[i] += weight * (sums->products[HESSIAN + i] - sums->products[NOISE_HESSIAN + i]);
        stats->gradient_covariance[i] +=
            weight * weight * expected[i] * sqrt(ratios[i / 2] * ratios[(i + 1) / 2]);
    }
}

static double clipped_energy(const struct residual_map *map, double max_slope)
{
    double sum = 0, count = 0;
    for (int i = 0; i < map->columns * map->rows; i++) {
        const struct cell *cell = &map->cells[i];
        if (cell->count > 0) {
            const double squares = cell->products[SIGNAL_SQUARED] + cell->products[RESIDUAL_SQUARED];
            sum += fmin(squares, max_slope * max_slope * cell->count) / cell->noise_gain;
            count += cell->count / cell->noise_gain;
        }
    }
    return count > 0 ? sum / count : 0;
}

double residual_map_energy(const struct residual_map *map)
{
    return clipped_energy(map, INFINITY);
}

/* The effective number of columns over which the match extends: (sum sqrt(e))^2 / sum e, where e is the
 * energy that conjugate rays share in a column. A single narrow feature matches by chance too easily. */
static double shared_width(const struct part_map *part_map)
{
    double sum = 0, squares = 0;
    for (int column = 0; column < part_map->columns; column++) {
        double shared = 0;
        for (int row = 0; row < part_map->rows; row++) {
            const struct cell *cell = &part_map->cells[row * part_map->columns + column];
            shared += cell->products[SIGNAL_SQUARED] - cell->products[RESIDUAL_SQUARED];
        }
        sum += sqrt(fmax(shared, 0));
        squares += fmax(shared, 0);
    }
    return squares > 0 ? sum * sum / squares : 0;
}

/* The width of a static sample's outline: the columns that have a clear slope, equal on both sides of the
 * axis, up to the last in which the line integral falls outwards. The detector's fixed pattern can be
 * symmetric too, but vignetting makes the line integral rise outwards, and a blemish is narrow. With
 * `needs_edge` the width is 0 unless an outer or inner edge is in view, because the pattern easily outweighs
 * the flat middle of a sample. */
static double outline_width(const struct residual_map *map, const double variances[PART_COUNT],
                            bool needs_edge)
{
    const double noise = variances[PART_STATIC] + variances[PART_COLUMNS] / map->rows;
    int sloping_columns = 0, falling_columns = 0, columns_beyond = 0, width = 0;
    for (int column = 0; column < map->columns; column++) {
        int compared = 0, sloping = 0, falling = 0;
        for (int row = 0; row < map->rows; row++) {
            const struct cell *cell = &map->cells[row * map->columns + column];
            const double slope = cell->sums[TERM_SIGNAL],
                         error = fmax(sqrt(noise * cell->count), fabs(cell->sums[TERM_RESIDUAL]));
            const bool is_clear = fabs(slope) > fmax(MIN_SLOPE * cell->count, CLEAR_SLOPE * error);
            compared += cell->count > 0;
            sloping += is_clear;
            falling += is_clear && slope < 0;
        }
        sloping_columns += sloping > compared / 8;
        columns_beyond = falling > compared / 8 ? 0 : columns_beyond + (compared > map->rows / 4);
        /* A tube's profile rises before it falls, but so does that of a pair of blemishes. */
        if (falling > compared / 8)
            width = int_max(++falling_columns - BLEMISH_COLUMNS, sloping_columns - 2 * BLEMISH_COLUMNS);
    }
    const bool shows_edge = columns_beyond > 0 || sloping_columns > falling_columns + 1;
    return needs_edge && !shows_edge ? 0 : int_max(width, 0);
}

/* Each part contains the noise of the part before it, so its variance is at least as large. */
static void find_variances(const struct part_map parts[PART_COUNT], double minimum,
                           double variances[PART_COUNT])
{
    for (enum part part = 0; part < PART_COUNT; part++)
        minimum = variances[part] =
            robust_variance(parts[part].cells, parts[part].columns * parts[part].rows, minimum);
}

/* Solves a symmetric 2 x 2 system. Returns false unless the matrix is positive definite. */
static bool solve(const double matrix[3], const double vector[2], double solution[2])
{
    const double determinant = matrix[0] * matrix[2] - matrix[1] * matrix[1];
    if (!(matrix[0] > 0 && determinant > 0))
        return false;
    solution[0] = (matrix[2] * vector[0] - matrix[1] * vector[1]) / determinant;
    solution[1] = (matrix[0] * vector[1] - matrix[1] * vector[0]) / determinant;
    return true;
}

/* How strongly the moving part disagrees with the fit of all parts, in standard deviations: the Mahalanobis
 * norm of its gradient at that fit's minimum. */
static double disagreement_sigmas(const struct part_sums *moving, const struct match_stats *all)
{
    double step[2], gradient[2], scaled[2];
    if (!solve(all->hessian, all->gradient, step))
        return 0;
    const double *hessian = moving->products + HESSIAN;
    for (int i = 0; i < 2; i++)
        gradient[i] = moving->products[GRADIENT + i] - hessian[i] * step[0] - hessian[i + 1] * step[1];
    return solve(moving->expected, gradient, scaled)
               ? sqrt(fmax(gradient[0] * scaled[0] + gradient[1] * scaled[1], 0))
               : 0;
}

/* The static parts may not belong to the sample, so they are used only if the moving part agrees with them or
 * has no structure. */
static void add_parts(const struct part_map parts[PART_COUNT], const double variances[PART_COUNT],
                      struct match_stats *stats)
{
    /* Column stripes separate from the static part only for an untilted axis. Counting them in either case
     * keeps that from favouring a tilt of zero. */
    const double pattern = fmax(variances[PART_STATIC], variances[PART_COLUMNS] / parts[PART_STATIC].rows);
    const double weight =
        1 / fmin(fmax(pattern / (PATTERN_RATIO * variances[PART_MOVING]), 1), MAX_WEIGHT_REDUCTION);
    const struct part_sums moving = sum_part(&parts[PART_MOVING], variances[PART_MOVING] / 4),
                           stationary =
                               sum_part(&parts[PART_STATIC], fmax(variances[PART_MOVING], pattern / 2)),
                           columns = sum_part(&parts[PART_COLUMNS], variances[PART_COLUMNS]);
    add_part(&moving, 1, stats);
    struct match_stats all = *stats;
    add_part(&stationary, weight, &all);
    add_part(&columns, weight, &all);
    if (stats->moving_correlation < MIN_MOVING_CORRELATION ||
        disagreement_sigmas(&moving, &all) < MAX_DISAGREEMENT_SIGMAS)
        *stats = all;
}

static void find_correlations(const struct part_map parts[PART_COUNT], const double variances[PART_COUNT],
                              double energy, double row_mean_excess, struct match_stats *stats)
{
    double signal[2] = {0, 0}, residual[2] = {0, 0}, energy_floor = 0;
    for (enum part part = 0; part < PART_COUNT; part++)
        for (int i = 0; i < parts[part].columns * parts[part].rows; i++) {
            const struct cell *cell = &parts[part].cells[i];
            const double weight = cauchy_weight(cell, variances[part]);
            signal[part != PART_MOVING] += weight * cell->products[SIGNAL_SQUARED];
            residual[part != PART_MOVING] += weight * cell->products[RESIDUAL_SQUARED];
            energy_floor += part == PART_MOVING ? ENERGY_FLOOR_FRACTION * energy * cell->count : 0;
        }
    /* The moving part of a wobbling sample's edge resembles its mirror image about a false axis too. Only the
     * row means reveal that, so their excess residual lowers the correlation. */
    stats->moving_correlation = correlation_of(signal[0], residual[0], energy_floor + row_mean_excess);
    stats->static_correlation = correlation_of(signal[1], residual[1], energy_floor);
}

/* Noise is uncorrelated between projections, so the residual's autocovariance measures the structure that
 * conjugate rays do not share. */
static double moving_misfit(const struct residual_map *map, const struct part_map *moving, double energy)
{
    double residual = 0, total = 0;
    for (int i = 0; i < map->columns * map->rows; i++) {
        const struct cell *cell = &moving->cells[i];
        if (cell->count == 0)
            continue;
        residual += map->cells[i].autocovariance / map->cells[i].noise_gain;
        total += cell->products[SIGNAL_SQUARED] + cell->products[RESIDUAL_SQUARED] +
                 MIN_MOVING_FRACTION * energy * cell->count;
    }
    return total > 0 ? residual / total : 0;
}

/* A noise variance estimated from the geometric mean of the squared residuals, which outliers hardly
 * raise. */
static double geometric_variance(const struct part_map *part_map, double minimum)
{
    double sum = 0, count = 0;
    for (int i = 0; i < part_map->columns * part_map->rows; i++)
        if (part_map->cells[i].count > 0) {
            sum += log(fmax(variance_of(&part_map->cells[i]), minimum / 100));
            count++;
        }
    return fmax(count > 0 ? MEAN_OVER_GEOMETRIC * exp(sum / count) : 0, minimum);
}

/* Noise and the detector's fixed pattern are spread evenly, so only outlying residuals count as misfit. */
static double static_misfit(const struct part_map parts[PART_COUNT], double variance)
{
    double residual = 0, total = 0;
    for (enum part part = PART_STATIC; part < PART_COUNT; part++) {
        variance = geometric_variance(&parts[part], variance);
        for (int i = 0; i < parts[part].columns * parts[part].rows; i++) {
            const double *products = parts[part].cells[i].products;
            residual += fmax(products[RESIDUAL_SQUARED] - OUTLIER_RATIO * variance, 0);
            total += products[SIGNAL_SQUARED] + products[RESIDUAL_SQUARED];
        }
    }
    return total > 0 ? residual / total : 0;
}

/* Copies a row of wrap-around cells with each term's mean along the row subtracted, which removes uneven
 * illumination. Each cell then counts as one value. */
static void center_wraparound_row(const struct cell *from, int count, struct cell *to)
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

/* The wrap-around has a single parallel view, so moving and static parts cannot be separated. Everything
 * counts as static. */
static void compute_for_wraparound(const struct residual_map *map, const struct part_map *part_map,
                                   double energy, struct match_stats *stats)
{
    const int count = part_map->columns * part_map->rows;
    for (int first = 0; first < count; first += part_map->columns)
        center_wraparound_row(map->cells + first, part_map->columns, part_map->cells + first);
    const double variance = robust_variance(part_map->cells, count, WRAPAROUND_ERROR_FRACTION * energy);
    const struct part_sums sums = sum_part(part_map, variance);
    add_part(&sums, 1, stats);
    double signal = 0, residual = 0, energy_floor = 0;
    for (const struct cell *cell = part_map->cells; cell < part_map->cells + count; cell++) {
        signal += cell->products[SIGNAL_SQUARED];
        residual += cell->products[RESIDUAL_SQUARED];
        energy_floor += ENERGY_FLOOR_FRACTION * energy * cell->count;
    }
    stats->static_correlation = correlation_of(signal, residual, energy_floor);
    stats->outline_width = shared_width(part_map);
    stats->score = match_score(0, 0, stats->static_correlation, stats->outline_width);
}

/* Reduces a correlation by the amount that chance could give with so few values, in Fisher's z. */
static double beyond_chance(const struct part_map *part_map, double correlation)
{
    double count = 0;
    for (int i = 0; i < part_map->columns * part_map->rows; i++)
        count += part_map->cells[i].count;
    return count > 0 ? tanh(atanh(correlation) - CHANCE_CORRELATION * sqrt(part_map->oversampling / count))
                     : 0;
}

static void compute_for_parts(const struct residual_map *map, const struct part_map parts[PART_COUNT],
                              double energy, struct match_stats *stats)
{
    const double row_mean_excess = split_into_parts(map, parts);
    double variances[PART_COUNT];
    find_variances(parts, 1e-2 * ENERGY_FLOOR_FRACTION * energy, variances);
    find_correlations(parts, variances, clipped_energy(map, MAX_ENERGY_SLOPE), row_mean_excess, stats);
    add_parts(parts, variances, stats);
    stats->moving_misfit = moving_misfit(map, &parts[PART_MOVING], energy);
    stats->static_misfit = static_misfit(parts, variances[PART_MOVING]);
    stats->outline_width = outline_width(map, variances, stats->moving_correlation < MIN_MOVING_CORRELATION);
    const double moving_width = shared_width(&parts[PART_MOVING]);
    const double moving_correlation = beyond_chance(&parts[PART_MOVING], stats->moving_correlation);
    stats->moving_score = match_score(moving_correlation, moving_width, 0, 0);
    stats->score =
        match_score(moving_correlation, moving_width, stats->static_correlation, stats->outline_width);
}

bool match_stats_compute(const struct residual_map *map, struct match_stats *stats, struct error *error)
{
    *stats = (struct match_stats){0};
    const double energy = residual_map_energy(map);
    if (!(energy > 0 && isfinite(energy)))
        return true;
    const int columns = map->columns, rows = map->rows;
    const size_t count = (size_t)columns * (size_t)rows;
    struct cell *cells = calloc(2 * count + (size_t)columns, sizeof *cells);
    if (!cells)
        return OUT_OF_MEMORY(error, "the alignment");
    const double oversampling = CORRELATED_COLUMNS * fmin(CORRELATED_ROWS, rows);
    const struct part_map parts[PART_COUNT] = {{cells, columns, rows, oversampling * CORRELATED_VIEWS, true},
                                               {cells + count, columns, rows, oversampling, false},
                                               {cells + 2 * count, columns, 1, CORRELATED_COLUMNS, false}};
    if (map->is_wraparound)
        compute_for_wraparound(map, &parts[PART_STATIC], energy, stats);
    else
        compute_for_parts(map, parts, energy, stats);
    free(cells);
    return true;
}

static double fisher_z_squared(double correlation)
{
    const double z = atanh(fmin(fmax(correlation, 0), MAX_CORRELATION));
    return z * z;
}

double match_score(double moving_correlation, double moving_width, double static_correlation,
                   double static_width)
{
    /* The static part counts for less because it has fewer independent values, and so matches by chance far
     * more easily. The moving part's z enters a second time because it matches almost perfectly only about
     * the true axis, while a periodic sample comes close about others. */
    const double moving = fisher_z_squared(moving_correlation);
    return sqrt(4 * (moving_width + CORRELATED_COLUMNS) * moving * fmax(moving, 1) +
                static_width * fisher_z_squared(static_correlation));
}
