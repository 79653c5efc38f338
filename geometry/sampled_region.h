/* The part of the field of view that no view loses over the detector's top or bottom. It narrows away from
 * the axis, and only there can a reconstruction be right. */
#ifndef FDK_GEOMETRY_SAMPLED_REGION_H
#define FDK_GEOMETRY_SAMPLED_REGION_H

#include "geometry/orbit.h"

/* Heights on the axis and at the field's rim; between the two they change in proportion. */
struct sampled_region {
    double radius_mm;
    double bottom_mm[2], top_mm[2];
};

struct sampled_region sampled_region_measure(const struct pose *poses, int count, int rows, double radius_mm);

/* How far from the axis every view sees at this height; negative if not even the axis is seen. */
double sampled_region_radius_mm(const struct sampled_region *sampled_region, double height_mm);

/* The cylinder of that radius. Its top may lie below its bottom. */
struct field_of_view sampled_region_cylinder(const struct sampled_region *sampled_region, double radius_mm);

#endif
