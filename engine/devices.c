#include "engine/devices.h"

#include "os/memory.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* A GPU below this share of the fastest one's speed could save a fifth of the computing at most. In all but
 * long runs, creating and destroying its context costs more, and no schedule wins that back. */
static const double WEAK_SHARE = 0.25;

void devices_find_weak_gpus(int count, bool is_weak[MOST_WORKERS])
{
    double speeds[MOST_WORKERS] = {0}, highest = 0;
    for (int i = 0; count > 1 && i < int_min(count, MOST_WORKERS); i++) {
        speeds[i] = backend_cuda()->nominal_speed(i);
        highest = fmax(highest, speeds[i]);
    }
    for (int i = 0; i < MOST_WORKERS; i++)
        is_weak[i] = speeds[i] > 0 && speeds[i] < WEAK_SHARE * highest;
}

static void add_entry(struct device_set *set, int ordinal)
{
    struct worker_device *entry = &set->entries[set->count++];
    *entry = (struct worker_device){.backend = ordinal == DEVICE_CPU ? backend_cpu() : backend_cuda(),
                                    .ordinal = ordinal};
    if (ordinal == DEVICE_CPU)
        snprintf(entry->label, sizeof entry->label, "cpu");
    else
        snprintf(entry->label, sizeof entry->label, "gpu %d", ordinal);
}

/* One device's failure must not keep the others from opening, so it stays in the entry. */
static bool open_entry(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct device_set *set = context;
    struct worker_device *entry = &set->entries[index];
    if (entry->ordinal < set->gpu_count && entry->error.kind == ERROR_NONE &&
        !entry->backend->open(entry->ordinal, &entry->device, &entry->info, &entry->error))
        entry->device = NULL;
    return true;
}

static bool wants_gpu(const struct devices_config *wanted)
{
    bool does = wanted->count == 0;
    for (int i = 0; i < wanted->count; i++)
        does |= wanted->ordinals[i] != DEVICE_CPU;
    return does;
}

static bool is_dealt_to(int place, int ranks, int index, int count)
{
    return count >= ranks ? index % ranks == place : index == place % count;
}

/* Divides compute.devices among the ranks that see the same GPUs, since an ordinal means the same only to
 * them. */
static void deal_listed_workers(struct device_set *set)
{
    const int ranks = set->node.peers + 1, own_place = set->node.peers_before, count = set->count;
    for (int i = 0; i < count; i++)
        for (int k = 0; k < count; k++)
            for (int place = 0; set->entries[k].ordinal == set->entries[i].ordinal && place < ranks; place++)
                set->entries[i].other_ranks_workers +=
                    place != own_place && is_dealt_to(place, ranks, k, count);
    for (int i = count - 1; i >= 0; i--)
        if (!is_dealt_to(own_place, ranks, i, count))
            device_set_drop(set, i);
}

void device_set_deal(struct device_set *set)
{
    if (set->wanted.count > 0) {
        deal_listed_workers(set);
        return;
    }
    for (int i = set->count - 1; i >= 0; i--) {
        const struct gpu_share *share = &set->node.gpus[set->entries[i].ordinal];
        set->entries[i].other_ranks_workers = share->others;
        if (share->is_left_to_others)
            device_set_drop(set, i);
    }
}

/* Returns whether any device is open. */
static bool open_entries(struct device_set *set)
{
    struct error error;
    if (!run_side_by_side(open_entry, set, set->count, &error))
        for (int i = 0; i < set->count; i++)
            open_entry(set, i, 0, &error);
    bool has_opened = false;
    for (int i = 0; i < set->count; i++)
        has_opened |= set->entries[i].device != NULL;
    return has_opened;
}

static void *open_all(void *argument)
{
    struct device_set *set = argument;
    for (int i = 0; i < set->wanted.count; i++)
        add_entry(set, set->wanted.ordinals[i]);
    if (wants_gpu(&set->wanted))
        backend_cuda()->count_devices(&set->gpu_count, &set->no_gpu);
    const int automatic_count = set->wanted.count == 0 ? int_min(set->gpu_count, MOST_WORKERS) : 0;
    devices_find_weak_gpus(automatic_count, set->is_weak);
    for (int i = 0; i < automatic_count; i++)
        if (!set->is_weak[i])
            add_entry(set, i);
    device_set_deal(set);
    if (open_entries(set))
        return NULL;

    /* A weak GPU is still faster than the CPU. */
    for (int i = 0; i < automatic_count; i++)
        if (set->is_weak[i])
            add_entry(set, i);
    memset(set->is_weak, false, sizeof set->is_weak);
    open_entries(set);
    return NULL;
}

void device_set_start(const struct devices_config *wanted, struct device_set *set)
{
    device_set_start_shared(wanted, &(struct node_share){0}, set);
}

void device_set_start_shared(const struct devices_config *wanted, const struct node_share *node,
                             struct device_set *set)
{
    memset(set, 0, sizeof *set);
    set->wanted = *wanted;
    set->node = *node;
    set->is_opening = thread_start(&set->opener, open_all, set) == 0;
    if (!set->is_opening)
        open_all(set);
}

static void await_opener(struct device_set *set)
{
    if (set->is_opening)
        thread_join(&set->opener);
    set->is_opening = false;
}

/* With fewer voxel updates, a near symmetry would save a GPU only milliseconds. A CPU gains nothing from
 * neighbouring slices, so it stays exact. */
static const double LEAST_NEAR_UPDATES = 1e10;

