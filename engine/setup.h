/* All that a pass over the projections works with. It is constant while the pass runs. */
#ifndef FDK_ENGINE_SETUP_H
#define FDK_ENGINE_SETUP_H

#include "engine/plan.h"
#include "engine/resources.h"

struct pipeline_setup;

/* Measures the parameters' cone_field. It is first needed when a slab is complete, so the devices work
 * meanwhile. Any thread but the pool's may call get(), and all get the same values, which stay valid until
 * the pass ends. */
struct field_supplier {
    bool (*get)(void *context, const struct pipeline_setup *setup, const float **values, struct error *error);
    void *context;
};

struct pipeline_setup {
    const struct parameters *parameters;
    const struct plan *plan;
    const struct source *source;
    const struct sink *sink;
    const struct resources *resources;
    const struct observer *observer;
    struct field_supplier cone_field; /* may be all zeros */
};

#endif
