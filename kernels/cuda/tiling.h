/* How a batch of views is laid out in a texture and cut into launches, within a GPU's limits. These are pure
 * functions that need no CUDA, so they are built and tested everywhere. */
#ifndef FDK_KERNELS_CUDA_TILING_H
#define FDK_KERNELS_CUDA_TILING_H

#include "kernels/backend.h"

enum {
    /* A launch's matrices are passed by value, which every card allows up to 4 KiB. They reach the kernel
     * through constant memory without any being reserved, so workers on one card cannot clash. */
    LAUNCH_LAYERS = 64,
};

/* A row too wide for a texture is folded: each layer becomes `folds` layers of fold_columns + 1 columns, of
 * which the last repeats the next fold's first, so that no sample straddles two. */
struct texture_shape {
    int columns, rows, layers;
    int folds, fold_columns;
};

struct texture_shape texture_shape_of(const struct parameters *parameters, const struct capacity *capacity,
                                      const struct device_limits *limits);
bool texture_shape_fits(const struct texture_shape *shape, const struct device_limits *limits);

/* The filtered row that lies in the texture's row 0. A band that ends with the detector ends with the texture
 * too, so that samples beyond it meet the texture's border of zeros and never an earlier slab's rows. */
int texture_first_row(const struct parameters *parameters, const struct texture_shape *shape,
                      const struct slab *slab);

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
