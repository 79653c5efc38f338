/* Cuts a volume into Z-slabs, each with the band of detector rows that it needs. */
#ifndef FDK_RECON_SLABS_H
#define FDK_RECON_SLABS_H

#include "core/footprint.h"
#include "kernels/recipe.h"

struct cutting {
    int most_slices;
    /* If positive, at least this many slabs, all of one height give or take a slice. */
    int even_slabs;
    /* Otherwise, if positive, the last slabs shrink towards `fewest_slices`, so that this many devices finish
     * together and little is left to write when they do. */
    int tapering_devices, fewest_slices;
};

/* Its counted_rows are all of its filtered rows. */
struct slab slab_of_slices(const struct recipe *recipe, const struct footprint *footprint,
                           struct span slices);

/* Steps through the slabs from the bottom up. Zero it to start. */
struct slab_walk {
    struct slab slab;
    int count;               /* so far */
    struct span rows_so_far; /* filtered */
};

bool slab_walk_next(const struct recipe *recipe, const struct footprint *footprint,
                    const struct cutting *cutting, struct slab_walk *walk);

/* Whether there is anything to backproject. If not, the slab is all zeros. */
static inline bool slab_has_work(const struct recipe *recipe, const struct slab *slab)
{
    return slab->computed_slices.count > 0 && slab->filtered_rows.count > 0 &&
           recipe->row.kept_columns.count > 0;
}

#endif
