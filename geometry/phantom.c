#include "geometry/phantom.h"

#include "core/size.h"

#include <string.h>

/* A voxel that a surface cuts is sampled at this many points in x and in y, and integrated exactly along
 * z. */
enum { SUBSAMPLES = 8 };

/* A direction in the frame where the shape has unit radii. */
static struct vector to_unit_frame(const struct shape *shape, struct vector direction)
{
    const struct vector turned = vector_turn(direction, -to_radians(shape->turn_deg));
    const double *radii_mm = shape->radii_mm;
    return (struct vector){turned.x / radii_mm[0], turned.y / radii_mm[1], turned.z / radii_mm[2]};
}

/* |start + column * step|^2 as a polynomial in the column. */
struct quadratic {
    double constant, linear, square;
};

static struct quadratic squared_length(struct vector start, struct vector step)
{
    return (struct quadratic){vector_dot(start, start), 2 * vector_dot(start, step), vector_dot(step, step)};
}

static inline double value_at(struct quadratic q, double column)
{
    return q.constant + column * (q.linear + column * q.square);
}

/* The rays source + t (start + column step) of one row, in a shape's unit frame. */
struct fan {
    struct vector source, start, step;
};

/* A ray s + t d crosses the unit sphere for a range of t that is 2 sqrt(|d|^2 - |s x d|^2) / |d|^2 long. */
struct crossing {
    struct quadratic ray, hit; /* |d|^2, and |d|^2 - |s x d|^2 */
    struct span columns;       /* the only ones whose rays can hit the sphere */
};

static struct crossing cross_unit_sphere(const struct fan *fan, int columns)
{
    const struct quadratic ray = squared_length(fan->start, fan->step);
    const struct quadratic miss =
        squared_length(vector_cross(fan->source, fan->start), vector_cross(fan->source, fan->step));
    const struct quadratic hit = {ray.constant - miss.constant, ray.linear - miss.linear,
                                  ray.square - miss.square};
    if (hit.square >= 0)
        return (struct crossing){ray, hit, {0, columns}};
    const double discriminant = hit.linear * hit.linear - 4 * hit.square * hit.constant;
    if (discriminant <= 0)
        return (struct crossing){ray, hit, {0, 0}};
    const double middle = -hit.linear / (2 * hit.square), half = -sqrt(discriminant) / (2 * hit.square);
    return (struct crossing){ray, hit,
                             span_between((int)fmin(fmax(middle - half, 0), columns),
                                          (int)fmin(fmax(middle + half + 1, 0), columns))};
}

static void add_ellipsoid(const struct fan *fan, double per_mm, int columns, double *sums)
{
    const struct crossing crossing = cross_unit_sphere(fan, columns);
    for (int column = crossing.columns.first, end = span_end(crossing.columns); column < end; column++) {
        const double inside = value_at(crossing.hit, column);
        sums[column] += 2 * per_mm * sqrt(inside > 0 ? inside : 0) / value_at(crossing.ray, column);
    }
}

/* Unlike fmin() and fmax(), these let loops be vectorised. */
static inline double lesser(double a, double b)
{
    return a < b ? a : b;
}

static inline double greater(double a, double b)
{
    return a > b ? a : b;
}

/* Seen from above the wall is a unit circle; the end faces then cut the range of t. */
static void add_cylinder(const struct fan *fan, double per_mm, int columns, double *sums)
{
    const struct fan rays = *fan;
    struct fan flat = rays;
    flat.source.z = flat.start.z = flat.step.z = 0;
    const struct crossing crossing = cross_unit_sphere(&flat, columns);
    const double towards = -vector_dot(flat.source, flat.start),
                 towards_step = -vector_dot(flat.source, flat.step);
    for (int column = crossing.columns.first, end = span_end(crossing.columns); column < end; column++) {
        const double inverse = 1 / value_at(crossing.ray, column);
        const double middle = (towards + column * towards_step) * inverse;
        const double half = sqrt(greater(value_at(crossing.hit, column), 0)) * inverse;
        const double rise = rays.start.z + column * rays.step.z,
                     run = 1 / (fabs(rise) > 1e-100 ? rise : 1e-100);
        const double bottom = (-1 - rays.source.z) * run, top = (1 - rays.source.z) * run;
        const double length =
            lesser(middle + half, greater(bottom, top)) - greater(middle - half, lesser(bottom, top));
        sums[column] += per_mm * greater(length, 0);
    }
}

static void add_shape(const struct shape *shape, const struct fan *fan, int columns, double *sums)
{
    if (shape->kind == SHAPE_CYLINDER)
        add_cylinder(fan, shape->attenuation_per_mm, columns, sums);
    else
        add_ellipsoid(fan, shape->attenuation_per_mm, columns, sums);
}

