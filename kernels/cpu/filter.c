#include "kernels/cpu/filter.h"

#include "os/memory.h"

#include <stdlib.h>

/* A band's columns lie too far apart for the hardware prefetcher. */
enum { COLUMNS_AHEAD = 8 };

struct row_filter {
    const struct parameters *parameters;
    enum instruction_set instructions;
    struct convolution *convolution;
    struct pages scratch;
};

static uint64_t scratch_bytes(const struct row_parameters *parameters)
{
    return (uint64_t)parameters->transform_length * sizeof(struct batch_column);
}

uint64_t row_filter_bytes(const struct parameters *parameters, int threads)
{
    const int length = parameters->row.transform_length;
    return convolution_bytes(length) + scratch_bytes(&parameters->row) * (uint64_t)threads;
}

struct row_filter *row_filter_create(const struct parameters *parameters, enum instruction_set instructions,
                                     int threads)
{
    const int length = parameters->row.transform_length;
    struct row_filter *filter = malloc(sizeof *filter);
    if (!filter)
        return NULL;
    *filter = (struct row_filter){parameters, instructions, convolution_create(length, parameters->spectrum),
                                  pages_allocate(scratch_bytes(&parameters->row) * (uint64_t)threads)};
    if (!filter->convolution || !filter->scratch.memory) {
        row_filter_destroy(filter);
        return NULL;
    }
    return filter;
}

void row_filter_destroy(struct row_filter *filter)
{
    if (!filter)
        return;
    free(filter->convolution);
    pages_free(&filter->scratch);
    free(filter);
}

/* A row batch of two views after the ramp filter. */
struct convolved {
    const struct row_parameters *parameters;
    const struct view_weights *views; /* of the real and the imaginary part */
    const struct batch_column *columns;
};

INLINE void load_kept(const struct convolved *convolved, int part, int kept, float *restrict values)
{
    const struct row_parameters *parameters = convolved->parameters;
    if (kept < 0 || kept >= parameters->kept_columns.count)
        memset(values, 0, BATCH_ROWS * sizeof(float));
    else if (parameters->column_reach == 0)
        memcpy(values, convolved->columns[padded_index(parameters, kept)].parts[part],
               BATCH_ROWS * sizeof(float));
    else
        for (int row = 0; row < BATCH_ROWS; row++)
            values[row] = batch_column_mean(parameters, &convolved->views[part].column_box,
                                            convolved->columns, part, padded_index(parameters, kept), row);
}

/* Writes `count` rows of one column, from the two views' values in it and in the next column. */
INLINE void store_column(float *const bands[2], ptrdiff_t at, const struct batch_column *here,
                         const struct batch_column *next, int count, enum band_format format)
{
    if (format == BAND_TEXELS) {
        for (int row = 0; row < count; row++)
            for (int part = 0; part < 2; part++)
                bands[0][at + TEXEL_LANES * row + part] = here->parts[part][row];
        return;
    }
    for (int part = 0; part < 2; part++) {
        float *pixels = bands[part] + at;
        INDEPENDENT
        for (int row = 0; row < count; row++) {
            pixels[(ptrdiff_t)format * row] = here->parts[part][row];
            if (format == BAND_CELLS)
                pixels[2 * row + 1] = next->parts[part][row] - here->parts[part][row];
        }
    }
}

