/* Slabs, and what the kernels need in order to compute one: which views, in which order, and which detector
 * rows.
 *
 * These needs follow from how views are packed into texels (geometry/texel_layout.h). The planner, the
 * workers and the row cache learn them only through this header, so a new kernel can change them here. */
#ifndef FDK_KERNELS_SLAB_H
#define FDK_KERNELS_SLAB_H

#include "geometry/footprint.h"
#include "kernels/parameters.h"

/* Chooses the texel layout, and widens the kept columns by what it needs. The request's grid, slices and
 * pixels are taken from the parameters, whose mask, filtered rows and kept columns must be set. */
bool parameters_choose_layout(struct parameters *parameters, const struct footprint *footprint,
                              struct texel_request request, struct error *error);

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

/* The kernels take as long for fewer slices as for the next multiple of this. */
int slab_slice_multiple(const struct parameters *parameters);

/* The unit of work: a range of slices with its band of detector rows. All but `slices` may be empty. */
struct slab {
    struct span slices;
    struct span computed_slices; /* those inside the mask */
    struct span raw_rows;        /* the source's rows that must be read */
    struct span filtered_rows;   /* the filtered rows that the voxels sample */
    struct span counted_rows;    /* those that no lower slab has, so that each faulty pixel counts once */
    struct span views;           /* the range of the view order that contributes to it */
    struct span counted_views;   /* the pixels in `counted_rows` of these are counted */
};

/* The raw rows that some filtered rows depend on. */
struct span slab_raw_rows_of(const struct row_parameters *row, struct span filtered);

/* The most slices that a slab should have, or 0 for any number. */
int slab_most_slices(const struct parameters *parameters);

/* The slab of those slices, with all the views that add to them. */
struct slab slab_create(const struct parameters *parameters, const struct footprint *footprint,
                        struct span slices);

/* The number of its views, without the padding. */
int slab_view_count(const struct parameters *parameters, const struct slab *slab);

/* The bytes of one view in a raw buffer. */
static inline uint64_t slab_view_bytes(const struct parameters *parameters, const struct slab *slab)
{
    return parameters_raw_row_bytes(parameters) * (uint64_t)slab->raw_rows.count;
}

/* Whether there is anything to backproject. If not, the slab is all zeros. */
static inline bool slab_has_work(const struct parameters *parameters, const struct slab *slab)
{
    return slab->views.count > 0 && slab->raw_rows.count > 0 && parameters->row.kept_columns.count > 0;
}

#endif
