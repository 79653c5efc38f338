#include "core/phantom.h"

#include <string.h>

void phantom_shepp_logan(double radius_mm, double height_mm, double skull_per_mm,
                         struct ellipsoid ellipsoids[SHEPP_LOGAN_ELLIPSOIDS])
{
    /* The shapes of Kak and Slaney's 3D phantom, with the higher contrasts that are usual for display. */
    static const struct ellipsoid unit[SHEPP_LOGAN_ELLIPSOIDS] = {
        {{0, 0, 0}, {0.69, 0.92, 0.9}, 0, 1},
        {{0, 0, 0}, {0.6624, 0.874, 0.88}, 0, -0.8},
        {{-0.22, 0, -0.25}, {0.41, 0.16, 0.21}, 108, -0.2},
        {{0.22, 0, -0.25}, {0.31, 0.11, 0.22}, 72, -0.2},
        {{0, 0.35, -0.25}, {0.21, 0.25, 0.5}, 0, 0.2},
        {{0, 0.1, -0.25}, {0.046, 0.046, 0.046}, 0, 0.2},
        {{-0.08, -0.65, -0.25}, {0.046, 0.023, 0.02}, 0, 0.1},
        {{0.06, -0.65, -0.25}, {0.046, 0.023, 0.02}, 90, 0.1},
        {{0.06, -0.105, 0.625}, {0.056, 0.04, 0.1}, 90, 0.2},
        {{0, 0.1, 0.625}, {0.056, 0.056, 0.1}, 0, -0.2},
    };
    for (int i = 0; i < SHEPP_LOGAN_ELLIPSOIDS; i++) {
        ellipsoids[i] = unit[i];
        for (int axis = 0; axis < 3; axis++) {
            ellipsoids[i].center_mm[axis] *= radius_mm;
            ellipsoids[i].radii_mm[axis] *= radius_mm;
        }
        ellipsoids[i].center_mm[2] += height_mm;
        ellipsoids[i].attenuation_per_mm *= skull_per_mm;
    }
}

/* A direction in the frame where the ellipsoid is the unit sphere. */
static struct vector to_unit_sphere(const struct ellipsoid *ellipsoid, struct vector direction)
{
    const struct vector turned = vector_turn(direction, -to_radians(ellipsoid->turn_deg));
    const double *radii_mm = ellipsoid->radii_mm;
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

/* A ray s + t d crosses the unit sphere for a range of t that is 2 sqrt(|d|^2 - |s x d|^2) / |d|^2 long. */
static void add_chords(const struct ellipsoid *ellipsoid, const struct pose *pose, struct vector first_ray,
                       int columns, double *sums)
{
    const struct vector center = {ellipsoid->center_mm[0], ellipsoid->center_mm[1], ellipsoid->center_mm[2]};
    const struct vector source = to_unit_sphere(ellipsoid, vector_minus(pose->source, center));
    const struct vector start = to_unit_sphere(ellipsoid, first_ray),
                        step = to_unit_sphere(ellipsoid, pose->column);
    const struct quadratic ray = squared_length(start, step);
    const struct quadratic miss = squared_length(vector_cross(source, start), vector_cross(source, step));
    const struct quadratic hit = {ray.constant - miss.constant, ray.linear - miss.linear,
                                  ray.square - miss.square};

    /* Only the columns between the roots see the ellipsoid. */
    int first = 0, end = columns;
    if (hit.square < 0) {
        const double discriminant = hit.linear * hit.linear - 4 * hit.square * hit.constant;
        if (discriminant <= 0)
            return;
        const double middle = -hit.linear / (2 * hit.square), half = -sqrt(discriminant) / (2 * hit.square);
        first = (int)fmin(fmax(middle - half, 0), columns);
        end = (int)fmin(fmax(middle + half + 1, 0), columns);
    }
    const double weight = 2 * ellipsoid->attenuation_per_mm;
    for (int column = first; column < end; column++) {
        const double inside = value_at(hit, column);
        sums[column] += weight * sqrt(inside > 0 ? inside : 0) / value_at(ray, column);
    }
}

void phantom_project_row(const struct ellipsoid *ellipsoids, int count, const struct pose *pose, int columns,
                         double row_px, double *integrals)
{
    const struct vector first_ray = pose_ray(pose, -(columns - 1) / 2.0, row_px);
    memset(integrals, 0, (size_t)columns * sizeof *integrals);
    for (int i = 0; i < count; i++)
        add_chords(&ellipsoids[i], pose, first_ray, columns, integrals);
    const struct quadratic ray = squared_length(first_ray, pose->column);
    for (int column = 0; column < columns; column++)
        integrals[column] *= sqrt(value_at(ray, column));
}
