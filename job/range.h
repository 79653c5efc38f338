/* Settles output.range where it is "auto", so that no voxel is clipped.
 *
 * A coarse pass gives an estimate, which a small dense inclusion can escape. So the run itself tallies the
 * extremes of all its voxels, and if the estimate does not suit those, the volume is computed again with
 * their range. Neither depends on the split or the memory. */
#ifndef FDK_JOB_RANGE_H
#define FDK_JOB_RANGE_H

#include "job/job.h"

/* For a prepared job, before it runs. It takes the supplies' revised range, if there is one. */
bool job_resolve_range(struct job *job, struct error *error);

/* Whether the volume that gave this counters must be computed again. If so, `range` gets the range for that,
 * and the observer is told why. `given` is the user's config. */
bool job_revise_range(const struct job *job, const struct config *given, const struct slab_counters *counters,
                      double range[2]);

/* As job_resolve_range(), for a caller that cannot run twice. The estimate is checked by a whole run
 * beforehand. */
bool job_resolve_final_range(struct job *job, struct error *error);

#endif