INLINE void store_as(const struct convolved *convolved, const struct filter_task *task,
                     enum band_format format)
{
    static const struct batch_column zeros;
    const struct span band = task->slab->filtered_rows, rows = task->rows;
    const ptrdiff_t step = format, pitch = step * band_pitch(band.count, format);
    const int end = convolved->parameters->kept_columns.count + BAND_BORDER;
    /* Of a texel, these two views fill the first or the second half. */
    float *const bands[2] = {task->bands[0] + task->first_view % band_views(format), task->bands[1]};
    ptrdiff_t at = step * (BAND_BORDER + rows.first - band.first);
    struct batch_column columns[2] = {0};
    for (int kept = -BAND_BORDER; kept < end; kept++, at += pitch) {
        const struct batch_column *here = &columns[kept & 1];
        struct batch_column *next = &columns[~kept & 1];
        for (int part = 0; part < 2; part++) {
            for (int i = 0; kept + COLUMNS_AHEAD < end && i < step * rows.count; i += LINE_VALUES)
                __builtin_prefetch(task->bands[part] + at + COLUMNS_AHEAD * pitch + i, 1);
            load_kept(convolved, part, kept + 1, next->parts[part]);
        }
        if (rows.count == BATCH_ROWS)
            store_column(bands, at, here, next, BATCH_ROWS, format);
        else
            store_column(bands, at, here, next, rows.count, format);
        if (rows.first == band.first)
            store_column(bands, at - step * BAND_BORDER, &zeros, &zeros, BAND_BORDER, format);
        if (span_end(rows) == span_end(band))
            store_column(bands, at + step * rows.count, &zeros, &zeros, BAND_BORDER, format);
    }
}

INLINE void store(const struct convolved *convolved, const struct filter_task *task)
{
    if (task->format == BAND_SCALARS)
        store_as(convolved, task, BAND_SCALARS);
    else if (task->format == BAND_CELLS)
        store_as(convolved, task, BAND_CELLS);
    else
        store_as(convolved, task, BAND_TEXELS);
}

FOR_AVX512 static void store_avx512(const struct convolved *convolved, const struct filter_task *task)
{
    store(convolved, task);
}

FOR_AVX2 static void store_avx2(const struct convolved *convolved, const struct filter_task *task)
{
    store(convolved, task);
}

struct batch_column *row_filter_columns(const struct row_filter *filter, int thread)
{
    return (struct batch_column *)(filter->scratch.memory +
                                   scratch_bytes(&filter->parameters->row) * (uint64_t)thread);
}

struct batch_column *row_filter_weigh(const struct row_filter *filter, int thread,
                                      const struct filter_task *task, struct slab_counters *counters)
{
    const struct parameters *parameters = filter->parameters;
    struct batch_column *columns = row_filter_columns(filter, thread);
    for (int part = 0; part < 2; part++) {
        const struct row_batch row_batch = {
            parameters,
            &parameters->weights[task->first_view + part],
            {task->samples[part], parameters->gains, task->slab->raw_rows.first},
            task->rows,
            span_holds(task->slab->counted_views, task->first_view) ? task->slab->counted_rows
                                                                    : (struct span){0, 0}};
        weighting_run(&row_batch, filter->instructions, columns, part, counters);
    }
    return columns;
}

void row_filter_convolve(const struct row_filter *filter, struct batch_column *columns)
{
    convolution_run(filter->convolution, filter->instructions, columns);
}

void row_filter_store(const struct row_filter *filter, const struct row_parameters *row,
                      const struct batch_column *columns, const struct filter_task *task)
{
    const struct convolved convolved = {row, &filter->parameters->weights[task->first_view], columns};
    if (filter->instructions == INSTRUCTIONS_AVX512)
        store_avx512(&convolved, task);
    else if (filter->instructions == INSTRUCTIONS_AVX2)
        store_avx2(&convolved, task);
    else
        store(&convolved, task);
}

/* Through rounding, the real and the imaginary part of a transform affect each other's last bits. They are
 * always the same row of the same two views, so the result still does not depend on how the work is split. */
void row_filter_run(const struct row_filter *filter, int thread, const struct filter_task *task,
                    struct slab_counters *counters)
{
    struct batch_column *columns = row_filter_weigh(filter, thread, task, counters);
    if (!filter->parameters->row.skips_ramp)
        row_filter_convolve(filter, columns);
    row_filter_store(filter, &filter->parameters->row, columns, task);
}
