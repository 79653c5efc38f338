/* The checkpoint writer. It writes slices to the volume, and records each slab in the journal once all its
 * slices are durable on the disk, so that an interrupted run can resume. A background thread does the
 * syncing, and the reconstruction never waits for it. */
#ifndef FDK_RUN_RESUME_CHECKPOINT_H
#define FDK_RUN_RESUME_CHECKPOINT_H

#include "io/result/journal.h"
#include "run/resume/slice_observer.h"

struct checkpoint;

/* All arguments must outlive the checkpoint writer. `slice_observer` may be NULL. */
bool checkpoint_open(const struct job *job, struct volume_writer *writer, struct journal *journal,
                     const struct slice_observer *slice_observer, struct checkpoint **checkpoint,
                     struct error *error);

/* Runs the job's plan. Even if that fails, every completely written slab is recorded. */
bool checkpoint_run(struct checkpoint *checkpoint, struct pipeline_report *report, struct error *error);

/* Gives the slice observer the preview samples, from the journal, of the slices that earlier runs or other
 * ranks wrote. Fails if any are missing. */
bool checkpoint_restore_previews(struct checkpoint *checkpoint, struct error *error);

/* Accepts NULL. */
void checkpoint_close(struct checkpoint *checkpoint);

struct slab_counters checkpoint_counters_of(const struct journal_entry *entry);

#endif
