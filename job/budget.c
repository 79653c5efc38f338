#include "job/budget.h"

#include <inttypes.h>

/* Left free on a card for the driver, the kernels' code and the desktop. */
static const uint64_t DEVICE_RESERVE_BYTES = 256 * MIB;

/* A view's share of the tables: its page and name, pose, place on the orbit, weights and matrix. */
static const uint64_t VIEW_TABLE_BYTES = 768;

static uint64_t cap_bytes(int cap_mb)
{
    return cap_mb ? (uint64_t)cap_mb * MIB : UINT64_MAX;
}

static uint64_t whole_mib(uint64_t bytes)
{
    return bytes / MIB + (bytes % MIB > 0);
}

/* A volume on a memory file system takes its share of what is free. A node's ranks divide the rest. */
static uint64_t host_free_bytes(const struct job *job)
{
    const uint64_t output_bytes = job->disk.is_memory ? job->disk.needed_bytes : 0;
    return size_max(size_less(job->available_bytes, output_bytes), job->available_bytes / 16) /
           (uint64_t)(job->config.compute.node.others + 1);
}

/* Without a cap, half of what is free is left to the file cache and to other programs. */
uint64_t budget_host_bytes(const struct job *job)
{
    const int cap_mb = job->config.compute.host_memory_mb;
    return cap_mb ? size_min(cap_bytes(cap_mb), host_free_bytes(job)) : host_free_bytes(job) / 2;
}

static uint64_t device_free_bytes(const struct device_set *devices, int index)
{
    const struct worker_device *entry = &devices->entries[index];
    if (entry->backend->uses_host_memory)
        return UINT64_MAX;
    const uint64_t reserve_bytes = size_min(DEVICE_RESERVE_BYTES, entry->info.free_bytes / 2);
    return (entry->info.free_bytes - reserve_bytes) /
           (uint64_t)(device_set_sharers(devices, index) + entry->other_ranks_workers);
}

static uint64_t table_bytes(const struct job *job)
{
    return VIEW_TABLE_BYTES * (uint64_t)job->scan.projections.list.count + scan_held_bytes(&job->scan);
}

/* Only a worker's first slab can be computed while the views are still coming. */
static int even_slabs(const struct job *job)
{
    const int wanted = job->config.compute.slabs;
    return job->scan.is_growing ? int_max(wanted, job->devices.count) : wanted;
}

static void fill_request(const struct job *job, struct plan_request *request)
{
    const struct scan *scan = &job->scan;
    const uint64_t pixels = (uint64_t)scan->window.columns * (uint64_t)scan->window.rows;
    const uint64_t one_row_bytes = scan_scratch_bytes(scan, 1);
    *request = (struct plan_request){.parameters = &job->parameters,
                                     .footprint = &job->footprint,
                                     .worker_count = job->devices.count,
                                     .threads = pool_threads(job->pool),
                                     .even_slabs = even_slabs(job),
                                     .wanted_slices = job->wanted_slices,
                                     .target = job_volume_target(job),
                                     .host_budget_bytes = budget_host_bytes(job),
                                     .host_held_bytes =
                                         table_bytes(job) +
                                         (job->parameters.gains ? pixels * sizeof *job->parameters.gains : 0),
                                     .read_scratch_bytes = one_row_bytes,
                                     .read_scratch_row_bytes = scan_scratch_bytes(scan, 2) - one_row_bytes,
                                     .decodes_whole_images = scan->decodes_whole_images,
                                     .is_scan_in_memory = scan->is_in_memory};
    for (int i = 0; i < job->devices.count; i++) {
        const struct worker_device *entry = &job->devices.entries[i];
        request->workers[i] = (struct plan_worker){
            entry->backend, entry->info.limits,
            size_min(cap_bytes(job->config.compute.device_memory_mb), device_free_bytes(&job->devices, i)),
            device_set_first_sharer(&job->devices, i) != i};
    }
}

static bool check_caps(const struct job *job, const struct memory_use *least, struct error *error)
{
    const struct compute_config *caps = &job->config.compute;
    uint64_t device_bytes = 0;
    for (int i = 0; i < job->devices.count; i++)
        if (least->device_bytes[i] != SIZE_OVERFLOW)
            device_bytes = size_max(device_bytes, least->device_bytes[i]);
    char causes[512] = "";
    if (device_bytes > cap_bytes(caps->device_memory_mb))
        text_append(causes, sizeof causes,
                    "compute.device_memory_mb is %d, but this job needs at least %" PRIu64 " MiB",
                    caps->device_memory_mb, whole_mib(device_bytes));
    if (least->host_bytes > cap_bytes(caps->host_memory_mb))
        text_append(causes, sizeof causes,
                    "%scompute.host_memory_mb is %d, but this job needs at least %" PRIu64 " MiB",
                    causes[0] ? "; " : "", caps->host_memory_mb, whole_mib(least->host_bytes));
    if (causes[0])
        return REFUSE(error, "%s", causes);
    if (least->host_bytes > host_free_bytes(job))
        return REFUSE(error,
                      "even one slice at a time, this job needs %s of host memory, but only %s is free; make "
                      "volume.size smaller in x and y, or use projections.bin",
                      text_bytes(least->host_bytes).text, text_bytes(host_free_bytes(job)).text);
    return true;
}

