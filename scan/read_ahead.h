/* Keeps a disk busy with uncompressed projections, by having the system read them into its file cache before
 * they are needed. That costs no memory of the process's own, and no copy. */
#ifndef FDK_SCAN_READ_AHEAD_H
#define FDK_SCAN_READ_AHEAD_H

#include "scan/scan.h"

struct read_ahead;

/* Whether the projections are of that kind, and a sample of them is not all in the file cache already. */
bool read_ahead_is_useful(const struct scan *scan);

/* Reads those rows of all views, upwards from the last row or else downwards, but never more than
 * `lead_bytes` beyond what has been read from the scan. The scan must outlive it. Returns NULL if it cannot
 * start. */
struct read_ahead *read_ahead_start(const struct scan *scan, struct span rows, bool runs_upwards,
                                    uint64_t lead_bytes);

/* Takes NULL. */
void read_ahead_stop(struct read_ahead *reader);

#endif
