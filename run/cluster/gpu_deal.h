/* Divides a node's GPUs among its ranks. Each rank numbers those that it sees from 0, so they are told apart
 * by their UUIDs. */
#ifndef FDK_RUN_CLUSTER_GPU_DEAL_H
#define FDK_RUN_CLUSTER_GPU_DEAL_H

#include "config/config.h"
#include "kernels/backend.h"

/* By ordinal. */
struct visible_gpus {
    int count;
    struct device_uuid uuids[MOST_WORKERS];
};

/* It starts the driver, but no context. */
struct visible_gpus visible_gpus_of_process(void);

/* Fills in the share's `gpus` and `peers` for the rank at `place` among the node's. Every GPU that a rank
 * sees gets a rank, and every rank that sees one gets a GPU. They share only where they must, and as evenly
 * as they can. All ranks arrive at the same division. */
bool gpu_deal(const struct visible_gpus *ranks, int rank_count, int place, struct node_share *share,
              struct error *error);

#endif
