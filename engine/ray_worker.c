#include "engine/ray_worker.h"

static bool open_side(struct ray_worker *worker, enum ray_side side, struct error *error)
{
    const struct ray_backend *backend = worker->request.backend;
    const int count = worker->plan.buffers[side];
    const uint64_t buffer_bytes = ray_plan_buffer_bytes(&worker->request, &worker->plan, side);
    struct pages *host = &worker->host[side];
    if (count == 0)
        return true;
    *host = pages_allocate(backend->allocate ? ray_image_bytes(&worker->request.setup, side) *
                                                   (uint64_t)worker->transfer_tasks
                                             : buffer_bytes * (uint64_t)count);
    if (!host->memory)
        return OUT_OF_MEMORY(error, "the projector's buffers; lower compute.host_memory_mb");
    worker->is_pinned[side] =
        worker->hardware->backend->pin(worker->hardware->device, host->memory, host->bytes);
    for (int i = 0; i < count; i++)
        if (!backend->allocate)
            worker->buffers[side][i] = (float *)(host->memory + buffer_bytes * (uint64_t)i);
        else if (!backend->allocate(worker->device, buffer_bytes, &worker->buffers[side][i], error))
            return false;
    return true;
}

bool ray_worker_open(struct ray_worker *worker, struct error *error)
{
    worker->request.setup = ray_plan_setup(&worker->request, &worker->plan);
    struct ray_device *device = NULL;
    const bool is_open = worker->request.backend->open(&worker->request.setup, &device, error);
    worker->device = is_open ? device : NULL;
    if (is_open && open_side(worker, RAY_INPUT, error) && open_side(worker, RAY_OUTPUT, error))
        return true;
    error_prefix(error, "%s", worker->hardware->label);
    ray_worker_close(worker);
    return false;
}

void ray_worker_close(struct ray_worker *worker)
{
    const struct ray_backend *backend = worker->request.backend;
    for (enum ray_side side = 0; worker->device && side < RAY_SIDES; side++) {
        for (int i = 0; backend->free && i < RAY_MOST_BUFFERS; i++)
            if (worker->buffers[side][i])
                backend->free(worker->device, worker->buffers[side][i]);
        if (worker->is_pinned[side])
            worker->hardware->backend->unpin(worker->hardware->device, worker->host[side].memory);
        pages_free(&worker->host[side]);
    }
    if (worker->device)
        backend->close(worker->device);
    *worker = (struct ray_worker){0};
}

/* A worker during one call. */
struct pass {
    const struct ray_worker *worker;
    struct ray_call *call;
    const struct ray_backend *backend;
    const struct ray_parameters *parameters;
    float *direct[RAY_SIDES]; /* the caller's array, or NULL */
    struct ray_transfer transfers[RAY_SIDES];
    int turns[RAY_SIDES]; /* counts the buffers that have been used */
};

static float *next_buffer(struct pass *pass, enum ray_side side)
{
    return pass->worker->buffers[side][pass->turns[side]++ % pass->worker->plan.buffers[side]];
}

static bool take_round(struct pass *pass, int item_count, struct span *round)
{
    struct ray_call *call = pass->call;
    mutex_lock(&call->lock);
    *round = span_between(call->next_item,
                          int_min(call->next_item + pass->worker->plan.items[RAY_OUTPUT], item_count));
    call->next_item += round->count;
    const bool has_work = round->count > 0 && !call->has_failed;
    mutex_unlock(&call->lock);
    return has_work;
}

static bool report_done(const struct pass *pass, struct span groups, struct span slices, struct error *error)
{
    struct ray_call *call = pass->call;
    mutex_lock(&call->lock);
    call->fraction_done +=
        (double)groups.count / pass->parameters->group_count * slices.count / pass->parameters->grid.size[2];
    observer_progress(call->observer, fmin(call->fraction_done, 1));
    mutex_unlock(&call->lock);
    return observer_may_continue(call->observer, error);
}

/* The part of `whole` that starts at `first`. It is empty beyond the end. */
static struct span part_of(struct span whole, int first, int most)
{
    return span_overlap(whole, (struct span){first, most});
}

