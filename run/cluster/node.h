/* Where the ranks sit, and how those on one node divide it. */
#ifndef FDK_RUN_CLUSTER_NODE_H
#define FDK_RUN_CLUSTER_NODE_H

#include "config/config.h"
#include "core/observer.h"
#include "os/process.h"
#include "run/cluster/gpu_deal.h"

struct seat {
    char host[256];
    struct cpu_mask cores;
    bool is_pinned; /* to one core, with any hyperthreads of that, on a machine that has more */
};

struct seat seat_of_process(void);

struct node_share node_share_of(const struct seat *seats, int count, int rank);

/* Completes that share. `gpus` has an entry for each rank, and is overwritten. */
bool node_deal_gpus(const struct seat *seats, struct visible_gpus *gpus, int count, int rank,
                    struct node_share *share, struct error *error);

void node_warn_of_pinning(const struct seat *seats, int count, const struct observer *observer);

#endif
