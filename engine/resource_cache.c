#include "engine/resource_cache.h"

#include <stdlib.h>

static const double CANCEL_POLL_SECONDS = 0.05;

struct resource_cache {
    struct mutex lock;
    struct condition turn_ended;
    int lease_count, present_ticket;
    struct pool *pool;
    bool keeps_staging;

    /* Only the lease whose turn it is may touch these. */
    struct worker_device kept[MOST_WORKERS];
    int kept_count;
    struct staging_cache staging;
    bool has_had_gpu;
};

bool resource_cache_create(bool keeps_staging, struct resource_cache **result, struct error *error)
{
    struct resource_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return OUT_OF_MEMORY(error, "the resource cache");
    mutex_init(&cache->lock);
    condition_init(&cache->turn_ended);
    cache->keeps_staging = keeps_staging;
    staging_cache_init(&cache->staging);
    *result = cache;
    return true;
}

void resource_cache_insist_on_gpu(struct resource_cache *cache)
{
    cache->has_had_gpu = true;
}

void resource_cache_destroy(struct resource_cache *cache)
{
    if (!cache)
        return;
    staging_cache_free(&cache->staging);
    for (int i = 0; i < cache->kept_count; i++)
        cache->kept[i].backend->close(cache->kept[i].device);
    pool_destroy(cache->pool);
    condition_destroy(&cache->turn_ended);
    mutex_destroy(&cache->lock);
    free(cache);
}

struct resource_lease resource_cache_lease(struct resource_cache *cache)
{
    mutex_lock(&cache->lock);
    const struct resource_lease lease = {cache, .ticket = cache->lease_count++};
    mutex_unlock(&cache->lock);
    return lease;
}

struct resource_lease resource_cache_lease_unordered(struct resource_cache *cache)
{
    return (struct resource_lease){cache, .lacks_ticket = true};
}

/* The observer is asked without the lock, since its callback may take long. */
static bool draw_ticket(struct resource_lease *lease, const struct observer *observer, struct error *error)
{
    struct resource_cache *cache = lease->cache;
    while (lease->lacks_ticket && observer_may_continue(observer, error)) {
        mutex_lock(&cache->lock);
        if (cache->present_ticket != cache->lease_count)
            condition_wait_for(&cache->turn_ended, &cache->lock, CANCEL_POLL_SECONDS);
        if (cache->present_ticket == cache->lease_count)
            *lease = (struct resource_lease){cache, .ticket = cache->lease_count++};
        mutex_unlock(&cache->lock);
    }
    return !lease->lacks_ticket;
}

static void await_turn(const struct resource_lease *lease)
{
    struct resource_cache *cache = lease->cache;
    mutex_lock(&cache->lock);
    while (cache->present_ticket != lease->ticket)
        condition_wait(&cache->turn_ended, &cache->lock);
    mutex_unlock(&cache->lock);
}

void resource_lease_end(struct resource_lease *lease)
{
    if (!lease || lease->is_over)
        return;
    lease->is_over = true;
    if (lease->lacks_ticket)
        return;
    await_turn(lease);
    mutex_lock(&lease->cache->lock);
    lease->cache->present_ticket++;
    condition_broadcast(&lease->cache->turn_ended);
    mutex_unlock(&lease->cache->lock);
}

struct pool *resource_lease_pool(const struct resource_lease *lease, int threads)
{
    if (!lease)
        return NULL;
    struct resource_cache *cache = lease->cache;
    struct error ignored;
    mutex_lock(&cache->lock);
    const bool has_pool = cache->pool || pool_create(threads, &cache->pool, &ignored);
    struct pool *pool = has_pool && pool_threads(cache->pool) == threads ? cache->pool : NULL;
    mutex_unlock(&cache->lock);
    return pool;
}

static void swap_for_kept(struct resource_cache *cache, struct worker_device *entry, bool *is_taken)
{
    int place = 0;
    while (place < cache->kept_count && (is_taken[place] || cache->kept[place].ordinal != entry->ordinal))
        place++;
    if (!entry->backend->keep_buffers || place == MOST_WORKERS)
        return;
    if (place == cache->kept_count)
        cache->kept[cache->kept_count++] = *entry;
    else
        entry->backend->close(entry->device);
    entry->device = cache->kept[place].device;
    entry->is_borrowed = is_taken[place] = true;
}

/* Drops lost devices, and measures the free memory again: when the devices were opened, the previous
 * reconstruction was still running. */
static bool check_devices(struct device_set *devices, const struct observer *observer, struct error *error)
{
    for (int i = devices->count - 1; i >= 0; i--) {
        struct worker_device *entry = &devices->entries[i];
        if (!entry->is_borrowed || entry->backend->keep_buffers(entry->device, true, &entry->info, error))
            continue;
        if (devices->count == 1)
            return FAIL(error, "%s has been lost to this process; start the program again to go on",
                        entry->label);
        observer_note(observer, NOTE_WARNING, "%s is left out: %s", entry->label, error->message);
        device_set_drop(devices, i);
    }
    for (int i = 0; i < devices->count; i++)
        for (int other = 0; other < devices->count; other++)
            if (devices->entries[other].ordinal == devices->entries[i].ordinal)
                devices->entries[i].info.free_bytes += devices->entries[other].info.kept_bytes;
    return true;
}

bool resource_lease_take_devices(struct resource_lease *lease, struct device_set *devices,
                                 const struct observer *observer, struct error *error)
{
    if (!lease || lease->is_over || devices->is_equipped)
        return true;
    struct resource_cache *cache = lease->cache;
    if (!draw_ticket(lease, observer, error))
        return false;
    await_turn(lease);
    devices->is_equipped = true;
    if (cache->has_had_gpu && devices->wanted.count == 0 && devices->entries[0].ordinal == DEVICE_CPU)
        return FAIL(
            error,
            "no GPU opens any more in this process, and the CPU would be far slower; start the program "
            "again to go on");
    bool is_taken[MOST_WORKERS] = {false};
    for (int i = 0; i < devices->count; i++) {
        cache->has_had_gpu |= devices->entries[i].ordinal != DEVICE_CPU;
        swap_for_kept(cache, &devices->entries[i], is_taken);
    }
    for (int i = 0; i < cache->kept_count; i++) {
        struct worker_device *idle = &cache->kept[i];
        if (!is_taken[i])
            idle->backend->keep_buffers(idle->device, false, &idle->info, &idle->error);
    }
    return observer_may_continue(observer, error) && check_devices(devices, observer, error);
}

void resource_lease_note_no_device(struct resource_lease *lease)
{
    if (!lease || lease->is_over || lease->lacks_ticket)
        return;
    await_turn(lease);
    lease->finds_gpu_lost = lease->ticket > 0 && lease->cache->kept_count > 0;
}

struct staging_cache *resource_lease_staging(const struct resource_lease *lease)
{
    return lease && !lease->is_over && lease->cache->keeps_staging ? &lease->cache->staging : NULL;
}
