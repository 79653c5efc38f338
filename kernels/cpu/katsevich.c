#include "kernels/cpu/katsevich.h"

#include "kernels/katsevich.h"

#include <string.h>

static uint64_t image_values(const struct parameters *parameters)
{
    return (uint64_t)parameters->lines.columns.count * (uint64_t)parameters->row.filtered_rows;
}

static uint64_t line_values(const struct parameters *parameters)
{
    return (uint64_t)parameters->lines.columns.count * (uint64_t)parameters->lines.count;
}

uint64_t katsevich_batch_bytes(const struct parameters *parameters, int most_views)
{
    return size_add(size_times3(image_values(parameters), most_views + 1, sizeof(float)),
                    size_times3(line_values(parameters), most_views, sizeof(float)));
}

/* `view` may be the one before the batch. */
static float *image_of(const struct katsevich_batch *batch, int view)
{
    return batch->memory + image_values(batch->parameters) * (uint64_t)(view - batch->views.first + 1);
}

static float *lines_of(const struct katsevich_batch *batch, int view)
{
    return image_of(batch, batch->views.first + batch->most_views) +
           line_values(batch->parameters) * (uint64_t)(view - batch->views.first);
}

static struct katsevich_view view_of(const struct parameters *parameters, int view)
{
    return (struct katsevich_view){&parameters->row, &parameters->lines, &parameters->weights[view],
                                   &parameters->helix_views[view]};
}

void katsevich_weigh(const struct katsevich_batch *batch, const struct row_filter *filter, int thread,
                     const struct filter_task *task, struct slab_counters *counters)
{
    const struct row_parameters row = katsevich_weighting_row(batch->parameters);
    const struct batch_column *columns = row_filter_weigh(filter, thread, task, counters);
    for (int part = 0; part < 2; part++) {
        const struct row_box *box = &batch->parameters->weights[task->first_view + part].column_box;
        float *values = image_of(batch, task->first_view + part) +
                        (size_t)task->rows.first * (size_t)row.kept_columns.count;
        for (int i = 0; i < task->rows.count; i++)
            for (int kept = 0; kept < row.kept_columns.count; kept++)
                *values++ = batch_column_mean(&row, box, columns, part, padded_index(&row, kept), i);
    }
}

void katsevich_convolve(const struct katsevich_batch *batch, const struct row_filter *filter, int thread,
                        const struct filter_task *task)
{
    const struct parameters *parameters = batch->parameters;
    const int count = parameters->lines.columns.count;
    struct batch_column *columns = row_filter_columns(filter, thread);
    memset(columns, 0, (size_t)parameters->row.transform_length * sizeof *columns);
    for (int part = 0; part < 2; part++) {
        const struct katsevich_view view = view_of(parameters, task->first_view + part);
        const float *own = image_of(batch, task->first_view + part),
                    *previous = own - image_values(parameters);
        for (int i = 0; i < task->rows.count; i++)
            for (int index = 0; index < count; index++)
                columns[index].parts[part][i] =
                    derivative_on_line(&view, own, previous, task->rows.first + i, index);
    }
    row_filter_convolve(filter, columns);
    for (int part = 0; part < 2; part++) {
        float *values = lines_of(batch, task->first_view + part) + (size_t)task->rows.first * (size_t)count;
        for (int i = 0; i < task->rows.count; i++)
            for (int index = 0; index < count; index++)
                *values++ = columns[index].parts[part][i];
    }
}

void katsevich_store(const struct katsevich_batch *batch, const struct row_filter *filter, int thread,
                     const struct filter_task *task)
{
    struct row_parameters row = batch->parameters->row;
    struct batch_column *columns = row_filter_columns(filter, thread);
    for (int part = 0; part < 2; part++) {
        const struct katsevich_view view = view_of(batch->parameters, task->first_view + part);
        const float *lines = lines_of(batch, task->first_view + part);
        for (int i = 0; i < task->rows.count; i++)
            for (int kept = 0; kept < row.kept_columns.count; kept++)
                columns[padded_index(&row, kept)].parts[part][i] =
                    value_from_lines(&view, lines, kept, task->rows.first + i);
    }
    /* The first step has applied the box over the columns. */
    row.column_reach = 0;
    row_filter_store(filter, &row, columns, task);
}

void katsevich_keep_view(const struct katsevich_batch *batch, int position)
{
    memcpy(batch->memory, image_of(batch, batch->views.first + position),
           image_values(batch->parameters) * sizeof(float));
}
