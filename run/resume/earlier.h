/* What rank 0 makes of the things that earlier runs left.
 *
 *                          the same job      another job
 *     with --resume        goes on           refused
 *     without, little done starts over       starts over
 *     without, much done   goes on           refused, unless it may overwrite */
#ifndef FDK_RUN_RESUME_EARLIER_H
#define FDK_RUN_RESUME_EARLIER_H

#include "run/resume/run.h"

/* For an run that has its fingerprint. Sets is_done, or goes_on and the manifest, or neither. Writes
 * nothing. */
bool earlier_consider(struct run *run, bool resumes, struct error *error);

/* Gives up going on from a run of another release, whose slices are not those of this one, and says so. */
void earlier_abandon(struct run *run);

/* Locks and opens the journal and the volume, and flags the slices that are unfinished. */
bool earlier_take_over(struct run *run, struct error *error);

/* After a failure: keeps what is worth keeping, removes all else, and adds to the message how to go on. */
void earlier_leave_behind(struct run *run, struct error *error);

/* For a command that writes a volume of another kind there, and so can never go on. Refuses if much was done,
 * whatever leave there is to overwrite, and otherwise tells what will be dropped. */
bool earlier_may_be_dropped(const char *output_path, const struct observer *observer, struct error *error);

#endif
