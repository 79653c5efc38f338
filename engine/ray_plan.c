#include "engine/ray_plan.h"

/* The samples of one call of a kernel, which then takes some tens of milliseconds. Between calls, progress is
 * reported and workers take their next round. */
static const double GPU_BATCH_SAMPLES = 3e10, THREAD_BATCH_SAMPLES = 1e8;

/* Larger pieces of a volume would copy no faster, and the first would take longer to arrive. */
enum { PIECE_SLICES = 32 };

uint64_t ray_image_bytes(const struct ray_setup *setup, enum ray_side side)
{
    const struct ray_grid *grid = &setup->parameters->grid;
    return ray_side_has_views(setup, side) ? size_times3(grid->columns, grid->rows, sizeof(float))
                                           : size_times3(grid->size[0], grid->size[1], sizeof(float));
}

uint64_t ray_plan_buffer_bytes(const struct ray_request *request, const struct ray_plan *plan,
                               enum ray_side side)
{
    const struct ray_setup *setup = &request->setup;
    return size_times3(ray_image_bytes(setup, side), plan->items[side],
                       ray_side_has_views(setup, side) ? setup->parameters->lanes : 1);
}

struct ray_setup ray_plan_setup(const struct ray_request *request, const struct ray_plan *plan)
{
    struct ray_setup setup = request->setup;
    setup.packed_slices =
        setup.transposes
            ? 0
            : ray_packed_slices(&setup.parameters->grid, (struct span){0, plan->slab_slices}).count;
    return setup;
}

uint64_t ray_plan_bytes(const struct ray_request *request, const struct ray_plan *plan)
{
    const struct ray_setup setup = ray_plan_setup(request, plan);
    uint64_t bytes = request->backend->bytes_needed(&setup);
    for (enum ray_side side = 0; side < RAY_SIDES; side++)
        bytes = size_add(bytes, size_times(ray_plan_buffer_bytes(request, plan, side), plan->buffers[side]));
    return bytes;
}

/* Raises one of the plan's numbers as far towards `most` as the budget allows, by bisection. */
static void grow(const struct ray_request *request, struct ray_plan *plan, int *number, int most,
                 uint64_t budget_bytes)
{
    int fitting = *number;
    for (*number = most; fitting < most; *number = fitting + (most - fitting + 1) / 2) {
        const uint64_t bytes = ray_plan_bytes(request, plan);
        if (bytes <= budget_bytes && bytes != SIZE_OVERFLOW)
            fitting = *number;
        else
            most = *number - 1;
    }
    *number = fitting;
}

/* Gives a side a second buffer, and then larger ones. */
static void grow_side(const struct ray_request *request, struct ray_plan *plan, enum ray_side side,
                      int most_items, uint64_t budget_bytes)
{
    if (!request->is_direct[side])
        grow(request, plan, &plan->buffers[side], RAY_MOST_BUFFERS, budget_bytes);
    grow(request, plan, &plan->items[side], most_items, budget_bytes);
}

/* What the plan takes now, and one in `parts` of what the budget has beyond that. */
static uint64_t with_share(const struct ray_request *request, const struct ray_plan *plan,
                           uint64_t budget_bytes, int parts)
{
    const uint64_t bytes = ray_plan_bytes(request, plan);
    return size_add(bytes, size_less(budget_bytes, bytes) / (uint64_t)parts);
}

static int batch_groups(const struct ray_request *request)
{
    const struct ray_parameters *parameters = request->setup.parameters;
    const struct ray_grid *grid = &parameters->grid;
    const double view_samples =
        fmax((double)grid->columns * grid->rows, (double)grid->size[0] * grid->size[2]) * grid->size[1];
    const double samples =
        request->backend->copy ? GPU_BATCH_SAMPLES : THREAD_BATCH_SAMPLES * request->setup.threads;
    /* Copies overlap with the kernels, and unequal workers end together, only if there are several batches.
     */
    const bool is_streamed = !request->is_direct[request->setup.transposes ? RAY_INPUT : RAY_OUTPUT];
    const int least_batches = is_streamed || request->worker_count > 1 ? 8 * request->worker_count : 1;
    const int groups = (int)fmin(samples / (view_samples * parameters->lanes),
                                 divide_up(parameters->group_count, least_batches));
    return int_min(int_max(groups, request->backend->preferred_batch_groups),
                   divide_up(parameters->group_count, request->worker_count));
}

/* If one slab cannot hold the volume, the volume is read once for each round. So the rounds then get most of
 * the memory, and the slabs just enough for a ray to have several samples in each. */
static void plan_forward(const struct ray_request *request, int most_slices, uint64_t budget_bytes,
                         struct ray_plan *plan)
{
    const struct ray_parameters *parameters = request->setup.parameters;
    const int slices = parameters->grid.size[2];
    const int piece_slices = request->is_direct[RAY_INPUT] ? slices : int_min(PIECE_SLICES, most_slices + 1);
    grow(request, plan, &plan->slab_slices, most_slices, budget_bytes);
    if (plan->slab_slices == slices) {
        grow_side(request, plan, RAY_INPUT, piece_slices, with_share(request, plan, budget_bytes, 4));
        grow_side(request, plan, RAY_OUTPUT, plan->batch_groups, budget_bytes);
        return;
    }
    plan->slab_slices = 1;
    grow_side(request, plan, RAY_INPUT, piece_slices, with_share(request, plan, budget_bytes, 16));
    grow(request, plan, &plan->slab_slices, most_slices, with_share(request, plan, budget_bytes, 4));
    grow(request, plan, &plan->items[RAY_OUTPUT], divide_up(parameters->group_count, request->worker_count),
         budget_bytes);
    grow(request, plan, &plan->slab_slices, most_slices, budget_bytes);
}

static void plan_transposed(const struct ray_request *request, int most_slices, uint64_t budget_bytes,
                            struct ray_plan *plan)
{
    /* Several rounds for each worker let a fast one take more of them. */
    const int least_rounds = request->worker_count > 1 ? 4 * request->worker_count : 1;
    const int round_slices = divide_up(request->setup.parameters->grid.size[2], least_rounds);
    grow_side(request, plan, RAY_INPUT, plan->batch_groups, with_share(request, plan, budget_bytes, 4));
    grow(request, plan, &plan->items[RAY_OUTPUT], int_min(most_slices, round_slices), budget_bytes);
    plan->batch_groups = plan->items[RAY_INPUT];
}

struct ray_plan ray_plan_make(const struct ray_request *request, uint64_t budget_bytes)
{
    struct ray_plan plan = {
        1, batch_groups(request), {1, 1}, {!request->is_direct[RAY_INPUT], !request->is_direct[RAY_OUTPUT]}};
    const int most_slices =
        divide_up(request->setup.parameters->grid.size[2], int_max(request->even_slabs, 1));
    if (request->setup.transposes)
        plan_transposed(request, most_slices, budget_bytes, &plan);
    else
        plan_forward(request, most_slices, budget_bytes, &plan);
    return plan;
}
