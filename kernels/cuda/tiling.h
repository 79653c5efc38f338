/* How a batch of views is laid out in a texture and cut into launches, within a GPU's limits. These are pure
 * functions that need no CUDA, so they are built and tested everywhere. */
#ifndef FDK_KERNELS_CUDA_TILING_H
#define FDK_KERNELS_CUDA_TILING_H

#include "kernels/backend.h"
#include "kernels/slice_texels.h"

enum {
    /* A launch's matrices lie in shared memory, which is taken from the texture's cache. */
    LAUNCH_LAYERS = 192,
};

/* A row too wide for a texture is folded: each layer becomes `folds` layers of fold_columns + 1 columns, of
 * which the last repeats the next fold's first, so that no sample straddles two. */
struct texture_shape {
    int columns, rows, layers;
    int folds, fold_columns;
};

/* Before folding. */
int texture_columns_of(const struct parameters *parameters);

struct texture_shape texture_shape_of(const struct parameters *parameters, const struct capacity *capacity,
                                      const struct device_limits *limits);
bool texture_shape_fits(const struct texture_shape *shape, const struct device_limits *limits);

/* The layers for each of the layout's, before folding. */
static inline int texture_classes(const struct texel_layout *layout)
{
    return layout->kind == TEXEL_SLICES ? layout->slices.classes : 1;
}

/* The rows of texels that a slab fetches. With neighbouring slices in a texel, some lie beyond the detector.
 */
struct span texture_rows_of(const struct parameters *parameters, const struct slab *slab);

/* The filtered row that lies in the texture's row 0. A band that ends with the detector ends with the texture
 * too, so that samples beyond it meet the texture's border of zeros and never an earlier slab's rows. */
int texture_first_row(const struct parameters *parameters, const struct texture_shape *shape,
                      const struct slab *slab);

/* Holds the points at whose projections a slab fetches texels of neighbouring slices. */
struct voxel_box fetched_box_of(const struct parameters *parameters, const struct slab *slab);

/* Texels of neighbouring slices are packed from filtered rows that lie in linear memory, view after view.
 * These are that memory's bytes; 0 for the other layouts, which the filter stores in the texture itself. */
uint64_t unpacked_bytes_of(const struct parameters *parameters, const struct capacity *capacity);

/* The most slices and layers in one backprojection launch. */
struct launch_size {
    int slices, layers;
};

struct launch_size launch_size_of(const struct parameters *parameters, const struct device_limits *limits);

/* The layers that hold views, of those in a batch. */
static inline struct span layers_of_batch(const struct texel_layout *layout, struct span views)
{
    const int count = layout->layer_views;
    return span_between(views.first / count, int_min(span_end(views) / count, layout->layer_count));
}

#endif
