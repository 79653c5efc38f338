/* A ray is given by its parallel view's angle a, its distance s from the axis, and its height z where it
 * passes the axis, at a distance L from the source. Its conjugate (a + pi, -s, z) lies in the same vertical
 * plane, but descends where the first ray rises, so in a cone beam their line integrals A and B are not quite
 * equal. John's equation, the consistency condition of cone-beam data, gives
 *
 *     d/ds (A - B) + (z / L) d/dz d/da (A + B) = 0,
 *
 * exactly in the source's plane and up to the third order in z / L elsewhere. The left side is the residual,
 * and its second term is called the cone term. It is local, so it also holds for truncated and long
 * samples. */
#include "align/conjugate/residuals.h"

#include "align/conjugate/rebin.h"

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

/* The quantities rebinned for both rays of a pair, in each parallel view. */
enum quantity {
    QUANTITY_VALUE,
    QUANTITY_BY_OFFSET, /* the value's derivative as the axis moves */
    QUANTITY_BY_TILT,
    QUANTITY_CONE,   /* the cone term */
    QUANTITY_BY_ROW, /* its derivative as the source's plane moves down a row */
    QUANTITY_COUNT
};

/* The central difference in s needs three neighbouring distances. A pair has a ray on each side of the axis.
 * In a short scan either ray can be the earlier one, which gives two orders. */
enum { NEIGHBOURS = 3, SIDES = 2, ORDERS = 2 };

/* The noise of parallel views this far apart is uncorrelated. */
enum { AUTOCOVARIANCE_LAG = 3 };

/* For blurred white noise: the variance of the mixed derivative by row and node, divided by that of the
 * horizontal derivative. */
static const double CONE_NOISE = 2.5;

/* The step of the finite differences with respect to the tilt. */
static const double SMALL_TILT_RAD = 1e-5;

struct comparison {
    const struct stack *stack;
    struct residual_map *map;
    struct projector projector, tilted_projector;
    double radius_mm, step_mm; /* the orbit's radius; the step in s, one stack column at the axis */
    double axis_row, row_mm;   /* the stack row of the source's plane; a row's height at the axis */
    int direction;
    /* The blur is anisotropic, so it must rotate with the trial axis, or a round sample would seem tilted as
     * the blur is. Adding c times the mixed derivative changes the blur's covariance by c, to first order. */
    double mixed, mixed_by_tilt; /* the covariance to add; its derivative by the tilt in radians */
};

/* The buffers of one task. `samples` is a ring buffer over the last three distances. */
struct scratch {
    float *series, *terms, *samples;
    size_t parallel_count;
};

static float *samples_of(const struct scratch *scratch, int distance, int order, int side,
                         enum quantity quantity)
{
    const int line =
        (((distance % NEIGHBOURS) * ORDERS + order) * SIDES + side) * QUANTITY_COUNT + (int)quantity;
    return scratch->samples + (size_t)line * scratch->parallel_count;
}

static float *term_of(const struct scratch *scratch, enum term term)
{
    return scratch->terms + term * scratch->parallel_count;
}

static double fan_rad(const struct comparison *work, int distance)
{
    return asin(fmin(distance * work->step_mm / work->radius_mm, 1));
}

/* Where the ray with this fan angle and this height at the axis meets the detector, in stack pixels. */
static struct detector_point point_of(const struct comparison *work, const struct projector *projector,
                                      double fan, double height_mm)
{
    const double length_mm = work->radius_mm * cos(fan);
    const struct vector ray = {length_mm * sin(fan), length_mm * cos(fan), height_mm};
    struct detector_point point = projector_map(projector, vector_step(projector->source, 1, ray));
    point.column_px = point.column_px / work->stack->scale[0] + work->stack->middle_px[0];
    point.row_px = point.row_px / work->stack->scale[1] + work->stack->middle_px[1];
    return point;
}

/* Rebins both rays at one distance and height into `scratch`. Returns false if either misses the stack's
 * valid region. */
