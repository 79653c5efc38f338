/* The back end for the host's own cores. Each operation spreads its work over the pool and waits for it. */
#include "kernels/backend.h"

#include "kernels/cpu/backproject.h"
#include "kernels/cpu/katsevich.h"
#include "kernels/cpu/smooth_field.h"
#include "kernels/encoder.h"
#include "os/clock.h"
#include "os/memory.h"
#include "os/thread.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Copies are cut into tasks of this size, which is enough to be worth queuing. */
static const uint64_t COPY_TASK_BYTES = MIB / 4;

/* Each batch takes the slab's sums through memory once, which this many views make negligible. */
enum { PREFERRED_BATCH_VIEWS = 32 };

struct buffer {
    enum buffer_kind kind;
    struct pages pages;
    struct slab_report report; /* BUFFER_REPORT only */
    struct mutex lock;         /* for the report's counters, to which tasks add */
    struct buffer *next;       /* among the device's */
};

struct device {
    enum instruction_set instructions;
    struct device_setup setup;
    struct row_filter *filter;
    struct pages scratch;                   /* each thread's block of sums */
    struct pages height_weights, katsevich; /* of one batch */
    struct buffer *buffers;
};

static bool count_devices(int *count, struct error *error)
{
    (void)error;
    *count = 1;
    return true;
}

static bool open_device(int ordinal, struct device **device, struct device_info *info, struct error *error)
{
    (void)ordinal;
    enum instruction_set instructions;
    if (!instructions_choose(&instructions, error))
        return false;
    *info =
        (struct device_info){.name = "CPU", .limits = {INT_MAX, INT_MAX, INT_MAX, INT_MAX, UINT64_MAX, 0}};
    snprintf(info->details, sizeof info->details, "%s", instructions_title(instructions));
    *device = calloc(1, sizeof **device);
    if (!*device)
        return OUT_OF_MEMORY(error, "a CPU worker");
    (*device)->instructions = instructions;
    return true;
}

static void close_device(struct device *device)
{
    free(device);
}

static bool pin(struct device *device, void *memory, uint64_t bytes)
{
    (void)device, (void)memory, (void)bytes;
    return false;
}

static bool measure_link(struct device *device, const struct link_trial *trial, double *bytes_per_s,
                         struct error *error)
{
    (void)device;
    struct pages scratch = pages_allocate(trial->bytes);
    if (!scratch.memory)
        return OUT_OF_MEMORY(error, "measuring copies");
    memset(scratch.memory, 1, trial->bytes);
    const double start_seconds = clock_seconds();
    double seconds = 0;
    for (int copies = 1; seconds < trial->seconds; copies++) {
        memcpy(trial->to_device ? scratch.memory : trial->host,
               trial->to_device ? trial->host : scratch.memory, trial->bytes);
        seconds = clock_seconds() - start_seconds;
        *bytes_per_s = (double)trial->bytes * copies / seconds;
    }
    pages_free(&scratch);
    return true;
}

/* Texels take half the memory of cells and half the time, so twice as many views make a batch. */
static int preferred_batch_views(const struct parameters *parameters)
{
    return backproject_uses_texels(parameters) ? 2 * PREFERRED_BATCH_VIEWS : PREFERRED_BATCH_VIEWS;
}

/* A filtered buffer holds the bands (band.h) of a batch. Scalars fit wherever cells do. */
static uint64_t filtered_bytes(const struct device_setup *setup)
{
    const struct parameters *parameters = setup->parameters;
    const enum band_format format = backproject_uses_texels(parameters) ? BAND_TEXELS : BAND_CELLS;
    const uint64_t pixels = band_pixels(parameters, setup->capacity.filtered_rows, format);
    /* The kernels index a band's pixels with 32 bits. */
    if ((uint64_t)parameters->row.filtered_rows + pixels > INT_MAX)
        return SIZE_OVERFLOW;
    return size_add(size_times3(pixels, divide_up(setup->capacity.batch_views, band_views(format)),
                                format * sizeof(float)),
                    (LINE_VALUES + BAND_SLACK) * sizeof(float));
}

static uint64_t bytes_of_kind(const struct device_setup *setup, enum buffer_kind kind)
{
    return kind == BUFFER_FILTERED ? filtered_bytes(setup) : buffer_bytes(setup, kind);
}

