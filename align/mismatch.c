/* A ray is named by its beam's angle a, its distance s from the axis, and its height z where it passes the
 * axis, at a distance L from the source. The ray (a + pi, -s, z) lies in the same upright plane, but falls
 * where the first one rises. For their values A and B, John's equation gives
 *
 *     d/ds (A - B) + (z / L) d/dz d/da (A + B) = 0,
 *
 * exactly in the source's plane and up to the third order in z / L elsewhere. The left side is the residual.
 * It is local, so truncated and long samples do it no harm. */
#include "align/mismatch.h"

#include "align/beams.h"
#include "align/seam.h"

#include <stdlib.h>
#include <string.h>

const enum term PRODUCT_TERMS[PRODUCT_COUNT][2] = {
    {TERM_RESIDUAL, TERM_RESIDUAL},       {TERM_SIGNAL, TERM_SIGNAL},
    {TERM_RESIDUAL, TERM_BY_OFFSET},      {TERM_RESIDUAL, TERM_BY_TILT},
    {TERM_BY_OFFSET, TERM_BY_OFFSET},     {TERM_BY_OFFSET, TERM_BY_TILT},
    {TERM_BY_TILT, TERM_BY_TILT},         {TERM_OFFSET_NOISE, TERM_OFFSET_NOISE},
    {TERM_OFFSET_NOISE, TERM_TILT_NOISE}, {TERM_TILT_NOISE, TERM_TILT_NOISE},
    {TERM_RESIDUAL, TERM_BY_ROW},         {TERM_BY_ROW, TERM_BY_ROW},
    {TERM_ROW_NOISE, TERM_ROW_NOISE}};

/* What is kept of both rays of a pair, for each beam. */
enum reading {
    READING_VALUE,
    READING_BY_OFFSET, /* how the value changes as the axis moves */
    READING_BY_TILT,
    READING_CONE,   /* the second term above */
    READING_BY_ROW, /* how that changes as the source's plane moves down a row */
    READING_COUNT
};

/* Slopes need a distance's two neighbours. In a short scan, either ray of a pair can be the earlier one. */
enum { NEIGHBOURS = 3, SIDES = 2, ORDERS = 2 };

/* Beams so far apart share no noise. */
enum { LASTING_BEAMS = 3 };

/* The variance of blurred noise's derivative by row and slot, over that of its slope across. */
static const double CONE_NOISE = 2.5;

static const double SMALL_TILT_RAD = 1e-5;

struct measuring {
    const struct stack *stack;
    struct mismatch *mismatch;
    struct projector projector, tilted_projector;
    double radius_mm, step_mm; /* of the orbit; from one distance to the next */
    double axis_row, row_mm;   /* the stack's row at the source's level; the height of one row at the axis */
    int sense;
    /* The blur is oblong, so it must turn with the axis, or a round sample would seem to lean as the blur
     * does. */
    double twist, twist_by_tilt; /* the covariance that it lacks; how that changes for each radian */
};

/* One task's memory. */
struct scratch {
    float *trace, *terms, *readings;
    size_t beam_count;
};

static float *reading_of(const struct scratch *scratch, int distance, int order, int side,
                         enum reading reading)
{
    const int line =
        (((distance % NEIGHBOURS) * ORDERS + order) * SIDES + side) * READING_COUNT + (int)reading;
    return scratch->readings + (size_t)line * scratch->beam_count;
}

static float *term_of(const struct scratch *scratch, enum term term)
{
    return scratch->terms + term * scratch->beam_count;
}

static double fan_rad(const struct measuring *work, int distance)
{
    return asin(fmin(distance * work->step_mm / work->radius_mm, 1));
}

static struct detector_point point_of(const struct measuring *work, const struct projector *projector,
                                      double fan, double height_mm)
{
    const double length_mm = work->radius_mm * cos(fan);
    const struct vector ray = {length_mm * sin(fan), length_mm * cos(fan), height_mm};
    struct detector_point point = projector_map(projector, vector_step(projector->source, 1, ray));
    point.column_px = point.column_px / work->stack->scale[0] + work->stack->middle_px[0];
    point.row_px = point.row_px / work->stack->scale[1] + work->stack->middle_px[1];
    return point;
}

