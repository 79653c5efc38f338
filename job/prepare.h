/* The order of a job's steps, from its config to its plan. */
#ifndef FDK_JOB_PREPARE_H
#define FDK_JOB_PREPARE_H

#include "job/job.h"

/* For a job that has been started. It also judges the layout of the files. */
bool job_open_scan(struct job *job, struct error *error);

/* job_start(), job_open_scan() and job_prepare_opened(). */
bool job_prepare(const struct config *config, const struct observer *observer, struct job *job,
                 struct error *error);

/* Checks the output, calibrates, aligns, states the problem and plans. Before it, a caller may set the keys
 * that an earlier run found. */
bool job_prepare_opened(struct job *job, struct error *error);

/* The part of that which reads the projections: calibrates, aligns, checks the fit and repairs. */
bool job_examine(struct job *job, struct error *error);

/* Only starts the job, opens its scan and calibrates it for an alignment. */
bool job_open(const struct config *config, struct job_supplies supplies, const struct observer *observer,
              struct job *job, struct error *error);

/* The calibration before the alignment. It leaves ring artefacts alone if the centre of rotation is still to
 * be found. */
bool job_calibrate(struct job *job, struct error *error);

/* The calibration after it, if ring artefacts are still to be removed or the defective pixels may change. A
 * resumed run and the saved config know the centre of rotation from the start, and must get the same
 * calibration. */
bool job_recalibrate(struct job *job, struct error *error);

#endif
