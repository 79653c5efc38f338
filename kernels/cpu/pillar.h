/* The quicker way to add a view to a strip, with AVX-512 and a detector that is nearly upright.
 *
 * A pillar is a vector of voxels along z. They have one depth, and their samples lie in a short run of rows
 * in two or three columns. Such a run, a window, is loaded whole, and permutes pick each voxel's rows from
 * it. The pixels and the arithmetic are those of strip_plain.c, and so are the bits. */
#ifndef FDK_KERNELS_CPU_PILLAR_H
#define FDK_KERNELS_CPU_PILLAR_H

#include "kernels/cpu/strip.h"

#include <math.h>

enum { PILLAR_LINES = 8, MOST_WINDOW_VECTORS = 4 };

/* How a pillar's position moves across the detector. */
enum drift { DRIFT_NONE, DRIFT_IN_CELL, DRIFT_ACROSS_CELLS, DRIFTS };

/* From the first voxel's upper row to the last one's lower, with a little for rounding. */
static inline float pillar_rows(const struct view_matrix *matrix, float least_depth)
{
    return fabsf(matrix->rows[1][2]) * (STRIP_SLICES - 1) / least_depth + 2.1f;
}

/* Whether a pillar's rows fit into a window, and it crosses at most one border between columns. */
static inline bool pillar_fits(const struct view_matrix *matrix, float least_depth)
{
    return pillar_rows(matrix, least_depth) < MOST_WINDOW_VECTORS * LINE_VALUES &&
           fabsf(matrix->rows[0][2]) * (STRIP_SLICES - 1) < 0.95f * least_depth;
}

/* A bit for each of the kernel's loops. */
static inline unsigned pillar_path(enum drift drift, int window_vectors, bool stays_inside)
{
    return 1U << (((window_vectors - 1) * 2 + stays_inside) * DRIFTS + drift);
}

/* The strip has STRIP_SLICES slices and up to PILLAR_LINES lines, with sums in the order [line][x][slice].
 * The band holds bare values. Returns the paths taken. */
unsigned pillars_add(const struct strip *strip, const struct strip_view *view);

/* Between the two orders of a strip's sums, either way. */
void pillars_transpose(const struct strip *strip);

#endif
