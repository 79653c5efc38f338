/* Facts about this process and others on the same host. */
#ifndef FDK_OS_PROCESS_H
#define FDK_OS_PROCESS_H

#include <stdbool.h>
#include <stdint.h>

int process_id(void);

/* The program's own file, as a new string; NULL on failure. */
char *process_program_path(void);

/* Process ids can be compared only where this number is equal: each container on a host has its own ids. */
uint64_t process_id_namespace(void);

/* When a process started, in ticks since boot, which tells it from a later process with the same id. It is 0
 * if the process has ended or is hidden from this user. */
uint64_t process_start_time(int id);

/* True only if it is certain that no process has this id. */
bool process_is_gone(int id);

/* Whether a process's standard input is a terminal. */
bool process_reads_terminal(int id);

/* The largest file that this process may write. Going beyond it may end the process. */
uint64_t process_most_file_bytes(void);

/* A bit for each logical CPU. */
struct cpu_mask {
    uint64_t bits[16];
};

/* The CPUs on which this process may run; all of them if the system does not tell. */
struct cpu_mask process_cpus(void);

/* Whether this process is confined to one core (with its hyperthreads) on a machine that has more. */
bool process_is_pinned(void);

static inline bool cpu_masks_overlap(const struct cpu_mask *a, const struct cpu_mask *b)
{
    uint64_t common = 0;
    for (unsigned i = 0; i < sizeof a->bits / sizeof *a->bits; i++)
        common |= a->bits[i] & b->bits[i];
    return common != 0;
}

#endif
