/* The forward projector and its exact transpose on an NVIDIA GPU: owns the packed slab and the tables, and
 * queues each operation's launches on a stream of the device's own. */
#include "kernels/cuda/device.h"
#include "kernels/cuda/ray_launch.h"

#include <stdlib.h>

struct ray_device {
    struct ray_setup setup;
    struct ray_layout layout;
    cudaStream_t stream;

    /* All linear memory is one allocation, since the driver rounds each one up. */
    void *memory;
    struct ray_tables tables;
    float *largest, *squared_radius;
    float4 *lines;
    float *values[3];
    struct stack_memory memories[MOST_PLANE_STACKS];
};

static bool free_bytes(int ordinal, uint64_t *bytes, struct error *error)
{
    size_t free = 0, total = 0;
    struct cuda_scope scope;
    const bool ok = cuda_enter(ordinal, &scope, error) &&
                    cuda_check(cudaMemGetInfo(&free, &total), "querying the device", error);
    *bytes = free;
    return cuda_leave(&scope, ok);
}

/* Waits for the stream, even after a failure, so that no kernel still uses the caller's memory. */
static bool finish(const struct ray_device *device, cudaError_t status, const char *action,
                   struct error *error)
{
    const cudaError_t waited = cudaStreamSynchronize(device->stream);
    return cuda_check(status ? status : waited, action, error);
}

/* Returns the next `bytes` of the allocation, if that exists yet. */
static void *take(const struct ray_device *device, uint64_t *used_bytes, uint64_t bytes)
{
    *used_bytes += bytes;
    return device->memory ? (char *)device->memory + (*used_bytes - bytes) : NULL;
}

/* Places everything in the allocation, with the most strictly aligned first, and returns its size. */
static uint64_t lay_out(struct ray_device *device)
{
    const struct ray_parameters *parameters = device->setup.parameters;
    const uint64_t pixels = device->setup.transposes ? transpose_table_pixels(parameters) : 0;
    uint64_t used = 0;
    device->lines = take(device, &used, pixels * sizeof *device->lines);
    for (int axis = 0; axis < 3; axis++)
        device->values[axis] = take(device, &used, pixels * sizeof(float));
    device->tables.views = take(device, &used, size_times(parameters->view_count, sizeof(struct ray_view)));
    device->tables.groups =
        take(device, &used, size_times(parameters->group_count, sizeof(struct ray_group)));
    device->largest = take(device, &used, sizeof(float));
    device->squared_radius = take(device, &used, sizeof(float));
    for (int i = 0; i < device->layout.stack_count; i++)
        if (!stack_is_texture(&device->layout.stacks[i]))
            device->memories[i].cells = take(device, &used, stack_bytes(&device->layout.stacks[i]));
    return used;
}

static cudaError_t create_texture(const struct plane_stack *stack, struct stack_memory *memory)
{
    const int upper_bits = stack->kind == CELL_TURNS ? 16 : 0;
    const struct cudaChannelFormatDesc texel = {16, upper_bits, upper_bits, upper_bits,
                                                cudaChannelFormatKindFloat};
    const struct cudaExtent extent = {(size_t)stack->columns, (size_t)stack->rows, (size_t)stack->layers};
    cudaError_t status =
        cudaMalloc3DArray(&memory->array, &texel, extent, cudaArrayLayered | cudaArraySurfaceLoadStore);
    const struct cudaResourceDesc resource = {.resType = cudaResourceTypeArray,
                                              .res.array.array = memory->array};
    const struct cudaTextureDesc sampling = {
        .addressMode = {cudaAddressModeBorder, cudaAddressModeBorder, cudaAddressModeBorder},
        .filterMode = cudaFilterModeLinear,
        .readMode = cudaReadModeElementType};
    status = status ? status : cudaCreateSurfaceObject(&memory->surface, &resource);
    return status ? status : cudaCreateTextureObject(&memory->texture, &resource, &sampling, NULL);
}

static cudaError_t send(const struct ray_device *device, const void *to, const void *from, int count,
                        size_t item_bytes)
{
    return cudaMemcpyAsync((void *)to, from, (size_t)count * item_bytes, cudaMemcpyHostToDevice,
                           device->stream);
}

