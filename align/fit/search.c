/* Global search for the axis by cross-correlation of mirrored columns. For small fan angles, whether two
 * columns see conjugate rays does not depend on where the axis is. So for each trial tilt the columns are
 * rebinned to parallel views once, and the correlation of every pair of columns is credited to the axis
 * midway between them. */
#include "align/fit/fit.h"

#include "align/conjugate/rebin.h"

#include <stdlib.h>

enum {
    MIN_TILT_STEPS = 3, /* on each side of the config's tilt */
    MAX_TILT_STEPS = 10,
    BANDS = 4,                   /* of rows, so that each tilt gives several threads work */
    MIN_GAP = 4,                 /* closer columns have correlated noise */
    SUPPRESSION_HALF_COLUMNS = 6 /* candidates are more than this many half columns apart */
};

/* The range of trial tilts on each side, and the approximate shift of the top row from one to the next. */
static const double TILT_RANGE_DEG = 9, TILT_STEP_COLUMNS = 3.5;

/* Sums over the pairs of columns about one axis position: 2 a b and a^2 + b^2, whose ratio is the
 * correlation. */
struct pair_sums {
    double shared[2], energy[2], count; /* [moving part, static part] */
};

struct search {
    const struct stack *stack;
    const struct scanner *scanner;
    int direction, trial_count, position_count; /* positions are in half columns */
    struct pair_sums *pair_sums; /* [band][trial][position]; band 0 later receives the totals */
};

/* One line through the stack, perpendicular to the trial axis. Each column has its parallel views for both
 * half turns, and prefix sums of them and of their squares. */
struct line {
    float *series, *parallel;
    double *totals;
    bool *is_valid; /* of each column */
};

static int tilt_trials(const struct stack *stack)
{
    const double reach =
        to_radians(TILT_RANGE_DEG) * stack->rows / 2 * stack->pixel_mm[1] / stack->pixel_mm[0];
    return 1 + 2 * (int)fmin(fmax(round(reach / TILT_STEP_COLUMNS), MIN_TILT_STEPS), MAX_TILT_STEPS);
}

static double trial_tilt_deg(const struct search *work, int trial)
{
    const int steps = work->trial_count / 2;
    return work->scanner->axis_tilt_deg + (steps ? TILT_RANGE_DEG * (trial - steps) / steps : 0);
}

static double fan_angle_rad(const struct search *work, int column)
{
    return work->direction * (column - (work->stack->columns - 1) / 2.0) * work->stack->pixel_mm[0] /
           work->scanner->source_to_detector_mm;
}

/* Maps a point of the untilted image into the stack, for a small tilt. */
static void apply_tilt(const struct stack *stack, double tilt_deg, double column, double row, double point[2])
{
    const double slope = tan(to_radians(tilt_deg)), aspect = stack->pixel_mm[1] / stack->pixel_mm[0];
    point[0] = column - slope * aspect * (row - (stack->rows - 1) / 2.0);
    point[1] = row + slope / aspect * (column - (stack->columns - 1) / 2.0);
}

static void read_line(const struct search *work, double tilt_deg, int row, struct line *line)
{
    const struct stack *stack = work->stack;
    const size_t count = (size_t)stack->grid.parallel_views.count;
    /* At the wrap-around, the angle between a ray and its conjugate depends on the axis, which is not yet
     * known. So only the nearest projection is used. */
    struct angle_grid grid = stack->grid;
    grid.wraparound_taps = int_min(grid.wraparound_taps, 1);
    const struct differential_operator derivative = {
        .slope = {1, tan(to_radians(tilt_deg)) * stack->pixel_mm[0] / stack->pixel_mm[1]}};
    for (int column = 0; column < stack->columns; column++) {
        double point[2];
        apply_tilt(stack, tilt_deg, column, row, point);
        line->is_valid[column] = stack_is_valid(stack, point[0], point[1]);
        if (!line->is_valid[column])
            continue;
        series_interpolate(stack, point[0], point[1], &derivative, line->series);
        for (int half = 0; half < 2; half++) {
            float *parallel = line->parallel + (2 * column + half) * count;
            double *totals = line->totals + (2 * column + half) * 2 * (count + 1);
            const struct rebin_taps taps = rebin_taps_at(&grid, half, fan_angle_rad(work, column));
            series_rebin(&grid, line->series, &taps, false, parallel);
            for (size_t i = 0; i < count; i++) {
                totals[2 * i + 2] = totals[2 * i] + parallel[i];
                totals[2 * i + 3] = totals[2 * i + 1] + parallel[i] * parallel[i];
            }
        }
    }
}

