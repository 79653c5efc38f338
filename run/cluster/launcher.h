/* Detects mpirun or srun from the process's environment variables, without loading MPI. */
#ifndef FDK_RUN_CLUSTER_LAUNCHER_H
#define FDK_RUN_CLUSTER_LAUNCHER_H

#include <stdbool.h>

/* Setting this variable to "off" makes each process an independent run under any launcher. */
#define LAUNCHER_SWITCH "FDKRECON_MPI"

struct launcher {
    int rank, size;       /* 0 and 1 without a launcher */
    const char *variable; /* the environment variable that gave the size */
    bool provides_mpi;    /* srun provides MPI only with --mpi */
};

struct launcher launcher_detect(void);

#endif
