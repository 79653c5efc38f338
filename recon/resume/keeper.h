/* A watcher that keeps a little of each slice, as the report does. The journal stores that, for the run and
 * the rank that end the job. */
#ifndef FDK_RECON_RESUME_KEEPER_H
#define FDK_RECON_RESUME_KEEPER_H

#include "recon/pipeline.h"

enum keepsake_move { KEEPSAKE_MEASURE, KEEPSAKE_SAVE, KEEPSAKE_RESTORE };

struct slice_keeper {
    struct slice_sink watcher;
    uint32_t layout; /* changes when the bytes change their meaning */
    /* With the watcher's context. Returns the byte count, which depends on the job and the slice alone. */
    size_t (*move)(void *context, int slice, enum keepsake_move move, void *bytes);
};

#endif
