/* All that a pass over the projections works with. It is constant while the pass runs. */
#ifndef FDK_ENGINE_SETUP_H
#define FDK_ENGINE_SETUP_H

#include "engine/plan.h"
#include "engine/resources.h"

struct pipeline_setup {
    const struct parameters *parameters;
    const struct plan *plan;
    const struct source *source;
    const struct sink *sink;
    const struct resources *resources;
    const struct observer *observer;
};

#endif
