/* What a series of reconstructions keeps from one to the next: threads, the GPUs' memory, and
 * pinned host memory.
 *
 * Each reconstruction holds a lease. Several may be prepared and finished at the same time, but they use the
 * devices one after another, in the order of their tickets (a ticket lock). Every function accepts a NULL
 * lease, and then does nothing. */
#ifndef FDK_ENGINE_RESOURCE_CACHE_H
#define FDK_ENGINE_RESOURCE_CACHE_H

#include "engine/ring_buffer.h"

struct resource_cache;

struct resource_lease {
    struct resource_cache *cache;
    int ticket;
    bool lacks_ticket, is_over;
    bool finds_gpu_lost; /* see resource_lease_note_no_device() */
};

/* `keeps_staging` also keeps the ring buffers' memory, which the next scan's calibration does not allow for
 * in its budget. */
bool resource_cache_create(bool keeps_staging, struct resource_cache **cache, struct error *error);

/* Rules out falling back on the CPU, as an earlier GPU would; see resource_lease_take_devices(). */
void resource_cache_insist_on_gpu(struct resource_cache *cache);

/* After the last reconstruction has freed its resources. Takes NULL. */
void resource_cache_destroy(struct resource_cache *cache);

/* Each lease must be ended, or later ones wait for ever. */
struct resource_lease resource_cache_lease(struct resource_cache *cache);

/* For reconstructions that have no order among themselves. It draws its ticket only when it needs the devices
 * and finds them free. So it holds up no other while it is being prepared, and can be cancelled while it
 * waits. */
struct resource_lease resource_cache_lease_unordered(struct resource_cache *cache);

/* Lets the next lease have the devices. It may be called again, and waits for its turn if that has not come.
 */
void resource_lease_end(struct resource_lease *lease);

/* The resource cache's pool if that has so many threads, else NULL. */
struct pool *resource_lease_pool(const struct resource_lease *lease, int threads);

/* Waits for the lease's turn, and swaps the set's devices for kept ones that have their memory already. Once
 * a GPU has been used, it fails rather than let "auto" fall back on the CPU. */
bool resource_lease_take_devices(struct resource_lease *lease, struct device_set *devices,
                                 const struct observer *observer, struct error *error);

/* For a reconstruction whose devices failed before it could use them. If an earlier one had a GPU, this sets
 * finds_gpu_lost, since restarting the process may get that GPU back. It never does so for the first lease,
 * or a batch could restart for ever. */
void resource_lease_note_no_device(struct resource_lease *lease);

/* The cache of ring buffers' memory, or NULL. Only for the lease whose turn it is. */
struct staging_cache *resource_lease_staging(const struct resource_lease *lease);

#endif
