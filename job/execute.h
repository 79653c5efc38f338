/* Has the engine compute a prepared job's slices. */
#ifndef FDK_JOB_EXECUTE_H
#define FDK_JOB_EXECUTE_H

#include "job/job.h"

/* Computes the plan's slices, and warns of blank projections. */
bool job_execute(const struct job *job, const struct sink *sink, struct pipeline_report *report,
                 struct error *error);

/* Warns of defective pixels and clipped voxels. The rows and the counters are those of the whole volume,
 * which several runs or ranks may have shared. */
void job_tell_of_counts(const struct job *job, struct span raw_rows, const struct slab_counters *counters);

/* Both, into output.path but with no journal, for jobs that cannot be resumed. On failure nothing of this run
 * is left. A `watcher`, unless NULL, sees each slice once it is written. */
bool job_write_volume(const struct job *job, const struct sink *watcher, struct pipeline_report *report,
                      struct error *error);

#endif
