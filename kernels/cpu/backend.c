/* The back-end table for the host's own cores. Each call spreads its work over the pool and waits for it. */
#include "kernels/backend.h"

#include "core/clock.h"
#include "core/pages.h"
#include "kernels/cpu/backproject.h"
#include "kernels/cpu/filter.h"
#include "kernels/packing.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Rows and lines that make up one task: enough to be worth queuing, and few enough to stay in the cache. */
enum { TASK_ROWS = 16, TASK_LINES = 32 };

struct device {
    const struct recipe *recipe;
    struct capacity capacity;
    struct pool *pool;
    struct row_filter **filters; /* for each thread */
    struct pages raw, filtered, sums[MOST_SLAB_BUFFERS], packed[MOST_SLAB_BUFFERS];
    struct slab_report reports[MOST_SLAB_BUFFERS];

    struct slab slab;
    int buffer;
    struct span slots;
    int part; /* that the tasks work on */
    _Atomic uint64_t counts[PIXEL_FATES], clipped[2];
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
    *info = (struct device_info){
        .name = "CPU", .details = "plain C", .limits = {INT_MAX, INT_MAX, INT_MAX, INT_MAX, UINT64_MAX}};
    *device = calloc(1, sizeof **device);
    return *device || OUT_OF_MEMORY(error, "a CPU worker");
}

static void close_device(struct device *device)
{
    free(device);
}

static uint64_t band_floats(const struct recipe *recipe, int rows)
{
    return (uint64_t)bordered_columns(recipe) * (uint64_t)(rows + 2 * BAND_BORDER);
}

static uint64_t raw_bytes(const struct recipe *recipe, const struct capacity *capacity)
{
    return size_times3(recipe_raw_row_bytes(recipe), capacity->raw_rows, capacity->batch_slots);
}

static uint64_t filtered_bytes(const struct recipe *recipe, const struct capacity *capacity)
{
    return size_times3(band_floats(recipe, capacity->filtered_rows), capacity->batch_slots,
                       (uint64_t)recipe_parts(recipe) * sizeof(float));
}

static uint64_t bytes_needed(const struct recipe *recipe, const struct capacity *capacity,
                             const struct device_limits *limits)
{
    (void)limits;
    const uint64_t slabs = size_add(
        size_times3(grid_slice_bytes(&recipe->grid), capacity->slices, packing_sum_buffers(recipe, capacity)),
        size_times(packing_buffer_bytes(recipe, capacity), capacity->slab_buffers));
    return size_add(slabs, raw_bytes(recipe, capacity) + filtered_bytes(recipe, capacity) +
                               row_filter_bytes(recipe) * (uint64_t)capacity->threads);
}

static bool allocate(struct device *device, const struct recipe *recipe, const struct capacity *capacity,
                     const struct device_limits *limits, struct pool *pool, struct error *error)
{
    (void)limits;
    *device = (struct device){recipe,
                              *capacity,
                              pool,
                              calloc((size_t)capacity->threads, sizeof(void *)),
                              .raw = pages_allocate(raw_bytes(recipe, capacity)),
                              .filtered = pages_allocate(filtered_bytes(recipe, capacity))};
    bool ok = device->filters && device->raw.memory && device->filtered.memory;
    for (int i = 0; ok && i < packing_sum_buffers(recipe, capacity); i++) {
        device->sums[i] = pages_allocate(size_times(grid_slice_bytes(&recipe->grid), capacity->slices));
        ok = device->sums[i].memory;
    }
    for (int i = 0; ok && packing_buffer_bytes(recipe, capacity) && i < capacity->slab_buffers; i++) {
        device->packed[i] = pages_allocate(packing_buffer_bytes(recipe, capacity));
        ok = device->packed[i].memory;
    }
    for (int i = 0; ok && i < capacity->threads; i++) {
        device->filters[i] = row_filter_create(recipe);
        ok = device->filters[i];
    }
    return ok || OUT_OF_MEMORY(error, "a CPU worker's buffers; lower compute.host_memory_mb");
}

