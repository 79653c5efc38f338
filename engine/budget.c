#include "engine/budget.h"

#include "core/text.h"
#include "engine/resampled_source.h"

#include <inttypes.h>

/* Left free on a card for the driver, the kernels' code and the desktop. */
static const uint64_t DEVICE_RESERVE_BYTES = 256 * MIB;

static uint64_t cap_bytes(int cap_mb)
{
    return cap_mb ? (uint64_t)cap_mb * MIB : UINT64_MAX;
}

static uint64_t whole_mib(uint64_t bytes)
{
    return bytes / MIB + (bytes % MIB > 0);
}

/* The volume takes its share of what is free. The processes of a node divide the rest. */
static uint64_t host_free_bytes(const struct resources *resources)
{
    const uint64_t available_bytes = resources->available_bytes;
    return size_max(size_less(available_bytes, resources->output_bytes), available_bytes / 16) /
           (uint64_t)(resources->limits.node.others + 1);
}

/* Without a cap, half of what is free is left to the file cache and to other programs. */
uint64_t budget_host_bytes(const struct resources *resources)
{
    const int cap_mb = resources->limits.host_memory_mb;
    const uint64_t free_bytes = host_free_bytes(resources);
    return size_less(cap_mb ? size_min(cap_bytes(cap_mb), free_bytes) : free_bytes / 2,
                     resources->held_bytes);
}

uint64_t budget_share_of_card(const struct device_set *devices, int index, uint64_t free_bytes)
{
    return (free_bytes - size_min(DEVICE_RESERVE_BYTES, free_bytes / 2)) /
           (uint64_t)(device_set_sharers(devices, index) + devices->entries[index].other_ranks_workers);
}

static uint64_t device_free_bytes(const struct device_set *devices, int index)
{
    const struct worker_device *entry = &devices->entries[index];
    return entry->backend->uses_host_memory ? UINT64_MAX
                                            : budget_share_of_card(devices, index, entry->info.free_bytes);
}

uint64_t budget_source_bytes(const struct source *source)
{
    return IMAGE_TABLE_BYTES * (uint64_t)source->count + source->cost.held_bytes;
}

static void fill_request(const struct workload *workload, const struct resources *resources,
                         struct plan_request *request)
{
    const struct parameters *parameters = workload->parameters;
    struct resampled_source resampled;
    const struct source *real = workload->source, *source = resampled_source_of(parameters, real, &resampled);
    const struct device_set *devices = &resources->devices;
    const uint64_t gain_bytes =
        parameters->gains || parameters->real_detector.gains
            ? (uint64_t)real->columns * (uint64_t)real->rows * sizeof *parameters->gains
            : 0;
    *request = (struct plan_request){.parameters = workload->parameters,
                                     .footprint = workload->footprint,
                                     .worker_count = devices->count,
                                     .threads = pool_threads(resources->pool),
                                     .even_slabs = resources->limits.slabs,
                                     .is_growing = source->growth.await != NULL,
                                     .wanted_slices = workload->wanted_slices,
                                     .sink_cost = workload->sink_cost,
                                     .host_budget_bytes = budget_host_bytes(resources),
                                     .host_held_bytes = budget_source_bytes(source) + gain_bytes +
                                                        field_shape_bytes(&parameters->cone_field),
                                     .source_cost = source->cost};
    for (int i = 0; i < devices->count; i++) {
        const struct worker_device *entry = &devices->entries[i];
        request->workers[i] = (struct plan_worker){
            entry->backend, entry->info.limits,
            size_min(cap_bytes(resources->limits.device_memory_mb), device_free_bytes(devices, i)),
            entry->ordinal};
    }
}

struct memory_use budget_least_memory(const struct workload *workload, const struct resources *resources)
{
    struct plan_request request;
    fill_request(workload, resources, &request);
    struct memory_use least = plan_least_memory(&request);
    least.host_bytes =
        size_max(least.host_bytes, budget_source_bytes(workload->source) + workload->preparation_bytes);
    return least;
}

bool budget_fits_a_device(const struct workload *workload, const struct resources *resources)
{
    struct plan_request request;
    fill_request(workload, resources, &request);
    const struct memory_use least = plan_least_memory(&request);
    bool fits = false;
    for (int i = 0; i < request.worker_count; i++)
        fits |= least.device_bytes[i] != SIZE_OVERFLOW &&
                least.device_bytes[i] <= request.workers[i].budget_bytes;
    return fits;
}

bool budget_check_caps(const struct resources *resources, const struct memory_use *least, struct error *error)
{
    const struct compute_config *caps = &resources->limits;
    uint64_t device_bytes = 0;
    for (int i = 0; i < resources->devices.count; i++)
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
    if (least->host_bytes > host_free_bytes(resources))
        return REFUSE(error,
                      "even one slice at a time, this job needs %s of host memory, but only %s is free; make "
                      "volume.size smaller in x and y, or use projections.bin",
                      text_bytes(least->host_bytes).text, text_bytes(host_free_bytes(resources)).text);
    return true;
}

static bool check_device(const struct resources *resources, int index, uint64_t least_bytes,
                         struct error *error)
{
    const struct worker_device *entry = &resources->devices.entries[index];
    const struct device_limits *limits = &entry->info.limits;
    if (least_bytes == SIZE_OVERFLOW)
        return REFUSE(
            error,
            "%s cannot hold the rows of one slice in a texture (at most %d rows); use projections.bin, "
            "or the CPU",
            entry->label, limits->texture_rows);
    const uint64_t free_bytes = device_free_bytes(&resources->devices, index);
    if (least_bytes > free_bytes)
        return FAIL(error, "%s has %s free for each of its workers, but one slice at a time needs %s",
                    entry->label, text_bytes(free_bytes).text, text_bytes(least_bytes).text);
    return true;
}

bool budget_request(const struct workload *workload, struct resources *resources,
                    const struct observer *observer, struct plan_request *request, struct error *error)
{
    struct memory_use least = budget_least_memory(workload, resources);
    for (int i = resources->devices.count - 1; i >= 0; i--) {
        if (check_device(resources, i, least.device_bytes[i], error))
            continue;
        if (resources->devices.count == 1)
            return false;
        observer_note(observer, NOTE_WARNING, "a worker is left out: %s", error->message);
        device_set_drop(&resources->devices, i);
        least = budget_least_memory(workload, resources);
    }
    fill_request(workload, resources, request);
    request->host_budget_bytes = size_max(request->host_budget_bytes, plan_least_memory(request).host_bytes);
    return budget_check_caps(resources, &least, error);
}
