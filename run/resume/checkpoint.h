/* Writes slices to a volume, and enters each slab in the journal once all its slices are on the disk. The
 * waiting for that is done on a thread of its own. */
#ifndef FDK_RUN_RESUME_CHECKPOINT_H
#define FDK_RUN_RESUME_CHECKPOINT_H

#include "io/result/journal.h"
#include "run/resume/slice_observer.h"

struct checkpoint;

/* All must outlive the checkpoint. The slice observer may be NULL. */
bool checkpoint_open(const struct job *job, struct volume_writer *writer, struct journal *journal,
                     const struct slice_observer *slice_observer, struct checkpoint **checkpoint,
                     struct error *error);

/* Runs the job's plan. Whether or not that succeeds, all slabs that were written whole are entered. */
bool checkpoint_run(struct checkpoint *checkpoint, struct pipeline_report *report, struct error *error);

/* Hands the slice observer what was kept of every slice that this checkpoint did not write. False if any is
 * missing. */
bool checkpoint_restore_previews(struct checkpoint *checkpoint, struct error *error);

/* Takes NULL. */
void checkpoint_close(struct checkpoint *checkpoint);

struct slab_counters checkpoint_counters_of(const struct journal_entry *entry);

#endif
