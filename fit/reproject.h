/* Reconstructs a coarse stack, projects the volume again, and measures what it fails to explain. It always
 * runs on the CPU, so its results depend neither on the run's devices nor on the threads or the memory. */
#ifndef FDK_FIT_REPROJECT_H
#define FDK_FIT_REPROJECT_H

#include "fit/coarse.h"

/* Fills `reprojected`, which has the stack's size, for every image: also for those that are left out of the
 * volume. `is_left_out` may be NULL. Poses that are no orbit are refused with ERROR_REFUSED. */
bool reproject(const struct fit_context *context, const struct coarse_stack *stack, const struct pose *poses,
               const bool *is_left_out, float *reprojected, struct error *error);

/* The rows on which residuals are measured. The outer ones cross voxels that only some views have seen. */
static inline struct span residual_rows(const struct coarse_stack *stack)
{
    return span_between(stack->rows / 8, stack->rows - stack->rows / 8);
}

/* Measured minus reprojected line integrals, over the images that are not left out. Each is a ratio of RMS
 * values, and 0 where there is no signal. */
struct residual {
    double plain; /* over the measured values */
    /* The same for the slopes along the rows, after each pixel's mean over the views is taken off. That
     * removes ring artefacts, shading, flicker and most of the truncation. It is noise over noise for a round
     * sample. */
    double moving;
    double slopes; /* the same for the slopes as they are */
};

/* `by_image` may be NULL. It gets each image's RMS residual over the RMS of all that were measured, also for
 * those that are left out. */
bool residual_measure(const struct coarse_stack *stack, const float *reprojected, const bool *is_left_out,
                      struct residual *residual, float *by_image, struct error *error);

/* reproject() and residual_measure(), for comparing descriptions of a scan. */
bool residual_of_poses(const struct fit_context *context, const struct coarse_stack *stack,
                       const struct pose *poses, const bool *is_left_out, struct residual *residual,
                       struct error *error);

#endif
