#include "methods/fdk/transpose.h"

#include "core/text.h"
#include "engine/budget.h"
#include "kernels/cpu/convolution.h"
#include "kernels/row.h"
#include "os/memory.h"

#include <stdatomic.h>
#include <stdlib.h>

/* A filtered view has a border, which takes the shares of the voxels that project beside it. */
enum { BORDER = 2, BLOCK_VOXELS = 64 };

struct transposition {
    const struct parameters *parameters;
    struct ray_operands operands;
    const struct observer *observer;
    struct convolution *convolution;
    float *voxels;
    _Atomic int next_view;
};

/* One thread's. */
struct buffers {
    struct batch_column *batch;
    float *filtered, *image;
};

static size_t filtered_pitch(const struct row_parameters *row)
{
    return (size_t)row->kept_columns.count + 2 * (size_t)BORDER;
}

static uint64_t batch_bytes(const struct row_parameters *row)
{
    return (uint64_t)row->transform_length * sizeof(struct batch_column);
}

static uint64_t filtered_bytes(const struct row_parameters *row)
{
    return size_times3(filtered_pitch(row), row->filtered_rows + 2 * BORDER, sizeof(float));
}

static uint64_t thread_bytes(const struct row_parameters *row)
{
    return batch_bytes(row) + filtered_bytes(row) + size_times3(row->columns, row->rows, sizeof(float));
}

static bool load_slice(void *context, int z, int thread, struct error *error)
{
    (void)thread;
    const struct transposition *work = context;
    const struct grid *grid = &work->parameters->grid;
    const struct source *volume = work->operands.input;
    float *voxels = work->voxels + grid_slice_voxels(grid) * (size_t)z;
    if (!observer_may_continue(work->observer, error) ||
        !volume->read(volume, z, (struct span){0, volume->rows}, voxels, error))
        return false;
    samples_widen(voxels, volume->type, grid_slice_voxels(grid));
    for (int y = 0; y < grid->size[1]; y++)
        for (int x = 0; x < grid->size[0]; x++, voxels++)
            *voxels = mask_holds(&work->parameters->mask, grid, x, y, z) ? *voxels : 0;
    return true;
}

/* `place` is the first voxel's, from the volume's middle. The positions are found in a loop of their own, so
 * that compilers vectorise it. */
static void spread_block(const struct row_parameters *row, const struct view_matrix *matrix,
                         const float place[3], const float *voxels, int count, float *filtered)
{
    const float middle[2] = {0.5f * (float)(row->columns - 1) - (float)(row->kept_columns.first - BORDER),
                             0.5f * (float)(row->filtered_rows - 1) + BORDER};
    const float last[2] = {(float)(row->kept_columns.count + BORDER), (float)(row->filtered_rows + BORDER)};
    float start[3], across[BLOCK_VOXELS], down[BLOCK_VOXELS], values[BLOCK_VOXELS];
    for (int i = 0; i < 3; i++)
        start[i] = matrix->rows[i][1] * place[1] + matrix->rows[i][2] * place[2] + matrix->rows[i][3];
    for (int i = 0; i < count; i++) {
        const float x = place[0] + (float)i, inverse = 1 / (matrix->rows[2][0] * x + start[2]);
        across[i] = clamp_float((matrix->rows[0][0] * x + start[0]) * inverse + middle[0], 0, last[0]);
        down[i] = clamp_float((matrix->rows[1][0] * x + start[1]) * inverse + middle[1], 0, last[1]);
        values[i] = voxels[i] * inverse * inverse;
    }
    const size_t pitch = filtered_pitch(row);
    for (int i = 0; i < count; i++) {
        const int left = (int)across[i], top = (int)down[i];
        const float right_share = across[i] - (float)left, below = values[i] * (down[i] - (float)top),
                    above = values[i] - below;
        float *pixel = filtered + pitch * (size_t)top + (size_t)left;
        pixel[0] += above * (1 - right_share);
        pixel[1] += above * right_share;
        pixel[pitch] += below * (1 - right_share);
        pixel[pitch + 1] += below * right_share;
    }
}

static void spread_slice(const struct transposition *work, const struct view_matrix *matrix, int z,
                         float *filtered)
{
    const struct parameters *parameters = work->parameters;
    const int *size = parameters->grid.size;
    for (int y = 0; y < size[1]; y++) {
        const struct span line = parameters->mask.lines[y];
        const float *voxels = work->voxels + ((size_t)z * (size_t)size[1] + (size_t)y) * (size_t)size[0];
        for (int x = line.first; x < span_end(line); x += BLOCK_VOXELS) {
            const float place[3] = {(float)x - 0.5f * (float)(size[0] - 1),
                                    (float)y - 0.5f * (float)(size[1] - 1),
                                    (float)z - 0.5f * (float)(size[2] - 1)};
            spread_block(&parameters->row, matrix, place, voxels + x,
                         int_min(BLOCK_VOXELS, span_end(line) - x), filtered);
        }
    }
}

/* The weight of a box filter, of which one without a reach has only its middle. */
static float weight_in_box(const struct row_box *box, int offset)
{
    return box->reach ? box_weight(box, offset) : 1;
}

/* The transpose of attenuation_in_box(). */
static void spread_over_box(const struct row_parameters *row, int column, int middle, float value,
                            float *image)
{
    for (int offset = -row->box.reach; offset <= row->box.reach; offset++)
        image[(size_t)int_clamp(middle + offset, 0, row->rows - 1) * (size_t)row->columns + (size_t)column] +=
            weight_in_box(&row->box, offset) * value;
}

