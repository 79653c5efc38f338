/* Forward projection and its transpose in plain C: the definition that the faster kernels are tested against.
 */
#include "kernels/cpu/ray_tile.h"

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

void ray_transpose_plain(const struct ray_tile *tile, const struct voxel_box *box)
{
    ray_transpose_tile(tile, box);
}
