#include "align/stack.h"

#include "align/shadows.h"
#include "correct/attenuation.h"
#include "correct/shifts.h"
#include "kernels/cpu/instructions.h"
#include "scan/poses.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { PIXELS_PER_READ = 1 << 18, LEAST_ROWS_WITH_MARGIN = 8, WIDEST_CLUSTER = 6, LEAST_GROUPS_PER_BIN = 3 };

/* By how much attenuation one pixel, or a few, must stand out to be taken for bad. Any less, and a thin wall
 * would be worn down unevenly, as it crosses the pixels. */
static const float LONE_JUMP = 0.2F, CLUSTER_JUMP = 1.5F;

/* How many of its widths the Gaussian reaches. */
static const double REACH_SIGMAS = 3.5;

/* The cubic B-spline adds a third. */
const double STACK_BLUR_PX2[2] = {STACK_SIGMA_ACROSS * STACK_SIGMA_ACROSS + 1.0 / 3,
                                  (STACK_SIGMA_DOWN * STACK_SIGMA_DOWN) + 1.0 / 3};

struct reading {
    const struct align_request *request;
    const struct observer *observer;
    struct stack *stack;
    int rows_per_read;
    double shear;   /* columns that the blur moves for each row */
    int margin;     /* columns beside a row, for the shear */
    int reach;      /* of the blur across, in columns */
    float *weights; /* of that blur: bin + 2 reach */
    atomic_int next_view;
};

/* One reader's memory. */
struct buffers {
    float *band, *row;
    float *group; /* the sum of a few rows, which are blurred as one */
    float *sums, *totals;
};

static double gaussian(double distance, double sigma)
{
    return exp(-0.5 * distance * distance / (sigma * sigma));
}

static float median_of_three(float a, float b, float c)
{
    const float low = a < b ? a : b, high = a < b ? b : a;
    const float capped = c < high ? c : high;
    return capped > low ? capped : low;
}

/* Bridges short runs that the values jump into and out of: clusters of bad pixels, which would outweigh the
 * whole sample. */
static void bridge_clusters(float *row, int count)
{
    int jumps = 0;
    for (int i = 1; i < count; i++)
        jumps += fabsf(row[i] - row[i - 1]) > CLUSTER_JUMP;
    for (int before = 0; jumps && before < count - 2; before++) {
        if (fabsf(row[before + 1] - row[before]) <= CLUSTER_JUMP)
            continue;
        const int last = int_min(before + 1 + WIDEST_CLUSTER, count - 1);
        int after = before + 2;
        while (after <= last && fabsf(row[after] - row[before]) > CLUSTER_JUMP / 2)
            after++;
        for (int i = before + 1; after <= last && i < after; i++)
            row[i] = row[before] + (row[after] - row[before]) * (float)(i - before) / (float)(after - before);
    }
}

/* Carries a row's slope on into its margins. A level margin would bend the blurred row, on one side of the
 * axis only. */
static void extend_row(float *row, int count, int margin)
{
    for (int i = 1; i <= margin; i++) {
        const int inward = int_min(i, count - 1);
        row[-i] = 2 * row[0] - row[inward];
        row[count - 1 + i] = 2 * row[count - 1] - row[count - 1 - inward];
    }
}

/* Removes dead columns, dead pixels and zingers, and fills the margins. */
static void clean_row(const float *restrict raw, int count, int margin, float *restrict clean)
{
    for (int i = 1; i < count - 1; i++) {
        const float median = median_of_three(raw[i - 1], raw[i], raw[i + 1]);
        clean[i] = fabsf(raw[i] - median) > LONE_JUMP ? median : raw[i];
    }
    bridge_clusters(clean + 1, count - 2);
    const int last = count - 1;
    clean[0] = median_of_three(raw[0], clean[1], 3 * clean[1] - 2 * clean[2]);
    clean[last] = median_of_three(raw[last], clean[last - 1], 3 * clean[last - 1] - 2 * clean[last - 2]);
    extend_row(clean, count, margin);
}

