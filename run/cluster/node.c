#include "run/cluster/node.h"

#include "os/host.h"

#include <string.h>

struct seat seat_of_process(void)
{
    struct seat seat;
    memset(&seat, 0, sizeof seat);
    host_name(seat.host, sizeof seat.host);
    seat.cores = process_cpus();
    seat.is_pinned = process_is_pinned();
    return seat;
}

struct node_share node_share_of(const struct seat *seats, int count, int rank)
{
    struct node_share share = {0};
    for (int other = 0; other < count; other++) {
        if (other == rank || strcmp(seats[other].host, seats[rank].host) != 0)
            continue;
        share.others++;
        share.others_on_cores += cpu_masks_overlap(&seats[other].cores, &seats[rank].cores);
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
