#include "methods/linear_fbp.h"

#include "methods/adjoint.h"
#include "methods/fdk/transpose.h"

#include <float.h>

void linear_fbp_free(struct linear_fbp *fbp)
{
    parameters_free(&fbp->parameters);
    parameters_free(&fbp->transposed);
    problem_free(&fbp->problem);
}

/* `limit` is the greatest magnitude of a line integral. Parameters that fail are left empty. */
static bool prepare(struct problem problem, float limit, const struct observer *observer,
                    struct parameters *parameters, struct footprint *footprint, struct error *error)
{
    problem.detector.row.uniform_gain = (struct pixel_gain){0, 1};
    problem.detector.row.attenuation_limit = limit;
    parameters_free(parameters);
    if (problem.method->prepare(&problem, observer, parameters, footprint, error))
        return true;
    parameters_free(parameters);
    return false;
}

bool linear_fbp_apply(struct linear_fbp *fbp, struct forward_model *model, struct ray_operands operands,
                      const struct observer *observer, struct error *error)
{
    struct parameters *parameters = &fbp->parameters;
    float largest = 0;
    if (!forward_model_measure(model, operands.input, observer, &largest, error))
        return false;
    const float limit = (float)fmin(adjoint_limit_for(largest), FLT_MAX);
    if (limit != parameters->row.attenuation_limit &&
        !prepare(fbp->problem, limit, observer, parameters, &fbp->footprint, error))
        return false;
    parameters->row.type = parameters->real_detector.poses ? SAMPLE_FLOAT32 : operands.input->type;
    return forward_model_backproject(model, parameters, &fbp->footprint, operands, observer, error);
}

bool linear_fbp_transpose(struct linear_fbp *fbp, const struct resources *resources,
                          struct ray_operands operands, const struct observer *observer, struct error *error)
{
    struct problem problem = fbp->problem;
    struct footprint footprint;
    if (problem.orbit.kind != ORBIT_CIRCLE || problem.orbit.is_resampled ||
        grid_is_turned(&problem.volume.grid))
        return REFUSE(
            error,
            "the transpose of filtered backprojection, which its gradient needs, is only for circles whose "
            "detector is not resampled, and for grids that are not turned");
    problem.most_lanes = 1;
    problem.accepts_near_symmetry = false;
    /* With this limit, the scale for half floats is about 1. */
    return (fbp->transposed.weights ||
            prepare(problem, (float)STORED_LIMIT, observer, &fbp->transposed, &footprint, error)) &&
           transpose_fdk(&fbp->transposed, operands, resources, observer, error);
}
