/* The devices of a run, with one entry for each worker: opening them, and measuring their links to the host.
 */
#ifndef FDK_ENGINE_DEVICES_H
#define FDK_ENGINE_DEVICES_H

#include "core/observer.h"
#include "engine/compute.h"
#include "kernels/backend.h"

struct worker_device {
    const struct backend *backend;
    int ordinal; /* DEVICE_CPU, or a GPU's */
    char label[16];
    int other_ranks_workers; /* on the same device */
    struct device *device;
    bool is_borrowed; /* from the resource cache, which will close it */
    struct device_info info;
    struct error error; /* why `device` is NULL */
};

struct device_set {
    struct worker_device entries[MOST_WORKERS];
    int count;

    struct devices_config wanted;
    struct node_share node;
    int gpu_count;
    struct error no_gpu;
    bool is_weak[MOST_WORKERS]; /* by ordinal: left out of "auto", and the user is yet to be told */
    struct thread opener;
    bool is_opening, is_described, is_equipped;
};

/* Flags those of the first `count` GPUs that are so much slower than the fastest that "auto" leaves them out.
 * It opens none of them. */
void devices_find_weak_gpus(int count, bool is_weak[MOST_WORKERS]);

/* Creating a GPU's context takes as long as reading thousands of headers, so it starts in the background. */
void device_set_start(const struct devices_config *wanted, struct device_set *set);

/* Likewise for one of the MPI ranks on a node, among which the workers are divided. */
void device_set_start_shared(const struct devices_config *wanted, const struct node_share *node,
                             struct device_set *set);

/* Keeps only this rank's workers: the GPUs of its share of the node, or its round-robin share of those that
 * compute.devices lists. With more ranks than workers, ranks share them. */
void device_set_deal(struct device_set *set);

/* Whether this many views may be packed by a symmetry that holds only nearly. It may wait for the driver, but
 * not for the contexts. */
bool device_set_accepts_near_symmetry(const struct device_set *set, enum symmetry_choice choice,
                                      const struct grid *grid, int view_count);

/* Waits until the devices are open. Workers whose device does not open are dropped with a warning, unless
 * none would be left. */
bool device_set_finish(struct device_set *set, const struct observer *observer, struct error *error);

/* Closes one worker's device and moves the later ones up. */
void device_set_drop(struct device_set *set, int index);

/* How many workers, this one included, use the same device. */
int device_set_sharers(const struct device_set *set, int index);

/* The first of them, which stands for the device. */
int device_set_first_sharer(const struct device_set *set, int index);

void device_set_close(struct device_set *set);

struct link_rate {
    double upload_bytes_per_s, download_bytes_per_s;
};

/* Copies on all `count` devices at the same time, since they may share the host's link, and gives each one's
 * rate. Each device copies `buffer_bytes` over and over, for about `seconds` each way. */
bool link_measure(const struct worker_device *devices, int count, bool is_pinned, uint64_t buffer_bytes,
                  double seconds, struct link_rate *rates, struct error *error);

#endif
