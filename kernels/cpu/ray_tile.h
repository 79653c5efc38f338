/* The innermost steps of the forward projector and its exact transpose on the CPU. */
#ifndef FDK_KERNELS_CPU_RAY_TILE_H
#define FDK_KERNELS_CPU_RAY_TILE_H

#include "core/size.h"
#include "kernels/ray.h"

#include <stddef.h>

/* A box of voxels with a border of one voxel all round, so that no sample needs a test for the edge. z runs
 * fastest, since the rays of a detector column then read neighbouring memory. */
struct voxel_box {
    float *voxels; /* the border's first corner */
    struct span spans[3];
    int strides[3];
};

static inline uint64_t voxel_box_count(int size_x, int size_y, int size_z)
{
    return size_times3((uint64_t)size_x + 2, (uint64_t)size_y + 2, (uint64_t)size_z + 2);
}

static inline struct voxel_box voxel_box_of(float *voxels, struct span x, struct span y, struct span z)
{
    return (struct voxel_box){voxels, {x, y, z}, {z.count + 2, (x.count + 2) * (z.count + 2), 1}};
}

/* The offset from box->voxels of a voxel, by its indices in the whole volume. */
static inline int voxel_box_offset(const struct voxel_box *box, int x, int y, int z)
{
    return (x + 1 - box->spans[0].first) * box->strides[0] + (y + 1 - box->spans[1].first) * box->strides[1] +
           (z + 1 - box->spans[2].first);
}

/* How the rays of one main axis see a box. Index 0 is their first other axis, 1 the second and 2 the main
 * one. A sample belongs to the box if low <= position < high along all three. */
struct box_frame {
    float low[3], high[3];
    int strides[3], origins[3];
};

/* A slab leaves the samples below its first slice to the slab that is under it. A box that is to receive the
 * transpose takes every sample that touches it. */
static inline struct box_frame box_frame_of(const struct voxel_box *box, int axis, bool is_slab)
{
    const int axes[3] = {axis == 0, axis == 2 ? 1 : 2, axis};
    struct box_frame frame;
    for (int i = 0; i < 3; i++) {
        const struct span span = box->spans[axes[i]];
        const bool reaches_below = i < 2 && !(is_slab && axes[i] == 2 && span.first > 0);
        frame.low[i] = (float)(span.first - reaches_below);
        frame.high[i] = (float)span_end(span);
        frame.strides[i] = box->strides[axes[i]];
        frame.origins[i] = span.first - 1;
    }
    return frame;
}

/* The kernels bound a ray's planes with this margin for rounding, in voxels, and then test each sample. */
#define BOX_MARGIN 0.125f

/* The most pixels that one task projects. */
enum { RAY_TILE_COLUMNS = 8, RAY_TILE_ROWS = 128 };

/* A rectangle of one view's pixels. */
struct ray_tile {
    const struct ray_grid *grid;
    const struct ray_view *view;
    struct span columns, rows;
    float *pixels; /* column 0 of the first row; rows are grid->columns apart */
};

/* Add a slab's samples to the tile's pixels. The slab's upper border holds the next slice, and the rest of
 * its border zeros. Plain C defines the result; AVX2 rounds exactly as it does wherever it has a fused
 * multiply-add. */
void ray_project_plain(const struct ray_tile *tile, const struct voxel_box *slab);
void ray_project_avx2(const struct ray_tile *tile, const struct voxel_box *slab);

/* Add the transpose of the tile's rays to a box of at most this size, and garbage to its border. A task owns
 * its box and takes the rays in the order that kernels/ray.h gives, so each voxel gets the same sum as if it
 * had gathered its rays itself. The tile may have any size. */
enum { RAY_BOX_SIDE = 32 };
void ray_transpose_plain(const struct ray_tile *tile, const struct voxel_box *box);
void ray_transpose_avx2(const struct ray_tile *tile, const struct voxel_box *box);

#endif