static void release(struct device *device)
{
    for (int i = 0; device->filters && i < device->capacity.threads; i++)
        row_filter_destroy(device->filters[i]);
    free(device->filters);
    pages_free(&device->raw);
    pages_free(&device->filtered);
    for (int i = 0; i < MOST_SLAB_BUFFERS; i++) {
        pages_free(&device->sums[i]);
        pages_free(&device->packed[i]);
    }
    *device = (struct device){0};
}

static bool pin(struct device *device, void *memory, uint64_t bytes)
{
    (void)device, (void)memory, (void)bytes;
    return false;
}

static float *slice_of(const struct device *device, int buffer, int slice_in_slab)
{
    return (float *)device->sums[buffer % packing_sum_buffers(device->recipe, &device->capacity)].memory +
           grid_slice_voxels(&device->recipe->grid) * (uint64_t)slice_in_slab;
}

static char *stored_slice_of(const struct device *device, int buffer, int slice_in_slab)
{
    char *memory =
        device->packed[buffer].memory ? device->packed[buffer].memory : device->sums[buffer].memory;
    return memory + recipe_slice_bytes(device->recipe) * (uint64_t)slice_in_slab;
}

static char *raw_of(const struct device *device, int position)
{
    return device->raw.memory + recipe_raw_row_bytes(device->recipe) *
                                    (uint64_t)slab_raw_row_count(&device->slab) * (uint64_t)position;
}

static float *bordered_of(const struct device *device, int part, int position)
{
    const struct recipe *recipe = device->recipe;
    const struct slab_part *parts = device->slab.parts;
    const uint64_t before =
        part ? band_floats(recipe, parts[0].filtered_rows.count) * (uint64_t)device->capacity.batch_slots : 0;
    return (float *)device->filtered.memory + before +
           band_floats(recipe, parts[part].filtered_rows.count) * (uint64_t)position;
}

static bool clear_slice(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct device *device = context;
    memset(slice_of(device, device->buffer, index), 0, grid_slice_bytes(&device->recipe->grid));
    return true;
}

static bool begin_slab(struct device *device, int buffer, const struct slab *slab, struct error *error)
{
    device->slab = *slab;
    device->buffer = buffer;
    device->reports[buffer] = (struct slab_report){0};
    for (int fate = 0; fate < PIXEL_FATES; fate++)
        device->counts[fate] = 0;
    /* The borders lie elsewhere for each height of band. */
    const float *end = bordered_of(device, recipe_parts(device->recipe) - 1, device->capacity.batch_slots);
    memset(device->filtered.memory, 0, (size_t)((const char *)end - device->filtered.memory));
    return pool_run(device->pool, clear_slice, device, slab_slice_count(slab), error);
}

static bool upload(struct device *device, struct span positions, const void *samples, struct error *error)
{
    (void)error;
    char *start = raw_of(device, positions.first);
    memcpy(start, samples, (size_t)(raw_of(device, span_end(positions)) - start));
    return true;
}

static bool filter_rows(void *context, int index, int thread, struct error *error)
{
    (void)error;
    struct device *device = context;
    const struct recipe *recipe = device->recipe;
    const struct slab_part *part = &device->slab.parts[device->part];
    const struct span band = part->filtered_rows;
    const int pairs = device->slots.count / 2, position = 2 * (index % pairs);
    const struct span rows =
        span_overlap(band, (struct span){band.first + index / pairs * TASK_ROWS, TASK_ROWS});
    const uint64_t skipped_bytes =
        recipe_raw_row_bytes(recipe) * (uint64_t)slab_raw_rows_before(&device->slab, device->part);
    const struct raw_band raw[2] = {
        {raw_of(device, position) + skipped_bytes, recipe->gains, part->raw_rows.first},
        {raw_of(device, position + 1) + skipped_bytes, recipe->gains, part->raw_rows.first}};
    for (int row = rows.first; row < span_end(rows); row++) {
        const ptrdiff_t offset =
            (ptrdiff_t)(row - band.first + BAND_BORDER) * bordered_columns(recipe) + BAND_BORDER;
        float *const kept[2] = {bordered_of(device, device->part, position) + offset,
                                bordered_of(device, device->part, position + 1) + offset};
        struct slab_tally tally = {0};
        row_filter_run(device->filters[thread], device->slots.first + position, raw, row, kept, &tally);
        for (int fate = 0; fate < PIXEL_FATES && span_holds(part->counted_rows, row); fate++)
            if (tally.counts[fate])
                device->counts[fate] += tally.counts[fate];
    }
    return true;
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
        const int rows = device->slab.parts[device->part].filtered_rows.count;
        ok = run_timed(device, slots, filter_rows, slots.count / 2 * divide_up(rows, TASK_ROWS),
                       &device->reports[device->buffer].filter_seconds, error);
    }
    return ok;
}