/* Returns false if either ray misses the stack. */
static bool read_pair(const struct measuring *work, const struct scratch *scratch, int distance,
                      double height_mm)
{
    const struct slots *slots = &work->stack->slots;
    const double fans[SIDES] = {fan_rad(work, distance), -fan_rad(work, distance)};
    struct detector_point points[SIDES];
    for (int side = 0; side < SIDES; side++) {
        points[side] = point_of(work, &work->projector, fans[side], height_mm);
        if (!(points[side].depth > 0) ||
            !stack_holds(work->stack, points[side].column_px, points[side].row_px))
            return false;
    }
    for (int side = 0; side < SIDES; side++) {
        const double fan = fans[side];
        const struct detector_point point = points[side];
        /* Lengths are in steps from here on. */
        const struct detector_point above = point_of(work, &work->projector, fan, height_mm + work->step_mm);
        const struct detector_point tilted = point_of(work, &work->tilted_projector, fan, height_mm);
        const double up[2] = {above.column_px - point.column_px, above.row_px - point.row_px};
        const double height = height_mm / work->step_mm, row_steps = work->row_mm / work->step_mm;
        const double cone = work->sense * work->step_mm / (work->radius_mm * cos(fan) * slots->step_rad);
        /* The blur is narrower for the sample's side near the source, which the curvatures make up for. */
        const struct probe probes[READING_COUNT] = {
            [READING_VALUE] = {.value = 1, .twist = work->twist},
            [READING_BY_OFFSET] = {.slope = {1, 0}},
            [READING_BY_TILT] = {.slope = {(tilted.column_px - point.column_px) / SMALL_TILT_RAD,
                                           (tilted.row_px - point.row_px) / SMALL_TILT_RAD},
                                 .twist = work->twist_by_tilt},
            [READING_CONE] = {.slope = {cone * height * up[0], cone * height * up[1]},
                              .curvature = {cone * STACK_BLUR_PX2[0], cone * STACK_BLUR_PX2[1]}},
            [READING_BY_ROW] = {.slope = {cone * row_steps * up[0], cone * row_steps * up[1]}}};
        const int orders = slots->is_closed ? 1 : ORDERS;
        struct beam_taps taps[ORDERS];
        for (int order = 0; order < orders; order++)
            taps[order] = beam_taps_at(slots, side ^ order, work->sense * fan);
        const enum reading readings = work->mismatch->seeks_row_offset ? READING_COUNT : READING_BY_ROW;
        for (enum reading reading = 0; reading < readings; reading++) {
            trace_probe(work->stack, point.column_px, point.row_px, &probes[reading], scratch->trace);
            for (int order = 0; order < orders; order++)
                trace_to_beams(slots, scratch->trace, &taps[order], reading >= READING_CONE,
                               reading_of(scratch, distance, order, side, reading));
        }
    }
    return true;
}

/* Adds a slope across two steps to one term with the ray's sign, and to another as it is. */
static void add_slope(const struct scratch *scratch, const float *const lines[NEIGHBOURS], float sign,
                      enum term difference, enum term sum, int count)
{
    float *restrict differences = term_of(scratch, difference), *restrict sums = term_of(scratch, sum);
    const float *restrict before = lines[0], *restrict after = lines[2];
    for (int i = 0; i < count; i++) {
        const float slope = 0.5F * (after[i] - before[i]);
        differences[i] += sign * slope;
        sums[i] += slope;
    }
}

/* Simpson's rule averages the cone term as the difference across two steps averages the slope. In the signal
 * the sample's part cancels, which leaves it with just the residual's noise. */
static void add_cone(const struct scratch *scratch, const float *const lines[NEIGHBOURS], float sign,
                     enum term sum, enum term difference, int count)
{
    float *restrict sums = term_of(scratch, sum), *restrict differences = term_of(scratch, difference);
    const float *restrict before = lines[0], *restrict here = lines[1], *restrict after = lines[2];
    for (int i = 0; i < count; i++) {
        const float cone = (before[i] + 4 * here[i] + after[i]) * (1.0F / 6);
        sums[i] += cone;
        differences[i] += sign * cone;
    }
}

/* Each term is one ray's part plus or minus the other's. */
static void add_side(const struct scratch *scratch, int distance, int order, int side, struct span beams,
                     bool seeks_row_offset)
{
    const float *lines[READING_COUNT][NEIGHBOURS];
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        for (int i = 0; i < NEIGHBOURS; i++)
            lines[reading][i] = reading_of(scratch, distance + i - 1, order, side, reading) + beams.first;
    const float sign = side ? -1.0F : 1.0F;
    add_slope(scratch, lines[READING_VALUE], sign, TERM_RESIDUAL, TERM_SIGNAL, beams.count);
    add_slope(scratch, lines[READING_BY_OFFSET], sign, TERM_BY_OFFSET, TERM_OFFSET_NOISE, beams.count);
    add_slope(scratch, lines[READING_BY_TILT], sign, TERM_BY_TILT, TERM_TILT_NOISE, beams.count);
    add_cone(scratch, lines[READING_CONE], sign, TERM_RESIDUAL, TERM_SIGNAL, beams.count);
    if (seeks_row_offset)
        add_cone(scratch, lines[READING_BY_ROW], sign, TERM_BY_ROW, TERM_ROW_NOISE, beams.count);
}

static double lasting_part(const float *term, int beam_count)
{
    const int count = beam_count - LASTING_BEAMS;
    if (count < 2)
        return 0;
    const float *later = term + LASTING_BEAMS;
    return (beams_dot(term, later, count) - beams_sum(term, count) * beams_sum(later, count) / count) *
           beam_count / count;
}

