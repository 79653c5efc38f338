/* What mpirun or srun says of this process, in its environment. Reading that needs no MPI. */
#ifndef FDK_RUN_CLUSTER_LAUNCHER_H
#define FDK_RUN_CLUSTER_LAUNCHER_H

#include <stdbool.h>

/* Set to "off", it makes each process a run of its own under any launcher. */
#define LAUNCHER_SWITCH "FDKRECON_MPI"

struct launcher {
    int rank, size;       /* 0 of 1 without one */
    const char *variable; /* which told the size */
    bool serves_mpi;      /* srun does so only when asked to */
};

struct launcher launcher_detect(void);

#endif