static bool backproject_lines(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct device *device = context;
    const struct recipe *recipe = device->recipe;
    const int *size = recipe->grid.size, tasks_per_slice = divide_up(size[1], TASK_LINES);
    const struct slab_part *part = &device->slab.parts[device->part];
    const int z = part->computed_slices.first + index / tasks_per_slice;
    const int first_y = index % tasks_per_slice * TASK_LINES, end_y = int_min(first_y + TASK_LINES, size[1]);
    float *slice = slice_of(device, device->buffer,
                            slab_slices_before(&device->slab, device->part) + z - part->slices.first);
    for (int position = 0; position < device->slots.count; position++) {
        const int slot = device->slots.first + position;
        if (recipe->layout.views[slot] == EMPTY_SLOT)
            continue;
        const struct filtered_band band = {bordered_of(device, device->part, position), part->filtered_rows};
        for (int y = first_y; y < end_y; y++)
            backproject_line(recipe, &recipe->matrices[slot], &band, y, z, slice + (ptrdiff_t)y * size[0]);
    }
    return true;
}

static bool backproject(struct device *device, struct span slots, struct error *error)
{
    bool ok = true;
    for (device->part = 0; ok && device->part < SLAB_PARTS; device->part++) {
        const struct slab_part *part = &device->slab.parts[device->part];
        const int count = part->computed_slices.count * divide_up(device->recipe->grid.size[1], TASK_LINES);
        ok = part->filtered_rows.count == 0 ||
             run_timed(device, slots, backproject_lines, count,
                       &device->reports[device->buffer].backproject_seconds, error);
    }
    return ok;
}

static bool pack_slice(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct device *device = context;
    const struct packing packing = packing_of(&device->recipe->encoding);
    const float *sums = slice_of(device, device->buffer, index);
    void *voxels = stored_slice_of(device, device->buffer, index);
    uint64_t below = 0, above = 0;
    for (size_t i = 0, count = grid_slice_voxels(&device->recipe->grid); i < count; i++) {
        const int side = pack_voxel(&packing, sums[i], voxels, i);
        below += side < 0;
        above += side > 0;
    }
    device->clipped[0] += below;
    device->clipped[1] += above;
    return true;
}

static bool end_slab(struct device *device, struct error *error)
{
    if (packing_of(&device->recipe->encoding).is_needed &&
        !pool_run(device->pool, pack_slice, device, slab_slice_count(&device->slab), error))
        return false;
    for (int side = 0; side < 2; side++)
        device->reports[device->buffer].tally.clipped[side] = atomic_exchange(&device->clipped[side], 0);
    for (int fate = 0; fate < PIXEL_FATES; fate++)
        device->reports[device->buffer].tally.counts[fate] = device->counts[fate];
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
    (void)error;
    memcpy(voxels, stored_slice_of(device, buffer, slices.first),
           recipe_slice_bytes(device->recipe) * (uint64_t)slices.count);
    return true;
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
        .batch_layers = 8,
        .count_devices = count_devices,
        .open = open_device,
        .close = close_device,
        .bytes_needed = bytes_needed,
        .allocate = allocate,
        .release = release,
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
