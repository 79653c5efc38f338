/* The innermost step of backprojection on the CPU: one pass over a tile of voxels. These kernels work for any
 * detector tilt, voxel size and slab height.
 *
 * With a band of cells, a pass adds one view, and each voxel gets its four samples with one 16-byte load.
 *
 * With a band of texels, one position serves four voxels. Let R be a quarter turn about the axis. View l of
 * the layer sees voxel R^m p where view l - m sees p. So each voxel p of the tile has four sums, those of p,
 * R p, R^2 p and R^3 p, and a pass with the matrix of view j adds lane l of the texel to the sum of
 * R^(l - j) p. Four passes, for j = 1, 2, 3 and 0, add the whole layer. Each first moves the four sums up by
 * one lane, which lines them up with the texel's lanes, and after the fourth they are back in order. */
#ifndef FDK_KERNELS_CPU_TILE_H
#define FDK_KERNELS_CPU_TILE_H

#include "kernels/cpu/band.h"
#include "kernels/cpu/instructions.h"

enum { TILE_WIDTH = 16, TILE_SLICES = 16 };

/* TILE_WIDTH voxels along x, on some lines of up to TILE_SLICES slices. */
struct tile {
    float *sums;   /* [line][slice][x], or [line][slice][x][turn] for texels; aligned to a cache line */
    float x, y, z; /* of the first voxel, from the volume's middle */
    int lines, slices;
};

/* One view's height weights; see geometry/height_weights.h. */
struct tile_heights {
    const float *weights; /* NULL on a circle */
    struct span levels;
    struct level_plane plane;
    bool is_exact_helix; /* the distance weight is 1 / w */
};

/* A tile may reach beyond the volume, and so beyond the levels. */
INLINE float height_weight_at(const struct tile_heights *heights, float x, float y, float z)
{
    return heights->weights[int_clamp(level_at(&heights->plane, x, y, z) - heights->levels.first, 0,
                                      heights->levels.count - 1)];
}

/* One view, and what holds for it in the whole tile. The flags let a kernel skip steps that would change no
 * bit. */
struct tile_view {
    struct view_matrix matrix;
    const struct band_shape *shape;
    const float *band;
    bool stays_inside;  /* no position needs clamping to the band */
    bool has_one_depth; /* the depth, as rounded, is the same in every slice */
    struct tile_heights heights;
};

/* Brings the next pass's pixels into the L2 cache, column by column. The kernels ask for a few cache lines at
 * a time, since a burst would fill the processor's miss buffers and stall their own loads. */
struct prefetcher {
    const float *column;
    ptrdiff_t pitch;
    int per_column, left; /* cache lines */
    int done_in_column;
    int per_line; /* the cache lines that are due for each line of a tile */
};

INLINE void prefetch_some(struct prefetcher *ahead, int count)
{
    for (; count > 0 && ahead->left > 0; count--, ahead->left--) {
        __builtin_prefetch(ahead->column + (ptrdiff_t)LINE_VALUES * ahead->done_in_column, 0, 2);
        const bool is_last = ahead->done_in_column + 1 == ahead->per_column;
        ahead->column += is_last ? ahead->pitch : 0;
        ahead->done_in_column = is_last ? 0 : ahead->done_in_column + 1;
    }
}

/* Plain C defines the result. The other two round exactly as it does wherever it has a fused multiply-add.
 * They need level slices if there are height weights. */
void tile_add_plain(const struct tile *tile, const struct tile_view *view, struct prefetcher *ahead);
void tile_add_avx2(const struct tile *tile, const struct tile_view *view, struct prefetcher *ahead);
void tile_add_avx512(const struct tile *tile, const struct tile_view *view, struct prefetcher *ahead);

#endif
