/* The forward projector and its exact transpose on the host's own cores. Each view is traced with its own
 * pose, in float arithmetic, so the groups only order the work. */
#include "kernels/ray_backend.h"

#include "kernels/cpu/instructions.h"
#include "kernels/cpu/ray_tile.h"
#include "os/memory.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct ray_device {
    struct ray_setup setup;
    void (*project_tile)(const struct ray_tile *tile, const struct voxel_box *slab);
    void (*transpose_tile)(const struct ray_tile *tile, const struct voxel_box *box);
    struct pages slab, boxes; /* the packed slab; each thread's box for the transpose */
};

static uint64_t slab_bytes(const struct ray_setup *setup)
{
    const int *size = setup->parameters->grid.size;
    const uint64_t count = setup->packed_slices ? voxel_box_count(size[0], size[1], setup->packed_slices) : 0;
    /* The kernels index a box with 32 bits. */
    return count > INT_MAX ? SIZE_OVERFLOW : count * sizeof(float);
}

static uint64_t box_bytes(void)
{
    return voxel_box_count(RAY_BOX_SIDE, RAY_BOX_SIDE, RAY_BOX_SIDE) * sizeof(float);
}

static uint64_t bytes_needed(const struct ray_setup *setup)
{
    return size_add(slab_bytes(setup), setup->transposes ? box_bytes() * (uint64_t)setup->threads : 0);
}

static void close_device(struct ray_device *device)
{
    pages_free(&device->slab);
    pages_free(&device->boxes);
    free(device);
}

static bool open_device(const struct ray_setup *setup, struct ray_device **result, struct error *error)
{
    enum instruction_set instructions;
    if (!instructions_choose(&instructions, error))
        return false;
    struct ray_device *device = malloc(sizeof *device);
    if (!device)
        return OUT_OF_MEMORY(error, "a CPU worker");
    *device = (struct ray_device){*setup, ray_project_plain, .transpose_tile = ray_transpose_plain};
#ifdef FDK_HAVE_X86
    if (instructions != INSTRUCTIONS_PLAIN) {
        device->project_tile = ray_project_avx2;
        device->transpose_tile = ray_transpose_avx2;
    }
#endif
    if (setup->packed_slices)
        device->slab = pages_allocate(slab_bytes(setup));
    if (setup->transposes)
        device->boxes = pages_allocate(box_bytes() * (uint64_t)setup->threads);
    if ((setup->packed_slices && !device->slab.memory) || (setup->transposes && !device->boxes.memory)) {
        close_device(device);
        return OUT_OF_MEMORY(error, "a CPU worker's buffers; lower compute.host_memory_mb");
    }
    *result = device;
    return true;
}

/* What the tasks of one operation share. Each operation fills in the members that it needs. */
struct operation {
    const struct ray_device *device;
    const struct ray_grid *grid;
    struct span slices, part;
    float *voxels;
    const struct ray_batch *batch;
};

static struct voxel_box slab_of(const struct operation *operation)
{
    const int *size = operation->grid->size;
    return voxel_box_of((float *)operation->device->slab.memory, (struct span){0, size[0]},
                        (struct span){0, size[1]}, operation->slices);
}

/* Packs the line at one y, which may be the border's. It goes in strips along x, so that the slices' cache
 * lines are used up while they are in the cache. */
static bool pack_line(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    enum { STRIP = 16 };
    const struct operation *operation = context;
    const struct voxel_box slab = slab_of(operation);
    const struct span part = operation->part;
    const int *size = operation->grid->size, y = index - 1;
    if (part.first == operation->slices.first)
        memset(slab.voxels + (ptrdiff_t)index * slab.strides[1], 0, (size_t)slab.strides[1] * sizeof(float));
    for (int strip = 0; y >= 0 && y < size[1] && strip < size[0]; strip += STRIP)
        for (int z = 0; z < part.count; z++) {
            const float *from =
                operation->voxels + ((size_t)z * (size_t)size[1] + (size_t)y) * (size_t)size[0];
            float *to = slab.voxels + voxel_box_offset(&slab, 0, y, part.first + z);
            for (int x = strip; x < int_min(strip + STRIP, size[0]); x++)
                to[(ptrdiff_t)x * slab.strides[0]] = from[x];
        }
    return true;
}

static bool pack(struct ray_device *device, const struct ray_slab *slab, struct span part,
                 const float *voxels, struct error *error)
{
    const struct ray_grid *grid = &device->setup.parameters->grid;
    struct operation operation = {device, grid, slab->slices, part, .voxels = (float *)voxels};
    return pool_run(device->setup.pool, pack_line, &operation, grid->size[1] + 2, error);
}

/* The batch's rows of the view in one of its lanes, counted through all its groups. False for an empty lane.
 */
static bool find_tile(const struct operation *operation, int position, struct ray_tile *tile)
{
    const struct ray_parameters *parameters = operation->device->setup.parameters;
    const struct ray_batch *batch = operation->batch;
    const int group = batch->groups.first + position % batch->groups.count,
              lane = position / batch->groups.count;
    const int view = parameters->groups[group].views[lane];
    if (view == RAY_NO_VIEW)
        return false;
    *tile = (struct ray_tile){operation->grid,
                              &parameters->views[view],
                              {0, operation->grid->columns},
                              batch->rows,
                              ray_batch_image(batch, parameters->lanes, group, lane, view)};
    return true;
}

static struct ray_tile narrow_tile(struct ray_tile tile, struct span columns, struct span rows)
{
    rows = span_overlap(rows, tile.rows);
    if (rows.count > 0)
        tile.pixels += (ptrdiff_t)(rows.first - tile.rows.first) * tile.grid->columns;
    tile.columns = span_overlap(columns, tile.columns);
    tile.rows = rows;
    return tile;
}

