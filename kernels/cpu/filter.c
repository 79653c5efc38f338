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

INLINE float convolved_value(const struct convolved *convolved, int part, int index, int row)
{
    const struct row_box *box = &convolved->views[part].column_box;
    if (box->reach == 0)
        return convolved->columns[index].parts[part][row];
    float sum = 0;
    for (int offset = -box->reach; offset <= box->reach; offset++)
        sum += box_weight(box, offset) *
               convolved->columns[padded_index_beside(convolved->parameters, index, offset)].parts[part][row];
    return sum;
}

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
            values[row] = convolved_value(convolved, part, padded_index(parameters, kept), row);
}

INLINE void store_cells(const struct convolved *convolved, const struct filter_task *task, int part)
{
    const struct span band = task->slab->filtered_rows, rows = task->rows;
    const ptrdiff_t pitch = band_pitch(band.count, false);
    const int end = convolved->parameters->kept_columns.count + BAND_BORDER;
    struct band_cell *cells = task->bands[part] + BAND_BORDER + (rows.first - band.first);
    float values[2][BATCH_ROWS] = {{0}};
    for (int kept = -BAND_BORDER; kept < end; kept++, cells += pitch) {
        if (kept + COLUMNS_AHEAD < end)
            for (int row = 0; row < rows.count; row += LINE_CELLS)
                __builtin_prefetch(cells + COLUMNS_AHEAD * pitch + row, 1);
        const float *here = values[kept & 1];
        float *next = values[~kept & 1];
        load_kept(convolved, part, kept + 1, next);
        INDEPENDENT
        for (int row = 0; row < rows.count; row++) {
            cells[row].value = here[row];
            cells[row].rise = next[row] - here[row];
        }
        if (rows.first == band.first)
            memset(cells - BAND_BORDER, 0, BAND_BORDER * sizeof *cells);
        if (span_end(rows) == span_end(band))
            memset(cells + rows.count, 0, BAND_BORDER * sizeof *cells);
    }
}

INLINE void store_scalars(const struct convolved *convolved, const struct filter_task *task, int part)
{
    const struct span band = task->slab->filtered_rows, rows = task->rows;
    const ptrdiff_t pitch = band_pitch(band.count, true);
    const int end = convolved->parameters->kept_columns.count + BAND_BORDER;
    float *values = (float *)task->bands[part] + SCALAR_OFFSET + BAND_BORDER + (rows.first - band.first);
    for (int kept = -BAND_BORDER; kept < end; kept++, values += pitch) {
        if (kept + COLUMNS_AHEAD < end)
            __builtin_prefetch(values + COLUMNS_AHEAD * pitch, 1);
        float column[BATCH_ROWS];
        load_kept(convolved, part, kept, column);
        if (rows.count == BATCH_ROWS)
            memcpy(values, column, sizeof column);
        else
            memcpy(values, column, (size_t)rows.count * sizeof *values);
        if (rows.first == band.first)
            memset(values - BAND_BORDER, 0, BAND_BORDER * sizeof *values);
        if (span_end(rows) == span_end(band))
            memset(values + rows.count, 0, BAND_BORDER * sizeof *values);
    }
}

INLINE void store(const struct convolved *convolved, const struct filter_task *task, int part)
{
    if (task->is_scalar)
        store_scalars(convolved, task, part);
    else
        store_cells(convolved, task, part);
}

FOR_AVX512 static void store_avx512(const struct convolved *convolved, const struct filter_task *task,
                                    int part)
{
    store(convolved, task, part);
}

FOR_AVX2 static void store_avx2(const struct convolved *convolved, const struct filter_task *task, int part)
{
    store(convolved, task, part);
}

/* Through rounding, the real and the imaginary part of a transform affect each other's last bits. They are
 * always the same row of the same two views, so the result still does not depend on how the work is split. */
void row_filter_run(const struct row_filter *filter, int thread, const struct filter_task *task,
                    struct slab_counters *counters)
{
    const struct parameters *parameters = filter->parameters;
    struct batch_column *columns =
        (struct batch_column *)(filter->scratch.memory + scratch_bytes(&parameters->row) * (uint64_t)thread);
    for (int part = 0; part < 2; part++) {
        const struct row_batch row_batch = {
            parameters,
            &parameters->weights[task->first_view + part],
            {task->samples[part], parameters->gains, task->slab->raw_rows.first},
            task->rows,
            task->slab->counted_rows};
        weighting_run(&row_batch, filter->instructions, columns, part, counters);
    }
    if (!parameters->row.is_adjoint)
        convolution_run(filter->convolution, filter->instructions, columns);

    const struct convolved convolved = {&parameters->row, &parameters->weights[task->first_view], columns};
    for (int part = 0; part < 2; part++)
        if (filter->instructions == INSTRUCTIONS_AVX512)
            store_avx512(&convolved, task, part);
        else if (filter->instructions == INSTRUCTIONS_AVX2)
            store_avx2(&convolved, task, part);
        else
            store(&convolved, task, part);
}
