/* The innermost step of backprojection on the CPU: adds one view to a tile of voxels.
 *
 * Each voxel gets its four samples with one 16-byte load, so these kernels work for any detector tilt, voxel
 * size and slab height. */
#ifndef FDK_KERNELS_CPU_TILE_H
#define FDK_KERNELS_CPU_TILE_H

#include "kernels/cpu/band.h"

enum { TILE_WIDTH = 16, TILE_SLICES = 16 };

/* TILE_WIDTH voxels along x, on some lines of up to TILE_SLICES slices. */
struct tile {
    float *sums;   /* [line][slice][x], aligned to a cache line */
    float x, y, z; /* of the first voxel, from the volume's middle */
    int lines, slices;
};

/* One view, and what holds for it in the whole tile. The flags let a kernel skip steps that would change no
 * bit. */
struct tile_view {
    const struct view_matrix *matrix;
    const struct band_shape *shape;
    const struct band_cell *cells; /* or scalars, for z-vectors */
    bool stays_inside;             /* no position needs clamping to the band */
    bool has_one_depth;            /* the depth, as rounded, is the same in every slice */
};

/* Plain C defines the result. The other two round exactly as it does wherever it has a fused multiply-add. */
void tile_add_plain(const struct tile *tile, const struct tile_view *view);
void tile_add_avx2(const struct tile *tile, const struct tile_view *view);
void tile_add_avx512(const struct tile *tile, const struct tile_view *view);

#endif
