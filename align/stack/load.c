/* Reads a stack. Each projection is converted to line integrals, cleared of defective pixels and zingers, and
 * binned with a separable, sheared Gaussian: first down the columns, then along the rows. The projections are
 * then interpolated onto the angle grid. */
#include "align/stack/stack.h"

#include "correct/attenuation.h"
#include "correct/shifts.h"
#include "kernels/cpu/instructions.h"
#include "scan/poses.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { PIXELS_PER_READ = 1 << 18, WIDEST_CLUSTER = 6, MIN_GROUPS_PER_BIN = 3 };

/* The line integral by which a single pixel, or a run of a few, must differ from its neighbours to count as
 * defective. Lower thresholds would erode a thin wall, and unevenly as it crosses the pixels. */
static const float OUTLIER_JUMP = 0.2F, CLUSTER_JUMP = 1.5F;

/* The Gaussian is cut off at this many standard deviations. */
static const double REACH_SIGMAS = 3.5;

struct loader {
    const struct align_request *request;
    const struct observer *observer;
    struct stack *stack;
    int rows_per_read;
    double shear;   /* of the Gaussian, in columns per row as read */
    int margin;     /* extra columns at each end of a row, for the shear */
    int reach;      /* the horizontal Gaussian's half-width, in columns */
    float *weights; /* that Gaussian's bin + 2 * reach taps */
    atomic_int next_view;
};

/* The buffers of one reading thread. */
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

/* Interpolates linearly across short runs that begin and end with a jump. These are clusters of defective
 * pixels, whose slopes would outweigh the whole sample's. */
static void interpolate_clusters(float *row, int count)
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

/* Extrapolates a row into its margins by point reflection, which preserves its slope. A constant margin would
 * bend the blurred row, and on one side of the axis only. */
static void extend_row(float *row, int count, int margin)
{
    for (int i = 1; i <= margin; i++) {
        const int inward = int_min(i, count - 1);
        row[-i] = 2 * row[0] - row[inward];
        row[count - 1 + i] = 2 * row[count - 1] - row[count - 1 - inward];
    }
}

/* Replaces dead columns, defective pixels and zingers by a thresholded median of three, and fills the
 * margins. */
static void clean_row(const float *restrict raw, int count, int margin, float *restrict clean)
{
    for (int i = 1; i < count - 1; i++) {
        const float median = median_of_three(raw[i - 1], raw[i], raw[i + 1]);
        clean[i] = fabsf(raw[i] - median) > OUTLIER_JUMP ? median : raw[i];
    }
    interpolate_clusters(clean + 1, count - 2);
    const int last = count - 1;
    clean[0] = median_of_three(raw[0], clean[1], 3 * clean[1] - 2 * clean[2]);
    clean[last] = median_of_three(raw[last], clean[last - 1], 3 * clean[last - 1] - 2 * clean[last - 2]);
    extend_row(clean, count, margin);
}

/* Adds a group of detector rows, with its Gaussian weight and shear, to each stack row within reach. */
static void accumulate_group(const struct loader *loader, const struct buffers *buffers, struct span rows)
{
    const struct stack_spec *spec = &loader->stack->spec;
    const int count = spec->across.pixels.count, bin = spec->down.bin;
    const double position = (rows.first + 0.5 * rows.count) / bin - 0.5,
                 reach = REACH_SIGMAS * STACK_SIGMA_DOWN;
    const int last = int_min((int)floor(position + reach), loader->stack->rows - 1);
    for (int target = int_max((int)ceil(position - reach), 0); target <= last; target++) {
        const double weight = gaussian(position - target, STACK_SIGMA_DOWN);
        const double shift = loader->shear * (position - target) * bin, whole = floor(shift);
        const float right = (float)(weight * (shift - whole)), left = (float)weight - right;
        const float *restrict from = buffers->group + loader->margin + (int)whole;
        float *restrict sums = buffers->sums + (size_t)target * (size_t)count;
        for (int i = 0; i < count; i++)
            sums[i] += left * from[i] + right * from[i + 1];
        buffers->totals[target] += (float)(weight * rows.count);
    }
}

