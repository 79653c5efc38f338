/* Settles output.range where it is "auto", so that no voxel is clipped.
 *
 * A coarse pass gives an estimate, which can miss a small dense inclusion. So the run itself records the
 * least and the greatest voxel, and if the estimate does not suit those, the volume is computed again with
 * their range. Neither depends on the split or the memory. */
#ifndef FDK_JOB_RANGE_H
#define FDK_JOB_RANGE_H

#include "job/job.h"

/* For a prepared job, before it runs. It takes the supplies' revised range, if there is one. */
bool job_resolve_range(struct job *job, struct error *error);

/* Whether the volume that gave these counters must be computed again. If so, `range` gets the range for that,
 * and the observer is told why. `given` is the user's config. */
bool job_revise_range(const struct job *job, const struct config *given, const struct slab_counters *counters,
                      double range[2]);

/* As job_resolve_range(), for a caller whose sink cannot take the volume twice. The estimate is checked by
 * computing the whole volume once beforehand. */
bool job_resolve_final_range(struct job *job, struct error *error);

#endif
