/* The interface to MPI. A plug-in fills in the table, so that the program also starts on machines without
 * MPI. A failed exchange aborts all ranks, which is MPI's default. */
#ifndef FDK_RUN_CLUSTER_TRANSPORT_H
#define FDK_RUN_CLUSTER_TRANSPORT_H

#include <stdbool.h>

#define TRANSPORT_SYMBOL "fdkrecon_transport"

enum { TRANSPORT_VERSION = 2 };

/* Only one thread at a time may call these. */
struct transport {
    int version;
    /* Whether anyone has started MPI in this process, even if it has ended since. A second start would abort.
     */
    bool (*was_started)(void);
    /* Fails if the MPI library does not provide MPI_THREAD_SERIALIZED. */
    bool (*start)(int *rank, int *size);
    void (*finish)(void);
    void (*abort)(void);

    /* Collectives. Unlike MPI's own, they sleep while they wait, since other ranks may need the core. */
    void (*broadcast)(void *bytes, int count, int root);
    void (*gather_to_all)(const void *mine, int count, void *all);

    /* Empty point-to-point messages by which a rank that has failed tells the others to stop. Each must be
     * received before finish(). */
    void (*send_failure)(int rank);
    bool (*has_failure)(void);
    void (*receive_failure)(int rank);
};

#endif
