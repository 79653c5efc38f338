/* A ring buffer in host memory between the pool's threads and a device. One thread at a time owns an entry,
 * which is either at the owner's disposal, or busy while a group of tasks fills or empties it. */
#ifndef FDK_ENGINE_RING_BUFFER_H
#define FDK_ENGINE_RING_BUFFER_H

#include "engine/devices.h"
#include "engine/plan.h"
#include "os/memory.h"

struct ring_entry {
    char *memory;
    void *owner;       /* for the tasks */
    struct span items; /* likewise: the views or slices in it */
    bool is_busy;
    struct task_group group;
    double busy_seconds; /* of all its tasks so far */
};

/* A ring buffer's memory. */
struct staging_memory {
    struct pages pages;
    const struct backend *pinner_backend; /* NULL if the memory is not pinned */
    struct device *pinner;
};

/* The memory of freed ring buffers, still pinned, for later ones of the same size to use. Pinning is slow. */
struct staging_cache {
    struct mutex lock;
    struct staging_memory blocks[MOST_WORKERS + 1];
    int count;
};

void staging_cache_init(struct staging_cache *cache);

/* Call it while the devices that pinned its memory are still open. */
void staging_cache_free(struct staging_cache *cache);

struct ring_buffer {
    struct pool *pool;
    struct ring_entry *entries;
    int count;
    struct staging_memory memory;
    struct staging_cache *cache; /* or NULL */
};

/* Free the ring buffer whether or not this succeeds. */
bool ring_buffer_create(const struct ring_buffer_shape *shape, struct pool *pool, void *owner,
                        struct ring_buffer *ring, struct error *error);

/* Likewise, but its memory comes from the cache if possible, and goes back there. The cache may be NULL. */
bool ring_buffer_create_cached(struct staging_cache *cache, const struct ring_buffer_shape *shape,
                               struct pool *pool, void *owner, struct ring_buffer *ring, struct error *error);

/* Waits for its tasks first. A ring buffer that is all zeros may be freed too. */
void ring_buffer_free(struct ring_buffer *ring);

/* Asks a device to pin the memory, unless one has. Copies work either way. */
void ring_buffer_pin(struct ring_buffer *ring, const struct worker_device *device);

/* Starts `count` tasks, which get the entry as their context. */
void ring_buffer_start(struct ring_buffer *ring, struct ring_entry *entry, enum task_priority priority,
                       task_function function, int count);

/* Waits for the tasks of one entry, or of all, and reports their failure. */
bool ring_buffer_await(struct ring_buffer *ring, struct ring_entry *entry, struct error *error);
bool ring_buffer_await_all(struct ring_buffer *ring, struct error *error);

/* The durations of all tasks that have been awaited, added up. */
double ring_buffer_busy_seconds(const struct ring_buffer *ring);

#endif
