/* The filter of Katsevich's exact formula for a helix. */
#ifndef FDK_METHODS_FDK_KATSEVICH_H
#define FDK_METHODS_FDK_KATSEVICH_H

#include "kernels/parameters.h"

/* The pose midway between a view and the one before, with which it is backprojected. */
struct pose katsevich_middle_pose(const struct orbit *orbit, const struct pose *poses, int view);

/* Chooses the kappa lines for voxels up to `radius_mm` from the axis. The kept columns and the room for
 * extension must be set. */
void katsevich_choose_lines(const struct orbit *orbit, double radius_mm, struct parameters *parameters);

/* Turns the parameters' spectrum and weights, which are FDK's, into those of this formula. `stored_scale` is
 * the factor on the filtered values. */
bool katsevich_prepare(const struct orbit *orbit, const struct pose *poses, double stored_scale,
                       struct parameters *parameters, struct error *error);

#endif
