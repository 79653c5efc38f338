/* Locates the rotation axis on any orbit. */
#ifndef FDK_FIT_ORBITS_AXIS_H
#define FDK_FIT_ORBITS_AXIS_H

#include "align/locate.h"

/* Sets the request's `locate` if the orbit is no level circle. A stack's axis is that of one of its circles.
 * Those of a helix and of laminography are fitted by fit/orbits/consistency.h. */
bool orbit_axis_choose_locator(struct align_request *request, struct error *error);

#endif