static uint64_t thread_scratch_bytes(const struct device_setup *setup)
{
    return backproject_scratch_bytes(setup->parameters, setup->capacity.slices);
}

static uint64_t height_weight_bytes(const struct device_setup *setup)
{
    const struct parameters *parameters = setup->parameters;
    return size_times3(
        height_weights_most_levels(&parameters->heights, &parameters->grid, setup->capacity.slices),
        setup->capacity.batch_views, sizeof(float));
}

static uint64_t katsevich_bytes(const struct device_setup *setup)
{
    return katsevich_batch_bytes(setup->parameters, setup->capacity.batch_views);
}

static uint64_t bytes_needed(const struct device_setup *setup)
{
    const int threads = setup->capacity.threads;
    uint64_t bytes =
        thread_scratch_bytes(setup) * (uint64_t)threads + row_filter_bytes(setup->parameters, threads);
    bytes = size_add(bytes, size_add(height_weight_bytes(setup), katsevich_bytes(setup)));
    for (enum buffer_kind kind = 0; kind < BUFFER_KINDS; kind++)
        bytes = size_add(bytes, size_times(bytes_of_kind(setup, kind), setup->buffer_counts[kind]));
    return bytes;
}

static bool refuse_memory(struct error *error)
{
    return OUT_OF_MEMORY(error, "a CPU worker's buffers; lower compute.host_memory_mb");
}

static bool allocate_if_needed(uint64_t bytes, struct pages *pages)
{
    if (bytes)
        *pages = pages_allocate(bytes);
    return !bytes || pages->memory;
}

static bool configure(struct device *device, const struct device_setup *setup, struct error *error)
{
    const int threads = setup->capacity.threads;
    device->setup = *setup;
    device->filter = row_filter_create(setup->parameters, device->instructions, threads);
    device->scratch = pages_allocate(thread_scratch_bytes(setup) * (uint64_t)threads);
    return (device->filter && device->scratch.memory &&
            allocate_if_needed(height_weight_bytes(setup), &device->height_weights) &&
            allocate_if_needed(katsevich_bytes(setup), &device->katsevich)) ||
           refuse_memory(error);
}

static void free_buffer(struct device *device, struct buffer *buffer)
{
    struct buffer **link = &device->buffers;
    while (*link != buffer)
        link = &(*link)->next;
    *link = buffer->next;
    pages_free(&buffer->pages);
    mutex_destroy(&buffer->lock);
    free(buffer);
}

static bool allocate(struct device *device, enum buffer_kind kind, struct buffer **result,
                     struct error *error)
{
    int held = 0;
    for (const struct buffer *other = device->buffers; other; other = other->next)
        held += other->kind == kind;
    if (held >= device->setup.buffer_counts[kind])
        return FAIL(error, "more buffers were requested than the device was configured for");
    struct buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return refuse_memory(error);
    *buffer = (struct buffer){.kind = kind, .next = device->buffers};
    mutex_init(&buffer->lock);
    device->buffers = buffer;
    if (kind != BUFFER_REPORT) {
        buffer->pages = pages_allocate(bytes_of_kind(&device->setup, kind));
        if (!buffer->pages.memory) {
            free_buffer(device, buffer);
            return refuse_memory(error);
        }
    }
    *result = buffer;
    return true;
}

static void release(struct device *device)
{
    while (device->buffers)
        free_buffer(device, device->buffers);
    row_filter_destroy(device->filter);
    pages_free(&device->scratch);
    pages_free(&device->height_weights);
    pages_free(&device->katsevich);
    *device = (struct device){.instructions = device->instructions};
}

struct copy {
    char *buffer;
    const struct copy_piece *pieces;
    int tasks_per_piece;
    bool is_inwards;
};

static bool copy_task(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct copy *copy = context;
    const struct copy_piece *piece = &copy->pieces[index / copy->tasks_per_piece];
    uint64_t done = COPY_TASK_BYTES * (uint64_t)(index % copy->tasks_per_piece);
    for (const uint64_t end = size_min(done + COPY_TASK_BYTES, piece->row_bytes * piece->rows); done < end;) {
        const uint64_t in_row = done % piece->row_bytes,
                       bytes = size_min(piece->row_bytes - in_row, end - done);
        char *inside = copy->buffer + piece->offset_bytes + done;
        char *outside = piece->memory + done / piece->row_bytes * piece->pitch_bytes + in_row;
        memcpy(copy->is_inwards ? inside : outside, copy->is_inwards ? outside : inside, bytes);
        done += bytes;
    }
    return true;
}

