/* Vectors in three dimensions, and angles. */
#ifndef FDK_CORE_VECTOR_H
#define FDK_CORE_VECTOR_H

#include <math.h>

struct vector {
    double x, y, z;
};

static inline struct vector vector_of(const double numbers[3])
{
    return (struct vector){numbers[0], numbers[1], numbers[2]};
}

static inline double to_radians(double angle_deg)
{
    return angle_deg * (M_PI / 180);
}

static inline double to_degrees(double angle_rad)
{
    return angle_rad * (180 / M_PI);
}

static inline struct vector vector_scale(struct vector a, double factor)
{
    return (struct vector){a.x * factor, a.y * factor, a.z * factor};
}

/* a + factor b */
static inline struct vector vector_step(struct vector a, double factor, struct vector b)
{
    return (struct vector){a.x + factor * b.x, a.y + factor * b.y, a.z + factor * b.z};
}

static inline struct vector vector_minus(struct vector a, struct vector b)
{
    return vector_step(a, -1, b);
}

static inline double vector_dot(struct vector a, struct vector b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline struct vector vector_cross(struct vector a, struct vector b)
{
    return (struct vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static inline double vector_length(struct vector a)
{
    return sqrt(vector_dot(a, a));
}

/* Counter-clockwise about z, seen from above. */
static inline struct vector vector_turn(struct vector a, double angle_rad)
{
    const double cosine = cos(angle_rad), sine = sin(angle_rad);
    return (struct vector){cosine * a.x - sine * a.y, sine * a.x + cosine * a.y, a.z};
}

#endif
