#include "engine/link.h"

#include "os/memory.h"

#include <string.h>

struct trial {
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
    const struct trial *trial = context;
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
    struct trial trial = {.devices = devices, .seconds = seconds, .rates = rates};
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
