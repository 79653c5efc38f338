/* Times writing where a volume is to go, in nameless files that vanish when they are closed. */
#ifndef FDK_RUN_WRITE_TRIAL_H
#define FDK_RUN_WRITE_TRIAL_H

#include "core/pool.h"
#include "io/volume/volume.h"

/* Writes as `writers` threads would, for about `seconds`. The rate is 0 where there are no nameless files. */
bool write_trial_measure(const struct volume_target *target, struct pool *pool, int writers, double seconds,
                         double *bytes_per_s, struct error *error);

#endif