static bool check_device(const struct job *job, int index, uint64_t least_bytes, struct error *error)
{
    const struct worker_device *entry = &job->devices.entries[index];
    const struct device_limits *limits = &entry->info.limits;
    if (least_bytes == SIZE_OVERFLOW)
        return REFUSE(
            error,
            "%s cannot hold the rows of one slice in a texture (at most %d rows); use projections.bin, "
            "or the CPU",
            entry->label, limits->texture_rows);
    const uint64_t free_bytes = device_free_bytes(&job->devices, index);
    if (least_bytes > free_bytes)
        return FAIL(error, "%s has %s free for each of its workers, but one slice at a time needs %s",
                    entry->label, text_bytes(free_bytes).text, text_bytes(least_bytes).text);
    return true;
}

bool budget_request(struct job *job, struct plan_request *request, struct error *error)
{
    fill_request(job, request);
    struct memory_use least = plan_least_memory(request);
    for (int i = job->devices.count - 1; i >= 0; i--) {
        if (check_device(job, i, least.device_bytes[i], error))
            continue;
        if (job->devices.count == 1)
            return false;
        observer_note(job->observer, NOTE_WARNING, "a worker is left out: %s", error->message);
        device_set_drop(&job->devices, i);
        fill_request(job, request);
        least = plan_least_memory(request);
    }
    const uint64_t least_planned_bytes = least.host_bytes;
    least.host_bytes = size_max(least.host_bytes, table_bytes(job) + job->calibration.least_bytes);
    request->host_budget_bytes = size_max(request->host_budget_bytes, least_planned_bytes);
    return check_caps(job, &least, error);
}

/* With any of these, the volume's size and the rows of a slice are yet to be found. */
static bool awaits_alignment(const struct geometry_config *geometry)
{
    return geometry_seeks_alignment(geometry) || geometry->shift_origin == ORIGIN_AUTO;
}

/* For a job that is derived with a blank calibration. */
static bool check_sketch(struct job *job, const struct config *given, const struct observer *observer,
                         struct error *error)
{
    enum { AMPLE_BYTES_PER_PIXEL = 64 };
    const struct grid *grid = &job->parameters.grid;
    const uint64_t cap = cap_bytes(given->compute.host_memory_mb), pixels = scan_pixels(&job->scan);
    const uint64_t measuring_bytes = table_bytes(job) + job->calibration.least_bytes;
    /* The devices open while the scan is calibrated, and an ample cap is no reason to wait for them. */
    if (cap > measuring_bytes + AMPLE_BYTES_PER_PIXEL * size_max(pixels, grid_slice_voxels(grid)))
        return true;
    if (!device_set_finish(&job->devices, observer, error))
        return false;
    struct plan_request request;
    fill_request(job, &request);
    struct memory_use least = plan_least_memory(&request);
    least.host_bytes = size_max(least.host_bytes, measuring_bytes);
    const uint64_t slice_bytes = given->volume.grid.size[0] ? parameters_slice_bytes(&job->parameters) : 0;
    const uint64_t certain_bytes = awaits_alignment(&given->geometry)
                                       ? size_max(measuring_bytes, table_bytes(job) + slice_bytes)
                                       : least.host_bytes;
    return certain_bytes <= cap || check_caps(job, &least, error);
}

bool budget_foresee(struct job *job, struct error *error)
{
    /* A watched scan has no headers yet. */
    if (!job->config.compute.host_memory_mb || job->supplies.watch)
        return true;
    const struct config given = job->config;
    const struct observer *observer = job->observer, silent = observer_silenced(observer);
    struct pixel_gain stand_in = {0};
    job->observer = &silent;
    job->calibration = calibration_blank(&given, &job->scan);
    job->calibration.gains = job->scan.flats.list.count || job->scan.darks.list.count ? &stand_in : NULL;
    /* A geometry that is refused as it stands may do once it is aligned. */
    const bool ok =
        job_derive(job, error) ? check_sketch(job, &given, observer, error) : error->kind == ERROR_REFUSED;
    job->config = given;
    job->observer = observer;
    job->calibration = (struct calibration){0};
    job->parameters.gains = NULL;
    return ok;
}