/* The transpose of attenuation_in_row(). */
static void spread_over_rows(const struct parameters *parameters, int column, int filtered_row, float value,
                             float *image)
{
    const struct row_parameters *row = &parameters->row;
    if (!row->is_resampled) {
        spread_over_box(row, column, filtered_row + row->row_reach.first, value, image);
        return;
    }
    const struct taps *taps = &parameters->column_taps[column];
    for (int tap = 0; tap < TAP_COUNT; tap++)
        spread_over_box(row, column, filtered_row + taps->first + tap, taps->weights[tap] * value, image);
}

/* Takes up to 2 BATCH_ROWS rows: the real and the imaginary part of one batch. */
static void filter_rows(const struct transposition *work, const struct view_weights *view, struct span rows,
                        const struct buffers *buffers)
{
    const struct row_parameters *row = &work->parameters->row;
    memset(buffers->batch, 0, batch_bytes(row));
    for (int i = 0; i < rows.count; i++) {
        const float *values =
            buffers->filtered + filtered_pitch(row) * (size_t)(rows.first + i + BORDER) + BORDER;
        for (int kept = 0; kept < row->kept_columns.count; kept++)
            for (int offset = -view->column_box.reach; offset <= view->column_box.reach; offset++)
                buffers->batch[padded_index_beside(row, padded_index(row, kept), offset)]
                    .parts[i / BATCH_ROWS][i % BATCH_ROWS] +=
                    weight_in_box(&view->column_box, offset) * values[kept];
    }
    convolution_run(work->convolution, INSTRUCTIONS_PLAIN, buffers->batch);
    for (int i = 0; i < rows.count; i++)
        for (int column = 0; column < row->columns; column++)
            spread_over_rows(work->parameters, column, rows.first + i,
                             buffers->batch[column].parts[i / BATCH_ROWS][i % BATCH_ROWS] *
                                 ray_weight(row, view, column, rows.first + i),
                             buffers->image);
}

/* `index` is the view's place in the packed order. */
static bool transpose_view(const struct transposition *work, int index, const struct buffers *buffers,
                           struct error *error)
{
    const struct parameters *parameters = work->parameters;
    const struct row_parameters *row = &parameters->row;
    const struct sink *output = work->operands.output;
    memset(buffers->filtered, 0, thread_bytes(row) - batch_bytes(row));
    for (int z = parameters->mask.slices.first; z < span_end(parameters->mask.slices); z++) {
        if (z % 64 == 0 && !observer_may_continue(work->observer, error))
            return false;
        spread_slice(work, &parameters->matrices[index], z, buffers->filtered);
    }
    for (int first = 0; first < row->filtered_rows; first += 2 * BATCH_ROWS)
        filter_rows(work, &parameters->weights[index],
                    (struct span){first, int_min(2 * BATCH_ROWS, row->filtered_rows - first)}, buffers);
    observer_progress(work->observer, (index + 1.0) / parameters->layout.view_count);
    return observer_may_continue(work->observer, error) &&
           output->write(output->context, (struct span){parameters->layout.views[index], 1}, buffers->image,
                         error);
}

static bool transpose_views(void *context, int task, int thread, struct error *error)
{
    (void)task, (void)thread;
    struct transposition *work = context;
    const struct row_parameters *row = &work->parameters->row;
    const int count = work->parameters->layout.view_count;
    struct pages pages = pages_allocate(thread_bytes(row));
    if (!pages.memory)
        return OUT_OF_MEMORY(error, "a projection");
    const struct buffers buffers = {(struct batch_column *)pages.memory,
                                    (float *)(pages.memory + batch_bytes(row)),
                                    (float *)(pages.memory + batch_bytes(row) + filtered_bytes(row))};
    bool ok = true;
    for (int index; ok && (index = work->next_view++) < count;)
        ok = transpose_view(work, index, &buffers, error);
    if (!ok)
        work->next_view = count;
    pages_free(&pages);
    return ok;
}

bool transpose_fdk(const struct parameters *parameters, struct ray_operands operands,
                   const struct resources *resources, const struct observer *observer, struct error *error)
{
    const struct grid *grid = &parameters->grid;
    const uint64_t volume_bytes = size_times(grid_slice_bytes(grid), (uint64_t)grid->size[2]),
                   task_bytes = thread_bytes(&parameters->row), budget_bytes = budget_host_bytes(resources);
    if (size_add(volume_bytes, task_bytes) > budget_bytes)
        return FAIL(error,
                    "the transpose of filtered backprojection needs %s of main memory, and may use only %s",
                    text_bytes(size_add(volume_bytes, task_bytes)).text, text_bytes(budget_bytes).text);
    const int tasks = size_count(budget_bytes - volume_bytes, task_bytes, 1, pool_threads(resources->pool));
    struct transposition work = {parameters, operands, observer,
                                 convolution_create(parameters->row.transform_length, parameters->spectrum),
                                 .voxels = malloc(size_max(volume_bytes, 1))};
    const bool ok = ((work.convolution && work.voxels) || OUT_OF_MEMORY(error, "a copy of the volume")) &&
                    pool_run(resources->pool, load_slice, &work, grid->size[2], error) &&
                    pool_run(resources->pool, transpose_views, &work, tasks, error);
    free(work.voxels);
    free(work.convolution);
    return ok;
}
