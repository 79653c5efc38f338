#include "recon/cluster/launcher.h"

#include "core/size.h"
#include "recon/host.h"

#include <stdlib.h>
#include <string.h>

/* The innermost launcher comes first: mpirun starts its daemons with srun, whose variables the ranks inherit.
 * SLURM_NTASKS is no sign, since a batch script has it too. */
static const struct {
    const char *size, *rank;
} VARIABLES[] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                 {"PMI_SIZE", "PMI_RANK"},
                 {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}};

struct launcher launcher_detect(void)
{
    const char *choice = getenv(LAUNCHER_SWITCH);
    /* `srun --pty bash` gives a login the variables of a task, but nobody runs the others' commands. */
    const bool is_login = getenv("SLURM_PTY_PORT");
    for (int i = 0; i < COUNT_OF(VARIABLES) && !(choice && strcmp(choice, "off") == 0); i++) {
        const int size = host_count_in(VARIABLES[i].size), rank = host_count_in(VARIABLES[i].rank);
        const bool is_srun = i == COUNT_OF(VARIABLES) - 1;
        if (rank >= 0 && rank < size && !(is_srun && is_login))
            return (struct launcher){rank, size, VARIABLES[i].size,
                                     .serves_mpi = !is_srun || getenv("PMIX_RANK") || getenv("PMI_FD"),
                                     .deals_gpus = i > 0 && getenv("SLURM_GPUS_PER_TASK")};
    }
    return (struct launcher){.size = 1};
}
