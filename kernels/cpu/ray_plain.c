/* Forward projection and its transpose in plain C: the definition that the faster kernels are tested against.
 */
#include "kernels/cpu/ray_tile.h"

static float greater_of(float a, float b)
{
    return a > b ? a : b;
}

static float lesser_of(float a, float b)
{
    return a < b ? a : b;
}

/* The planes in which a ray may have a sample in the box. Along the main axis the range is exact. A slope of
 * 0 gives infinite bounds, which is right. */
static struct span box_planes(const struct box_frame *frame, const struct ray *ray)
{
    float low = greater_of((float)ray->first_plane, frame->low[2]);
    float high = lesser_of((float)ray->end_plane, frame->high[2]);
    for (int i = 0; i < 2; i++) {
        const float inverse = 1 / ray->slope[i], one = (frame->low[i] - BOX_MARGIN - ray->start[i]) * inverse,
                    other = (frame->high[i] + BOX_MARGIN - ray->start[i]) * inverse;
        low = greater_of(lesser_of(one, other), low);
        high = lesser_of(greater_of(one, other) + 1, high);
    }
    const int first = (int)lesser_of(low, frame->high[2]), end = (int)greater_of(high, 0);
    return (struct span){first, end > first ? end - first : 0};
}

static bool box_holds(const struct box_frame *frame, float first, float second)
{
    return (first >= frame->low[0]) & (first < frame->high[0]) & (second >= frame->low[1]) &
           (second < frame->high[1]);
}

/* Of the voxel at or below a sample, along both other axes. */
static int box_sample_offset(const struct box_frame *frame, int first, int second, int plane)
{
    return (first - frame->origins[0]) * frame->strides[0] +
           (second - frame->origins[1]) * frame->strides[1] + (plane - frame->origins[2]) * frame->strides[2];
}

/* floorf() is a library call unless the processor is known to have the instruction. */
static int floor_of(float position)
{
    const int whole = (int)position;
    return whole - (position < (float)whole);
}

static float add_ray(const struct ray *ray, const struct box_frame *frame, const float *voxels, float sum)
{
    const struct span planes = box_planes(frame, ray);
    const int step = ray_rises(ray) ? 1 : -1, *strides = frame->strides;
    for (int i = 0, plane = step > 0 ? planes.first : span_end(planes) - 1; i < planes.count;
         i++, plane += step) {
        const float first = ray_position(ray, 0, (float)plane), second = ray_position(ray, 1, (float)plane);
        if (!box_holds(frame, first, second))
            continue;
        const int a = floor_of(first), b = floor_of(second);
        const float *voxel = voxels + box_sample_offset(frame, a, b, plane);
        const float around[2][2] = {{voxel[0], voxel[strides[1]]},
                                    {voxel[strides[0]], voxel[strides[0] + strides[1]]}};
        sum = ray_fma(ray->step_mm, ray_sample(around, first - (float)a, second - (float)b), sum);
    }
    return sum;
}

void ray_project_plain(const struct ray_tile *tile, const struct voxel_box *slab)
{
    const struct box_frame frames[3] = {box_frame_of(slab, 0, true), box_frame_of(slab, 1, true),
                                        box_frame_of(slab, 2, true)};
    for (int column = tile->columns.first; column < span_end(tile->columns); column++) {
        float *pixel = tile->pixels + column;
        for (int row = 0; row < tile->rows.count; row++) {
            const struct ray ray = ray_of_pixel(tile->grid, tile->view, column, tile->rows.first + row);
            const ptrdiff_t at = (ptrdiff_t)row * tile->grid->columns;
            pixel[at] = add_ray(&ray, &frames[ray.axis], slab->voxels, pixel[at]);
        }
    }
}

static void spread_ray(const struct ray *ray, const struct box_frame *frame, float pixel, float *voxels)
{
    const struct span planes = box_planes(frame, ray);
    const float value = ray->step_mm * pixel;
    for (int plane = planes.first; plane < span_end(planes); plane++) {
        const float first = ray_position(ray, 0, (float)plane), second = ray_position(ray, 1, (float)plane);
        if (!box_holds(frame, first, second))
            continue;
        const int a = floor_of(first), b = floor_of(second);
        for (int i = a; i <= a + 1; i++)
            for (int j = b; j <= b + 1; j++) {
                float *voxel = voxels + box_sample_offset(frame, i, j, plane);
                *voxel = ray_fma(ray_hat(first, i) * ray_hat(second, j), value, *voxel);
            }
    }
}

void ray_transpose_plain(const struct ray_tile *tile, const struct voxel_box *box)
{
    const struct box_frame frames[3] = {box_frame_of(box, 0, false), box_frame_of(box, 1, false),
                                        box_frame_of(box, 2, false)};
    const float *pixels = tile->pixels;
    for (int row = tile->rows.first; row < span_end(tile->rows); row++, pixels += tile->grid->columns)
        for (int column = tile->columns.first; column < span_end(tile->columns); column++) {
            const struct ray ray = ray_of_pixel(tile->grid, tile->view, column, row);
            spread_ray(&ray, &frames[ray.axis], pixels[column], box->voxels);
        }
}
