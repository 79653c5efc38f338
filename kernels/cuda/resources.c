/* All linear memory is one allocation, made by configure(). That keeps the planned bytes exact, since the
 * driver rounds each allocation up, and lets a series of scans keep it. allocate() hands out its parts. */
#include "kernels/cuda/resources.h"

#include <stdlib.h>

/* Hands out aligned parts of one allocation. With no base, it only adds up their sizes. */
struct arena {
    char *base;
    uint64_t used_bytes;
};

static void *arena_take(struct arena *arena, uint64_t bytes)
{
    enum { ALIGNMENT = 512 };
    void *part = arena->base ? arena->base + arena->used_bytes : NULL;
    arena->used_bytes = size_add(arena->used_bytes, size_add(bytes, -bytes % ALIGNMENT));
    return part;
}

static struct filter_plan plan_filter(const struct device_setup *setup)
{
    const struct texture_shape shape = texture_shape_of(setup->parameters, &setup->capacity, &setup->limits);
    return filter_plan_of(setup->parameters, &shape, &setup->limits);
}

/* The parts of the parameters that live on the device. */
struct table_bytes {
    uint64_t fft, gains, column_taps, weights, matrices, shift_taps, mask_lines, helix_views, unit_weights;
};

static struct table_bytes table_bytes_of(const struct parameters *parameters)
{
    const struct row_parameters *row = &parameters->row;
    const uint64_t taps_bytes = row->is_resampled ? sizeof(struct taps) : 0;
    return (struct table_bytes){
        size_times(row->transform_length, FFT_TABLE_FLOATS * sizeof(float)),
        parameters->gains ? size_times3(row->columns, row->rows, sizeof *parameters->gains) : 0,
        size_times(row->columns, taps_bytes),
        size_times(parameters->layout.packed_count, sizeof *parameters->weights),
        size_times(parameters->layout.packed_count, sizeof *parameters->matrices),
        parameters->layout.kind == TEXEL_SLICES ? sizeof(struct shift_taps) : 0,
        size_times(parameters->grid.size[1], sizeof *parameters->mask.lines),
        parameters->helix_views ? size_times(parameters->layout.packed_count, sizeof *parameters->helix_views)
                                : 0,
        parameters->helix_views ? KATSEVICH_VIEWS * sizeof(struct view_weights) : 0};
}

static uint64_t height_weight_bytes(const struct device_setup *setup)
{
    const struct parameters *parameters = setup->parameters;
    return size_times3(
        height_weights_most_levels(&parameters->heights, &parameters->grid, setup->capacity.slices),
        setup->capacity.batch_views, sizeof(float));
}

/* Places the tables and the buffers in the memory at `base`, and returns their size. With no base, the
 * configuration needs no buffers. */
static uint64_t lay_out(const struct device_setup *setup, char *base, struct configuration *configuration)
{
    const struct parameters *parameters = setup->parameters;
    const struct table_bytes tables = table_bytes_of(parameters);
    struct arena arena = {base, 0};
    const struct filter_plan plan = plan_filter(setup);
    configuration->line_integrals = arena_take(&arena, plan.line_integral_bytes);
    configuration->workspaces = arena_take(&arena, plan.workspaces_bytes);
    configuration->fft_tables = arena_take(&arena, tables.fft);
    configuration->gains = parameters->gains ? arena_take(&arena, tables.gains) : NULL;
    configuration->column_taps = arena_take(&arena, tables.column_taps);
    configuration->weights = arena_take(&arena, tables.weights);
    configuration->matrices = arena_take(&arena, tables.matrices);
    configuration->shift_taps = arena_take(&arena, tables.shift_taps);
    configuration->mask_lines = arena_take(&arena, tables.mask_lines);
    configuration->helix_views = arena_take(&arena, tables.helix_views);
    configuration->unit_weights = arena_take(&arena, tables.unit_weights);
    configuration->katsevich_views = int_min(setup->capacity.batch_views, KATSEVICH_VIEWS);
    configuration->katsevich_scratch =
        arena_take(&arena, katsevich_scratch_bytes(parameters, configuration->katsevich_views));
    configuration->height_weights = arena_take(&arena, height_weight_bytes(setup));
    configuration->cone_field = arena_take(&arena, field_shape_bytes(&parameters->cone_field));
    struct slab_counters *counters =
        arena_take(&arena, size_times(setup->buffer_counts[BUFFER_REPORT], sizeof *counters));
    for (enum buffer_kind kind = 0; kind < BUFFER_KINDS; kind++)
        for (int i = 0; i < setup->buffer_counts[kind]; i++) {
            char *memory =
                arena_take(&arena, kind == BUFFER_FILTERED ? unpacked_bytes_of(parameters, &setup->capacity)
                                                           : buffer_bytes(setup, kind));
            if (base)
                configuration->buffers[configuration->buffer_count++] = (struct buffer){
                    .kind = kind, .memory = kind == BUFFER_REPORT ? (char *)&counters[i] : memory};
        }
    return arena.used_bytes;
}

