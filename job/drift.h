/* The place of drift correction (fit/drift.h) in a job. */
#ifndef FDK_JOB_DRIFT_H
#define FDK_JOB_DRIFT_H

#include "job/job.h"

/* If the job's config has shifts, moves the check's poses by them and brings job->fit's residuals up to date.
 */
bool job_follow_drift(struct job *job, struct fit_scan *checked, struct error *error);

/* Measures the drift as corrections.drift asks, puts the shifts into the job's config, and follows them.
 * `given` is the geometry before its "auto"s were resolved. */
bool job_correct_drift(struct job *job, const struct geometry_config *given, struct fit_scan *checked,
                       struct error *error);

#endif
