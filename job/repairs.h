/* Makes a job obey what the check has found. Each repair is a change to a key of the job's config. So the
 * saved config holds it, and the manifest takes it to other ranks and to resumed runs.
 *
 * No other thread may be reading the scan. Afterwards the calibration is stale, unless only
 * corrections.drift has changed. */
#ifndef FDK_JOB_REPAIRS_H
#define FDK_JOB_REPAIRS_H

#include "job/job.h"

/* Sets a key as config_change() does, and brings the scan up to date. Takes ownership of `value`. */
bool job_change_key(struct job *job, const char *name, cJSON *value, struct error *error);

/* Adds the fit's bad views and failed lines to those that the config lists. The fit must be of the job's scan
 * as it is now; afterwards the scan's views have other numbers. */
bool job_repair_faults(struct job *job, const struct fit *fit, struct error *error);

/* Makes the changes that another job of the same config has made, and settles this one. `values` are those of
 * its struct config_changes, or NULL. */
bool job_adopt_changes(struct job *job, const cJSON *values, struct error *error);

#endif
