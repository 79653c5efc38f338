#include "engine/ring.h"

#include <stdlib.h>

enum { SMALL_PAGE_BYTES = 4096 };

static bool touch_buffer(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct ring *ring = context;
    for (uint64_t offset = 0; offset < ring->memory.pages.bytes / (uint64_t)ring->count;
         offset += SMALL_PAGE_BYTES)
        ring->buffers[index].memory[offset] = 0;
    return true;
}

static void free_spare(struct spare_ring *spare)
{
    if (spare->pinner_backend)
        spare->pinner_backend->unpin(spare->pinner, spare->pages.memory);
    pages_free(&spare->pages);
}

void ring_store_create(struct ring_store *store)
{
    store->count = 0;
    mutex_init(&store->lock);
}

static void empty_store(struct ring_store *store)
{
    while (store->count > 0)
        free_spare(&store->spares[--store->count]);
}

void ring_store_free(struct ring_store *store)
{
    empty_store(store);
    mutex_destroy(&store->lock);
}

/* If none fits, the job is of another size, and the others would only take up room. */
static bool take_spare(struct ring_store *store, uint64_t bytes, struct spare_ring *spare)
{
    mutex_lock(&store->lock);
    int place = 0;
    while (place < store->count && store->spares[place].pages.bytes != bytes)
        place++;
    const bool is_found = place < store->count;
    if (is_found) {
        *spare = store->spares[place];
        store->spares[place] = store->spares[--store->count];
    } else {
        empty_store(store);
    }
    mutex_unlock(&store->lock);
    return is_found;
}

static bool give_spare(struct ring_store *store, const struct spare_ring *spare)
{
    mutex_lock(&store->lock);
    const bool has_room = store->count < COUNT_OF(store->spares);
    if (has_room)
        store->spares[store->count++] = *spare;
    mutex_unlock(&store->lock);
    return has_room;
}

bool ring_borrow(struct ring_store *store, const struct ring_shape *shape, struct pool *pool, void *owner,
                 struct ring *ring, struct error *error)
{
    const uint64_t bytes = size_times(shape->buffer_bytes, shape->buffers);
    *ring = (struct ring){pool, calloc((size_t)shape->buffers, sizeof *ring->buffers), .store = store};
    const bool is_spare = store && take_spare(store, bytes, &ring->memory);
    if (!is_spare)
        ring->memory.pages = pages_allocate(bytes);
    if (!ring->buffers || !ring->memory.pages.memory)
        return OUT_OF_MEMORY(error, "transfer buffers; lower compute.host_memory_mb");
    ring->count = shape->buffers;
    for (int i = 0; i < ring->count; i++)
        ring->buffers[i] = (struct ring_buffer){ring->memory.pages.memory + shape->buffer_bytes * (uint64_t)i,
                                                .owner = owner};
    /* Pinning would touch the pages too, but one by one, and with the driver locked. */
    return is_spare || pool_run(pool, touch_buffer, ring, ring->count, error);
}

bool ring_create(const struct ring_shape *shape, struct pool *pool, void *owner, struct ring *ring,
                 struct error *error)
{
    return ring_borrow(NULL, shape, pool, owner, ring, error);
}

void ring_free(struct ring *ring)
{
    struct error ignored;
    ring_reclaim_all(ring, &ignored);
    if (!ring->store || !ring->memory.pages.memory || !give_spare(ring->store, &ring->memory))
        free_spare(&ring->memory);
    free(ring->buffers);
    *ring = (struct ring){0};
}

void ring_pin(struct ring *ring, const struct worker_device *device)
{
    struct spare_ring *memory = &ring->memory;
    if (memory->pinner_backend ||
        !device->backend->pin(device->device, memory->pages.memory, memory->pages.bytes))
        return;
    memory->pinner_backend = device->backend;
    memory->pinner = device->device;
    /* A device of the job's own will be closed before the store could unpin. */
    if (!device->is_borrowed)
        ring->store = NULL;
}

void ring_lend(struct ring *ring, struct ring_buffer *buffer, enum task_priority priority,
               task_function function, int count)
{
    buffer->is_lent = true;
    pool_start(ring->pool, &buffer->group, priority, function, buffer, count);
}

bool ring_reclaim(struct ring *ring, struct ring_buffer *buffer, struct error *error)
{
    if (!buffer->is_lent)
        return true;
    const bool ok = pool_wait(ring->pool, &buffer->group, error);
    buffer->is_lent = false;
    ring->busy_seconds += buffer->group.busy_seconds;
    return ok;
}

bool ring_reclaim_all(struct ring *ring, struct error *error)
{
    bool ok = true;
    for (int i = 0; i < ring->count; i++) {
        struct error later;
        ok = ring_reclaim(ring, &ring->buffers[i], ok ? error : &later) && ok;
    }
    return ok;
}
