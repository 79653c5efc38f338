/* The journal, NAME.resume, records which job an unfinished result belongs to and which slices are safely on
 * the disk. It is also what a run locks, or takes a lease on where there are no locks. docs/development.md
 * gives its layout.
 *
 * Each entry has an offset and a checksum of its own, so MPI ranks write side by side, and a torn write loses
 * only that entry. */
#ifndef FDK_IO_RESULT_JOURNAL_H
#define FDK_IO_RESULT_JOURNAL_H

#include "core/error.h"
#include "core/extremes.h"
#include "core/size.h"

enum { JOURNAL_SPANS = 2, JOURNAL_COUNTS = 6 };

/* Slices that were computed together. No two entries share a slice. */
struct journal_entry {
    struct span slices[JOURNAL_SPANS]; /* the first is not empty; only earlier releases filled the second */
    uint64_t counts[JOURNAL_COUNTS];   /* the caller's */
    uint64_t file_bytes;               /* that the unfinished result had by then */
    double seconds;                    /* of work */
    struct extremes extremes;          /* of the voxels, or zeros */
};

/* The commit record: written once the volume is complete, it holds all that is needed to publish it. The
 * members are for the named file, and for its data file if that is another. */
struct commit_record {
    uint64_t inodes[2];
    uint64_t final_bytes[2]; /* the length to cut it to, or 0 */
};

struct journal_contents {
    char *description; /* the caller's text; NULL if there is no journal, or none was ever completed */
    int slice_count;
    struct journal_entry *entries;
    int entry_count;
    bool is_committed;
    struct commit_record commit;
};

/* Reads without a lock. Refuses a later version's journal, another program's file, and one that a run holds.
 * Free the contents in any case. */
bool journal_peek(const char *output_path, struct journal_contents *contents, struct error *error);
void journal_contents_free(struct journal_contents *contents);

bool journal_exists(const char *output_path, bool *exists, struct error *error);

struct journal;

/* Locks it for this MPI rank. Rank 0 creates it if need be. */
bool journal_open(const char *output_path, int rank, struct journal **journal, struct error *error);

/* For a run that cannot be resumed: an empty journal, which only keeps other runs off the output and marks
 * the partial as fdkrecon's. Refuses as journal_peek() does. */
bool journal_open_empty(const char *output_path, struct journal **journal, struct error *error);

/* Fails if another run has taken the output over, which only a lease allows. Call it before changing the
 * output. Takes NULL. */
bool journal_confirm(const struct journal *journal, struct error *error);

/* These take NULL. */
void journal_close(struct journal *journal);
void journal_remove(struct journal *journal);

/* Sees what other ranks have synced. It must come before the calls below, unless journal_begin() does. */
bool journal_read(struct journal *journal, struct journal_contents *contents, struct error *error);

/* Empties the journal durably, and allocates the space for all entries, so that a full disk cannot keep one
 * out. */
bool journal_begin(struct journal *journal, const char *description, int slice_count, struct error *error);

/* These are durable only after journal_sync(). */
bool journal_add(struct journal *journal, const struct journal_entry *entry, struct error *error);
bool journal_erase(struct journal *journal, const struct journal_entry *entry, struct error *error);
bool journal_commit(struct journal *journal, const struct commit_record *commit, struct error *error);
bool journal_sync(struct journal *journal, struct error *error);

/* After the entries, any thread may attach bytes at offsets of the caller's choosing. Each attachment takes
 * JOURNAL_ATTACHMENT_HEAD_BYTES more, at the start of `block`. Reading finds only one of the same kind. */
enum { JOURNAL_ATTACHMENT_HEAD_BYTES = 8 };
bool journal_attach(struct journal *journal, uint64_t offset, uint32_t kind, void *block, size_t block_bytes,
                    struct error *error);
bool journal_find_attachment(struct journal *journal, uint64_t offset, uint32_t kind, void *block,
                             size_t block_bytes, struct error *error);

#endif
