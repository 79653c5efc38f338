#include "geometry/orbit.h"

#include <stdlib.h>

void orbit_free(struct orbit *orbit)
{
    for (int part = 0; part < orbit->part_count; part++)
        orbit_free(&orbit->parts[part]);
    free(orbit->parts);
    free(orbit->poses);
    free(orbit->views);
    free(orbit->by_angle);
    *orbit = (struct orbit){0};
}

double orbit_axis_depth(const struct orbit *orbit, const struct pose *pose)
{
    const struct projector projector = pose_projector(pose);
    return projector_map(&projector, orbit_axis_point(orbit, pose)).depth;
}
