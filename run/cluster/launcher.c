#include "run/cluster/launcher.h"

#include "core/size.h"
#include "core/text.h"
#include "os/process.h"

#include <stdlib.h>
#include <string.h>

/* Slurm's SLURM_INTERACTIVE_STEP, 0xFFFFFFFA: the shell that salloc starts. */
#define INTERACTIVE_STEP "4294967290"

/* The innermost launcher comes first: mpirun starts its daemons with srun, whose variables the ranks inherit.
 * SLURM_NTASKS does not indicate a launcher, since a plain batch script has it too. */
enum { OPEN_MPI, PMI, SRUN };
static const struct {
    const char *size, *rank;
} VARIABLES[] = {[OPEN_MPI] = {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                 [PMI] = {"PMI_SIZE", "PMI_RANK"},
                 [SRUN] = {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}};

static bool has_value(const char *variable, const char *value)
{
    const char *found = getenv(variable);
    return found && strcmp(found, value) == 0;
}

/* A command typed into the shell of salloc or `srun --pty bash` inherits the variables of task 0, although no
 * other task runs it. SLURM_PTY_PORT alone does not identify that case, because job steps started from such a
 * shell inherit it too. The difference is standard input: the tasks of a job step read from pipes, while the
 * shell reads from a terminal, even if this command's input is redirected. */
static bool is_in_interactive_shell(int launcher, int rank)
{
    if (launcher == SRUN && has_value("SLURM_STEP_ID", INTERACTIVE_STEP))
        return true;
    const int task = text_to_count(getenv("SLURM_TASK_PID"));
    if (launcher == OPEN_MPI || rank != 0 || !getenv("SLURM_PTY_PORT") || task == process_id())
        return false;
    /* PMI's variables may also come from an mpiexec that the shell has started. */
    return process_reads_terminal(process_id()) || (launcher == SRUN && process_reads_terminal(task));
}

struct launcher launcher_detect(void)
{
    for (int i = 0; i < COUNT_OF(VARIABLES) && !has_value(LAUNCHER_SWITCH, "off"); i++) {
        const int size = text_to_count(getenv(VARIABLES[i].size)),
                  rank = text_to_count(getenv(VARIABLES[i].rank));
        if (rank >= 0 && rank < size && !is_in_interactive_shell(i, rank))
            return (struct launcher){rank, size, VARIABLES[i].size,
                                     .provides_mpi = i != SRUN || getenv("PMIX_RANK") || getenv("PMI_FD")};
    }
    return (struct launcher){.size = 1};
}
