#include "engine/plan.h"

#include <stdlib.h>

/* Under a tight budget the buffers are reduced in steps, each of which halves the batch and the ring buffers.
 * The last step also gives up the second slab buffer, and with it the overlap of computing and writing. */
enum { MOST_REDUCTION = 8 };

/* Neighbouring slabs' rows overlap and are filtered twice, so it pays to reduce the buffers rather than make
 * slabs thinner than this. */
enum { ENOUGH_SLICES = 32 };

/* Even with memory to spare, a volume is cut into pieces so that writing can start early, and its last pieces
 * shrink. But each piece opens every file again, and a small one leaves much of a large GPU idle. */
enum { PIECES = 8, PIECES_PER_WORKER = 2 };
static const uint64_t LEAST_PIECE_BYTES = 256 * MIB, LEAST_LAST_PIECE_BYTES = 128 * MIB;

/* Smaller copies spend their time on calls, and pinning larger ring buffers costs more than it saves. */
static const uint64_t TRANSFER_BYTES = 2 * MIB;
enum { UPLOAD_BUFFERS = 4, MOST_WRITERS = 24 };

static struct slab_sizing preferred_sizing(const struct plan_request *request)
{
    const struct parameters *parameters = request->parameters;
    const bool *wanted = request->wanted_slices;
    const int size = int_max(slabs_wanted_slices(parameters, wanted), 1), workers = request->worker_count;
    if (request->even_slabs)
        return (struct slab_sizing){divide_up(size, request->even_slabs), request->even_slabs,
                                    .wanted = wanted};
    const uint64_t slice_bytes = grid_slice_bytes(&parameters->grid);
    const int by_bytes = size_count(size_times(slice_bytes, size), LEAST_PIECE_BYTES, 1, PIECES);
    int height = divide_up(size, workers > 1 ? int_max(by_bytes, PIECES_PER_WORKER * workers) : by_bytes);
    if (height > slab_slice_multiple(parameters))
        height = int_min(round_up(height, slab_slice_multiple(parameters)), size);
    int devices = 0;
    for (int i = 0; i < workers; i++)
        devices += !request->workers[i].shares_device;
    const int fewest = size_count(LEAST_LAST_PIECE_BYTES, slice_bytes, divide_up(height, 4), height);
    return (struct slab_sizing){height, 0, devices, round_up(fewest, slab_slice_multiple(parameters)),
                                wanted};
}

static int halved(int value, int reduction, int least)
{
    return int_max(reduction == MOST_REDUCTION ? 0 : value >> reduction, least);
}

static int batch_views_of(const struct plan_request *request, int reduction)
{
    int preferred = 1;
    for (int i = 0; i < request->worker_count; i++)
        preferred =
            int_max(preferred, request->workers[i].backend->preferred_batch_views(request->parameters));
    const int most = halved(preferred, reduction, VIEW_MULTIPLE),
              views = view_order_all(request->parameters).count;
    /* Batches are equal, so that the last one is not left with only a few views. */
    return round_up(divide_up(views, divide_up(views, most)), VIEW_MULTIPLE);
}

static void shape_ring_buffers(const struct plan_request *request, int reduction, struct plan *plan)
{
    /* Half of the ring buffer keeps every thread reading while the other half is copied. */
    const uint64_t band_bytes =
        parameters_raw_row_bytes(request->parameters) * (uint64_t)plan->capacity.raw_rows;
    const int to_keep_busy = divide_up(2 * request->threads, UPLOAD_BUFFERS * request->worker_count);
    const int views = size_count(TRANSFER_BYTES, band_bytes, to_keep_busy, plan->capacity.batch_views);
    plan->upload.entries = halved(UPLOAD_BUFFERS, reduction / 4, 1);
    plan->upload.items = int_min(halved(views, reduction, 1), plan->capacity.batch_views);
    plan->upload.entry_bytes = size_times(band_bytes, plan->upload.items);

    /* Writing never takes every thread, or a slow disk would starve the readers and so the devices. */
    const uint64_t slice_bytes = parameters_slice_bytes(request->parameters);
    const int writers = int_clamp(request->threads - request->threads / 8, 2, MOST_WRITERS);
    plan->download.entries = halved(writers, reduction, 1);
    plan->download.items = halved(
        size_count(TRANSFER_BYTES, slice_bytes, 1, divide_up(plan->capacity.slices, writers)), reduction, 1);
    plan->download.entry_bytes = size_times(slice_bytes, plan->download.items);
}

static void add_up_memory(const struct plan_request *request, struct plan *plan)
{
    const int ring_views = plan->upload.entries * plan->upload.items * request->worker_count;
    const uint64_t read_bytes = request->source_cost.scratch_bytes +
                                request->source_cost.scratch_row_bytes * (uint64_t)plan->capacity.raw_rows;
    uint64_t host = request->host_held_bytes + (uint64_t)plan->slab_count * sizeof(struct slab);
    host = size_add(host, size_times(read_bytes, int_min(ring_views, request->threads)));
    host = size_add(host, size_times3(plan->upload.entry_bytes, plan->upload.entries, request->worker_count));
    host = size_add(host, size_times(plan->download.entry_bytes, plan->download.entries));
    if (request->sink_cost.bytes)
        host = size_add(host, request->sink_cost.bytes(request->sink_cost.context,
                                                       int_min(plan->download.entries, request->threads)));
    for (int i = 0; i < request->worker_count; i++) {
        const struct plan_worker *worker = &request->workers[i];
        const struct device_setup setup = workspace_setup(
            worker->backend, request->parameters, &plan->capacity, plan->slab_buffers, &worker->limits);
        plan->memory.device_bytes[i] = worker->backend->bytes_needed(&setup);
        if (worker->backend->uses_host_memory)
            host = size_add(host, plan->memory.device_bytes[i]);
    }
    plan->memory.host_bytes = host;
}

