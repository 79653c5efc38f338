/* Restarts a batch after a GPU kernel fault, which makes CUDA unusable for the rest of the process. The batch
 * exec()s itself, keeping its process ID, arguments and streams, and passes its progress to the new program
 * in an in-memory file. */
#ifndef FDK_APP_RESTART_H
#define FDK_APP_RESTART_H

#include "app/console.h"
#include "run/batch/share.h"

/* The scans' paths are passed on too, because the list files may have changed since the batch began. */
struct batch_progress {
    struct text_list paths;
    struct share share;
    cJSON *records; /* of the scans that have ended; see app/commands/batch_table.h */
};

/* Returns only if the restart fails, or if a signal has asked to stop. No scan may be running. */
void restart_process(const struct batch_progress *progress, const struct console *console,
                     struct error *error);

/* Whether this process was started by restart_process(). */
bool restart_is_waiting(void);

/* Also sets the console's start time to that of the original batch. Free the progress in any case. */
bool restart_receive_progress(struct batch_progress *progress, struct console *console, struct error *error);

#endif
