/* File locks that keep a second run off a file that the MPI ranks of one run write together.
 *
 * Each rank locks one byte of its own, far beyond the file's data. A new run needs all of those bytes, so it
 * is kept out while any rank of the last one lives. Network file systems carry such locks, and the system
 * drops them with the process. They also keep NFS coherent: a client that holds one writes back only the
 * bytes that it changed, not whole pages, and taking one drops what it has cached. */
#ifndef FDK_OS_LOCK_H
#define FDK_OS_LOCK_H

#include <stdbool.h>

enum lock_outcome { LOCK_HELD, LOCK_BUSY, LOCK_UNSUPPORTED };

/* The descriptor must be open for writing. Rank 0 starts a run, and the others join it. */
enum lock_outcome run_lock_take(int descriptor, int rank);

/* Rank 0 calls this before it reads what other ranks wrote, to drop the NFS client's cache. */
void run_lock_refresh(int descriptor);

/* Whether any rank's lock is held through another opening of the file. */
bool run_lock_is_held(int descriptor);

/* Locks a whole file or folder until the descriptor is closed. A folder has no bytes for the locks above. */
enum lock_outcome whole_lock_take(int descriptor, bool is_exclusive);

#endif