/* A texel of one channel is a float. Texels of four are halves, since the texture unit filters wider
 * ones more slowly. */
static struct cudaChannelFormatDesc texel_format(int lanes)
{
    if (lanes == 1)
        return (struct cudaChannelFormatDesc){32, 0, 0, 0, cudaChannelFormatKindFloat};
    return (struct cudaChannelFormatDesc){16, 16, 16, 16, cudaChannelFormatKindFloat};
}

static struct texture_memory texture_memory_of(const struct texture_shape *shape, int lanes)
{
    /* The driver stores a texture in tiles of 64 bytes by up to 128 rows. */
    int tile_rows = 8;
    while (tile_rows < shape->rows && tile_rows < 128)
        tile_rows *= 2;
    const int row_bytes = round_up(shape->columns * (lanes == 4 ? 8 : 4), 64);
    return (struct texture_memory){NULL,
                                   texel_format(lanes),
                                   {(size_t)shape->columns, (size_t)shape->rows, (size_t)shape->layers},
                                   size_times3(row_bytes, round_up(shape->rows, tile_rows), shape->layers)};
}

uint64_t cuda_bytes_needed(const struct device_setup *setup)
{
    const struct parameters *parameters = setup->parameters;
    const struct texture_shape shape = texture_shape_of(parameters, &setup->capacity, &setup->limits);
    if (!texture_shape_fits(&shape, &setup->limits))
        return SIZE_OVERFLOW;
    return size_add(lay_out(setup, NULL, &(struct configuration){0}),
                    size_times(texture_memory_of(&shape, parameters->layout.lanes).bytes,
                               setup->buffer_counts[BUFFER_FILTERED]));
}

static bool create_stream(cudaStream_t *stream, struct error *error)
{
    return cuda_check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking), "creating streams", error);
}

static bool send_tables(const struct configuration *configuration, struct error *error)
{
    const struct parameters *parameters = configuration->parameters;
    const struct table_bytes bytes = table_bytes_of(parameters);
    float *fft_tables = malloc(bytes.fft);
    if (!fft_tables)
        return OUT_OF_MEMORY(error, "the ramp filter");
    fft_fill_tables(configuration->filter_plan.passes, parameters->row.transform_length, parameters->spectrum,
                    fft_tables);
    /* A copy from pageable memory has read it when the call returns. */
    struct shift_taps shift_taps;
    if (bytes.shift_taps)
        shift_taps_fill(&shift_taps);
    struct view_weights unit_weights[KATSEVICH_VIEWS];
    for (int i = 0; i < KATSEVICH_VIEWS; i++)
        unit_weights[i] = (struct view_weights){.ray[1][2] = 1, .scale = 2};
    const struct {
        void *device;
        const void *host;
        uint64_t bytes;
    } tables[] = {{configuration->fft_tables, fft_tables, bytes.fft},
                  {configuration->gains, parameters->gains, bytes.gains},
                  {configuration->column_taps, parameters->column_taps, bytes.column_taps},
                  {configuration->weights, parameters->weights, bytes.weights},
                  {configuration->matrices, parameters->matrices, bytes.matrices},
                  {configuration->shift_taps, &shift_taps, bytes.shift_taps},
                  {configuration->mask_lines, parameters->mask.lines, bytes.mask_lines},
                  {configuration->helix_views, parameters->helix_views, bytes.helix_views},
                  {configuration->unit_weights, unit_weights, bytes.unit_weights}};
    cudaError_t status = cudaSuccess;
    for (int i = 0; !status && i < COUNT_OF(tables); i++)
        if (tables[i].bytes)
            status = cudaMemcpyAsync(tables[i].device, tables[i].host, tables[i].bytes,
                                     cudaMemcpyHostToDevice, configuration->compute_stream);
    /* A copy from pageable memory has read its source by the time it returns. */
    free(fft_tables);
    return cuda_check(status, "sending the geometry", error);
}

static bool configure(struct device *device, const struct device_setup *setup, struct error *error)
{
    const struct parameters *parameters = setup->parameters;
    size_t buffer_count = 0;
    for (enum buffer_kind kind = 0; kind < BUFFER_KINDS; kind++)
        buffer_count += (size_t)setup->buffer_counts[kind];
    struct configuration *configuration = device->configuration = malloc(sizeof *configuration);
    if (!configuration)
        return OUT_OF_MEMORY(error, "a GPU worker");
    *configuration = (struct configuration){
        .parameters = parameters,
        .texture_shape = texture_shape_of(parameters, &setup->capacity, &setup->limits),
        .launch_size = launch_size_of(parameters, &setup->limits),
        .filter_plan = plan_filter(setup),
        .compute_stream = (setup->queue_owner ? setup->queue_owner : device)->stream,
        .host_height_weights = malloc(size_max(height_weight_bytes(setup), 1)),
        .buffers = calloc(buffer_count + 1, sizeof *configuration->buffers)};
    if (!configuration->buffers || !configuration->host_height_weights)
        return OUT_OF_MEMORY(error, "a GPU worker");
    if (!cuda_reserve_memory(device, lay_out(setup, NULL, configuration), error))
        return false;
    lay_out(setup, device->memory, configuration);
    return create_stream(&configuration->upload_stream, error) &&
           create_stream(&configuration->download_stream, error) && send_tables(configuration, error);
}

