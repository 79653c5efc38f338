/* The processes that a launcher started together. Without a launcher, this is rank 0 of 1: no MPI is loaded,
 * and every call here is trivial.
 *
 * A collective must be called by all ranks, in the same order, and returns the same verdict to all. */
#ifndef FDK_RUN_CLUSTER_CLUSTER_H
#define FDK_RUN_CLUSTER_CLUSTER_H

#include "config/config.h"
#include "core/observer.h"
#include "os/thread.h"

struct cluster {
    int rank, size;
    struct node_share node; /* copy it to config.compute.node before a job is prepared */
    char host[64];

    const struct transport *transport; /* NULL for a lone process */
    struct mutex lock;
    int *verdicts; /* one for each rank */
    double last_poll_seconds;
    bool is_alarmed;
};

#define CLUSTER_ALONE ((struct cluster){.size = 1})

/* Refuses if several ranks were started and MPI cannot join them. Warns rank 0 of ranks that are pinned to
 * one core. Leave the cluster whether or not this succeeds; `rank` is set in any case. */
bool cluster_join(const struct observer *observer, struct cluster *cluster, struct error *error);
void cluster_leave(struct cluster *cluster);

/* Collective. Returns whether all ranks are `ok`. If not, all get the error of one that failed, a real cause
 * before a stop, and with that rank's number unless it is 0 or all failed. */
bool cluster_agree(struct cluster *cluster, bool ok, struct error *error);

/* Whether a rank that failed is waiting in cluster_agree(). Any thread may ask, and often. */
bool cluster_is_alarmed(struct cluster *cluster);

/* Collective. Copies the root's bytes to all. */
void cluster_broadcast(struct cluster *cluster, int root, void *bytes, size_t count);

/* Collective. All other ranks get a new copy of the root's string. */
bool cluster_broadcast_text(struct cluster *cluster, int root, char **text, struct error *error);

/* Collective. Each gives `count` bytes, and gets a new array with those of all ranks in order. */
bool cluster_gather(struct cluster *cluster, const void *mine, size_t count, void **all, struct error *error);

/* Collective. Likewise for strings; NULL means that memory ran out. Free the list in any case. */
bool cluster_gather_texts(struct cluster *cluster, const char *mine, struct text_list *all,
                          struct error *error);

#endif