static bool create_resources(struct ray_device *device, struct error *error)
{
    static const char action[] = "preparing the projector";
    const struct ray_parameters *parameters = device->setup.parameters;
    const struct ray_layout *layout = &device->layout;
    const uint64_t bytes = lay_out(device);
    if (!cuda_check(cudaStreamCreateWithFlags(&device->stream, cudaStreamNonBlocking), action, error) ||
        !cuda_check(cudaMalloc(&device->memory, bytes), action, error))
        return false;
    lay_out(device);
    /* This sets the planes' borders, which packing leaves alone. */
    cudaError_t status = cudaMemsetAsync(device->memory, 0, bytes, device->stream);
    status = status ? status
                    : send(device, device->tables.views, parameters->views, parameters->view_count,
                           sizeof *parameters->views);
    status = status ? status
                    : send(device, device->tables.groups, parameters->groups, parameters->group_count,
                           sizeof *parameters->groups);
    for (int i = 0; !status && i < layout->stack_count; i++)
        if (stack_is_texture(&layout->stacks[i]))
            status = create_texture(&layout->stacks[i], &device->memories[i]);
    return finish(device, status, action, error);
}

/* Freeing reports no failures: the device may be lost already, and nothing more could be done. */
static void close_device(struct ray_device *device)
{
    struct cuda_scope scope;
    struct error ignored;
    cuda_enter(device->setup.ordinal, &scope, &ignored);
    for (int i = 0; i < device->layout.stack_count; i++) {
        const struct stack_memory *memory = &device->memories[i];
        if (memory->texture)
            cudaDestroyTextureObject(memory->texture);
        if (memory->surface)
            cudaDestroySurfaceObject(memory->surface);
        if (memory->array)
            cudaFreeArray(memory->array);
    }
    if (device->memory)
        cudaFree(device->memory);
    if (device->stream)
        cudaStreamDestroy(device->stream);
    cuda_leave(&scope, true);
    free(device);
}

static bool open_device(const struct ray_setup *setup, struct ray_device **result, struct error *error)
{
    struct ray_layout layout;
    if (!ray_layout_of(setup, &layout))
        return FAIL(error, "a slab of %d slices is too tall for the GPU's textures", setup->packed_slices);
    struct ray_device *device = malloc(sizeof *device);
    if (!device)
        return OUT_OF_MEMORY(error, "a GPU worker");
    *device =
        (struct ray_device){.setup = *setup,
                            .layout = layout,
                            .tables = {.grid = setup->parameters->grid, .lanes = setup->parameters->lanes}};
    struct cuda_scope scope;
    if (!cuda_leave(&scope, cuda_enter(setup->ordinal, &scope, error) && create_resources(device, error))) {
        close_device(device);
        return false;
    }
    *result = device;
    return true;
}

static bool allocate(struct ray_device *device, uint64_t bytes, float **memory, struct error *error)
{
    void *allocation = NULL;
    struct cuda_scope scope;
    const bool ok = cuda_enter(device->setup.ordinal, &scope, error) &&
                    cuda_check(cudaMalloc(&allocation, bytes), "allocating the projector's buffers", error);
    *memory = allocation;
    return cuda_leave(&scope, ok);
}

static void free_memory(struct ray_device *device, float *memory)
{
    struct cuda_scope scope;
    struct error ignored;
    cuda_enter(device->setup.ordinal, &scope, &ignored);
    cudaFree(memory);
    cuda_leave(&scope, true);
}

static bool copy(struct ray_device *device, void *to, const void *from, uint64_t bytes, struct error *error)
{
    const struct copy_piece piece = copy_piece_of(0, from, bytes);
    struct cuda_scope scope;
    return cuda_leave(&scope, cuda_enter(device->setup.ordinal, &scope, error) &&
                                  cuda_copy(to, &piece, 1, true, cudaStreamPerThread, error));
}

static cudaError_t queue_measure(const struct ray_device *device, const float *voxels, uint64_t count,
                                 float *largest)
{
    const struct measure_launch launch = {voxels, count, device->largest};
    cudaError_t status = cudaMemsetAsync(device->largest, 0, sizeof *largest, device->stream);
    status = status ? status : launch_measure_voxels(&launch, device->stream);
    return status ? status
                  : cudaMemcpyAsync(largest, device->largest, sizeof *largest, cudaMemcpyDeviceToHost,
                                    device->stream);
}

static bool measure(struct ray_device *device, const float *voxels, uint64_t count, float *largest,
                    struct error *error)
{
    struct cuda_scope scope;
    return cuda_leave(&scope, cuda_enter(device->setup.ordinal, &scope, error) &&
                                  finish(device, queue_measure(device, voxels, count, largest),
                                         "scaling the volume", error));
}

static float scale_of(const struct ray_device *device, const struct ray_slab *slab)
{
    return device->layout.format == PLANES_FLOAT ? 1 : half_scale_of(slab->largest);
}