/* Copies run on the pool, since one thread could not keep up with many that compute. */
static bool run_copy(const struct device *device, struct copy copy, int count, struct error *error)
{
    for (const struct copy_piece *piece = copy.pieces; piece < copy.pieces + count; piece++)
        copy.tasks_per_piece =
            int_max(copy.tasks_per_piece,
                    (int)((piece->row_bytes * piece->rows + COPY_TASK_BYTES - 1) / COPY_TASK_BYTES));
    const int tasks = count * copy.tasks_per_piece;
    if (tasks <= 1)
        return tasks == 0 || copy_task(&copy, 0, 0, error);
    struct task_group group;
    pool_start(device->setup.pool, &group, TASK_URGENT, copy_task, &copy, tasks);
    return pool_wait(device->setup.pool, &group, error);
}

static bool copy_in(struct device *device, struct buffer *buffer, const struct copy_piece *pieces, int count,
                    struct error *error)
{
    return run_copy(device, (struct copy){buffer->pages.memory, pieces, .is_inwards = true}, count, error);
}

static bool copy_out(struct device *device, struct buffer *buffer, const struct copy_piece *pieces, int count,
                     struct error *error)
{
    return run_copy(device, (struct copy){buffer->pages.memory, pieces, .is_inwards = false}, count, error);
}

static bool reset_report(struct device *device, struct buffer *report, struct error *error)
{
    (void)device, (void)error;
    report->report = (struct slab_report){0};
    return true;
}

static bool read_report(struct device *device, struct buffer *report, struct slab_report *result,
                        struct error *error)
{
    (void)device, (void)error;
    *result = report->report;
    return true;
}

static void add_to_report(struct buffer *report, const struct slab_counters *counters)
{
    mutex_lock(&report->lock);
    counters_add(&report->report.counters, counters);
    mutex_unlock(&report->lock);
}

enum filter_step { STEP_RAMP, STEP_WEIGH, STEP_CONVOLVE, STEP_STORE };

/* What the tasks of one operation share. Each operation fills in the members that it needs. */
struct operation {
    const struct device *device;
    const struct slab *slab;
    struct span views;
    struct buffer *raw, *filtered, *sums, *encoded, *report;
    struct backprojection backprojection;
    enum filter_step step;
    struct span rows; /* of that step */
    const float *field;
};

static float *slice_of(const struct operation *operation, int slice_in_slab)
{
    return (float *)operation->sums->pages.memory +
           grid_slice_voxels(&operation->device->setup.parameters->grid) * (uint64_t)slice_in_slab;
}

static float *band_of(const struct operation *operation, int position)
{
    const struct backprojection *work = &operation->backprojection;
    return (float *)operation->filtered->pages.memory +
           band_offset(work->parameters, work->filtered_rows.count, work->format, position);
}

/* The choice of kernel decides the format of the bands, so filter() and backproject() both make it here. */
static void choose_kernel(struct operation *operation)
{
    const struct device *device = operation->device;
    const struct slab *slab = operation->slab;
    operation->backprojection =
        (struct backprojection){device->setup.parameters,
                                device->instructions,
                                operation->views,
                                slab->computed_slices,
                                slab->filtered_rows,
                                backproject_format(device->setup.parameters, device->instructions,
                                                   operation->views, slab->computed_slices),
                                .bands = (const float *)operation->filtered->pages.memory};
}

static bool run_timed(struct operation *operation, task_function function, int count, double *seconds,
                      struct error *error)
{
    const double start_seconds = clock_seconds();
    const bool ok = pool_run(operation->device->setup.pool, function, operation, count, error);
    *seconds += clock_seconds() - start_seconds;
    return ok;
}

/* A batch can take minutes on a few cores, so each task, which takes milliseconds, asks whether to stop. */
static bool may_continue(const struct device *device, struct error *error)
{
    return !device->setup.observer || observer_may_continue(device->setup.observer, error);
}

static bool clear_slice(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct operation *operation = context;
    memset(slice_of(operation, index), 0, grid_slice_bytes(&operation->device->setup.parameters->grid));
    return true;
}

