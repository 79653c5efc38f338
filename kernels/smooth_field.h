/* A smooth field of attenuation that is added to the volume, as a coarse table in the world's frame. Its
 * points lie closer together near the axis: evenly in the square root of |x| and of |y|. Beyond the table,
 * its border is repeated. */
#ifndef FDK_KERNELS_SMOOTH_FIELD_H
#define FDK_KERNELS_SMOOTH_FIELD_H

#include "core/grid.h"
#include "kernels/interval.h"

/* All zeros if there is no field. */
struct field_shape {
    int side, levels; /* the values are [level][y][x]; the side is odd */
    double radius_mm, first_mm, level_mm;
};

static inline uint64_t field_shape_bytes(const struct field_shape *shape)
{
    return size_times3((uint64_t)shape->side * (uint64_t)shape->side, (uint64_t)shape->levels, sizeof(float));
}

/* The x or the y of a point of the table. */
static inline double field_point_mm(const struct field_shape *shape, int index)
{
    const double root = 2.0 * index / (shape->side - 1) - 1;
    return root * fabs(root) * shape->radius_mm;
}

PORTABLE struct interval field_across(const struct field_shape *shape, double position_mm)
{
    const float share = (float)position_mm / (float)shape->radius_mm;
    return interval_at((copysignf(sqrtf(fabsf(share)), share) + 1) * 0.5f * (float)(shape->side - 1),
                       shape->side);
}

PORTABLE struct interval field_up(const struct field_shape *shape, double z_mm)
{
    return interval_at((float)(z_mm - shape->first_mm) / (float)shape->level_mm, shape->levels);
}

/* Interpolated in z and y, at one of the table's x. */
PORTABLE float field_on_line(const struct field_shape *shape, const float *values, int x, struct interval y,
                             struct interval z)
{
    const float *below = values + (size_t)z.first * shape->side * shape->side + x,
                *above = values + (size_t)z.second * shape->side * shape->side + x;
    const int front = y.first * shape->side, back = y.second * shape->side;
    return between(between(below[front], above[front], z.share), between(below[back], above[back], z.share),
                   y.share);
}

PORTABLE float field_at(const struct field_shape *shape, const float *values, struct interval x,
                        struct interval y, struct interval z)
{
    return between(field_on_line(shape, values, x.first, y, z), field_on_line(shape, values, x.second, y, z),
                   x.share);
}

enum { MOST_FIELD_SIDE = 65 };

#endif
