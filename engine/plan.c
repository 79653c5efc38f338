#include "engine/plan.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Under a tight budget the buffers are reduced in steps, each of which halves the batch and the ring buffers.
 * The last step also gives up the second slab buffer, and with it the overlap of computing and writing. */
enum { MOST_REDUCTION = 8 };

/* Neighbouring slabs' rows overlap and are filtered twice, so it pays to reduce the buffers rather than make
 * slabs thinner than this. */
enum { ENOUGH_SLICES = 32 };

/* Even with memory to spare, a volume is cut into pieces so that writing can start early, and its last pieces
 * are half as tall. Thinner ones would cost more, in files opened and rows filtered again, than they save at
 * the end. */
enum { PIECES = 4 };
static const uint64_t LEAST_PIECE_BYTES = 256 * MIB;

/* Smaller copies spend their time on calls, and pinning larger ring buffers costs more than it saves. */
static const uint64_t TRANSFER_BYTES = 2 * MIB;
enum { UPLOAD_BUFFERS = 4, MOST_WRITERS = 24 };

/* Fewer slabs let a GPU work while the scan is decoded. CPU workers share their cores with the decoding and
 * gain nothing, and their long runs need several slabs, since an interruption loses those in progress. */
static int most_pieces_of(const struct plan_request *request)
{
    bool has_gpu = false;
    for (int i = 0; i < request->worker_count; i++)
        has_gpu |= !request->workers[i].backend->uses_host_memory;
    return has_gpu && request->source_cost.most_pieces ? request->source_cost.most_pieces : INT_MAX;
}

/* The slabs that a worker takes if its memory allows. They are as tall beside other workers as alone, since
 * the others may turn out too slow to help. */
static struct slab_sizing preferred_sizing(const struct plan_request *request)
{
    const struct parameters *parameters = request->parameters;
    const bool *wanted = request->wanted_slices;
    const int size = int_max(slabs_wanted_slices(parameters, wanted), 1), workers = request->worker_count;
    if (request->even_slabs > (request->is_growing ? workers : 0))
        return (struct slab_sizing){divide_up(size, request->even_slabs), request->even_slabs,
                                    .wanted = wanted};
    if (request->is_growing)
        return (struct slab_sizing){size, .wanted = wanted};
    const uint64_t slice_bytes = grid_slice_bytes(&parameters->grid);
    const int multiple = slab_slice_multiple(parameters);
    const int most_pieces = most_pieces_of(request);
    const int pieces =
        size_count(size_times(slice_bytes, size), LEAST_PIECE_BYTES, 1, int_min(PIECES, most_pieces));
    const int tallest = slab_most_slices(parameters);
    const int height =
        round_up(divide_up(size, tallest ? int_max(pieces, divide_up(size, tallest)) : pieces), multiple);
    const int by_bytes = pieces == most_pieces
                             ? height
                             : size_count(LEAST_PIECE_BYTES, slice_bytes, divide_up(height, 2), height);
    /* However small the volume, there is a slab for each worker; see slab_height(). */
    const int fewest = int_min(by_bytes, divide_up(size, workers) * MOST_THINNING);
    return (struct slab_sizing){int_min(height, size), 0, 1.0 / workers, fewest, wanted};
}

static int halved(int value, int reduction, int least)
{
    return int_max(reduction == MOST_REDUCTION ? 0 : value >> reduction, least);
}

static int batch_views_of(const struct parameters *parameters, const struct backend *backend, int reduction)
{
    const int most = halved(backend->preferred_batch_views(parameters), reduction, VIEW_MULTIPLE),
              views = view_order_all(parameters).count;
    /* Batches are equal, so that the last one is not left with only a few views. */
    return round_up(divide_up(views, divide_up(views, most)), VIEW_MULTIPLE);
}

/* A slab may start at any slice, depending on what the other workers have taken. */
static struct capacity capacity_for(const struct plan_request *request, int most_slices)
{
    struct capacity capacity = {.threads = request->threads};
    for (int first = request->parameters->grid.size[2] - 1, count = 0; first >= 0; first--) {
        count =
            !request->wanted_slices || request->wanted_slices[first] ? int_min(count + 1, most_slices) : 0;
        const struct slab slab =
            slab_create(request->parameters, request->footprint, (struct span){first, count});
        capacity.slices = int_max(capacity.slices, count);
        capacity.raw_rows = int_max(capacity.raw_rows, slab.raw_rows.count);
        capacity.filtered_rows = int_max(capacity.filtered_rows, slab.filtered_rows.count);
    }
    return capacity;
}

