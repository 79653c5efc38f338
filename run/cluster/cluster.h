/* The MPI ranks that mpirun or srun started together. Without a launcher this process is rank 0 of 1: MPI is
 * not loaded, and every call here is trivial.
 *
 * A function marked as a collective must be called by all ranks, in the same order. It succeeds on all of
 * them or fails on all of them. */
#ifndef FDK_RUN_CLUSTER_CLUSTER_H
#define FDK_RUN_CLUSTER_CLUSTER_H

#include "config/config.h"
#include "core/observer.h"
#include "os/thread.h"

struct cluster {
    int rank, size;
    struct node_share node; /* copy it to config.compute.node before a job is prepared */
    char host[64];

    const struct transport *transport; /* NULL for a single process */
    struct mutex lock;
    int *statuses; /* cluster_agree()'s receive buffer, one entry per rank */
    double last_poll_seconds;
    bool has_failed_peer;
};

#define CLUSTER_ALONE ((struct cluster){.size = 1})

/* Starts MPI if a launcher started several ranks, and refuses if MPI cannot connect them. On rank 0, warns of
 * ranks that are pinned to one core. Call cluster_leave() whether or not this succeeds; `rank` is set in any
 * case. */
bool cluster_join(const struct observer *observer, struct cluster *cluster, struct error *error);
void cluster_leave(struct cluster *cluster);

/* Collective. Returns whether all ranks are `ok`. If not, every rank receives the error of one that was not,
 * preferring a failure to a cancellation. A failure's message is prefixed with its rank and host, unless that
 * is rank 0 or all ranks failed. */
bool cluster_agree(struct cluster *cluster, bool ok, struct error *error);

/* Whether another rank has failed or was cancelled, and is waiting in cluster_agree(). This is cheap, and any
 * thread may call it. */
bool cluster_peer_has_failed(struct cluster *cluster);

/* Collective. Copies the root's bytes to all. */
void cluster_broadcast(struct cluster *cluster, int root, void *bytes, size_t count);

/* Collective. Every other rank gets a newly allocated copy of the root's string. */
bool cluster_broadcast_text(struct cluster *cluster, int root, char **text, struct error *error);

/* Collective, like MPI_Allgather. Each rank gives `count` bytes, and gets a new array with those of all ranks
 * in order. */
bool cluster_gather(struct cluster *cluster, const void *mine, size_t count, void **all, struct error *error);

/* Collective. The same for strings. A rank that ran out of memory passes NULL, which fails on all. The caller
 * frees the list in any case. */
bool cluster_gather_texts(struct cluster *cluster, const char *mine, struct text_list *all,
                          struct error *error);

#endif
