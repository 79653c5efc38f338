/* The innermost steps of the forward projector and its exact transpose on the CPU. */
#ifndef FDK_KERNELS_CPU_RAY_TILE_H
#define FDK_KERNELS_CPU_RAY_TILE_H

#include "core/size.h"
#include "kernels/cpu/instructions.h"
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

INLINE float greater_of(float a, float b)
{
    return a > b ? a : b;
}

INLINE float lesser_of(float a, float b)
{
    return a < b ? a : b;
}

/* The planes in which a ray may have a sample in the box, with a margin for rounding along the other axes.
 * Along the main axis the range is exact. A slope of 0 gives infinite bounds, which is right. */
INLINE struct span box_planes(const struct box_frame *frame, const struct ray *ray)
{
    float low = greater_of((float)ray->first_plane, frame->low[2]);
    float high = lesser_of((float)ray->end_plane, frame->high[2]);
    for (int i = 0; i < 2; i++) {
        const float inverse = 1 / ray->slope[i], one = (frame->low[i] - 0.125f - ray->start[i]) * inverse,
                    other = (frame->high[i] + 0.125f - ray->start[i]) * inverse;
        low = greater_of(lesser_of(one, other), low);
        high = lesser_of(greater_of(one, other) + 1, high);
    }
    const int first = (int)lesser_of(low, frame->high[2]), end = (int)greater_of(high, 0);
    return (struct span){first, end > first ? end - first : 0};
}

INLINE bool box_holds(const struct box_frame *frame, float first, float second)
{
    return (first >= frame->low[0]) & (first < frame->high[0]) & (second >= frame->low[1]) &
           (second < frame->high[1]);
}

/* Of the voxel at or below a sample, along both other axes. */
INLINE int box_sample_offset(const struct box_frame *frame, int first, int second, int plane)
{
    return (first - frame->origins[0]) * frame->strides[0] +
           (second - frame->origins[1]) * frame->strides[1] + (plane - frame->origins[2]) * frame->strides[2];
}

/* floorf() is a library call unless the processor is known to have the instruction. */
INLINE int floor_of(float position)
{
    const int whole = (int)position;
    return whole - (position < (float)whole);
}

/* The most pixels that one task projects. */
enum { RAY_TILE_COLUMNS = 16, RAY_TILE_ROWS = 64 };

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

/* The body of both. Positions and weights come first, in a loop that compilers vectorise. */
INLINE void ray_transpose_one(const struct ray *ray, float pixel, const struct box_frame frame, float *voxels)
{
    enum { VECTOR = 8 };
    const struct span planes = box_planes(&frame, ray);
    int offsets[RAY_BOX_SIDE];
    float shares[2][2][RAY_BOX_SIDE];
    for (int done = 0; done < planes.count; done += VECTOR)
        for (int i = done; i < done + VECTOR; i++) {
            const int plane = planes.first + i;
            const float first = ray_position(ray, 0, (float)plane),
                        second = ray_position(ray, 1, (float)plane);
            const bool is_inside = box_holds(&frame, first, second);
            const int a = floor_of(is_inside ? first : frame.low[0]),
                      b = floor_of(is_inside ? second : frame.low[1]);
            offsets[i] = box_sample_offset(&frame, a, b, plane) | -(int)!is_inside;
            for (int corner = 0; corner < 4; corner++)
                shares[corner / 2][corner % 2][i] =
                    ray_hat(first, a + corner / 2) * ray_hat(second, b + corner % 2);
        }
    const float value = ray->step_mm * pixel;
    for (int i = 0; i < planes.count; i++)
        for (int corner = 0; offsets[i] >= 0 && corner < 4; corner++) {
            float *voxel =
                voxels + offsets[i] + corner / 2 * frame.strides[0] + corner % 2 * frame.strides[1];
            *voxel = ray_fma(shares[corner / 2][corner % 2][i], value, *voxel);
        }
}

INLINE void ray_transpose_tile(const struct ray_tile *tile, const struct voxel_box *box)
{
    const struct box_frame frames[3] = {box_frame_of(box, 0, false), box_frame_of(box, 1, false),
                                        box_frame_of(box, 2, false)};
    const float *pixels = tile->pixels;
    for (int row = tile->rows.first; row < span_end(tile->rows); row++, pixels += tile->grid->columns)
        for (int column = tile->columns.first; column < span_end(tile->columns); column++) {
            const struct ray ray = ray_of_pixel(tile->grid, tile->view, column, row);
            ray_transpose_one(&ray, pixels[column], frames[ray.axis], box->voxels);
        }
}

#endif
