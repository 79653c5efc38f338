#include "run/cluster/launcher.h"

#include "core/host.h"
#include "core/size.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Slurm's SLURM_INTERACTIVE_STEP, 0xFFFFFFFA: the shell that salloc starts. */
#define INTERACTIVE_STEP "4294967290"

/* The innermost launcher comes first: mpirun starts its daemons with srun, whose variables the ranks inherit.
 * SLURM_NTASKS is no sign, since a batch script has it too. */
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

static bool reads_from_terminal(int process)
{
    static const char terminals[] = "/dev/pts/";
    char target[sizeof terminals] = "";
    return readlink(text_short("/proc/%d/fd/0", process).text, target, strlen(terminals)) > 0 &&
           strcmp(target, terminals) == 0;
}

/* A command in the shell of salloc or of `srun --pty bash` has the variables of task 0, but no other task
 * runs it. SLURM_PTY_PORT alone does not show that, since the steps that are started from such a shell
 * inherit it. Their tasks read from pipes, though, and the shell from a terminal, even if this command does
 * not. */
static bool is_in_interactive_shell(int launcher, int rank)
{
    if (launcher == SRUN && has_value("SLURM_STEP_ID", INTERACTIVE_STEP))
        return true;
    const int task = host_count_in("SLURM_TASK_PID");
    if (launcher == OPEN_MPI || rank != 0 || !getenv("SLURM_PTY_PORT") || task == getpid())
        return false;
    /* PMI's variables may also come from an mpiexec that the shell has started. */
    return isatty(STDIN_FILENO) || (launcher == SRUN && reads_from_terminal(task));
}

struct launcher launcher_detect(void)
{
    for (int i = 0; i < COUNT_OF(VARIABLES) && !has_value(LAUNCHER_SWITCH, "off"); i++) {
        const int size = host_count_in(VARIABLES[i].size), rank = host_count_in(VARIABLES[i].rank);
        if (rank >= 0 && rank < size && !is_in_interactive_shell(i, rank))
            return (struct launcher){rank, size, VARIABLES[i].size,
                                     .serves_mpi = i != SRUN || getenv("PMIX_RANK") || getenv("PMI_FD")};
    }
    return (struct launcher){.size = 1};
}
