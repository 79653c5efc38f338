/* One run of a job, by a single process or by the ranks of a cluster. It resumes where earlier runs stopped,
 * and journals what it finishes for a later run.
 *
 * Rank 0 resolves each "auto", opens the output, and finally completes and publishes it. Every rank plans and
 * computes its own share of the unfinished slices. The calls here are collective. */
#ifndef FDK_RUN_RESUME_RUN_H
#define FDK_RUN_RESUME_RUN_H

#include "run/resume/run_state.h"

/* Checks the job, locks the output, and plans. The run must not be moved, and the arguments must stay alive,
 * until run_close(), which is needed whether or not this succeeds.
 *
 * For the effect of `resumes`, see recovery.h. A scan that is still being acquired has no fingerprint yet, so
 * its run has no journal and cannot be resumed. */
bool run_prepare(const struct config *given, struct job_supplies supplies, struct watch *watch, bool resumes,
                 struct cluster *cluster, const struct observer *observer, struct run *run,
                 struct error *error);

/* Computes the unfinished slices, and publishes the volume. Either all ranks pass a slice observer or none
 * does. On failure, the message ends with what was kept and how to continue. */
bool run_write(struct run *run, const struct slice_observer *slice_observer, struct error *error);

/* Not collective. This removes the journal, so save the config and the report first: until then, a crash can
 * still be recovered from. */
void run_close(struct run *run);

#endif
