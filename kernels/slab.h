/* Slabs, and what the kernels need in order to compute one: which views, in which order, which detector rows,
 * and which slices together.
 *
 * These needs follow from how views are packed into texels (geometry/texel_layout.h). The planner, the
 * workers and the row cache learn them only through this header, so a new kernel can change them here. */
#ifndef FDK_KERNELS_SLAB_H
#define FDK_KERNELS_SLAB_H

#include "geometry/footprint.h"
#include "kernels/parameters.h"

/* The view order: the kernels take the views in an order of their own, padded with NO_VIEW. A range of it
 * starts and ends at multiples of VIEW_MULTIPLE. */

static inline struct span view_order_all(const struct parameters *parameters)
{
    const struct span all = {0, parameters->layout.packed_count};
    return all;
}

/* The source's index of the view at a place in the order, or NO_VIEW. */
static inline int view_order_at(const struct parameters *parameters, int index)
{
    return parameters->layout.views[index];
}

/* Slice groups: the slices that cost least when they are computed together. A group is one slice, or the two
 * at the same distance from the source's plane if the kernel uses that symmetry. Groups are numbered from the
 * bottom up, or from that plane outwards. Consecutive groups need nearly the same rows. */

enum { SLAB_PARTS = 2 };

int slice_group_count(const struct parameters *parameters);

/* The most slices in a group, and so the most parts that a slab uses. */
int slice_group_size(const struct parameters *parameters);

/* The kernels take as long for fewer groups as for the next multiple of this. */
int slice_group_multiple(const struct parameters *parameters);

/* That multiple, for the GPU kernel's templates: the groups that one thread computes, within 32 sums. */
#define THREAD_GROUPS_OF(turns, is_mirrored) ((is_mirrored) ? 16 / (turns) : 8)

/* The slices of a range of groups are up to SLAB_PARTS ranges. This gives one of them, which may be empty. */
struct span slice_group_slices(const struct parameters *parameters, struct span groups, int part);

/* A range of slices with its band of detector rows. Any of the members may be empty. */
struct slab_part {
    struct span slices;
    struct span computed_slices; /* those inside the mask */
    struct span raw_rows;        /* the source's rows that must be read */
    struct span filtered_rows;   /* the filtered rows that the voxels sample */
    struct span counted_rows;    /* those that no earlier slab has, so that each faulty pixel counts once */
};

/* The unit of work. Its slices lie in a buffer part after part, and so do the raw rows of each view. */
struct slab {
    struct slab_part parts[SLAB_PARTS];
    struct span views; /* the range of the view order that contributes to it */
    /* The rows that a filtered buffer must hold: the first part's filtered rows and the mirror images of the
     * second's, even where they miss the image. */
    struct span buffer_rows;
};

/* The slab of a range of groups, with the parts that are flagged, and with all views. */
struct slab slab_create(const struct parameters *parameters, const struct footprint *footprint,
                        struct span groups, const bool has_part[SLAB_PARTS]);

/* The groups that have a computed slice. */
struct span slab_computed_groups(const struct parameters *parameters, const struct slab *slab);

/* The number of its views, without the padding. */
int slab_view_count(const struct parameters *parameters, const struct slab *slab);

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

/* The volume's slices from the slab's `index`-th to the end of that one's part. */
static inline struct span slab_slices_from(const struct slab *slab, int index)
{
    const int part = index >= slab_slices_before(slab, 1);
    const struct span slices = slab->parts[part].slices;
    return span_between(slices.first + index - slab_slices_before(slab, part), span_end(slices));
}

/* The bytes of one view in a raw buffer. */
static inline uint64_t slab_view_bytes(const struct parameters *parameters, const struct slab *slab)
{
    return parameters_raw_row_bytes(parameters) * (uint64_t)slab_raw_row_count(slab);
}

/* Whether there is anything to backproject. If not, the slab is all zeros. */
static inline bool slab_has_work(const struct parameters *parameters, const struct slab *slab)
{
    return slab->views.count > 0 && slab_raw_row_count(slab) > 0 && parameters->row.kept_columns.count > 0;
}

/* For the back ends: the first part's computed slices and the mirror images of the second's, even where those
 * lie beyond the volume. */
static inline struct span slab_upper_slices(const struct parameters *parameters, const struct slab *slab)
{
    return span_hull(slab->parts[0].computed_slices,
                     span_mirrored(slab->parts[1].computed_slices, parameters->layout.mirror_sum));
}

#endif
