/* Simulates the scan that a config describes, as exact projections of its phantom or forward projections of a
 * volume file, and optionally writes the ground-truth volume. */
#ifndef FDK_RUN_SIMULATE_SIMULATE_H
#define FDK_RUN_SIMULATE_SIMULATE_H

#include "config/config.h"
#include "engine/array.h"

struct simulation_report {
    int view_count, columns, rows;
    int flat_count, dark_count;
    uint64_t bytes;
};

/* The files that the config names are always written. */
struct simulation_outputs {
    bool overwrite;               /* existing files */
    struct array_supplier arrays; /* takes the projections too */
    bool wants_truth;             /* in an array */
};

/* On failure, the files written so far are removed. */
bool simulate_scan(const struct config *config, const struct simulation_outputs *outputs,
                   const struct observer *observer, struct simulation_report *report, struct error *error);

#endif
