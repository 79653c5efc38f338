#include "engine/plan.h"

#include "kernels/tiling.h"

#include <stdlib.h>

/* Each level of thrift halves the batch and the rings. The last also gives up the second slab buffer, and
 * with it the overlap of computing and writing. */
enum { LEANEST = 8 };

/* Neighbouring slabs' bands overlap, so thinner slabs than this are worth some thrift to avoid. */
enum { ENOUGH_LEVELS = 32 };

/* With memory to spare, a volume is still cut up, so that writing can start early, and its last pieces
 * shrink. But each piece opens every file again, and a small one leaves much of a large GPU idle. */
enum { PIECES = 8, PIECES_PER_WORKER = 2 };
static const uint64_t LEAST_PIECE_BYTES = 256 * MIB, LEAST_LAST_PIECE_BYTES = 128 * MIB;

/* Smaller transfers spend their time on calls, and pinning larger rings costs more than it saves. */
static const uint64_t TRANSFER_BYTES = 2 * MIB;
enum { UPLOAD_BUFFERS = 4, MOST_WRITERS = 24 };

static struct cutting preferred_cutting(const struct plan_request *request)
{
    const struct parameters *parameters = request->parameters;
    const bool *wanted = request->wanted_slices;
    const int size = int_max(slabs_wanted_levels(parameters, wanted), 1), workers = request->worker_count;
    if (request->even_slabs)
        return (struct cutting){divide_up(size, request->even_slabs), request->even_slabs, .wanted = wanted};
    /* Each part of a slab has bands of its own to read and filter, so mirrored slabs are fewer. */
    const uint64_t level_bytes =
        size_times(grid_slice_bytes(&parameters->grid), parameters_parts(parameters));
    const int by_bytes = size_count(size_times(level_bytes, size), LEAST_PIECE_BYTES, 1,
                                    PIECES / parameters_parts(parameters));
    int height = divide_up(size, workers > 1 ? int_max(by_bytes, PIECES_PER_WORKER * workers) : by_bytes);
    if (height > thread_slices(parameters))
        height = int_min(round_up(height, thread_slices(parameters)), size);
    int devices = 0;
    for (int i = 0; i < workers; i++)
        devices += !request->workers[i].shares_device;
    const int fewest = size_count(LEAST_LAST_PIECE_BYTES, level_bytes, divide_up(height, 4), height);
    return (struct cutting){height, 0, devices, round_up(fewest, thread_slices(parameters)), wanted};
}

static int halved(int value, int thrift, int least)
{
    return int_max(thrift == LEANEST ? 0 : value >> thrift, least);
}

static int batch_slots_of(const struct plan_request *request, int thrift)
{
    const struct lane_layout *layout = &request->parameters->layout;
    int slots = 1;
    for (int i = 0; i < request->worker_count; i++) {
        const struct backend *backend = request->workers[i].backend;
        slots = int_max(
            slots, int_max(backend->batch_layers * layout->symmetry.layer_views, backend->least_batch_slots));
    }
    const int most = halved(slots, thrift, SLOT_MULTIPLE);
    /* Equal batches, so that the last is not a sliver. */
    return round_up(divide_up(layout->slot_count, divide_up(layout->slot_count, most)), SLOT_MULTIPLE);
}

static void shape_rings(const struct plan_request *request, int thrift, struct plan *plan)
{
    /* Half of the ring keeps every thread reading while the other half is on its way. */
    const uint64_t band_bytes =
        parameters_raw_row_bytes(request->parameters) * (uint64_t)plan->capacity.raw_rows;
    const int to_keep_busy = divide_up(2 * request->threads, UPLOAD_BUFFERS * request->worker_count);
    const int views = size_count(TRANSFER_BYTES, band_bytes, to_keep_busy, plan->capacity.batch_slots);
    plan->upload.buffers = halved(UPLOAD_BUFFERS, thrift / 4, 1);
    plan->upload.items = int_min(halved(views, thrift, 1), plan->capacity.batch_slots);
    plan->upload.buffer_bytes = size_times(band_bytes, plan->upload.items);

    /* Writing never takes every thread, or a slow disk would starve the readers and so the devices. */
    const uint64_t slice_bytes = parameters_slice_bytes(request->parameters);
    const int writers = int_clamp(request->threads - request->threads / 8, 2, MOST_WRITERS);
    plan->download.buffers = halved(writers, thrift, 1);
    plan->download.items = halved(
        size_count(TRANSFER_BYTES, slice_bytes, 1, divide_up(plan->capacity.slices, writers)), thrift, 1);
    plan->download.buffer_bytes = size_times(slice_bytes, plan->download.items);
}

