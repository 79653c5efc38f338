/* The place of the check (fit/) in a job. Bad projections would mislead the calibration and the alignment,
 * which the check needs in turn. So the three run in rounds, until one finds nothing more to repair. A
 * faultless scan takes one round. */
#ifndef FDK_JOB_CHECK_H
#define FDK_JOB_CHECK_H

#include "job/job.h"

/* Calibrates and aligns a job, by calling `measure`, and checks it. It repairs what the data settles, refuses
 * what would be grossly wrong, and fills job->fit. Of what `measure` has to say, only the last round's is
 * passed on. */
bool job_check_fit(struct job *job, bool (*measure)(struct job *job, struct error *error),
                   struct error *error);

#endif
