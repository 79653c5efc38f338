/* The back-end table for the host's own cores. Each call spreads its work over the pool and waits for it. */
#include "kernels/backend.h"

#include "kernels/cpu/backproject.h"
#include "kernels/cpu/filter.h"
#include "kernels/packing.h"
#include "os/clock.h"
#include "os/memory.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Enough to be worth queuing. */
static const uint64_t COPY_TASK_BYTES = MIB / 4;

struct device {
    enum instruction_set instructions;
    const struct parameters *parameters;
    struct capacity capacity;
    struct pool *pool;
    const struct observer *observer; /* or NULL */
    struct row_filter *filter;
    struct pages raw, filtered, blocks, sums[MOST_SLAB_BUFFERS], packed[MOST_SLAB_BUFFERS];
    struct slab_report reports[MOST_SLAB_BUFFERS];

    struct slab slab;
    int buffer;
    struct span slots;
    int part;                        /* that the tasks work on */
    bool uses_z_vectors[SLAB_PARTS]; /* for the batch that was last filtered */
    struct backprojection backprojection;
    _Atomic uint64_t counts[PIXEL_STATUSES], clipped[2];
    _Atomic uint32_t extreme_keys[2];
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
    *info = (struct device_info){.name = "CPU", .limits = {INT_MAX, INT_MAX, INT_MAX, INT_MAX, UINT64_MAX}};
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

static uint64_t raw_bytes(const struct parameters *parameters, const struct capacity *capacity)
{
    return size_times3(parameters_raw_row_bytes(parameters), capacity->raw_rows, capacity->batch_slots);
}

static uint64_t filtered_bytes(const struct parameters *parameters, const struct capacity *capacity)
{
    /* The kernels count a band's cells in 32 bits. */
    if ((uint64_t)parameters->row.filtered_rows + band_cells(parameters, capacity->filtered_rows) > INT_MAX)
        return SIZE_OVERFLOW;
    return size_add(size_times3(band_cells(parameters, capacity->filtered_rows), capacity->batch_slots,
                                (uint64_t)parameters_parts(parameters) * sizeof(struct band_cell)),
                    (BAND_SLACK_BEFORE + BAND_SLACK_AFTER) * sizeof(struct band_cell));
}

static uint64_t block_bytes(const struct parameters *parameters, const struct capacity *capacity)
{
    return backproject_scratch_bytes(parameters, capacity->slices) * (uint64_t)capacity->threads;
}

static uint64_t bytes_needed(const struct parameters *parameters, const struct capacity *capacity,
                             const struct device_limits *limits)
{
    (void)limits;
    const uint64_t slabs =
        size_add(size_times3(grid_slice_bytes(&parameters->grid), capacity->slices,
                             packing_sum_buffers(parameters, capacity)),
                 size_times(packing_buffer_bytes(parameters, capacity), capacity->slab_buffers));
    return size_add(size_add(slabs, filtered_bytes(parameters, capacity)),
                    raw_bytes(parameters, capacity) + block_bytes(parameters, capacity) +
                        row_filter_bytes(parameters, capacity->threads));
}

static bool allocate(struct device *device, const struct parameters *parameters,
                     const struct capacity *capacity, const struct device_limits *limits, struct pool *pool,
                     struct error *error)
{
    (void)limits;
    *device =
        (struct device){device->instructions,
                        parameters,
                        *capacity,
                        pool,
                        .filter = row_filter_create(parameters, device->instructions, capacity->threads),
                        .raw = pages_allocate(raw_bytes(parameters, capacity)),
                        .filtered = pages_allocate(filtered_bytes(parameters, capacity)),
                        .blocks = pages_allocate(block_bytes(parameters, capacity))};
    bool ok = device->filter && device->blocks.memory && device->raw.memory && device->filtered.memory;
    for (int i = 0; ok && i < packing_sum_buffers(parameters, capacity); i++) {
        device->sums[i] = pages_allocate(size_times(grid_slice_bytes(&parameters->grid), capacity->slices));
        ok = device->sums[i].memory;
    }
    for (int i = 0; ok && packing_buffer_bytes(parameters, capacity) && i < capacity->slab_buffers; i++) {
        device->packed[i] = pages_allocate(packing_buffer_bytes(parameters, capacity));
        ok = device->packed[i].memory;
    }
    return ok || OUT_OF_MEMORY(error, "a CPU worker's buffers; lower compute.host_memory_mb");
}

static void release(struct device *device)
{
    row_filter_destroy(device->filter);
    pages_free(&device->blocks);
    pages_free(&device->raw);
    pages_free(&device->filtered);
    for (int i = 0; i < MOST_SLAB_BUFFERS; i++) {
        pages_free(&device->sums[i]);
        pages_free(&device->packed[i]);
    }
    *device = (struct device){.instructions = device->instructions};
}

static void set_cancel_callback(struct device *device, const struct observer *observer)
{
    device->observer = observer;
}

/* A batch can take minutes on a few cores, but a task only milliseconds. */
static bool may_continue(const struct device *device, struct error *error)
{
    return !device->observer || observer_may_continue(device->observer, error);
}

static bool pin(struct device *device, void *memory, uint64_t bytes)
{
    (void)device, (void)memory, (void)bytes;
    return false;
}

static float *slice_of(const struct device *device, int buffer, int slice_in_slab)
{
    return (float *)device->sums[buffer % packing_sum_buffers(device->parameters, &device->capacity)].memory +
           grid_slice_voxels(&device->parameters->grid) * (uint64_t)slice_in_slab;
}

static char *stored_slice_of(const struct device *device, int buffer, int slice_in_slab)
{
    char *memory =
        device->packed[buffer].memory ? device->packed[buffer].memory : device->sums[buffer].memory;
    return memory + parameters_slice_bytes(device->parameters) * (uint64_t)slice_in_slab;
}

static char *raw_of(const struct device *device, int position)
{
    return device->raw.memory + parameters_raw_row_bytes(device->parameters) *
                                    (uint64_t)slab_raw_row_count(&device->slab) * (uint64_t)position;
}

/* A band's first row after the border starts a cache line, so that no two tasks write to one. */
static struct band_cell *band_of(const struct device *device, int part, int position)
{
    const struct parameters *parameters = device->parameters;
    const struct slab_part *parts = device->slab.parts;
    const uint64_t before =
        part ? band_cells(parameters, parts[0].filtered_rows.count) * (uint64_t)device->capacity.batch_slots
             : 0;
    return (struct band_cell *)device->filtered.memory + BAND_SLACK_BEFORE + before +
           band_cells(parameters, parts[part].filtered_rows.count) * (uint64_t)position;
}

struct copy {
    char *to;
    const char *from;
    uint64_t bytes;
};

static bool copy_piece(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct copy *copy = context;
    const uint64_t start = COPY_TASK_BYTES * (uint64_t)index;
    memcpy(copy->to + start, copy->from + start, size_min(COPY_TASK_BYTES, copy->bytes - start));
    return true;
}

/* One thread would copy no faster than many compute. */
static bool copy_on_pool(struct pool *pool, struct copy copy, struct error *error)
{
    const int pieces = (int)((copy.bytes + COPY_TASK_BYTES - 1) / COPY_TASK_BYTES);
    if (pieces <= 1)
        return copy_piece(&copy, 0, 0, error);
    struct task_group group;
    pool_start(pool, &group, TASK_URGENT, copy_piece, &copy, pieces);
    return pool_wait(pool, &group, error);
}

static bool clear_slice(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct device *device = context;
    memset(slice_of(device, device->buffer, index), 0, grid_slice_bytes(&device->parameters->grid));
    return true;
}

static bool begin_slab(struct device *device, int buffer, const struct slab *slab, struct error *error)
{
    device->slab = *slab;
    device->buffer = buffer;
    device->reports[buffer] = (struct slab_report){0};
    for (int status = 0; status < PIXEL_STATUSES; status++)
        device->counts[status] = 0;
    return pool_run(device->pool, clear_slice, device, slab_slice_count(slab), error);
}

static bool upload(struct device *device, struct span positions, const void *samples, struct error *error)
{
    char *start = raw_of(device, positions.first);
    const uint64_t bytes = (uint64_t)(raw_of(device, span_end(positions)) - start);
    return copy_on_pool(device->pool, (struct copy){start, samples, bytes}, error);
}

static bool filter_rows(void *context, int index, int thread, struct error *error)
{
    struct device *device = context;
    const struct slab_part *part = &device->slab.parts[device->part];
    const struct span band = part->filtered_rows;
    const int pairs = device->slots.count / 2, position = 2 * (index % pairs);
    const uint64_t skipped_bytes = parameters_raw_row_bytes(device->parameters) *
                                   (uint64_t)slab_raw_rows_before(&device->slab, device->part);
    const struct filter_task task = {
        part,
        span_overlap(band, (struct span){band.first + index / pairs * BATCH_ROWS, BATCH_ROWS}),
        device->slots.first + position,
        {raw_of(device, position) + skipped_bytes, raw_of(device, position + 1) + skipped_bytes},
        {band_of(device, device->part, position), band_of(device, device->part, position + 1)},
        device->uses_z_vectors[device->part]};
    struct slab_counters counters = {0};
    row_filter_run(device->filter, thread, &task, &counters);
    for (int status = 0; status < PIXEL_STATUSES; status++)
        if (counters.counts[status])
            device->counts[status] += counters.counts[status];
    return may_continue(device, error);
}

static bool run_timed(struct device *device, struct span slots, task_function function, int count,
                      double *seconds, struct error *error)
{
    const double start_seconds = clock_seconds();
    device->slots = slots;
    const bool ok = pool_run(device->pool, function, device, count, error);
    *seconds += clock_seconds() - start_seconds;
    return ok;
}

static bool filter(struct device *device, struct span slots, struct error *error)
{
    bool ok = true;
    for (device->part = 0; ok && device->part < SLAB_PARTS; device->part++) {
        const struct slab_part *part = &device->slab.parts[device->part];
        const int rows = part->filtered_rows.count;
        device->uses_z_vectors[device->part] = backproject_suits_z_vectors(
            device->parameters, device->instructions, slots, part->computed_slices);
        ok = run_timed(device, slots, filter_rows, slots.count / 2 * divide_up(rows, BATCH_ROWS),
                       &device->reports[device->buffer].filter_seconds, error);
    }
    return ok;
}

static bool backproject_task(void *context, int index, int thread, struct error *error)
{
    const struct device *device = context;
    const uint64_t bytes = backproject_scratch_bytes(device->parameters, device->capacity.slices);
    backproject_block(&device->backprojection, index,
                      (float *)(device->blocks.memory + bytes * (uint64_t)thread));
    return may_continue(device, error);
}

static bool backproject(struct device *device, struct span slots, struct error *error)
{
    bool ok = true;
    for (int i = 0; ok && i < SLAB_PARTS; i++) {
        const struct slab_part *part = &device->slab.parts[i];
        if (part->filtered_rows.count == 0 || part->computed_slices.count == 0)
            continue;
        const int first =
            slab_slices_before(&device->slab, i) + part->computed_slices.first - part->slices.first;
        device->backprojection = (struct backprojection){device->parameters,
                                                         device->instructions,
                                                         slots,
                                                         part->computed_slices,
                                                         part->filtered_rows,
                                                         band_of(device, i, 0),
                                                         slice_of(device, device->buffer, first),
                                                         device->uses_z_vectors[i]};
        ok = run_timed(device, slots, backproject_task, backproject_block_count(&device->backprojection),
                       &device->reports[device->buffer].backproject_seconds, error);
    }
    return ok;
}

static bool pack_slice(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct device *device = context;
    const struct packing packing = packing_of(&device->parameters->encoding);
    const float *sums = slice_of(device, device->buffer, index);
    void *voxels = stored_slice_of(device, device->buffer, index);
    struct slab_counters counters = {0};
    for (size_t i = 0, count = grid_slice_voxels(&device->parameters->grid); i < count; i++)
        pack_voxel(&packing, sums[i], voxels, i, &counters);
    for (int side = 0; side < 2; side++) {
        device->clipped[side] += counters.clipped[side];
        const uint32_t key = counters.extremes.keys[side];
        uint32_t greatest = device->extreme_keys[side];
        while (greatest < key && !atomic_compare_exchange_weak(&device->extreme_keys[side], &greatest, key))
            continue;
    }
    return true;
}

static bool mask_line(void *context, int y, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct device *device = context;
    const struct parameters *parameters = device->parameters;
    for (int part = 0; part < SLAB_PARTS; part++)
        if (mask_has_end_slices(&parameters->mask, device->slab.parts[part].slices))
            mask_clear_line(&parameters->mask, &parameters->grid, y, device->slab.parts[part].slices,
                            slice_of(device, device->buffer, slab_slices_before(&device->slab, part)));
    return true;
}

static bool end_slab(struct device *device, struct error *error)
{
    const struct mask *mask = &device->parameters->mask;
    const struct slab_part *parts = device->slab.parts;
    if ((mask_has_end_slices(mask, parts[0].slices) || mask_has_end_slices(mask, parts[1].slices)) &&
        !pool_run(device->pool, mask_line, device, device->parameters->grid.size[1], error))
        return false;
    if (packing_of(&device->parameters->encoding).is_needed &&
        !pool_run(device->pool, pack_slice, device, slab_slice_count(&device->slab), error))
        return false;
    struct slab_counters *counters = &device->reports[device->buffer].counters;
    for (int side = 0; side < 2; side++) {
        counters->clipped[side] = atomic_exchange(&device->clipped[side], 0);
        counters->extremes.keys[side] = atomic_exchange(&device->extreme_keys[side], 0);
    }
    for (int status = 0; status < PIXEL_STATUSES; status++)
        counters->counts[status] = device->counts[status];
    return true;
}

static bool await_slab(struct device *device, int buffer, struct slab_report *report, struct error *error)
{
    (void)error;
    *report = device->reports[buffer];
    return true;
}

static bool download(struct device *device, int buffer, struct span slices, void *voxels, struct error *error)
{
    const uint64_t bytes = parameters_slice_bytes(device->parameters) * (uint64_t)slices.count;
    return copy_on_pool(device->pool,
                        (struct copy){voxels, stored_slice_of(device, buffer, slices.first), bytes}, error);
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

const struct backend *backend_cpu(void)
{
    static const struct backend table = {
        .name = "cpu",
        .uses_host_memory = true,
        /* Each batch takes the sums through memory once. */
        .least_batch_slots = 32,
        .count_devices = count_devices,
        .open = open_device,
        .close = close_device,
        .bytes_needed = bytes_needed,
        .allocate = allocate,
        .release = release,
        .set_cancel_callback = set_cancel_callback,
        .pin = pin,
        .begin_slab = begin_slab,
        .upload = upload,
        .filter = filter,
        .backproject = backproject,
        .end_slab = end_slab,
        .await_slab = await_slab,
        .download = download,
        .measure_link = measure_link,
    };
    return &table;
}
