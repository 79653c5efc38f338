/* Both steps are load balancing on a bipartite graph by alternating paths (an optimal semi-matching): first
 * each rank is given one GPU, and then each GPU that is left is given to a rank. */
#include "run/cluster/gpu_deal.h"

#include <stdlib.h>
#include <string.h>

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
    return gpus;
}

static int ordinal_of(const struct visible_gpus *gpus, const struct device_uuid *uuid)
{
    for (int i = 0; i < gpus->count; i++)
        if (memcmp(&gpus->uuids[i], uuid, sizeof *uuid) == 0)
            return i;
    return NONE;
}

/* One side of the graph: the ranks, or the node's GPUs. */
struct vertex {
    int partner;    /* the vertex of the other side that this one is assigned to, or NONE */
    int load;       /* how many of the other side are assigned to this one */
    int reached_by; /* in the present search: the vertex that would move here, or NONE */
    bool is_closed; /* it takes no more */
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
    return ordinal_of(&graph->visible[rank], &graph->uuids[gpu]) != NONE;
}

/* Assigns an item, which is a rank or a GPU, to the other side. A breadth-first search finds the least loaded
 * vertex that can take it, either directly or because items that were assigned earlier make way. */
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

/* Afterwards a shared GPU is the partner of its ranks, and any other has its rank for a partner. */
static void divide(const struct graph *graph)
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

static void describe_share(const struct graph *graph, int place, struct node_share *share)
{
    const struct visible_gpus *own = &graph->visible[place];
    for (int index = 0; index < graph->gpu_count; index++) {
        const struct vertex *gpu = &graph->gpus[index];
        const int ordinal = ordinal_of(own, &graph->uuids[index]);
        const bool is_own = gpu->load > 1 ? graph->ranks[place].partner == index : gpu->partner == place;
        if (ordinal != NONE)
            share->gpus[ordinal] = (struct gpu_share){!is_own, is_own ? int_max(gpu->load - 1, 0) : 0};
    }
    share->peers = share->peers_before = 0;
    for (int rank = 0; rank < graph->rank_count; rank++) {
        const struct visible_gpus *other = &graph->visible[rank];
        const bool is_peer = rank != place && other->count == own->count &&
                             memcmp(other->uuids, own->uuids, (size_t)own->count * sizeof *own->uuids) == 0;
        share->peers += is_peer;
        share->peers_before += is_peer && rank < place;
    }
}

bool gpu_deal(const struct visible_gpus *ranks, int rank_count, int place, struct node_share *share,
              struct error *error)
{
    size_t capacity = (size_t)rank_count; /* for the ranks or the GPUs */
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
        divide(&graph);
        describe_share(&graph, place, share);
    }
    free(graph.uuids);
    free(graph.ranks);
    free(graph.gpus);
    free(graph.queue);
    return ok;
}
