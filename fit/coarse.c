#include "fit/coarse.h"

#include "core/statistics.h"
#include "correct/attenuation.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    COLUMNS = 32,
    LEAST_ROWS = 8,
    MOST_ROWS = 16,
    MOST_STACK_PIXELS = 1 << 21,
    SMALL_SCAN_PIXELS = 3 << 19, /* a scan of this size is read whole */
    ROWS_PER_ROW_READ = 64,
};

struct coarse_spec coarse_spec_of(const struct scan *scan, int most_columns, struct span rows, int most_rows)
{
    const int columns = scan->transform.columns, across = divide_up(columns, most_columns);
    const int down = int_max(divide_up(rows.count, most_rows), int_clamp(rows.count / LEAST_ROWS, 1, across));
    const bool is_small =
        size_times3((uint64_t)scan->view_count, (uint64_t)columns * (uint64_t)scan->transform.bin,
                    (uint64_t)rows.count * (uint64_t)scan->transform.bin) <= SMALL_SCAN_PIXELS;
    return (struct coarse_spec){{columns / across, rows.count / down},
                                {across, down},
                                {columns % across / 2, rows.first + rows.count % down / 2},
                                is_small ? down : divide_up(down, ROWS_PER_ROW_READ)};
}

struct coarse_spec coarse_spec_default(const struct scan *scan)
{
    const int rows = int_clamp(MOST_STACK_PIXELS / COLUMNS / scan->view_count, LEAST_ROWS, MOST_ROWS);
    return coarse_spec_of(scan, COLUMNS, (struct span){0, scan->transform.rows}, rows);
}

void coarse_free(struct coarse_stack *stack)
{
    free(stack->views);
    free(stack->values);
    *stack = (struct coarse_stack){0};
}

static bool allocate(struct coarse_stack *stack, struct error *error)
{
    stack->columns = stack->spec.size[0];
    stack->rows = stack->spec.size[1];
    stack->views = calloc((size_t)int_max(stack->view_count, 1), sizeof *stack->views);
    stack->values = malloc(size_max(coarse_pixels(stack) * (size_t)stack->view_count, 1) * sizeof(float));
    return (stack->views && stack->values) || OUT_OF_MEMORY(error, "the coarse projections");
}

/* Sums `row_count` rows of `width` values into `sums`, and bins that into `count` means, each weighted with a
 * triangle about the middle of its bin. The outermost values are repeated beyond the row. */
static void bin_rows(const float *restrict rows, int row_count, int width, float *restrict sums, int first,
                     int bin, int count, float *restrict means)
{
    memcpy(sums, rows, (size_t)width * sizeof *sums);
    for (int row = 1; row < row_count; row++)
        for (int i = 0; i < width; i++)
            sums[i] += rows[(size_t)row * (size_t)width + (size_t)i];
    memset(means, 0, (size_t)count * sizeof *means);
    const float scale = 1 / ((float)bin * (float)bin * (float)row_count);
    for (int tap = -(bin / 2); tap < bin + bin / 2; tap++) {
        const float weight = scale * ((float)bin - fabsf((float)tap - 0.5F * (float)(bin - 1)));
        means[0] += weight * sums[int_clamp(first + tap, 0, width - 1)];
        for (int i = 1; i < count - 1; i++)
            means[i] += weight * sums[first + i * bin + tap];
        if (count > 1)
            means[count - 1] += weight * sums[int_min(first + (count - 1) * bin + tap, width - 1)];
    }
}

struct loader {
    const struct fit_context *context;
    const struct scan *scan;
    const struct calibration *calibration;
    struct coarse_stack *stack;
    bool is_contiguous; /* all rows are read, and a view is small */
    atomic_int next_view;
};

static int first_row_read(const struct coarse_spec *spec, int row)
{
    return spec->first[1] + row * spec->bin[1] + (spec->bin[1] - spec->rows_read) / 2;
}

static int band_rows(const struct coarse_spec *spec, bool is_one_band)
{
    return (is_one_band ? (spec->size[1] - 1) * spec->bin[1] : 0) + spec->rows_read;
}

static int most_band_rows(const struct loader *loader)
{
    return band_rows(&loader->stack->spec, loader->is_contiguous || loader->scan->decodes_whole_images);
}

/* `band` has room for most_band_rows() and one more. */
static bool read_view(const struct loader *loader, const struct scan *scan, int view, float *band,
                      struct error *error)
{
    const struct coarse_stack *stack = loader->stack;
    const struct coarse_spec *spec = &stack->spec;
    const size_t width = (size_t)scan->transform.columns;
    float *means = stack->values + coarse_pixels(stack) * (size_t)view;
    const bool is_one_band = loader->is_contiguous || prefers_one_band(scan);
    for (int row = 0; row < stack->rows; row++, means += stack->columns) {
        const int place = is_one_band ? row : 0;
        const struct span rows = {first_row_read(spec, row), band_rows(spec, is_one_band)};
        if (place == 0 && !attenuation_read_rows(loader->calibration, scan, view, rows, band, error))
            return false;
        bin_rows(band + width * (size_t)place * (size_t)spec->bin[1], spec->rows_read, (int)width,
                 band + width * (size_t)rows.count, spec->first[0], spec->bin[0], stack->columns, means);
    }
    return true;
}

