/* What a reconstruction runs on: threads, devices and memory. None of it changes a voxel. */
#ifndef FDK_ENGINE_RESOURCES_H
#define FDK_ENGINE_RESOURCES_H

#include "engine/resource_cache.h"

struct resources {
    struct compute_config limits;
    struct resource_lease *lease; /* of threads and buffers that outlast this reconstruction; or NULL */
    struct pool *pool;
    bool owns_pool;
    struct device_set devices;
    uint64_t available_bytes; /* of host memory, at the start */
    uint64_t output_bytes;    /* of that, what the finished volume will take */
    uint64_t held_bytes; /* what the caller holds of the budget, and would give up if the plan needed it */
};

/* Starts the threads, and with `needs_devices` starts opening the devices in the background. The resources
 * must stay in place until resources_close(), which is needed whether or not this succeeds. */
bool resources_open(const struct compute_config *limits, struct resource_lease *lease, bool needs_devices,
                    struct resources *resources, struct error *error);
void resources_close(struct resources *resources);

/* Waits until the devices are open and the lease's turn has come. It may be called again. */
bool resources_take_devices(struct resources *resources, const struct observer *observer,
                            struct error *error);

#endif