/* The rays of an arc's row do not meet one line, so each is a fan of its own. */
static void project_arc(const struct phantom *phantom, const struct pose *pose, int columns, double row_px,
                        double *integrals)
{
    enum { RUN = 256 };
    for (int first = 0; first < columns; first += RUN) {
        const int count = int_min(RUN, columns - first);
        struct vector rays[RUN];
        for (int i = 0; i < count; i++)
            rays[i] = pose_pixel_ray(pose, first + i - (columns - 1) / 2.0, row_px);
        for (const struct shape *shape = phantom->shapes; shape < phantom->shapes + phantom->count; shape++) {
            const struct solid solid = solid_of(shape);
            struct fan fan = {.source = solid_to_unit(&solid, pose->source)};
            for (int i = 0; i < count; i++) {
                fan.start = solid_to_unit(&solid, vector_step(vector_of(shape->center_mm), 1, rays[i]));
                add_shape(shape, &fan, 1, integrals + first + i);
            }
        }
        for (int i = 0; i < count; i++)
            integrals[first + i] *= vector_length(rays[i]);
    }
}

void phantom_project_row(const struct phantom *phantom, const struct pose *pose, int columns, double row_px,
                         double *integrals)
{
    const struct vector first_ray = pose_ray(pose, -(columns - 1) / 2.0, row_px);
    memset(integrals, 0, (size_t)columns * sizeof *integrals);
    if (pose->is_arc) {
        project_arc(phantom, pose, columns, row_px, integrals);
        return;
    }
    for (int i = 0; i < phantom->count; i++) {
        const struct shape *shape = &phantom->shapes[i];
        const struct vector center = {shape->center_mm[0], shape->center_mm[1], shape->center_mm[2]};
        const struct fan fan = {to_unit_frame(shape, vector_minus(pose->source, center)),
                                to_unit_frame(shape, first_ray), to_unit_frame(shape, pose->column)};
        add_shape(shape, &fan, columns, integrals);
    }
    const struct quadratic ray = squared_length(first_ray, pose->column);
    for (int column = 0; column < columns; column++)
        integrals[column] *= sqrt(value_at(ray, column));
}

struct solid solid_of(const struct shape *shape)
{
    const double cosine = cos(to_radians(shape->turn_deg)), sine = sin(to_radians(shape->turn_deg));
    const double a = shape->radii_mm[0], b = shape->radii_mm[1];
    return (struct solid){shape,
                          {{cosine / a, sine / a}, {-sine / b, cosine / b}},
                          {hypot(a * cosine, b * sine), hypot(a * sine, b * cosine), shape->radii_mm[2]},
                          fmin(a, b)};
}

static enum side side_of(double squared_radius, double margin)
{
    if (squared_radius > (1 + margin) * (1 + margin))
        return SIDE_OUTSIDE;
    return margin < 1 && squared_radius < (1 - margin) * (1 - margin) ? SIDE_INSIDE : SIDE_NEAR;
}

enum side solid_side(const struct solid *solid, struct vector unit, struct reach reach)
{
    const double across = reach.across_mm / solid->least_radius_mm,
                 along = reach.along_mm / solid->half_extent_mm[2];
    if (solid->shape->kind == SHAPE_ELLIPSOID)
        return side_of(vector_dot(unit, unit), greater(across, along));
    const enum side wall = side_of(unit.x * unit.x + unit.y * unit.y, across),
                    ends = side_of(unit.z * unit.z, along);
    return wall < ends ? wall : ends;
}

double solid_share(const struct solid *solid, struct vector middle, const double voxel_mm[3])
{
    const struct vector unit = solid_to_unit(solid, middle);
    const bool is_cylinder = solid->shape->kind == SHAPE_CYLINDER;
    /* A spheroid holds a box if its half-axes are the root of 3 times the box's. */
    const struct reach corners = {0.87 * greater(voxel_mm[0], voxel_mm[1]), 0.87 * voxel_mm[2]};
    const enum side side = solid_side(solid, unit, corners);
    if (side != SIDE_NEAR)
        return side == SIDE_INSIDE;
    const double half_z = voxel_mm[2] / 2 / solid->half_extent_mm[2];
    double sum = 0;
    for (int j = 0; j < SUBSAMPLES; j++)
        for (int i = 0; i < SUBSAMPLES; i++) {
            const double x = ((i + 0.5) / SUBSAMPLES - 0.5) * voxel_mm[0],
                         y = ((j + 0.5) / SUBSAMPLES - 0.5) * voxel_mm[1];
            const double u = unit.x + solid->to_unit[0][0] * x + solid->to_unit[0][1] * y;
            const double v = unit.y + solid->to_unit[1][0] * x + solid->to_unit[1][1] * y;
            const double left = greater(1 - u * u - v * v, 0), height = is_cylinder ? left > 0 : sqrt(left);
            sum += greater(lesser(unit.z + half_z, height) - greater(unit.z - half_z, -height), 0);
        }
    return sum / (2 * half_z * SUBSAMPLES * SUBSAMPLES);
}

double solid_distance_mm(const struct solid *solid, struct vector unit, double *normal_z)
{
    const double *radii_mm = solid->shape->radii_mm;
    if (solid->shape->kind == SHAPE_CYLINDER)
        unit.z = 0;
    const struct vector normal = {unit.x / radii_mm[0], unit.y / radii_mm[1], unit.z / radii_mm[2]};
    const double radius = vector_length(unit), slope = vector_length(normal);
    *normal_z = slope > 0 ? normal.z / slope : 0;
    return slope > 0 ? (radius - 1) * radius / slope : -solid->least_radius_mm;
}
