/* A shadow's edge is a steep step that stays in its place, with nothing but darkness from there to the rim. A
 * round sample's edge stays too, but has the light outside. */
#include "align/shadows.h"

#include "align/beams.h"

#include <stdlib.h>

/* In the stack's pixels. The margins cover the tails of the blur and of the interpolation. */
enum { WIDEST_EDGE = 14, MARGIN_COLUMNS = 2, MARGIN_ROWS = 1 };

/* An edge falls by so much attenuation a pixel, and at its steepest by so many times the fall's scatter from
 * view to view. */
static const double LEAST_FALL = 0.03, STEADINESS = 3;

/* Behind a step of this much attenuation, nothing of the sample is left to compare. */
static const double OPAQUE_STEP = 2;

/* In attenuation for each column of the stack: after the blur, that is a step of 4 or more. */
static const double OPAQUE_FALL = 1.2;

/* A row or a column of the stack, from the rim inwards. Pixels are counted row by row. */
struct path {
    const struct align_request *request;
    const struct stack *stack;
    const double *means; /* of each pixel, over the views */
    int start, stride, count;
};

static int pixel_at(const struct path *path, int place)
{
    return path->start + place * path->stride;
}

static const float *line_of(const struct stack *stack, int pixel)
{
    return stack_line(stack, pixel % stack->columns, pixel / stack->columns);
}

static double level_at(const struct path *path, int place)
{
    return path->means[pixel_at(path, place)];
}

static double fall_at(const struct path *path, int place)
{
    return level_at(path, place) - level_at(path, place + 1);
}

static bool is_steady(const struct path *path, int place)
{
    const float *outer = line_of(path->stack, pixel_at(path, place)),
                *inner = line_of(path->stack, pixel_at(path, place + 1));
    const double fall = fall_at(path, place);
    double squares = 0;
    for (int slot = 0; slot < path->stack->slots.count; slot++)
        squares += pow(outer[slot] - inner[slot] - fall, 2);
    return fall > STEADINESS * sqrt(squares / path->stack->slots.count);
}

/* The places round a steepest one that belong to the same step. */
static struct span edge_around(const struct path *path, int steepest)
{
    const double least = fmax(LEAST_FALL, fall_at(path, steepest) / 50);
    int first = steepest, last = steepest + 1;
    while (first > 0 && fall_at(path, first - 1) > least)
        first--;
    while (last < path->count - 1 && fall_at(path, last) > least)
        last++;
    return span_between(first, last + 1);
}

/* Empty if the path meets no shadow. */
static struct span shadow_on(const struct path *path)
{
    const struct span none = {0, 0};
    if (path->count < 2)
        return none;
    /* Only falls below all that lies further out count, so that a tube's inner wall does not. */
    int steepest = -1;
    double lowest = level_at(path, 0), steepest_fall = LEAST_FALL;
    for (int place = 0; place < path->count / 2; place++) {
        if (level_at(path, place + 1) < lowest && fall_at(path, place) > steepest_fall) {
            steepest = place;
            steepest_fall = fall_at(path, place);
        }
        lowest = fmin(lowest, level_at(path, place + 1));
    }
    if (steepest < 0 || !is_steady(path, steepest))
        return none;
    const struct span edge = edge_around(path, steepest);
    const double top = level_at(path, edge.first), step = top - level_at(path, span_end(edge) - 1);
    for (int place = 0; place < edge.first; place++)
        if (fabs(level_at(path, place) - top) > step / 2)
            return none;
    if (edge.count > WIDEST_EDGE)
        return none;
    return step > OPAQUE_STEP ? span_between(0, span_end(edge)) : edge;
}

static bool is_bad(const struct path *path, int place)
{
    const struct stack_plan *plan = &path->stack->plan;
    const int pixel = pixel_at(path, place), columns = path->stack->columns;
    const size_t column =
                     plan->across.pixels.first + pixel % columns * plan->across.bin + plan->across.bin / 2,
                 row = plan->down.pixels.first + pixel / columns * plan->down.bin + plan->down.bin / 2;
    return calibration_gain(path->request->calibration, row * path->request->scan->window.columns + column)
               .inverse_flat == 0;
}

/* A border that is black enough has been filled from its neighbours, which leaves no step, but nothing true
 * either. One dead line, along the path or across it, is no border. */
static struct span filled_border_on(const struct path *path)
{
    int count = 0;
    while (count < path->count / 2 && is_bad(path, count))
        count++;
    return (struct span){0, count > 1 && count < path->count / 2 ? count + 1 : 0};
}

static void mark(const struct path *path, struct span places)
{
    const int columns = path->stack->columns;
    for (int place = places.first; place < span_end(places); place++)
        stack_shadow_round(path->stack, pixel_at(path, place) % columns, pixel_at(path, place) / columns,
                           MARGIN_COLUMNS, MARGIN_ROWS);
}

static void mark_from_both_ends(const struct path *path)
{
    const struct path paths[2] = {*path,
                                  {path->request, path->stack, path->means, pixel_at(path, path->count - 1),
                                   -path->stride, path->count}};
    for (int i = 0; i < COUNT_OF(paths); i++) {
        mark(&paths[i], shadow_on(&paths[i]));
        mark(&paths[i], filled_border_on(&paths[i]));
    }
}

bool shadows_mark(const struct align_request *request, struct stack *stack, struct error *error)
{
    const int columns = stack->columns, rows = stack->rows;
    double *means = calloc((size_t)columns * (size_t)rows, sizeof *means);
    stack->is_shadowed = calloc((size_t)columns * (size_t)rows, sizeof *stack->is_shadowed);
    const bool ok = (means && stack->is_shadowed) || OUT_OF_MEMORY(error, "the alignment");
    for (int pixel = 0; ok && pixel < columns * rows; pixel++)
        means[pixel] = beams_sum(line_of(stack, pixel), stack->slots.count) / stack->slots.count;
    for (int row = 0; ok && row < rows; row++)
        mark_from_both_ends(&(struct path){request, stack, means, row * columns, 1, columns});
    for (int column = 0; ok && column < columns; column++)
        mark_from_both_ends(&(struct path){request, stack, means, column, columns, rows});
    free(means);
    return ok;
}

bool shadows_mark_opaque_edges(struct stack *stack)
{
    const int count = stack->slots.count;
    bool has_any = false;
    for (int row = 0; row < stack->rows; row++) {
        double before = 0;
        for (int column = 0; column < stack->columns; column++) {
            const double mean = beams_sum(stack_line(stack, column, row), count) / count;
            if (column > 0 && fabs(mean - before) > OPAQUE_FALL) {
                stack_shadow_round(stack, column - 1, row, MARGIN_COLUMNS + 1, MARGIN_ROWS);
                stack_shadow_round(stack, column, row, MARGIN_COLUMNS + 1, MARGIN_ROWS);
                has_any = true;
            }
            before = mean;
        }
    }
    return has_any;
}