/* Adds a group of the plan's rows to each row of the stack that it blurs into. */
static void spread_group(const struct reading *reading, const struct buffers *buffers, struct span rows)
{
    const struct stack_plan *plan = &reading->stack->plan;
    const int count = plan->across.pixels.count, bin = plan->down.bin;
    const double place = (rows.first + 0.5 * rows.count) / bin - 0.5, reach = REACH_SIGMAS * STACK_SIGMA_DOWN;
    const int last = int_min((int)floor(place + reach), reading->stack->rows - 1);
    for (int target = int_max((int)ceil(place - reach), 0); target <= last; target++) {
        const double weight = gaussian(place - target, STACK_SIGMA_DOWN);
        const double shift = reading->shear * (place - target) * bin, whole = floor(shift);
        const float right = (float)(weight * (shift - whole)), left = (float)weight - right;
        const float *restrict from = buffers->group + reading->margin + (int)whole;
        float *restrict sums = buffers->sums + (size_t)target * (size_t)count;
        for (int i = 0; i < count; i++)
            sums[i] += left * from[i] + right * from[i + 1];
        buffers->totals[target] += (float)(weight * rows.count);
    }
}

/* The rows that are read of a row's bin. */
static struct span rows_read_near(const struct stack_plan *plan, int row)
{
    const int bin = plan->down.bin;
    return (struct span){row / bin * bin + (bin - plan->rows_read_per_bin) / 2, plan->rows_read_per_bin};
}

static bool is_row_read(const struct stack_plan *plan, int row)
{
    return span_holds(rows_read_near(plan, row), row);
}

/* Rows so close together have nearly the same weights in the blur. */
static struct span group_of(const struct stack_plan *plan, int row)
{
    const struct span read = rows_read_near(plan, row);
    const int size = int_max(plan->down.bin / LEAST_GROUPS_PER_BIN, 1);
    return span_overlap(read, (struct span){row - (row - read.first) % size, size});
}

INLINE void add_row(const struct reading *reading, const struct buffers *buffers, const float *raw, int row)
{
    const struct span columns = reading->stack->plan.across.pixels,
                      group = group_of(&reading->stack->plan, row);
    float *restrict sums = buffers->group, *restrict clean = buffers->row;
    clean_row(raw + columns.first, columns.count, reading->margin,
              (row == group.first ? sums : clean) + reading->margin);
    for (int i = 0; row > group.first && i < columns.count + 2 * reading->margin; i++)
        sums[i] += clean[i];
    if (row == span_end(group) - 1)
        spread_group(reading, buffers, group);
}

FOR_AVX2 static void add_row_avx2(const struct reading *reading, const struct buffers *buffers,
                                  const float *raw, int row)
{
    add_row(reading, buffers, raw, row);
}

static bool blur_down(const struct reading *reading, const struct buffers *buffers, int view,
                      struct error *error)
{
    const struct scan *scan = reading->request->scan;
    const struct stack_plan *plan = &reading->stack->plan;
    struct span held = {0, 0};
    for (int row = 0; row < plan->down.pixels.count; row++) {
        if (!is_row_read(plan, row))
            continue;
        if (!span_holds(held, row)) {
            held = (struct span){row, 1};
            while (span_end(held) < plan->down.pixels.count && held.count < reading->rows_per_read &&
                   (scan->decodes_whole_images || is_row_read(plan, span_end(held))))
                held.count++;
            if (!attenuation_read_rows(reading->request->calibration, scan, view,
                                       (struct span){plan->down.pixels.first + row, held.count},
                                       buffers->band, error))
                return false;
            shifts_undo(reading->request->geometry, scan, view, buffers->band, held.count);
        }
        const float *raw = buffers->band + (size_t)(row - held.first) * (size_t)scan->window.columns;
        if (instructions_are_available(INSTRUCTIONS_AVX2))
            add_row_avx2(reading, buffers, raw, row);
        else
            add_row(reading, buffers, raw, row);
    }
    return true;
}

/* For now each row of the stack is stored view by view, so that readers do not share cache lines. */
static void blur_across(const struct reading *reading, const struct buffers *buffers, int index)
{
    const struct stack *stack = reading->stack;
    const int count = stack->plan.across.pixels.count, bin = stack->plan.across.bin;
    for (int row = 0; row < stack->rows; row++) {
        const float *sums = buffers->sums + (size_t)row * (size_t)count;
        float *padded = buffers->row, *restrict phases = buffers->group;
        float *restrict to = stack_line(stack, 0, row) + (size_t)index * (size_t)stack->columns;
        const float share = 1 / buffers->totals[row];
        for (int i = 0; i < count; i++)
            padded[reading->reach + i] = sums[i] * share;
        extend_row(padded + reading->reach, count, reading->reach);
        /* Taps that are whole bins apart meet the same pixels, which are gathered once. */
        for (int phase = 0; phase < bin; phase++) {
            for (int i = 0; phase + i * bin < count + 2 * reading->reach; i++)
                phases[i] = padded[phase + i * bin];
            for (int i = 0; phase + i * bin < bin + 2 * reading->reach; i++) {
                const float weight = reading->weights[phase + i * bin];
                for (int column = 0; column < stack->columns; column++)
                    to[column] += weight * phases[column + i];
            }
        }
    }
}