bool device_set_accepts_near_symmetry(const struct device_set *set, enum symmetry_choice choice,
                                      const struct grid *grid, int view_count)
{
    if (choice != SYMMETRY_AUTO)
        return choice == SYMMETRY_NEAR;
    int count = 0;
    struct error ignored;
    return (double)grid_slice_voxels(grid) * grid->size[2] * view_count > LEAST_NEAR_UPDATES &&
           wants_gpu(&set->wanted) && backend_cuda()->count_devices(&count, &ignored);
}

static bool check_ordinals(const struct device_set *set, struct error *error)
{
    for (int i = 0; i < set->count; i++) {
        const int ordinal = set->entries[i].ordinal;
        if (ordinal >= 0 && set->gpu_count == 0)
            return REFUSE(error, "compute.devices asks for GPU %d, but %s; \"cpu\" works without one",
                          ordinal, set->no_gpu.message);
        if (ordinal >= set->gpu_count)
            return REFUSE(
                error,
                "compute.devices asks for GPU %d, but the highest is %d; `fdkrecon devices` lists them",
                ordinal, set->gpu_count - 1);
    }
    return true;
}

bool device_set_finish(struct device_set *set, const struct observer *observer, struct error *error)
{
    await_opener(set);
    if (!check_ordinals(set, error))
        return false;
    const bool is_automatic = set->wanted.count == 0;
    for (int i = set->count - 1; i >= 0; i--) {
        const struct worker_device *entry = &set->entries[i];
        if (entry->device)
            continue;
        if (entry->error.kind == ERROR_REFUSED && entry->ordinal == DEVICE_CPU)
            return REFUSE(error, "%s", entry->error.message);
        if (set->count == 1 && !is_automatic)
            return FAIL(error, "%s: %s", entry->label, entry->error.message);
        observer_note(observer, NOTE_WARNING, "%s is left out: %s", entry->label, entry->error.message);
        device_set_drop(set, i);
    }
    for (int i = 0; i < MOST_WORKERS; i++)
        if (set->is_weak[i])
            observer_note(observer, NOTE_NOTICE,
                          "gpu %d is left out, since it is much slower than the fastest GPU; list it in "
                          "compute.devices to use it",
                          i);
    memset(set->is_weak, false, sizeof set->is_weak);
    for (int i = 0; !set->is_described && i < set->count; i++)
        if (set->entries[i].ordinal != DEVICE_CPU)
            observer_note(observer, NOTE_DETAIL, "%s: %s", set->entries[i].label,
                          set->entries[i].info.details);
    set->is_described = true;
    if (set->count > 0)
        return true;

    observer_note(observer, NOTE_NOTICE, "using the CPU, since %s",
                  set->gpu_count ? "no GPU would open" : set->no_gpu.message);
    add_entry(set, DEVICE_CPU);
    struct worker_device *cpu = &set->entries[0];
    return cpu->backend->open(cpu->ordinal, &cpu->device, &cpu->info, error);
}

void device_set_drop(struct device_set *set, int index)
{
    struct worker_device *entry = &set->entries[index];
    if (entry->device && !entry->is_borrowed)
        entry->backend->close(entry->device);
    set->count--;
    memmove(entry, entry + 1, (size_t)(set->count - index) * sizeof *entry);
}

int device_set_sharers(const struct device_set *set, int index)
{
    int sharers = 0;
    for (int i = 0; i < set->count; i++)
        sharers += set->entries[i].ordinal == set->entries[index].ordinal;
    return sharers;
}

int device_set_first_sharer(const struct device_set *set, int index)
{
    int first = 0;
    while (set->entries[first].ordinal != set->entries[index].ordinal)
        first++;
    return first;
}

void device_set_close(struct device_set *set)
{
    await_opener(set);
    while (set->count > 0)
        device_set_drop(set, set->count - 1);
}

struct link_measurement {
    const struct worker_device *devices;
    struct pages buffers[MOST_WORKERS];
    bool is_pinned[MOST_WORKERS];
    bool to_device;
    double seconds;
    struct link_rate *rates;
};

/* Every device copies for the same time, not the same bytes, so that none has the link alone at the end. */
static bool copy_for_a_while(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct link_measurement *trial = context;
    const struct worker_device *entry = &trial->devices[index];
    struct link_rate *rate = &trial->rates[index];
    const struct link_trial request = {trial->buffers[index].memory, trial->buffers[index].bytes,
                                       trial->to_device, trial->seconds};
    return entry->backend->measure_link(
               entry->device, &request,
               trial->to_device ? &rate->upload_bytes_per_s : &rate->download_bytes_per_s, error) ||
           WITHIN(error, "%s", entry->label);
}

bool link_measure(const struct worker_device *devices, int count, bool is_pinned, uint64_t buffer_bytes,
                  double seconds, struct link_rate *rates, struct error *error)
{
    struct link_measurement trial = {.devices = devices, .seconds = seconds, .rates = rates};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        trial.buffers[i] = pages_allocate(buffer_bytes);
        ok = trial.buffers[i].memory || OUT_OF_MEMORY(error, "measuring copies");
        if (ok) {
            memset(trial.buffers[i].memory, 1, buffer_bytes);
            trial.is_pinned[i] = is_pinned && devices[i].backend->pin(devices[i].device,
                                                                      trial.buffers[i].memory, buffer_bytes);
        }
    }
    for (int way = 0; ok && way < 2; way++) {
        trial.to_device = way == 0;
        ok = run_side_by_side(copy_for_a_while, &trial, count, error);
    }
    for (int i = 0; i < count; i++) {
        if (trial.is_pinned[i])
            devices[i].backend->unpin(devices[i].device, trial.buffers[i].memory);
        pages_free(&trial.buffers[i]);
    }
    return ok;
}
