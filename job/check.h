/* The place of the check (fit/) in a job. */
#ifndef FDK_JOB_CHECK_H
#define FDK_JOB_CHECK_H

#include "job/job.h"

/* Checks a job that is calibrated and aligned against its coarse volume, and fills job->fit. */
bool job_check_fit(struct job *job, struct error *error);

#endif
