/* The part of a job that a worker does in one go. */
#ifndef FDK_KERNELS_SLAB_H
#define FDK_KERNELS_SLAB_H

#include "core/size.h"

enum { SLAB_PARTS = 2 };

/* Any of these may be empty. */
struct slab_part {
    struct span slices;
    struct span computed_slices; /* those inside the mask */
    struct span raw_rows;        /* what must be read */
    struct span filtered_rows;   /* what the voxels sample */
    struct span counted_rows; /* the filtered rows that no earlier slab has, for counting bad pixels once */
};

/* The second part is for mirrored lanes: it lies below the source's plane, opposite the first. A buffer of
 * slices, and each view's raw rows, hold the first part's and then the second's. */
struct slab {
    struct slab_part parts[SLAB_PARTS];
    /* The first part's filtered rows, and those opposite the second's, even where they miss the image. */
    struct span texture_rows;
};

static inline int slab_slice_count(const struct slab *slab)
{
    return slab->parts[0].slices.count + slab->parts[1].slices.count;
}

static inline int slab_computed_count(const struct slab *slab)
{
    return slab->parts[0].computed_slices.count + slab->parts[1].computed_slices.count;
}

static inline int slab_raw_row_count(const struct slab *slab)
{
    return slab->parts[0].raw_rows.count + slab->parts[1].raw_rows.count;
}

/* Where a part starts among the slab's slices, and among a view's raw rows. */
static inline int slab_slices_before(const struct slab *slab, int part)
{
    return part ? slab->parts[0].slices.count : 0;
}

static inline int slab_raw_rows_before(const struct slab *slab, int part)
{
    return part ? slab->parts[0].raw_rows.count : 0;
}

#endif
