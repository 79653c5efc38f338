/* Divides a volume along z into slabs, and among MPI ranks.
 *
 * `wanted` is a flag for each slice of the volume, or NULL for all of them. */
#ifndef FDK_ENGINE_SLABS_H
#define FDK_ENGINE_SLABS_H

#include "kernels/slab.h"

enum { MOST_THINNING = 4 };

/* The rule for the heights of one worker's slabs. */
struct slab_sizing {
    int most_slices;
    /* If positive, there are at least this many slabs, whose heights differ by at most one slice. */
    int even_slabs;
    /* Otherwise, if positive, this is the worker's share of the speed of all workers. The last slabs then
     * shrink, so that the workers finish together and little is left to write when they do. They shrink to
     * that share of `fewest_slices`, but no further than to `fewest_slices` / MOST_THINNING. */
    double share;
    int fewest_slices;
    const bool *wanted;
};

/* Counts of wanted slices, at the place where a slab is to be cut. */
struct slab_place {
    int total;
    int below;    /* the place */
    int free;     /* in no slab yet */
    int adjacent; /* free, and in one range with the place */
};

int slab_height(const struct parameters *parameters, const struct slab_sizing *sizing,
                struct slab_place place);

int slabs_wanted_slices(const struct parameters *parameters, const bool *wanted);

/* Flags the `index`-th of `count` shares of the wanted slices. The shares take about equally long, and each
 * lies in one range, so that it needs few detector rows. */
void slabs_share(const struct parameters *parameters, const bool *wanted, int index, int count, bool *share);

/* An iterator over the slabs, from the bottom up. They hold the wanted slices and no others. Zero it to
 * start. The sizing may change from slab to slab, but not its `wanted`. */
struct slab_walk {
    struct slab slab;
    int count; /* so far */
    int next_slice, slices_taken, slices_wanted;
};

bool slab_walk_next(const struct parameters *parameters, const struct footprint *footprint,
                    const struct slab_sizing *sizing, struct slab_walk *walk);

/* A slab of up to that many slices from the middle of this one's computed ones, for timing a device. */
struct slab slab_thinned(const struct parameters *parameters, const struct footprint *footprint,
                         const struct slab *slab, int slices);

#endif