static cudaError_t queue_pack(const struct ray_device *device, const struct ray_slab *slab, struct span part,
                              const float *voxels)
{
    const struct ray_grid *grid = &device->tables.grid;
    struct pack_launch launch = {.voxels = voxels,
                                 .size_x = grid->size[0],
                                 .size_y = grid->size[1],
                                 .scale = scale_of(device, slab),
                                 .squared_radius = device->squared_radius};
    cudaError_t status = part.first == slab->slices.first
                             ? cudaMemsetAsync(device->squared_radius, 0, sizeof(float), device->stream)
                             : cudaSuccess;
    for (int i = 0; !status && i < device->layout.stack_count; i++) {
        launch.stack = device->layout.stacks[i];
        launch.memory = device->memories[i];
        launch.part = stack_part_of(&launch.stack, grid, slab->slices, part);
        if (launch.part.layers.count > 0)
            status = launch_pack_planes(&launch, device->stream);
    }
    return status;
}

static bool pack(struct ray_device *device, const struct ray_slab *slab, struct span part,
                 const float *voxels, struct error *error)
{
    struct cuda_scope scope;
    return cuda_leave(&scope,
                      cuda_enter(device->setup.ordinal, &scope, error) &&
                          finish(device, queue_pack(device, slab, part, voxels), "packing a slab", error));
}

static cudaError_t queue_project(const struct ray_device *device, const struct ray_slab *slab,
                                 const struct ray_batch *batch)
{
    struct project_launch launch = {.tables = device->tables,
                                    .layout = device->layout,
                                    .squared_radius = device->squared_radius,
                                    .inverse_scale = 1 / scale_of(device, slab),
                                    .slices = slab->slices,
                                    .batch = *batch};
    for (int i = 0; i < device->layout.stack_count; i++)
        launch.memories[i] = device->memories[i];
    const struct project_launch_size size = project_launch_size_of(&device->setup);
    const int passes = device->layout.format == PLANES_TURNED ? 1 : device->tables.lanes;
    cudaError_t status = cudaSuccess;
    for (; launch.first_lane < passes; launch.first_lane++)
        for (int group = batch->groups.first; group < span_end(batch->groups); group += size.groups)
            for (int row = batch->rows.first; !status && row < span_end(batch->rows); row += size.rows) {
                launch.groups = span_overlap(batch->groups, (struct span){group, size.groups});
                launch.rows = span_overlap(batch->rows, (struct span){row, size.rows});
                status = launch_project(&launch, device->stream);
            }
    return status;
}

static bool project(struct ray_device *device, const struct ray_slab *slab, const struct ray_batch *batch,
                    struct error *error)
{
    struct cuda_scope scope;
    return cuda_leave(&scope, cuda_enter(device->setup.ordinal, &scope, error) &&
                                  finish(device, queue_project(device, slab, batch), "projecting", error));
}

static cudaError_t queue_transpose(const struct ray_device *device, struct span slices, float *voxels,
                                   const struct ray_batch *batch)
{
    struct transpose_launch launch = {.tables = device->tables,
                                      .batch = *batch,
                                      .lines = device->lines,
                                      .values = {device->values[0], device->values[1], device->values[2]}};
    const int most_groups = transpose_table_views(device->setup.parameters),
              most_slices = transpose_launch_slices(&device->setup);
    const uint64_t slice_voxels = size_times(device->tables.grid.size[0], device->tables.grid.size[1]);
    cudaError_t status = cudaSuccess;
    for (int group = batch->groups.first; !status && group < span_end(batch->groups); group += most_groups) {
        launch.groups = span_overlap(batch->groups, (struct span){group, most_groups});
        if (batch->rows.count > 0)
            status = launch_tabulate_rays(&launch, device->stream);
        for (int z = slices.first / most_slices * most_slices; !status && z < span_end(slices);
             z += most_slices) {
            launch.slices = span_overlap(slices, (struct span){z, most_slices});
            launch.voxels = voxels + slice_voxels * (uint64_t)(launch.slices.first - slices.first);
            status = launch_transpose(&launch, device->stream);
        }
    }
    return status;
}

static bool transpose(struct ray_device *device, struct span slices, float *voxels,
                      const struct ray_batch *batch, struct error *error)
{
    struct cuda_scope scope;
    return cuda_leave(
        &scope, cuda_enter(device->setup.ordinal, &scope, error) &&
                    finish(device, queue_transpose(device, slices, voxels, batch), "backprojecting", error));
}

const struct ray_backend *ray_backend_cuda(void)
{
    static const struct ray_backend table = {
        .preferred_batch_groups = 32,
        .bytes_needed = cuda_ray_bytes_needed,
        .free_bytes = free_bytes,
        .open = open_device,
        .close = close_device,
        .allocate = allocate,
        .free = free_memory,
        .copy = copy,
        .measure = measure,
        .pack = pack,
        .project = project,
        .transpose = transpose,
    };
    return &table;
}