static size_t band_floats(const struct reading *reading)
{
    return (size_t)reading->rows_per_read * (size_t)reading->request->scan->window.columns;
}

static size_t row_floats(const struct reading *reading)
{
    return (size_t)reading->stack->plan.across.pixels.count + 2 * (size_t)(reading->margin + reading->reach);
}

static size_t sum_floats(const struct reading *reading)
{
    return (size_t)reading->stack->rows * ((size_t)reading->stack->plan.across.pixels.count + 1);
}

static uint64_t buffer_bytes(const struct reading *reading)
{
    return (band_floats(reading) + 2 * row_floats(reading) + sum_floats(reading)) * sizeof(float);
}

/* One task for each reader that the memory allows; they share out the views as they go. */
static bool read_views(void *context, int reader, int thread, struct error *error)
{
    (void)reader, (void)thread;
    struct reading *reading = context;
    const struct slots *slots = &reading->stack->slots;
    struct buffers buffers = {.band = malloc(buffer_bytes(reading))};
    bool ok = buffers.band || OUT_OF_MEMORY(error, "the alignment");
    for (int index; ok && (index = atomic_fetch_add(&reading->next_view, 1)) < slots->view_count;) {
        buffers.row = buffers.band + band_floats(reading);
        buffers.group = buffers.row + row_floats(reading);
        buffers.totals = buffers.group + row_floats(reading);
        buffers.sums = buffers.totals + reading->stack->rows;
        memset(buffers.totals, 0, sum_floats(reading) * sizeof(float));
        ok = observer_may_continue(reading->observer, error) &&
             blur_down(reading, &buffers, slots->views[index], error);
        if (ok)
            blur_across(reading, &buffers, index);
        else
            atomic_store(&reading->next_view, slots->view_count);
    }
    free(buffers.band);
    return ok;
}

static bool fill_slots(void *context, int row, int thread, struct error *error)
{
    (void)thread;
    const struct stack *stack = context;
    const size_t columns = (size_t)stack->columns, bytes = columns * stack->slots.view_count * sizeof(float);
    float *views = malloc(bytes);
    if (!views)
        return OUT_OF_MEMORY(error, "the alignment");
    memcpy(views, stack_line(stack, 0, row), bytes);
    for (int column = 0; column < stack->columns; column++) {
        float *line = stack_line(stack, column, row);
        for (int slot = 0; slot < stack->slots.count; slot++) {
            const struct slot_blend blend = stack->slots.blends[slot];
            const float first = views[blend.first * columns + column];
            line[slot] = first + blend.share * (views[blend.second * columns + column] - first);
        }
    }
    free(views);
    return true;
}

static void place_stack(const struct align_request *request, const struct stack_plan *plan,
                        struct stack *stack)
{
    const struct window *window = &request->scan->window;
    const struct stack_side sides[2] = {plan->across, plan->down};
    const int sizes[2] = {window->columns, window->rows};
    stack->plan = *plan;
    stack->columns = plan->across.pixels.count / plan->across.bin;
    stack->rows = plan->down.pixels.count / plan->down.bin;
    for (int i = 0; i < 2; i++) {
        const double middle_px = (sizes[i] - 1) / 2.0 - window->shift_px[i] / window->bin;
        stack->scale[i] = window->bin * sides[i].bin;
        stack->pixel_mm[i] = request->geometry->scanner.pixel_mm[i] * stack->scale[i];
        stack->middle_px[i] = (middle_px - sides[i].pixels.first + 0.5) / sides[i].bin - 0.5;
    }
    stack->covariance_px2 = stack_covariance_for(stack, plan->tilt_deg);
}

double stack_covariance_for(const struct stack *stack, double tilt_deg)
{
    const double aspect = stack->pixel_mm[1] / stack->pixel_mm[0];
    return -0.5 * sin(2 * to_radians(tilt_deg)) * (STACK_BLUR_PX2[1] * aspect - STACK_BLUR_PX2[0] / aspect);
}

static void set_weights(const struct reading *reading, int bin)
{
    const int taps = bin + 2 * reading->reach;
    double total = 0;
    for (int tap = 0; tap < taps; tap++)
        total += gaussian(tap - (taps - 1) / 2.0, STACK_SIGMA_ACROSS * bin);
    for (int tap = 0; tap < taps; tap++)
        reading->weights[tap] = (float)(gaussian(tap - (taps - 1) / 2.0, STACK_SIGMA_ACROSS * bin) / total);
}

