/* The table that ends a batch, with one record for each scan. Records are JSON objects, so that they can be
 * sent between MPI ranks and across a restart. */
#ifndef FDK_APP_COMMANDS_BATCH_TABLE_H
#define FDK_APP_COMMANDS_BATCH_TABLE_H

#include "app/console.h"
#include "run/cluster/cluster.h"

enum scan_status { STATUS_DONE, STATUS_SKIPPED, STATUS_FAILED, STATUS_STOPPED, STATUS_KINDS };

struct scan_outcome {
    int number;                  /* in the whole batch, from 1 */
    const char *config, *output; /* `output` may be NULL */
    enum scan_status status;
    const char *error; /* or NULL */
    double seconds;
    cJSON *findings; /* a list, or NULL for none */
};

/* Copies the outcome, and takes the warnings and the result from the scan's console. NULL if out of memory.
 */
cJSON *batch_record(const struct scan_outcome *outcome, struct console *scan_console);

/* Every MPI rank must call this. Rank 0 prints the records of all ranks. Fails if any scan failed or was
 * stopped. */
bool batch_table_print(const cJSON *own_records, struct cluster *cluster, struct console *console,
                       struct error *error);

#endif
