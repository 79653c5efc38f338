/* Adds a smooth field (kernels/smooth_field.h) to the voxels of a slab on the CPU. */
#ifndef FDK_KERNELS_CPU_SMOOTH_FIELD_H
#define FDK_KERNELS_CPU_SMOOTH_FIELD_H

#include "kernels/parameters.h"

/* Takes the voxels of line y that lie inside the mask. `voxels` holds the whole of those slices. */
void smooth_field_add_line(const struct parameters *parameters, const float *field, int y, struct span slices,
                           float *voxels);

#endif
