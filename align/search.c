/* For small fans, whether two columns see opposite rays does not depend on where the axis is. So the columns
 * are turned into parallel beams once for each tilt, and every pair of them votes for the axis midway
 * between. */
#include "align/search.h"

#include "align/beams.h"
#include "align/evidence.h"

#include <stdlib.h>

enum {
    LEAST_TILT_STEPS = 3, /* to each side */
    MOST_TILT_STEPS = 10,
    BANDS = 4,            /* of rows, so that each tilt gives several threads work */
    LEAST_GAP = 4,        /* columns any closer share their noise */
    SAME_PLACE_HALVES = 6 /* candidates are more half columns apart than this */
};

/* Tilts are tried this far to each side, in steps that move the top row by about so many columns. */
static const double TILT_REACH_DEG = 9, TILT_STEP_COLUMNS = 3.5;

/* What the pairs about one place have in common, and what they have at all. */
struct votes {
    double shared[2], energy[2], count; /* moving, still */
};

struct searching {
    const struct stack *stack;
    const struct scanner *scanner;
    int sense, trial_count, place_count; /* places are half columns */
    struct votes *votes;                 /* by band, trial and place; then the first band gets the sums */
};

/* One level line through the stack. Each column has beams for both half turns, with running totals of them
 * and of their squares. */
struct line {
    float *trace, *beams;
    double *totals;
    bool *is_held; /* of each column */
};

static int tilt_trials(const struct stack *stack)
{
    const double reach =
        to_radians(TILT_REACH_DEG) * stack->rows / 2 * stack->pixel_mm[1] / stack->pixel_mm[0];
    return 1 + 2 * (int)fmin(fmax(round(reach / TILT_STEP_COLUMNS), LEAST_TILT_STEPS), MOST_TILT_STEPS);
}

static double trial_tilt_deg(const struct searching *work, int trial)
{
    const int steps = work->trial_count / 2;
    return work->scanner->axis_tilt_deg + (steps ? TILT_REACH_DEG * (trial - steps) / steps : 0);
}

static double lag_rad(const struct searching *work, int column)
{
    return work->sense * (column - (work->stack->columns - 1) / 2.0) * work->stack->pixel_mm[0] /
           work->scanner->source_to_detector_mm;
}

/* Where a point of the upright image lies in the tilted one. */
static void lean(const struct stack *stack, double tilt_deg, double column, double row, double point[2])
{
    const double slope = tan(to_radians(tilt_deg)), aspect = stack->pixel_mm[1] / stack->pixel_mm[0];
    point[0] = column - slope * aspect * (row - (stack->rows - 1) / 2.0);
    point[1] = row + slope / aspect * (column - (stack->columns - 1) / 2.0);
}

static void read_line(const struct searching *work, double tilt_deg, int row, struct line *line)
{
    const struct stack *stack = work->stack;
    const size_t count = (size_t)stack->slots.beams.count;
    /* How far a seam's ray lies from its opposite is not known yet, so the nearest view stands for it. */
    struct slots slots = stack->slots;
    slots.seam_taps = int_min(slots.seam_taps, 1);
    const struct probe probe = {
        .slope = {1, tan(to_radians(tilt_deg)) * stack->pixel_mm[0] / stack->pixel_mm[1]}};
    for (int column = 0; column < stack->columns; column++) {
        double point[2];
        lean(stack, tilt_deg, column, row, point);
        line->is_held[column] = stack_holds(stack, point[0], point[1]);
        if (!line->is_held[column])
            continue;
        trace_probe(stack, point[0], point[1], &probe, line->trace);
        for (int half = 0; half < 2; half++) {
            float *beams = line->beams + (2 * column + half) * count;
            double *totals = line->totals + (2 * column + half) * 2 * (count + 1);
            const struct beam_taps taps = beam_taps_at(&slots, half, lag_rad(work, column));
            trace_to_beams(&slots, line->trace, &taps, false, beams);
            for (size_t i = 0; i < count; i++) {
                totals[2 * i + 2] = totals[2 * i] + beams[i];
                totals[2 * i + 3] = totals[2 * i + 1] + beams[i] * beams[i];
            }
        }
    }
}

static void vote(const struct line *line, size_t count, const int columns[2], struct span beams,
                 struct votes *votes)
{
    const float *values[2];
    double sums[2], squares = 0;
    for (int half = 0; half < 2; half++) {
        const double *totals = line->totals + (2 * columns[half] + half) * 2 * (count + 1);
        values[half] = line->beams + (2 * columns[half] + half) * count + beams.first;
        sums[half] = totals[2 * span_end(beams)] - totals[2 * beams.first];
        squares += totals[2 * span_end(beams) + 1] - totals[2 * beams.first + 1];
    }
    /* A mirror turns slopes round. */
    const double still_shared = -2 * sums[0] * sums[1] / beams.count;
    const double still_energy = (sums[0] * sums[0] + sums[1] * sums[1]) / beams.count;
    votes->shared[0] += -2 * beams_dot(values[0], values[1], beams.count) - still_shared;
    votes->energy[0] += squares - still_energy;
    votes->shared[1] += still_shared;
    votes->energy[1] += still_energy;
    votes->count += beams.count;
}

