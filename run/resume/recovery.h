/* Decides, on rank 0, what to do with the unfinished run that the journal describes.
 *
 *                             the same job    a different job
 *   with --resume             resume          refuse
 *   without, little was done  start over      start over
 *   without, much was done    resume          refuse, unless overwriting is allowed
 *
 * "Much" is over ten minutes of work. */
#ifndef FDK_RUN_RESUME_RECOVERY_H
#define FDK_RUN_RESUME_RECOVERY_H

#include "run/resume/run_state.h"

/* Applies the table above to a run that has its fingerprint. Sets `is_done`, or `is_resuming` and the
 * manifest, or neither. Writes nothing. */
bool recovery_decide(struct run *run, bool resumes, struct error *error);

/* Starts over, with a warning, because the unfinished run was made by a release that computes different
 * voxels. */
void recovery_start_over(struct run *run);

/* Locks and opens the journal and the partial volume, and fills in `is_unfinished`. */
bool recovery_open_output(struct run *run, struct error *error);

/* After a failure: keeps the partial volume if it can be resumed, and otherwise removes it. Appends to the
 * error's message what was kept and how to continue. */
void recovery_after_failure(struct run *run, struct error *error);

/* For a command that cannot resume, such as validate, and is about to write to this path. Refuses if an
 * unfinished run there has done much work, even if overwriting is allowed. Otherwise warns of what will be
 * lost. */
bool recovery_check_discardable(const char *output_path, const struct observer *observer,
                                struct error *error);

/* Whether a finished result still has all its slices: the purge of a scratch disk or an interrupted copy may
 * have removed some, and left the saved config. Checks the files' names, headers and lengths, and reads no
 * voxels. */
bool recovery_check_complete(const char *output_path, const cJSON *saved_config, bool *is_complete,
                             struct error *error);

#endif