static void fill_cell(const struct measuring *work, const struct scratch *scratch, int distance,
                      double height_mm, struct cell *cell)
{
    const struct slots *slots = &work->stack->slots;
    const double cone = height_mm / (work->radius_mm * slots->step_rad) * work->step_mm / work->row_mm;
    const bool seeks_row_offset = work->mismatch->seeks_row_offset;
    const int terms = seeks_row_offset ? TERM_COUNT : TERM_BY_ROW,
              products = seeks_row_offset ? PRODUCT_COUNT : ROW_PULL;
    cell->noise_gain = 1 + CONE_NOISE * cone * cone;
    for (int order = 0; order < (slots->is_closed ? 1 : ORDERS); order++) {
        const double lag_rad = (order ? -1 : 1) * work->sense * fan_rad(work, distance);
        const struct span beams = slots_shared_beams(slots, lag_rad, -lag_rad);
        const double weight = slots->seam_taps ? seam_weight_at(slots, lag_rad) : 1;
        if (beams.count == 0 || weight == 0)
            continue;
        memset(scratch->terms, 0, (size_t)terms * scratch->beam_count * sizeof(float));
        for (int side = 0; side < SIDES; side++)
            add_side(scratch, distance, order, side, beams, seeks_row_offset);
        cell->count += weight * beams.count;
        for (int i = 0; i < terms; i++)
            cell->sums[i] += weight * beams_sum(term_of(scratch, i), beams.count);
        for (int i = 0; i < products; i++)
            cell->products[i] += weight * beams_dot(term_of(scratch, PRODUCT_TERMS[i][0]),
                                                    term_of(scratch, PRODUCT_TERMS[i][1]), beams.count);
        cell->lasting += lasting_part(term_of(scratch, TERM_RESIDUAL), beams.count);
    }
    /* The residual holds the cone term, and so shares its noise with that term's derivative. */
    cell->products[ROW_PULL] -= height_mm / work->row_mm * cell->products[ROW_JITTER];
}

static bool measure_row(void *context, int row, int thread, struct error *error)
{
    (void)thread;
    const struct measuring *work = context;
    const struct slots *slots = &work->stack->slots;
    const size_t lines = TERM_COUNT + NEIGHBOURS * ORDERS * SIDES * READING_COUNT;
    struct scratch scratch = {.beam_count = (size_t)slots->beams.count};
    scratch.trace = calloc(trace_floats(slots) + lines * scratch.beam_count, sizeof(float));
    if (!scratch.trace)
        return OUT_OF_MEMORY(error, "the alignment");
    scratch.terms = scratch.trace + trace_floats(slots);
    scratch.readings = scratch.terms + TERM_COUNT * scratch.beam_count;

    struct cell *cells = work->mismatch->cells + (size_t)row * (size_t)work->mismatch->columns;
    memset(cells, 0, (size_t)work->mismatch->columns * sizeof *cells);
    const double height_mm = (work->axis_row - row) * work->row_mm;
    for (int distance = 0, run = 0; distance < work->mismatch->columns + 2; distance++) {
        run = read_pair(work, &scratch, distance, height_mm) ? run + 1 : 0;
        if (run >= NEIGHBOURS)
            fill_cell(work, &scratch, distance - 1, height_mm, &cells[distance - 2]);
    }
    free(scratch.trace);
    return true;
}

bool mismatch_create(const struct stack *stack, struct mismatch *mismatch, struct error *error)
{
    *mismatch = (struct mismatch){stack->columns / 2, stack->rows, .is_seam = stack->slots.seam_taps > 0};
    mismatch->cells = calloc((size_t)mismatch->columns * (size_t)mismatch->rows, sizeof *mismatch->cells);
    return mismatch->cells || OUT_OF_MEMORY(error, "the alignment");
}

void mismatch_free(struct mismatch *mismatch)
{
    free(mismatch->cells);
    mismatch->cells = NULL;
}

static struct projector projector_for(struct scanner scanner, double offset_px, double tilt_deg)
{
    scanner.axis_offset_px = offset_px;
    scanner.axis_tilt_deg = tilt_deg;
    const struct pose pose = pose_of_scanner(&scanner, 0);
    return pose_projector(&pose);
}

bool mismatch_measure(const struct stack *stack, const struct scanner *scanner, struct axis axis,
                      struct pool *pool, struct mismatch *mismatch, struct error *error)
{
    const double shrink = scanner->source_to_axis_mm / scanner->source_to_detector_mm;
    const double tilted_deg = axis.tilt_deg + to_degrees(SMALL_TILT_RAD),
                 covariance = stack_covariance_for(stack, axis.tilt_deg);
    struct measuring work = {
        .stack = stack,
        .mismatch = mismatch,
        .projector = projector_for(*scanner, axis.offset_px, axis.tilt_deg),
        .tilted_projector = projector_for(*scanner, axis.offset_px, tilted_deg),
        .radius_mm = scanner->source_to_axis_mm,
        .step_mm = stack->pixel_mm[0] * shrink,
        .axis_row = stack->middle_px[1] + scanner->row_offset_px / stack->scale[1],
        .row_mm = stack->pixel_mm[1] * shrink,
        .sense = axis.sense,
        .twist = covariance - stack->covariance_px2,
        .twist_by_tilt = (stack_covariance_for(stack, tilted_deg) - covariance) / SMALL_TILT_RAD,
    };
    return pool_run(pool, measure_row, &work, stack->rows, error);
}