static void add_up_memory(const struct plan_request *request, struct plan *plan)
{
    const int ring_views = plan->upload.buffers * plan->upload.items * request->worker_count;
    const uint64_t read_bytes = request->source_cost.scratch_bytes +
                                request->source_cost.scratch_row_bytes * (uint64_t)plan->capacity.raw_rows;
    uint64_t host = request->host_held_bytes + (uint64_t)plan->slab_count * sizeof(struct slab);
    host = size_add(host, size_times(read_bytes, int_min(ring_views, request->threads)));
    host =
        size_add(host, size_times3(plan->upload.buffer_bytes, plan->upload.buffers, request->worker_count));
    host = size_add(host, size_times(plan->download.buffer_bytes, plan->download.buffers));
    if (request->sink_cost.bytes)
        host = size_add(host, request->sink_cost.bytes(request->sink_cost.context,
                                                       int_min(plan->download.buffers, request->threads)));
    for (int i = 0; i < request->worker_count; i++) {
        const struct plan_worker *worker = &request->workers[i];
        plan->memory.device_bytes[i] =
            worker->backend->bytes_needed(request->parameters, &plan->capacity, &worker->limits);
        if (worker->backend->uses_host_memory)
            host = size_add(host, plan->memory.device_bytes[i]);
    }
    plan->memory.host_bytes = host;
}

/* Everything but the list of slabs and the cache. */
static struct plan sketch(const struct plan_request *request, const struct cutting *cutting, int thrift)
{
    struct plan plan = {
        .capacity = {.batch_slots = batch_slots_of(request, thrift), .threads = request->threads}};
    struct capacity *capacity = &plan.capacity;
    struct slab_walk walk = {0};
    while (slab_walk_next(request->parameters, request->footprint, cutting, &walk)) {
        capacity->slices = int_max(capacity->slices, slab_slice_count(&walk.slab));
        capacity->raw_rows = int_max(capacity->raw_rows, slab_raw_row_count(&walk.slab));
        capacity->filtered_rows = int_max(capacity->filtered_rows, walk.slab.texture_rows.count);
        for (int part = 0; part < SLAB_PARTS; part++)
            plan.raw_rows = span_hull(plan.raw_rows, walk.slab.parts[part].raw_rows);
    }
    plan.slab_count = walk.count;
    capacity->slab_buffers = thrift == LEANEST ? 1 : int_min(MOST_SLAB_BUFFERS, walk.count);
    shape_rings(request, thrift, &plan);
    add_up_memory(request, &plan);
    return plan;
}

static bool fits(const struct plan_request *request, const struct cutting *cutting, int thrift)
{
    const struct memory_use memory = sketch(request, cutting, thrift).memory;
    bool ok = memory.host_bytes <= request->host_budget_bytes;
    for (int i = 0; i < request->worker_count; i++)
        ok = ok && memory.device_bytes[i] <= request->workers[i].budget_bytes &&
             memory.device_bytes[i] != SIZE_OVERFLOW;
    return ok;
}

/* The tallest slabs that fit at this level of thrift, up to the preferred height; 0 if none do. */
static int tallest_fitting(const struct plan_request *request, struct cutting cutting, int thrift)
{
    if (fits(request, &cutting, thrift))
        return cutting.most_levels;
    int fitting = 0, too_tall = cutting.most_levels;
    while (too_tall - fitting > 1) {
        cutting.most_levels = fitting + (too_tall - fitting) / 2;
        *(fits(request, &cutting, thrift) ? &fitting : &too_tall) = cutting.most_levels;
    }
    /* A GPU thread's last slices would be computed for nothing. */
    cutting.most_levels = fitting - fitting % thread_slices(request->parameters);
    return cutting.most_levels > 0 && fits(request, &cutting, thrift) ? cutting.most_levels : fitting;
}

struct memory_use plan_least_memory(const struct plan_request *request)
{
    return sketch(request, &(struct cutting){.most_levels = 1, .wanted = request->wanted_slices}, LEANEST)
        .memory;
}

