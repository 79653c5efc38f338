/* The arithmetic of forward projection, which compiles as C and as CUDA. The method is Joseph's, "An improved
 * algorithm for reprojecting rays through pixel images", IEEE Trans. Med. Imaging 1, 192 (1982).
 *
 * A pixel's ray starts at the source and passes through the pixel's centre. Its main axis is the one along
 * which it crosses the most voxels. In each plane of voxels across that axis, the volume is interpolated
 * bilinearly, with zeros outside the grid, and
 *
 *     sum = ray_fma(ray.step_mm, sample, sum).
 *
 * The planes are taken in the order of rising z, and a sample belongs to the slab that holds the slice at or
 * below it, or else to the lowest slab. So slabs that are projected from the bottom up, each continuing from
 * the stored sums, add the same numbers in the same order as one slab would.
 *
 * All positions are voxel indices in the whole volume: voxel (i, j, k) has its centre at (i, j, k). */
#ifndef FDK_KERNELS_RAY_H
#define FDK_KERNELS_RAY_H

#include "core/portable.h"

#include <math.h>
#include <stdbool.h>

/* What all views share. */
struct ray_grid {
    int size[3];
    float voxel_mm[3];
    int columns, rows; /* of the detector */
};

/* One view. The ray of the pixel at (u, v) from the detector's middle is point + t direction, for t >
 * source_t. Each of the two vectors is terms[axis][0] u + terms[axis][1] v + terms[axis][2]. The point lies
 * as deep as the volume's middle, so that floats place the ray well however far away the source is. */
struct ray_view {
    float point[3][3], direction[3][3];
    float source_t;
    /* Maps (x, y, z, 1) to (column w, row w, w), in pixel indices, with w > 0 ahead of the source. It serves
     * only to bound the pixels whose rays pass a voxel. */
    float matrix[3][4];
};

/* In plane p of the main axis, the ray is at ray_position(ray, i, p) along the other two axes: (y, z) for
 * main axis 0, (x, z) for 1, and (x, y) for 2. Neither slope exceeds 1 in magnitude. */
struct ray {
    int axis;
    int first_plane, end_plane; /* the grid's planes that lie ahead of the source */
    float start[2], slope[2];
    float step_mm; /* the ray's length from one plane to the next */
};

/* Where the processor cannot fuse them, the library would take many times as long to. */
PORTABLE float ray_fma(float a, float b, float c)
{
#if defined __CUDA_ARCH__ || defined FP_FAST_FMAF || defined __FMA__ || defined __ARM_FEATURE_FMA
    return fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

/* CUDA code is built with approximate division and roots, so these ask for correct rounding. */
PORTABLE float ray_divide(float a, float b)
{
#ifdef __CUDA_ARCH__
    return __fdiv_rn(a, b);
#else
    return a / b;
#endif
}

PORTABLE float ray_root(float a)
{
#ifdef __CUDA_ARCH__
    return __fsqrt_rn(a);
#else
    return sqrtf(a);
#endif
}

PORTABLE float ray_term(const float terms[3], float u, float v)
{
    return ray_fma(terms[0], u, ray_fma(terms[1], v, terms[2]));
}

/* Of (x, y, z), the component along the main axis, and the first and the second of the others. */
#define RAY_ALONG(axis, v) ((axis) == 0 ? (v)[0] : (axis) == 1 ? (v)[1] : (v)[2])
#define RAY_FIRST(axis, v) ((axis) == 0 ? (v)[1] : (v)[0])
#define RAY_SECOND(axis, v) ((axis) == 2 ? (v)[1] : (v)[2])

PORTABLE struct ray ray_of_pixel(const struct ray_grid *grid, const struct ray_view *view, int column,
                                 int row)
{
    const float u = ray_fma(-0.5f, (float)(grid->columns - 1), (float)column),
                v = ray_fma(-0.5f, (float)(grid->rows - 1), (float)row);
    float point[3], direction[3];
    for (int i = 0; i < 3; i++) {
        point[i] = ray_term(view->point[i], u, v);
        direction[i] = ray_term(view->direction[i], u, v);
    }
    const float x = fabsf(direction[0]), y = fabsf(direction[1]), z = fabsf(direction[2]);
    struct ray ray;
    const int axis = ray.axis = z > x && z > y ? 2 : x > y ? 0 : 1;
    const float along = RAY_ALONG(axis, direction), plane = RAY_ALONG(axis, point);
    ray.slope[0] = ray_divide(RAY_FIRST(axis, direction), along);
    ray.slope[1] = ray_divide(RAY_SECOND(axis, direction), along);
    ray.start[0] = ray_fma(-plane, ray.slope[0], RAY_FIRST(axis, point));
    ray.start[1] = ray_fma(-plane, ray.slope[1], RAY_SECOND(axis, point));

    const float along_mm = RAY_ALONG(axis, grid->voxel_mm),
                first_mm = ray.slope[0] * RAY_FIRST(axis, grid->voxel_mm),
                second_mm = ray.slope[1] * RAY_SECOND(axis, grid->voxel_mm);
    ray.step_mm = ray_root(ray_fma(first_mm, first_mm, ray_fma(second_mm, second_mm, along_mm * along_mm)));

    const int planes = RAY_ALONG(axis, grid->size);
    const float source = ray_fma(view->source_t, along, plane);
    const int behind = source <= 0 ? 0 : source < (float)planes ? (int)ceilf(source) : planes;
    ray.first_plane = along > 0 ? behind : 0;
    ray.end_plane = along > 0 ? planes : behind;
    return ray;
}

PORTABLE float ray_position(const struct ray *ray, int other_axis, float plane)
{
    return ray_fma(plane, ray->slope[other_axis], ray->start[other_axis]);
}

/* Whether z rises with the plane's index. If not, the planes are added from the last to the first. */
PORTABLE bool ray_rises(const struct ray *ray)
{
    return ray->axis == 2 || ray->slope[1] >= 0;
}

/* Bilinear interpolation. `voxels` is indexed [first other axis][second], from the floor of the position, and
 * each fraction is the position less its floor. */
PORTABLE float ray_sample(const float voxels[2][2], float first_fraction, float second_fraction)
{
    const float low = ray_fma(first_fraction, voxels[1][0] - voxels[0][0], voxels[0][0]),
                high = ray_fma(first_fraction, voxels[1][1] - voxels[0][1], voxels[0][1]);
    return ray_fma(second_fraction, high - low, low);
}

/* The weight of linear interpolation at `position` for the voxel at `index`. */
PORTABLE float ray_hat(float position, int index)
{
    const float weight = 1 - fabsf(position - (float)index);
    return weight > 0 ? weight : 0;
}

/* The share of a voxel in the ray's sample of its plane. The system matrix's element is step_mm times this,
 * and the exact transpose adds, for the views in their order and their pixels row by row,
 *
 *     voxel = ray_fma(ray_share(ray, voxel's index), ray.step_mm * pixel, voxel). */
PORTABLE float ray_share(const struct ray *ray, const int voxel[3])
{
    const int plane = RAY_ALONG(ray->axis, voxel);
    if (plane < ray->first_plane || plane >= ray->end_plane)
        return 0;
    return ray_hat(ray_position(ray, 0, (float)plane), RAY_FIRST(ray->axis, voxel)) *
           ray_hat(ray_position(ray, 1, (float)plane), RAY_SECOND(ray->axis, voxel));
}

#endif
