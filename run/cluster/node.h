/* How the ranks on one node share its cores and GPUs. */
#ifndef FDK_RUN_CLUSTER_NODE_H
#define FDK_RUN_CLUSTER_NODE_H

#include "config/config.h"
#include "core/observer.h"
#include "kernels/backend.h"
#include "os/process.h"

/* Where a rank runs. Each rank gathers this from all the others. */
struct rank_info {
    char host[256];
    struct cpu_mask cores;
    bool is_pinned; /* to one physical core, on a machine that has more */
};

struct rank_info rank_info_of_process(void);

/* Counts the other ranks on this rank's node, and those among them that compete for its cores. */
struct node_share node_share_of(const struct rank_info *infos, int count, int rank);

/* The GPUs that a rank can see, by CUDA ordinal. Each rank numbers its GPUs from 0, so only the UUID
 * identifies a GPU across ranks. */
struct visible_gpus {
    int count;
    struct device_uuid uuids[MOST_WORKERS];
    bool is_weak[MOST_WORKERS]; /* such a GPU is not assigned to this rank */
};

/* Initialises the CUDA driver, but creates no context. */
struct visible_gpus visible_gpus_of_process(void);

/* Fills in the share's `gpus` and `peers`. Every visible GPU gets a rank, and every rank that sees a GPU gets
 * one. GPUs are shared only where that is unavoidable, and as evenly as possible. All ranks compute the same
 * assignment. `gpus` has an entry for each rank, and is overwritten. */
bool node_assign_gpus(const struct rank_info *infos, struct visible_gpus *gpus, int count, int rank,
                      struct node_share *share, struct error *error);

void node_warn_of_pinning(const struct rank_info *infos, int count, const struct observer *observer);

#endif