static bool read_pair(const struct comparison *work, const struct scratch *scratch, int distance,
                      double height_mm)
{
    const struct angle_grid *grid = &work->stack->grid;
    const double fans[SIDES] = {fan_rad(work, distance), -fan_rad(work, distance)};
    struct detector_point points[SIDES];
    for (int side = 0; side < SIDES; side++) {
        points[side] = point_of(work, &work->projector, fans[side], height_mm);
        if (!(points[side].depth > 0) ||
            !stack_is_valid(work->stack, points[side].column_px, points[side].row_px))
            return false;
    }
    for (int side = 0; side < SIDES; side++) {
        const double fan = fans[side];
        const struct detector_point point = points[side];
        /* From here on, lengths are in units of step_mm. */
        const struct detector_point above = point_of(work, &work->projector, fan, height_mm + work->step_mm);
        const struct detector_point tilted = point_of(work, &work->tilted_projector, fan, height_mm);
        const double up[2] = {above.column_px - point.column_px, above.row_px - point.row_px};
        const double height = height_mm / work->step_mm, row_steps = work->row_mm / work->step_mm;
        const double cone = work->direction * work->step_mm / (work->radius_mm * cos(fan) * grid->step_rad);
        /* In the sample, the blur is narrower on the side near the source. The cone term's second derivatives
         * correct for that. */
        const struct differential_operator operators[QUANTITY_COUNT] = {
            [QUANTITY_VALUE] = {.value = 1, .mixed = work->mixed},
            [QUANTITY_BY_OFFSET] = {.slope = {1, 0}},
            [QUANTITY_BY_TILT] = {.slope = {(tilted.column_px - point.column_px) / SMALL_TILT_RAD,
                                            (tilted.row_px - point.row_px) / SMALL_TILT_RAD},
                                  .mixed = work->mixed_by_tilt},
            [QUANTITY_CONE] = {.slope = {cone * height * up[0], cone * height * up[1]},
                               .curvature = {cone * STACK_BLUR_PX2[0], cone * STACK_BLUR_PX2[1]}},
            [QUANTITY_BY_ROW] = {.slope = {cone * row_steps * up[0], cone * row_steps * up[1]}}};
        const int orders = grid->is_closed ? 1 : ORDERS;
        struct rebin_taps taps[ORDERS];
        for (int order = 0; order < orders; order++)
            taps[order] = rebin_taps_at(grid, side ^ order, work->direction * fan);
        const enum quantity quantities = work->map->finds_row_offset ? QUANTITY_COUNT : QUANTITY_BY_ROW;
        for (enum quantity quantity = 0; quantity < quantities; quantity++) {
            series_interpolate(work->stack, point.column_px, point.row_px, &operators[quantity],
                               scratch->series);
            for (int order = 0; order < orders; order++)
                series_rebin(grid, scratch->series, &taps[order], quantity >= QUANTITY_CONE,
                             samples_of(scratch, distance, order, side, quantity));
        }
    }
    return true;
}

/* Adds one ray's central difference in s to two terms: to `difference` with the ray's sign, and to `sum`
 * without. */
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

/* Adds one ray's cone term. Simpson's rule averages it over two steps, as the central difference does the
 * slope. In `difference` the sample cancels, which gives that term the same noise as `sum`. */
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

/* Adds the ray on one side of the axis to all terms. Each is one ray's part plus or minus the other's. */
static void add_side(const struct scratch *scratch, int distance, int order, int side, struct span parallel,
                     bool finds_row_offset)
{
    const float *lines[QUANTITY_COUNT][NEIGHBOURS];
    for (enum quantity quantity = 0; quantity < QUANTITY_COUNT; quantity++)
        for (int i = 0; i < NEIGHBOURS; i++)
            lines[quantity][i] =
                samples_of(scratch, distance + i - 1, order, side, quantity) + parallel.first;
    const float sign = side ? -1.0F : 1.0F;
    add_slope(scratch, lines[QUANTITY_VALUE], sign, TERM_RESIDUAL, TERM_SIGNAL, parallel.count);
    add_slope(scratch, lines[QUANTITY_BY_OFFSET], sign, TERM_BY_OFFSET, TERM_OFFSET_NOISE, parallel.count);
    add_slope(scratch, lines[QUANTITY_BY_TILT], sign, TERM_BY_TILT, TERM_TILT_NOISE, parallel.count);
    add_cone(scratch, lines[QUANTITY_CONE], sign, TERM_RESIDUAL, TERM_SIGNAL, parallel.count);
    if (finds_row_offset)
        add_cone(scratch, lines[QUANTITY_BY_ROW], sign, TERM_BY_ROW, TERM_ROW_NOISE, parallel.count);
}

static double autocovariance_of(const float *term, int parallel_count)
{
    const int count = parallel_count - AUTOCOVARIANCE_LAG;
    if (count < 2)
        return 0;
    const float *later = term + AUTOCOVARIANCE_LAG;
    return (series_dot(term, later, count) - series_sum(term, count) * series_sum(later, count) / count) *
           parallel_count / count;
}

