#include "recon/ring.h"

#include <stdlib.h>

enum { SMALL_PAGE_BYTES = 4096 };

static bool touch_buffer(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct ring *ring = context;
    for (uint64_t offset = 0; offset < ring->pages.bytes / (uint64_t)ring->count; offset += SMALL_PAGE_BYTES)
        ring->buffers[index].memory[offset] = 0;
    return true;
}

bool ring_create(const struct ring_shape *shape, struct pool *pool, void *owner, struct ring *ring,
                 struct error *error)
{
    *ring = (struct ring){pool, calloc((size_t)shape->buffers, sizeof *ring->buffers),
                          .pages = pages_allocate(size_times(shape->buffer_bytes, shape->buffers))};
    if (!ring->buffers || !ring->pages.memory)
        return OUT_OF_MEMORY(error, "transfer buffers; lower compute.host_memory_mb");
    ring->count = shape->buffers;
    for (int i = 0; i < ring->count; i++)
        ring->buffers[i] =
            (struct ring_buffer){ring->pages.memory + shape->buffer_bytes * (uint64_t)i, .owner = owner};
    /* Pinning would touch the pages too, but one by one, and with the driver locked. */
    return pool_run(pool, touch_buffer, ring, ring->count, error);
}

void ring_free(struct ring *ring)
{
    struct error ignored;
    ring_reclaim_all(ring, &ignored);
    if (ring->pinner)
        ring->pinner->backend->unpin(ring->pinner->device, ring->pages.memory);
    pages_free(&ring->pages);
    free(ring->buffers);
    *ring = (struct ring){0};
}

void ring_pin(struct ring *ring, const struct worker_device *device)
{
    if (!ring->pinner && device->backend->pin(device->device, ring->pages.memory, ring->pages.bytes))
        ring->pinner = device;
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