/* A plan without its list of slabs and its row cache. */
static struct plan size_buffers(const struct plan_request *request, const struct slab_sizing *sizing,
                                int reduction)
{
    struct plan plan = {
        .capacity = {.batch_views = batch_views_of(request, reduction), .threads = request->threads}};
    struct capacity *capacity = &plan.capacity;
    struct slab_walk walk = {0};
    while (slab_walk_next(request->parameters, request->footprint, sizing, &walk)) {
        capacity->slices = int_max(capacity->slices, walk.slab.slices.count);
        capacity->raw_rows = int_max(capacity->raw_rows, walk.slab.raw_rows.count);
        capacity->filtered_rows = int_max(capacity->filtered_rows, walk.slab.filtered_rows.count);
        plan.raw_rows = span_hull(plan.raw_rows, walk.slab.raw_rows);
    }
    plan.slab_count = walk.count;
    plan.slab_buffers = reduction == MOST_REDUCTION ? 1 : int_min(MOST_SLAB_BUFFERS, walk.count);
    shape_ring_buffers(request, reduction, &plan);
    add_up_memory(request, &plan);
    return plan;
}

static bool fits(const struct plan_request *request, const struct slab_sizing *sizing, int reduction)
{
    const struct memory_use memory = size_buffers(request, sizing, reduction).memory;
    bool ok = memory.host_bytes <= request->host_budget_bytes;
    for (int i = 0; i < request->worker_count; i++)
        ok = ok && memory.device_bytes[i] <= request->workers[i].budget_bytes &&
             memory.device_bytes[i] != SIZE_OVERFLOW;
    return ok;
}

/* The tallest slabs that fit with this reduction, up to the preferred height, by bisection; 0 if none do. */
static int tallest_fitting(const struct plan_request *request, struct slab_sizing sizing, int reduction)
{
    if (fits(request, &sizing, reduction))
        return sizing.most_slices;
    int fitting = 0, too_tall = sizing.most_slices;
    while (too_tall - fitting > 1) {
        sizing.most_slices = fitting + (too_tall - fitting) / 2;
        *(fits(request, &sizing, reduction) ? &fitting : &too_tall) = sizing.most_slices;
    }
    /* The kernels would take as long for the remainder as for a whole multiple. */
    sizing.most_slices = fitting - fitting % slab_slice_multiple(request->parameters);
    return sizing.most_slices > 0 && fits(request, &sizing, reduction) ? sizing.most_slices : fitting;
}

struct memory_use plan_least_memory(const struct plan_request *request)
{
    return size_buffers(request, &(struct slab_sizing){.most_slices = 1, .wanted = request->wanted_slices},
                        MOST_REDUCTION)
        .memory;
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
    struct slab_sizing sizing = preferred_sizing(request);
    const int enough = request->even_slabs ? sizing.most_slices : int_min(sizing.most_slices, ENOUGH_SLICES);
    int best_reduction = MOST_REDUCTION, best_height = 0;
    for (int reduction = 0; reduction <= MOST_REDUCTION && best_height < enough; reduction++) {
        const int height = tallest_fitting(request, sizing, reduction);
        /* Smaller buffers are slower; accept them only for slabs that are tall enough, or 25% taller. */
        if (height >= enough || 4 * height > 5 * best_height) {
            best_reduction = reduction;
            best_height = height;
        }
    }
    if (best_height == 0)
        return FAIL(error, "not even one slice at a time fits in the memory allowed");
    sizing.most_slices = best_height;

    *plan = size_buffers(request, &sizing, best_reduction);
    plan->slabs = calloc((size_t)plan->slab_count + 1, sizeof *plan->slabs);
    if (!plan->slabs)
        return OUT_OF_MEMORY(error, "the plan");
    for (struct slab_walk walk = {0};
         slab_walk_next(request->parameters, request->footprint, &sizing, &walk);)
        plan->slabs[walk.count - 1] = walk.slab;
    /* A source in memory needs no cache, unless only some slices are wanted, as by an MPI rank: its few
     * slabs' rows mostly overlap. */
    if (!request->source_cost.is_in_memory || request->wanted_slices)
        size_cache(request, plan);
    return true;
}

void plan_free(struct plan *plan)
{
    free(plan->slabs);
    *plan = (struct plan){0};
}

/* A plan for only some of the slices may read two bands that leave the very middle out. */
int plan_middle_row(const struct plan *plan)
{
    const int middle = plan->raw_rows.first + plan->raw_rows.count / 2;
    int nearest = plan->raw_rows.first;
    for (int i = 0; i < plan->slab_count; i++) {
        const struct span band = plan->slabs[i].raw_rows;
        const int row = band.count ? int_clamp(middle, band.first, span_end(band) - 1) : nearest;
        nearest = abs(row - middle) < abs(nearest - middle) ? row : nearest;
    }
    return nearest;
}
