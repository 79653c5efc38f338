/* How much memory a job may use, from its caps and from what is free. */
#ifndef FDK_JOB_BUDGET_H
#define FDK_JOB_BUDGET_H

#include "job/job.h"

/* What the steps before the plan may use. */
uint64_t budget_host_bytes(const struct job *job);

/* Before a pixel is read: refuses a host cap that will be too small whatever calibration and alignment find.
 */
bool budget_foresee(struct job *job, struct error *error);

/* Fills in the planner's request. Refuses a cap that is too small, naming the least that works. A device with
 * too little free memory is dropped from the job with a warning, if others are left. */
bool budget_request(struct job *job, struct plan_request *request, struct error *error);

#endif
