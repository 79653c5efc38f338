/* Filtered backprojection as a linear operator on line integrals, beside a forward model's. Nothing is
 * measured from the projections, and truncated rows are not extended, since either would make it nonlinear.
 */
#ifndef FDK_METHODS_LINEAR_FBP_H
#define FDK_METHODS_LINEAR_FBP_H

#include "engine/engine.h"
#include "methods/forward_model.h"

/* All zeros but for the problem, of whose detector only the size counts. */
struct linear_fbp {
    struct problem problem;
    struct parameters parameters; /* scaled for the last input; without weights before the first */
    struct footprint footprint;
    struct parameters transposed; /* with one lane; likewise */
};

/* Frees the problem too. */
void linear_fbp_free(struct linear_fbp *fbp);

/* Both run on the model's devices and threads. */
bool linear_fbp_apply(struct linear_fbp *fbp, struct forward_model *model, struct ray_operands operands,
                      const struct observer *observer, struct error *error);
bool linear_fbp_transpose(struct linear_fbp *fbp, const struct resources *resources,
                          struct ray_operands operands, const struct observer *observer, struct error *error);

#endif
