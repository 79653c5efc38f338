#include "methods/forward_model.h"

#include "engine/engine.h"
#include "methods/adjoint.h"

#include <stdlib.h>

struct forward_model {
    struct resources *resources;
    struct ray_operator *rays;
    bool is_exact;
    struct adjoint adjoint;     /* unless exact */
    struct resources duplicate; /* see borrow_devices() */
};

bool forward_model_open(const struct ray_problem *problem, struct resources *resources,
                        const struct observer *observer, struct forward_model **result, struct error *error)
{
    struct forward_model *model = calloc(1, sizeof *model);
    if (!model)
        return OUT_OF_MEMORY(error, "the projector");
    struct ray_problem settled = *problem;
    model->resources = resources;
    model->is_exact = settled.is_exact = problem->is_exact || !adjoint_applies(problem);
    if (model->is_exact && !problem->is_exact)
        observer_note(
            observer, NOTE_NOTICE,
            "the volume reaches the source or comes close to it, so the slower exact adjoint is used");
    bool ok = ray_operator_open(&settled, resources, observer, &model->rays, error);
    if (ok && !model->is_exact) {
        const bool accepts_near = device_set_accepts_near_symmetry(
            &resources->devices, resources->limits.symmetry, &problem->grid, problem->view_count);
        ok = adjoint_prepare(problem, accepts_near, &model->adjoint, error);
    }
    if (ok)
        *result = model;
    else
        forward_model_close(model);
    return ok;
}

void forward_model_close(struct forward_model *model)
{
    if (!model)
        return;
    ray_operator_close(model->rays);
    adjoint_free(&model->adjoint);
    free(model);
}

bool forward_model_project(struct forward_model *model, struct ray_operands operands,
                           const struct observer *observer, struct error *error)
{
    return ray_operator_forward(model->rays, operands, observer, error);
}

/* The planner may drop devices that the ray operator still uses, so it gets a duplicate of the resources that
 * owns none. Their free memory is measured again, since the caller may have allocated some. */
static bool borrow_devices(struct forward_model *model, struct error *error)
{
    model->duplicate = *model->resources;
    struct device_set *devices = &model->duplicate.devices;
    for (struct worker_device *entry = devices->entries; entry < devices->entries + devices->count; entry++) {
        entry->is_borrowed = true;
        if (entry->backend->keep_buffers &&
            !entry->backend->keep_buffers(entry->device, true, &entry->info, error))
            return WITHIN(error, "%s", entry->label);
        entry->info.free_bytes += entry->info.kept_bytes;
    }
    return true;
}

/* By the same rule as the ray operator's own buffers. */
static void return_large_buffers(struct forward_model *model, const struct plan *plan)
{
    struct device_set *devices = &model->duplicate.devices;
    for (int i = 0; i < devices->count; i++) {
        struct worker_device *entry = &devices->entries[i];
        const uint64_t bytes = size_times(plan->memory.device_bytes[i], device_set_sharers(devices, i));
        if (entry->backend->keep_buffers &&
            !ray_operator_may_keep(&model->resources->limits, bytes, entry->info.free_bytes))
            entry->backend->keep_buffers(entry->device, false, &entry->info, &entry->error);
    }
}

bool forward_model_measure(struct forward_model *model, const struct source *projections,
                           const struct observer *observer, float *largest, struct error *error)
{
    return ray_operator_measure(model->rays, projections, observer, largest, error);
}

bool forward_model_backproject(struct forward_model *model, const struct parameters *parameters,
                               const struct footprint *footprint, struct ray_operands operands,
                               const struct observer *observer, struct error *error)
{
    const struct workload workload = {parameters, footprint, operands.input,
                                      .sink_cost = operands.output_cost};
    struct plan plan = {0};
    struct pipeline_report report;
    const struct pipeline_setup setup = {
        parameters, &plan, operands.input, operands.output, &model->duplicate, .observer = observer};
    const bool ok = borrow_devices(model, error) &&
                    engine_plan(&workload, &model->duplicate, observer, &plan, error) &&
                    pipeline_run(&setup, &report, error);
    return_large_buffers(model, &plan);
    plan_free(&plan);
    return ok;
}

bool forward_model_adjoint(struct forward_model *model, struct ray_operands operands,
                           const struct observer *observer, struct error *error)
{
    if (model->is_exact)
        return ray_operator_transpose(model->rays, operands, observer, error);
    struct adjoint *adjoint = &model->adjoint;
    float largest = 0;
    if (!forward_model_measure(model, operands.input, observer, &largest, error))
        return false;
    adjoint_set_input(adjoint, operands.input->type, largest);
    return forward_model_backproject(model, &adjoint->parameters, &adjoint->footprint, operands, observer,
                                     error);
}
