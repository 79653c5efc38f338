/* The forward projector A and its exact transpose, as an operator that is opened once and applied many times.
 * It takes any poses, and volumes of any size on any workers; one kind of device gives the same bits however
 * the work is divided. methods/forward_model.h adds the fast near-transpose. See docs/projector.md.
 *
 * A volume is a series of images too: its slices, with y as the row. Sinks get floats, an image at a time. A
 * packed array of floats in a worker's own memory is used in place. */
#ifndef FDK_ENGINE_RAY_OPERATOR_H
#define FDK_ENGINE_RAY_OPERATOR_H

#include "engine/plan.h"
#include "engine/resources.h"
#include "kernels/ray_parameters.h"

struct ray_operator;

/* The resources, which must have been opened with devices, must outlive the operator; the problem need not.
 */
bool ray_operator_open(const struct ray_problem *problem, struct resources *resources,
                       const struct observer *observer, struct ray_operator **result, struct error *error);

/* Takes NULL. */
void ray_operator_close(struct ray_operator *op);

struct ray_operands {
    const struct source *input;
    const struct sink *output;
    struct sink_cost output_cost; /* it counts against the host's cap */
};

/* Buffers are kept for the next call only if the memory has no cap, and they take at most a third of what was
 * free. That leaves room for the other direction, and for the caller. */
bool ray_operator_may_keep(const struct compute_config *limits, uint64_t bytes, uint64_t budget_bytes);

bool ray_operator_forward(struct ray_operator *op, struct ray_operands operands,
                          const struct observer *observer, struct error *error);

/* The problem must have been exact. */
bool ray_operator_transpose(struct ray_operator *op, struct ray_operands operands,
                            const struct observer *observer, struct error *error);

/* The greatest finite magnitude in a source, found where the data lies. */
bool ray_operator_measure(struct ray_operator *op, const struct source *source,
                          const struct observer *observer, float *largest, struct error *error);

#endif