/* The cache must span the overlaps between the slabs in progress and the next. */
static int rows_worth_caching(const struct plan *plan, int worker_count, int part)
{
    int most = 0;
    for (int first = 0; first + 1 < plan->slab_count; first++) {
        struct span shared = {0, 0};
        for (int i = first; i < first + worker_count && i + 1 < plan->slab_count; i++)
            shared = span_hull(shared, span_overlap(plan->slabs[i].parts[part].raw_rows,
                                                    plan->slabs[i + 1].parts[part].raw_rows));
        most = int_max(most, shared.count);
    }
    return most;
}

static void size_cache(const struct plan_request *request, struct plan *plan)
{
    const struct lane_layout *layout = &request->parameters->layout;
    const uint64_t row_bytes =
        (parameters_raw_row_bytes(request->parameters) + sizeof(int)) * (uint64_t)layout->view_count;
    const uint64_t spare_bytes = size_less(request->host_budget_bytes, plan->memory.host_bytes);
    const uint64_t whole_read_bytes =
        size_times3(request->source_cost.scratch_row_bytes, plan->raw_rows.count, request->threads);
    plan->caches_all_rows =
        request->source_cost.decodes_whole_images && plan->slab_count > 1 && plan->raw_rows.count > 0 &&
        size_add(size_times(row_bytes, plan->raw_rows.count), whole_read_bytes) <= spare_bytes;
    const int parts = parameters_parts(request->parameters);
    const int worthwhile = int_max(rows_worth_caching(plan, request->worker_count, 0),
                                   rows_worth_caching(plan, request->worker_count, 1));
    plan->cached_rows = plan->caches_all_rows
                            ? plan->raw_rows.count
                            : parts * size_count(spare_bytes, row_bytes * (uint64_t)parts, 0, worthwhile);
    plan->memory.host_bytes +=
        row_bytes * (uint64_t)plan->cached_rows + (plan->caches_all_rows ? whole_read_bytes : 0);
}

bool plan_make(const struct plan_request *request, struct plan *plan, struct error *error)
{
    struct cutting cutting = preferred_cutting(request);
    const int enough =
        request->even_slabs ? cutting.most_levels : int_min(cutting.most_levels, ENOUGH_LEVELS);
    int best_thrift = LEANEST, best_height = 0;
    for (int thrift = 0; thrift <= LEANEST && best_height < enough; thrift++) {
        const int height = tallest_fitting(request, cutting, thrift);
        /* Thrift has its price too, so it must buy clearly taller slabs. */
        if (height >= enough || 4 * height > 5 * best_height) {
            best_thrift = thrift;
            best_height = height;
        }
    }
    if (best_height == 0)
        return FAIL(error, "not even one slice at a time fits in the memory allowed");
    cutting.most_levels = best_height;

    *plan = sketch(request, &cutting, best_thrift);
    plan->slabs = calloc((size_t)plan->slab_count + 1, sizeof *plan->slabs);
    if (!plan->slabs)
        return OUT_OF_MEMORY(error, "the plan");
    for (struct slab_walk walk = {0};
         slab_walk_next(request->parameters, request->footprint, &cutting, &walk);)
        plan->slabs[walk.count - 1] = walk.slab;
    /* A rank has few slabs, whose bands are mostly overlap. */
    if (!request->source_cost.is_in_memory || request->wanted_slices)
        size_cache(request, plan);
    return true;
}

void plan_free(struct plan *plan)
{
    free(plan->slabs);
    *plan = (struct plan){0};
}

/* A plan for some of the slices may have only outer slabs, whose mirrored bands leave the very middle out. */
int plan_middle_row(const struct plan *plan)
{
    const int middle = plan->raw_rows.first + plan->raw_rows.count / 2;
    int nearest = plan->raw_rows.first;
    for (int i = 0; i < plan->slab_count; i++)
        for (int part = 0; part < SLAB_PARTS; part++) {
            const struct span band = plan->slabs[i].parts[part].raw_rows;
            const int row = band.count ? int_clamp(middle, band.first, span_end(band) - 1) : nearest;
            nearest = abs(row - middle) < abs(nearest - middle) ? row : nearest;
        }
    return nearest;
}
