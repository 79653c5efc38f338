/* Keeps a second run off an output where the file system has no locks. Private to this layer.
 *
 * Each process of a run creates a file of its own, its lease, in the folder NAME.running, and a thread renews
 * the file's time. A new run first creates its lease and then looks for others, so of two that start together
 * at least one sees the other. A lease from this host lasts as long as its process. One from another expires
 * when it has not been renewed for RUN_LEASE_SECONDS. The new run removes expired leases, so a process that
 * was only suspended finds its own gone. */
#ifndef FDK_IO_RESULT_LEASE_H
#define FDK_IO_RESULT_LEASE_H

#include "core/error.h"

enum { RUN_LEASE_SECONDS = 30 };

struct run_lease;

/* `name` is the result's. Rank 0 starts a run, and is refused while another holds a lease; the others join
 * it. */
bool run_lease_take(const char *name, int rank, struct run_lease **lease, struct error *error);

/* Refuses if a run holds a lease, and changes nothing. It goes by this host's clock, so it is only a first
 * look. */
bool run_lease_check_free(const char *name, struct error *error);

/* These take NULL. The first fails if another run has taken over, after which nothing may be written. */
bool run_lease_confirm(const struct run_lease *lease, struct error *error);
void run_lease_end(struct run_lease *lease);

#endif
