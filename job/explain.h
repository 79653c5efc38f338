/* Acts on the explanations of fit/explain.h: reports one, and changes the job's config if it is adopted. */
#ifndef FDK_JOB_EXPLAIN_H
#define FDK_JOB_EXPLAIN_H

#include "fit/explain.h"
#include "job/job.h"

/* Does nothing for an empty explanation. If it `adopts` one, the scan may be opened again, and the
 * calibration is stale. */
bool job_apply_explanation(struct job *job, const struct explanation *explanation, bool adopts,
                           struct error *error);

/* Judges the layout of the files of a scan that has just been opened. */
bool job_explain_files(struct job *job, struct error *error);

#endif
