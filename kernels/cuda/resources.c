/* The memory, texture, streams and FFT plan that a GPU worker keeps for a whole job. */
#include "kernels/cuda/device.h"

/* Hands out aligned parts of one allocation. With no base, it only adds up their sizes. */
struct carver {
    char *base;
    uint64_t used_bytes;
};

static void *carve(struct carver *carver, uint64_t bytes)
{
    enum { ALIGNMENT = 512 };
    void *part = carver->base ? carver->base + carver->used_bytes : NULL;
    carver->used_bytes = size_add(carver->used_bytes, size_add(bytes, -bytes % ALIGNMENT));
    return part;
}

static uint64_t transform_bytes(const struct parameters *parameters)
{
    return size_times3(transform_batch_rows(parameters), parameters->row.transform_length,
                       SLOT_MULTIPLE * sizeof(float));
}

/* The parts of the parameters that live on the device. */
struct table_bytes {
    uint64_t spectrum, gains, column_taps, weights, mask_lines;
};

static struct table_bytes table_bytes_of(const struct parameters *parameters)
{
    const struct row_parameters *row = &parameters->row;
    const uint64_t taps_bytes = row->is_resampled ? sizeof(struct taps) : 0;
    return (struct table_bytes){
        size_times(row->transform_length, sizeof *parameters->spectrum),
        parameters->gains ? size_times3(row->columns, row->rows, sizeof *parameters->gains) : 0,
        size_times(row->columns, taps_bytes),

        size_times(parameters->layout.slot_count, sizeof *parameters->weights),
        size_times(parameters->grid.size[1], sizeof *parameters->mask.lines)};
}

static uint64_t lay_out(const struct parameters *parameters, const struct capacity *capacity,
                        struct job_resources *job)
{
    struct carver carver = {job->memory, 0};
    const struct table_bytes tables = table_bytes_of(parameters);
    job->rows = carve(&carver, transform_bytes(parameters));
    job->spectrum = carve(&carver, tables.spectrum);
    job->gains = parameters->gains ? carve(&carver, tables.gains) : NULL;
    job->column_taps = carve(&carver, tables.column_taps);
    job->weights = carve(&carver, tables.weights);
    job->mask_lines = carve(&carver, tables.mask_lines);
    job->tallies = carve(&carver, MOST_SLAB_BUFFERS * sizeof *job->tallies);
    for (int i = 0; i < RAW_BUFFERS; i++)
        job->raw[i] = carve(&carver, size_times3(parameters_raw_row_bytes(parameters), capacity->raw_rows,
                                                 capacity->batch_slots));
    for (int i = 0; i < capacity->slab_buffers; i++) {
        const uint64_t packed_bytes = packing_buffer_bytes(parameters, capacity);
        job->sums[i] = i < packing_sum_buffers(parameters, capacity)
                           ? carve(&carver, size_times(grid_slice_bytes(&parameters->grid), capacity->slices))
                           : job->sums[0];
        job->stored[i] = packed_bytes ? carve(&carver, packed_bytes) : (void *)job->sums[i];
    }
    return carver.used_bytes;
}

/* One lane keeps full precision; more lanes are halves, since the texture unit is slower on wider floats. */
static struct cudaChannelFormatDesc texel_format(int lanes)
{
    if (lanes == 1)
        return (struct cudaChannelFormatDesc){32, 0, 0, 0, cudaChannelFormatKindFloat};
    const int upper_bits = lanes == 4 ? 16 : 0;
    return (struct cudaChannelFormatDesc){16, 16, upper_bits, upper_bits, cudaChannelFormatKindFloat};
}

uint64_t cuda_bytes_needed(const struct parameters *parameters, const struct capacity *capacity,
                           const struct device_limits *limits)
{
    const struct texture_shape shape = texture_shape_of(parameters, capacity, limits);
    if (!texture_shape_fits(&shape, limits))
        return SIZE_OVERFLOW;
    /* The driver stores a texture in tiles of 64 bytes by up to 128 rows. */
    int tile_rows = 8;
    while (tile_rows < shape.rows && tile_rows < 128)
        tile_rows *= 2;
    const int row_bytes = round_up(shape.columns * (parameters->layout.lanes == 4 ? 8 : 4), 64);
    const uint64_t texture_bytes = size_times3(row_bytes, round_up(shape.rows, tile_rows), shape.layers);
    /* For long rows cuFFT takes a work area as large as its data. */
    struct job_resources unused = {0};
    return size_add(lay_out(parameters, capacity, &unused), texture_bytes + transform_bytes(parameters));
}

