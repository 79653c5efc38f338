/* Decides whether a batch can skip a scan because its result is already finished and up to date. */
#ifndef FDK_RUN_BATCH_FINISHED_H
#define FDK_RUN_BATCH_FINISHED_H

#include "config/config.h"
#include "core/observer.h"

/* Compares with the config that was saved beside the result, so the projections need not exist any more. A
 * result made from other settings or inputs, or damaged since, is refused unless the config allows
 * overwriting it. `*findings` becomes a new list of the result's findings, or NULL. */
bool finished_result_exists(const struct config *config, const struct observer *observer, bool *exists,
                            struct cJSON **findings, struct error *error);

#endif
