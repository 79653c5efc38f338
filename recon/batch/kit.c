#include "recon/batch/kit.h"

#include <stdlib.h>

struct kit {
    pthread_mutex_t lock;
    pthread_cond_t turn_ended;
    int lent_count, present_ticket;
    struct pool *pool;
    bool keeps_rings;

    /* These belong to whoever has the turn. */
    struct worker_device shelf[MOST_WORKERS];
    int shelf_count;
    struct ring_store rings;
    bool has_had_gpu;
};

bool kit_create(bool keeps_rings, struct kit **result, struct error *error)
{
    struct kit *kit = calloc(1, sizeof *kit);
    if (!kit)
        return OUT_OF_MEMORY(error, "a batch");
    pthread_mutex_init(&kit->lock, NULL);
    pthread_cond_init(&kit->turn_ended, NULL);
    kit->keeps_rings = keeps_rings;
    ring_store_create(&kit->rings);
    *result = kit;
    return true;
}

void kit_insist_on_gpu(struct kit *kit)
{
    kit->has_had_gpu = true;
}

void kit_destroy(struct kit *kit)
{
    if (!kit)
        return;
    ring_store_free(&kit->rings);
    for (int i = 0; i < kit->shelf_count; i++)
        kit->shelf[i].backend->close(kit->shelf[i].device);
    pool_destroy(kit->pool);
    pthread_cond_destroy(&kit->turn_ended);
    pthread_mutex_destroy(&kit->lock);
    free(kit);
}

struct kit_loan kit_lend(struct kit *kit)
{
    pthread_mutex_lock(&kit->lock);
    const struct kit_loan loan = {kit, .ticket = kit->lent_count++};
    pthread_mutex_unlock(&kit->lock);
    return loan;
}

static void await_turn(const struct kit_loan *loan)
{
    struct kit *kit = loan->kit;
    pthread_mutex_lock(&kit->lock);
    while (kit->present_ticket != loan->ticket)
        pthread_cond_wait(&kit->turn_ended, &kit->lock);
    pthread_mutex_unlock(&kit->lock);
}

void kit_end_loan(struct kit_loan *loan)
{
    if (!loan || loan->is_over)
        return;
    await_turn(loan);
    loan->is_over = true;
    pthread_mutex_lock(&loan->kit->lock);
    loan->kit->present_ticket++;
    pthread_cond_broadcast(&loan->kit->turn_ended);
    pthread_mutex_unlock(&loan->kit->lock);
}

struct pool *kit_pool(const struct kit_loan *loan, int threads)
{
    if (!loan)
        return NULL;
    struct kit *kit = loan->kit;
    struct error ignored;
    pthread_mutex_lock(&kit->lock);
    const bool has_pool = kit->pool || pool_create(threads, &kit->pool, &ignored);
    struct pool *pool = has_pool && pool_threads(kit->pool) == threads ? kit->pool : NULL;
    pthread_mutex_unlock(&kit->lock);
    return pool;
}

static void exchange(struct kit *kit, struct worker_device *entry, bool *is_taken)
{
    int place = 0;
    while (place < kit->shelf_count && (is_taken[place] || kit->shelf[place].ordinal != entry->ordinal))
        place++;
    if (!entry->backend->keep_buffers || place == MOST_WORKERS)
        return;
    if (place == kit->shelf_count)
        kit->shelf[kit->shelf_count++] = *entry;
    else
        entry->backend->close(entry->device);
    entry->device = kit->shelf[place].device;
    entry->is_borrowed = is_taken[place] = true;
}

/* What was free when the devices were opened says little, since another job was running then. */
static bool check_devices(struct device_set *devices, const struct observer *observer, struct error *error)
{
    for (int i = devices->count - 1; i >= 0; i--) {
        struct worker_device *entry = &devices->entries[i];
        if (!entry->is_borrowed || entry->backend->keep_buffers(entry->device, true, &entry->info, error))
            continue;
        if (devices->count == 1)
            return FAIL(error, "%s has been lost to this process; run the batch again to go on",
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

bool kit_equip(const struct kit_loan *loan, struct device_set *devices, const struct observer *observer,
               struct error *error)
{
    if (!loan || loan->is_over || devices->is_equipped)
        return true;
    struct kit *kit = loan->kit;
    await_turn(loan);
    devices->is_equipped = true;
    if (kit->has_had_gpu && devices->wanted.count == 0 && devices->entries[0].ordinal == DEVICE_CPU)
        return FAIL(error,
                    "no GPU opens any more in this process, and the CPU would be far slower; run the batch "
                    "again to go on");
    bool is_taken[MOST_WORKERS] = {false};
    for (int i = 0; i < devices->count; i++) {
        kit->has_had_gpu |= devices->entries[i].ordinal != DEVICE_CPU;
        exchange(kit, &devices->entries[i], is_taken);
    }
    for (int i = 0; i < kit->shelf_count; i++) {
        struct worker_device *idle = &kit->shelf[i];
        if (!is_taken[i])
            idle->backend->keep_buffers(idle->device, false, &idle->info, &idle->error);
    }
    return observer_may_continue(observer, error) && check_devices(devices, observer, error);
}

void kit_note_no_device(struct kit_loan *loan)
{
    if (!loan || loan->is_over)
        return;
    await_turn(loan);
    loan->finds_gpu_lost = loan->ticket > 0 && loan->kit->shelf_count > 0;
}

struct ring_store *kit_rings(const struct kit_loan *loan)
{
    return loan && !loan->is_over && loan->kit->keeps_rings ? &loan->kit->rings : NULL;
}
