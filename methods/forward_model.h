/* The two linear operators that checking, iterating and training need: the forward projection A of a volume,
 * and its adjoint. A model is opened once for a geometry, and applied many times. See docs/projector.md. */
#ifndef FDK_METHODS_FORWARD_MODEL_H
#define FDK_METHODS_FORWARD_MODEL_H

#include "engine/ray_operator.h"
#include "geometry/footprint.h"

struct forward_model;

/* The adjoint is the exact transpose if the problem asks for it, or if the grid comes close to a source.
 * Otherwise it is the near-transpose of methods/adjoint.h. The resources must have been opened with devices,
 * and must outlive the model. */
bool forward_model_open(const struct ray_problem *problem, struct resources *resources,
                        const struct observer *observer, struct forward_model **result, struct error *error);

/* Takes NULL. */
void forward_model_close(struct forward_model *model);

/* From attenuation in 1/mm to line integrals, and back. Sinks get floats. */
bool forward_model_project(struct forward_model *model, struct ray_operands operands,
                           const struct observer *observer, struct error *error);
bool forward_model_adjoint(struct forward_model *model, struct ray_operands operands,
                           const struct observer *observer, struct error *error);

/* The two steps of the near-transpose, for other backprojections on the same devices: the greatest finite
 * magnitude of the projections, and one pass of the pipeline. */
bool forward_model_measure(struct forward_model *model, const struct source *projections,
                           const struct observer *observer, float *largest, struct error *error);
bool forward_model_backproject(struct forward_model *model, const struct parameters *parameters,
                               const struct footprint *footprint, struct ray_operands operands,
                               const struct observer *observer, struct error *error);

#endif
