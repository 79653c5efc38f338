/* All that the program asks of MPI. The table is filled by a plug-in, so that the program itself starts where
 * no MPI is installed. A failed exchange ends all ranks, as MPI does by default. */
#ifndef FDK_RUN_CLUSTER_TRANSPORT_H
#define FDK_RUN_CLUSTER_TRANSPORT_H

#include <stdbool.h>

#define TRANSPORT_SYMBOL "fdkrecon_transport"

enum { TRANSPORT_VERSION = 1 };

/* One thread at a time may call these. */
struct transport {
    int version;
    /* Fails if the library cannot be called from more than one thread. */
    bool (*start)(int *rank, int *size);
    void (*finish)(void);
    void (*abort)(void);

    /* Collectives. Unlike MPI's own, they sleep while they wait, since other ranks may need the core. */
    void (*broadcast)(void *bytes, int count, int root);
    void (*gather_to_all)(const void *mine, int count, void *all);

    /* Messages without content, which must each be taken before finish(). */
    void (*send_alarm)(int rank);
    bool (*has_alarm)(void);
    void (*take_alarm)(int rank);
};

#endif
