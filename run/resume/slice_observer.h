/* A watcher that keeps a little of each slice, as the report does. The journal stores that, for the run and
 * the rank that end the job. */
#ifndef FDK_RUN_RESUME_SLICE_OBSERVER_H
#define FDK_RUN_RESUME_SLICE_OBSERVER_H

#include "job/execute.h"

enum preview_move { PREVIEW_MEASURE, PREVIEW_SAVE, PREVIEW_RESTORE };

struct slice_observer {
    struct sink watcher;
    uint32_t layout; /* changes when the bytes change their meaning */
    /* With the watcher's context. Returns the byte count, which depends on the job and the slice alone. */
    size_t (*move)(void *context, int slice, enum preview_move move, void *bytes);
};

#endif