/* The rows that are read from the bin that contains `row`. To save time, that may be only the middle ones. */
static struct span rows_read_near(const struct stack_spec *spec, int row)
{
    const int bin = spec->down.bin;
    return (struct span){row / bin * bin + (bin - spec->rows_read_per_bin) / 2, spec->rows_read_per_bin};
}

static bool is_row_read(const struct stack_spec *spec, int row)
{
    return span_holds(rows_read_near(spec, row), row);
}

/* The group that contains `row`. Its rows have nearly equal Gaussian weights, so they are summed first and
 * blurred as one. */
static struct span group_of(const struct stack_spec *spec, int row)
{
    const struct span read = rows_read_near(spec, row);
    const int size = int_max(spec->down.bin / MIN_GROUPS_PER_BIN, 1);
    return span_overlap(read, (struct span){row - (row - read.first) % size, size});
}

INLINE void add_row(const struct loader *loader, const struct buffers *buffers, const float *raw, int row)
{
    const struct span columns = loader->stack->spec.across.pixels,
                      group = group_of(&loader->stack->spec, row);
    float *restrict sums = buffers->group, *restrict clean = buffers->row;
    clean_row(raw + columns.first, columns.count, loader->margin,
              (row == group.first ? sums : clean) + loader->margin);
    for (int i = 0; row > group.first && i < columns.count + 2 * loader->margin; i++)
        sums[i] += clean[i];
    if (row == span_end(group) - 1)
        accumulate_group(loader, buffers, group);
}

FOR_AVX2 static void add_row_avx2(const struct loader *loader, const struct buffers *buffers,
                                  const float *raw, int row)
{
    add_row(loader, buffers, raw, row);
}

static bool blur_down(const struct loader *loader, const struct buffers *buffers, const struct scan *scan,
                      int view, struct error *error)
{
    const struct stack_spec *spec = &loader->stack->spec;
    struct span buffered = {0, 0};
    for (int row = 0; row < spec->down.pixels.count; row++) {
        if (!is_row_read(spec, row))
            continue;
        if (!span_holds(buffered, row)) {
            buffered = (struct span){row, 1};
            while (span_end(buffered) < spec->down.pixels.count && buffered.count < loader->rows_per_read &&
                   (scan->decodes_whole_images || is_row_read(spec, span_end(buffered))))
                buffered.count++;
            if (!attenuation_read_rows(loader->request->calibration, scan, view,
                                       (struct span){spec->down.pixels.first + row, buffered.count},
                                       buffers->band, error))
                return false;
            shifts_undo(loader->request->geometry, scan, view, buffers->band, buffered.count);
        }
        const float *raw = buffers->band + (size_t)(row - buffered.first) * (size_t)scan->transform.columns;
        if (instructions_are_available(INSTRUCTIONS_AVX2))
            add_row_avx2(loader, buffers, raw, row);
        else
            add_row(loader, buffers, raw, row);
    }
    return true;
}

/* Blurs and bins along the rows. Until resample_angles() transposes it, each stack row is stored as
 * [projection][column], so that the reading threads do not share cache lines. */
static void blur_across(const struct loader *loader, const struct buffers *buffers, int index)
{
    const struct stack *stack = loader->stack;
    const int count = stack->spec.across.pixels.count, bin = stack->spec.across.bin;
    for (int row = 0; row < stack->rows; row++) {
        const float *sums = buffers->sums + (size_t)row * (size_t)count;
        float *padded = buffers->row, *restrict phases = buffers->group;
        float *restrict to = stack_series(stack, 0, row) + (size_t)index * (size_t)stack->columns;
        const float scale = 1 / buffers->totals[row];
        for (int i = 0; i < count; i++)
            padded[loader->reach + i] = sums[i] * scale;
        extend_row(padded + loader->reach, count, loader->reach);
        /* Polyphase decimation: taps a whole bin apart use the same pixels, which are gathered once. */
        for (int phase = 0; phase < bin; phase++) {
            for (int i = 0; phase + i * bin < count + 2 * loader->reach; i++)
                phases[i] = padded[phase + i * bin];
            for (int i = 0; phase + i * bin < bin + 2 * loader->reach; i++) {
                const float weight = loader->weights[phase + i * bin];
                for (int column = 0; column < stack->columns; column++)
                    to[column] += weight * phases[column + i];
            }
        }
    }
}

