/* Keeps a second run off a file that one run's ranks write together. Private to this layer.
 *
 * Each rank locks one byte, its seat, far beyond the file's data. A new run needs all seats, so it is kept
 * out while any rank of the last one lives. Network file systems carry such locks, and the system drops them
 * with the process. They also serve NFS: a client that holds one writes back only the bytes that it changed,
 * not whole pages, and taking one drops what it has cached. */
#ifndef FDK_IO_RESULT_LOCK_H
#define FDK_IO_RESULT_LOCK_H

#include <stdbool.h>

enum lock_outcome { LOCK_HELD, LOCK_BUSY, LOCK_UNSUPPORTED };

/* The descriptor must be open for writing. Seat 0 starts a run, and the others join it. */
enum lock_outcome run_lock_take(int descriptor, int seat);

/* For seat 0, before it reads what other ranks wrote. */
void run_lock_refresh(int descriptor);

/* Whether any seat is held through another opening of the file. */
bool run_lock_is_held(int descriptor);

#endif