static void fill_cell(const struct comparison *work, const struct scratch *scratch, int distance,
                      double height_mm, struct cell *cell)
{
    const struct angle_grid *grid = &work->stack->grid;
    const double cone = height_mm / (work->radius_mm * grid->step_rad) * work->step_mm / work->row_mm;
    const bool finds_row_offset = work->map->finds_row_offset;
    const int terms = finds_row_offset ? TERM_COUNT : TERM_BY_ROW,
              products = finds_row_offset ? PRODUCT_COUNT : ROW_GRADIENT;
    cell->noise_gain = 1 + CONE_NOISE * cone * cone;
    for (int order = 0; order < (grid->is_closed ? 1 : ORDERS); order++) {
        const double gamma_rad = (order ? -1 : 1) * work->direction * fan_rad(work, distance);
        const struct span parallel = angle_grid_conjugate_views(grid, gamma_rad, -gamma_rad);
        const double weight = grid->wraparound_taps ? wraparound_weight_at(grid, gamma_rad) : 1;
        if (parallel.count == 0 || weight == 0)
            continue;
        memset(scratch->terms, 0, (size_t)terms * scratch->parallel_count * sizeof(float));
        for (int side = 0; side < SIDES; side++)
            add_side(scratch, distance, order, side, parallel, finds_row_offset);
        cell->count += weight * parallel.count;
        for (int i = 0; i < terms; i++)
            cell->sums[i] += weight * series_sum(term_of(scratch, i), parallel.count);
        for (int i = 0; i < products; i++)
            cell->products[i] += weight * series_dot(term_of(scratch, PRODUCT_TERMS[i][0]),
                                                     term_of(scratch, PRODUCT_TERMS[i][1]), parallel.count);
        cell->autocovariance += autocovariance_of(term_of(scratch, TERM_RESIDUAL), parallel.count);
    }
    /* The residual contains the cone term, so its noise is correlated with that of the row offset's Jacobian.
     * Subtract the bias that this causes in the gradient. */
    cell->products[ROW_GRADIENT] -= height_mm / work->row_mm * cell->products[ROW_NOISE_HESSIAN];
}

static bool measure_row(void *context, int row, int thread, struct error *error)
{
    (void)thread;
    const struct comparison *work = context;
    const struct angle_grid *grid = &work->stack->grid;
    const size_t lines = TERM_COUNT + NEIGHBOURS * ORDERS * SIDES * QUANTITY_COUNT;
    struct scratch scratch = {.parallel_count = (size_t)grid->parallel_views.count};
    scratch.series = calloc(series_floats(grid) + lines * scratch.parallel_count, sizeof(float));
    if (!scratch.series)
        return OUT_OF_MEMORY(error, "the alignment");
    scratch.terms = scratch.series + series_floats(grid);
    scratch.samples = scratch.terms + TERM_COUNT * scratch.parallel_count;

    struct cell *cells = work->map->cells + (size_t)row * (size_t)work->map->columns;
    memset(cells, 0, (size_t)work->map->columns * sizeof *cells);
    const double height_mm = (work->axis_row - row) * work->row_mm;
    for (int distance = 0, run = 0; distance < work->map->columns + 2; distance++) {
        run = read_pair(work, &scratch, distance, height_mm) ? run + 1 : 0;
        if (run >= NEIGHBOURS)
            fill_cell(work, &scratch, distance - 1, height_mm, &cells[distance - 2]);
    }
    free(scratch.series);
    return true;
}

bool residual_map_create(const struct stack *stack, struct residual_map *map, struct error *error)
{
    *map = (struct residual_map){stack->columns / 2, stack->rows,
                                 .is_wraparound = stack->grid.wraparound_taps > 0};
    map->cells = calloc((size_t)map->columns * (size_t)map->rows, sizeof *map->cells);
    return map->cells || OUT_OF_MEMORY(error, "the alignment");
}

void residual_map_free(struct residual_map *map)
{
    free(map->cells);
    map->cells = NULL;
}

static struct projector projector_for(struct scanner scanner, double offset_px, double tilt_deg)
{
    scanner.axis_offset_px = offset_px;
    scanner.axis_tilt_deg = tilt_deg;
    const struct pose pose = pose_of_scanner(&scanner, 0);
    return pose_projector(&pose);
}

bool residual_map_compute(const struct stack *stack, const struct scanner *scanner, struct axis axis,
                          struct pool *pool, struct residual_map *map, struct error *error)
{
    const double demagnification = scanner->source_to_axis_mm / scanner->source_to_detector_mm;
    const double tilted_deg = axis.tilt_deg + to_degrees(SMALL_TILT_RAD),
                 covariance = stack_covariance_for(stack, axis.tilt_deg);
    struct comparison work = {
        .stack = stack,
        .map = map,
        .projector = projector_for(*scanner, axis.offset_px, axis.tilt_deg),
        .tilted_projector = projector_for(*scanner, axis.offset_px, tilted_deg),
        .radius_mm = scanner->source_to_axis_mm,
        .step_mm = stack->pixel_mm[0] * demagnification,
        .axis_row = stack->middle_px[1] + scanner->row_offset_px / stack->scale[1],
        .row_mm = stack->pixel_mm[1] * demagnification,
        .direction = axis.direction,
        .mixed = covariance - stack->covariance_px2,
        .mixed_by_tilt = (stack_covariance_for(stack, tilted_deg) - covariance) / SMALL_TILT_RAD,
    };
    return pool_run(pool, measure_row, &work, stack->rows, error);
}