/* One task for each reading thread that the memory allows. They take views from a shared counter. */
static bool read_views(void *context, int reader, int thread, struct error *error)
{
    (void)reader, (void)thread;
    struct loader *loader = context;
    const int view_count = loader->stack->view_count;
    struct scan_reader own;
    const struct scan *scan = scan_reader_open(loader->scan, &own);
    float *band =
        malloc((size_t)(most_band_rows(loader) + 1) * (size_t)scan->transform.columns * sizeof *band);
    bool ok = band || OUT_OF_MEMORY(error, "the coarse projections");
    for (int view; ok && (view = atomic_fetch_add(&loader->next_view, 1)) < view_count;)
        ok = observer_may_continue(loader->context->observer, error) &&
             read_view(loader, scan, view, band, error);
    if (!ok)
        atomic_store(&loader->next_view, view_count);
    scan_reader_close(&own);
    free(band);
    return ok;
}

bool coarse_load(const struct fit_context *context, const struct scan *scan,
                 const struct calibration *calibration, struct coarse_spec spec, struct coarse_stack *stack,
                 struct error *error)
{
    const int columns = scan->transform.columns;
    const int last_row = first_row_read(&spec, spec.size[1] - 1) + spec.rows_read - 1;
    *stack = (struct coarse_stack){
        spec, .view_count = scan->view_count,
        .shift_px = {spec.first[0] + (spec.size[0] * spec.bin[0] - columns) / 2.0,
                     (first_row_read(&spec, 0) + last_row - (scan->transform.rows - 1)) / 2.0},
        .is_truncated = {calibration->is_truncated[0], calibration->is_truncated[1]}};
    if (!allocate(stack, error))
        return false;
    for (int view = 0; view < stack->view_count; view++)
        stack->views[view] = view;
    struct loader loader = {context, scan, calibration, stack,
                            .is_contiguous = spec.rows_read == spec.bin[1] && scan_pixels(scan) <= 1 << 16};
    const int rows = most_band_rows(&loader);
    const uint64_t reader_bytes =
        scan_scratch_bytes(scan, rows) +
        (uint64_t)(rows + 1) * (scan_row_bytes(scan) + (uint64_t)columns * sizeof(float));
    return pool_run(context->pool, read_views, &loader,
                    size_count(context->memory_bytes, reader_bytes, 1, pool_threads(context->pool)), error);
}

bool coarse_reduce(const struct coarse_stack *from, const int bin[2], int most_views, const bool *is_left_out,
                   struct coarse_stack *stack, struct error *error)
{
    int kept_count = 0, bins[2], firsts[2];
    for (int image = 0; image < from->view_count; image++)
        kept_count += !is_left_out || !is_left_out[image];
    *stack = *from;
    stack->view_count = int_min(most_views, kept_count);
    for (int side = 0; side < 2; side++) {
        struct coarse_spec *spec = &stack->spec;
        bins[side] = int_min(bin[side], spec->size[side]);
        const int spare = spec->size[side] % bins[side];
        firsts[side] = spare / 2;
        stack->shift_px[side] += (firsts[side] - spare / 2.0) * spec->bin[side];
        spec->first[side] += firsts[side] * spec->bin[side];
        spec->size[side] /= bins[side];
        spec->bin[side] *= bins[side];
    }
    float *sums = malloc((size_t)from->columns * sizeof *sums);
    const bool ok = allocate(stack, error) && (sums || OUT_OF_MEMORY(error, "the coarse projections"));
    for (int image = 0, kept = 0, taken = 0; ok && taken < stack->view_count; image++) {
        if ((is_left_out && is_left_out[image]) || kept++ != (int64_t)taken * kept_count / stack->view_count)
            continue;
        for (int row = 0; row < stack->rows; row++)
            bin_rows(coarse_image(from, image) + (size_t)(firsts[1] + row * bins[1]) * (size_t)from->columns,
                     bins[1], from->columns, sums, firsts[0], bins[0], stack->columns,
                     stack->values + coarse_pixels(stack) * (size_t)taken +
                         (size_t)row * (size_t)stack->columns);
        stack->views[taken++] = from->views[image];
    }
    free(sums);
    return ok;
}

float coarse_contrast(const struct coarse_stack *stack, int image)
{
    const float *values = coarse_image(stack, image);
    const double count = (double)coarse_pixels(stack);
    double sum = 0, squares = 0;
    for (size_t i = 0; i < coarse_pixels(stack); i++) {
        sum += values[i];
        squares += (double)values[i] * values[i];
    }
    return (float)sqrt(fmax(squares - sum * sum / count, 0) / count);
}

bool coarse_edge_on_contrast(const struct coarse_stack *stack, float *least, struct error *error)
{
    static const float TIMES_USUAL = 2;
    float *contrasts = calloc((size_t)stack->view_count, sizeof *contrasts);
    if (!contrasts)
        return OUT_OF_MEMORY(error, "the check");
    for (int image = 0; image < stack->view_count; image++)
        contrasts[image] = coarse_contrast(stack, image);
    *least = TIMES_USUAL * statistics_select(contrasts, (size_t)stack->view_count, 0.5);
    free(contrasts);
    return true;
}

struct pose coarse_pose(const struct coarse_stack *stack, struct pose pose)
{
    pose = pose_cropped(pose, stack->shift_px, 1);
    pose.column = vector_scale(pose.column, stack->spec.bin[0]);
    pose.row = vector_scale(pose.row, stack->spec.bin[1]);
    return pose;
}
