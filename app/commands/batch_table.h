/* What became of each scan of a batch. Records are JSON objects, so that ranks can pass them on. */
#ifndef FDK_APP_COMMANDS_BATCH_TABLE_H
#define FDK_APP_COMMANDS_BATCH_TABLE_H

#include "app/console.h"
#include "run/cluster/cluster.h"

enum scan_status { STATUS_DONE, STATUS_SKIPPED, STATUS_FAILED, STATUS_STOPPED, STATUS_KINDS };

struct scan_outcome {
    int number;                  /* in the whole batch, from 1 */
    const char *config, *output; /* the second may be NULL */
    enum scan_status status;
    const char *error; /* or NULL */
    double seconds;
};

/* Takes the warnings and the result from the scan's console. NULL if memory is out. */
cJSON *batch_record(const struct scan_outcome *outcome, struct console *scan_console);

/* Collective. Has rank 0 print the lists of records of all ranks. Fails if any scan
 * did, or was stopped. */
bool batch_table_print(const cJSON *own_records, struct cluster *cluster, struct console *console,
                       struct error *error);

#endif
