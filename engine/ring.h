/* A small ring of host buffers between the pool's threads and a device. Each buffer is either with its owner,
 * or lent to a group of tasks that fills or empties it. One thread owns a ring. */
#ifndef FDK_ENGINE_RING_H
#define FDK_ENGINE_RING_H

#include "engine/devices.h"
#include "engine/plan.h"
#include "os/memory.h"

struct ring_buffer {
    char *memory;
    void *owner;       /* for the tasks */
    struct span items; /* likewise: the slots or slices in it */
    bool is_lent;
    struct task_group group;
};

struct spare_ring {
    struct pages pages;
    const struct backend *pinner_backend; /* NULL if the memory is not pinned */
    struct device *pinner;
};

/* The memory of rings that have been freed, still pinned, for rings of the same size to take over. */
struct ring_store {
    struct mutex lock;
    struct spare_ring spares[MOST_WORKERS + 1];
    int count;
};

void ring_store_create(struct ring_store *store);

/* While the devices that pinned its memory are still open. */
void ring_store_free(struct ring_store *store);

struct ring {
    struct pool *pool;
    struct ring_buffer *buffers;
    int count;
    struct spare_ring memory;
    struct ring_store *store; /* or NULL */
    double busy_seconds;      /* of all tasks so far */
};

/* Free the ring whether or not this succeeds. */
bool ring_create(const struct ring_shape *shape, struct pool *pool, void *owner, struct ring *ring,
                 struct error *error);

/* Likewise, but its memory comes from the store if it can, and goes back there. The store may be NULL. */
bool ring_borrow(struct ring_store *store, const struct ring_shape *shape, struct pool *pool, void *owner,
                 struct ring *ring, struct error *error);

/* Waits for its tasks first. */
void ring_free(struct ring *ring);

/* Asks a device to pin the memory, unless one has. Copies work either way. */
void ring_pin(struct ring *ring, const struct worker_device *device);

/* The tasks get the buffer as their context. */
void ring_lend(struct ring *ring, struct ring_buffer *buffer, enum task_priority priority,
               task_function function, int count);

/* Waits until a buffer is back, or all are. Reports the failure of their tasks. */
bool ring_reclaim(struct ring *ring, struct ring_buffer *buffer, struct error *error);
bool ring_reclaim_all(struct ring *ring, struct error *error);

#endif
