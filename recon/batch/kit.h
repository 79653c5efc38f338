/* What a series of jobs keeps from one to the next: threads, the GPUs' buffers and plans, and pinned rings.
 *
 * Jobs may be prepared and finished side by side, but take turns at the devices, in the order of their loans.
 * Every function takes a NULL loan, and then does nothing. */
#ifndef FDK_RECON_BATCH_KIT_H
#define FDK_RECON_BATCH_KIT_H

#include "recon/ring.h"

struct kit;

struct kit_loan {
    struct kit *kit;
    int ticket;
    bool is_over;
    bool finds_gpu_lost; /* see kit_note_no_device() */
};

/* Kept rings hold host memory that the next job's calibration does not allow for. */
bool kit_create(bool keeps_rings, struct kit **kit, struct error *error);

/* As if it had had a GPU already; see kit_equip(). */
void kit_insist_on_gpu(struct kit *kit);

/* After the last job has been freed. Takes NULL. */
void kit_destroy(struct kit *kit);

/* Each loan must be ended, or later ones wait for ever. */
struct kit_loan kit_lend(struct kit *kit);

/* Lets the next job have the devices. It may be called again, and waits for its turn if that has not come. */
void kit_end_loan(struct kit_loan *loan);

/* The kit's pool if that has so many threads, else NULL. */
struct pool *kit_pool(const struct kit_loan *loan, int threads);

/* Waits for the loan's turn, and exchanges the set's devices for those that have buffers already. Once there
 * has been a GPU, it fails rather than let "auto" fall back on the CPU. */
bool kit_equip(const struct kit_loan *loan, struct device_set *devices, const struct observer *observer,
               struct error *error);

/* For a job whose devices have failed before it could use them. If an earlier job had a GPU, the loan is
 * marked: a new process may get that GPU back. The first loan never is, so each process gets further. */
void kit_note_no_device(struct kit_loan *loan);

/* Where rings go between jobs. Only for the loan whose turn it is. */
struct ring_store *kit_rings(const struct kit_loan *loan);

#endif
