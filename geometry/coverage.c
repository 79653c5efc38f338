#include "geometry/coverage.h"

#include "geometry/stack.h"

/* A voxel that lies on the edge itself counts as seen, whatever the rounding. */
static const double EDGE_SLACK_PX = 0.05;

/* z = height_mm + rise . (x, y) */
struct plane {
    double height_mm;
    struct vector rise;
};

static struct plane plane_of_row(const struct pose *pose, double row_px)
{
    const struct projector projector = pose_projector(pose);
    const struct vector normal = vector_step(projector.rows[1], -row_px, projector.rows[2]);
    return (struct plane){vector_dot(normal, projector.source) / normal.z,
                          {-normal.x / normal.z, -normal.y / normal.z, 0}};
}

static struct edge_plane edge_of(const struct pose *poses, const struct orbit *orbit, int rows, bool is_top)
{
    const double outwards = is_top ? 1 : -1;
    double tightest_mm = INFINITY, slope = 0;
    struct vector sum = {0, 0, 0};
    for (int view = 0; view < orbit->view_count; view++) {
        const double side = poses[view].row.z > 0 ? outwards : -outwards;
        const struct plane plane = plane_of_row(&poses[view], side * (rows / 2.0 + EDGE_SLACK_PX));
        tightest_mm = fmin(tightest_mm, outwards * plane.height_mm);
        slope = fmax(slope, vector_length(plane.rise));
        sum = vector_step(sum, -outwards,
                          vector_turn(plane.rise, orbit->arc_rad / 2 - orbit->views[view].position_rad));
    }
    const double angle_rad = atan2(sum.y, sum.x);
    return (struct edge_plane){outwards * tightest_mm, slope, {cos(angle_rad), sin(angle_rad)}};
}

static double row_height_mm(const struct pose *pose, double row_px)
{
    return fabs(plane_of_row(pose, row_px + 0.5).height_mm - plane_of_row(pose, row_px - 0.5).height_mm);
}

/* A stack ends in the cones of its outer parts, taken for full turns. A helix's field has flat ends. */
static struct coverage coverage_of_tall_orbit(const struct orbit *orbit)
{
    const bool has_cones = orbit->kind == ORBIT_STACK;
    struct coverage coverage = {.edges = {{orbit->field.bottom_mm, has_cones * orbit->edge_slopes[0], {1, 0}},
                                          {orbit->field.top_mm, has_cones * orbit->edge_slopes[1], {1, 0}}},
                                .cos_half_arc = -1,
                                .source_radius_mm = orbit->radius_mm,
                                .row_mm = orbit_row_mm(orbit),
                                .core = orbit->core};
    for (int part = 0; part + 1 < orbit->part_count; part++) {
        const struct orbit *lower = &orbit->parts[part], *upper = lower + 1;
        if (stack_seam_is_narrow(orbit, part))
            coverage.seams[coverage.seam_count++] =
                (struct narrow_seam){lower->height_mm + orbit->seen.top_mm,
                                     upper->height_mm + orbit->seen.bottom_mm,
                                     {fmin(lower->field.top_mm, upper->field.bottom_mm),
                                      fmax(lower->field.top_mm, upper->field.bottom_mm)}};
    }
    return coverage;
}

struct coverage coverage_measure(const struct orbit *orbit)
{
    if (orbit->kind != ORBIT_CIRCLE)
        return coverage_of_tall_orbit(orbit);
    const struct pose *poses = orbit->poses;
    const int rows = orbit->rows;
    return (struct coverage){.edges = {edge_of(poses, orbit, rows, false), edge_of(poses, orbit, rows, true)},
                             .cos_half_arc = orbit->is_closed ? -1 : cos(orbit->arc_rad / 2),
                             .sin_half_arc = sin(orbit->arc_rad / 2),
                             .source_radius_mm = orbit->radius_mm,
                             .core = orbit->core,
                             .row_mm =
                                 fmax(row_height_mm(poses, -rows / 2.0), row_height_mm(poses, rows / 2.0))};
}

struct height_range coverage_inside_edges(const struct coverage *coverage, double radius_mm)
{
    const struct edge_plane *bottom = &coverage->edges[0], *top = &coverage->edges[1];
    const double margin_mm = coverage->row_mm * (1 + radius_mm / coverage->source_radius_mm);
    return coverage_limit_to_core(
        coverage, 0, 0,
        (struct height_range){bottom->height_mm + bottom->slope * radius_mm + margin_mm,
                              top->height_mm - top->slope * radius_mm - margin_mm});
}

struct sampled_region sampled_region_measure(const struct orbit *orbit, double radius_mm)
{
    if (orbit->kind != ORBIT_CIRCLE) {
        const struct coverage coverage = coverage_of_tall_orbit(orbit);
        const struct height_range axis = coverage_at(&coverage, 0, 0),
                                  rim = coverage_at(&coverage, radius_mm, 0);
        const double margin_mm = coverage.row_mm / 2;
        return (struct sampled_region){radius_mm,
                                       {axis.bottom_mm + margin_mm, rim.bottom_mm + margin_mm},
                                       {axis.top_mm - margin_mm, rim.top_mm - margin_mm}};
    }
    const struct pose *poses = orbit->poses;
    const int count = orbit->view_count, rows = orbit->rows;
    struct sampled_region region = {radius_mm, {-INFINITY, -INFINITY}, {INFINITY, INFINITY}};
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
            region.bottom_mm[rim] = fmax(region.bottom_mm[rim], height_mm[!top] + rim * rise_mm[!top]);
            region.top_mm[rim] = fmin(region.top_mm[rim], height_mm[top] - rim * rise_mm[top]);
        }
    }
    return region;
}

double sampled_region_radius_mm(const struct sampled_region *region, double height_mm)
{
    const double slack_mm = 1e-9 * region->radius_mm;
    const double above_mm = height_mm - region->bottom_mm[0] + slack_mm,
                 below_mm = region->top_mm[0] - height_mm + slack_mm;
    if (above_mm < 0 || below_mm < 0)
        return -1;
    const double share = fmin(above_mm / fabs(region->bottom_mm[1] - region->bottom_mm[0]),
                              below_mm / fabs(region->top_mm[0] - region->top_mm[1]));
    return region->radius_mm * fmin(share, 1);
}

struct field_of_view sampled_region_cylinder(const struct sampled_region *region, double radius_mm)
{
    const double share = radius_mm / region->radius_mm;
    return (struct field_of_view){
        radius_mm, region->bottom_mm[0] + share * (region->bottom_mm[1] - region->bottom_mm[0]),
        region->top_mm[0] + share * (region->top_mm[1] - region->top_mm[0])};
}
