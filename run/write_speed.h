/* Measures the write speed of the file system that will hold a volume, for the forecast. It writes to unnamed
 * temporary files, which disappear when they are closed. */
#ifndef FDK_RUN_WRITE_SPEED_H
#define FDK_RUN_WRITE_SPEED_H

#include "core/pool.h"
#include "io/volume/volume.h"

/* Writes as `writers` threads would, for about `seconds`. The rate is 0 if the file system has no unnamed
 * files. */
bool write_speed_measure(const struct volume_target *target, struct pool *pool, int writers, double seconds,
                         double *bytes_per_s, struct error *error);

#endif
