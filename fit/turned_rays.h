/* Compares opposite rays about an upright axis and about one that runs along the images' rows. */
#ifndef FDK_FIT_TURNED_RAYS_H
#define FDK_FIT_TURNED_RAYS_H

#include "fit/fit.h"

/* For the best place of each axis: 1 less the correlation of opposite rays, or 1 if that could be chance. */
struct axis_misfits {
    double upright, lying;
};

bool turned_rays_compare(const struct fit_scan *checked, struct axis_misfits *misfits, struct error *error);

#endif
