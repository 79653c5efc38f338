/* The transpose of FDK as a linear map from line integrals to voxels, for the gradients of programs that
 * train through a reconstruction. It takes FDK's steps backwards, on the CPU:
 *
 *     1. Each voxel inside the mask is spread over the four filtered pixels from which it was interpolated.
 *     2. The box filter over the columns and the ramp filter are symmetric, and so are applied as they are.
 *     3. Each value is weighted, and spread over the detector rows from which its row was resampled. */
#ifndef FDK_METHODS_FDK_TRANSPOSE_H
#define FDK_METHODS_FDK_TRANSPOSE_H

#include "engine/ray_operator.h"
#include "kernels/parameters.h"

/* The parameters must extend no rows, and have one lane. The volume is held in the host's memory as a whole.
 */
bool transpose_fdk(const struct parameters *parameters, struct ray_operands operands,
                   const struct resources *resources, const struct observer *observer, struct error *error);

#endif