bool cuda_configure(struct device *device, const struct device_setup *setup, struct error *error)
{
    struct cuda_scope scope;
    return cuda_leave(&scope, cuda_enter(device->ordinal, &scope, error) && configure(device, setup, error));
}

static bool create_texture(struct device *device, struct buffer *buffer, struct error *error)
{
    static const char action[] = "creating the texture";
    const struct configuration *configuration = device->configuration;
    buffer->texels =
        texture_memory_of(&configuration->texture_shape, configuration->parameters->layout.lanes);
    if (!cuda_take_texture(device, &buffer->texels, error))
        return false;
    const struct cudaResourceDesc resource = {.resType = cudaResourceTypeArray,
                                              .res.array.array = buffer->texels.array};
    const struct cudaTextureDesc sampling = {
        .addressMode = {cudaAddressModeBorder, cudaAddressModeBorder, cudaAddressModeBorder},
        .filterMode = cudaFilterModeLinear,
        .readMode = cudaReadModeElementType};
    return cuda_check(cudaCreateSurfaceObject(&buffer->surface, &resource), action, error) &&
           cuda_check(cudaCreateTextureObject(&buffer->texture, &resource, &sampling, NULL), action, error);
}

/* Waits on these events sleep, since they are long and spinning would take a core from reading and writing.
 */
static bool create_events(struct buffer *buffer, struct error *error)
{
    cudaError_t status =
        cudaEventCreateWithFlags(&buffer->last_use, cudaEventBlockingSync | cudaEventDisableTiming);
    for (int i = 0; buffer->kind == BUFFER_REPORT && i < REPORT_TIMERS; i++) {
        status =
            status ? status : cudaEventCreateWithFlags(&buffer->timers[i].started, cudaEventBlockingSync);
        status = status ? status : cudaEventCreateWithFlags(&buffer->timers[i].ended, cudaEventBlockingSync);
    }
    return cuda_check(status, "creating events", error);
}

static void destroy_event(cudaEvent_t event)
{
    if (event)
        cudaEventDestroy(event);
}

/* Freeing reports no failures: the device may be lost already, and nothing more could be done. No kernel may
 * still be using the buffer. */
static void destroy_buffer(struct device *device, struct buffer *buffer)
{
    if (buffer->texture)
        cudaDestroyTextureObject(buffer->texture);
    if (buffer->surface)
        cudaDestroySurfaceObject(buffer->surface);
    if (buffer->texels.array)
        cuda_return_texture(device, &buffer->texels);
    destroy_event(buffer->last_use);
    for (int i = 0; i < REPORT_TIMERS; i++) {
        destroy_event(buffer->timers[i].started);
        destroy_event(buffer->timers[i].ended);
    }
    *buffer = (struct buffer){.kind = buffer->kind, .memory = buffer->memory};
}

bool cuda_allocate(struct device *device, enum buffer_kind kind, struct buffer **result, struct error *error)
{
    const struct configuration *configuration = device->configuration;
    struct buffer *buffer = configuration->buffers, *end = buffer + configuration->buffer_count;
    while (buffer < end && (buffer->kind != kind || buffer->is_held))
        buffer++;
    if (buffer == end)
        return FAIL(error, "more buffers were requested than the device was configured for");
    struct cuda_scope scope;
    buffer->is_held =
        cuda_enter(device->ordinal, &scope, error) &&
        (kind == BUFFER_FILTERED ? create_texture(device, buffer, error) : create_events(buffer, error));
    if (buffer->is_held)
        *result = buffer;
    else
        destroy_buffer(device, buffer);
    return cuda_leave(&scope, buffer->is_held);
}

void cuda_free(struct device *device, struct buffer *buffer)
{
    struct cuda_scope scope;
    struct error ignored;
    cuda_enter(device->ordinal, &scope, &ignored);
    cudaStreamSynchronize(device->configuration->compute_stream);
    destroy_buffer(device, buffer);
    cuda_leave(&scope, true);
}

void cuda_release(struct device *device)
{
    struct configuration *configuration = device->configuration;
    if (!configuration)
        return;
    struct cuda_scope scope;
    struct error ignored;
    cuda_enter(device->ordinal, &scope, &ignored);
    /* Copies are complete when they return, so only kernels can be under way. */
    cudaStreamSynchronize(configuration->compute_stream);
    for (int i = 0; i < configuration->buffer_count; i++)
        destroy_buffer(device, &configuration->buffers[i]);
    cuda_return_memory(device);
    if (configuration->upload_stream)
        cudaStreamDestroy(configuration->upload_stream);
    if (configuration->download_stream)
        cudaStreamDestroy(configuration->download_stream);
    cuda_leave(&scope, true);
    free(configuration->host_height_weights);
    free(configuration->buffers);
    free(configuration);
    device->configuration = NULL;
}
