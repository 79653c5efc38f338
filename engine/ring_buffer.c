#include "engine/ring_buffer.h"

#include <stdlib.h>

enum { SMALL_PAGE_BYTES = 4096 };

static bool touch_entry(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct ring_buffer *ring = context;
    for (uint64_t offset = 0; offset < ring->memory.pages.bytes / (uint64_t)ring->count;
         offset += SMALL_PAGE_BYTES)
        ring->entries[index].memory[offset] = 0;
    return true;
}

static void free_memory(struct staging_memory *memory)
{
    if (memory->pinner_backend)
        memory->pinner_backend->unpin(memory->pinner, memory->pages.memory);
    pages_free(&memory->pages);
}

void staging_cache_init(struct staging_cache *cache)
{
    cache->count = 0;
    mutex_init(&cache->lock);
}

static void empty_cache(struct staging_cache *cache)
{
    while (cache->count > 0)
        free_memory(&cache->blocks[--cache->count]);
}

void staging_cache_free(struct staging_cache *cache)
{
    empty_cache(cache);
    mutex_destroy(&cache->lock);
}

/* If no block has that size, the scans have changed, and the cached blocks would only take up memory. */
static bool take_cached(struct staging_cache *cache, uint64_t bytes, struct staging_memory *memory)
{
    mutex_lock(&cache->lock);
    int place = 0;
    while (place < cache->count && cache->blocks[place].pages.bytes != bytes)
        place++;
    const bool is_found = place < cache->count;
    if (is_found) {
        *memory = cache->blocks[place];
        cache->blocks[place] = cache->blocks[--cache->count];
    } else {
        empty_cache(cache);
    }
    mutex_unlock(&cache->lock);
    return is_found;
}

static bool put_in_cache(struct staging_cache *cache, const struct staging_memory *memory)
{
    mutex_lock(&cache->lock);
    const bool has_room = cache->count < COUNT_OF(cache->blocks);
    if (has_room)
        cache->blocks[cache->count++] = *memory;
    mutex_unlock(&cache->lock);
    return has_room;
}

bool ring_buffer_create_cached(struct staging_cache *cache, const struct ring_buffer_shape *shape,
                               struct pool *pool, void *owner, struct ring_buffer *ring, struct error *error)
{
    const uint64_t bytes = size_times(shape->entry_bytes, shape->entries);
    *ring = (struct ring_buffer){pool, calloc((size_t)shape->entries, sizeof *ring->entries), .cache = cache};
    const bool was_cached = cache && take_cached(cache, bytes, &ring->memory);
    if (!was_cached)
        ring->memory.pages = pages_allocate(bytes);
    if (!ring->entries || !ring->memory.pages.memory)
        return OUT_OF_MEMORY(error, "transfer buffers; lower compute.host_memory_mb");
    ring->count = shape->entries;
    for (int i = 0; i < ring->count; i++)
        ring->entries[i] =
            (struct ring_entry){ring->memory.pages.memory + shape->entry_bytes * (uint64_t)i, .owner = owner};
    /* Pinning would touch the pages too, but one by one, and with the driver locked. */
    return was_cached || pool_run(pool, touch_entry, ring, ring->count, error);
}

bool ring_buffer_create(const struct ring_buffer_shape *shape, struct pool *pool, void *owner,
                        struct ring_buffer *ring, struct error *error)
{
    return ring_buffer_create_cached(NULL, shape, pool, owner, ring, error);
}

void ring_buffer_free(struct ring_buffer *ring)
{
    struct error ignored;
    ring_buffer_await_all(ring, &ignored);
    if (!ring->cache || !ring->memory.pages.memory || !put_in_cache(ring->cache, &ring->memory))
        free_memory(&ring->memory);
    free(ring->entries);
    *ring = (struct ring_buffer){0};
}

void ring_buffer_pin(struct ring_buffer *ring, const struct worker_device *device)
{
    struct staging_memory *memory = &ring->memory;
    if (memory->pinner_backend ||
        !device->backend->pin(device->device, memory->pages.memory, memory->pages.bytes))
        return;
    memory->pinner_backend = device->backend;
    memory->pinner = device->device;
    /* Unless the resource cache keeps the device, it will be closed before the staging cache could unpin. */
    if (!device->is_borrowed)
        ring->cache = NULL;
}

void ring_buffer_start(struct ring_buffer *ring, struct ring_entry *entry, enum task_priority priority,
                       task_function function, int count)
{
    entry->is_busy = true;
    pool_start(ring->pool, &entry->group, priority, function, entry, count);
}

bool ring_buffer_await(struct ring_buffer *ring, struct ring_entry *entry, struct error *error)
{
    if (!entry->is_busy)
        return true;
    const bool ok = pool_wait(ring->pool, &entry->group, error);
    entry->is_busy = false;
    entry->busy_seconds += entry->group.busy_seconds;
    return ok;
}

bool ring_buffer_await_all(struct ring_buffer *ring, struct error *error)
{
    bool ok = true;
    for (int i = 0; i < ring->count; i++) {
        struct error later;
        ok = ring_buffer_await(ring, &ring->entries[i], ok ? error : &later) && ok;
    }
    return ok;
}

double ring_buffer_busy_seconds(const struct ring_buffer *ring)
{
    double seconds = 0;
    for (int i = 0; i < ring->count; i++)
        seconds += ring->entries[i].busy_seconds;
    return seconds;
}
