/* After a fault in a kernel, CUDA serves a process no more. A batch then replaces its process with a new one
 * of the same number, arguments and streams, and hands it what has been done. */
#ifndef FDK_APP_HANDOVER_H
#define FDK_APP_HANDOVER_H

#include "app/console.h"
#include "recon/batch/share.h"

/* Lists and patterns are not read again, since they may have changed. */
struct batch_progress {
    struct text_list paths;
    struct share share;
    cJSON *records; /* of the scans that have ended; see app/batch_table.h */
};

/* Returns only if it cannot, or if a signal has asked to stop. Nothing else may be running. */
void handover_restart(const struct batch_progress *progress, const struct console *console,
                      struct error *error);

/* Whether handover_restart() began this process. */
bool handover_is_waiting(void);

/* Also sets the console's start back to the batch's. Free the progress in any case. */
bool handover_receive(struct batch_progress *progress, struct console *console, struct error *error);

#endif
