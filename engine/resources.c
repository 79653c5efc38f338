#include "engine/resources.h"

#include "os/host.h"

/* Beyond this, more threads only wait for the same memory and disks. */
enum { MOST_DEFAULT_THREADS = 128 };

bool resources_open(const struct compute_config *limits, struct resource_lease *lease, bool needs_devices,
                    struct resources *resources, struct error *error)
{
    *resources = (struct resources){*limits, .lease = lease};
    if (needs_devices)
        device_set_start_shared(&limits->devices, &limits->node, &resources->devices);
    resources->available_bytes = host_available_bytes("");
    const int cores = divide_up(host_cores(""), limits->node.others_on_cores + 1);
    const int threads = limits->threads ? limits->threads : int_min(cores, MOST_DEFAULT_THREADS);
    resources->pool = resource_lease_pool(lease, threads);
    resources->owns_pool = !resources->pool;
    return resources->pool || pool_create(threads, &resources->pool, error);
}

bool resources_take_devices(struct resources *resources, const struct observer *observer, struct error *error)
{
    if (!device_set_finish(&resources->devices, observer, error) ||
        !resource_lease_take_devices(resources->lease, &resources->devices, observer, error)) {
        if (error->kind == ERROR_FAILED)
            resource_lease_note_no_device(resources->lease);
        return false;
    }
    /* When these resources were opened, the holder of the previous lease still had its buffers. */
    if (resources->lease)
        resources->available_bytes = size_max(resources->available_bytes, host_available_bytes(""));
    return true;
}

void resources_close(struct resources *resources)
{
    device_set_close(&resources->devices);
    if (resources->owns_pool)
        pool_destroy(resources->pool);
    resources->pool = NULL;
}
