/* The engine: from a problem and a source of projections to a sink of slices. It knows no path, config or run
 * mode.
 *
 * engine_reconstruct() is three steps, which a caller that wants to see the plan, or to compute only some
 * slices, takes itself: the method's prepare(), engine_plan(), and the method's run(). */
#ifndef FDK_ENGINE_ENGINE_H
#define FDK_ENGINE_ENGINE_H

#include "engine/budget.h"
#include "engine/pipeline.h"
#include "engine/problem.h"

/* A reconstruction method. methods/methods.h lists them. */
struct method {
    /* Derives what the kernels need, and the detector rows that each slice projects on. Refuses a problem
     * that the method cannot solve. Free the parameters whether or not it succeeds. */
    bool (*prepare)(const struct problem *problem, const struct observer *observer,
                    struct parameters *parameters, struct footprint *footprint, struct error *error);
    /* Computes the plan's slices. A method of one pass is pipeline_run() itself. The setup's sink must get
     * only final voxels, and each slab must end once, since a journal then records it as finished. For an
     * earlier pass, use a copy of the setup with a sink of your own. */
    bool (*run)(const struct pipeline_setup *setup, struct pipeline_report *report, struct error *error);
};

/* Cuts the work up for the resources' devices and memory. Free the plan whether or not this succeeds. */
bool engine_plan(const struct workload *workload, struct resources *resources,
                 const struct observer *observer, struct plan *plan, struct error *error);

bool engine_reconstruct(const struct problem *problem, const struct source *source, const struct sink *sink,
                        struct resources *resources, const struct observer *observer,
                        struct pipeline_report *report, struct error *error);

#endif