static bool clear(struct device *device, struct buffer *sums, int slices, struct error *error)
{
    return pool_run(device->setup.pool, clear_slice, &(struct operation){device, .sums = sums}, slices,
                    error);
}

/* A task filters a pair of views, or both pairs of a texel, which write to the same cache lines. */
static int filter_task_views(const struct operation *operation)
{
    return int_max(band_views(operation->backprojection.format), 2);
}

static struct katsevich_batch katsevich_batch_of(const struct operation *operation)
{
    const struct device *device = operation->device;
    return (struct katsevich_batch){device->setup.parameters, operation->views,
                                    (float *)device->katsevich.memory, device->setup.capacity.batch_views};
}

static void run_filter_step(const struct operation *operation, int thread, const struct filter_task *task,
                            struct slab_counters *counters)
{
    const struct row_filter *filter = operation->device->filter;
    const struct katsevich_batch batch = katsevich_batch_of(operation);
    if (operation->step == STEP_RAMP)
        row_filter_run(filter, thread, task, counters);
    else if (operation->step == STEP_WEIGH)
        katsevich_weigh(&batch, filter, thread, task, counters);
    else if (operation->step == STEP_CONVOLVE)
        katsevich_convolve(&batch, filter, thread, task);
    else
        katsevich_store(&batch, filter, thread, task);
}

/* One task filters a batch of rows in those views. */
static bool filter_rows(void *context, int index, int thread, struct error *error)
{
    const struct operation *operation = context;
    const struct parameters *parameters = operation->device->setup.parameters;
    const struct span band = operation->rows;
    const int views = filter_task_views(operation), groups = operation->views.count / views;
    const uint64_t view_bytes = slab_view_bytes(parameters, operation->slab);
    struct slab_counters counters = {0};
    for (int position = index % groups * views, end = position + views; position < end; position += 2) {
        const char *samples = operation->raw->pages.memory + view_bytes * (uint64_t)position;
        const struct filter_task task = {
            operation->slab,
            span_overlap(band, (struct span){band.first + index / groups * BATCH_ROWS, BATCH_ROWS}),
            operation->views.first + position,
            {samples, samples + view_bytes},
            {band_of(operation, position), band_of(operation, position + 1)},
            operation->backprojection.format};
        run_filter_step(operation, thread, &task, &counters);
    }
    if (counters.counts[PIXEL_FILLED] || counters.counts[PIXEL_CLAMPED] || counters.counts[PIXEL_ZINGER])
        add_to_report(operation->report, &counters);
    return may_continue(operation->device, error);
}

static bool filter_in_step(struct operation *operation, enum filter_step step, struct span rows,
                           struct error *error)
{
    operation->step = step;
    operation->rows = rows;
    return run_timed(operation, filter_rows,
                     operation->views.count / filter_task_views(operation) *
                         divide_up(rows.count, BATCH_ROWS),
                     &operation->report->report.filter_seconds, error);
}

static bool filter(struct device *device, const struct slab *slab, struct span views, struct buffer *raw,
                   struct buffer *filtered, struct buffer *report, struct error *error)
{
    struct operation operation = {device, slab, views, .raw = raw, .filtered = filtered, .report = report};
    choose_kernel(&operation);
    const struct span lines = {0, device->setup.parameters->lines.count};
    if (lines.count == 0)
        return filter_in_step(&operation, STEP_RAMP, slab->filtered_rows, error);
    const struct katsevich_batch batch = katsevich_batch_of(&operation);
    if (!filter_in_step(&operation, STEP_WEIGH, slab->filtered_rows, error))
        return false;
    if (views.first == slab->views.first)
        katsevich_keep_view(&batch, 0);
    if (!filter_in_step(&operation, STEP_CONVOLVE, lines, error))
        return false;
    katsevich_keep_view(&batch, views.count - 1);
    return filter_in_step(&operation, STEP_STORE, slab->filtered_rows, error);
}

static bool backproject_task(void *context, int index, int thread, struct error *error)
{
    const struct operation *operation = context;
    const struct device *device = operation->device;
    char *scratch = device->scratch.memory + thread_scratch_bytes(&device->setup) * (uint64_t)thread;
    backproject_block(&operation->backprojection, index, (float *)scratch);
    return may_continue(device, error);
}

