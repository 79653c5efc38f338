/* What a series of jobs keeps from one to the next: threads, the GPUs' buffers and plans, and pinned rings.
 *
 * Jobs may be prepared and finished side by side, but take turns at the devices, in the order of their
 * leases. Every function takes a NULL lease, and then does nothing. */
#ifndef FDK_ENGINE_RESOURCE_CACHE_H
#define FDK_ENGINE_RESOURCE_CACHE_H

#include "engine/ring.h"

struct resource_cache;

struct resource_lease {
    struct resource_cache *cache;
    int ticket;
    bool is_over;
    bool finds_gpu_lost; /* see resource_lease_note_no_device() */
};

/* Kept rings hold host memory that the next job's calibration does not allow for. */
bool resource_cache_create(bool keeps_rings, struct resource_cache **cache, struct error *error);

/* As if it had had a GPU already; see resource_lease_take_devices(). */
void resource_cache_insist_on_gpu(struct resource_cache *cache);

/* After the last job has been freed. Takes NULL. */
void resource_cache_destroy(struct resource_cache *cache);

/* Each lease must be ended, or later ones wait for ever. */
struct resource_lease resource_cache_lease(struct resource_cache *cache);

/* Lets the next job have the devices. It may be called again, and waits for its turn if that has not come. */
void resource_lease_end(struct resource_lease *lease);

/* The resource cache's pool if that has so many threads, else NULL. */
struct pool *resource_lease_pool(const struct resource_lease *lease, int threads);

/* Waits for the lease's turn, and exchanges the set's devices for those that have buffers already. Once there
 * has been a GPU, it fails rather than let "auto" fall back on the CPU. */
bool resource_lease_take_devices(const struct resource_lease *lease, struct device_set *devices,
                                 const struct observer *observer, struct error *error);

/* For a job whose devices have failed before it could use them. If an earlier job had a GPU, the lease is
 * marked: a new process may get that GPU back. The first lease never is, so each process gets further. */
void resource_lease_note_no_device(struct resource_lease *lease);

/* Where rings go between jobs. Only for the lease whose turn it is. */
struct ring_store *resource_lease_rings(const struct resource_lease *lease);

#endif
