/* Cuts a volume into Z-slabs, each with the bands of detector rows that it needs.
 *
 * What is cut are levels. A level is one slice, or with mirrored lanes the two at one distance from the
 * source's plane. Wherever slices are `wanted`, there is a flag for each slice, or NULL for all. */
#ifndef FDK_ENGINE_SLABS_H
#define FDK_ENGINE_SLABS_H

#include "geometry/footprint.h"
#include "kernels/parameters.h"

struct cutting {
    int most_levels;
    /* If positive, at least this many slabs, all of one height give or take a level. */
    int even_slabs;
    /* Otherwise, if positive, the last slabs shrink towards `fewest_levels`, so that this many devices finish
     * together and little is left to write when they do. */
    int tapering_devices, fewest_levels;
    const bool *wanted;
};

int slabs_wanted_levels(const struct parameters *parameters, const bool *wanted);

/* Flags the `index`-th of `count` shares of the wanted slices. They take about equally long, and each needs
 * as few rows as can be. */
void slabs_share(const struct parameters *parameters, const bool *wanted, int index, int count, bool *share);

/* Steps through the slabs from the bottom up, or from the mirror outwards. They hold the wanted slices and
 * no others. Zero it to start. */
struct slab_walk {
    struct slab slab;
    int count; /* so far */
    int next_level, levels_taken, levels_wanted;
};

bool slab_walk_next(const struct parameters *parameters, const struct footprint *footprint,
                    const struct cutting *cutting, struct slab_walk *walk);

/* A few levels from the middle of a slab's work, for a trial. */
struct slab slab_thinned(const struct parameters *parameters, const struct footprint *footprint,
                         const struct slab *slab, int levels);

/* Whether there is anything to backproject. If not, the slab is all zeros. */
static inline bool slab_has_work(const struct parameters *parameters, const struct slab *slab)
{
    return slab_raw_row_count(slab) > 0 && parameters->row.kept_columns.count > 0;
}

#endif
