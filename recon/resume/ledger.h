/* Writes slices to a volume, and enters each slab in the journal once all its slices are on the disk. The
 * waiting for that is done on a thread of its own. */
#ifndef FDK_RECON_RESUME_LEDGER_H
#define FDK_RECON_RESUME_LEDGER_H

#include "io/journal.h"
#include "recon/resume/keeper.h"

struct ledger;

/* All must outlive the ledger. The keeper may be NULL. */
bool ledger_open(const struct job *job, struct volume_writer *writer, struct journal *journal,
                 const struct slice_keeper *keeper, struct ledger **ledger, struct error *error);

/* Runs the job's plan. Whether or not that succeeds, all slabs that were written whole are entered. */
bool ledger_run(struct ledger *ledger, struct run_report *report, struct error *error);

/* Hands the keeper what was kept of every slice that this ledger did not write. False if any is missing. */
bool ledger_restore_keepsakes(struct ledger *ledger, struct error *error);

/* Takes NULL. */
void ledger_close(struct ledger *ledger);

struct slab_tally ledger_tally_of(const struct journal_entry *entry);

#endif