/* Half of the ring buffer keeps every thread reading while the other half is copied. */
static struct ring_buffer_shape upload_shape(const struct plan_request *request,
                                             const struct capacity *capacity, int reduction)
{
    const uint64_t band_bytes = parameters_raw_row_bytes(request->parameters) * (uint64_t)capacity->raw_rows;
    const int to_keep_busy = divide_up(2 * request->threads, UPLOAD_BUFFERS);
    const int views = size_count(TRANSFER_BYTES, band_bytes, to_keep_busy, capacity->batch_views);
    const int items = int_min(halved(views, reduction, 1), capacity->batch_views);
    return (struct ring_buffer_shape){halved(UPLOAD_BUFFERS, reduction / 4, 1), items,
                                      size_times(band_bytes, items)};
}

/* Writing never takes every thread, or a slow disk would starve the readers and so the devices. */
static struct ring_buffer_shape download_shape(const struct plan_request *request, int slab_slices,
                                               int reduction)
{
    const uint64_t slice_bytes = parameters_slice_bytes(request->parameters);
    const int writers = int_clamp(request->threads - request->threads / 8, 2, MOST_WRITERS);
    const int items =
        halved(size_count(TRANSFER_BYTES, slice_bytes, 1, divide_up(slab_slices, writers)), reduction, 1);
    return (struct ring_buffer_shape){halved(writers, reduction, 1), items, size_times(slice_bytes, items)};
}

static uint64_t host_bytes_of(const struct plan_request *request, const struct plan *plan)
{
    uint64_t bytes =
        size_add(request->host_held_bytes, size_times(plan->download.entry_bytes, plan->download.entries));
    /* The list of slabs, and the schedule's flags. */
    bytes =
        size_add(bytes, (sizeof(struct slab) + sizeof(bool)) * (uint64_t)request->parameters->grid.size[2]);
    if (request->sink_cost.bytes)
        bytes = size_add(bytes, request->sink_cost.bytes(request->sink_cost.context,
                                                         int_min(plan->download.entries, request->threads)));
    int ring_views = 0, raw_rows = 0;
    for (int i = 0; i < request->worker_count; i++) {
        const struct worker_plan *worker = &plan->workers[i];
        ring_views += worker->upload.entries * worker->upload.items;
        raw_rows = int_max(raw_rows, worker->capacity.raw_rows);
        bytes = size_add(bytes, size_times(worker->upload.entry_bytes, worker->upload.entries));
        if (request->workers[i].backend->uses_host_memory)
            bytes = size_add(bytes, plan->memory.device_bytes[i]);
    }
    const uint64_t read_bytes =
        request->source_cost.scratch_bytes + request->source_cost.scratch_row_bytes * (uint64_t)raw_rows;
    return size_add(bytes, size_times(read_bytes, int_min(ring_views, request->threads)));
}

/* Workers that are sized together, and get the same height and reduction. */
struct worker_group {
    bool has[MOST_WORKERS];
    bool sizes_download; /* the shared ring buffer is reduced with this group's */
    bool ignores_host;
};

/* Sizes the group's buffers in the plan, and returns whether they fit beside those of the other workers. */
static bool size_buffers(const struct plan_request *request, const struct worker_group *group,
                         const struct slab_sizing *sizing, int reduction, struct plan *plan)
{
    const struct parameters *parameters = request->parameters;
    struct capacity capacity = capacity_for(request, sizing->most_slices);
    const bool is_one_slab = capacity.slices == slabs_wanted_slices(parameters, sizing->wanted);
    const int slab_buffers = reduction == MOST_REDUCTION || is_one_slab ? 1 : MOST_SLAB_BUFFERS;
    bool fits = true;
    for (int i = 0; i < request->worker_count; i++) {
        const struct plan_worker *worker = &request->workers[i];
        if (!group->has[i])
            continue;
        capacity.batch_views = batch_views_of(parameters, worker->backend, reduction);
        plan->workers[i] = (struct worker_plan){worker->ordinal, *sizing, capacity, slab_buffers,
                                                upload_shape(request, &capacity, reduction)};
        const struct device_setup setup =
            workspace_setup(worker->backend, parameters, &capacity, slab_buffers, &worker->limits);
        const uint64_t bytes = plan->memory.device_bytes[i] = worker->backend->bytes_needed(&setup);
        fits = fits && bytes <= worker->budget_bytes && bytes != SIZE_OVERFLOW;
    }
    if (group->sizes_download)
        plan->download = download_shape(request, capacity.slices, reduction);
    plan->memory.host_bytes = host_bytes_of(request, plan);
    return fits && (group->ignores_host || plan->memory.host_bytes <= request->host_budget_bytes);
}