static void correlate_columns(const struct line *line, size_t count, const int columns[2],
                              struct span parallel, struct pair_sums *pair)
{
    const float *values[2];
    double sums[2], squares = 0;
    for (int half = 0; half < 2; half++) {
        const double *totals = line->totals + (2 * columns[half] + half) * 2 * (count + 1);
        values[half] = line->parallel + (2 * columns[half] + half) * count + parallel.first;
        sums[half] = totals[2 * span_end(parallel)] - totals[2 * parallel.first];
        squares += totals[2 * span_end(parallel) + 1] - totals[2 * parallel.first + 1];
    }
    /* Mirroring reverses the sign of a slope, hence the factor of -2. */
    const double static_shared = -2 * sums[0] * sums[1] / parallel.count;
    const double static_energy = (sums[0] * sums[0] + sums[1] * sums[1]) / parallel.count;
    pair->shared[0] += -2 * series_dot(values[0], values[1], parallel.count) - static_shared;
    pair->energy[0] += squares - static_energy;
    pair->shared[1] += static_shared;
    pair->energy[1] += static_energy;
    pair->count += parallel.count;
}

static bool run_trial(void *context, int task, int thread, struct error *error)
{
    (void)thread;
    const struct search *work = context;
    const struct angle_grid *grid = &work->stack->grid;
    const int trial = task % work->trial_count, band = task / work->trial_count, rows = work->stack->rows;
    const size_t count = (size_t)grid->parallel_views.count, lines = 2 * (size_t)work->stack->columns;
    struct line line = {calloc(series_floats(grid), sizeof(float)), calloc(lines * count, sizeof(float)),
                        calloc(lines * 2 * (count + 1), sizeof(double)), calloc(lines / 2, sizeof(bool))};
    const bool ok = (line.series && line.parallel && line.totals && line.is_valid) ||
                    OUT_OF_MEMORY(error, "the alignment");
    for (int row = band * rows / BANDS; ok && row < (band + 1) * rows / BANDS; row++) {
        read_line(work, trial_tilt_deg(work, trial), row, &line);
        for (int first = 0; first < work->stack->columns; first++)
            for (int second = grid->is_closed ? first : 0;
                 line.is_valid[first] && second < work->stack->columns; second++) {
                const struct span parallel =
                    angle_grid_conjugate_views(grid, fan_angle_rad(work, first), fan_angle_rad(work, second));
                if (line.is_valid[second] && abs(first - second) >= MIN_GAP && parallel.count)
                    correlate_columns(&line, count, (int[2]){first, second}, parallel,
                                      &work->pair_sums[task * work->position_count + first + second]);
            }
    }
    free(line.series);
    free(line.parallel);
    free(line.totals);
    free(line.is_valid);
    return ok;
}

static struct axis axis_of(const struct search *work, int index)
{
    const struct stack *stack = work->stack;
    const double tilt_deg = trial_tilt_deg(work, index / work->position_count);
    double point[2];
    apply_tilt(stack, tilt_deg, (index % work->position_count) / 2.0, (stack->rows - 1) / 2.0, point);
    const double rows_below_source =
        point[1] - stack->middle_px[1] - work->scanner->row_offset_px / stack->scale[1];
    const double column =
        point[0] + tan(to_radians(tilt_deg)) * rows_below_source * stack->pixel_mm[1] / stack->pixel_mm[0];
    return (struct axis){(column - stack->middle_px[0]) * stack->scale[0], tilt_deg, work->direction};
}