static bool run_trial(void *context, int task, int thread, struct error *error)
{
    (void)thread;
    const struct searching *work = context;
    const struct slots *slots = &work->stack->slots;
    const int trial = task % work->trial_count, band = task / work->trial_count, rows = work->stack->rows;
    const size_t count = (size_t)slots->beams.count, lines = 2 * (size_t)work->stack->columns;
    struct line line = {calloc(trace_floats(slots), sizeof(float)), calloc(lines * count, sizeof(float)),
                        calloc(lines * 2 * (count + 1), sizeof(double)), calloc(lines / 2, sizeof(bool))};
    const bool ok =
        (line.trace && line.beams && line.totals && line.is_held) || OUT_OF_MEMORY(error, "the alignment");
    for (int row = band * rows / BANDS; ok && row < (band + 1) * rows / BANDS; row++) {
        read_line(work, trial_tilt_deg(work, trial), row, &line);
        for (int first = 0; first < work->stack->columns; first++)
            for (int second = slots->is_closed ? first : 0;
                 line.is_held[first] && second < work->stack->columns; second++) {
                const struct span beams =
                    slots_shared_beams(slots, lag_rad(work, first), lag_rad(work, second));
                if (line.is_held[second] && abs(first - second) >= LEAST_GAP && beams.count)
                    vote(&line, count, (int[2]){first, second}, beams,
                         &work->votes[task * work->place_count + first + second]);
            }
    }
    free(line.trace);
    free(line.beams);
    free(line.totals);
    free(line.is_held);
    return ok;
}

static struct axis axis_of(const struct searching *work, int index)
{
    const struct stack *stack = work->stack;
    const double tilt_deg = trial_tilt_deg(work, index / work->place_count);
    double point[2];
    lean(stack, tilt_deg, (index % work->place_count) / 2.0, (stack->rows - 1) / 2.0, point);
    const double rows_below_source =
        point[1] - stack->middle_px[1] - work->scanner->row_offset_px / stack->scale[1];
    const double column =
        point[0] + tan(to_radians(tilt_deg)) * rows_below_source * stack->pixel_mm[1] / stack->pixel_mm[0];
    return (struct axis){(column - stack->middle_px[0]) * stack->scale[0], tilt_deg, work->sense};
}

static void add_up_bands(const struct searching *work)
{
    const int count = work->trial_count * work->place_count;
    for (int i = count; i < BANDS * count; i++) {
        struct votes *sum = &work->votes[i % count];
        for (int part = 0; part < 2; part++) {
            sum->shared[part] += work->votes[i].shared[part];
            sum->energy[part] += work->votes[i].energy[part];
        }
        sum->count += work->votes[i].count;
    }
}

static void score_places(const struct searching *work, double *scores)
{
    const int count = work->trial_count * work->place_count;
    double energy = 0, pairs = 0, most_pairs = 0;
    for (int i = 0; i < count; i++) {
        energy += work->votes[i].energy[0] + work->votes[i].energy[1];
        pairs += work->votes[i].count;
        most_pairs = fmax(most_pairs, work->votes[i].count);
    }
    for (int i = 0; i < count && energy > 0; i++) {
        const struct votes *votes = &work->votes[i];
        const double faint = FAINT_SHARE * votes->count * energy / pairs;
        const double width = votes->count / most_pairs * work->stack->columns / 2;
        if (votes->count > 0)
            scores[i] = evidence_score(votes->shared[0] / (votes->energy[0] + faint), width,
                                       votes->shared[1] / (votes->energy[1] + faint), width / 2);
    }
}

static void pick_candidates(const struct searching *work, bool finds_offset, double *scores,
                            struct candidates *candidates)
{
    const int count = work->trial_count * work->place_count;
    for (int i = 0; i < count && !finds_offset; i++)
        if (fabs(axis_of(work, i).offset_px - work->scanner->axis_offset_px) > work->stack->scale[0] / 2)
            scores[i] = 0;
    while (candidates->count < MOST_CANDIDATES) {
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
            if (!finds_offset || abs(i % work->place_count - best % work->place_count) <= SAME_PLACE_HALVES)
                scores[i] = 0;
    }
}

bool search_axes(const struct stack *stack, const struct scanner *scanner, bool finds_offset, bool finds_tilt,
                 int sense, struct pool *pool, struct candidates *candidates, struct error *error)
{
    struct searching work = {stack, scanner, sense, finds_tilt ? tilt_trials(stack) : 1, 2 * stack->columns,
                             NULL};
    const size_t count = (size_t)work.trial_count * (size_t)work.place_count;
    double *scores = calloc(count, sizeof *scores);
    work.votes = calloc(BANDS * count, sizeof *work.votes);
    const bool ok = ((scores && work.votes) || OUT_OF_MEMORY(error, "the alignment")) &&
                    pool_run(pool, run_trial, &work, BANDS * work.trial_count, error);
    candidates->count = 0;
    if (ok) {
        add_up_bands(&work);
        score_places(&work, scores);
        pick_candidates(&work, finds_offset, scores, candidates);
    }
    free(scores);
    free(work.votes);
    return ok;
}
