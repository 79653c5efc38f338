#include "run/cluster/node.h"

#include "engine/devices.h"
#include "os/host.h"

#include <stdlib.h>
#include <string.h>

struct rank_info rank_info_of_process(void)
{
    struct rank_info info;
    memset(&info, 0, sizeof info);
    host_name(info.host, sizeof info.host);
    info.cores = process_cpus();
    info.is_pinned = process_is_pinned();
    return info;
}

struct node_share node_share_of(const struct rank_info *infos, int count, int rank)
{
    struct node_share share = {0};
    for (int other = 0; other < count; other++) {
        if (other == rank || strcmp(infos[other].host, infos[rank].host) != 0)
            continue;
        share.others++;
        share.others_on_cores += cpu_masks_overlap(&infos[other].cores, &infos[rank].cores);
    }
    return share;
}

void node_warn_of_pinning(const struct rank_info *infos, int count, const struct observer *observer)
{
    int pinned = 0;
    for (int rank = 0; rank < count; rank++)
        pinned += infos[rank].is_pinned;
    if (pinned)
        observer_note(observer, NOTE_WARNING,
                      "%d of %d ranks %s pinned to a single core, so reading, computing and writing cannot "
                      "overlap; use mpirun --bind-to none, or srun --cpus-per-task",
                      pinned, count, pinned > 1 ? "are" : "is");
}

enum { NONE = -1 };

struct visible_gpus visible_gpus_of_process(void)
{
    struct visible_gpus gpus = {0};
    struct error ignored;
    if (!backend_cuda()->count_devices(&gpus.count, &ignored))
        return (struct visible_gpus){0};
    gpus.count = int_min(gpus.count, MOST_WORKERS);
    for (int i = 0; i < gpus.count; i++)
        if (!backend_cuda()->identify(i, &gpus.uuids[i]))
            gpus.uuids[i] = (struct device_uuid){{(unsigned char)i}};
    devices_find_weak_gpus(gpus.count, gpus.is_weak);
    return gpus;
}

static int ordinal_of(const struct visible_gpus *gpus, const struct device_uuid *uuid)
{
    for (int i = 0; i < gpus->count; i++)
        if (memcmp(&gpus->uuids[i], uuid, sizeof *uuid) == 0)
            return i;
    return NONE;
}

/* Assigning GPUs is load balancing on the bipartite graph of ranks and the GPUs that they see: an optimal
 * semi-matching, found by alternating paths. First each rank is given one GPU, and then each unused GPU is
 * given to a rank. A vertex is a rank or a GPU. */
struct vertex {
    int partner;    /* the vertex of the other side that this one is assigned to, or NONE */
    int load;       /* how many of the other side are assigned to this one */
    int reached_by; /* in the current search: the vertex that would move here, or NONE */
    bool is_closed; /* nothing more may be assigned to it */
};

struct graph {
    const struct visible_gpus *visible; /* for each rank */
    struct device_uuid *uuids;          /* for each GPU */
    struct vertex *ranks, *gpus;
    int rank_count, gpu_count;
    int *queue;
};

static bool sees(const struct graph *graph, int rank, int gpu)
{
    const int ordinal = ordinal_of(&graph->visible[rank], &graph->uuids[gpu]);
    return ordinal != NONE && !graph->visible[rank].is_weak[ordinal];
}

/* Assigns an item, a rank or a GPU, to a vertex of the other side. A breadth-first search finds the least
 * loaded vertex that can take it, either directly or by moving items that were assigned earlier. */
static void assign(const struct graph *graph, bool is_rank, int item)
{
    struct vertex *items = is_rank ? graph->ranks : graph->gpus, *bins = is_rank ? graph->gpus : graph->ranks;
    const int item_count = is_rank ? graph->rank_count : graph->gpu_count,
              bin_count = is_rank ? graph->gpu_count : graph->rank_count;
    for (int bin = 0; bin < bin_count; bin++)
        bins[bin].reached_by = NONE;
    int best = NONE, queued = 1;
    graph->queue[0] = item;
    for (int next = 0; next < queued; next++)
        for (int bin = 0, from = graph->queue[next]; bin < bin_count; bin++) {
            if (bins[bin].is_closed || bins[bin].reached_by != NONE ||
                !sees(graph, is_rank ? from : bin, is_rank ? bin : from))
                continue;
            bins[bin].reached_by = from;
            best = best == NONE || bins[bin].load < bins[best].load ? bin : best;
            for (int other = 0; other < item_count; other++)
                if (items[other].partner == bin)
                    graph->queue[queued++] = other;
        }
    if (best != NONE)
        bins[best].load++;
    for (int bin = best; bin != NONE;) {
        struct vertex *moved = &items[bins[bin].reached_by];
        const int left = moved->partner;
        moved->partner = bin;
        bin = left;
    }
}

