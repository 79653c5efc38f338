/* A picture of one slice reconstructed at several axis offsets, for judging by eye. */
#ifndef FDK_RUN_SWEEP_H
#define FDK_RUN_SWEEP_H

#include "job/job.h"

enum { MOST_SWEEP_OFFSETS = 49 };

struct sweep_range {
    double first_px, step_px;
    int count; /* 0: nine offsets round the alignment's */
};

/* Takes a job that has been opened with its devices. Tilt and direction are the
 * alignment's. */
bool sweep_draw(struct job *job, const struct alignment *alignment, struct sweep_range range,
                const char *path, struct error *error);

#endif
