/* The fast near-transpose of the forward projector: FDK's pipeline and backprojector, with other weights and
 * no ramp filter.
 *
 * At depth t, which is 1 on the detector, each ray stands for a beam with the cross-section t^2 |(c x r) . d|
 * / |d|. Here c and r are the steps to the next column and row, and d leads from the source to the pixel. The
 * lengths of all rays within a voxel of volume V add up to V over that cross-section, so
 *
 *     (A^T p)(x) = sum over views of  V |d| / (|(c x r) . d| t^2)  p(u, v)
 *
 * wherever p is smooth. A voxel that is wider than a pixel gathers many rays, so p is first averaged over its
 * width. */
#ifndef FDK_METHODS_ADJOINT_H
#define FDK_METHODS_ADJOINT_H

#include "geometry/footprint.h"
#include "kernels/parameters.h"
#include "kernels/ray_parameters.h"

struct adjoint {
    struct parameters parameters;
    struct footprint footprint;
    struct pose *poses;
    double limit; /* on the magnitude of the values for which the parameters are scaled */
};

/* False if part of the grid lies beside or behind a source, or so close that the rays there are far from
 * parallel. */
bool adjoint_applies(const struct ray_problem *problem);

/* With `accepts_near`, voxels may share a texture fetch that misplaces their samples by up to NEAR_PX. Free
 * the result whether or not this succeeds. */
bool adjoint_prepare(const struct ray_problem *problem, bool accepts_near, struct adjoint *adjoint,
                     struct error *error);
void adjoint_free(struct adjoint *adjoint);

/* The limit by which values of up to that magnitude are scaled for half floats. It is a power of four, so
 * that they round alike at every magnitude. */
double adjoint_limit_for(float largest);

/* Scales the parameters so that half floats can hold projections of that greatest magnitude. */
void adjoint_set_input(struct adjoint *adjoint, enum sample_type type, float largest);

#endif