static void list_gpus(struct graph *graph)
{
    for (int rank = 0; rank < graph->rank_count; rank++)
        for (int i = 0; i < graph->visible[rank].count; i++) {
            const struct device_uuid *uuid = &graph->visible[rank].uuids[i];
            int gpu = 0;
            while (gpu < graph->gpu_count && memcmp(&graph->uuids[gpu], uuid, sizeof *uuid) != 0)
                gpu++;
            graph->uuids[gpu] = *uuid;
            graph->gpus[gpu].partner = NONE;
            graph->gpu_count = int_max(graph->gpu_count, gpu + 1);
        }
}

/* Afterwards a shared GPU is the `partner` of each of its ranks, and an unshared GPU has its rank as
 * `partner`. */
static void match_ranks_and_gpus(const struct graph *graph)
{
    for (int rank = 0; rank < graph->rank_count; rank++)
        graph->ranks[rank].partner = NONE;
    for (int rank = 0; rank < graph->rank_count; rank++)
        assign(graph, true, rank);
    for (int index = 0; index < graph->rank_count; index++) {
        struct vertex *rank = &graph->ranks[index];
        rank->is_closed = rank->partner == NONE || graph->gpus[rank->partner].load > 1;
        if (!rank->is_closed) {
            graph->gpus[rank->partner].partner = index;
            rank->load = 1;
        }
    }
    for (int gpu = 0; gpu < graph->gpu_count; gpu++)
        if (graph->gpus[gpu].load == 0)
            assign(graph, false, gpu);
}

static void describe_share(const struct graph *graph, int local_rank, struct node_share *share)
{
    const struct visible_gpus *own = &graph->visible[local_rank];
    for (int index = 0; index < graph->gpu_count; index++) {
        const struct vertex *gpu = &graph->gpus[index];
        const int ordinal = ordinal_of(own, &graph->uuids[index]);
        const bool is_own =
            gpu->load > 1 ? graph->ranks[local_rank].partner == index : gpu->partner == local_rank;
        if (ordinal != NONE)
            share->gpus[ordinal] = (struct gpu_share){!is_own, is_own ? int_max(gpu->load - 1, 0) : 0};
    }
    share->peers = share->peers_before = 0;
    for (int rank = 0; rank < graph->rank_count; rank++) {
        const struct visible_gpus *other = &graph->visible[rank];
        const bool is_peer = rank != local_rank && other->count == own->count &&
                             memcmp(other->uuids, own->uuids, (size_t)own->count * sizeof *own->uuids) == 0;
        share->peers += is_peer;
        share->peers_before += is_peer && rank < local_rank;
    }
}

static bool assign_within_node(const struct visible_gpus *ranks, int rank_count, int local_rank,
                               struct node_share *share, struct error *error)
{
    size_t capacity = (size_t)int_max(rank_count, 1); /* for the ranks or the GPUs */
    for (int rank = 0; rank < rank_count; rank++)
        capacity += (size_t)ranks[rank].count;
    struct graph graph = {.visible = ranks,
                          .uuids = calloc(capacity, sizeof *graph.uuids),
                          .ranks = calloc(capacity, sizeof *graph.ranks),
                          .gpus = calloc(capacity, sizeof *graph.gpus),
                          .rank_count = rank_count,
                          .queue = calloc(capacity, sizeof *graph.queue)};
    const bool ok =
        (graph.uuids && graph.ranks && graph.gpus && graph.queue) || OUT_OF_MEMORY(error, "the node's GPUs");
    if (ok) {
        list_gpus(&graph);
        match_ranks_and_gpus(&graph);
        describe_share(&graph, local_rank, share);
    }
    free(graph.uuids);
    free(graph.ranks);
    free(graph.gpus);
    free(graph.queue);
    return ok;
}

bool node_assign_gpus(const struct rank_info *infos, struct visible_gpus *gpus, int count, int rank,
                      struct node_share *share, struct error *error)
{
    int on_node = 0, local_rank = 0;
    for (int other = 0; other < count; other++) {
        local_rank = other == rank ? on_node : local_rank;
        if (strcmp(infos[other].host, infos[rank].host) == 0)
            gpus[on_node++] = gpus[other];
    }
    return assign_within_node(gpus, on_node, local_rank, share, error);
}