static size_t band_floats(const struct loader *loader)
{
    return (size_t)loader->rows_per_read * (size_t)loader->request->scan->transform.columns;
}

static size_t row_floats(const struct loader *loader)
{
    return (size_t)loader->stack->spec.across.pixels.count + 2 * (size_t)(loader->margin + loader->reach);
}

static size_t sum_floats(const struct loader *loader)
{
    return (size_t)loader->stack->rows * ((size_t)loader->stack->spec.across.pixels.count + 1);
}

static uint64_t buffer_bytes(const struct loader *loader)
{
    return (band_floats(loader) + 2 * row_floats(loader) + sum_floats(loader)) * sizeof(float);
}

/* One task per reading thread that the memory limit allows. The tasks take projections from a shared
 * counter. */
static bool read_views(void *context, int reader, int thread, struct error *error)
{
    (void)reader, (void)thread;
    struct loader *loader = context;
    const struct angle_grid *grid = &loader->stack->grid;
    struct scan_reader own;
    const struct scan *scan = scan_reader_open(loader->request->scan, &own);
    struct buffers buffers = {.band = malloc(buffer_bytes(loader))};
    bool ok = buffers.band || OUT_OF_MEMORY(error, "the alignment");
    for (int index; ok && (index = atomic_fetch_add(&loader->next_view, 1)) < grid->view_count;) {
        buffers.row = buffers.band + band_floats(loader);
        buffers.group = buffers.row + row_floats(loader);
        buffers.totals = buffers.group + row_floats(loader);
        buffers.sums = buffers.totals + loader->stack->rows;
        memset(buffers.totals, 0, sum_floats(loader) * sizeof(float));
        ok = observer_may_continue(loader->observer, error) &&
             blur_down(loader, &buffers, scan, grid->views[index], error);
        if (ok)
            blur_across(loader, &buffers, index);
        else
            atomic_store(&loader->next_view, grid->view_count);
    }
    scan_reader_close(&own);
    free(buffers.band);
    return ok;
}

/* Interpolates one stack row onto the angle grid, and transposes it to [column][node]. */
static bool resample_angles(void *context, int row, int thread, struct error *error)
{
    (void)thread;
    const struct stack *stack = context;
    const size_t columns = (size_t)stack->columns, bytes = columns * stack->grid.view_count * sizeof(float);
    float *views = malloc(bytes);
    if (!views)
        return OUT_OF_MEMORY(error, "the alignment");
    memcpy(views, stack_series(stack, 0, row), bytes);
    for (int column = 0; column < stack->columns; column++) {
        float *line = stack_series(stack, column, row);
        for (int node = 0; node < stack->grid.count; node++) {
            const struct node_blend blend = stack->grid.blends[node];
            const float first = views[blend.first * columns + column];
            line[node] = first + blend.fraction * (views[blend.second * columns + column] - first);
        }
    }
    free(views);
    return true;
}

static void set_stack_geometry(const struct align_request *request, const struct stack_spec *spec,
                               struct stack *stack)
{
    const struct image_transform *transform = &request->scan->transform;
    const struct stack_range sides[2] = {spec->across, spec->down};
    const int sizes[2] = {transform->columns, transform->rows};
    stack->spec = *spec;
    stack->columns = spec->across.pixels.count / spec->across.bin;
    stack->rows = spec->down.pixels.count / spec->down.bin;
    for (int i = 0; i < 2; i++) {
        const double middle_px = (sizes[i] - 1) / 2.0 - transform->shift_px[i] / transform->bin;
        stack->scale[i] = transform->bin * sides[i].bin;
        stack->pixel_mm[i] = request->geometry->scanner.pixel_mm[i] * stack->scale[i];
        stack->middle_px[i] = (middle_px - sides[i].pixels.first + 0.5) / sides[i].bin - 0.5;
    }
    stack->covariance_px2 = stack_covariance_for(stack, spec->tilt_deg);
}

