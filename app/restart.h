/* After a fault in a kernel, CUDA serves a process no more. A batch then replaces its process with a new one
 * of the same number, arguments and streams, and hands it what has been done. */
#ifndef FDK_APP_RESTART_H
#define FDK_APP_RESTART_H

#include "app/console.h"
#include "run/batch/share.h"

/* Lists and patterns are not read again, since they may have changed. */
struct batch_progress {
    struct text_list paths;
    struct share share;
    cJSON *records; /* of the scans that have ended; see app/commands/batch_table.h */
};

/* Returns only if it cannot, or if a signal has asked to stop. Nothing else may be running. */
void restart_process(const struct batch_progress *progress, const struct console *console,
                     struct error *error);

/* Whether restart_process() began this process. */
bool restart_is_waiting(void);

/* Also sets the console's start back to the batch's. Free the progress in any case. */
bool restart_receive_progress(struct batch_progress *progress, struct console *console, struct error *error);

#endif