static bool create_queues(struct job_resources *job, struct error *error)
{
    /* Workers on one card queue behind each other here, rather than drive each other out of its caches. */
    job->compute_stream = cudaStreamLegacy;
    cudaError_t status = cudaSuccess;
    cudaStream_t *streams[] = {&job->upload_stream, &job->download_stream};
    for (int i = 0; !status && i < COUNT_OF(streams); i++)
        status = cudaStreamCreateWithFlags(streams[i], cudaStreamNonBlocking);
    /* These waits are long, and spinning through them would take a core from reading and writing. */
    for (int i = 0; i < RAW_BUFFERS; i++) {
        cudaEvent_t *events[] = {&job->marks[i].started, &job->marks[i].filtered, &job->marks[i].finished};
        for (int j = 0; !status && j < COUNT_OF(events); j++)
            status = cudaEventCreateWithFlags(events[j], cudaEventBlockingSync);
    }
    for (int i = 0; !status && i < MOST_SLAB_BUFFERS; i++)
        status =
            cudaEventCreateWithFlags(&job->slab_finished[i], cudaEventBlockingSync | cudaEventDisableTiming);
    return cuda_check(status, "creating streams", error);
}

static bool create_texture(struct job_resources *job, struct error *error)
{
    static const char action[] = "creating the texture";
    const struct cudaChannelFormatDesc format = texel_format(job->parameters->layout.lanes);
    const struct cudaExtent extent = {(size_t)job->texture_shape.columns, (size_t)job->texture_shape.rows,
                                      (size_t)job->texture_shape.layers};
    if (!cuda_check(
            cudaMalloc3DArray(&job->array, &format, extent, cudaArrayLayered | cudaArraySurfaceLoadStore),
            action, error))
        return false;
    const struct cudaResourceDesc resource = {.resType = cudaResourceTypeArray,
                                              .res.array.array = job->array};
    const struct cudaTextureDesc sampling = {
        .addressMode = {cudaAddressModeBorder, cudaAddressModeBorder, cudaAddressModeBorder},
        .filterMode = cudaFilterModeLinear,
        .readMode = cudaReadModeElementType};
    return cuda_check(cudaCreateSurfaceObject(&job->surface, &resource), action, error) &&
           cuda_check(cudaCreateTextureObject(&job->texture, &resource, &sampling, NULL), action, error);
}

static bool send_tables(const struct job_resources *job, struct error *error)
{
    const struct parameters *parameters = job->parameters;
    const struct table_bytes bytes = table_bytes_of(parameters);
    const struct {
        void *device;
        const void *host;
        uint64_t bytes;
    } tables[] = {{job->spectrum, parameters->spectrum, bytes.spectrum},
                  {job->gains, parameters->gains, bytes.gains},
                  {job->column_taps, parameters->column_taps, bytes.column_taps},

                  {job->weights, parameters->weights, bytes.weights},
                  {job->mask_lines, parameters->mask.lines, bytes.mask_lines}};
    /* A batch's last transform may be partly empty, and what it finds there should at least be numbers. */
    cudaError_t status = cudaMemsetAsync(job->rows, 0, transform_bytes(parameters), job->compute_stream);
    for (int i = 0; !status && i < COUNT_OF(tables); i++)
        if (tables[i].bytes)
            status = cudaMemcpyAsync(tables[i].device, tables[i].host, tables[i].bytes,
                                     cudaMemcpyHostToDevice, job->compute_stream);
    return cuda_check(status, "sending the geometry", error);
}

bool cuda_allocate(struct device *device, const struct parameters *parameters,
                   const struct capacity *capacity, const struct device_limits *limits, struct pool *pool,
                   struct error *error)
{
    (void)pool;
    struct job_resources *job = &device->job;
    *job = (struct job_resources){.parameters = parameters,
                                  .texture_shape = texture_shape_of(parameters, capacity, limits),
                                  .launch_size = launch_size_of(parameters, limits),
                                  .transform_rows = transform_batch_rows(parameters)};
    if (!cuda_enter(device, error) || !cuda_reserve_memory(device, lay_out(parameters, capacity, job), error))
        return false;
    job->memory = device->memory;
    lay_out(parameters, capacity, job);
    return create_queues(job, error) && create_texture(job, error) && send_tables(job, error) &&
           fft_plan(device->fft, parameters->row.transform_length, 2 * job->transform_rows,
                    job->compute_stream, error);
}

static void destroy_event(cudaEvent_t event)
{
    if (event)
        cudaEventDestroy(event);
}

/* Failures are not reported: the device may be lost already, and there is nothing more to do about it. */
void cuda_release(struct device *device)
{
    struct job_resources *job = &device->job;
    cudaSetDevice(device->ordinal);
    const cudaStream_t streams[] = {job->upload_stream, job->compute_stream, job->download_stream};
    for (int i = 0; i < COUNT_OF(streams); i++)
        if (streams[i])
            cudaStreamSynchronize(streams[i]);
    if (job->texture)
        cudaDestroyTextureObject(job->texture);
    if (job->surface)
        cudaDestroySurfaceObject(job->surface);
    cudaFreeArray(job->array);
    cuda_shed_buffers(device);
    for (int i = 0; i < RAW_BUFFERS; i++) {
        destroy_event(job->marks[i].started);
        destroy_event(job->marks[i].filtered);
        destroy_event(job->marks[i].finished);
    }
    for (int i = 0; i < MOST_SLAB_BUFFERS; i++)
        destroy_event(job->slab_finished[i]);
    for (int i = 0; i < COUNT_OF(streams); i++)
        if (streams[i] && streams[i] != cudaStreamLegacy)
            cudaStreamDestroy(streams[i]);
    *job = (struct job_resources){0};
}