static struct ray_images slices_at(const struct pass *pass, struct span slices, float *memory)
{
    return (struct ray_images){NULL, slices, {0, pass->parameters->grid.size[1]}, memory};
}

static float *direct_slice(const struct pass *pass, enum ray_side side, int slice)
{
    const int *size = pass->parameters->grid.size;
    return pass->direct[side] + size_times3(size[0], size[1], slice);
}

/* Delivers the input part by part. With two buffers, each part is fetched while the one before is in use. */
struct stream {
    struct span items;  /* that are still to be fetched */
    struct span slices; /* for views: those whose rows are needed */
};

static struct ray_images next_part(struct pass *pass, struct stream *stream)
{
    const struct span items =
        part_of(stream->items, stream->items.first, pass->worker->plan.items[RAY_INPUT]);
    stream->items = span_between(span_end(items), span_end(stream->items));
    float *memory = pass->direct[RAY_INPUT] ? NULL : next_buffer(pass, RAY_INPUT);
    if (!pass->worker->request.setup.transposes)
        return slices_at(pass, items, memory ? memory : direct_slice(pass, RAY_INPUT, items.first));
    return (struct ray_images){pass->parameters, items,
                               ray_rows_of_slices(pass->parameters, items, stream->slices), memory};
}

/* Passes each part to `use`. */
static bool stream_input(struct pass *pass, struct stream stream,
                         bool (*use)(struct pass *, const struct ray_images *, const void *, struct error *),
                         const void *context, struct error *error)
{
    struct ray_transfer *transfer = &pass->transfers[RAY_INPUT];
    const int buffers = pass->worker->plan.buffers[RAY_INPUT];
    struct ray_images part = next_part(pass, &stream);
    if (buffers > 0)
        ray_transfer_start(transfer, part);
    while (part.items.count > 0) {
        const struct ray_images next = next_part(pass, &stream);
        if (!ray_transfer_wait(transfer, error))
            return false;
        if (buffers > 1)
            ray_transfer_start(transfer, next);
        if (!use(pass, &part, context, error))
            return false;
        if (buffers == 1)
            ray_transfer_start(transfer, next);
        part = next;
    }
    return true;
}

static bool pack_part(struct pass *pass, const struct ray_images *part, const void *slab, struct error *error)
{
    return pass->backend->pack(pass->worker->device, slab, part->items, part->memory, error);
}

/* `memory` holds whole images of the round's groups, or is NULL if the output is direct. */
static bool project_slab(struct pass *pass, const struct ray_slab *slab, struct span round, float *memory,
                         struct error *error)
{
    const struct ray_parameters *parameters = pass->parameters;
    const struct ray_grid *grid = &parameters->grid;
    const size_t image_floats = (size_t)grid->columns * (size_t)grid->rows;
    const int batch_groups = pass->worker->plan.batch_groups;
    for (int first = round.first; first < span_end(round); first += batch_groups) {
        const struct span groups = part_of(round, first, batch_groups);
        const struct span rows = slab->slices.first == 0
                                     ? (struct span){0, grid->rows}
                                     : ray_rows_of_slices(parameters, groups, slab->slices);
        float *images = memory ? memory + image_floats * (size_t)((first - round.first) * parameters->lanes)
                               : pass->direct[RAY_OUTPUT];
        const struct ray_batch batch = {
            groups,       rows,    images + (size_t)grid->columns * (size_t)rows.first,
            image_floats, !memory, pass->call->observer};
        if ((rows.count > 0 && !pass->backend->project(pass->worker->device, slab, &batch, error)) ||
            !report_done(pass, groups, slab->slices, error))
            return false;
    }
    return true;
}

