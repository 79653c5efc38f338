/* Writes the scan that a config names, as exact projections of its phantom, and the truth if it asks. */
#ifndef FDK_RUN_SIMULATE_SIMULATE_H
#define FDK_RUN_SIMULATE_SIMULATE_H

#include "config/config.h"
#include "core/observer.h"

struct simulation_report {
    int view_count, columns, rows;
    int flat_count, dark_count;
    uint64_t bytes;
};

/* Existing files are replaced only with `overwrite`. If it fails, the files that it wrote are removed. */
bool simulate_scan(const struct config *config, bool overwrite, const struct observer *observer,
                   struct simulation_report *report, struct error *error);

#endif