/* The plan with the smallest buffers, without its list of slabs and its row cache. */
static struct plan least_plan(const struct plan_request *request)
{
    struct plan plan = {.footprint = request->footprint, .worker_count = request->worker_count};
    struct worker_group all = {.sizes_download = true};
    memset(all.has, true, sizeof all.has);
    size_buffers(request, &all, &(struct slab_sizing){1, .wanted = request->wanted_slices}, MOST_REDUCTION,
                 &plan);
    return plan;
}

struct memory_use plan_least_memory(const struct plan_request *request)
{
    return least_plan(request).memory;
}

/* The tallest slabs that fit with this reduction, up to the preferred height, by bisection; 0 if none do. */
static int tallest_fitting(const struct plan_request *request, const struct worker_group *group,
                           struct slab_sizing sizing, int reduction, struct plan *plan)
{
    if (size_buffers(request, group, &sizing, reduction, plan))
        return sizing.most_slices;
    int fitting = 0, too_tall = sizing.most_slices;
    while (too_tall - fitting > 1) {
        sizing.most_slices = fitting + (too_tall - fitting) / 2;
        *(size_buffers(request, group, &sizing, reduction, plan) ? &fitting : &too_tall) = sizing.most_slices;
    }
    /* The kernels would take as long for the remainder as for a whole multiple. */
    sizing.most_slices = fitting - fitting % slab_slice_multiple(request->parameters);
    return sizing.most_slices > 0 && size_buffers(request, group, &sizing, reduction, plan)
               ? sizing.most_slices
               : fitting;
}

struct fit {
    int height; /* 0 if not even one slice fits */
    int reduction;
};

/* Gives the group the best buffers that fit beside those of the other workers. */
static struct fit fit_group(const struct plan_request *request, const struct worker_group *group,
                            struct slab_sizing sizing, struct plan *plan)
{
    const int enough = sizing.share > 0 ? int_min(sizing.most_slices, ENOUGH_SLICES) : sizing.most_slices;
    struct fit best = {0, MOST_REDUCTION};
    for (int reduction = 0; reduction <= MOST_REDUCTION && best.height < enough; reduction++) {
        const int height = tallest_fitting(request, group, sizing, reduction, plan);
        /* Smaller buffers are slower; accept them only for slabs that are tall enough, or 25% taller. */
        if (height >= enough || 4 * height > 5 * best.height)
            best = (struct fit){height, reduction};
    }
    sizing.most_slices = best.height;
    if (sizing.even_slabs > 0 && best.height > 0) {
        const int size = int_max(slabs_wanted_slices(request->parameters, sizing.wanted), 1);
        sizing.most_slices = divide_up(size, divide_up(size, best.height));
    }
    size_buffers(request, group, &sizing, best.reduction, plan);
    return best;
}

/* What a worker's device allows, whatever the host has. */
static struct fit fit_alone(const struct plan_request *request, int index, const struct slab_sizing *sizing,
                            struct plan plan)
{
    struct worker_group group = {.ignores_host = true};
    group.has[index] = true;
    return fit_group(request, &group, *sizing, &plan);
}

/* The least height with which one slab for each worker covers the volume, if their memory allows that. */
static int covering_height(const struct plan_request *request, const struct slab_sizing *whole,
                           const struct plan *plan)
{
    int heights[MOST_WORKERS], height = 0;
    for (int i = 0; i < request->worker_count; i++)
        heights[i] = fit_alone(request, i, whole, *plan).height;
    for (int covered = 0; covered < whole->most_slices && height < whole->most_slices; height++)
        for (int i = 0; i < request->worker_count; i++)
            covered += heights[i] > height;
    return height;
}

/* Host memory goes first to the GPUs with the tallest slabs, and last to CPU workers, so that a small device
 * takes from a large one no more than the least that it needs. Equal devices share equally. */
