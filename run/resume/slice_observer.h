/* A sink that keeps a few preview samples of each slice, as the report does. The journal stores the samples,
 * so that the run and the rank that finish the volume have those of every slice. */
#ifndef FDK_RUN_RESUME_SLICE_OBSERVER_H
#define FDK_RUN_RESUME_SLICE_OBSERVER_H

#include "job/execute.h"

enum preview_transfer { PREVIEW_MEASURE, PREVIEW_SAVE, PREVIEW_RESTORE };

struct slice_observer {
    struct sink sink;
    uint32_t layout; /* the version of the samples' byte layout */
    /* Measures, saves or restores one slice's samples, given the sink's context. Returns their size in bytes,
     * which depends only on the job and the slice. */
    size_t (*transfer)(void *context, int slice, enum preview_transfer transfer, void *bytes);
};

#endif