static void set_weights(const struct loader *loader, int bin)
{
    const int taps = bin + 2 * loader->reach;
    double total = 0;
    for (int tap = 0; tap < taps; tap++)
        total += gaussian(tap - (taps - 1) / 2.0, STACK_SIGMA_ACROSS * bin);
    for (int tap = 0; tap < taps; tap++)
        loader->weights[tap] = (float)(gaussian(tap - (taps - 1) / 2.0, STACK_SIGMA_ACROSS * bin) / total);
}

static bool read_stack(const struct align_request *request, const struct stack_spec *spec, struct pool *pool,
                       const struct observer *observer, struct stack *stack, struct error *error)
{
    const struct scan *scan = request->scan;
    set_stack_geometry(request, spec, stack);
    struct loader loader = {request,
                            observer,
                            stack,
                            spec->down.pixels.count,
                            stack_shear(stack) * spec->across.bin / spec->down.bin,
                            .reach = (int)(REACH_SIGMAS * STACK_SIGMA_ACROSS * spec->across.bin)};
    if (!scan->decodes_whole_images)
        loader.rows_per_read = int_clamp(PIXELS_PER_READ / scan->transform.columns, 1, loader.rows_per_read);
    loader.margin = (int)(fabs(loader.shear) * REACH_SIGMAS * STACK_SIGMA_DOWN * spec->down.bin) + 2;
    loader.weights = calloc((size_t)spec->across.bin + 2 * (size_t)loader.reach, sizeof(float));
    stack->values =
        pages_allocate(size_times3(stack->rows, stack->columns, stack->grid.count * sizeof(float)));
    const uint64_t reader_bytes = buffer_bytes(&loader) + scan_row_bytes(scan) * loader.rows_per_read +
                                  scan_scratch_bytes(scan, loader.rows_per_read);
    const int readers = size_count(size_less(request->memory_bytes, stack->values.bytes), reader_bytes, 1,
                                   pool_threads(pool));

    bool ok = (loader.weights && stack->values.memory) || OUT_OF_MEMORY(error, "the alignment");
    if (ok)
        set_weights(&loader, spec->across.bin);
    ok = ok && pool_run(pool, read_views, &loader, readers, error) &&
         pool_run(pool, resample_angles, stack, stack->rows, error) &&
         stack_mask_borders(request, stack, error);
    free(loader.weights);
    return ok;
}

static bool create_angle_grid(const struct align_request *request, const struct stack_spec *spec,
                              bool is_wraparound, struct angle_grid *grid, struct error *error)
{
    const struct scan *scan = request->scan;
    struct geometry_config as_written = *request->geometry;
    as_written.direction = DIRECTION_AS_GIVEN;
    int count = scan->projections.count;
    double *angles_deg = NULL;
    if (!geometry_angles(&as_written, &count, &angles_deg, error))
        return false;
    for (int view = 0; view < scan->view_count; view++)
        angles_deg[view] = angles_deg[scan_image_of(scan, view)];
    const double half_width_mm =
        0.5 * scan->transform.columns * scan->transform.bin * as_written.scanner.pixel_mm[0];
    /* A finer angular step would add little but noise to the derivative with respect to the angle. */
    const double min_step_rad = 1.5 * spec->across.bin / scan->transform.columns;
    const struct angle_grid_request wanted = {
        angles_deg,      scan->view_count, half_width_mm / as_written.scanner.source_to_detector_mm,
        spec->max_views, min_step_rad,     is_wraparound};
    const bool ok = angle_grid_create(&wanted, grid, error);
    free(angles_deg);
    return ok;
}

bool stack_load(const struct align_request *request, const struct stack_spec *spec, bool is_wraparound,
                struct pool *pool, const struct observer *observer, struct stack *stack, struct error *error)
{
    stack_free(stack);
    return create_angle_grid(request, spec, is_wraparound, &stack->grid, error) &&
           (stack->grid.count == 0 || read_stack(request, spec, pool, observer, stack, error));
}