static bool may_continue(const struct ray_batch *batch, struct error *error)
{
    return !batch->observer || observer_may_continue(batch->observer, error);
}

/* One task takes the same tile through neighbouring views, whose rays cross nearly the same voxels. */
enum { TASK_VIEWS = 4 };

static int view_task_count(const struct operation *operation)
{
    return divide_up(operation->batch->groups.count * operation->device->setup.parameters->lanes, TASK_VIEWS);
}

static bool project_task(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct operation *operation = context;
    const struct ray_batch *batch = operation->batch;
    const struct voxel_box slab = slab_of(operation);
    const int across = divide_up(operation->grid->columns, RAY_TILE_COLUMNS),
              view_tasks = view_task_count(operation);
    const int place = index / view_tasks,
              positions = batch->groups.count * operation->device->setup.parameters->lanes;
    const struct span columns = {place % across * RAY_TILE_COLUMNS, RAY_TILE_COLUMNS},
                      rows = {batch->rows.first + place / across * RAY_TILE_ROWS, RAY_TILE_ROWS};
    const int first = index % view_tasks * TASK_VIEWS;
    for (int position = first; position < int_min(first + TASK_VIEWS, positions); position++) {
        struct ray_tile tile;
        if (!find_tile(operation, position, &tile))
            continue;
        tile = narrow_tile(tile, columns, rows);
        for (int row = 0; operation->slices.first == 0 && row < tile.rows.count; row++)
            memset(tile.pixels + (ptrdiff_t)row * tile.grid->columns + tile.columns.first, 0,
                   (size_t)tile.columns.count * sizeof(float));
        struct span reached[2];
        ray_footprint(tile.grid, tile.view, slab.spans, reached);
        tile = narrow_tile(tile, reached[0], reached[1]);
        if (tile.columns.count > 0 && tile.rows.count > 0)
            operation->device->project_tile(&tile, &slab);
    }
    return may_continue(batch, error);
}

static bool project(struct ray_device *device, const struct ray_slab *slab, const struct ray_batch *batch,
                    struct error *error)
{
    const struct ray_grid *grid = &device->setup.parameters->grid;
    struct operation operation = {device, grid, slab->slices, .batch = batch};
    const int tiles =
        divide_up(grid->columns, RAY_TILE_COLUMNS) * divide_up(batch->rows.count, RAY_TILE_ROWS);
    return pool_run(device->setup.pool, project_task, &operation, tiles * view_task_count(&operation), error);
}

static void copy_box(const struct operation *operation, const struct voxel_box *box, bool is_inwards)
{
    const int *size = operation->grid->size;
    const struct span *spans = box->spans;
    for (int y = spans[1].first; y < span_end(spans[1]); y++)
        for (int z = spans[2].first; z < span_end(spans[2]); z++) {
            float *line =
                operation->voxels +
                ((size_t)(z - operation->slices.first) * (size_t)size[1] + (size_t)y) * (size_t)size[0];
            for (int x = spans[0].first; x < span_end(spans[0]); x++) {
                float *voxel = box->voxels + voxel_box_offset(box, x, y, z);
                if (is_inwards)
                    *voxel = line[x];
                else
                    line[x] = *voxel;
            }
        }
}

static bool transpose_task(void *context, int index, int thread, struct error *error)
{
    const struct operation *operation = context;
    const struct ray_batch *batch = operation->batch;
    const int *size = operation->grid->size;
    struct span spans[3] = {{0, size[0]}, {0, size[1]}, operation->slices};
    for (int axis = 0; axis < 3; axis++) {
        const int boxes = divide_up(spans[axis].count, RAY_BOX_SIDE);
        spans[axis] = span_overlap(
            spans[axis], (struct span){spans[axis].first + index % boxes * RAY_BOX_SIDE, RAY_BOX_SIDE});
        index /= boxes;
    }
    const struct voxel_box box =
        voxel_box_of((float *)(operation->device->boxes.memory + box_bytes() * (uint64_t)thread), spans[0],
                     spans[1], spans[2]);
    memset(box.voxels, 0, box_bytes());
    if (batch->groups.first > 0)
        copy_box(operation, &box, true);
    for (int position = 0; position < batch->groups.count; position++) {
        struct ray_tile tile;
        if (!find_tile(operation, position, &tile))
            continue;
        struct span reached[2];
        ray_footprint(tile.grid, tile.view, spans, reached);
        tile = narrow_tile(tile, reached[0], reached[1]);
        operation->device->transpose_tile(&tile, &box);
    }
    copy_box(operation, &box, false);
    return may_continue(batch, error);
}

static bool transpose(struct ray_device *device, struct span slices, float *voxels,
                      const struct ray_batch *batch, struct error *error)
{
    const struct ray_grid *grid = &device->setup.parameters->grid;
    struct operation operation = {device, grid, slices, .voxels = voxels, .batch = batch};
    const int boxes = divide_up(grid->size[0], RAY_BOX_SIDE) * divide_up(grid->size[1], RAY_BOX_SIDE) *
                      divide_up(slices.count, RAY_BOX_SIDE);
    return pool_run(device->setup.pool, transpose_task, &operation, boxes, error);
}

const struct ray_backend *ray_backend_cpu(void)
{
    static const struct ray_backend table = {.preferred_batch_groups = 16,
                                             .bytes_needed = bytes_needed,
                                             .open = open_device,
                                             .close = close_device,
                                             .pack = pack,
                                             .project = project,
                                             .transpose = transpose};
    return &table;
}