static bool run_forward(struct pass *pass, struct error *error)
{
    const struct ray_parameters *parameters = pass->parameters;
    const struct ray_plan *plan = &pass->worker->plan;
    const struct span volume = {0, parameters->grid.size[2]};
    struct ray_transfer *output = &pass->transfers[RAY_OUTPUT];
    int packed_first = -1;
    for (struct span round; take_round(pass, parameters->group_count, &round);) {
        float *memory = pass->direct[RAY_OUTPUT] ? NULL : next_buffer(pass, RAY_OUTPUT);
        if (plan->buffers[RAY_OUTPUT] == 1 && !ray_transfer_wait(output, error))
            return false;
        for (int first = 0; first < volume.count; first += plan->slab_slices) {
            const struct ray_slab slab = {part_of(volume, first, plan->slab_slices), pass->call->largest};
            const struct stream stream = {.items = ray_packed_slices(&parameters->grid, slab.slices)};
            if (first != packed_first &&
                (first == 0 || ray_rows_of_slices(parameters, round, slab.slices).count > 0)) {
                if (!stream_input(pass, stream, pack_part, &slab, error))
                    return false;
                packed_first = first;
            }
            if (!project_slab(pass, &slab, round, memory, error))
                return false;
        }
        if (!ray_transfer_wait(output, error))
            return false;
        if (memory)
            ray_transfer_start(output,
                               (struct ray_images){parameters, round, {0, parameters->grid.rows}, memory});
    }
    return ray_transfer_wait(output, error);
}

static bool transpose_part(struct pass *pass, const struct ray_images *part, const void *context,
                           struct error *error)
{
    const struct ray_images *round = context;
    const struct ray_grid *grid = &pass->parameters->grid;
    const size_t columns = (size_t)grid->columns;
    const bool is_direct = !part->memory;
    const struct ray_batch batch = {part->items,
                                    part->rows,
                                    is_direct ? pass->direct[RAY_INPUT] + columns * (size_t)part->rows.first
                                              : part->memory,
                                    columns * (size_t)(is_direct ? grid->rows : part->rows.count),
                                    is_direct,
                                    pass->call->observer};
    return pass->backend->transpose(pass->worker->device, round->items, round->memory, &batch, error) &&
           report_done(pass, part->items, round->items, error);
}

static bool run_transposed(struct pass *pass, struct error *error)
{
    const struct ray_parameters *parameters = pass->parameters;
    struct ray_transfer *output = &pass->transfers[RAY_OUTPUT];
    const bool is_direct = pass->direct[RAY_OUTPUT];
    for (struct span slices; take_round(pass, parameters->grid.size[2], &slices);) {
        const struct ray_images round = slices_at(pass, slices,
                                                  is_direct ? direct_slice(pass, RAY_OUTPUT, slices.first)
                                                            : next_buffer(pass, RAY_OUTPUT));
        if (!stream_input(pass, (struct stream){{0, parameters->group_count}, slices}, transpose_part, &round,
                          error))
            return false;
        if (!is_direct)
            ray_transfer_start(output, round);
        if (!ray_transfer_wait(output, error))
            return false;
    }
    return true;
}

bool ray_worker_run(struct ray_worker *worker, struct ray_call *call, struct error *error)
{
    const struct ray_setup *setup = &worker->request.setup;
    const struct ray_grid *grid = &setup->parameters->grid;
    struct pass pass = {worker, call, worker->request.backend, .parameters = setup->parameters};
    for (enum ray_side side = 0; side < RAY_SIDES; side++) {
        const bool is_input = side == RAY_INPUT;
        pass.direct[side] =
            ray_array_floats(is_input ? call->source->array : call->sink->array, setup->ordinal);
        pass.transfers[side] = (struct ray_transfer){
            .backend = pass.backend,
            .device = worker->device,
            .ordinal = setup->ordinal,
            .columns = ray_side_has_views(setup, side) ? grid->columns : grid->size[0],
            .pool = setup->pool,
            .tasks = is_input && call->source->cost.is_sequential ? 1 : worker->transfer_tasks,
            .staging = pass.backend->copy ? worker->host[side].memory : NULL,
            .image_bytes = ray_image_bytes(setup, side),
            .source = is_input ? call->source : NULL,
            .sink = is_input ? NULL : call->sink,
            .observer = call->observer};
    }
    if (setup->transposes ? run_transposed(&pass, error) : run_forward(&pass, error))
        return true;
    mutex_lock(&call->lock);
    call->has_failed = true;
    mutex_unlock(&call->lock);
    struct error later;
    for (enum ray_side side = 0; side < RAY_SIDES; side++)
        ray_transfer_wait(&pass.transfers[side], &later);
    return false;
}
