/* The innermost step of backprojection on the CPU: one view into a strip of voxels.
 *
 * Each voxel takes its four samples with one 16-byte load, so no kernel asks anything of the geometry: not
 * the detector's tilt, nor the voxels' size, nor the slab's height. */
#ifndef FDK_KERNELS_CPU_STRIP_H
#define FDK_KERNELS_CPU_STRIP_H

#include "kernels/cpu/band.h"

enum { STRIP_WIDTH = 16, STRIP_SLICES = 16 };

/* STRIP_WIDTH voxels along x, on some lines of up to STRIP_SLICES slices. */
struct strip {
    float *sums;   /* [line][slice][x], aligned to a cache line */
    float x, y, z; /* of the first voxel, from the volume's middle */
    int lines, slices;
};

/* What is known of a view for a whole strip. It lets a kernel skip steps that would change no bit. */
struct strip_view {
    const struct view_matrix *matrix;
    const struct band_shape *shape;
    const struct band_cell *cells; /* or bare values, for pillars */
    bool stays_inside;             /* no position needs clamping to the band */
    bool has_one_depth;            /* the depth, as rounded, is the same in every slice */
};

/* Plain C defines the result. The other two round exactly as it does wherever it has a fused multiply-add. */
void strip_add_plain(const struct strip *strip, const struct strip_view *view);
void strip_add_avx2(const struct strip *strip, const struct strip_view *view);
void strip_add_avx512(const struct strip *strip, const struct strip_view *view);

#endif
