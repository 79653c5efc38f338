/* What the check does for a stack, beside what it does for a circle. */
#ifndef FDK_JOB_STACK_H
#define FDK_JOB_STACK_H

#include "fit/explain.h"
#include "job/job.h"

/* Tries a family of explanations that is made for a level circle: on the scan if it is one, and on the part
 * with the most contrast if it is a stack. On other orbits it finds nothing. */
bool job_explain_circle(const struct fit_scan *checked,
                        bool (*explain)(const struct fit_scan *checked, struct explanation *explanation,
                                        struct error *error),
                        struct explanation *explanation, struct error *error);

/* Measures the parts' offsets as corrections.stack asks, and puts them into the job's config. */
bool job_refine_stack(struct job *job, const struct fit_scan *checked, struct error *error);

#endif