static bool size_workers(const struct plan_request *request, struct plan *plan)
{
    struct slab_sizing sizing = preferred_sizing(request);
    if (request->is_growing && !sizing.even_slabs)
        sizing.most_slices = covering_height(request, &sizing, plan);
    int64_t precedence[MOST_WORKERS]; /* 0 once the worker is sized */
    for (int i = 0; i < request->worker_count; i++) {
        const struct fit fit = fit_alone(request, i, &sizing, *plan);
        const int64_t height =
            fit.height + (request->workers[i].backend->uses_host_memory ? 1 : (int64_t)INT_MAX);
        precedence[i] = height * (MOST_REDUCTION + 1) - fit.reduction;
    }
    for (bool is_first = true;; is_first = false) {
        int64_t highest = 0;
        for (int i = 0; i < request->worker_count; i++)
            highest = precedence[i] > highest ? precedence[i] : highest;
        if (highest == 0)
            return true;
        struct worker_group group = {.sizes_download = is_first};
        for (int i = 0; i < request->worker_count; i++) {
            group.has[i] = precedence[i] == highest;
            precedence[i] = group.has[i] ? 0 : precedence[i];
        }
        if (fit_group(request, &group, sizing, plan).height == 0)
            return false;
    }
}

/* Each slab goes to the worker that has had the fewest slices so far. */
static void list_slabs(const struct parameters *parameters, struct plan *plan)
{
    int slices[MOST_WORKERS] = {0}, next = 0;
    for (struct slab_walk walk = {0};
         slab_walk_next(parameters, plan->footprint, &plan->workers[next].sizing, &walk);) {
        plan->slabs[plan->slab_count++] = walk.slab;
        plan->raw_rows = span_hull(plan->raw_rows, walk.slab.raw_rows);
        slices[next] += walk.slab.slices.count;
        for (int i = 0; i < plan->worker_count; i++)
            next = slices[i] < slices[next] ? i : next;
    }
}

/* The cache must span the overlaps between the slabs in progress and the next. */
static int rows_worth_caching(const struct plan *plan, int worker_count)
{
    int most = 0;
    for (int first = 0; first + 1 < plan->slab_count; first++) {
        struct span shared = {0, 0};
        for (int i = first; i < first + worker_count && i + 1 < plan->slab_count; i++)
            shared = span_hull(shared, span_overlap(plan->slabs[i].raw_rows, plan->slabs[i + 1].raw_rows));
        most = int_max(most, shared.count);
    }
    return most;
}

static void size_cache(const struct plan_request *request, struct plan *plan)
{
    const uint64_t row_bytes = (parameters_raw_row_bytes(request->parameters) + sizeof(int)) *
                               (uint64_t)parameters_view_count(request->parameters);
    const uint64_t spare_bytes = size_less(request->host_budget_bytes, plan->memory.host_bytes);
    const uint64_t whole_read_bytes =
        size_times3(request->source_cost.scratch_row_bytes, plan->raw_rows.count, request->threads);
    plan->caches_all_rows =
        request->source_cost.decodes_whole_images && plan->slab_count > 1 && plan->raw_rows.count > 0 &&
        size_add(size_times(row_bytes, plan->raw_rows.count), whole_read_bytes) <= spare_bytes;
    plan->cached_rows = plan->caches_all_rows ? plan->raw_rows.count
                                              : size_count(spare_bytes, row_bytes, 0,
                                                           rows_worth_caching(plan, request->worker_count));
    plan->memory.host_bytes +=
        row_bytes * (uint64_t)plan->cached_rows + (plan->caches_all_rows ? whole_read_bytes : 0);
}

bool plan_make(const struct plan_request *request, struct plan *plan, struct error *error)
{
    *plan = least_plan(request);
    if (!size_workers(request, plan))
        return FAIL(error, "not even one slice at a time fits in the memory allowed");
    plan->slabs = calloc((size_t)request->parameters->grid.size[2], sizeof *plan->slabs);
    if (!plan->slabs)
        return OUT_OF_MEMORY(error, "the plan");
    list_slabs(request->parameters, plan);
    /* A source in memory needs no cache, unless only some slices are wanted, as by an MPI rank: its few
     * slabs' rows mostly overlap. The slabs of a stack or a helix share views instead of rows. */
    if ((!request->source_cost.is_in_memory || request->wanted_slices) &&
        !height_weights_apply(&request->parameters->heights))
        size_cache(request, plan);
    return true;
}

void plan_free(struct plan *plan)
{
    free(plan->slabs);
    *plan = (struct plan){0};
}

const struct worker_plan *plan_largest_worker(const struct plan *plan)
{
    const struct worker_plan *largest = plan->workers;
    for (int i = 1; i < plan->worker_count; i++)
        largest = plan->workers[i].capacity.slices > largest->capacity.slices ? &plan->workers[i] : largest;
    return largest;
}