static void add_up_bands(const struct search *work)
{
    const int count = work->trial_count * work->position_count;
    for (int i = count; i < BANDS * count; i++) {
        struct pair_sums *sum = &work->pair_sums[i % count];
        for (int part = 0; part < 2; part++) {
            sum->shared[part] += work->pair_sums[i].shared[part];
            sum->energy[part] += work->pair_sums[i].energy[part];
        }
        sum->count += work->pair_sums[i].count;
    }
}

static void score_positions(const struct search *work, double *scores)
{
    const int count = work->trial_count * work->position_count;
    double energy = 0, pairs = 0, max_pairs = 0;
    for (int i = 0; i < count; i++) {
        energy += work->pair_sums[i].energy[0] + work->pair_sums[i].energy[1];
        pairs += work->pair_sums[i].count;
        max_pairs = fmax(max_pairs, work->pair_sums[i].count);
    }
    for (int i = 0; i < count && energy > 0; i++) {
        const struct pair_sums *pair = &work->pair_sums[i];
        const double energy_floor = ENERGY_FLOOR_FRACTION * pair->count * energy / pairs;
        const double width = pair->count / max_pairs * work->stack->columns / 2;
        if (pair->count > 0)
            scores[i] = match_score(pair->shared[0] / (pair->energy[0] + energy_floor), width,
                                    pair->shared[1] / (pair->energy[1] + energy_floor), width / 2);
    }
}

/* Picks the highest scores, with non-maximum suppression over the offset. */
static void pick_candidates(const struct search *work, bool finds_offset, double *scores,
                            struct candidates *candidates)
{
    const int count = work->trial_count * work->position_count;
    for (int i = 0; i < count && !finds_offset; i++)
        if (fabs(axis_of(work, i).offset_px - work->scanner->axis_offset_px) > work->stack->scale[0] / 2)
            scores[i] = 0;
    while (candidates->count < MAX_CANDIDATES) {
        int best = 0;
        for (int i = 1; i < count; i++)
            best = scores[i] > scores[best] ? i : best;
        if (!(scores[best] > 0))
            return;
        candidates->scores[candidates->count] = scores[best];
        struct axis *axis = &candidates->axes[candidates->count++];
        *axis = axis_of(work, best);
        axis->offset_px = finds_offset ? axis->offset_px : work->scanner->axis_offset_px;
        for (int i = 0; i < count; i++)
            if (!finds_offset ||
                abs(i % work->position_count - best % work->position_count) <= SUPPRESSION_HALF_COLUMNS)
                scores[i] = 0;
    }
}

bool search_axes(const struct stack *stack, const struct scanner *scanner, bool finds_offset, bool finds_tilt,
                 int direction, struct pool *pool, struct candidates *candidates, struct error *error)
{
    struct search work = {stack, scanner, direction, finds_tilt ? tilt_trials(stack) : 1, 2 * stack->columns,
                          NULL};
    const size_t count = (size_t)work.trial_count * (size_t)work.position_count;
    double *scores = calloc(count, sizeof *scores);
    work.pair_sums = calloc(BANDS * count, sizeof *work.pair_sums);
    const bool ok = ((scores && work.pair_sums) || OUT_OF_MEMORY(error, "the alignment")) &&
                    pool_run(pool, run_trial, &work, BANDS * work.trial_count, error);
    candidates->count = 0;
    if (ok) {
        add_up_bands(&work);
        score_positions(&work, scores);
        pick_candidates(&work, finds_offset, scores, candidates);
    }
    free(scores);
    free(work.pair_sums);
    return ok;
}
