/* A faster kernel for adding a view to a tile, for AVX-512 and a detector that is nearly upright.
 *
 * A z-vector is 16 voxels above each other, in one register. They have the same depth, and their samples lie
 * in a short segment of two or three neighbouring detector columns. Each segment is loaded whole, and
 * permutes pick each voxel's rows from it. The pixels and the arithmetic are those of tile_plain.c, and so
 * are the bits. */
#ifndef FDK_KERNELS_CPU_Z_VECTOR_H
#define FDK_KERNELS_CPU_Z_VECTOR_H

#include "kernels/cpu/tile.h"

#include <math.h>

enum { MOST_SEGMENT_VECTORS = 4 };

/* How the detector column changes along a z-vector: not at all, between the same two pixels, or past one. */
enum drift { DRIFT_NONE, DRIFT_IN_CELL, DRIFT_ACROSS_CELLS, DRIFTS };

/* The number of rows that a z-vector spans, with slack for interpolation and rounding. */
static inline float z_vector_rows(const struct view_matrix *matrix, float least_depth)
{
    return fabsf(matrix->rows[1][2]) * (TILE_SLICES - 1) / least_depth + 2.1f;
}

/* Whether a z-vector's rows fit into a segment, and it passes at most one column. */
static inline bool z_vector_fits(const struct view_matrix *matrix, float least_depth)
{
    return z_vector_rows(matrix, least_depth) < MOST_SEGMENT_VECTORS * LINE_VALUES &&
           fabsf(matrix->rows[0][2]) * (TILE_SLICES - 1) < 0.95f * least_depth;
}

/* A bit for each of the kernel's loops. */
static inline unsigned z_vector_path(enum drift drift, int segment_vectors, bool stays_inside)
{
    return 1U << (((segment_vectors - 1) * 2 + stays_inside) * DRIFTS + drift);
}

/* The tile has TILE_SLICES slices, with its sums in the order
 * [line][x][slice]. The band holds scalars. Returns the z_vector_path() bits of the loops that ran. */
unsigned z_vectors_add(const struct tile *tile, const struct tile_view *view, struct prefetcher *ahead);

/* Converts a tile's sums from [line][slice][x] to [line][x][slice], or back. */
void z_vectors_transpose(const struct tile *tile);

#endif
