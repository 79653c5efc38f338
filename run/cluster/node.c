#include "run/cluster/node.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Hyperthreads of one core have the same list. Where the system does not tell, each counts as a core. */
static struct short_text siblings_of(int cpu)
{
    char path[96];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    struct short_text list = {""};
    FILE *file = fopen(path, "re");
    if (!file || !fgets(list.text, sizeof list.text, file))
        snprintf(list.text, sizeof list.text, "%d", cpu);
    if (file)
        fclose(file);
    return list;
}

static bool is_one_core(const cpu_set_t *cores)
{
    struct short_text first = {""};
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cores))
            continue;
        if (!first.text[0])
            first = siblings_of(cpu);
        else if (strcmp(first.text, siblings_of(cpu).text) != 0)
            return false;
    }
    return true;
}

struct seat seat_of_process(void)
{
    struct seat seat;
    memset(&seat, 0, sizeof seat);
    gethostname(seat.host, sizeof seat.host - 1);
    if (sched_getaffinity(0, sizeof seat.cores, &seat.cores) != 0)
        memset(&seat.cores, 0xFF, sizeof seat.cores);
    seat.is_pinned = CPU_COUNT(&seat.cores) < sysconf(_SC_NPROCESSORS_ONLN) && is_one_core(&seat.cores);
    return seat;
}

struct node_share node_share_of(const struct seat *seats, int count, int rank)
{
    struct node_share share = {0};
    for (int other = 0; other < count; other++) {
        if (other == rank || strcmp(seats[other].host, seats[rank].host) != 0)
            continue;
        cpu_set_t common;
        CPU_AND(&common, &seats[other].cores, &seats[rank].cores);
        share.others++;
        share.others_on_cores += CPU_COUNT(&common) > 0;
    }
    return share;
}

bool node_deal_gpus(const struct seat *seats, struct visible_gpus *gpus, int count, int rank,
                    struct node_share *share, struct error *error)
{
    int on_node = 0, place = 0;
    for (int other = 0; other < count; other++) {
        place = other == rank ? on_node : place;
        if (strcmp(seats[other].host, seats[rank].host) == 0)
            gpus[on_node++] = gpus[other];
    }
    return gpu_deal(gpus, on_node, place, share, error);
}

void node_warn_of_pinning(const struct seat *seats, int count, const struct observer *observer)
{
    int pinned = 0;
    for (int rank = 0; rank < count; rank++)
        pinned += seats[rank].is_pinned;
    if (pinned)
        observer_note(observer, NOTE_WARNING,
                      "%d of %d ranks %s pinned to a single core, on which reading, computing and writing "
                      "must take turns; use mpirun --bind-to none, or srun --cpus-per-task",
                      pinned, count, pinned > 1 ? "are" : "is");
}
