#include "engine/engine.h"

#include "core/text.h"

#include <stdlib.h>

void problem_free(struct problem *problem)
{
    orbit_free(&problem->orbit);
    free(problem->poses);
    *problem = (struct problem){0};
}

static void describe_plan(const struct parameters *parameters, const struct plan *plan, int threads,
                          const struct observer *observer)
{
    const struct texel_layout *layout = &parameters->layout;
    const struct capacity *capacity = &plan_largest_worker(plan)->capacity;
    observer_note(observer, NOTE_DETAIL, "%d lane%s to a texel: %s", layout->lanes,
                  layout->lanes > 1 ? "s" : "", layout->reason);
    observer_note(observer, NOTE_DETAIL, "rows are padded to %d for the ramp, and %d columns are kept",
                  parameters->row.transform_length, parameters->row.kept_columns.count);
    observer_note(
        observer, NOTE_DETAIL,
        "slabs have up to %d slices and %d rows; batches of %d projections; %d rows of each stay in "
        "memory; %d threads",
        capacity->slices, capacity->raw_rows, capacity->batch_views, plan->cached_rows, threads);
}

bool engine_plan(const struct workload *workload, struct resources *resources,
                 const struct observer *observer, struct plan *plan, struct error *error)
{
    struct plan_request request;
    *plan = (struct plan){0};
    if (!resources_take_devices(resources, observer, error))
        return false;
    if (!budget_request(workload, resources, observer, &request, error)) {
        if (workload->parameters->layout.kind == TEXEL_SLICES && !budget_fits_a_device(workload, resources))
            text_append(error->message, sizeof error->message,
                        "; with compute.symmetry \"exact\" it needs less");
        return false;
    }
    if (!plan_make(&request, plan, error))
        return false;
    describe_plan(workload->parameters, plan, pool_threads(resources->pool), observer);
    return true;
}

bool engine_reconstruct(const struct problem *problem, const struct source *source, const struct sink *sink,
                        struct resources *resources, const struct observer *observer,
                        struct pipeline_report *report, struct error *error)
{
    struct parameters parameters = {0};
    struct footprint footprint;
    struct plan plan = {0};
    const struct workload workload = {&parameters, &footprint, .source = source};
    const struct pipeline_setup setup = {&parameters, &plan, source, sink, resources, .observer = observer};
    const bool ok = problem->method->prepare(problem, observer, &parameters, &footprint, error) &&
                    engine_plan(&workload, resources, observer, &plan, error) &&
                    problem->method->run(&setup, report, error);
    plan_free(&plan);
    parameters_free(&parameters);
    return ok;
}
