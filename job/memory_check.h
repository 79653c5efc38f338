/* Refuses a compute.host_memory_mb that is too small before any pixel is read, since calibrating a large scan
 * only to refuse it would take long. */
#ifndef FDK_JOB_MEMORY_CHECK_H
#define FDK_JOB_MEMORY_CHECK_H

#include "job/job.h"

/* For a job whose scan is open. It refuses only what would be refused whatever calibration and alignment
 * find. */
bool job_check_memory_early(struct job *job, struct error *error);

#endif
