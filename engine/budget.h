/* How much memory a reconstruction may use, from its caps and from what is free. */
#ifndef FDK_ENGINE_BUDGET_H
#define FDK_ENGINE_BUDGET_H

#include "engine/plan.h"
#include "engine/resources.h"

/* What is to be planned. */
struct workload {
    const struct parameters *parameters;
    const struct footprint *footprint;
    const struct source *source;
    struct sink_cost sink_cost;
    const bool *wanted_slices; /* a flag for each slice, or NULL for all */
    /* Host memory that the caller needs beside the source's own before the run, so that one refusal names a
     * cap that is enough for both. */
    uint64_t preparation_bytes;
};

/* The host memory that any one stage may use. */
uint64_t budget_host_bytes(const struct resources *resources);

/* What one worker may take of its card's `free_bytes`, before any cap. */
uint64_t budget_share_of_card(const struct device_set *devices, int index, uint64_t free_bytes);

/* The host memory that a source and the tables for its views take. */
uint64_t budget_source_bytes(const struct source *source);

/* The least memory with which the workload runs on these devices, which must be open. */
struct memory_use budget_least_memory(const struct workload *workload, const struct resources *resources);

/* Whether some device can compute one slice at a time, within its free memory and its cap. */
bool budget_fits_a_device(const struct workload *workload, const struct resources *resources);

/* Refuses caps below `least`, and names the caps that would do. */
bool budget_check_caps(const struct resources *resources, const struct memory_use *least,
                       struct error *error);

/* Fills in the planner's request, after that check. A device with too little free memory is dropped with a
 * warning, if others are left. */
bool budget_request(const struct workload *workload, struct resources *resources,
                    const struct observer *observer, struct plan_request *request, struct error *error);

#endif