static bool read_stack(const struct align_request *request, const struct stack_plan *plan, struct pool *pool,
                       const struct observer *observer, struct stack *stack, struct error *error)
{
    const struct scan *scan = request->scan;
    place_stack(request, plan, stack);
    struct reading reading = {request,
                              observer,
                              stack,
                              plan->down.pixels.count,
                              stack_shear(stack) * plan->across.bin / plan->down.bin,
                              .reach = (int)(REACH_SIGMAS * STACK_SIGMA_ACROSS * plan->across.bin)};
    if (!scan->decodes_whole_images)
        reading.rows_per_read = int_clamp(PIXELS_PER_READ / scan->window.columns, 1, reading.rows_per_read);
    reading.margin = (int)(fabs(reading.shear) * REACH_SIGMAS * STACK_SIGMA_DOWN * plan->down.bin) + 2;
    reading.weights = calloc((size_t)plan->across.bin + 2 * (size_t)reading.reach, sizeof(float));
    stack->values =
        pages_allocate(size_times3(stack->rows, stack->columns, stack->slots.count * sizeof(float)));
    const uint64_t reader_bytes = buffer_bytes(&reading) + scan_row_bytes(scan) * reading.rows_per_read +
                                  scan_scratch_bytes(scan, reading.rows_per_read);
    const int readers = size_count(size_less(request->memory_bytes, stack->values.bytes), reader_bytes, 1,
                                   pool_threads(pool));

    bool ok = (reading.weights && stack->values.memory) || OUT_OF_MEMORY(error, "the alignment");
    if (ok)
        set_weights(&reading, plan->across.bin);
    ok = ok && pool_run(pool, read_views, &reading, readers, error) &&
         pool_run(pool, fill_slots, stack, stack->rows, error) && shadows_mark(request, stack, error);
    free(reading.weights);
    return ok;
}

static bool create_slots(const struct align_request *request, const struct stack_plan *plan, bool is_seam,
                         struct slots *slots, struct error *error)
{
    const struct scan *scan = request->scan;
    struct geometry_config as_written = *request->geometry;
    as_written.direction = DIRECTION_AS_GIVEN;
    int count = scan->projections.count;
    double *angles_deg = NULL;
    if (!geometry_angles(&as_written, &count, &angles_deg, error))
        return false;
    for (int view = 0; view < scan->view_count; view++)
        angles_deg[view] = angles_deg[(size_t)view * (size_t)scan->every];
    const double half_width_mm =
        0.5 * scan->window.columns * scan->window.bin * as_written.scanner.pixel_mm[0];
    /* Closer views add little but noise to the derivative by angle. */
    const double least_step_rad = 1.5 * plan->across.bin / scan->window.columns;
    const struct slots_request wanted = {
        angles_deg,       scan->view_count, half_width_mm / as_written.scanner.source_to_detector_mm,
        plan->most_views, least_step_rad,   is_seam};
    const bool ok = slots_create(&wanted, slots, error);
    free(angles_deg);
    return ok;
}

bool stack_load(const struct align_request *request, const struct stack_plan *plan, bool is_seam,
                struct pool *pool, const struct observer *observer, struct stack *stack, struct error *error)
{
    stack_free(stack);
    return create_slots(request, plan, is_seam, &stack->slots, error) &&
           (stack->slots.count == 0 || read_stack(request, plan, pool, observer, stack, error));
}

void stack_free(struct stack *stack)
{
    slots_free(&stack->slots);
    pages_free(&stack->values);
    free(stack->is_shadowed);
    stack->is_shadowed = NULL;
}

bool stack_holds(const struct stack *stack, double column, double row)
{
    /* A thin detector has no rows to spare, and too few to show a tilt that the margin would protect. */
    const double across = 2, down = stack->rows < LEAST_ROWS_WITH_MARGIN ? -0.5 : 1.25;
    return column >= across && column <= stack->columns - 1 - across && row >= down &&
           row <= stack->rows - 1 - down &&
           !stack->is_shadowed[int_min((int)lround(fmax(row, 0)), stack->rows - 1) * stack->columns +
                               (int)lround(column)];
}

void stack_shadow_round(const struct stack *stack, int column, int row, int columns, int rows)
{
    for (int y = int_max(row - rows, 0); y <= int_min(row + rows, stack->rows - 1); y++)
        for (int x = int_max(column - columns, 0); x <= int_min(column + columns, stack->columns - 1); x++)
            stack->is_shadowed[y * stack->columns + x] = true;
}
