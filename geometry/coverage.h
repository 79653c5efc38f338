/* The fully sampled region: how far along the rotation axis a point may lie and still project onto the
 * detector in every view.
 *
 * The detector's first and last rows each span a plane with the source, and a view measures what lies between
 * the two. The beam is narrower near the source, so the region that all views measure ends in two cones.
 *
 * A voxel outside it cannot be recovered by giving more weight to the views that do measure it. A fan's
 * redundancy weights must be applied before the ramp filter; applied after it, they leave errors of up to 2 r
 * / (pi R) of the sample's attenuation, at radius r of an orbit of radius R. */
#ifndef FDK_GEOMETRY_COVERAGE_H
#define FDK_GEOMETRY_COVERAGE_H

#include "core/portable.h"
#include "geometry/orbit.h"

/* The plane through the source and the detector's bottom or top edge, in the view that restricts the region
 * most. */
struct edge_plane {
    double height_mm;    /* on the axis */
    double slope;        /* towards the source's plane, in its steepest direction */
    double direction[2]; /* that direction, for the view in the middle of the arc */
};

/* Where two parts of a stack overlap too little to be joined out to the rim. Each part's edge limits the
 * slices to which it contributes. */
struct narrow_seam {
    double lower_edge_mm, upper_edge_mm; /* on the axis: the top of the lower part, the bottom of the upper */
    struct height_range blended;
};

struct coverage {
    struct edge_plane edges[2]; /* bottom, top */
    double cos_half_arc, sin_half_arc;
    double source_radius_mm;
    double row_mm;             /* a row's height on the axis */
    struct field_of_view core; /* as in struct orbit */
    struct narrow_seam seams[MOST_NARROW_SEAMS];
    int seam_count;
};

struct coverage coverage_measure(const struct orbit *orbit);

/* The heights at which every point within `radius_mm` of the axis projects at least a row inside the edges,
 * and lies outside the faulty part of the core. */
struct height_range coverage_inside_edges(const struct coverage *coverage, double radius_mm);

/* How much nearer to the source's plane an edge lies at (x, y) than on the axis, in the worst view of the
 * arc. */
PORTABLE double coverage_loss_mm(const struct coverage *coverage, const struct edge_plane *edge, double x_mm,
                                 double y_mm)
{
    const double radius_mm = sqrt(x_mm * x_mm + y_mm * y_mm);
    const double along_mm = x_mm * edge->direction[0] + y_mm * edge->direction[1];
    const double across_mm = fabs(x_mm * edge->direction[1] - y_mm * edge->direction[0]);
    const bool faces_arc = coverage->cos_half_arc <= -1 || along_mm >= radius_mm * coverage->cos_half_arc;
    return edge->slope *
           (faces_arc ? radius_mm : along_mm * coverage->cos_half_arc + across_mm * coverage->sin_half_arc);
}

PORTABLE struct height_range coverage_at(const struct coverage *coverage, double x_mm, double y_mm)
{
    const struct edge_plane *bottom = &coverage->edges[0], *top = &coverage->edges[1];
    const struct height_range range = {bottom->height_mm + coverage_loss_mm(coverage, bottom, x_mm, y_mm),
                                       top->height_mm - coverage_loss_mm(coverage, top, x_mm, y_mm)};
    return range;
}

/* Restricts the heights of a point that lies in an offset detector's core; see struct orbit. */
PORTABLE struct height_range coverage_limit_to_core(const struct coverage *coverage, double x_mm, double y_mm,
                                                    struct height_range range)
{
    const struct field_of_view *core = &coverage->core;
    if (x_mm * x_mm + y_mm * y_mm < core->radius_mm * core->radius_mm) {
        range.bottom_mm = fmax(range.bottom_mm, core->bottom_mm);
        range.top_mm = fmin(range.top_mm, core->top_mm);
    }
    return range;
}

/* Whether a point within the field's radius is fully sampled. Only this function knows of a stack's seams. */
PORTABLE bool coverage_holds(const struct coverage *coverage, double x_mm, double y_mm, double z_mm)
{
    const struct height_range range =
        coverage_limit_to_core(coverage, x_mm, y_mm, coverage_at(coverage, x_mm, y_mm));
    bool holds = z_mm >= range.bottom_mm && z_mm <= range.top_mm;
    for (int i = 0; holds && i < coverage->seam_count; i++) {
        const struct narrow_seam *seam = &coverage->seams[i];
        holds = (z_mm >= seam->blended.top_mm ||
                 z_mm <= seam->lower_edge_mm - coverage_loss_mm(coverage, &coverage->edges[1], x_mm, y_mm)) &&
                (z_mm <= seam->blended.bottom_mm ||
                 z_mm >= seam->upper_edge_mm + coverage_loss_mm(coverage, &coverage->edges[0], x_mm, y_mm));
    }
    return holds;
}

/* A simpler, rotationally symmetric bound on the same region, which ends at the middle of the outermost rows.
 * It serves to place and judge phantoms. Index 0 is the height on the axis and index 1 that at `radius_mm`;
 * between them the height is linear in the radius. */
struct sampled_region {
    double radius_mm;
    double bottom_mm[2], top_mm[2];
};

struct sampled_region sampled_region_measure(const struct orbit *orbit, double radius_mm);

/* The region's radius at this height; negative above and below it. */
double sampled_region_radius_mm(const struct sampled_region *region, double height_mm);

/* The tallest cylinder of that radius inside the region. If there is none, its top lies below its bottom. */
struct field_of_view sampled_region_cylinder(const struct sampled_region *region, double radius_mm);

#endif
