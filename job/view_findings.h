/* Turns the faults of projections and detector lines that the check has found into findings: it words them,
 * and decides which are repaired and which are refused. */
#ifndef FDK_JOB_VIEW_FINDINGS_H
#define FDK_JOB_VIEW_FINDINGS_H

#include "job/job.h"

static const char INCLUDES_END_KEY[] = "geometry.angles_deg.includes_end";

/* What the caller must do, now that it has been reported as done. */
enum view_repair {
    REPAIR_NOTHING,
    REPAIR_LEAVE_OUT,  /* the views that have a fault */
    REPAIR_INCLUDE_END /* set that key to true */
};

/* Reports the failed lines of job->fit as repaired. */
void job_report_lines(const struct job *job);

/* Reports what bad_views_find() has put in job->fit. */
bool job_judge_views(struct job *job, enum view_repair *repair, struct error *error);

#endif
