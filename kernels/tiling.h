/* How a batch is laid out in a texture and cut into launches, within a device's limits. These are pure
 * functions, so they are tested without a GPU. */
#ifndef FDK_KERNELS_TILING_H
#define FDK_KERNELS_TILING_H

#include "kernels/backend.h"

enum {
    /* A launch's matrices are passed by value, which every card allows up to 4 KiB. They reach the kernel
     * through constant memory without any being reserved, so workers on one card cannot clash. */
    LAUNCH_LAYERS = 64,
};

/* The slices, or pairs of them, that one thread computes: enough for a burst of fetches, within 32 sums. */
#define THREAD_SLICES_OF(turns, is_mirrored) ((is_mirrored) ? 16 / (turns) : 8)

static inline int thread_slices(const struct parameters *parameters)
{
    return THREAD_SLICES_OF(parameters->layout.symmetry.turns, parameters->layout.symmetry.is_mirrored);
}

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

/* A launch steps up through `count` slices, and down through their mirror images. */
struct launch_slices {
    int count;
    struct span steps[SLAB_PARTS]; /* at which each part has a slice to compute */
    int origins[SLAB_PARTS];       /* the place in the slab of step 0's slice, if there were one */
};

/* `upper` is among parameters_upper_slices(). */
struct launch_slices launch_slices_of(const struct parameters *parameters, const struct slab *slab,
                                      struct span upper);

/* How many padded rows, of SLOT_MULTIPLE slots each, are transformed at once. It depends on the job alone,
 * because an FFT library may round differently for another batch size. */
int transform_batch_rows(const struct parameters *parameters);

#endif