static bool backproject(struct device *device, const struct slab *slab, struct span views,
                        struct buffer *filtered, struct buffer *sums, struct buffer *report,
                        struct error *error)
{
    struct operation operation = {device, slab, views, .filtered = filtered, .sums = sums};
    if (slab->filtered_rows.count == 0)
        return true;
    choose_kernel(&operation);
    operation.backprojection.sums = slice_of(&operation, slab->computed_slices.first - slab->slices.first);
    const struct parameters *parameters = device->setup.parameters;
    if (height_weights_apply(&parameters->heights)) {
        const struct span levels = operation.backprojection.levels =
            height_weights_levels(&parameters->heights, &parameters->grid, slab->computed_slices);
        operation.backprojection.height_weights = (const float *)device->height_weights.memory;
        height_weights_fill(&parameters->heights, &parameters->layout, views, levels,
                            (float *)device->height_weights.memory);
    }
    return run_timed(&operation, backproject_task, backproject_block_count(&operation.backprojection),
                     &report->report.backproject_seconds, error);
}

static bool add_field_to_line(void *context, int y, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct operation *operation = context;
    const struct span slices = operation->slab->computed_slices;
    smooth_field_add_line(operation->device->setup.parameters, operation->field, y, slices,
                          slice_of(operation, slices.first - operation->slab->slices.first));
    return true;
}

static bool add_field(struct device *device, const struct slab *slab, const float *field, struct buffer *sums,
                      struct error *error)
{
    return pool_run(device->setup.pool, add_field_to_line,
                    &(struct operation){device, slab, .sums = sums, .field = field},
                    device->setup.parameters->grid.size[1], error);
}

static bool mask_line(void *context, int y, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct operation *operation = context;
    const struct parameters *parameters = operation->device->setup.parameters;
    mask_clear_line(&parameters->mask, &parameters->grid, y, operation->slab->slices, slice_of(operation, 0));
    return true;
}

static bool mask_slab(struct device *device, const struct slab *slab, struct buffer *sums,
                      struct error *error)
{
    const struct parameters *parameters = device->setup.parameters;
    if (!mask_has_end_slices(&parameters->mask, slab->slices))
        return true;
    return pool_run(device->setup.pool, mask_line, &(struct operation){device, slab, .sums = sums},
                    parameters->grid.size[1], error);
}

static bool encode_slice(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct operation *operation = context;
    const struct parameters *parameters = operation->device->setup.parameters;
    const struct encoder encoder = encoder_of(&parameters->encoding);
    const float *sums = slice_of(operation, index);
    void *voxels = operation->encoded->pages.memory + parameters_slice_bytes(parameters) * (uint64_t)index;
    struct slab_counters counters = {0};
    for (size_t i = 0, count = grid_slice_voxels(&parameters->grid); i < count; i++)
        encode_voxel(&encoder, sums[i], voxels, i, &counters);
    /* A copy, so that the loop's counters do not escape and can stay in registers. */
    const struct slab_counters result = counters;
    add_to_report(operation->report, &result);
    return true;
}

static bool encode(struct device *device, struct buffer *sums, int slices, struct buffer *encoded,
                   struct buffer *report, struct error *error)
{
    struct operation operation = {device, .sums = sums, .encoded = encoded, .report = report};
    return (encoded == sums && !encoder_of(&device->setup.parameters->encoding).is_needed) ||
           pool_run(device->setup.pool, encode_slice, &operation, slices, error);
}

const struct backend *backend_cpu(void)
{
    static const struct backend table = {
        .name = "cpu",
        .uses_host_memory = true,
        .count_devices = count_devices,
        .open = open_device,
        .close = close_device,
        .pin = pin,
        .measure_link = measure_link,
        .preferred_batch_views = preferred_batch_views,
        .bytes_needed = bytes_needed,
        .configure = configure,
        .release = release,
        .allocate = allocate,
        .free = free_buffer,
        .copy_in = copy_in,
        .copy_out = copy_out,
        .reset_report = reset_report,
        .read_report = read_report,
        .clear = clear,
        .filter = filter,
        .backproject = backproject,
        .add_field = add_field,
        .mask = mask_slab,
        .encode = encode,
    };
    return &table;
}
