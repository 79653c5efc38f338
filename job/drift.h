/* The place of drift correction (fit/drift.h) in a job. */
#ifndef FDK_JOB_DRIFT_H
#define FDK_JOB_DRIFT_H

#include "job/job.h"

/* Measures the drift of a scan that has passed the check, as corrections.drift asks, and puts the shifts into
 * the job's config. If the config then has shifts, the check's poses and job->fit's residuals are brought up to
 * date. `given` is the geometry before its "auto"s were resolved. */
bool job_correct_drift(struct job *job, const struct geometry_config *given, struct fit_scan *checked,
                       struct error *error);

#endif
