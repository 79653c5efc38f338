/* Tells the kinds of orbit apart by the sources' heights, and measures each. */
#ifndef FDK_GEOMETRY_ORBIT_ANALYSIS_H
#define FDK_GEOMETRY_ORBIT_ANALYSIS_H

#include "geometry/orbit.h"

/* Refuses other orbits, and detectors that the axis misses. */
bool orbit_analyse(const struct pose *poses, int count, int columns, int rows, struct orbit *orbit,
                   struct error *error);

#endif
