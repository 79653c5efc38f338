#include "geometry/sampled_region.h"

struct sampled_region sampled_region_measure(const struct pose *poses, int count, int rows, double radius_mm)
{
    struct sampled_region sampled_region = {radius_mm, {-INFINITY, -INFINITY}, {INFINITY, INFINITY}};
    for (int i = 0; i < count; i++) {
        const struct projector projector = pose_projector(&poses[i]);
        double height_mm[2], rise_mm[2];
        for (int end = 0; end < 2; end++) {
            /* The plane through the source and the middle of the first row, or the last. */
            const struct vector normal =
                vector_step(projector.rows[1], (0.5 - end) * (rows - 1), projector.rows[2]);
            height_mm[end] = vector_dot(normal, projector.source) / normal.z;
            rise_mm[end] = radius_mm * hypot(normal.x, normal.y) / fabs(normal.z);
        }
        const int top = height_mm[1] > height_mm[0];
        for (int rim = 0; rim < 2; rim++) {
            sampled_region.bottom_mm[rim] =
                fmax(sampled_region.bottom_mm[rim], height_mm[!top] + rim * rise_mm[!top]);
            sampled_region.top_mm[rim] =
                fmin(sampled_region.top_mm[rim], height_mm[top] - rim * rise_mm[top]);
        }
    }
    return sampled_region;
}

double sampled_region_radius_mm(const struct sampled_region *sampled_region, double height_mm)
{
    const double slack_mm = 1e-9 * sampled_region->radius_mm;
    const double above_mm = height_mm - sampled_region->bottom_mm[0] + slack_mm,
                 below_mm = sampled_region->top_mm[0] - height_mm + slack_mm;
    if (above_mm < 0 || below_mm < 0)
        return -1;
    const double share = fmin(above_mm / (sampled_region->bottom_mm[1] - sampled_region->bottom_mm[0]),
                              below_mm / (sampled_region->top_mm[0] - sampled_region->top_mm[1]));
    return sampled_region->radius_mm * fmin(share, 1);
}

struct field_of_view sampled_region_cylinder(const struct sampled_region *sampled_region, double radius_mm)
{
    const double share = radius_mm / sampled_region->radius_mm;
    return (struct field_of_view){
        radius_mm,
        sampled_region->bottom_mm[0] + share * (sampled_region->bottom_mm[1] - sampled_region->bottom_mm[0]),
        sampled_region->top_mm[0] + share * (sampled_region->top_mm[1] - sampled_region->top_mm[0])};
}
